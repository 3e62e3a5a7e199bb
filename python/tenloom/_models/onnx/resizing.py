"""ONNX's Resize. What follows from a scale is worked out in float32, as ONNX Runtime does."""

from __future__ import annotations

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any, Literal

from tenloom import error, te
from tenloom._models import formulas
from tenloom._models.converters import refuse
from tenloom._models.onnx.node import Node, converts
from tenloom.topi._shapes import (
    Extent,
    axes_of,
    equal_const_int,
    get_const_tuple,
    replaced,
    shape_of,
)
from tenloom.topi.image import as_pixels, resized_along

_Coordinates = Literal[
    "half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_half_pixel_for_nn"
]
# A position this near to the middle of two pixels is a tie.
_TIE = 1e-6
_ROUNDINGS: dict[str, Callable[[Any], Any]] = {
    "floor": te.floor,
    "ceil": te.ceil,
    "round_prefer_floor": lambda v: te.floor(v) + (v - te.floor(v) > 0.5 + _TIE).astype(v.dtype),
    "round_prefer_ceil": lambda v: te.floor(v) + (v - te.floor(v) >= 0.5 - _TIE).astype(v.dtype),
}


def _is_exact(scale: float) -> bool:
    """Whether it has so few bits that float32 rounds no product or quotient across an integer."""
    return Fraction(scale).numerator < 64


def _scaled(extent: Extent, scale: float) -> Extent:
    """In float32, 90 times 1.3 is below 117. Where that cannot matter, the result stays a plain
    formula of the extent, which later shapes can be compared with."""
    if _is_exact(scale):
        top, bottom = scale.as_integer_ratio()
        size = te.const(extent, "int64") * top // bottom
    else:
        size = (te.const(extent, "float32") * te.const(scale, "float32")).astype("int32")
    return get_const_tuple([size])[0]


def _nearest_along(
    x: te.Tensor, axis: int, size: Extent, scale: float, coordinates: str, rounding: str
) -> Any:
    """For a scale whose own rounding decides between two pixels."""
    shape, factor = shape_of(x), te.const(scale, "float32")

    def element(*i: Any) -> Any:
        place = i[axis].astype("float32")
        place = (place if coordinates == "asymmetric" else place + 0.5) / factor
        if coordinates.endswith("half_pixel"):
            place -= 0.5
        if coordinates == "pytorch_half_pixel":
            place *= te.const(te.min(size - 1, 1), "float32")
        source = _ROUNDINGS[rounding](place).astype("int32")
        return x(*replaced(i, axis, te.max(te.min(source, shape[axis] - 1), 0)))

    return te.compute(replaced(shape, axis, size), element, "resize", "injective")


def _ratio(old: Extent, size: Extent, scale: float) -> tuple[int, int] | None:
    """What stands in for the old and the new extent, unless the scale gives a whole size."""
    top, bottom = formulas.meant_by(scale).as_integer_ratio()
    excess = te.const(old, "int64") * top - te.const(size, "int64") * bottom
    return None if equal_const_int(excess, 0) else (bottom, top)


@converts("Resize", since=11)
def _resize(
    node: Node,
    x: te.Tensor,
    roi: Any = None,  # This and the extrapolation_value apply only to the mode that crops.
    scales: Any = None,
    sizes: Any = None,
    *,
    antialias: Literal[0] = 0,
    axes: Any = None,
    coordinate_transformation_mode: _Coordinates = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    keep_aspect_ratio_policy: Literal["stretch"] = "stretch",
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    nearest_mode: Literal[
        "floor", "ceil", "round_prefer_floor", "round_prefer_ceil"
    ] = "round_prefer_floor",
) -> Any:
    coordinates, dtype = coordinate_transformation_mode, x.dtype
    extents, factors = node.values(sizes), node.numbers(scales)
    if bool(extents) == bool(factors):
        raise error.ValueError("expected either scales or sizes")
    if not all(0 < factor < math.inf for factor in factors or ()):
        raise error.ValueError(f"expected positive scales, got {factors}")
    wanted = zip(axes_of(node.kind, axes or None, x.ndim), extents or factors, strict=True)
    for axis, given in sorted(wanted, key=lambda pair: -pair[0]):
        old = shape_of(x)[axis]
        size = given if extents else _scaled(old, given)
        ratio = None if extents else _ratio(old, size, given)
        if coordinates == "align_corners":
            if ratio:
                refuse(f"the mode {coordinates!r} with a scale that gives no whole size")
        elif mode == "nearest" and factors and not _is_exact(given):
            x = _nearest_along(x, axis, size, given, coordinates, nearest_mode)
            continue
        if ratio or not equal_const_int(size - old, 0) or coordinates == "tf_half_pixel_for_nn":
            x = resized_along(
                x,
                axis,
                size,
                "nearest_neighbor" if mode == "nearest" else mode,
                coordinates,
                nearest_mode,
                cubic_coeff_a,
                bool(exclude_outside),
                ratio,
            )
    return as_pixels(x, dtype)
