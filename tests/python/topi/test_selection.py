"""Sorting, searching, scattering and sampling, against NumPy and PyTorch."""

import ml_dtypes
import numpy as np
import pytest
import torch

import tenloom
from tenloom import te, topi

rng = np.random.default_rng(0)


def run(function, *arrays, **options):
    return tenloom.jit(lambda *xs: function(*xs, **options))(*arrays)


@pytest.mark.parametrize(
    "dtype",
    ["float32", "float64", "float16", ml_dtypes.bfloat16, "int8", "uint16", "int64", "bool"],
)
@pytest.mark.parametrize(("shape", "axis"), [((3, 700), -1), ((20, 3, 2), 0), ((2, 0), 1)])
def test_sorting_is_stable_and_puts_nan_last(dtype, shape, axis):
    x = rng.integers(-9, 9, shape).astype(dtype)
    if np.dtype(dtype).kind not in "biu":
        x.flat[:6] = np.array([np.nan, -0.0, np.inf, -np.nan, -np.inf, 0.0])[: x.size]
    values, order = tenloom.jit(lambda x: (topi.sort(x, axis), topi.argsort(x, axis=axis)))(x)
    wide = x.astype("float64")
    np.testing.assert_array_equal(order, np.argsort(wide, axis, kind="stable"))
    np.testing.assert_array_equal(values.astype("float64"), np.sort(wide, axis))


@pytest.mark.parametrize("k", [1, 5, 300, np.array(7)])
def test_topk(k):
    x = rng.integers(50, size=(4, 300)).astype("float32")
    values, positions = tenloom.jit(topi.topk)(x, k)
    np.testing.assert_array_equal(positions, np.argsort(-x, kind="stable")[:, :k])
    np.testing.assert_array_equal(values, -np.sort(-x)[:, :k])
    with pytest.raises(ValueError, match="cannot take 301 of 300"):
        tenloom.jit(topi.topk)(x, k * 0 + 301)


@pytest.mark.parametrize("right", [False, True])
def test_searchsorted(right):
    search = tenloom.jit(lambda a, v: topi.searchsorted(a, v, right))
    values = np.float32([*range(-1, 11), np.nan])
    for length in (0, 1, 7, 8, 9, 100):
        row = np.sort(rng.choice(values[1:], length))
        wanted = np.searchsorted(row, values, "right" if right else "left")
        np.testing.assert_array_equal(search(row, values), wanted)


@pytest.mark.parametrize("is_sorted", [False, True])
def test_unique(is_sorted):
    x = rng.integers(30, size=100)
    *parts, inverse, (count,), counts = run(topi.unique, x, is_sorted=is_sorted, return_counts=True)
    values, firsts, sizes = np.unique(x, return_index=True, return_counts=True)
    order = np.arange(len(values)) if is_sorted else np.argsort(firsts)
    for got, wanted in zip([*parts, counts], [values, firsts, sizes], strict=True):
        np.testing.assert_array_equal(got[:count], wanted[order])
    np.testing.assert_array_equal(parts[0][inverse], x)


def test_nonzero():
    x = rng.choice([0, 0, 1, np.nan], (4, 5, 30))
    np.testing.assert_array_equal(run(topi.nonzero, x), np.nonzero(x))


@pytest.mark.parametrize(
    ("reduction", "theirs"),
    [("add", "sum"), ("mul", "prod"), ("min", "amin"), ("max", "amax"), ("mean", "mean")],
)
def test_scatter_elements(reduction, theirs):
    x, index, updates = torch.randn(5, 6, 20), torch.randint(6, (4, 9, 20)), torch.randn(4, 9, 20)
    got = run(topi.scatter_elements, x, index - 6, updates, axis=1, reduction=reduction)
    torch.testing.assert_close(got, x.scatter_reduce(1, index, updates, theirs))


def test_the_last_of_several_updates_stays_and_a_stray_one_raises():
    x, rows = np.zeros((4, 50), "int32"), rng.integers(99, size=(3000, 50), dtype="int32")
    index, wanted = rng.integers(4, size=(1, 3000)), x.copy()
    wanted[index[0]] = rows
    np.testing.assert_array_equal(run(topi.scatter_nd, x, index, rows), wanted)
    with pytest.raises(IndexError, match="index 4 is out of bounds"):
        run(topi.scatter_nd, x, index + 1, rows)


