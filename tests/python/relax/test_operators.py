"""Each operator against NumPy or PyTorch, and the types that it infers."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import tvm
from helpers.relax_programs import assert_close, floats, module_of, only_here, run, variable_for
from tvm import relax
from tvm.script import relax as R

X, Y, ROW = floats(3, 4), floats(4, 3).T.copy(), floats(4)
POSITIVE = floats(3, 4, low=0.2, high=0.9)
INTS, DIVISORS = np.int32([7, -7, 5, -5, 0, 9]), np.int32([2, 2, -3, -3, 4, 3])
BOOLS = np.array([True, True, False, False]), np.array([True, False, True, False])
CUBE, IMAGE, FILTERS = floats(2, 3, 4), floats(1, 4, 6, 6), floats(4, 4, 3, 3)
PLACES = np.int64([[2, 0, 1, 1], [0, 1, 2, 0]])


def by_torch(function):
    return lambda *arrays: function(*map(torch.from_numpy, arrays))


def each(names, library=np, **renamed):
    pairs = [*((name, name) for name in names.split()), *renamed.items()]
    return (
        lambda *xs: [getattr(R, own)(*xs) for own, _ in pairs],
        lambda *xs: [getattr(library, theirs)(*xs) for _, theirs in pairs],
    )


def nll(reduction):
    return (
        lambda p, t, w: R.nn.nll_loss(p, t, w, reduction, 1),
        by_torch(lambda p, t, w: F.nll_loss(p, t, w, reduction=reduction, ignore_index=1)),
        [X, np.int64([3, 1, 0]), floats(4, low=0.5)],
    )


def training_batch_norm(x, gamma, beta, mean, var):
    x, gamma, beta = map(torch.from_numpy, (x, gamma, beta))
    moving = mean * 0.9 + x.mean(0).numpy() * 0.1, var * 0.9 + x.var(0, False).numpy() * 0.1
    return F.batch_norm(x, None, None, gamma, beta, True), *moving


def attention(q, k, v):
    heads_first = (x.transpose(1, 2) for x in (q, k, v))
    return F.scaled_dot_product_attention(*heads_first, is_causal=True).transpose(1, 2)


CASES = {
    "trigonometry": (*each("sin cos tan", asin="arcsin", acos="arccos", atan="arctan"), [X]),
    "hyperbolic": (*each("sinh cosh tanh", asinh="arcsinh", atanh="arctanh"), [X]),
    "acosh": (R.acosh, np.arccosh, [POSITIVE + 1]),
    "powers": (*each("exp log sqrt square"), [POSITIVE]),
    "sigmoids": (
        lambda x: [R.erf(x), R.sigmoid(x), R.rsqrt(x)],
        by_torch(lambda x: [x.erf(), x.sigmoid(), x.rsqrt()]),
        [POSITIVE],
    ),
    "rounding": (*each("ceil floor round trunc"), [np.float32([-2.5, -0.6, 0.5, 1.5, 2.4])]),
    "signs": (*each("abs negative sign"), [X]),
    "classes": (*each("isfinite isinf isnan"), [np.float32([1, np.inf, np.nan])]),
    "arithmetic": (*each("add subtract multiply divide maximum minimum"), [X, ROW]),
    "comparisons": (
        *each("equal not_equal less less_equal greater greater_equal"),
        [INTS, DIVISORS],
    ),
    "flooring": (*each("floor_divide", floor_mod="mod", mod="fmod"), [INTS, DIVISORS]),
    "truncating": (R.divide, lambda a, b: np.trunc(a / b).astype("int32"), [INTS, DIVISORS]),
    "bitwise": (*each("bitwise_and bitwise_or bitwise_xor"), [INTS, DIVISORS]),
    "shifts": (*each("left_shift right_shift"), [INTS, abs(DIVISORS)]),
    "logical": (*each("logical_and logical_or logical_xor"), BOOLS),
    "logical_not": (R.logical_not, np.logical_not, BOOLS[:1]),
    "bitwise_not": (R.bitwise_not, np.invert, [INTS]),
    "power": (R.power, np.power, [POSITIVE, Y]),
    "python_operators": (
        *[lambda a, b: [-a + b * a - a / b, a < b, a.astype("int32")]] * 2,
        [X * 4, Y],
    ),
    "clip": (lambda x: R.clip(x, -0.5, 0.25), lambda x: x.clip(-0.5, 0.25), [X]),
    "where": (R.where, np.where, [BOOLS[1], X, Y]),
    "ewise_fma": (R.ewise_fma, lambda a, b, c: a * b + c, [X, Y, POSITIVE]),
    "reductions": (*each("sum mean max min prod std", variance="var"), [CUBE]),
    "reductions_along": (
        lambda x: [R.sum(x, [0, 2]), R.variance(x, 1, True), R.max(x, -1, keepdims=True)],
        lambda x: [x.sum((0, 2)), x.var(1, keepdims=True), x.max(-1, keepdims=True)],
        [CUBE],
    ),
    "argmax": (
        lambda x: [R.argmax(x, 1), R.argmin(x, 0, True), R.argmax(x)],
        lambda x: [x.argmax(1), x.argmin(0, keepdims=True), x.argmax()],
        [X],
    ),
    "running": (
        lambda x: [R.cumsum(x, 1), R.cumprod(x, 0), R.cumsum(x, exclusive=True)],
        lambda x: [x.cumsum(1), x.cumprod(0), x.cumsum() - x.ravel()],
        [X],
    ),
    "fills": (
        lambda x: [R.zeros((2, 3), "int32"), R.ones_like(x), R.full((2,), R.const(3.0))],
        lambda x: [np.zeros((2, 3), "int32"), np.ones_like(x), np.full(2, 3, "float32")],
        [X],
    ),
    "arange": (
        lambda x: [R.arange(5), R.arange(1, 10, 4, "int32"), R.arange(0.0, 1.0, 0.25)],
        lambda x: [np.arange(5), np.int32([1, 5, 9]), np.float32([0, 0.25, 0.5, 0.75])],
        [X],
    ),
    "eye": (lambda x: R.eye(3, 4, 1), lambda x: np.eye(3, 4, 1, "float32"), [X]),
    "triangles": (
        lambda x: [R.tril(x), R.triu(x, 1)],
        lambda x: [np.tril(x), np.triu(x, 1)],
        [X],
    ),
    "reshape": (
        lambda x: [R.reshape(x, (0, -1)), R.flatten(x), R.permute_dims(x, [2, 0, 1])],
        lambda x: [x.reshape(2, 12), x.ravel(), x.transpose(2, 0, 1)],
        [CUBE],
    ),
    "unit_axes": (
        lambda x: [R.expand_dims(x, [0, -1]), R.squeeze(x), R.broadcast_to(x, (2, 4, 6, 6))],
        lambda x: [x[None, ..., None], x[0], np.broadcast_to(x, (2, 4, 6, 6))],
        [IMAGE],
    ),
    "joining": (
        lambda a, b: [R.concat([a, b], 1), R.stack([a, b], 1)],
        lambda a, b: [np.concatenate([a, b], 1), np.stack([a, b], 1)],
        [X, Y],
    ),
    "split_at": (lambda x: R.split(x, [1, 3], 1), lambda x: np.split(x, [1, 3], 1), [X]),
    "split_unevenly": (lambda x: R.split(x, 2), lambda x: [x[:2], x[2:]], [X]),
    "copies": (
        lambda x: [R.repeat(x, 2, 1), R.repeat(x, 2), R.tile(x, [2, 1, 2]), R.flip(x, 1)],
        lambda x: [x.repeat(2, 1), x.repeat(2), np.tile(x, [2, 1, 2]), x[:, ::-1]],
        [X],
    ),
    "take": (lambda x, i: R.take(x, i, 1), lambda x, i: x.take(i, 1), [X, PLACES]),
    "take_modes": (
        lambda x, i: [R.take(x, i, 0, "wrap"), R.take(x, i, 0, "clip")],
        lambda x, i: [x.take(i, 0, mode="wrap"), x.take(i, 0, mode="clip")],
        [X, np.int64([-1, 1, 4])],
    ),
    "take_nan": (
        lambda x, i: R.take(x, i, 0, "nan"),
        lambda x, i: np.float32([x[1], np.nan]),
        [ROW, np.int64([1, 4])],
    ),
    "take_one": (lambda x: R.take(x, R.prim_value(1), 1), lambda x: x[:, 1], [X]),
    "strided_slice": (
        lambda x: R.strided_slice(x, [2, 1], [3, -2], [0, 100], [-2, 1]),
        lambda x: x[:, -2:, 3:0:-2],
        [CUBE],
    ),
    "dynamic_strided_slice": (
        R.dynamic_strided_slice,
        lambda x, *_: x[1:100, 3:0:-2],
        [X, np.int64([1, 3]), np.int64([100, 0]), np.int64([1, -2])],
    ),
    "gather_elements": (R.gather_elements, lambda x, i: np.take_along_axis(x, i, 0), [X, PLACES]),
    "gather_nd": (R.gather_nd, lambda x, i: x[i[:, 0], i[:, 1]], [X, np.int64([[2, 3], [0, 1]])]),
    "scatter_elements": (
        lambda x, i, u: R.scatter_elements(x, i, u, 0, "add"),
        by_torch(lambda x, i, u: x.scatter_add(0, i, u)),
        [X, PLACES, floats(2, 4)],
    ),
    "scatter_nd": (
        R.scatter_nd,
        lambda x, i, u: np.stack([u[1], x[1], u[0]]),
        [X, np.int64([[2], [0]]), floats(2, 4)],
    ),
    "index_tensor": (lambda x, i: R.index_tensor(x, [i, i]), lambda x, i: x[i, i], [X, PLACES]),
    "one_hot": (
        lambda i: R.one_hot(i, R.prim_value(1), R.prim_value(0), 3),
        lambda i: np.eye(3, dtype="int64")[i],
        [PLACES],
    ),
    "sorting": (
        lambda x: [R.sort(x), R.argsort(x, 0, True)],
        lambda x: [np.sort(x), np.argsort(-x, 0).astype("int32")],
        [X],
    ),
    "topk": (lambda x: R.topk(x, 2, dtype="int64"), by_torch(lambda x: x.topk(2)), [X]),
    "nonzero": (R.nonzero, lambda x: np.stack(x.nonzero()), [PLACES]),
    "unique": (R.unique, np.unique, [PLACES]),
    "unique_unsorted": (lambda x: R.unique(x, False), lambda x: np.int64([2, 0, 1]), [PLACES]),
    "shapes_as_data": (
        lambda x: [R.shape_to_tensor(R.shape_of(x)), R.size(x)],
        lambda x: [np.int64(x.shape), np.int64(x.size)],
        [CUBE],
    ),
    "median": (lambda x: R.median(x, 1), by_torch(lambda x: x.median(1)), [X]),
    "grids": (
        lambda a, b: [R.meshgrid([a, b], "xy"), R.outer(a, b)],
        lambda a, b: [np.meshgrid(a, b), np.outer(a, b)],
        [ROW, floats(2)],
    ),
    "index_put": (
        lambda x, i, v: R.index_put(x, [i, i], v, True),
        by_torch(lambda x, i, v: x.index_put([i, i], v, True)),
        [X, PLACES[0], ROW],
    ),
    "slice_scatter": (
        lambda x, y: R.slice_scatter(x, y, 1, 4, 2, 1),
        by_torch(lambda x, y: x.slice_scatter(y, 1, 1, 4, 2)),
        [X, floats(3, 2)],
    ),
    "more_activations": (
        lambda x: [R.nn.selu(x), R.nn.relu6(x), R.nn.softplus(x)],
        by_torch(lambda x: [F.selu(x), F.relu6(x), F.softplus(x)]),
        [X * 8],
    ),
    "collapse_sum": (R.collapse_sum_like, lambda x, _: x.sum(0), [X, ROW]),
    "matmul": (R.matmul, np.matmul, [CUBE, floats(4, 5)]),
    "matmul_vector": (R.matmul, np.matmul, [X, ROW]),
    "matmul_widening": (
        lambda a, b: R.matmul(a, b, "int32"),
        lambda a, b: a.astype("int32") @ b,
        [np.int8([[100, -100], [7, 120]]), np.int8([[100], [-90]])],
    ),
    "linear": (R.linear, by_torch(F.linear), [X, floats(5, 4), floats(5)]),
    "einsum": (lambda a, b: R.einsum([a, b], "ij,kj->ik"), lambda a, b: a @ b.T, [X, Y]),
    "activations": (
        lambda x: [f(x) for f in (R.nn.relu, R.nn.gelu, R.nn.gelu_tanh, R.nn.silu, R.nn.leakyrelu)],
        by_torch(
            lambda x: [
                x.relu(),
                F.gelu(x),
                F.gelu(x, approximate="tanh"),
                F.silu(x),
                F.leaky_relu(x),
            ]
        ),
        [X],
    ),
    "softmax": (
        lambda x: [R.nn.softmax(x), R.nn.log_softmax(x, 0)],
        by_torch(lambda x: [x.softmax(-1), x.log_softmax(0)]),
        [X],
    ),
    "conv1d": (R.nn.conv1d, by_torch(F.conv1d), [CUBE, floats(2, 3, 2)]),
    "conv2d": (
        lambda x, w: R.nn.conv2d(x, w, strides=2, padding=(1, 0, 2, 1), groups=2),
        by_torch(lambda x, w: F.conv2d(F.pad(x, (0, 1, 1, 2)), w, stride=2, groups=2)),
        [IMAGE, floats(4, 2, 3, 3)],
    ),
    "conv2d_channels_last": (
        lambda x, w: R.nn.conv2d(x, w, dilation=2, data_layout="NHWC", kernel_layout="HWIO"),
        by_torch(
            lambda x, w: F.conv2d(x.permute(0, 3, 1, 2), w.permute(3, 2, 0, 1), dilation=2).permute(
                0, 2, 3, 1
            )
        ),
        [floats(1, 6, 6, 2), floats(2, 2, 2, 3)],
    ),
    "conv3d": (R.nn.conv3d, by_torch(F.conv3d), [floats(1, 2, 3, 3, 3), floats(2, 2, 2, 2, 2)]),
    "conv2d_transpose": (
        lambda x, w: R.nn.conv2d_transpose(x, w, strides=2, padding=1, output_padding=1),
        by_torch(lambda x, w: F.conv_transpose2d(x, w, None, 2, 1, 1)),
        [floats(1, 2, 3, 3), floats(2, 3, 3, 3)],
    ),
    "pools": (
        lambda x: [R.nn.max_pool2d(x, 3, 2, ceil_mode=True), R.nn.avg_pool2d(x, 3, 2, 1)],
        by_torch(
            lambda x: [
                F.max_pool2d(x, 3, 2, ceil_mode=True),
                F.avg_pool2d(x, 3, 2, 1, False, False),
            ]
        ),
        [IMAGE],
    ),
    "adaptive_pool": (
        lambda x: R.nn.adaptive_avg_pool2d(x, (2, 3)),
        by_torch(lambda x: F.adaptive_avg_pool2d(x, (2, 3))),
        [IMAGE],
    ),
    "pad": (
        lambda x: [R.nn.pad(x, [0, 1, 2, 0], pad_value=5), R.nn.pad(x, [1, 1, 0, 2], "reflect")],
        lambda x: [
            np.pad(x, [(0, 1), (2, 0)], constant_values=5),
            np.pad(x, [(1, 1), (0, 2)], "reflect"),
        ],
        [X],
    ),
    "batch_norm": (
        lambda *xs: R.nn.batch_norm(*xs, axis=1),
        training_batch_norm,
        [X, ROW, ROW + 1, ROW * 2, abs(ROW)],
    ),
    "layer_norm": (
        lambda x, w, b: R.nn.layer_norm(x, w, b, -1),
        by_torch(lambda x, w, b: F.layer_norm(x, [4], w, b)),
        [CUBE, ROW, ROW + 1],
    ),
    "group_norm": (
        lambda x, w, b: R.nn.group_norm(x, w, b, 2, 1, [2, 3]),
        by_torch(lambda x, w, b: F.group_norm(x, 2, w, b)),
        [IMAGE, ROW, ROW + 1],
    ),
    "rms_norm": (R.nn.rms_norm, by_torch(lambda x, w: F.rms_norm(x, [4], w, 1e-5)), [X, ROW]),
    "attention": (
        lambda *xs: R.nn.attention(*xs, causal_mask="TopLeft"),
        by_torch(attention),
        [floats(1, 3, 2, 4), floats(1, 3, 2, 4) ** 2, -floats(1, 3, 2, 4)],
    ),
    "nll_mean": nll("mean"),
    "nll_none": nll("none"),
    "cross_entropy": (R.nn.cross_entropy_with_logits, lambda p, t: -(p * t).sum() / 3, [X, Y]),
    "resize": (
        lambda x: R.image.resize2d(x, (9, 9)),
        by_torch(lambda x: F.interpolate(x, (9, 9), mode="bilinear")),
        [IMAGE],
    ),
    "quantize": (
        lambda x: R.dequantize(
            R.quantize(x, R.const(0.005), R.const(3, "int8")), R.const(0.005), R.const(3, "int8")
        ),
        lambda x: ((x / np.float32(0.005)).round() + 3).clip(-128, 127) * 0.005 - 0.015,
        [X],
    ),
}


def module_for(name):
    build, _, inputs = CASES[name]
    return module_of(build, [variable_for(x, f"x{d}") for d, x in enumerate(inputs)])


@pytest.mark.parametrize("name", CASES)
def test_an_operator_gives_what_its_reference_does(name):
    _, reference, inputs = CASES[name]
    assert_close(run(module_for(name), *inputs), reference(*inputs), 1e-4)


@only_here
def test_every_operator_prints_as_script_that_parses_back():
    for module in map(module_for, CASES):
        for form in (module, relax.transform.LegalizeOps()(module)):
            tvm.ir.assert_structural_equal(tvm.script.from_source(form.script()), form)


def inferred(build, *types):
    return module_of(build, [relax.Var("x", ty) for ty in types])["main"].ret_ty


def tensor(shape=None, dtype="float32", ndim=-1):
    return relax.TensorType(shape, dtype, ndim=ndim)


N, M = (tvm.tirx.Var(name, "int64") for name in "nm")
TYPES = {
    "broadcast": (R.add, [tensor([N, 1]), tensor([M])], tensor([N, M])),
    "may_broadcast": (R.add, [tensor([N]), tensor([M])], tensor(ndim=1)),
    "unknown_shape": (R.add, [tensor(ndim=3), tensor([4])], tensor(ndim=3)),
    "unknown_rank": (R.less, [tensor(), tensor([4])], tensor(dtype="bool")),
    "unknown_dtype": (R.negative, [tensor([2], None)], tensor([2], None)),
    "sum_of_any_rank": (R.sum, [tensor()], tensor([])),
    "matmul": (R.matmul, [tensor([N, 4]), tensor([4, M])], tensor([N, M])),
    "concat": (lambda a, b: R.concat([a, b]), [tensor([N]), tensor([M])], tensor([N + M])),
    "reshape": (lambda x: R.reshape(x, [-1, 2]), [tensor([N, 4])], tensor([N * 2, 2])),
    "unique": (R.unique, [tensor([3, 4])], tensor(ndim=1)),
}


@pytest.mark.parametrize("name", TYPES)
def test_an_operator_infers_its_type(name):
    build, types, expected = TYPES[name]
    tvm.ir.assert_structural_equal(inferred(build, *types), expected)


@pytest.mark.parametrize(
    ("build", "types", "kind"),
    [
        (R.add, [tensor([2]), tensor([2], "int32")], TypeError),
        (R.add, [tensor([2]), tensor([3])], ValueError),
        (R.exp, [tensor([2], "int32")], TypeError),
        (R.exp, [relax.ShapeType([2])], TypeError),
        (R.matmul, [tensor([2, 3]), tensor([4, 2])], ValueError),
        (lambda x: R.reshape(x, [5]), [tensor([2, 3])], ValueError),
        (lambda x: R.sum(x, 2), [tensor([2, 3])], ValueError),
        (lambda x: x + 1, [tensor([2])], TypeError),
    ],
)
def test_operands_that_do_not_fit_are_refused(build, types, kind):
    with pytest.raises(kind):
        inferred(build, *types)
