import itertools
import re

import numpy as np
import pytest
from helpers.support import TARGETS, assert_close, assert_same, build, matmul, random, run

from tenloom import te


def einsum(formula, extents, dtype="float32", combine=lambda x, y: x * y, reducer=te.sum):
    left, right, result = re.split(",|->", formula)
    a, b = (te.placeholder([extents[axis] for axis in axes], dtype) for axes in (left, right))
    steps = {
        axis: te.reduce_axis((0, extents[axis]), axis)
        for axis in left + right
        if axis not in result
    }

    def element(*indices):
        at = steps | dict(zip(result, indices, strict=True))
        return reducer(
            combine(a[[at[x] for x in left]], b[[at[x] for x in right]]), axis=list(steps.values())
        )

    return a, b, te.compute([extents[axis] for axis in result], element)


def has_register_tile(kernel):
    return "is a contraction" in kernel.explain()


FORMULAS = [
    *(f"{a},{b}->{c}" for a, b, c in itertools.product(["ik", "ki"], ["kj", "jk"], ["ij", "ji"])),
    "bik,bkj->bij",
    "bik,kj->bij",
    "ibk,jkb->jbi",
    "ikl,lkj->ij",
    "kil,kjlb->ibj",
]


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize("formula", FORMULAS)
def test_any_axis_order(formula, symbolic):
    extents = {"b": 3, "i": 37, "j": 83, "k": 29, "l": 31}
    kernel = build(*einsum(formula, {x: te.var(x) if symbolic else n for x, n in extents.items()}))
    assert has_register_tile(kernel)
    inputs = [
        random([extents[x] for x in axes], seed=len(axes)) for axes in re.split(",|->", formula)[:2]
    ]
    expected = np.einsum(formula, *inputs)
    assert_close(run(kernel, inputs, expected), expected)


@pytest.mark.parametrize("target", TARGETS)
def test_symbolic_sizes_around_every_edge(target):
    kernel = build(*matmul(te.var("m"), te.var("n"), te.var("k")), target=target)
    sizes = [(m, n, 3) for m in range(14) for n in (0, 1, 15, 16, 17)]
    sizes += [(7, n, 5) for n in range(18, 300, 7)] + [
        (13, 70, k) for k in (0, 1, 511, 512, 513, 1025)
    ]
    for m, n, k in [*sizes, (137, 137, 137), (300, 1100, 600)]:
        x, y = random((m, k)), random((k, n), seed=1)
        assert_close(run(kernel, [x, y], x @ y), x @ y)


@pytest.mark.parametrize(
    "dtype", ["float16", "bfloat16", "float32", "float64", "int8", "uint16", "int64", "bool"]
)
@pytest.mark.parametrize("shape", [(2, 2, 2), (137, 137, 137), (50, 70, 1300)])
def test_static_sizes_and_dtypes(shape, dtype):
    m, n, k = shape
    x, y = random((m, k), dtype), random((k, n), dtype, seed=1)
    wide = "float64" if "float" in dtype else dtype
    expected = x.astype(wide) @ y.astype(wide)
    assert_close(run(build(*matmul(m, n, k, dtype)), [x, y], expected.astype(dtype)), expected)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("shape", [(2, 301, 1001), (4, 3, 40000), (250, 3, 333)])
def test_a_few_rows_are_dot_products(shape, target):
    m, n, k = shape
    kernel = build(*einsum("ik,jk->ij", {"i": m, "j": n, "k": k}), target=target)
    assert not has_register_tile(kernel)
    x, y = random((m, k)), random((n, k), seed=1)
    assert_close(run(kernel, [x, y], x @ y.T), x.astype("float64") @ y.T)


