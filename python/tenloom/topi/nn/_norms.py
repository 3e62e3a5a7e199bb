"""Normalisations. They work in at least float32, and take a variance from the centred values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tenloom import error, te
from tenloom.topi import reduction
from tenloom.topi._shapes import (
    as_float,
    axes_of,
    axis_of,
    common_extent,
    fractional_dtype,
    prod,
    replaced,
    shape_of,
)
from tenloom.topi.broadcast import broadcast_indices, elementwise
from tenloom.topi.nn._activation import along_axis
from tenloom.topi.nn._padding import pad
from tenloom.topi.reduction import reduced
from tenloom.topi.transform import reshape

__all__ = [
    "batch_norm",
    "group_norm",
    "instance_norm",
    "l2_normalize",
    "layer_norm",
    "lrn",
    "rms_norm",
    "scale_shift_nchw",
]


def _mean(
    name: str, data: te.Tensor, axes: Sequence[int], centre: Any = None, squares: bool = False
) -> Any:
    shape = shape_of(data)

    def total(point: list[Any], steps: list[Any]) -> Any:
        value = data(*point).astype(as_float(data))
        if centre is not None:
            value -= centre(*broadcast_indices(centre.shape, point))
        return te.sum(value * value if squares else value, axis=steps)

    count = te.const(prod(te.const(shape[d], "int64") for d in axes), as_float(data))
    return elementwise(name, lambda x: x / count, reduced(f"{name}_sum", shape, axes, True, total))


def moments(data: te.Tensor, axes: Sequence[int]) -> tuple[Any, Any]:
    """The mean and the variance, with all the axes kept."""
    mean = _mean("mean", data, axes)
    return mean, _mean("variance", data, axes, mean, True)


def _spread_over(
    tensor: te.Tensor | None, axes: Sequence[int], data: te.Tensor, default: int
) -> Any:
    """A parameter with the extents of these axes of `data`, shaped to be broadcast against it."""
    if tensor is None:
        return default
    if len(shape_of(tensor)) != len(axes):
        raise error.ValueError(
            f"expected {len(axes)} axes in {tensor.name!r}, got the shape {shape_of(tensor)}"
        )
    extents = {
        d: common_extent(tensor.name, n, shape_of(data)[d])
        for d, n in zip(axes, shape_of(tensor), strict=True)
    }
    return te.compute(
        [extents.get(d, 1) for d in range(data.ndim)],
        lambda *i: tensor(*(i[d] for d in axes)),
        f"{tensor.name}_spread",
    )


def inverse_deviation(variance: te.Tensor, epsilon: float) -> Any:
    return elementwise(
        "rsqrt", lambda v: te.rsqrt(v.astype(as_float(variance)) + epsilon), variance
    )


def normalised(name: str, data: te.Tensor, mean: Any, factor: Any, gamma: Any, beta: Any) -> Any:
    return elementwise(
        name,
        lambda x, m, f, g, b: ((x.astype(as_float(data)) - m) * f * g + b).astype(
            fractional_dtype(data)
        ),
        data,
        mean,
        factor,
        gamma,
        beta,
    )


def layer_norm(
    data: te.Tensor,
    gamma: te.Tensor | None,
    beta: te.Tensor | None,
    axis: Any,
    epsilon: float = 1e-5,
) -> Any:
    axes = axes_of("layer_norm", axis, len(shape_of(data)))
    mean, variance = moments(data, axes)
    return normalised(
        "layer_norm",
        data,
        mean,
        inverse_deviation(variance, epsilon),
        _spread_over(gamma, axes, data, 1),
        _spread_over(beta, axes, data, 0),
    )


def rms_norm(data: te.Tensor, weight: te.Tensor | None, axis: Any, epsilon: float = 1e-5) -> Any:
    axes = axes_of("rms_norm", axis, len(shape_of(data)))
    return normalised(
        "rms_norm",
        data,
        0,
        inverse_deviation(_mean("squares", data, axes, None, True), epsilon),
        _spread_over(weight, axes, data, 1),
        0,
    )


def instance_norm(
    data: te.Tensor,
    gamma: te.Tensor | None,
    beta: te.Tensor | None,
    channel_axis: Any = 1,
    axis: Any = None,
    epsilon: float = 1e-5,
) -> Any:
    # In a call that omits `channel_axis`, the later positional arguments arrive one place early.
    if not isinstance(channel_axis, int):
        channel_axis, axis, epsilon = 1, channel_axis, epsilon if axis is None else axis
    channel = axes_of("instance_norm", channel_axis, len(shape_of(data)))
    mean, variance = moments(data, axes_of("instance_norm", axis or range(2, data.ndim), data.ndim))
    return normalised(
        "instance_norm",
        data,
        mean,
        inverse_deviation(variance, epsilon),
        _spread_over(gamma, channel, data, 1),
        _spread_over(beta, channel, data, 0),
    )


def group_norm(
    data: te.Tensor,
    gamma: te.Tensor | None,
    beta: te.Tensor | None,
    num_groups: int,
    channel_axis: int,
    axes: Any,
    epsilon: float = 1e-5,
) -> Any:
    shape = shape_of(data)
    c = axis_of("group_norm", channel_axis, len(shape))
    size = shape[c] // num_groups
    grouped = reshape(data, replaced(shape, c, num_groups, size))
    within = [c + 1, *(d + (d > c) for d in axes_of("group_norm", axes, len(shape)))]
    mean, variance = moments(grouped, within)
    scale, shift = (
        _spread_over(
            None if x is None else reshape(x, [num_groups, size]), [c, c + 1], grouped, default
        )
        for x, default in ((gamma, 1), (beta, 0))
    )
    # The factor and the shift are broadcast to each channel of each image, so that their gradients
    # are reduced within the tile of that image.
    factor = elementwise("factor", lambda f, g: f * g, inverse_deviation(variance, epsilon), scale)
    shifts = elementwise("shift", lambda _, b: b, factor, shift)
    return reshape(normalised("group_norm", grouped, mean, factor, 1, shifts), shape)


def batch_norm(
    data: te.Tensor,
    gamma: te.Tensor,
    beta: te.Tensor,
    moving_mean: te.Tensor,
    moving_var: te.Tensor,
    axis: int = 1,
    epsilon: float = 1e-5,
    center: bool = True,
    scale: bool = True,
    training: bool = False,
    momentum: float = 0.1,
) -> list[Any]:
    """Gives the result, and the moving mean and variance, which `training` updates."""
    rank = len(shape_of(data))
    mean, variance = (along_axis(x, axis, rank) for x in (moving_mean, moving_var))
    moving = [elementwise("identity", lambda x: x, x) for x in (moving_mean, moving_var)]
    if training:
        mean, variance = moments(data, replaced(range(rank), axis_of("batch_norm", axis, rank)))
        moving = [
            elementwise(
                "moving",
                lambda a, b: (a * (1 - momentum) + b * momentum).astype(a.dtype),
                old,
                reshape(new, old.shape),
            )
            for old, new in ((moving_mean, mean), (moving_var, variance))
        ]
    return [
        normalised(
            "batch_norm",
            data,
            mean,
            inverse_deviation(variance, epsilon),
            along_axis(gamma, axis, rank) if scale else 1,
            along_axis(beta, axis, rank) if center else 0,
        ),
        *moving,
    ]


def lrn(
    data: te.Tensor,
    size: int,
    axis: int = 1,
    alpha: float = 0.0001,
    beta: float = 0.75,
    bias: float = 2,
) -> Any:
    """Local response normalisation: divides by a power of the sum of squares of `size` neighbours
    along an axis."""
    d = axis_of("lrn", axis, len(shape_of(data)))
    padded = pad(data, replaced([0] * data.ndim, d, size // 2))
    k = te.reduce_axis((0, size), "k")
    squares = te.compute(
        data.shape,
        lambda *i: te.sum(padded(*replaced(i, d, i[d] + k)).astype(as_float(data)) ** 2, axis=k),
        "lrn_sum",
    )
    return elementwise(
        "lrn",
        lambda x, total: (x / te.power(bias + total * (alpha / size), beta)).astype(
            fractional_dtype(data)
        ),
        data,
        squares,
    )


def l2_normalize(data: te.Tensor, eps: float, axis: Any = None) -> Any:
    squares = reduction.sum(
        elementwise("square", lambda x: x.astype(as_float(data)) ** 2, data), axis, True
    )
    return elementwise(
        "l2_normalize",
        lambda x, total: (x * te.rsqrt(te.max(total, eps))).astype(fractional_dtype(data)),
        data,
        squares,
    )


def scale_shift_nchw(Input: te.Tensor, Scale: te.Tensor, Shift: te.Tensor) -> Any:
    return elementwise(
        "scale_shift",
        lambda x, a, b: x * a + b,
        Input,
        *(along_axis(x, 1, 4) for x in (Scale, Shift)),
    )
