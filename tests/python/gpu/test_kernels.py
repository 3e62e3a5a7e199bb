import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from helpers.bound_schedules import (
    BX,
    BY,
    KERNELS,
    TX,
    check,
    lowered,
    product,
    reduction_across_warps,
    shared_matmul_by_stages,
)
from helpers.devices import on_device, on_gpus, view_like
from helpers.support import assert_close, assert_same, build, random, run

import tenloom
from tenloom import te, topi
from tenloom.error import ScheduleError
from tenloom.runtime import empty, load_module, tensor
from tenloom.script import tirx as T

DATA = Path(__file__).parents[2] / "data"


@on_gpus
@pytest.mark.parametrize("name", KERNELS)
def test_kernel(name, target):
    check(*KERNELS[name](), target)


@pytest.mark.parametrize("name", [name for name in KERNELS if "any_size" not in name][:7])
def test_a_bound_schedule_means_the_same_on_a_cpu(name):
    check(*KERNELS[name](), "llvm")


@on_gpus
def test_the_largest_tile(target):
    params, inputs, wanted = product(1500, 1404, 20)
    function = te.create_prim_func(params)
    few = f"{target} -multi_processor_count=2"
    assert re.search("tiles of 128 x (128|256)", tenloom.compile(function, few).explain())
    check(function, inputs, wanted, few)


@pytest.mark.parametrize("name", ["dense", "layer_norm", "transpose", "total"])
@pytest.mark.parametrize(
    "limits", ["-max_num_threads=64 -max_shared_memory_per_block=1024", "-max_num_threads=7"]
)
def test_strategies_keep_within_small_limits(name, limits):
    check(*KERNELS[name](), f"opencl {limits}")


def test_threads_fill_shared_memory_together():
    source = (
        tenloom.compile(shared_matmul_by_stages()[0], "opencl").imported_modules[0].get_source()
    )
    assert source.count("_shared[256];") == source.count("barrier(") == 2
    # Of the 256 elements, each of 64 threads moves two runs of two.
    assert re.findall(r"fused\w* < (\d+); ", source) == ["2"] * 4


@on_gpus
def test_a_script_with_its_own_threads(target):
    @T.prim_func
    def rotate(A: T.Buffer((4, 64), "int32"), B: T.Buffer((4, 64), "int32")):
        row = T.launch_thread("blockIdx.x", 4)
        column = T.launch_thread("threadIdx.x", 64)
        seen = T.alloc_buffer((64,), "int32", scope="shared")
        seen[column] = A[row, column]
        B[row, column] = seen[(column + 1) % 64]

    a = random((4, 64), "int32")
    check(rotate, [a], np.roll(a, -1, 1), target)


def doubling(n, *binds):
    A = te.placeholder((n,), name="A")
    B = te.compute(A.shape, lambda i: A[i] * 2, "B")
    s = te.create_schedule(B.op)
    outer, inner = s[B].split(B.op.axis[0], 2)
    for loop, thread in zip((outer, inner), binds, strict=False):
        s[B].bind(loop, thread)
    return lowered(s, A, B)


@T.prim_func
def racing(A: T.Buffer((64,), "float32"), total: T.Buffer((1,), "float32")):
    for i in T.thread_binding(64, thread="blockIdx.x"):
        total[0] = total[0] + A[i]


@pytest.mark.parametrize(
    ("make", "target", "reason"),
    [
        (lambda: doubling(8), "opencl", "'B' is written outside any loop that is bound"),
        (lambda: reduction_across_warps(2048)[0], "cuda", r"\(2048, 1, 1\) threads .* 1024"),
        (lambda: doubling(1 << 18, BY, TX), "cuda", "65535"),
        (
            lambda: shared_matmul_by_stages()[0],
            "cuda -max_shared_memory_per_block=2000",
            "2048 bytes .*'A_shared'",
        ),
        (lambda: racing, "opencl", "all update one element of 'total'"),
    ],
)
def test_a_schedule_is_refused_with_the_reason(make, target, reason):
    with pytest.raises(ScheduleError, match=reason):
        tenloom.compile(make(), target)


@pytest.mark.parametrize("kind", ["vulkan", "metal"])
def test_other_gpus_say_so(kind):
    assert not tenloom.runtime.enabled(kind)
    with pytest.raises(ValueError, match=f"cannot compile for '{kind}'"):
        tenloom.compile(doubling(8, BX, TX), kind)


@on_gpus
def test_an_index_out_of_bounds_is_an_error(target):
    table, indices = te.placeholder((5,), name="it's \"\n"), te.placeholder((3,), "int32")
    kernel = build(table, indices, topi.gather(table, 0, indices), target=target)
    with pytest.raises(IndexError, match=r"(?s)index 77 is out of bounds .* extent is 5"):
        kernel(random(5), np.int32([0, 77, 1]), random(3))
    assert_same(run(kernel, [random(5), np.int32([4, 0, -1])], random(3)), random(5)[[4, 0, -1]])


