"""Uses of each `topi` operator: the operator, a reference, and the shapes of the inputs."""

import numpy as np
import torch
from torch.nn import functional as F

from helpers.support import random
from tenloom import te, topi
from tenloom.topi import nn

# In a shape, such an extent is never symbolic.
Fixed = type("Fixed", (int,), {})
ONE = Fixed(1)


def arrays_for(shapes):
    """A random array for each shape. An array in place of a shape is kept."""
    return [x if isinstance(x, np.ndarray) else random(x, seed=i) for i, x in enumerate(shapes)]


def placeholders_for(shapes, arrays, symbolic):
    sizes = {}
    return [
        te.placeholder(
            [
                sizes.setdefault(n, te.var(f"n{n}"))
                if symbolic and type(n) is int and n > 1
                else int(n)
                for n in getattr(shape, "shape", shape)
            ],
            x.dtype,
        )
        for shape, x in zip(shapes, arrays, strict=True)
    ]


def by_torch(function):
    def on_arrays(*arrays):
        return function(
            *(
                torch.from_numpy(x.astype("float64" if x.dtype.kind == "f" else "int64"))
                for x in arrays
            )
        )

    return on_arrays


def integers(low, high, *shape):
    return np.random.default_rng(len(shape)).integers(low, high, shape, "int32")


OF_FLOATS = {
    **{
        name: getattr(np, name)
        for name in [
            "add",
            "subtract",
            "multiply",
            "divide",
            "maximum",
            "minimum",
            "greater",
            "less",
            "equal",
            "not_equal",
            "greater_equal",
            "less_equal",
            "floor_divide",
        ]
    },
    "mod": np.fmod,
    "floor_mod": np.mod,
    "atan2": np.atan2,
    "hypot": np.hypot,
    "log_add_exp": np.logaddexp,
    "trunc_divide": lambda a, b: np.trunc(a / b),
    "trunc_mod": np.fmod,
}
OF_INTEGERS = {
    **{
        name: getattr(np, name)
        for name in [
            "floor_divide",
            "left_shift",
            "right_shift",
            "bitwise_and",
            "bitwise_or",
            "bitwise_xor",
            "logical_and",
            "logical_or",
            "logical_xor",
        ]
    },
    "mod": np.fmod,
    "floor_mod": np.mod,
    "divide": lambda a, b: np.trunc(a / b),
}


UNARY = {
    **{
        name: getattr(np, name)
        for name in [
            "abs",
            "ceil",
            "floor",
            "round",
            "trunc",
            "exp",
            "exp2",
            "expm1",
            "sin",
            "cos",
            "tan",
            "asin",
            "acos",
            "atan",
            "sinh",
            "cosh",
            "tanh",
            "asinh",
            "atanh",
            "isnan",
            "isinf",
            "isfinite",
            "negative",
            "sign",
            "logical_not",
        ]
    },
    "erf": by_torch(torch.erf),
    "sigmoid": by_torch(torch.sigmoid),
    "identity": np.positive,
    "fast_erf": by_torch(torch.erf),
    "fast_exp": np.exp,
    "fast_tanh": np.tanh,
}
OF_POSITIVES = {
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "sqrt": np.sqrt,
    "log1p": np.log1p,
    "acosh": np.acosh,
    "rsqrt": lambda x: x**-0.5,
}


X = (3, 4, 5)
IMAGE = (2, 6, 9, 11)
NCHW, NHWC = (0, 3, 1, 2), (0, 2, 3, 1)
NAN = np.float32([[1, np.nan, 3, np.nan], [-np.inf] * 4])


def resized(method, mode, **options):
    return lambda x: topi.image.resize2d(x, None, (13, 7), "NCHW", method, mode, **options)


def interpolated(mode, **options):
    return by_torch(lambda x: F.interpolate(x, (13, 7), mode=mode, **options))


