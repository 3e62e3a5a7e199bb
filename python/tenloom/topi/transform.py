"""Operators that rearrange elements by their positions alone."""

from __future__ import annotations

import functools
import itertools
import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tenloom import error, te
from tenloom.tirx._operands import jit_rules
from tenloom.topi._layout import positive, windows_in
from tenloom.topi._shapes import (
    Extent,
    axes_of,
    axis_of,
    common_extent,
    cuts_at_every,
    equal_const_int,
    get_const_int,
    get_const_tuple,
    is_known,
    larger,
    of_shape,
    prod,
    ravel_index,
    replaced,
    shape_of,
    smaller,
    unravel_index,
)
from tenloom.topi._slices import dynamic_strided_slice

__all__ = [
    "arange",
    "concatenate",
    "expand_dims",
    "expand_like",
    "flip",
    "layout_transform",
    "meshgrid",
    "ndarray_size",
    "repeat",
    "reshape",
    "shape",
    "sliding_window",
    "split",
    "squeeze",
    "stack",
    "strided_slice",
    "tile",
    "transpose",
    "trilu",
]


def _reindexed(
    name: str, a: te.Tensor, extents: Sequence[Extent], source: Callable[[Any], Iterable[Any]]
) -> Any:
    """Returns a tensor of `extents` whose element at each point is `a` at `source(point)`."""
    return te.compute(extents, lambda *i: a(*source(i)), f"T_{name}", "injective")


def expand_dims(a: te.Tensor, axis: int, num_newaxis: int = 1) -> Any:
    in_shape = shape_of(a)
    d = axis_of("expand_dims", axis, len(in_shape) + 1)
    return _reindexed(
        "expand_dims",
        a,
        [*in_shape[:d], *[1] * num_newaxis, *in_shape[d:]],
        lambda i: i[:d] + i[d + num_newaxis :],
    )


def expand_like(a: te.Tensor, shape_like: te.Tensor, axis: Any) -> Any:
    """Broadcasts `a` along the axes `axis` of the shape of `shape_like`. If those are all its axes,
    `a` may have axes of extent 1."""
    shape = shape_of(shape_like)
    new = axes_of("expand_like", axis, len(shape))
    kept = [d for d in range(len(shape)) if d not in new]
    source = of_shape("expand_like", "a", a if kept else squeeze(a), [shape[d] for d in kept])
    return _reindexed("expand_like", source, shape, lambda i: (i[d] for d in kept))


def squeeze(a: te.Tensor, axis: Any = None) -> Any:
    in_shape = shape_of(a)
    units = [d for d, n in enumerate(in_shape) if equal_const_int(n, 1)]
    gone = units if axis is None else axes_of("squeeze", axis, len(in_shape))
    if not set(gone) <= set(units):
        raise error.ValueError(
            f"squeeze: the axes {axis} of the shape {in_shape} do not have extent 1"
        )
    kept = [d for d in range(len(in_shape)) if d not in gone]
    return _reindexed(
        "squeeze",
        a,
        [in_shape[d] for d in kept],
        lambda i: (i[kept.index(d)] if d in kept else 0 for d in range(len(in_shape))),
    )


def transpose(a: te.Tensor, axes: Sequence[int] | None = None) -> Any:
    in_shape = shape_of(a)
    order = axes_of("transpose", axes or range(len(in_shape))[::-1], len(in_shape))
    if len(order) != len(in_shape):
        raise error.ValueError(f"transpose: expected {len(in_shape)} axes, got {axes}")
    return _reindexed(
        "transpose",
        a,
        [in_shape[d] for d in order],
        lambda i: (i[order.index(d)] for d in range(len(in_shape))),
    )


def _blocks_in(layout: str) -> list[tuple[str, int]]:
    """Parses a layout into each axis's letter and block size: 16 for `16c`, and 0 for a capital."""
    if not re.fullmatch(r"([A-Z]|[1-9]\d*[a-z])*", layout):
        raise error.ValueError(f"layout_transform: {layout!r} is no layout")
    return [(letter, int(size or 0)) for size, letter in re.findall(r"(\d*)(\D)", layout)]


