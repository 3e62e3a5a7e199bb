"""Pooling, which takes the maximum or the mean of each window: `pool_type` is "max" or "avg"."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tenloom import error, te
from tenloom.topi._layout import Layout, dilated_extents, padding_of, positive, windows_in
from tenloom.topi._shapes import as_float, for_each_axis, larger, of_shape, prod, shape_of, smaller
from tenloom.topi.nn._padding import pad_spatially

__all__ = [
    "adaptive_pool",
    "adaptive_pool1d",
    "adaptive_pool3d",
    "global_pool",
    "pool1d",
    "pool2d",
    "pool3d",
    "pool_grad",
]


def _is_max(pool_type: str) -> bool:
    if pool_type not in ("max", "avg"):
        raise error.ValueError(f"pool: expected the pool_type 'max' or 'avg', got {pool_type!r}")
    return pool_type == "max"


def _pooled(value: Any, data: te.Tensor, taps: list[Any], is_max: bool) -> Any:
    """Reduces a window to its maximum, or to its sum in int64 or at least float32."""
    if is_max:
        return te.max(value, axis=taps)
    return te.sum(value.astype(as_float(data) if data.dtype._is_float else "int64"), axis=taps)


def _mean(totals: te.Tensor, count: Callable[..., Any], dtype: str) -> Any:
    return te.compute(
        totals.shape,
        lambda *i: te.div(totals(*i), te.const(count(*i), totals.dtype)).astype(dtype),
        "pool_avg",
        "elemwise",
    )


def _pool(default_layout: str) -> Callable[..., Any]:
    def function(
        data: te.Tensor,
        kernel: Any,
        stride: Any,
        dilation: Any,
        padding: Any,
        pool_type: str,
        ceil_mode: bool = False,
        layout: str = default_layout,
        count_include_pad: bool = True,
    ) -> Any:
        """With `ceil_mode` a last window may overhang, if it starts before the trailing padding."""
        order, is_max = Layout("pool", layout, data), _is_max(pool_type)
        image, channels, *extents = order.shape
        window, strides, gaps = (
            positive("pool", x, len(extents)) for x in (kernel, stride, dilation)
        )
        spans = dilated_extents("pool", window, gaps)
        before, after = padding_of("pool", padding, spans)
        sizes, reach = [], []
        for n, a, b, span, step in zip(extents, before, after, spans, strides, strict=True):
            count = windows_in("pool", n + a + b + (step - 1 if ceil_mode else 0), span, step)
            sizes.append(smaller(count, (n + a - 1) // step + 1) if ceil_mode else count)
            reach.append(larger((sizes[-1] - 1) * step + span - n - a, 0) if ceil_mode else b)
        lowest = -te.infinity(data.dtype) if data.dtype._is_float else te.min_value(data.dtype)
        padded = pad_spatially(data, order, before, reach, lowest if is_max else 0)
        taps = [te.reduce_axis((0, n), f"rv{d}") for d, n in enumerate(window)]

        def element(*indices: Any) -> Any:
            n, c, *point = order.to_canonical(indices)
            source = [
                i * step + tap * gap
                for i, step, tap, gap in zip(point, strides, taps, gaps, strict=True)
            ]
            value = padded(*order.from_canonical(n, c, *source))
            return _pooled(value, data, taps, is_max)

        def taps_counted(*indices: Any) -> Any:
            _, _, *point = order.to_canonical(indices)
            counts = []
            for i, n, a, b, k, step, gap in zip(
                point, extents, before, after, window, strides, gaps, strict=True
            ):
                low, high = (0, n + a + b) if count_include_pad else (a, n + a)
                first, end = ((bound - i * step + gap - 1) // gap for bound in (low, high))
                counts.append(te.max(te.min(end, k) - te.max(first, 0), 1))
            return prod(counts) if ceil_mode or not count_include_pad else prod(window)

        result = te.compute(
            order.from_canonical(image, channels, *sizes),
            element,
            "pool_max" if is_max else "pool_sum",
            f"pool_{pool_type}",
        )
        return result if is_max else _mean(result, taps_counted, data.dtype)

    return function


def _adaptive(default_layout: str) -> Callable[..., Any]:
    def function(
        data: te.Tensor, output_size: Any, pool_type: str, layout: str = default_layout
    ) -> Any:
        order, is_max = Layout("adaptive_pool", layout, data), _is_max(pool_type)
        image, channels, *extents = order.shape
        sizes = for_each_axis("adaptive_pool", output_size, len(extents))

        def windows(indices: Any) -> list[tuple[Any, Any]]:
            """Returns the start and the length of the window along each axis."""
            _, _, *point = order.to_canonical(indices)
            counts = positive("adaptive_pool", sizes, len(sizes))
            found = []
            for i, n, count in zip(point, extents, counts, strict=True):
                is_even = isinstance(count, int) and (
                    count == 1 or (isinstance(n, int) and n % count == 0)
                )
                if is_even:
                    found.append((i * (n // count), n // count))
                else:
                    start, end = i * n // count, ((i + 1) * n + count - 1) // count
                    found.append((start, end - start))
            return found

        def element(*indices: Any) -> Any:
            starts, lengths = zip(*windows(indices), strict=True)
            taps = [te.reduce_axis((0, n), f"rv{d}") for d, n in enumerate(lengths)]
            n, c, *_ = order.to_canonical(indices)
            source = [start + tap for start, tap in zip(starts, taps, strict=True)]
            value = data(*order.from_canonical(n, c, *source))
            return _pooled(value, data, taps, is_max)

        result = te.compute(
            order.from_canonical(image, channels, *sizes),
            element,
            f"adaptive_pool_{'max' if is_max else 'sum'}",
            f"adaptive_pool_{pool_type}",
        )
        return (
            result
            if is_max
            else _mean(result, lambda *i: prod(n for _, n in windows(i)), data.dtype)
        )

    return function


pool1d, pool2d, pool3d = map(_pool, ["NCW", "NCHW", "NCDHW"])
adaptive_pool1d, adaptive_pool, adaptive_pool3d = map(_adaptive, ["NCW", "NCHW", "NCDHW"])


def global_pool(data: te.Tensor, pool_type: str, layout: str = "NCHW") -> Any:
    return adaptive_pool(data, 1, pool_type, layout)


def pool_grad(
    grads: te.Tensor,
    data: te.Tensor,
    kernel: Any,
    stride: Any,
    padding: Any,
    pool_type: str,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    layout: str = "NCHW",
) -> Any:
    """The gradient of `data`, given that of its `pool2d`."""
    pooled = pool2d(
        data, kernel, stride, 1, padding, pool_type, ceil_mode, layout, count_include_pad
    )
    return te.gradient(pooled, data, of_shape("pool_grad", "grads", grads, shape_of(pooled)))[0]