def convolution(operator, layout, kernel_layout, groups=1):
    """The case of a convolution with a stride of 2 and a padding of 1."""
    sizes = {"N": 2, "C": 4, "D": 3, "H": 5, "W": 7}
    taps = {"O": 6, "I": 4 // groups, "D": 2, "H": 3, "W": 3}

    def in_torch_order(x, own, order):
        return x.permute([own.index(axis) for axis in order if axis in own])

    def reference(a, w):
        a, w = in_torch_order(a, layout, "NCDHW"), in_torch_order(w, kernel_layout, "OIDHW")
        result = getattr(F, f"conv{a.ndim - 2}d")(a, w, None, 2, 1, 1, groups)
        order = [axis for axis in "NCDHW" if axis in layout]
        return in_torch_order(result, order, layout)

    return (
        lambda a, w: operator(a, w, 2, 1, 1, *([groups] if groups > 1 else [])),
        by_torch(reference),
        [tuple(sizes[axis] for axis in layout), tuple(Fixed(taps[axis]) for axis in kernel_layout)],
    )


def causal(q, k, v, bias):
    mask = torch.ones(5, 7).tril(2).log()
    return F.scaled_dot_product_attention(q, k, v, bias + mask, scale=0.3)


CASES = {
    "depth_to_space": (
        lambda a: nn.depth_to_space(a, 2, mode="CRD"),
        by_torch(lambda a: F.pixel_shuffle(a, 2)),
        [(2, 8, 3, 5)],
    ),
    "space_to_depth": (
        lambda a: nn.depth_to_space(nn.space_to_depth(a, 2, "NHWC"), 2, "NHWC"),
        np.positive,
        [(2, 4, 6, 3)],
    ),
    "l2_normalize": (lambda a: nn.l2_normalize(a, 1e-9, 1), by_torch(F.normalize), [X]),
    "scale_shift": (
        nn.scale_shift_nchw,
        lambda a, w, b: a * w[:, None, None] + b[:, None, None],
        [IMAGE, (6,), (6,)],
    ),
    "adv_index": (
        lambda a, *i: topi.adv_index(a, i),
        lambda a, i, j: a[i, j],
        [X, integers(-3, 3, 2, 1), integers(0, 4, 6)],
    ),
    "sequence_mask": (
        topi.sequence_mask,
        lambda a, n: a * (np.arange(3)[:, None] < n)[..., None],
        [X, integers(0, 4, 4)],
    ),
    "operators": (
        lambda a, b: -(2 * a + b) / b.astype("float32"),
        lambda a, b: -(2 * a + b) / b,
        [X, (5,)],
    ),
    "power": (lambda a, b: topi.power(a + 2, b), lambda a, b: (a + 2) ** b, [X, (5,)]),
    "where": (
        lambda a, b: topi.where(a > 0, a, b),
        lambda a, b: np.where(a > 0, a, b),
        [X, (4, ONE)],
    ),
    "broadcast_to": (
        lambda a: topi.broadcast_to(a, (2, a.shape[0], 3)),
        lambda a: np.broadcast_to(a, (2, 4, 3)),
        [(4, ONE)],
    ),
    "clip": (lambda a: topi.clip(a, -0.5, 0.25), lambda a: a.clip(-0.5, 0.25), [X]),
    "cast": (lambda a: topi.cast(a * 9, "int8"), lambda a: (a * 9).astype("int8"), [X]),
    "reinterpret": (
        lambda a: topi.bitwise_not(topi.reinterpret(a, "int32")),
        lambda a: ~a.view("int32"),
        [X],
    ),
    "full": (
        lambda a: topi.elemwise_sum([a, topi.full_like(a, 2), topi.full((), "float32", 1)]),
        lambda a: a + 3,
        [X],
    ),
    "argmax of NaN": (lambda a: topi.argmax(a, 1), lambda a: a.argmax(1), [NAN]),
    "last argmin": (
        lambda a: topi.argmin(a, [0, 2], select_last_index=True),
        lambda a: 14 - a.transpose(1, 0, 2).reshape(4, -1)[:, ::-1].argmin(1),
        [integers(0, 3, *X)],
    ),
    "collapse_sum": (
        lambda a: topi.collapse_sum(a, (a.shape[1], 1)),
        lambda a: a.sum((0, 2))[:, None],
        [X],
    ),
    "mean": (
        lambda a: topi.mean(a, (0, 2)),
        lambda a: a.mean((0, 2)),
        [X],
    ),
    "expand_dims": (lambda a: topi.expand_dims(a, -2, 2), lambda a: a[:, :, None, None], [X]),
    "squeeze": (topi.squeeze, np.squeeze, [(ONE, 4, ONE, 2)]),
    "transpose": (lambda a: topi.transpose(a, (1, -1, 0)), lambda a: a.transpose(1, 2, 0), [X]),
    "flip": (lambda a: topi.flip(topi.transpose(a), 1), lambda a: a.T[:, ::-1], [X]),
    "reshape": (lambda a: topi.reshape(a, (2, -1, 3)), lambda a: a.reshape(2, -1, 3), [X]),
    "flatten": (nn.flatten, lambda a: a.reshape(3, -1), [X]),
    "concatenate": (
        lambda *a: topi.concatenate(a, 1),
        lambda *a: np.concatenate(a, 1),
        [X, (3, 0, 5), (3, 2, 5)],
    ),
    "stack": (lambda *a: topi.stack(a, -1), lambda *a: np.stack(a, -1), [X, X, X]),
    "split": (
        lambda a: topi.split(a, [1, 3], 2) + topi.split(a, 2, 1),
        lambda a: np.split(a, [1, 3], 2) + np.split(a, 2, 1),
        [X],
    ),
    "strided_slice": (
        lambda a: topi.strided_slice(a, [-2, 9, 1], [99, 0, -1], [1, -2, 2]),
        lambda a: a[-2:, 9:0:-2, 1:-1:2],
        [X],
    ),
    "slice by size": (
        lambda a: topi.strided_slice(a, [1, 2], [2, -1], None, [2, 1], "size"),
        lambda a: a[:, 2:, 1:3],
        [X],
    ),
    "repeat": (lambda a: topi.repeat(a, 3, 1), lambda a: a.repeat(3, 1), [X]),
    "repeat all": (lambda a: topi.repeat(a, 2), lambda a: a.repeat(2), [X]),
    "tile by a number": (lambda a: topi.tile(a, 2), lambda a: np.tile(a, 2), [X]),
    "tile": (lambda a: topi.tile(a, (2, 1, 3)), lambda a: np.tile(a, (2, 1, 3)), [(4, 5)]),
    "trilu": (
        lambda a: [topi.trilu(a, 1, True), topi.trilu(a, -1, False)],
        lambda a: [np.triu(a, 1), np.tril(a, -1)],
        [X],
    ),
    "arange": (
        lambda a: [topi.arange(1, 2.6, 0.5), topi.arange(a.shape[0], 0, -2, "int32")],
        lambda a: [np.arange(1, 2.6, 0.5), [3, 1]],
        [X],
    ),
    "shape": (lambda a: [topi.shape(a), topi.ndarray_size(a)], lambda a: [X, 60], [X]),
    **{
        f"take {mode}": (
            lambda a, i, mode=mode: topi.take(a, i, 1, mode=mode),
            lambda a, i, mode=mode: a.take(i, 1, mode=mode.replace("fast", "raise")),
            [X, integers(-4, 4 if mode == "fast" else 9, 2, 6)],
        )
        for mode in ("clip", "wrap", "fast")
    },
    "take flat": (topi.take, np.take, [X, integers(0, 60, 7)]),
    "take in batches": (
        lambda a, i: topi.take(a, i, 1, 1),
        lambda a, i: np.stack([x[j] for x, j in zip(a, i, strict=True)]),
        [X, integers(0, 4, 3, 2)],
    ),
    "gather": (
        lambda a, i: topi.gather(a, 2, i),
        lambda a, i: np.take_along_axis(a, i, 2),
        [X, integers(-5, 5, 3, 4, 7)],
    ),
    "gather_nd": (
        lambda a, i: topi.gather_nd(a, topi.reshape(i, (2, -1))),
        lambda a, i: a[tuple(i)],
        [X, integers(0, 3, 2, 6)],
    ),
    "one_hot": (
        lambda i: topi.one_hot(i, 2, 0, 4, -1, "int8"),
        lambda i: np.eye(4)[i] * 2,
        [integers(0, 4, 2, 3)],
    ),
    "cumsum": (
        lambda a: [
            topi.cumsum(a, 1),
            topi.cumsum(a),
            topi.cumsum(a, -1, "float64", True).astype("float32"),
        ],
        lambda a: [a.cumsum(1), a.cumsum(), a.cumsum(-1) - a],
        [X],
    ),
    "cumprod": (lambda a: topi.cumprod(a, 0), lambda a: a.cumprod(0), [X]),
    "matmul": (
        lambda a, b: topi.matmul(a, b, True, True),
        lambda a, b: a.T @ b.T,
        [(5, 3), (4, 5)],
    ),
    "tensordot": (
        lambda a, b: topi.tensordot(a, b, ([0, 2], [2, 1])),
        lambda a, b: np.tensordot(a, b, ([0, 2], [2, 1])),
        [X, (2, 5, 3)],
    ),
    **{
        text: (
            lambda *a, text=text: topi.einsum(text, *a),
            lambda *a, text=text: np.einsum(text, *a),
            shapes,
        )
        for text, shapes in {
            "ii": [(4, 4)],
            "ba": [(3, 4)],
            "...ij,...jk->...ik": [(2, ONE, 3, 4), (6, 4, 5)],
            "ab,bc,cd->da": [(2, 3), (3, 4), (4, 5)],
        }.items()
    },
    "dense": (nn.dense, lambda a, w, b: a @ w.T + b, [(3, 5), (4, 5), (4,)]),
    "dense of int8": (
        lambda a, w: nn.dense(a, w, out_dtype="int32"),
        lambda a, w: a.astype("int32") @ w.T,
        [random((3, 50), "int8"), random((4, 50), "int8")],
    ),
    "batch_matmul": (nn.batch_matmul, lambda a, b: a @ b.mT, [X, (ONE, 6, 5)]),
    "pad": (
        lambda a: nn.pad(a, [0, 1, 2], [1, 0, 0], 7),
        lambda a: np.pad(a, [(0, 1), (1, 0), (2, 0)], constant_values=7),
        [X],
    ),
    "mirror_pad": (
        lambda a: [nn.mirror_pad(a, [0, 1, 2], mode=m) for m in ("SYMMETRIC", "REFLECT")],
        lambda a: [np.pad(a, [(0, 0), (1, 1), (2, 2)], m) for m in ("symmetric", "reflect")],
        [X],
    ),
    "dilate": (
        lambda a: nn.dilate(a, [1, 2, 3]),
        lambda a: topi.testing.dilate_python(a, [1, 2, 3]),
        [X],
    ),
    "conv1d": (
        lambda a, w: nn.conv1d(a, w, 2, (1, 1), 2),
        by_torch(lambda a, w: F.conv1d(a, w, None, 2, 1, 2)),
        [(2, 6, 19), (4, 6, 3)],
    ),
    "conv2d": (
        lambda a, w: nn.conv2d_nchw(a, w, (2, 1), (1, 0, 2, 1)),
        by_torch(lambda a, w: F.conv2d(F.pad(a, (0, 1, 1, 2)), w, None, (2, 1))),
        [IMAGE, (4, 6, 3, 2)],
    ),
    "conv2d nhwc": (
        lambda a, w: nn.conv2d(a, w, 1, "SAME", 2, "NHWC"),
        by_torch(
            lambda a, w: F.conv2d(a.permute(NCHW), w.permute(3, 2, 0, 1), None, 1, 2, 2).permute(
                NHWC
            )
        ),
        [(2, 9, 11, 6), (3, 3, 6, 4)],
    ),
    "conv2d reference": (
        lambda a, w: nn.conv2d_nchw(a, w, 2, "SAME"),
        lambda a, w: topi.testing.conv2d_nchw_python(a, w, 2, "SAME"),
        [IMAGE, (4, 6, 2, 3)],
    ),
    "conv3d": (
        lambda a, w: nn.conv3d_ncdhw(a, w, 1, 1, 1),
        by_torch(lambda a, w: F.conv3d(a, w, padding=1)),
        [(ONE, 2, 4, 5, 6), (7, 2, Fixed(3), Fixed(3), Fixed(3))],
    ),
    "grouped": (
        lambda a, w: nn.group_conv2d_nchw(a, w, 1, 1, 1, 2),
        by_torch(lambda a, w: F.conv2d(a, w, padding=1, groups=2)),
        [IMAGE, (8, 3, Fixed(3), Fixed(3))],
    ),
    "depthwise": (
        lambda a, w: nn.depthwise_conv2d_nchw(a, w, 2, 1),
        by_torch(lambda a, w: F.conv2d(a, w.reshape(12, 1, 3, 3), None, 2, 1, groups=6)),
        [IMAGE, (6, Fixed(2), 3, 3)],
    ),
    "depthwise nhwc": (
        lambda a, w: nn.depthwise_conv2d_nhwc(a, w, 1, 0),
        by_torch(
            lambda a, w: F.conv2d(a.permute(NCHW), w.permute(2, 3, 0, 1), groups=6).permute(NHWC)
        ),
        [(2, 9, 11, 6), (3, 3, 6, ONE)],
    ),
    "conv1d_ncw": convolution(nn.conv1d_ncw, "NCW", "OIW"),
    "conv1d_nwc": convolution(nn.conv1d_nwc, "NWC", "WIO"),
    "conv2d_hwcn": convolution(nn.conv2d_hwcn, "HWCN", "HWIO"),
    "conv2d_nhwc": convolution(nn.conv2d_nhwc, "NHWC", "HWIO"),
    "conv3d_ndhwc": convolution(nn.conv3d_ndhwc, "NDHWC", "DHWIO"),
    "group_conv1d_ncw": convolution(nn.group_conv1d_ncw, "NCW", "OIW", 2),
    "group_conv1d_nwc": convolution(nn.group_conv1d_nwc, "NWC", "WIO", 2),
    "group_conv2d_nhwc": convolution(nn.group_conv2d_nhwc, "NHWC", "HWIO", 2),
    "conv in any layout": convolution(
        lambda *args: nn.conv(*args, "NHCW", "HOWI"), "NHCW", "HOWI", 2
    ),
    "transposed in groups": (
        lambda a, w: nn.group_conv2d_transpose_nchw(a, w, 2, 1, groups=2),
        by_torch(lambda a, w: F.conv_transpose2d(a, w, None, 2, 1, 0, 2)),
        [(2, 6, 4, 5), (6, 2, Fixed(3), Fixed(3))],
    ),
    "transposed 3d": (
        lambda a, w: nn.conv3d_transpose_ncdhw(a, w, (1, 2, 2), 1),
        by_torch(lambda a, w: F.conv_transpose3d(a, w, None, (1, 2, 2), 1)),
        [(ONE, 2, 3, 4, 5), (2, 6, Fixed(3), Fixed(3), Fixed(3))],
    ),
    "transposed": (
        lambda a, w: nn.conv2d_transpose_nchw(a, w, (2, 3), (1, 0), None, (1, 2), 2),
        by_torch(lambda a, w: F.conv_transpose2d(a, w, None, (2, 3), (1, 0), (1, 2), 2)),
        [IMAGE, (6, 4, Fixed(3), Fixed(2))],
    ),
    "transposed 1d": (
        lambda a, w: nn.conv1d_transpose_ncw(a, w, 2, 3),
        by_torch(lambda a, w: F.conv_transpose1d(a, w, None, 2, 3)),
        [(2, 6, 9), (6, 4, 5)],
    ),
    "max pool": (
        lambda a: nn.pool2d(a, 3, 2, (1, 2), 1, "max", True),
        by_torch(lambda a: F.max_pool2d(a, 3, 2, 1, (1, 2), True)),
        [(2, 6, 10, 12)],
    ),
    **{
        f"average pool {ceil} {pad}": (
            lambda a, ceil=ceil, pad=pad: nn.pool2d(a, (3, 2), 2, 1, 1, "avg", ceil, "NCHW", pad),
            by_torch(lambda a, ceil=ceil, pad=pad: F.avg_pool2d(a, (3, 2), 2, 1, ceil, pad)),
            [(2, 6, 10, 11)],
        )
        for ceil in (False, True)
        for pad in (False, True)
    },
    "pool1d": (
        lambda a: nn.pool1d(a, 2, 2, 1, 0, "max", layout="NWC"),
        by_torch(lambda a: F.max_pool1d(a.mT, 2).mT),
        [X],
    ),
    "pool3d": (
        lambda a: nn.pool3d(a, 2, 1, 1, 0, "avg"),
        by_torch(lambda a: F.avg_pool3d(a, 2, 1)),
        [(2, 6, *X)],
    ),
    "adaptive pool": (
        lambda a: [nn.adaptive_pool(a, (3, 4), kind) for kind in ("avg", "max")],
        by_torch(lambda a: [F.adaptive_avg_pool2d(a, (3, 4)), F.adaptive_max_pool2d(a, (3, 4))]),
        [IMAGE],
    ),
    "adaptive pool 1d": (
        lambda a: nn.adaptive_pool1d(a, (3,), "avg"),
        by_torch(lambda a: F.adaptive_avg_pool1d(a, 3)),
        [X],
    ),
    "adaptive pool 3d": (
        lambda a: nn.adaptive_pool3d(a, (2, 3, 2), "max"),
        by_torch(lambda a: F.adaptive_max_pool3d(a, (2, 3, 2))),
        [(ONE, 2, *X)],
    ),
    "fast_softmax": (nn.fast_softmax, by_torch(lambda a: a.softmax(-1)), [X]),
    "global pool": (
        lambda a: nn.global_pool(a, "avg"),
        lambda a: a.mean((2, 3), keepdims=True),
        [IMAGE],
    ),
    "nearest": (resized("nearest_neighbor", "asymmetric"), interpolated("nearest"), [IMAGE]),
    "nearest to the centre": (
        resized("nearest_neighbor", "half_pixel", rounding_method="round_prefer_ceil"),
        interpolated("nearest-exact"),
        [IMAGE],
    ),
    "bilinear": (resized("linear", "half_pixel"), interpolated("bilinear"), [IMAGE]),
    "corners": (
        resized("linear", "align_corners"),
        interpolated("bilinear", align_corners=True),
        [IMAGE],
    ),
    "bicubic": (resized("cubic", "pytorch_half_pixel"), interpolated("bicubic"), [IMAGE]),
    "linear": (
        lambda a: topi.image.resize1d(a, None, (8,)),
        by_torch(lambda a: F.interpolate(a, 8, mode="linear")),
        [X],
    ),
    "trilinear": (
        lambda a: topi.image.resize3d(a, None, (4, 3, 7)),
        by_torch(lambda a: F.interpolate(a, (4, 3, 7), mode="trilinear")),
        [(ONE, 2, *X)],
    ),
    "upsampling": (
        lambda a: nn.upsampling(a, 2, 3),
        lambda a: a.repeat(2, 2).repeat(3, 3),
        [IMAGE],
    ),
    **{
        name: (getattr(nn, name), by_torch(getattr(F, name)), [X])
        for name in ("relu", "gelu", "silu", "softplus")
    },
    "leaky_relu": (lambda a: nn.leaky_relu(a, 0.1), by_torch(lambda a: F.leaky_relu(a, 0.1)), [X]),
    "prelu": (nn.prelu, by_torch(F.prelu), [X, (4,)]),
    "softmax": (
        lambda a: [nn.softmax(a), nn.log_softmax(a, 1)],
        by_torch(lambda a: [a.softmax(-1), a.log_softmax(1)]),
        [X],
    ),
    "layer_norm": (
        lambda *a: nn.layer_norm(*a, [1, 2]),
        by_torch(lambda a, *p: F.layer_norm(a, (4, 5), *p)),
        [X, (4, 5), (4, 5)],
    ),
    "rms_norm": (
        lambda *a: nn.rms_norm(*a, -1),
        by_torch(lambda a, w: F.rms_norm(a, (5,), w, 1e-5)),
        [X, (5,)],
    ),
    "instance_norm": (
        lambda *a: nn.instance_norm(*a, 1, [2, 3]),
        by_torch(lambda a, w, b: F.instance_norm(a, weight=w, bias=b)),
        [IMAGE, (6,), (6,)],
    ),
    "group_norm": (
        lambda *a: nn.group_norm(*a, 3, 1, [2, 3]),
        by_torch(lambda a, *p: F.group_norm(a, 3, *p)),
        [IMAGE, (6,), (6,)],
    ),
    **{
        f"batch_norm {mode}": (
            lambda a, w, b, m, mode=mode: nn.batch_norm(a, w, b, m, m + 2, training=mode)[0],
            by_torch(lambda a, w, b, m, mode=mode: F.batch_norm(a, m, m + 2, w, b, mode)),
            [IMAGE, (6,), (6,), (6,)],
        )
        for mode in (False, True)
    },
    "lrn": (
        lambda a: nn.lrn(a, 3, 1, 0.5),
        by_torch(lambda a: F.local_response_norm(a, 3, 0.5, 0.75, 2)),
        [IMAGE],
    ),
    "attention": (
        nn.attention,
        by_torch(F.scaled_dot_product_attention),
        [(2, 3, 5, 4), (2, 3, 7, 4), (2, 3, 7, 6)],
    ),
    "causal attention": (
        lambda *a: nn.attention(*a, 0.3, "BottomRight"),
        by_torch(causal),
        [(2, 3, 5, 4), (2, 3, 7, 4), (2, 3, 7, 6), (3, ONE, 7)],
    ),
}
