"""Each operator against NumPy or PyTorch, with fixed sizes and with symbolic ones."""

import numpy as np
import pytest
from helpers.devices import GPUS
from helpers.operator_cases import (
    CASES,
    IMAGE,
    OF_FLOATS,
    OF_INTEGERS,
    OF_POSITIVES,
    ONE,
    UNARY,
    X,
    arrays_for,
    integers,
    placeholders_for,
)
from helpers.support import assert_close, build, random, run

from tenloom import error, te, topi
from tenloom.topi import nn


def check(operator, reference, shapes, symbolic, target="llvm"):
    arrays = arrays_for(shapes)
    inputs = placeholders_for(shapes, arrays, symbolic)
    results, expected = operator(*inputs), reference(*arrays)
    if not isinstance(results, list):
        results, expected = [results], [expected]
    expected = [np.asarray(x).astype(r.dtype) for x, r in zip(expected, results, strict=True)]
    actual = run(build(*inputs, *results, target=target), arrays, *expected)
    for got, wanted in zip(actual if len(results) > 1 else [actual], expected, strict=True):
        assert_close(got, wanted, 64)


everywhere = pytest.mark.parametrize("target", ["llvm", *GPUS])
both = pytest.mark.parametrize("symbolic", [False, True], ids=["fixed", "symbolic"])


@pytest.mark.parametrize("name", OF_FLOATS)
@everywhere
def test_broadcasting_floats(name, target):
    check(getattr(topi, name), OF_FLOATS[name], [(4, ONE, 5), (3, ONE)], True, target)
    check(lambda x: getattr(topi, name)(0.5, x), lambda x: OF_FLOATS[name](0.5, x), [(7,)], False)


@pytest.mark.parametrize("name", OF_INTEGERS)
@everywhere
def test_broadcasting_integers(name, target):
    check(
        getattr(topi, name),
        OF_INTEGERS[name],
        [integers(-9, 9, 4, 1), integers(1, 6, 5)],
        True,
        target,
    )


@pytest.mark.parametrize("name", UNARY | OF_POSITIVES)
@everywhere
def test_elementwise(name, target):
    values = random((3, 7)) + 2 * (name in OF_POSITIVES)
    check(getattr(topi, name), (UNARY | OF_POSITIVES)[name], [values], True, target)


@both
@pytest.mark.parametrize("name", ["sum", "max", "min", "prod", "all", "any", "argmax", "argmin"])
@pytest.mark.parametrize(("axis", "keepdims"), [(None, False), (1, True), (-1, False)])
@everywhere
def test_reductions(name, axis, keepdims, symbolic, target):
    values = integers(-2, 3, 3, 4, 5).astype("float32")
    check(
        lambda x: getattr(topi, name)(x, axis, keepdims),
        lambda x: getattr(np, name)(x, axis, keepdims=keepdims),
        [values],
        symbolic,
        target,
    )


@both
@pytest.mark.parametrize("name", CASES)
@everywhere
def test_operator(name, symbolic, target):
    check(*CASES[name], symbolic, target)


REFERENCES = {
    "conv2d_hwcn_python": (nn.conv2d_hwcn, [(7, 8, 3, 2), (3, 3, 3, 4)], (2, "SAME")),
    "depthwise_conv2d_python_nhwc": (
        nn.depthwise_conv2d_nhwc,
        [(2, 7, 8, 3), (3, 3, 3, 2)],
        (1, 1),
    ),
    "depthwise_conv2d_python_nchw": (nn.depthwise_conv2d_nchw, [IMAGE, (6, 2, 3, 3)], (1, 1)),
    "conv1d_ncw_python": (nn.conv1d_ncw, [(2, 3, 19), (4, 3, 3)], (2, "SAME", 2)),
    "conv2d_transpose_nchw_python": (nn.conv2d_transpose_nchw, [IMAGE, (6, 2, 3, 3)], (2, 1)),
    "batch_matmul": (nn.batch_matmul, [X, X], ()),
    "dense": (lambda x, w, b, _: nn.dense(x, w, b), [(3, 5), (4, 5), (4,)], (True,)),
    "strided_slice_python": (topi.strided_slice, [X], ([1, 0], [3, -1], [1, 2])),
    "gather_nd_python": (topi.gather_nd, [X, integers(0, 3, 2, 6)], ()),
    "one_hot": (topi.one_hot, [integers(0, 3, 2, 6)], (1, 0, 3, 1, "int32")),
    "softmax_python": (nn.softmax, [X], (1,)),
    "layer_norm_python": (nn.layer_norm, [X, (5,), (5,)], ([2],)),
    "rms_norm_python": (nn.rms_norm, [X, (4,)], ([1],)),
    "group_norm_python": (nn.group_norm, [IMAGE, (6,), (6,)], (2, 1, [2, 3])),
}