@pytest.mark.parametrize("method", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize(
    ("padding", "aligns"),
    [("zeros", True), ("border", False), ("reflection", False), ("reflection", True)],
)
def test_grid_sample(method, padding, aligns):
    generator = torch.Generator().manual_seed(0)
    x, grid = (
        torch.randn(2, 3, 6, 7, generator=generator),
        2 * torch.randn(2, 4, 5, 2, generator=generator),
    )
    got = run(
        topi.grid_sample,
        x,
        grid.permute(0, 3, 1, 2),
        method=method,
        padding_mode=padding,
        align_corners=aligns,
    )
    wanted = torch.nn.functional.grid_sample(x, grid, method, padding, aligns)
    torch.testing.assert_close(got, wanted, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("most", "least"), [(None, None), (5, 0.3), (5, 2.0)])
def test_non_max_suppression(most, least):
    corners, scores = rng.uniform(0, 10, (200, 2)), rng.uniform(size=200)
    boxes = np.hstack([corners, corners + rng.uniform(1, 5, (200, 2))])

    def overlap(a, b):
        common = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0).prod()
        return common / ((a[2:] - a[:2]).prod() + (b[2:] - b[:2]).prod() - common)

    kept = []
    for i in np.argsort(-scores):
        if scores[i] > (least or 0) and all(overlap(boxes[i], boxes[j]) <= 0.3 for j in kept):
            kept.append(i)
    got = run(
        topi.non_max_suppression,
        boxes,
        scores,
        iou_threshold=0.3,
        max_output_size=most,
        score_threshold=least,
    )
    assert got.tolist() == kept[:most]


def test_topk_takes_all_for_a_k_below_one():
    best, x = tenloom.jit(lambda x, k: topi.topk(x, k, ret_type="values")), np.float32([3, 1, 4, 2])
    for k in (0, 2, 3, 4, -1, -2, np.array(0), np.array(-1)):
        assert best(x, k).tolist() == [4, 3, 2, 1][: k if k > 0 else None]


@pytest.mark.parametrize(
    ("dtype", "value"), [("int8", 100), ("uint64", 2**62), ("float16", 60000), ("bool", True)]
)
def test_a_scattered_mean_does_not_overflow(dtype, value):
    x = np.full(2, value, dtype)
    got = run(topi.scatter_elements, x, np.int64([0, 0]), x, reduction="mean")
    np.testing.assert_array_equal(got, x, strict=True)


@pytest.mark.parametrize(
    "function",
    [topi.scatter_add, lambda x, at, v: te.update(x, v.shape, lambda i: (at[i], v[i]), "add")],
)
def test_scattered_halves_are_added_in_float32(function):
    got = run(function, np.zeros(1, "float16"), np.zeros(5000, "int64"), np.ones(5000, "float16"))
    np.testing.assert_array_equal(got, np.float16([5000]), strict=True)


def scatter_rows(data, rows, updates):
    return topi.scatter_nd(data, rows.astype("int64"), updates)


def scatter_points(data, points, updates):
    return topi.scatter(data, points.astype("int64"), updates)


def count_kept(boxes, scores):
    return topi.sum(topi.non_max_suppression(boxes, scores, 0.5))


# The extents "n" and "m" must be equal.
@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (scatter_rows, [(4, "n"), (1, 3), (3, "m")]),
        (scatter_points, [(4,), ("n",), ("m",)]),
        (count_kept, [("n", 4), ("m",)]),
        (topi.searchsorted, [("n", 4), ("m", 5)]),
        (topi.grid_sample, [("n", 1, 3, 3), ("m", 2, 2, 2)]),
    ],
)
def test_shapes_that_do_not_agree_are_refused(function, shapes):
    def made(make, **sizes):
        return [make([sizes.get(n, n) for n in shape], "float32") for shape in shapes]

    inputs = made(te.placeholder, n=te.var("n"), m=te.var("m"))
    kernel = tenloom.compile(te.create_prim_func([*inputs, function(*inputs)]))
    for n, m in [(3, 5), (5, 3)]:
        with pytest.raises(ValueError, match=r"expected \w+ of the shape"):
            run(function, *made(np.zeros, n=n, m=m))
        output = function(*made(te.placeholder, n=n, m=n))
        result = np.zeros([int(extent) for extent in output.shape], output.dtype)
        kernel(*made(np.zeros, n=n, m=n), result)
        with pytest.raises(IndexError, match="_shape_of_"):
            kernel(*made(np.zeros, n=n, m=m), result)


def test_the_sorting_function_refuses_elements_that_have_no_order():
    argsort = tenloom.get_global_func("tenloom.argsort")
    with pytest.raises(TypeError, match="complex128"):
        argsort(np.ones(3, "complex128"), np.empty(3, "int64"), 0, 1)
