"""NumPy references for pooling and its gradient."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tenloom._compat.topi_testing._layouts import Array, as_channels_first, from_channels_first


def _windows(
    extents: Sequence[int],
    kernel: Any,
    strides: Any,
    dilation: Any,
    before: Any,
    after: Any,
    ceil_mode: bool,
) -> list[list[tuple[Array, int]]]:
    """Along each axis, each window's subscripts in the data, and its size with the padding."""
    axes = []
    for n, size, step, gap, low, high in zip(
        extents, kernel, strides, dilation, before, after, strict=True
    ):
        room = low + n + high - (size - 1) * gap - 1
        starts = np.arange((room + (step - 1) * ceil_mode) // step + 1) * step - low
        taps = [start + gap * np.arange(size) for start in starts]
        axes.append([(t[(t >= 0) & (t < n)], int((t < n + high).sum())) for t in taps])
    return axes


def _each(axes: list[list[tuple[Array, int]]]) -> Iterator[tuple[Any, Any, int]]:
    """The subscripts of each output and of its window, and that window's size with the padding."""
    for output in np.ndindex(*map(len, axes)):
        taps, sizes = zip(*(axis[i] for axis, i in zip(axes, output, strict=True)), strict=True)
        yield (..., *output), (..., *np.ix_(*taps)), int(np.prod(sizes))


def _pooled(
    data: Array, axes: list[list[tuple[Array, int]]], pool_type: str, counts_padding: bool
) -> Array:
    result = np.empty((*data.shape[:2], *map(len, axes)), data.dtype)
    for output, window, padded_size in _each(axes):
        values = data[window].reshape(*data.shape[:2], -1)
        if pool_type == "max":
            result[output] = values.max(-1)
        else:
            result[output] = values.sum(-1) / (padded_size if counts_padding else values.shape[-1])
    return result


def poolnd_python(
    np_data: Array,
    kernel: Any,
    strides: Any,
    dilation: Any,
    padding_before: Any,
    padding_after: Any,
    pool_type: str,
    count_include_pad: bool = True,
    ceil_mode: bool = False,
    dtype: str = "float32",
    layout: str | None = None,
) -> Array:
    layout = layout or "NC" + "DHW"[-len(kernel) :]
    data = as_channels_first(np_data.astype(dtype), layout)
    axes = _windows(
        data.shape[2:], kernel, strides, dilation, padding_before, padding_after, ceil_mode
    )
    return from_channels_first(_pooled(data, axes, pool_type, count_include_pad), layout)


def adaptive_pool(np_data: Array, out_size: Any, pool_type: str, layout: str) -> Array:
    data = as_channels_first(np_data, layout)
    axes = [
        [(np.arange(i * old // new, -(-(i + 1) * old // new)), 0) for i in range(new)]
        for old, new in zip(data.shape[2:], np.broadcast_to(out_size, data.ndim - 2), strict=True)
    ]
    return from_channels_first(_pooled(data, axes, pool_type, False), layout)


def pool_grad_nchw(
    a_np: Array,
    out_grad_np: Array,
    pool_size: Any,
    strides: Any,
    padding: Any,
    pool_type: str,
    ceil_mode: bool,
    count_include_pad: bool = True,
) -> Array:
    axes = _windows(a_np.shape[2:], pool_size, strides, (1, 1), padding[:2], padding[2:], ceil_mode)
    gradient = np.zeros_like(a_np)
    for output, window, padded_size in _each(axes):
        values = a_np[window]
        rows = values.reshape(*a_np.shape[:2], -1)
        if pool_type == "max":
            shares = np.arange(rows.shape[-1]) == rows.argmax(-1)[..., None]
        else:
            shares = np.ones_like(rows) / (padded_size if count_include_pad else rows.shape[-1])
        gradient[window] += (shares * out_grad_np[output][..., None]).reshape(values.shape)
    return gradient
