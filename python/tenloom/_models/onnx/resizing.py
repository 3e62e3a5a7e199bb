"""ONNX's Resize. Extents and positions are derived from a scale in float32, as in ONNX Runtime."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, Literal

from tenloom import _core, error, te, topi
from tenloom._models import formulas
from tenloom._models.graph import NotConstant
from tenloom._models.onnx.node import Node, converts
from tenloom.tirx._operands import as_expr
from tenloom.topi._shapes import (
    Extent,
    axes_of,
    equal_const_int,
    get_const_int,
    get_const_tuple,
    replaced,
    shape_of,
)
from tenloom.topi._warping import clamped_index, tap_weights
from tenloom.topi.image import as_pixels, resized_along

_Coordinates = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]
# A position this near to the middle of two pixels is a tie.
_TIE = 1e-6
# Opset 10 rounds up along an axis that shrinks, and down along any other.
_BY_SCALE = "by_scale"
_ROUNDINGS: dict[str, Callable[[Any], Any]] = {
    "floor": te.floor,
    "ceil": te.ceil,
    "round_prefer_floor": lambda v: te.floor(v) + (v - te.floor(v) > 0.5 + _TIE).astype(v.dtype),
    "round_prefer_ceil": lambda v: te.floor(v) + (v - te.floor(v) >= 0.5 - _TIE).astype(v.dtype),
}


def _is_exact(scale: float) -> bool:
    """Whether the scale has so few bits that float32 rounds no product or quotient with it across
    an integer."""
    return Fraction(scale).numerator < 64


def _scaled(extent: Extent, scale: float) -> Extent:
    """The new extent for a scale.

    Rounding can matter: in float32, 90 times 1.3 is below 117. Where it cannot, the result is an
    integer formula of the extent, which later shapes can be compared with.
    """
    if _is_exact(scale):
        top, bottom = scale.as_integer_ratio()
        size = te.const(extent, "int64") * top // bottom
    else:
        size = (te.const(extent, "float32") * te.const(scale, "float32")).astype("int32")
    return get_const_tuple([size])[0]


def _nearest_along(
    x: te.Tensor, axis: int, size: Extent, scale: float, coordinates: str, rounding: str
) -> Any:
    """Nearest-neighbour resizing in float32, for a scale whose rounding can change the pixel."""
    shape, factor = shape_of(x), te.const(scale, "float32")

    def element(*i: Any) -> Any:
        position = i[axis].astype("float32")
        position = (position if coordinates == "asymmetric" else position + 0.5) / factor
        if coordinates.endswith("half_pixel"):
            position -= 0.5
        if coordinates == "pytorch_half_pixel":
            position *= te.const(te.min(size - 1, 1), "float32")
        source = _ROUNDINGS[rounding](position).astype("int32")
        return x(*replaced(i, axis, te.max(te.min(source, shape[axis] - 1), 0)))

    return te.compute(replaced(shape, axis, size), element, "resize", "injective")


def _ratio(old: Extent, size: Extent, scale: float) -> tuple[int, int] | None:
    """The scale as a ratio of old to new extents, or None if the real extents have that ratio."""
    top, bottom = formulas.simple_fraction(scale).as_integer_ratio()
    excess = te.const(old, "int64") * top - te.const(size, "int64") * bottom
    return None if equal_const_int(excess, 0) else (bottom, top)


@dataclass(frozen=True)
class _Filter:
    """Resize's attributes, and its general implementation.

    That has positions in floats, and with antialiasing a filter that widens as the image shrinks.
    """

    mode: str
    coordinates: str
    rounding: str
    alpha: float
    excludes_outside: bool
    antialiases: bool
    outside: float

    def position(self, i: Any, old: Any, size: Any, scale: Any, box: Any) -> Any:
        """The input coordinate of output pixel `i`. `box` has the crop's start and end, if any."""
        exact = old * scale  # The new extent, before it is truncated to an integer.
        centred = (i + 0.5) / scale - 0.5
        if self.coordinates == "tf_crop_and_resize":
            share = te.if_then_else(size > 1, i / (exact - 1), 0.5)
            start, end = box
            return (start + share * (end - start)) * (old - 1)
        return {
            "half_pixel": centred,
            "half_pixel_symmetric": centred + old / 2 * (1 - size / exact),
            "pytorch_half_pixel": te.if_then_else(size > 1, centred, 0),
            "align_corners": te.if_then_else(size > 1, i * (old - 1) / (size - 1), 0),
            "asymmetric": i / scale,
            "tf_half_pixel_for_nn": centred + 0.5,
        }[self.coordinates]

    def rounded(self, position: Any, scale: Any) -> Any:
        if self.rounding == _BY_SCALE:
            return te.if_then_else(scale < 1, te.ceil(position), te.floor(position))
        return _ROUNDINGS[self.rounding](position)

    def with_rounding_for(self, scale: float | None) -> _Filter:
        """The filter for an axis whose scale is known."""
        if self.rounding != _BY_SCALE:
            return self
        return replace(self, rounding="ceil" if scale and scale < 1 else "floor")

    def weight(self, distance: Any) -> Any:
        if self.mode == "linear":
            return te.max(1 - distance, 0)
        near, far = (
            tap_weights("cubic", distance, self.alpha)[0],
            tap_weights("cubic", distance - 1, self.alpha)[-1],
        )
        return te.if_then_else(distance < 1, near, te.if_then_else(distance < 2, far, 0))

    def along(self, x: te.Tensor, axis: int, size: Extent, scale: Any, box: Any) -> Any:
        extent = shape_of(x)[axis]
        old, new, factor = (te.const(n, "float64") for n in (extent, size, scale))
        positions = te.compute(
            [size], lambda i: self.position(i.astype("float64"), old, new, factor, box)
        )

        def pixel(i: Any, position: Any) -> Any:
            return x(*replaced(i, axis, clamped_index(position, extent)))

        shape = replaced(shape_of(x), axis, size)
        if self.mode == "nearest":
            result = te.compute(
                shape, lambda *i: pixel(i, self.rounded(positions(i[axis]), factor))
            )
        else:
            result = self._filtered(
                x, axis, positions, te.min(factor, 1) if self.antialiases else 1, pixel
            )
        if self.coordinates != "tf_crop_and_resize":
            return result

        def cropped(*i: Any) -> Any:
            is_inside = te.all(positions(i[axis]) >= 0, positions(i[axis]) <= old - 1)
            return te.if_then_else(is_inside, result(*i), te.const(self.outside, result.dtype))

        return te.compute(shape, cropped, "crop")

    def _filtered(
        self, x: te.Tensor, axis: int, positions: te.Tensor, shrink: Any, pixel: Callable[..., Any]
    ) -> Any:
        width = te.ceil(te.const(1 if self.mode == "linear" else 2, "float64") / shrink)
        (reach,) = get_const_tuple([width.astype("int32")])
        reach = reach if isinstance(reach, int) else te.size_from(reach, "reach")

        def source(i: Any, tap: Any) -> Any:
            return te.floor(positions(i)) + (tap + 1 - reach).astype("float64")

        def weight(i: Any, tap: Any) -> Any:
            at = source(i, tap)
            counts = te.any(not self.excludes_outside, te.all(at >= 0, at <= x.shape[axis] - 1))
            return te.if_then_else(counts, self.weight(te.abs(at - positions(i)) * shrink), 0)

        raw = te.compute([positions.shape[0], 2 * reach], weight, "weights")
        dtype = "float32" if x.dtype == "float32" else "float64"
        weights = topi.cast(topi.divide(raw, topi.sum(raw, 1, True)), dtype)
        k = te.reduce_axis((0, 2 * reach), "tap")

        def element(*i: Any) -> Any:
            share = weights(i[axis], k)
            return te.sum(
                pixel(i, source(i[axis], k)).astype(dtype) * share, axis=k, where=share != 0
            )

        return te.compute(replaced(shape_of(x), axis, positions.shape[0]), element, "resize")


