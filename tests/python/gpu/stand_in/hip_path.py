"""What Tenloom asks of HIP. `test_stand_in.py` runs these with the stand-in."""

import ctypes

import numpy as np
import pytest
import torch
import tvm
from helpers.bound_schedules import KERNELS, reduction_across_warps
from helpers.stand_in_log import STREAM, Foreign, WithoutATable, capturing, driver, events
from helpers.support import assert_close, assert_same, build, random, run

import tenloom
from tenloom import te, topi
from tenloom.contrib import hipblas, miopen, rocblas
from tenloom.runtime import empty, tensor

A = te.placeholder((te.var("n"),))
twice = tenloom.compile(te.create_prim_func([A, A * 2]), "rocm")


def test_the_devices_are_described():
    described = [(d.compute_version, d.warp_size) for d in map(tvm.rocm, range(2))]
    assert described == [("gfx90a", 64), ("gfx1100", 32)]
    assert not tenloom.rocm(2).exist
    assert tenloom.target.Target.from_device("rocm:1").arch == "gfx1100"
    assert empty((1,), device="rocm:1").__dlpack_device__() == (10, 1)


@pytest.mark.parametrize("index", [0, 1])
@pytest.mark.parametrize("case", [KERNELS["total"], lambda: reduction_across_warps(128)])
def test_threads_reduce_in_wavefronts_of_either_size(case, index):
    function, (values,), wanted = case()
    device = tenloom.rocm(index)
    result = empty(wanted.shape, device=device)
    kernel = tenloom.compile(function, tenloom.target.Target.from_device(device))
    kernel(tensor(values, device), result)
    assert "__shfl_down" in kernel.inspect_source("hip")
    assert_close(result.numpy(), wanted, 64)


def test_code_for_another_architecture_is_refused_and_the_current_device_stays():
    x = tensor(random(5), "rocm:1")
    with pytest.raises(RuntimeError, match="HIP cannot load the kernels: hipErrorNoBinaryForGpu"):
        twice(x, empty((5,), device="rocm:1"))
    current = ctypes.c_int(-1)
    driver.hipGetDevice(ctypes.byref(current))
    assert current.value == 0


def test_streams_are_numbered_as_dlpack_says():
    x, y = WithoutATable(random(5), "rocm"), WithoutATable(random(5), "rocm")
    twice(x, y)
    assert (x.streams, y.streams) == ([0], [0])
    events()
    for stream in (None, 0, -1):
        x.tensor.__dlpack__(stream=stream)
    assert events() == []
    x.tensor.__dlpack__(stream=STREAM)
    assert events() == [("record", 0, 0), ("wait", 0, STREAM)]
    for stream in (1, 2):
        with pytest.raises(ValueError, match="stream"):
            x.tensor.__dlpack__(stream=stream)


def test_another_librarys_stream_is_used_and_may_be_captured():
    x, y = Foreign(random(5), "rocm"), Foreign(random(5), "rocm")
    events()
    with capturing():
        twice(x, y)
    assert events() == [("launch", 0, STREAM)]
    driver.destroy_graph()
    assert_same(y.tensor.numpy(), 2 * random(5))


def check(formula, arrays, wanted):
    inputs = [te.placeholder(x.shape, x.dtype.name) for x in arrays]
    wanted = np.ascontiguousarray(wanted)
    assert_close(run(build(*inputs, formula(*inputs), target="rocm"), arrays, wanted), wanted, 64)


def test_rocblas():
    a, b = random((3, 9, 20)), random((1, 20, 11), seed=1)
    check(lambda x, y: topi.abs(rocblas.matmul(x + 1, y)), [a[0], b[0]], abs((a + 1) @ b)[0])
    turned = [np.ascontiguousarray(x.swapaxes(1, 2)) for x in (a, b)]
    check(lambda x, y: rocblas.batch_matmul(x, y, True, True), turned, a @ b)


def test_a_product_of_bytes_does_not_wrap():
    a = np.full((3, 40), -128, "int8")
    wanted = a.astype("int32") @ a.T
    check(lambda x: hipblas.matmul(x, x, False, True, "int32"), [a], wanted)


def test_a_served_product_runs_on_its_callers_stream_and_checks_its_shapes():
    M = te.placeholder((2, 2))
    square = tenloom.compile(te.create_prim_func([M, rocblas.matmul(M, M)]), "rocm")
    args = Foreign(random((2, 2)), "rocm"), Foreign(random((2, 2)), "rocm")
    events()
    square(*args)
    assert ("launch", 0, STREAM) in events()
    wide = empty((2, 3), device="rocm")
    with pytest.raises(ValueError, match=r"rocblas\.matmul"):
        tvm.get_global_func("tvm.contrib.rocblas.matmul")(wide, wide, wide, False, False)


@pytest.mark.parametrize(("mode", "groups"), [(0, 1), (2, 2), (1, 2)])
def test_miopen(mode, groups):
    x, w = random((2, 4, 9, 8)), random((4, 3, 3, 2) if mode == 1 else (6, 4 // groups, 3, 2))
    options = {"stride": (2, 1), "padding": (1, 0), "dilation": (1, 2), "groups": groups}
    convolve = torch.conv_transpose2d if mode == 1 else torch.conv2d
    y = convolve(torch.tensor(x), torch.tensor(w), **options).numpy()
    check(lambda a, b: miopen.conv2d_forward(a, b, 2, 1, 1, 0, 1, 2, mode, 1, groups), [x, w], y)

    shape = (ctypes.c_int32 * 4)()
    setup = tvm.get_global_func("tvm.contrib.miopen.conv2d.setup")
    place = ctypes.cast(shape, ctypes.c_void_p)
    setup(mode, 1, 1, 0, 2, 1, 1, 2, *x.shape, *w.shape, groups, place)
    assert tuple(shape) == y.shape


def test_an_old_program_finds_the_target():
    X = te.placeholder((5, 30))
    with tvm.target.rocm():
        Y = topi.nn.relu(X)
        schedule = topi.generic.schedule_injective([Y])
    y = tvm.nd.empty((5, 30), "float32", tvm.rocm())
    tvm.build(schedule, [X, Y], "rocm")(tvm.nd.array(random((5, 30)), tvm.rocm()), y)
    assert_same(y.numpy(), np.maximum(random((5, 30)), 0))