@on_gpus
@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", "float32", "float64"])
def test_scalars(target, dtype):
    value, expected = te.var("value", dtype), np.full(3, random(1, dtype, 5)[0])
    kernel = build(value, te.compute((3,), lambda i: value), target=target)
    assert_same(run(kernel, [expected[0].item()], expected), expected)


@on_gpus
def test_tensors(target):
    device, x = tenloom.device(target), random((6, 5), "int16")
    there = tensor(x.T[::-1], device)
    assert str(there.device) == f"{target}:0"
    assert_same(pickle.loads(pickle.dumps(there.copyto(device))).numpy(), x.T[::-1])
    assert_same(np.from_dlpack(there, device="cpu", copy=True), x.T[::-1])
    there._create_view((2,), relative_byte_offset=2).copyfrom([7.0, 8.0])
    assert there.numpy()[0, :4].tolist() == [x[0, 4], 7, 8, x[3, 4]]
    assert empty((0, 3), device=device).numpy().shape == (0, 3)
    assert device.max_threads_per_block >= 64
    with pytest.raises(MemoryError):
        empty((1 << 44,), device=device)
    with pytest.raises(RuntimeError, match=f"no device {target}:99"):
        empty((1,), device=tenloom.device(target, 99))


@on_gpus
def test_calls_check_devices_and_take_overlapping_views(target):
    kernel, x = tenloom.compile(doubling(te.var("n"), BX, TX), target), random(9)
    there = tensor(x, target)
    with pytest.raises(ValueError, match=f"'A'.*expected device {target}, got cpu:0"):
        kernel(x, there)
    kernel(there._create_view((8,)), there._create_view((8,), relative_byte_offset=4))
    assert_same(there.numpy(), np.concatenate([x[:1], 2 * x[:8]]))
    kernel(empty((0,), device=target), empty((0,), device=target))
    assert kernel.time_evaluator("main", there.device)(there, there).mean > 0


@on_gpus
def test_libraries_and_pickles_hold_their_kernels(target, tmp_path):
    function, inputs, wanted = KERNELS["total"]()
    module = tenloom.compile(function, target)
    module.export_library(tmp_path / "total.so")
    for copy in (load_module(tmp_path / "total.so"), pickle.loads(pickle.dumps(module))):
        assert_close(run(on_device(copy, target), inputs, wanted), wanted, 64)


@pytest.mark.parametrize("version", ["v2.pickle", "v3.pickle", "x86_64-abi3.so", "x86_64-abi5.so"])
def test_stored_samples_still_run(version):
    name = f"twice-opencl-{version}"
    if name.endswith(".so") and tenloom._core.Target("", "", "").architecture != "x86_64":
        pytest.skip("the sample is for x86-64")
    kernel = (
        load_module(DATA / name)
        if name.endswith(".so")
        else pickle.loads((DATA / name).read_bytes())
    )
    assert_same(run(on_device(kernel, "opencl"), [random(5)], random(5)), 2 * random(5))


@on_gpus
def test_jit_follows_its_tensors(target):
    softplus = tenloom.jit(lambda x, scale: topi.log(topi.exp(x * scale) + 1))
    for n in (3, 4, 5, 6):
        for place in (target, "cpu"):
            result = softplus(tensor(random(n), place), 0.5)
            assert result.device == tenloom.device(place)
            assert_close(result.numpy(), np.log1p(np.exp(random(n) / 2)), 16)


@on_gpus
@pytest.mark.parametrize("dtype", ["int8", "float16", "float32", "int64"])
def test_copies_between_any_layouts(target, dtype):
    rng = np.random.default_rng(0)
    for rank in range(1, 8):
        wholes = [random((4,) * rank, dtype, seed) for seed in range(2)]
        there = [tensor(whole, target) for whole in wholes]
        parts = [
            whole.transpose(rng.permutation(rank))[
                tuple(slice(*[(0, 2), (1, 4, 2), (3, 1, -1)][i]) for i in rng.integers(0, 3, rank))
            ]
            for whole in wholes
        ]
        source, goal = map(view_like, there, wholes, parts)
        assert_same(source.numpy(), parts[0])
        goal.copyfrom(source)
        parts[1][...] = parts[0]
        assert_same(there[1].numpy(), wholes[1])


@on_gpus
def test_a_block_may_have_more_shared_memory_than_a_kernel_can_declare(target):
    @T.prim_func
    def reverse(A: T.Buffer((16384,), "float32"), B: T.Buffer((16384,), "float32")):
        thread = T.launch_thread("threadIdx.x", 64)
        seen = T.alloc_buffer((16384,), "float32", scope="shared")
        for i in range(256):
            seen[i * 64 + thread] = A[i * 64 + thread]
        for i in range(256):
            B[i * 64 + thread] = seen[16383 - i * 64 - thread]

    limit = " -max_shared_memory_per_block=65536" if target == "opencl" else ""
    check(reverse, [random(16384)], random(16384)[::-1].copy(), target + limit)


