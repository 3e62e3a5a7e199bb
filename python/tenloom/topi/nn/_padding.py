"""Padding and dilation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tenloom import error, te
from tenloom.topi._layout import Layout
from tenloom.topi._shapes import Extent, equal_const_int, for_each_axis, larger, shape_of

__all__ = ["circular_pad", "dilate", "mirror_pad", "pad", "reflect_pad", "replicate_pad"]


def _sides(user: str, data: te.Tensor, before: Any, after: Any) -> list[tuple[Extent, ...]]:
    """Returns the extent, the padding before and the padding after, for each axis."""
    shape = shape_of(data)
    befores = for_each_axis(user, before, len(shape))
    afters = for_each_axis(user, before if after is None else after, len(shape))
    return list(zip(shape, befores, afters, strict=True))


def pad(
    data: te.Tensor,
    pad_before: Sequence[Extent],
    pad_after: Sequence[Extent] | None = None,
    pad_value: Any = 0.0,
    name: str = "PadInput",
    attrs: Any = None,
) -> Any:
    """A negative amount crops."""
    sides = _sides("pad", data, pad_before, pad_after)

    def element(*indices: Any) -> Any:
        inside = []
        for i, (n, before, after) in zip(indices, sides, strict=True):
            if not (equal_const_int(before, 0) and equal_const_int(after, 0)):
                inside += [i >= before, i < n + before]
        value = data(*(i - before for i, (_, before, _) in zip(indices, sides, strict=True)))
        return (
            te.if_then_else(te.all(*inside), value, te.const(pad_value, data.dtype))
            if inside
            else value
        )

    return te.compute([sum(side) for side in sides], element, name, "injective,pad")


def pad_spatially(
    data: te.Tensor,
    layout: Layout,
    before: Sequence[Extent],
    after: Sequence[Extent],
    value: Any = 0,
) -> Any:
    if all(equal_const_int(n, 0) for n in (*before, *after)):
        return data
    befores, afters = layout.from_canonical(0, 0, *before), layout.from_canonical(0, 0, *after)
    return pad(data, befores, afters, value, "pad_temp")


def mirror_pad(
    data: te.Tensor,
    pad_before: Sequence[Extent],
    pad_after: Sequence[Extent] | None = None,
    mode: str = "SYMMETRIC",
    name: str = "MirrorPadInput",
) -> Any:
    """The mode "SYMMETRIC" repeats the edge element, and "REFLECT" does not."""
    if mode not in ("SYMMETRIC", "REFLECT"):
        raise error.ValueError(
            f"mirror_pad: expected the mode 'SYMMETRIC' or 'REFLECT', got {mode!r}"
        )
    sides, edge = _sides("mirror_pad", data, pad_before, pad_after), int(mode == "SYMMETRIC")

    def mirrored(i: Any, n: Extent) -> Any:
        return te.min(te.max(i, -i - edge), 2 * n - 2 + edge - i)

    return te.compute(
        [sum(side) for side in sides],
        lambda *indices: data(
            *(mirrored(i - before, n) for i, (n, before, _) in zip(indices, sides, strict=True))
        ),
        name,
        "injective,pad",
    )


def _padding_from(
    user: str, default_name: str, source: Callable[[Any, Extent], Any]
) -> Callable[..., Any]:
    """Makes a padding operator. `source` maps any position along an axis, and the axis's extent, to
    a position inside it."""

    def function(
        data: te.Tensor,
        pad_before: Sequence[Extent],
        pad_after: Sequence[Extent] | None = None,
        name: str = default_name,
    ) -> Any:
        sides = _sides(user, data, pad_before, pad_after)

        def subscript(i: Any, n: Extent, before: Extent, after: Extent) -> Any:
            is_plain = equal_const_int(before, 0) and equal_const_int(after, 0)
            return i if is_plain else source(i - before, n)

        return te.compute(
            [sum(side) for side in sides],
            lambda *point: data(
                *(subscript(i, *side) for i, side in zip(point, sides, strict=True))
            ),
            name,
        )

    function.__name__ = function.__qualname__ = user
    return function


replicate_pad = _padding_from(
    "replicate_pad", "ReplicatePadInput", lambda i, n: te.max(te.min(i, n - 1), 0)
)
circular_pad = _padding_from("circular_pad", "CircularPadInput", lambda i, n: i % n)
reflect_pad = _padding_from(
    "reflect_pad",
    "ReflectPadInput",
    lambda i, n: n - 1 - te.abs(i % te.max(2 * n - 2, 1) - (n - 1)),
)


def dilate(
    data: te.Tensor, strides: Sequence[int], dilation_value: Any = 0.0, name: str = "DilatedInput"
) -> Any:
    shape = shape_of(data)
    steps = for_each_axis("dilate", strides, len(shape))

    def element(*indices: Any) -> Any:
        is_real = te.all(True, *(i % step == 0 for i, step in zip(indices, steps, strict=True)))
        value = data(*(i // step for i, step in zip(indices, steps, strict=True)))
        return te.if_then_else(is_real, value, te.const(dilation_value, data.dtype))

    return te.compute(
        [larger((n - 1) * step + 1, 0) for n, step in zip(shape, steps, strict=True)],
        element,
        name,
        "injective,dilate",
    )