def test_other_combiners_and_element_expressions():
    extents = {"i": 45, "j": 70, "k": 900}
    x, y = random((45, 900)), random((70, 900), seed=1)
    min_plus = build(*einsum("ik,jk->ij", extents, combine=lambda a, b: a + b, reducer=te.min))
    distance = build(*einsum("ik,jk->ij", extents, combine=lambda a, b: te.abs(a - b)))
    assert has_register_tile(min_plus)
    assert has_register_tile(distance)
    assert_same(run(min_plus, [x, y], x @ y.T), (x[:, None] + y).min(2))
    assert_close(run(distance, [x, y], x @ y.T), np.abs(x[:, None] - y).sum(2))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("channels", "filters", "size", "window", "stride", "groups"),
    [
        (24, 36, 20, 3, 1, 4),
        (24, 24, 20, 3, 2, 24),
        (6, 18, 19, 5, 1, 6),
        (163, 50, 9, 3, 1, 1),
        (125, 70, 7, 1, 2, 1),
        (900, 40, 5, 3, 3, 1),
    ],
)
def test_groups_gaps_and_small_images(channels, filters, size, window, stride, groups, target):
    import torch

    shapes = [(2, channels, size, size), (filters, channels // groups, window, window)]
    x, w = map(te.placeholder, shapes)
    c, r, s = (te.reduce_axis((0, n)) for n in shapes[1][1:])

    def element(n, o, i, j):
        channel = o // (filters // groups) * (channels // groups) + c
        return te.sum(x[n, channel, i * stride + r, j * stride + s] * w[o, c, r, s], [c, r, s])

    inputs = [random(shape, seed=i) for i, shape in enumerate(shapes)]
    expected = torch.conv2d(*map(torch.from_numpy, inputs), None, stride, groups=groups).relu()
    sums = te.compute(tuple(expected.shape), element)
    kernel = build(x, w, te.compute(sums.shape, lambda *i: te.max(sums[i], 0)), target=target)
    # With four lanes and no fused multiply-add, a tile of a few filters is not expected to pay.
    if not target.endswith("x86-64"):
        assert has_register_tile(kernel) == (filters > groups)
    assert_close(run(kernel, inputs, expected.numpy()), expected.numpy())


@pytest.mark.parametrize("keep_product", [False, True])
@pytest.mark.parametrize("depth", [40, 1200, te.var("k")], ids=str)
def test_the_epilogue_runs_in_the_tile(depth, keep_product):
    a, b, c = matmul(21, 75, depth)
    bias = te.placeholder((75,))
    out = te.compute(c.shape, lambda i, j: te.max(c[i, j] + bias[j], 0), name="out")
    kernel = build(a, b, bias, out, *[c] * keep_product)
    assert len(re.findall(r"^    for ", kernel.inspect_source("script"), re.MULTILINE)) == 1
    for k in [depth] if isinstance(depth, int) else [0, 40, 1200]:
        x, y, z = random((21, k)), random((k, 75), seed=1), random(75, seed=2)
        expected = [np.maximum(x @ y + z, 0), x @ y][: 1 + keep_product]
        assert_close(np.array(run(kernel, [x, y, z], *expected), ndmin=3), np.array(expected))


@pytest.mark.parametrize("padding_stage", [False, True])
@pytest.mark.parametrize(
    ("layout", "stride", "dilation", "symbolic"),
    [
        ("nchw", 1, 1, False),
        ("nchw", 2, 1, False),
        ("nhwc", 1, 2, False),
        ("nchw", 1, 1, True),
        ("nhwc", 2, 3, True),
    ],
)
def test_convolution(layout, stride, dilation, symbolic, padding_stage):
    import torch

    extents = {"n": 2, "c": 19, "h": 13, "w": 23}
    sizes = {axis: te.var(axis) if symbolic else n for axis, n in extents.items()}
    x, w = te.placeholder([sizes[axis] for axis in layout]), te.placeholder((21, sizes["c"], 3, 3))

    def padded(*indices):
        at = dict(zip(layout, indices, strict=True))
        at |= {axis: at[axis] - dilation for axis in "hw"}
        inside = te.all(
            *(test for axis in "hw" for test in (at[axis] >= 0, at[axis] < sizes[axis]))
        )
        return te.if_then_else(inside, x[[at[axis] for axis in layout]], 0)

    source = padded
    if padding_stage:
        source = te.compute(
            [sizes[axis] + 2 * dilation * (axis in "hw") for axis in layout], padded
        )
    c, r, s = te.reduce_axis((0, sizes["c"])), te.reduce_axis((0, 3)), te.reduce_axis((0, 3))

    def element(*indices):
        at = dict(zip(layout, indices, strict=True))
        read = at | {
            "c": c,
            "h": at["h"] * stride + r * dilation,
            "w": at["w"] * stride + s * dilation,
        }
        return te.sum(
            source(*(read[axis] for axis in layout)) * w[at["c"], c, r, s], axis=[c, r, s]
        )

    shape = sizes | {"c": 21} | {axis: (sizes[axis] - 1) // stride + 1 for axis in "hw"}
    kernel = build(x, w, te.compute([shape[axis] for axis in layout], element))
    assert has_register_tile(kernel)
    image, weights = random(list(extents.values())), random((21, 19, 3, 3), seed=1)
    expected = torch.conv2d(
        *map(torch.from_numpy, (image, weights)), None, stride, dilation, dilation
    ).numpy()
    order = ["nchw".index(axis) for axis in layout]
    expected = expected.transpose(order)
    assert_close(run(kernel, [image.transpose(order), weights], expected), expected)


def test_a_volume_convolution_with_every_size_symbolic():
    import torch

    n, c, o = te.var("n"), te.var("c"), te.var("o")
    sizes, taps = ([te.var(f"{name}{d}") for d in range(3)] for name in ("size", "taps"))
    x, w = te.placeholder((n, c, *sizes)), te.placeholder((o, c, *taps))
    channel, *window = (te.reduce_axis((0, extent)) for extent in (c, *taps))

    def element(b, f, *point):
        at = [p + k - 1 for p, k in zip(point, window, strict=True)]
        inside = te.all(*(te.all(i >= 0, i < size) for i, size in zip(at, sizes, strict=True)))
        pixel = te.if_then_else(inside, x(b, channel, *at), 0)
        return te.sum(pixel * w(f, channel, *window), axis=[channel, *window])

    shape = (n, o, *(size + 3 - k for size, k in zip(sizes, taps, strict=True)))
    inputs = [random((2, 3, 4, 5, 19)), random((7, 3, 3, 2, 3), seed=1)]
    expected = torch.conv3d(*map(torch.from_numpy, inputs), padding=1).numpy()
    assert_close(run(build(x, w, te.compute(shape, element)), inputs, expected), expected)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("direction", [1, -1])
def test_padding_as_a_condition_on_the_step(direction, target):
    x, w = te.placeholder((9, 50)), te.placeholder((11, 9, 3))
    c, r = te.reduce_axis((0, 9)), te.reduce_axis((0, 3))

    def element(o, i):
        at = i + (r - 1) * direction
        return te.sum(x[c, at] * w[o, c, r], [c, r], where=te.all(at >= 0, at < 50))

    kernel = build(x, w, te.compute((11, 50), element), target=target)
    assert has_register_tile(kernel)
    image, weights = random((9, 50)), random((11, 9, 3), seed=1)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(image, [(0, 0), (1, 1)]), 3, 1)
    expected = np.einsum("cir,ocr->oi", windows, weights[..., ::direction])
    # A step that is left out does not meet its weight.
    weights[0, 0, 1 - direction] = np.inf
    actual = run(kernel, [image, weights], expected)
    assert_close(actual[1:], expected[1:])
    assert_close(actual[0, :1], expected[0, :1])


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("by_range", [False, True])
def test_a_triangular_product_is_vectorized(by_range, target):
    p, v = te.placeholder((300, 300)), te.placeholder((300, 70))

    def element(i, j):
        k = te.reduce_axis((0, i + 1 if by_range else 300))
        return te.sum(p[i, k] * v[k, j], k, where=None if by_range else k <= i)

    kernel = build(p, v, te.compute((300, 70), element), target=target)
    assert "T.vectorized" in kernel.inspect_source("script")
    x, y = random((300, 300)), random((300, 70), seed=1)
    assert_close(run(kernel, [x, y], x @ y), np.tril(x) @ y)


@pytest.mark.parametrize("symbolic", ["", "i", "k"])
def test_transposed_rows_are_turned_once_for_many_columns(symbolic):
    extents = {"i": 384, "j": 6501, "k": 520}
    sizes = {x: te.var(x) if x == symbolic else n for x, n in extents.items()}
    kernel = build(*einsum("ki,kj->ij", sizes, combine=lambda x, y: (x + 1) * y))
    assert "compute_input" in kernel.explain()
    x, y = random((520, 384)), random((520, 6501), seed=1)
    assert_close(run(kernel, [x, y], (x + 1).T @ y), (x + 1).T @ y)