def _factors(node: Node, scales: Any) -> list[Any]:
    """The scales as numbers, if they are constants or the model can be specialized to them.

    Otherwise they are expressions that read the tensor at run time.
    """
    try:
        factors = node.numbers(scales) or []
    except NotConstant:
        raise
    except NotImplementedError:
        return [scales(d) for d in range(get_const_int(scales.shape[0]))]
    if not all(0 < factor < math.inf for factor in factors):
        raise error.ValueError(f"expected positive scales, got {factors}")
    return list(factors)


def _extent_from(node: Node, length: Any) -> Extent:
    (size,) = get_const_tuple([length.astype("int32")])
    return node.graph.extent_from(size) if _core.reads_tensors(as_expr(size)) else size


def _in_integers(x: te.Tensor, axis: int, size: Extent, scale: Any, how: _Filter) -> Any:
    """Resizes an axis in the common cases, with exact integer positions where the scale allows.

    `scale` is None if the size was given.
    """
    old = shape_of(x)[axis]
    ratio = None if scale is None else _ratio(old, size, scale)
    if how.coordinates == "align_corners":
        ratio = None
    elif how.mode == "nearest" and scale is not None and not _is_exact(scale):
        return _nearest_along(x, axis, size, scale, how.coordinates, how.rounding)
    if not ratio and equal_const_int(size - old, 0) and how.coordinates != "tf_half_pixel_for_nn":
        return x
    method = "nearest_neighbor" if how.mode == "nearest" else how.mode
    return resized_along(
        x, axis, size, method, how.coordinates, how.rounding, how.alpha, how.excludes_outside, ratio
    )


