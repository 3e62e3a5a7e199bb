"""Slices from data, diagonals, blocks and crops, against NumPy and PyTorch."""

import itertools

import numpy as np
import pytest
import torch
import tvm
from torch.nn import functional
from tvm import te, topi

RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((4, 5, 6)).astype("float32")
IMAGES = RANDOM.standard_normal((2, 3, 7, 9)).astype("float32")


def check(operator, arrays, expected):
    inputs = [te.placeholder(x.shape, str(x.dtype)) for x in arrays]
    result = operator(*inputs)
    kernel = tvm.compile(te.create_prim_func([*inputs, result]))
    out = tvm.runtime.tensor(np.zeros(expected.shape, str(result.dtype)))
    kernel(*map(tvm.runtime.tensor, arrays), out)
    np.testing.assert_allclose(out.numpy(), expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    "bounds",
    [
        ([0, 1, 2], [4, 5, 6], [1, 2, 3]),
        ([3, -1, 1], [-9, 0, 99], [-1, -2, 2]),
        ([1, -3], [3, -1], [1, 1]),
    ],
)
def test_slices_with_bounds_from_data(bounds):
    at, given = tuple(map(slice, *bounds)), [np.int32(x) for x in bounds]
    check(topi.strided_slice, [X, *given], X[at])
    expected = X.copy()
    expected[at] = update = -np.arange(X[at].size, dtype="float32").reshape(X[at].shape)
    check(topi.strided_set, [X, update, *given], expected)


@pytest.mark.parametrize("step", [0, 2])
def test_a_slice_must_have_its_results_shape(step):
    with pytest.raises(IndexError):
        check(topi.strided_slice, [X, np.int32([0]), np.int32([4]), np.int32([step])], X)


def test_reverse_sequence():
    lengths, expected = np.int32([0, 2, 5, 9]), X.copy()
    for row, n in zip(expected, lengths, strict=True):
        row[:n] = row[:n][::-1]
    check(topi.reverse_sequence, [X, lengths], expected)


def test_expand_like():
    plane = X[:, 0].copy()
    check(lambda a, b: topi.expand_like(a, b, [1]), [plane, X], np.repeat(plane[:, None], 5, 1))
    check(lambda a, b: topi.expand_like(a, b, [0, 1, 2]), [np.float32([7]), X], X * 0 + 7)


def test_unravel_index():
    flat, shape = np.int32([0, 17, 119]), np.int32(X.shape)
    check(topi.unravel_index, [flat, shape], np.array(np.unravel_index(flat, shape)))


def test_sparse_to_dense():
    points, values = np.int32([[0, 1], [2, 3]]), np.float32([5, 6])
    expected = np.full((3, 4), 9.0)
    expected[tuple(points.T)] = values
    check(lambda i, v: topi.sparse_to_dense(i, [3, 4], v, 9.0), [points, values], expected)
    one = [np.int32([0, 2]), np.array(4, "float32")]
    check(lambda i, v: topi.sparse_to_dense(i, [4], v), one, np.array([4, 0, 4, 0]))


@pytest.mark.parametrize("align", ["RIGHT_LEFT", "LEFT_RIGHT", "LEFT_LEFT", "RIGHT_RIGHT"])
@pytest.mark.parametrize(("low", "high"), [(0, 0), (2, 2), (-2, 3), (-3, -1)])
def test_matrix_set_diag(low, high, align):
    offsets = range(high, low - 1, -1)
    places = [np.nonzero(np.eye(5, 6, k)) for k in offsets]
    longest = max(len(rows) for rows, _ in places)
    band = RANDOM.standard_normal((4, len(offsets), longest)).astype("float32")
    expected = X.copy()
    for d, (k, (rows, columns)) in enumerate(zip(offsets, places, strict=True)):
        start = longest - len(rows) if align.split("_")[k < 0] == "RIGHT" else 0
        expected[:, rows, columns] = band[:, d, start : start + len(rows)]
    given = band if low < high else band[:, 0].copy()
    check(lambda x, d: topi.matrix_set_diag(x, d, (low, high), align), [X, given], expected)


def test_eye():
    check(lambda: topi.eye(3, 5, 1), [], np.eye(3, 5, 1))