@on_gpus
def test_a_gather_from_an_empty_table_in_a_kernel_with_a_barrier(target):
    table, rows = te.placeholder((te.var("n"), 4096)), te.placeholder((3,), "int32")
    picked = te.compute((3, 4096), lambda i, j: table[rows[i], j])
    kernel = build(table, rows, topi.sum(picked, 1), target=target)
    with pytest.raises(IndexError, match="extent is 0"):
        kernel(random((0, 4096)), np.int32([0, 0, 0]), random(3))
    x = random((2, 4096))
    assert_close(run(kernel, [x, np.int32([1, 0, 1])], random(3)), x.sum(1)[[1, 0, 1]])


@pytest.mark.parametrize("threads", [32, 64])
def test_threads_cannot_reduce_in_a_loop_that_only_some_are_in(threads):
    @T.prim_func
    def uneven(A: T.Buffer((32, 64), "float32"), B: T.Buffer((32, 32), "float32")):
        for row in T.thread_binding(8, thread="threadIdx.y"):
            for j in range(row + 1):
                for k in T.thread_binding(threads, thread="threadIdx.x"):
                    with T.sblock("B"):
                        v_row, v_j = T.axis.spatial(32, row), T.axis.spatial(32, j)
                        v_k = T.axis.reduce(64, k)
                        with T.init():
                            B[v_row, v_j] = T.float32(0)
                        B[v_row, v_j] = B[v_row, v_j] + A[v_row, v_k]

    with pytest.raises(ScheduleError, match="differs between them"):
        tenloom.compile(uneven, "cuda -arch=sm_80")


def test_no_cuda_device_has_blocks_of_2048_threads():
    with pytest.raises(ValueError, match="more than 1024"):
        tenloom.compile(doubling(8, BX, TX), "cuda -max_num_threads=2048")


@on_gpus
@pytest.mark.parametrize(
    ("mode", "dtype"), [("add", "float32"), ("add", "int64"), ("max", "float32"), ("min", "int32")]
)
def test_a_scatter_takes_a_thread_for_each_term(mode, dtype, target):
    places = np.random.default_rng(0).integers(0, 7, (500, 3))
    arrays = [random((7, 3), dtype), places, random((500, 3), dtype, 1)]
    inputs = [te.placeholder(x.shape, x.dtype.name) for x in arrays]
    function = te.create_prim_func([*inputs, topi.scatter_elements(*inputs, 0, mode)])
    wanted = arrays[0].copy()
    {"add": np.add, "max": np.maximum, "min": np.minimum}[mode].at(
        wanted, (places, range(3)), arrays[2]
    )
    assert re.search("atomic_add|compare_and_swap", tenloom.compile(function, target).explain())
    check(function, arrays, wanted, target)
    places[400, 1] = 7
    with pytest.raises(IndexError, match="index 7"):
        check(function, arrays, wanted, target)


@on_gpus
def test_a_histogram_is_a_scatter(target):
    x, k = te.placeholder((5000,), "int32"), te.reduce_axis((0, 5000))
    counts = te.compute((20,), lambda i: te.sum((x[k] == i).astype("int32"), axis=k))
    function, values = te.create_prim_func([x, counts]), np.int32(random(5000) * 30)
    assert re.search("atomic_add|compare_and_swap", tenloom.compile(function, target).explain())
    check(function, [values], np.int32((values == np.arange(20)[:, None]).sum(1)), target)


@on_gpus
@pytest.mark.parametrize("side", [1, 16])
def test_a_reducer_starts_from_its_identity_just_once(side, target):
    from_five = te.comm_reducer(lambda x, y: x + y, lambda dtype: te.const(5, dtype))
    A, k = te.placeholder((side, 4096), "int32"), te.reduce_axis((0, 4096))
    C = te.compute((side, side), lambda i, j: from_five(A[i, k] * A[j, k], axis=k))
    a = random((side, 4096), "int8").astype("int32")
    check(te.create_prim_func([A, C]), [a], a @ a.T + 5, target)


@on_gpus
def test_a_grid_of_many_blocks(target):
    x = te.placeholder((te.var("n"),))
    y = te.compute(x.shape, lambda i: x[i] + i)
    s = te.create_schedule(y.op)
    s[y].bind(y.op.axis[0], te.thread_axis("blockIdx.x"))
    kernel = tenloom.build(s, [x, y], target)
    assert ("blockIdx.z" in kernel.imports[0].inspect_source()) == (target == "rocm")
    for count in (0, 5, 2**17 + 3):
        values = np.ones(count, "float32")
        assert np.array_equal(
            run(on_device(kernel, target), [values], values), np.arange(count) + 1
        )