def _resized(
    node: Node, x: te.Tensor, axes: Sequence[int], sizes: Any, scales: Any, roi: Any, how: _Filter
) -> Any:
    """Resizes one axis at a time, the last first.

    One of `sizes` and `scales` is empty, unless the aspect ratio is kept, which gives both.
    """
    dtype, crops = x.dtype, how.coordinates == "tf_crop_and_resize"
    is_symmetric = how.coordinates == "half_pixel_symmetric"
    is_filtered = how.antialiases or (sizes and scales) or is_symmetric or crops
    if len(sizes or scales) != len(axes):
        raise error.ValueError(f"expected a scale or a size for each of {len(axes)} axes")
    for d, axis in sorted(enumerate(axes), key=lambda pair: -pair[1]):
        old = shape_of(x)[axis]
        scale: Any = scales[d] if scales else None
        is_known = scale is None or isinstance(scale, int | float)
        if sizes:
            size = sizes[d]
        elif is_known:
            size = _scaled(old, scale)
        else:
            size = _extent_from(node, scale * old)
        if is_known and not is_filtered:
            x = _in_integers(x, axis, size, scale, how.with_rounding_for(scale))
            continue
        is_unchanged = is_known and scale in (None, 1) and equal_const_int(size - old, 0)
        if crops or not is_unchanged:
            # `roi` has the starts of all the axes, and then their ends.
            box = [roi(d + side).astype("float64") for side in (0, len(axes))] if crops else None
            factor = te.const(size, "float64") / old if scale is None else scale
            x = how.along(x, axis, size, factor, box)
    return as_pixels(x, dtype)


@converts("Resize")
def _resize(
    node: Node,
    x: te.Tensor,
    roi: Any = None,  # This and the extrapolation_value apply only to the mode that crops.
    scales: Any = None,
    sizes: Any = None,
    *,
    antialias: int = 0,
    axes: Any = None,
    coordinate_transformation_mode: _Coordinates = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    nearest_mode: Literal[
        "floor", "ceil", "round_prefer_floor", "round_prefer_ceil"
    ] = "round_prefer_floor",
) -> Any:
    if node.opset < 11:  # There was no `roi` then, so the second input has the scales.
        return _upsample(node, x, roi, mode=mode)
    chosen = axes_of(node.kind, axes or None, x.ndim)
    extents, factors = node.values(sizes) or [], _factors(node, scales)
    if bool(extents) == bool(factors):
        raise error.ValueError("expected either scales or sizes")
    if extents and keep_aspect_ratio_policy != "stretch":
        olds = [te.const(shape_of(x)[axis], "float64") for axis in chosen]
        extreme = te.min if keep_aspect_ratio_policy == "not_larger" else te.max
        common = functools.reduce(extreme, (n / old for n, old in zip(extents, olds, strict=True)))
        extents = [_extent_from(node, common * old + 0.5) for old in olds]
        factors = [common] * len(chosen)
    how = _Filter(
        mode,
        coordinate_transformation_mode,
        nearest_mode,
        cubic_coeff_a,
        bool(exclude_outside),
        bool(antialias) and mode != "nearest",
        extrapolation_value,
    )
    return _resized(node, x, chosen, extents, factors, roi, how)


@converts("Upsample", since=7)
def _upsample(
    node: Node,
    x: te.Tensor,
    scales: Any,
    *,
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
) -> Any:
    factors = _factors(node, scales)
    how = _Filter(mode, "asymmetric", _BY_SCALE, -0.75, False, False, 0)
    return _resized(node, x, range(x.ndim), [], factors, None, how)
