"""What Tenloom asks of the driver. `test_stand_in.py` runs these with the stand-in."""

import gc
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers.bound_schedules import KERNELS
from helpers.stand_in_log import STREAM, Foreign, WithoutATable, capturing, driver, events
from helpers.support import assert_same, random

import tenloom
from tenloom import te, topi
from tenloom._models.graph import Graph
from tenloom.contrib import cublas
from tenloom.runtime import empty, from_dlpack, tensor

A = te.placeholder((te.var("n"),))
twice = tenloom.compile(te.create_prim_func([A, te.compute(A.shape, lambda i: A[i] * 2)]), "cuda")


def test_the_device_is_described():
    device = tenloom.cuda(1)
    assert (device.exist, tenloom.cuda(2).exist, tenloom.runtime.enabled("cuda")) == (
        True,
        False,
        True,
    )
    assert (device.device_name, device.compute_version, device.warp_size) == ("Stand-in", "8.6", 32)
    assert tenloom.target.Target("cuda").arch == "sm_86"


def test_a_kernel_runs_in_the_context_of_its_tensors():
    x, y = tensor(random(5), "cuda:1"), empty((5,), device="cuda:1")
    events()
    twice(x, y)
    assert events() == [("launch", 1, 0)]
    assert_same(y.numpy(), 2 * random(5))
    with pytest.raises(ValueError, match=r"expected device cuda:1, .* got cuda:0"):
        twice(x, empty((5,), device="cuda:0"))


def test_another_librarys_stream_is_used():
    x, y, own = Foreign(random(5)), Foreign(random(5)), empty((5,), device="cuda")
    events()
    twice(x, y)
    assert events() == [("launch", 0, STREAM)]
    twice(y, own)
    there, back = [("record", 0, 0), ("wait", 0, STREAM)], [("record", 0, STREAM), ("wait", 0, 0)]
    assert events() == [*there, ("launch", 0, STREAM), *back]
    assert from_dlpack(x).data_ptr() == x.tensor.data_ptr()
    assert events() == back
    assert_same(own.numpy(), 4 * random(5))


def test_a_library_gets_the_stream_too():
    M = te.placeholder((2, 2))
    square = tenloom.compile(te.create_prim_func([M, cublas.matmul(M, M)]), "cuda")
    args = Foreign(random((2, 2))), Foreign(random((2, 2)))
    events()
    square(*args)
    assert events() == [("gemm", 0, STREAM)]


def test_a_consumers_stream_waits():
    x = empty((5,), device="cuda")
    events()
    for stream in (None, 1, -1):
        x.__dlpack__(stream=stream)
    assert events() == []
    for stream in (2, STREAM):
        x.__dlpack__(stream=stream)
        assert events() == [("record", 0, 0), ("wait", 0, stream)]
    with pytest.raises(ValueError, match="stream"):
        x.__dlpack__(stream=0)
    assert x.__dlpack_device__() == (2, 0)


def test_the_drivers_errors_are_exceptions():
    x = tensor(random(5), "cuda")
    driver.fail_next(719)
    with pytest.raises(
        RuntimeError, match=r"launch a kernel: CUDA_ERROR_LAUNCH_FAILED \(it went wrong\)"
    ):
        twice(x, x)
    assert driver.context_depth() == 0


def test_memory_is_reused_and_given_back():
    function, (values,), _ = KERNELS["total"]()
    total, x, y = (
        tenloom.compile(function, "cuda"),
        tensor(values, "cuda"),
        empty((), device="cuda"),
    )
    total(x, y)
    count = driver.block_count()
    total(x, y)
    assert driver.block_count() == count
    assert np.isclose(y.numpy(), values.sum(), atol=1e-2)
    del x
    assert driver.block_count() == count - 1


def test_a_packed_function_gets_the_stream():
    a, c = Foreign(random((2, 2))), Foreign(random((2, 2)))
    events()
    tenloom.get_global_func("tvm.contrib.cublas.matmul")(a, a, c, False, False)
    assert events()[-3:] == [("gemm", 0, STREAM), ("record", 0, STREAM), ("wait", 0, 0)]


def test_a_library_that_hides_its_stream_is_ordered_both_ways():
    x, y = WithoutATable(random(5)), WithoutATable(random(5))
    events()
    twice(x, y)
    assert (x.streams, y.streams) == ([1], [1])
    assert events() == [("launch", 0, 0), ("synchronize", 0, 0)]


def test_a_copy_is_ordered_both_ways():
    x, own = Foreign(random(5)), empty((5,), device="cuda")
    x.__dlpack__ = None
    events()
    own.copyfrom(x)
    assert events()[-3:] == [("copy", 0, STREAM), ("record", 0, STREAM), ("wait", 0, 0)]