def layout_transform(
    array: te.Tensor, src_layout: str, dst_layout: str, schedule_rule: str = "None"
) -> Any:
    """Converts between layouts such as "NHWC" and "NCHW16c". Zeros pad a partial last block."""
    source, target = _blocks_in(src_layout), _blocks_in(dst_layout)
    old, new = dict(source), dict(target)
    names = [sorted(x for x, size in axes if not size) for axes in (source, target)]
    are_unique = (len(old), len(new)) == (len(source), len(target)) and len(old) == array.ndim
    if not are_unique or names[0] != names[1] or {x.upper() for x in old | new} - {*names[0]}:
        raise error.ValueError(
            f"layout_transform: {shape_of(array)} cannot go from {src_layout!r} to {dst_layout!r}"
        )
    in_extents = dict(zip(old, shape_of(array), strict=True))
    whole = {x: in_extents[x] * old.get(x.lower(), 1) for x in names[0]}

    def element(*indices: Any) -> Any:
        at = dict(zip(new, indices, strict=True))
        place = {x: at[x] * new.get(x.lower(), 1) + at.get(x.lower(), 0) for x in whole}
        value = array(
            *(place[x.upper()] % n if n else place[x] // old.get(x.lower(), 1) for x, n in source)
        )
        exists = te.all(True, *(place[x] < whole[x] for x in whole if x.lower() in new))
        return te.if_then_else(exists, value, te.const(0, array.dtype))

    shape = [size or -(-whole[x] // new.get(x.lower(), 1)) for x, size in target]
    return te.compute(shape, element, "T_layout_trans", "injective")


def flip(a: te.Tensor, axis: int = 0) -> Any:
    in_shape = shape_of(a)
    d = axis_of("flip", axis, len(in_shape))
    return _reindexed("flip", a, in_shape, lambda i: replaced(i, d, in_shape[d] - 1 - i[d]))


def _common_prefix_length(a: Sequence[Extent], b: Sequence[Extent]) -> int:
    differences = (x - y for x, y in zip(a, b, strict=False))
    return len(list(itertools.takewhile(lambda d: equal_const_int(d, 0), differences)))


def reshape(a: te.Tensor, newshape: Any) -> Any:
    """One extent may be -1, and is then inferred from the others."""
    in_shape = shape_of(a)
    wanted = list(get_const_tuple(newshape if isinstance(newshape, Iterable) else [newshape]))
    inferred = [d for d, n in enumerate(wanted) if equal_const_int(n, -1)]
    if len(inferred) == 1 and not equal_const_int(prod(wanted), 0):
        wanted[inferred[0]] = prod(in_shape) // prod(replaced(wanted, inferred[0]))
    before, after = get_const_tuple([prod(in_shape), prod(wanted)])
    if any(isinstance(n, int) and n < 0 for n in wanted) or (
        isinstance(before, int) and isinstance(after, int) and before != after
    ):
        raise error.ValueError(f"reshape: the shape {in_shape} cannot become {newshape}")

    # Leading and trailing axes that do not change keep their subscripts, which leaves less to
    # simplify.
    head = _common_prefix_length(in_shape[:-1], wanted[:-1])
    tail = _common_prefix_length(in_shape[head + 1 :][::-1], wanted[head + 1 :][::-1])
    old, new = in_shape[head : len(in_shape) - tail], wanted[head : len(wanted) - tail]

    def source(indices: Sequence[Any]) -> list[Any]:
        end = len(indices) - tail
        digits = unravel_index(ravel_index(indices[head:end], new), old)
        if digits:
            # A call in which the sizes differ fails its bounds check.
            digits[0] += larger(before - after, after - before) * old[0]
        return [*indices[:head], *digits, *indices[end:]]

    return _reindexed("reshape", a, wanted, source)


def concatenate(a_tuple: Sequence[te.Tensor], axis: int = 0) -> Any:
    shapes = [shape_of(a) for a in a_tuple]
    if len({len(in_shape) for in_shape in shapes}) != 1:
        raise error.ValueError(
            f"concatenate: expected tensors of one rank, got the shapes {shapes}"
        )
    d = axis_of("concatenate", axis, len(shapes[0]))
    starts = [0, *itertools.accumulate(in_shape[d] for in_shape in shapes)]
    common = functools.partial(common_extent, "concatenate")
    others = [
        functools.reduce(common, extents)
        for extents in zip(*(replaced(in_shape, d) for in_shape in shapes), strict=True)
    ]

    def element(i: Sequence[Any], first: int, end: int) -> Any:
        if end - first == 1:
            return a_tuple[first](*replaced(i, d, i[d] - starts[first]))
        middle = (first + end) // 2
        return te.if_then_else(
            i[d] < starts[middle], element(i, first, middle), element(i, middle, end)
        )

    return te.compute(
        [*others[:d], starts[-1], *others[d:]],
        lambda *i: element(i, 0, len(shapes)),
        "T_concat",
        "injective",
    )


def stack(a: Sequence[te.Tensor], axis: int = 0) -> Any:
    return concatenate([expand_dims(tensor, axis) for tensor in a], axis)


def slice_bounds(extent: Extent, begin: Any, end: Any, step: int) -> tuple[Extent, Extent]:
    """The first index and the count, as for Python's slices."""
    low, high = (0, extent) if step > 0 else (-1, extent - 1)

    def clamped(bound: Any, default: Extent) -> Extent:
        if bound is None:
            return default
        (value,) = get_const_tuple([bound])
        if isinstance(value, int):
            if not isinstance(extent, int) and extent.dtype == "int32":
                value = max(min(value, 2**31 - 1), 1 - 2**31)
            value = max(min(value, 2**62), -(2**62))
            return larger(value + extent, low) if value < 0 else smaller(value, high)
        return larger(smaller(te.if_then_else(value < 0, value + extent, value), high), low)

    first, last = clamped(begin, low if step > 0 else high), clamped(end, high if step > 0 else low)
    distance = last - first if step > 0 else first - last
    return first, larger((distance + abs(step) - 1) // abs(step), 0)


def strided_slice(
    a: te.Tensor,
    begin: Sequence[Any],
    end: Sequence[Any],
    strides: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    slice_mode: str = "end",
    assume_inbound: bool = True,
) -> Any:
    """With the `slice_mode` "size", `end` holds counts, of which -1 means the rest. With bounds
    that are tensors, the extents are new sizes, which a call takes from its output."""
    if any(isinstance(x, te.Tensor) for x in (begin, end, strides)):
        if axes is not None or slice_mode != "end":
            raise error.ValueError("strided_slice: tensors as bounds take no axes or slice_mode")
        sizes = [te.var(f"dim{d}") for d in range(a.ndim)]
        return dynamic_strided_slice(a, begin, end, strides, sizes)
    if slice_mode not in ("end", "size"):
        raise error.ValueError(
            f"strided_slice: expected the slice_mode 'end' or 'size', got {slice_mode!r}"
        )
    extents = list(shape_of(a))
    firsts, steps = [0] * len(extents), [1] * len(extents)
    given = list(itertools.zip_longest(begin, end, strides or ()))
    for d, (start, stop, step) in zip(
        axes_of("strided_slice", axes or range(len(given)), len(extents)), given, strict=True
    ):
        steps[d] = 1 if step is None or slice_mode == "size" else get_const_int(step)
        if steps[d] == 0:
            raise error.ValueError("strided_slice: a stride cannot be zero")
        if slice_mode == "size" and stop is not None:
            if get_const_int(stop) < 0:
                stop = None
            else:
                start_index, _ = slice_bounds(extents[d], start, None, 1)
                stop = start_index + stop
        firsts[d], extents[d] = slice_bounds(extents[d], start, stop, steps[d])
    return _reindexed(
        "strided_slice",
        a,
        extents,
        lambda i: (first + n * step for first, n, step in zip(firsts, i, steps, strict=True)),
    )


def split(ary: te.Tensor, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    d = axis_of("split", axis, len(shape_of(ary)))
    extent, cuts = shape_of(ary)[d], indices_or_sections
    if not isinstance(cuts, Iterable):
        count = get_const_int(cuts)
        if count <= 0 or is_known(extent % count != 0):
            raise error.ValueError(
                f"split: an extent of {extent} does not make {count} equal parts"
            )
        cuts = cuts_at_every(extent // count, count)
    return [
        strided_slice(ary, [start], [stop], axes=[d])
        for start, stop in itertools.pairwise([0, *cuts, None])
    ]


def repeat(a: te.Tensor, repeats: int, axis: int | None = None) -> Any:
    if axis is None:
        a, axis = reshape(a, [prod(shape_of(a))]), 0
    in_shape = shape_of(a)
    d = axis_of("repeat", axis, len(in_shape))
    return _reindexed(
        "repeat",
        a,
        replaced(in_shape, d, in_shape[d] * repeats),
        lambda i: replaced(i, d, i[d] // larger(repeats, 1)),
    )


def tile(a: te.Tensor, reps: int | Sequence[int]) -> Any:
    reps = list(reps) if isinstance(reps, Iterable) else [reps]
    whole = expand_dims(a, 0, max(len(reps) - len(shape_of(a)), 0))
    in_shape = shape_of(whole)
    counts = [1] * (len(in_shape) - len(reps)) + list(reps)
    return _reindexed(
        "tile",
        whole,
        [n * count for n, count in zip(in_shape, counts, strict=True)],
        lambda i: (x % larger(n, 1) for x, n in zip(i, in_shape, strict=True)),
    )


def trilu(data: te.Tensor, k: Any, upper: bool) -> Any:
    """Zero on one side of the diagonal `k` of the last two axes."""

    def element(*i: Any) -> Any:
        is_kept = i[-1] - i[-2] >= k if upper else i[-1] - i[-2] <= k
        return te.if_then_else(is_kept, data(*i), te.const(0, data.dtype))

    axis_of("trilu", -2, len(shape_of(data)))
    return te.compute(data.shape, element, "trilu", "elemwise")


def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    """The dtype is float32 by default, or under `jit` a float that takes the precision of the data
    that it meets."""
    first, end = (0, start) if stop is None else (start, stop)
    if isinstance(step, int | float) and step == 0:
        raise error.ValueError("arange: the step cannot be zero")
    count = -((first - end) // step)
    if isinstance(count, float):
        # As in NumPy, the count comes from the rounded quotient. Floor division would give 4 for
        # 0.9 / 0.3, since in binary 0.9 is a little over three times 0.3.
        count = math.ceil((end - first) / step)

    def element(i: Any) -> Any:
        if dtype is None and jit_rules.get():
            return first + 1.0 * i * step
        wanted = te.const(0, dtype or "float32").dtype
        wide = "float64" if wanted._is_float else "int64"
        return (te.const(first, wide) + i.astype(wide) * te.const(step, wide)).astype(wanted)

    return te.compute([larger(count, 0)], element, "T_arange", "injective")


def shape(array: te.Tensor, dtype: Any = "int32") -> Any:
    def element(i: Any) -> Any:
        value = te.const(0, dtype)
        for d, extent in enumerate(shape_of(array)):
            value = te.if_then_else(i == d, te.const(extent, dtype), value)
        return value

    return te.compute([len(shape_of(array))], element, "T_shape", "injective")


def ndarray_size(array: te.Tensor, dtype: Any = "int32") -> Any:
    return te.compute(
        [],
        lambda: te.const(prod(te.const(n, dtype) for n in shape_of(array)), dtype),
        "ndarray_size",
        "injective",
    )


def meshgrid(a_tuple: Sequence[te.Tensor], indexing: str = "ij") -> Any:
    if indexing not in ("ij", "xy") or any(x.ndim > 1 for x in a_tuple):
        raise error.ValueError("meshgrid: expected vectors, and the indexing 'ij' or 'xy'")
    vectors, axes = [reshape(x, [-1]) for x in a_tuple], list(range(len(a_tuple)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    shape = [vectors[d].shape[0] for d in axes]
    return [
        te.compute(shape, lambda *i, x=x, d=d: x(i[d]), "meshgrid")
        for x, d in zip(vectors, axes, strict=True)
    ]


def sliding_window(
    data: te.Tensor, axis: int, window_shape: Sequence[Extent], strides: Sequence[Extent]
) -> Any:
    """Replaces the axes from `axis` on by the positions of a window, followed by the offsets within
    it."""
    in_shape = shape_of(data)
    first = axis_of("sliding_window", axis, len(in_shape))
    spans, steps = (
        positive("sliding_window", x, len(in_shape) - first) for x in (window_shape, strides)
    )
    counts = [
        windows_in("sliding_window", *sizes)
        for sizes in zip(in_shape[first:], spans, steps, strict=True)
    ]

    def source(i: Any) -> list[Any]:
        places, points = i[first : len(in_shape)], i[len(in_shape) :]
        return [
            *i[:first],
            *(p * step + k for p, step, k in zip(places, steps, points, strict=True)),
        ]

    return _reindexed("sliding_window", data, [*in_shape[:first], *counts, *spans], source)
