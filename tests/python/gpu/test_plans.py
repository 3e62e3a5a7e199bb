"""Which plans a GPU's strategies choose, and their values on devices of many sizes."""

import numpy as np
import pytest
from helpers.devices import on_device, on_gpus
from helpers.support import assert_close, random, run

import tenloom
from tenloom import te, topi


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def centred(x, library):
    return x - library.sum(x, (1, 2), keepdims=True) * 0.001


FORMULAS = {
    "map": (lambda x: x * x + 1, lambda x: x * x + 1),
    "transpose": (lambda x: topi.transpose(x, (2, 0, 1)), lambda x: x.transpose(2, 0, 1)),
    "first axis": (lambda x: topi.sum(x, 0), lambda x: x.sum(0)),
    "last axis": (lambda x: topi.sum(x, 2), lambda x: x.sum(2)),
    "outer axes": (lambda x: topi.max(x, (0, 2)), lambda x: x.max((0, 2))),
    "total": (topi.sum, np.sum),
    "softmax": (topi.nn.softmax, softmax),
    "centred": (lambda x: centred(x, topi), lambda x: centred(x, np)),
}


def compiled(formula, shapes, target):
    inputs = [te.placeholder(shape) for shape in shapes]
    return tenloom.compile(te.create_prim_func([*inputs, formula(*inputs)]), target)


@on_gpus
@pytest.mark.parametrize("processors", [1, 100])
@pytest.mark.parametrize("name", FORMULAS)
def test_values(name, processors, target):
    formula, reference = FORMULAS[name]
    rng = np.random.default_rng([processors, len(name)])
    fixed = [tuple(rng.permutation(sizes).tolist()) for sizes in [(3, 37, 1000), (1, 12, 20001)]]
    symbolic = [te.var(axis) for axis in "ijk"]
    for declared, shapes in [*((shape, [shape]) for shape in fixed), (symbolic, fixed)]:
        kernel = compiled(formula, [declared], f"{target} -multi_processor_count={processors}")
        for x in map(random, shapes):
            wanted = np.asarray(reference(x.astype("float64")), "float32")
            assert_close(run(on_device(kernel, target), [x], wanted), wanted, 64)


@on_gpus
@pytest.mark.parametrize("shape", [(0, 5, 3), (4, 0, 3), (4, 5, 0)])
@pytest.mark.parametrize("name", ["transpose", "first axis", "last axis", "total", "centred"])
def test_an_empty_axis(name, shape, target):
    formula, reference = FORMULAS[name]
    kernel = compiled(formula, [[te.var(axis) for axis in "ijk"]], target)
    wanted = np.asarray(reference(random(shape)), "float32")
    assert np.array_equal(run(on_device(kernel, target), [random(shape)], wanted), wanted)


@pytest.mark.parametrize(
    ("formula", "shapes", "choice"),
    [
        (topi.transpose, [(4096, 4000)], "transposed tiles"),
        (topi.transpose, [(1000000, 3)], "a run of 4"),
        (lambda x: topi.sum(x, 1), [(1000000, 4)], "a thread for each output."),
        (lambda x: topi.sum(x, 1), [(4096, 1024)], "threads for each output."),
        (lambda x: topi.sum(x, 1), [(8, 1000000)], "threads for each output in each of"),
        (topi.nn.softmax, [(4096, 1024)], "are one kernel"),
        (topi.nn.softmax, [(4, 1000000)], "threads for each output in each of"),
        (topi.matmul, [(1024, 1024), (1024, 1024)], "is a contraction"),
        (topi.matmul, [(8, 100000), (100000, 8)], "is a reduction"),
    ],
)
def test_the_plan_follows_the_shape(formula, shapes, choice):
    assert choice in compiled(formula, shapes, "opencl -multi_processor_count=100").explain()


def test_the_plan_follows_the_device():
    def is_fused(processors):
        target = f"opencl -multi_processor_count={processors}"
        return "are one kernel" in compiled(topi.nn.softmax, [(4, 200000)], target).explain()

    assert is_fused(4)
    assert not is_fused(100)


@on_gpus
@pytest.mark.parametrize("limit", ["-max_shared_memory_per_block=1024", "-max_num_threads=1", ""])
def test_a_plan_fits_the_device(limit, target):
    def moments(x, library):
        return x * sum(library.sum(x * (x + k), 1, keepdims=True) for k in range(13))

    def check(formula, x):
        wanted = np.asarray(formula(x.astype("float64"), np), "float32")
        options = f"{target} -multi_processor_count=60 {limit}"
        kernel = compiled(lambda a: formula(a, topi), [x.shape], options)
        assert_close(run(on_device(kernel, target), [x], wanted), wanted, 64)

    check(moments, random((32, 16384) if target == "opencl" else (2, 4096)))
    check(lambda x, library: library.sum(x * x), random(300))


@on_gpus
@pytest.mark.parametrize("shape", [(2, 30000), (40, 700)])
def test_threads_share_a_reducer_that_has_a_merge(shape, target):
    """Its step counts, and its merge adds the counts."""
    reducer = te.comm_reducer(
        lambda a, b: (a[0] + 1, te.max(a[1], b[1])),
        lambda _, dtype: (0, te.min_value(dtype)),
        merge=lambda a, b: (a[0] + b[0], te.max(a[1], b[1])),
    )
    x, k = te.placeholder(shape), te.reduce_axis((0, shape[1]))
    results = te.compute(shape[:1], lambda i: reducer((x[i, k], x[i, k]), axis=k))
    function = te.create_prim_func([x, *results])
    kernel = tenloom.compile(function, f"{target} -multi_processor_count=60")
    assert "threads for each output" in kernel.explain()
    values, (counts, tops) = random(shape), np.empty((2, shape[0]), "float32")
    on_device(kernel, target)(values, counts, tops)
    assert (counts == shape[1]).all()
    assert np.array_equal(tops, values.max(1))