def test_a_graph_has_its_scratch_to_itself_for_as_long_as_it_lives():
    function, (values,), _ = KERNELS["total"]()
    total, x, y = tenloom.compile(function, "cuda"), Foreign(values), Foreign(np.float32(0))
    total(x, y)
    gc.collect()
    empty((1,), device="cuda")  # Which frees what earlier graphs had.
    count, garbage = driver.block_count(), empty((1,), device="cuda")
    with capturing():
        total(x, y)
        total(x, y)
        del garbage
    total(x, y)
    assert driver.block_count() == count + 1
    driver.destroy_graph()
    empty((1,), device="cuda")
    assert driver.block_count() == count


def test_a_kernel_that_must_wait_is_not_captured():
    table, indices = te.placeholder((5,)), te.placeholder((1,), "int32")
    function = te.create_prim_func([table, indices, topi.gather(table, 0, indices)])
    take = tenloom.compile(function, "cuda")
    args = Foreign(random(5)), Foreign(np.int32([1])), Foreign(random(1))
    with capturing(), pytest.raises(RuntimeError, match=r"cannot be captured.*checks subscripts"):
        take(*args)


def test_a_stream_is_used_only_on_its_own_device():
    x, far = Foreign(random(5)), empty((5,), device="cuda:1")
    x.__dlpack__ = None
    events()
    far.copyfrom(x)
    assert ("upload", 1, 0) in events()
    assert_same(far.numpy(), random(5))


def scaling_model(target="cuda"):
    graph = Graph()
    x = graph.input("x", [5], "float32")
    return graph.model([("y", x * graph.state("scale", random(5)))], target)


def test_what_a_model_owns_is_ordered_with_another_stream():
    model, x = scaling_model(), Foreign(random(5))
    model(x)
    events()
    model(x)
    assert events()[-3:] == [("launch", 0, STREAM), ("record", 0, STREAM), ("wait", 0, 0)]


def test_a_graph_keeps_a_models_memory():
    model, x = scaling_model(), Foreign(random(5))
    model(x)
    with capturing():
        y = model(x)
    count = driver.block_count()
    del model, y
    gc.collect()
    assert driver.block_count() == count
    driver.destroy_graph()


def test_a_model_stays_on_its_device():
    model = pickle.loads(pickle.dumps(scaling_model("cuda -from_device=1")))
    assert model.device == tenloom.cuda(1)
    assert_same(model(random(5)), random(5) ** 2)


def in_a_new_process(target, then="", **variables):
    """Compiles a kernel there, and gives all that was printed."""
    program = f"""
import ctypes, os, tenloom
from tenloom import te
A = te.placeholder((4,))
kernel = tenloom.compile(te.create_prim_func([A, A + 1]), {target!r})
{then}"""
    environment = {name: value for name, value in (os.environ | variables).items() if value}
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True)
    return (done.stdout + done.stderr).decode()


def test_a_named_architecture_starts_no_driver():
    asking = "print(ctypes.CDLL(os.environ['TENLOOM_CUDA_DRIVER']).start_count())"
    assert in_a_new_process("cuda -arch=sm_80", asking) == "0\n"
    assert in_a_new_process("cuda", asking) == "1\n"


def test_a_gpu_that_is_newer_than_nvrtc_gets_ptx():
    A = te.placeholder((5,))
    kernel = tenloom.compile(te.create_prim_func([A, A + 1]), "cuda -arch=sm_120")
    y = empty((5,), device="cuda")
    kernel(tensor(random(5), "cuda"), y)
    assert_same(y.numpy(), random(5) + 1)
    with pytest.raises(RuntimeError, match=r"NVRTC 12\.4 cannot compile for sm_60.*install"):
        tenloom.compile(te.create_prim_func([A, A + 1]), "cuda -arch=sm_60")


@pytest.mark.parametrize("target", ["cuda", "cuda -arch=sm_70"])
def test_an_older_nvrtc_serves_an_older_driver_or_gpu(target, tmp_path):
    """PyTorch brings NVRTC 13, which fits neither."""
    (tmp_path / "lib64").mkdir()
    (tmp_path / "lib64/libnvrtc.so.12").symlink_to(os.environ["TENLOOM_NVRTC"])
    printing = "print(kernel.inspect_source('ptx'))"
    printed = in_a_new_process(target, printing, TENLOOM_NVRTC="", CUDA_HOME=str(tmp_path))
    assert Path(printed.strip()).is_file()


def test_the_cache_tells_nvrtcs_apart(tmp_path):
    counts = []
    for minor in "445":
        in_a_new_process("cuda", TENLOOM_CACHE=str(tmp_path), STAND_IN_NVRTC_MINOR=minor)
        counts.append(sum(path.is_file() for path in tmp_path.rglob("*")))
    assert 0 < counts[0] == counts[1] < counts[2]
