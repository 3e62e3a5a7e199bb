"""Resizing, one axis after another."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tenloom import error, te
from tenloom.runtime import DataType
from tenloom.topi._layout import Layout
from tenloom.topi._shapes import (
    Extent,
    as_float,
    equal_const_int,
    for_each_axis,
    replaced,
    shape_of,
)
from tenloom.topi._warping import affine_grid, crop_and_resize, grid_sample, tap_weights
from tenloom.topi.broadcast import elementwise
from tenloom.topi.math import cast

__all__ = ["affine_grid", "crop_and_resize", "grid_sample", "resize1d", "resize2d", "resize3d"]

# Each mode maps an output position, the old extent and the new extent to the source position, as a
# numerator and a denominator.
_COORDINATES: dict[str, Callable[[Any, Any, Any], tuple[Any, Any]]] = {
    "half_pixel": lambda i, old, new: ((2 * i + 1) * old - new, 2 * new),
    # As "half_pixel", except that `resized_along` puts a single output at position zero.
    "pytorch_half_pixel": lambda i, old, new: ((2 * i + 1) * old - new, 2 * new),
    "align_corners": lambda i, old, new: (i * (old - 1), te.max(new - 1, 1)),
    "asymmetric": lambda i, old, new: (i * old, new),
    "tf_half_pixel_for_nn": lambda i, old, new: ((2 * i + 1) * old, 2 * new),
}


def _to_even(a: Any, b: Any) -> Any:
    """The integer nearest to `a / b`, and the even one at a tie."""
    up = (2 * a + b) // (2 * b)
    return te.if_then_else((2 * a + b) % (2 * b) == 0, up - up % 2, up)


_ROUNDINGS: dict[str, Callable[[Any, Any], Any]] = {
    "floor": lambda a, b: a // b,
    "ceil": lambda a, b: (a + b - 1) // b,
    "round_prefer_floor": lambda a, b: (2 * a + b - 1) // (2 * b),
    "round_prefer_ceil": lambda a, b: (2 * a + b) // (2 * b),
    "round": _to_even,
}


def _chosen(kind: str, name: str, choices: Any) -> str:
    if name not in choices:
        raise error.ValueError(
            f"resize: expected as the {kind} one of {', '.join(choices)}, got {name!r}"
        )
    return name


def resized_along(
    data: te.Tensor,
    axis: int,
    size: Extent,
    method: str,
    coordinates: str,
    rounding: str,
    alpha: float,
    excludes_outside: bool,
    ratio: tuple[Extent, Extent] | None = None,
) -> Any:
    """Resizes one axis. `ratio` replaces the old and the new extent in the coordinate mapping, for
    a scale that gives no whole size."""
    shape = shape_of(data)
    old = shape[axis]
    is_kept = not ratio and coordinates != "tf_half_pixel_for_nn" and equal_const_int(size - old, 0)
    if is_kept and data.dtype._is_float:  # Weights of zero would spread a NaN to its neighbours.
        method = "nearest_neighbor"
    dtype = "float64" if data.dtype._is_integer and data.dtype.bits > 16 else as_float(data)

    def element(*i: Any) -> Any:
        def pixel(position: Any) -> Any:
            return data(*replaced(i, axis, te.max(te.min(position, old - 1), 0)))

        numerator, denominator = _COORDINATES[coordinates](
            *(te.const(n, "int64") for n in (i[axis], *(ratio or (old, size))))
        )
        if coordinates == "pytorch_half_pixel":
            numerator *= te.min(te.const(size, "int64") - 1, 1)
        if method == "nearest_neighbor":
            return pixel(_ROUNDINGS[rounding](numerator, denominator))
        first = numerator // denominator
        fraction = (numerator % denominator).astype(dtype) / denominator.astype(dtype)
        weights = tap_weights(method, fraction, alpha)
        if excludes_outside:
            weights = {
                d: te.if_then_else(te.all(first + d >= 0, first + d < old), w, 0.0)
                for d, w in weights.items()
            }
        total = sum(pixel(first + d).astype(dtype) * w for d, w in weights.items())
        return total / sum(weights.values()) if excludes_outside else total

    return te.compute(replaced(shape, axis, size), element, "resize", "injective")


def as_pixels(values: te.Tensor, dtype: Any) -> Any:
    """Converts to `dtype`. Integers round and saturate, since cubic interpolation overshoots the
    range of its samples."""
    if values.dtype == dtype:
        return values
    if not (values.dtype._is_float and DataType(dtype)._is_integer):
        return cast(values, dtype)
    low, high = te.min_value(dtype), te.max_value(dtype)

    def nearest(v: Any) -> Any:
        # As a float, the greatest integer may have been rounded up.
        inside = te.max(te.nearbyint(v), low.astype(v.dtype)).astype(dtype)
        return te.if_then_else(v >= high.astype(v.dtype), high, inside)

    return elementwise("pixels", nearest, values)


def _resize(default_layout: str) -> Callable[..., Any]:
    def function(
        data: te.Tensor,
        roi: Sequence[float] | None,
        size: Any,
        layout: str = default_layout,
        method: str = "linear",
        coordinate_transformation_mode: str = "half_pixel",
        rounding_method: str = "",
        bicubic_alpha: float = -0.75,
        bicubic_exclude: int = 0,
        extrapolation_value: float = 0.0,
        out_dtype: Any = None,
    ) -> Any:
        """The `method` is "nearest_neighbor", "linear" or "cubic". The modes are ONNX's, without
        the one that crops, so `roi` and `extrapolation_value` have no effect."""
        axes = Layout("resize", layout, data).spatial_axes
        _chosen("method", method, ["nearest_neighbor", "linear", "cubic"])
        mode = _chosen(
            "coordinate_transformation_mode", coordinate_transformation_mode, _COORDINATES
        )
        rounding = _chosen(
            "rounding_method",
            rounding_method or ("round" if mode == "align_corners" else "floor"),
            _ROUNDINGS,
        )
        result = data
        # Only the last axis needs gathers, so it is resized first, before upsampling adds rows.
        for axis, extent in reversed(
            list(zip(axes, for_each_axis("resize", size, len(axes)), strict=True))
        ):
            result = resized_along(
                result,
                axis,
                extent,
                method,
                mode,
                rounding,
                bicubic_alpha,
                bool(bicubic_exclude) and method == "cubic",
            )
        return as_pixels(result, out_dtype or data.dtype)

    return function


resize1d, resize2d, resize3d = map(_resize, ["NCW", "NCHW", "NCDHW"])