def test_layout_transform():
    x = RANDOM.standard_normal((2, 8, 3, 5)).astype("float32")
    blocked = np.ascontiguousarray(x.reshape(2, 2, 4, 3, 5).transpose(0, 1, 3, 4, 2))
    check(lambda a: topi.layout_transform(a, "NCHW", "NCHW4c"), [x], blocked)
    check(lambda a: topi.layout_transform(a, "NCHW4c", "NHWC"), [blocked], x.transpose(0, 2, 3, 1))
    padded = np.pad(X, [(0, 0), (0, 1), (0, 0)]).reshape(4, 3, 2, 6).transpose(0, 1, 3, 2)
    check(lambda a: topi.layout_transform(a, "NCW", "NCW2c"), [X], padded)


def test_space_and_batch():
    padded = np.pad(IMAGES, [(0, 0), (1, 0), (0, 2), (0, 0)], constant_values=7)
    places = itertools.product(range(2), range(3))
    batches = np.concatenate([padded[:, i::2, j::3] for i, j in places])
    check(lambda x: topi.nn.space_to_batch_nd(x, [2, 3], [1, 0], [0, 2], 7.0), [IMAGES], batches)
    check(lambda x: topi.nn.batch_to_space_nd(x, [2, 3], [1, 0], [0, 2]), [batches], IMAGES)


@pytest.mark.parametrize("kind", ["max", "avg"])
def test_pool_grad(kind):
    images = np.maximum(IMAGES, 0)  # With ties.
    x = torch.tensor(images, requires_grad=True)
    pooled = getattr(functional, f"{kind}_pool2d")(x, 3, 2, 1)
    head = torch.tensor(RANDOM.standard_normal(pooled.shape).astype("float32"))
    check(
        lambda g, x: topi.nn.pool_grad(g, x, [3, 3], [2, 2], [1] * 4, kind),
        [head.numpy(), images],
        torch.autograd.grad(pooled, x, head)[0].numpy(),
    )


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_nll_loss(reduction):
    arrays = [X, RANDOM.integers(0, 5, (4, 6)), np.float32([1, 2, 3, 4, 5])]
    expected = functional.nll_loss(*map(torch.tensor, arrays), reduction=reduction, ignore_index=3)
    check(lambda *x: topi.nn.nll_loss(*x, reduction, 3), arrays, expected.numpy())


@pytest.mark.parametrize("aligns", [False, True])
def test_affine_grid(aligns):
    matrices = X[:, :2, :3].copy()
    expected = functional.affine_grid(torch.tensor(matrices), (4, 1, 5, 7), aligns).movedim(3, 1)
    check(lambda x: topi.image.affine_grid(x, (5, 7), aligns), [matrices], expected.numpy())


@pytest.mark.parametrize(("method", "mode"), [("bilinear",) * 2, ("nearest_neighbor", "nearest")])
def test_crop_and_resize(method, mode):
    boxes, chosen = np.float32([[0.11, 0.2, 0.8, 0.93], [0.9, -0.3, 0.2, 0.77]]), np.int32([1, 0])
    sides = [(np.linspace(x0, x1, 5), np.linspace(y0, y1, 4)) for y0, x0, y1, x1 in boxes]
    grid = torch.tensor(np.float32([np.stack(np.meshgrid(*side), -1) for side in sides])) * 2 - 1
    inside = functional.grid_sample(torch.tensor(IMAGES[chosen]), grid, mode, align_corners=True)
    check(
        lambda *x: topi.image.crop_and_resize(*x, (4, 5), "NCHW", method, 8.0),
        [IMAGES, boxes, chosen],
        torch.where((grid.abs() <= 1).all(-1)[:, None], inside, 8).numpy(),
    )


@pytest.mark.parametrize("axis", [0, 1])
def test_a_concatenation_of_hundreds_of_inputs(axis):
    shapes = [(1 + i % 4, 9) if axis == 0 else (9, i % 4) for i in range(300)]
    arrays = [np.random.default_rng(i).random(shape, "float32") for i, shape in enumerate(shapes)]
    joined = tvm.jit(lambda parts, scale: topi.concatenate(parts, axis) * scale)
    for scale in (2.0, 3.0, 4.0):
        np.testing.assert_array_equal(joined(arrays, scale), np.concatenate(arrays, axis) * scale)