@pytest.mark.parametrize("name", REFERENCES)
def test_the_references_in_numpy_agree(name):
    operator, shapes, options = REFERENCES[name]
    reference = getattr(topi.testing, name)
    check(lambda *a: operator(*a, *options), lambda *a: reference(*a, *options), shapes, False)


MISTAKES = {
    "do not match": lambda a: topi.add(a, topi.transpose(a)),
    "no axis 2": lambda a: topi.sum(a, 2),
    "cannot become": lambda a: topi.reshape(a, (5, -1)),
    "extent 1": lambda a: topi.squeeze(a, 0),
    "equal parts": lambda a: topi.split(a, 2),
    "does not describe": lambda a: topi.einsum("ij,jk", a),
    "layout 'NCHW'": lambda a: nn.conv2d_nchw(a, a),
    "does not fit": lambda a: nn.pool1d(topi.expand_dims(a, 0), 9, 1, 1, 0, "max"),
    "does not stretch": lambda a: topi.broadcast_to(a, (1, 4)),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    with pytest.raises(error.ValueError, match=message):
        MISTAKES[message](te.placeholder((3, 4)))


@pytest.mark.parametrize("operator", [topi.add, lambda a, b: topi.reshape(a, b.shape)])
@pytest.mark.parametrize("sizes", [(3, 4), (4, 3)])
def test_symbolic_sizes_that_differ_fail_the_call(operator, sizes):
    a, b = (te.placeholder((te.var(name),)) for name in "nm")
    kernel = build(a, b, operator(a, b))
    with pytest.raises((IndexError, ValueError)):
        kernel(*map(random, sizes), random(4 if operator is topi.add else sizes[1]))


def test_an_index_past_the_end_is_an_error():
    a, i = te.placeholder((4,)), te.placeholder((1,), "int32")
    with pytest.raises(IndexError):
        build(a, i, topi.gather(a, 0, i))(random(4), np.int32([4]), random(1))


def test_symbolic_channels_must_make_whole_groups():
    x, w = te.placeholder((1, te.var("channels"), 5, 5)), te.placeholder((4, 3, 1, 1))
    kernel = build(x, w, topi.nn.conv(x, w, 1, 0, 1, 2, "NCHW"))
    weights, out = np.ones((4, 3, 1, 1), "float32"), np.empty((1, 4, 5, 5), "float32")
    kernel(np.ones((1, 6, 5, 5), "float32"), weights, out)
    assert (out == 3).all()
    for channels in (5, 7, 8):
        with pytest.raises(IndexError):
            kernel(np.ones((1, channels, 5, 5), "float32"), weights, out)


def test_an_empty_symbolic_axis_has_no_argmax():
    x = te.placeholder((2, te.var("n")))
    kernel, out = build(x, topi.argmax(x, 1)), np.empty(2, "int32")
    kernel(np.float32([[1, 3, 2], [5, 4, 0]]), out)
    assert out.tolist() == [1, 0]
    with pytest.raises(IndexError):
        kernel(np.empty((2, 0), "float32"), out)


@pytest.mark.parametrize("bounds", [(0, 0.9, 0.3), (1, 1.3, 0.1), (0, -2.1, -0.7), (1, 0.5, 0.1)])
def test_a_range_of_floats_is_as_long_as_numpys(bounds):
    assert topi.arange(*bounds).shape[0].value == len(np.arange(*bounds))


@pytest.mark.parametrize("method", ["linear", "cubic"])
def test_a_nan_does_not_spread_along_an_axis_that_is_not_resized(method):
    x, image = te.placeholder((1, 1, 3, 2)), np.ones((1, 1, 3, 2), "float32")
    image[0, 0, 1] = np.nan
    out = np.empty((1, 1, 3, 4), "float32")
    build(x, topi.image.resize2d(x, None, (3, 4), method=method))(image, out)
    np.testing.assert_allclose(out, image.repeat(2, 3), 1e-6)
