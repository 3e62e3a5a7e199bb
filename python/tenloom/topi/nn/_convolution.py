"""Cross-correlations with zero padding, in one to three dimensions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tenloom import error, te
from tenloom.topi._shapes import Extent, common_extent, for_each_axis, get_const_int, is_known
from tenloom.topi.nn._layout import Layout, padding_of, positive, spans_of, windows_in
from tenloom.topi.nn._padding import pad_spatially

__all__ = [
    "conv",
    "conv1d",
    "conv1d_ncw",
    "conv1d_nwc",
    "conv1d_transpose_ncw",
    "conv2d",
    "conv2d_hwcn",
    "conv2d_nchw",
    "conv2d_nhwc",
    "conv2d_transpose_nchw",
    "conv3d_ncdhw",
    "conv3d_ndhwc",
    "conv3d_transpose_ncdhw",
    "depthwise_conv2d_nchw",
    "depthwise_conv2d_nhwc",
    "group_conv1d_ncw",
    "group_conv1d_nwc",
    "group_conv2d_nchw",
    "group_conv2d_nhwc",
    "group_conv2d_transpose_nchw",
]


def _per_group(count: Extent, groups: Extent) -> Extent:
    if is_known(groups <= 0) or is_known(count % groups != 0):
        raise error.ValueError(f"conv: {count} channels do not make {groups} groups")
    return count // groups


def _correlated(
    name: str,
    data: te.Tensor,
    layout: Layout,
    filters: Extent,
    depth: Extent,
    window: list[Extent],
    geometry: tuple[Any, Any, Any],
    operands: Callable[[Any, Any, list[Any]], tuple[Any, Any]],
    dtype: Any,
) -> Any:
    """`operands` takes a filter, a step of `depth` and a tap, and gives a channel and a weight."""
    stride, padding, dilation = geometry
    strides, gaps = (positive(name, x, len(window)) for x in (stride, dilation))
    spans = spans_of(name, window, gaps)
    before, after = padding_of(name, padding, spans)
    padded = pad_spatially(data, layout, before, after)
    sizes = [
        windows_in(name, n + a + b, span, step)
        for n, a, b, span, step in zip(layout.shape[2:], before, after, spans, strides, strict=True)
    ]
    channel = te.reduce_axis((0, depth), "rc")
    taps = [
        te.reduce_axis((0, n), f"r{letter}")
        for n, letter in zip(window, "zyx"[-len(window) :], strict=True)
    ]

    def element(*indices: Any) -> Any:
        image, kernel, *point = layout.usual(indices)
        source, weight = operands(kernel, channel, taps)
        at = (
            i * step + tap * gap
            for i, step, tap, gap in zip(point, strides, taps, gaps, strict=True)
        )
        pixel = padded(*layout.own(image, source, *at))
        steps = [axis for axis in layout.own(None, channel, *taps) if axis is not None]
        return te.sum(pixel.astype(dtype) * weight.astype(dtype), axis=steps)

    return te.compute(layout.own(layout.shape[0], filters, *sizes), element, name, name)


def conv(
    inp: te.Tensor,
    filt: te.Tensor,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: int,
    data_layout: str,
    kernel_layout: str = "",
    out_dtype: Any = None,
) -> Any:
    """The kernel's layout is by default "OI..." after "NC...", and otherwise "...IO"."""
    layout = Layout("conv", data_layout, inp)
    spatial = data_layout.replace("N", "").replace("C", "")
    usual_kernel = "OI" + spatial if data_layout.startswith("NC") else spatial + "IO"
    weights = Layout("conv", kernel_layout or usual_kernel, filt, "OI")
    filters, depth, *window = weights.shape
    depth = common_extent("conv", depth, _per_group(layout.shape[1], groups))
    group_size = _per_group(filters, groups)

    def operands(kernel: Any, channel: Any, taps: list[Any]) -> tuple[Any, Any]:
        first = 0 if groups == 1 else kernel // group_size * depth
        return first + channel, filt(*weights.own(kernel, channel, *taps))

    name = f"{'group_' * (groups != 1)}conv{len(window)}d_{data_layout.lower()}"
    return _correlated(
        name,
        inp,
        layout,
        filters,
        depth,
        window,
        (stride, padding, dilation),
        operands,
        out_dtype or inp.dtype,
    )


def conv1d(
    data: te.Tensor,
    kernel: te.Tensor,
    strides: Any = 1,
    padding: Any = "VALID",
    dilation: Any = 1,
    groups: int = 1,
    data_layout: str = "NCW",
    kernel_layout: str = "",
    out_dtype: Any = None,
) -> Any:
    return conv(
        data, kernel, strides, padding, dilation, groups, data_layout, kernel_layout, out_dtype
    )


def conv2d(
    input: te.Tensor,
    filter: te.Tensor,
    strides: Any,
    padding: Any,
    dilation: Any = 1,
    data_layout: str = "NCHW",
    kernel_layout: str = "",
    out_dtype: Any = None,
    *,
    layout: str = "",
) -> Any:
    """`layout` is another name for `data_layout`."""
    return conv(
        input,
        filter,
        strides,
        padding,
        dilation,
        1,
        layout or data_layout,
        kernel_layout,
        out_dtype,
    )


def _plain(layout: str) -> Callable[..., Any]:
    def function(
        Input: te.Tensor,
        Filter: te.Tensor,
        stride: Any = 1,
        padding: Any = "VALID",
        dilation: Any = 1,
        out_dtype: Any = None,
    ) -> Any:
        return conv(Input, Filter, stride, padding, dilation, 1, layout, "", out_dtype)

    return function


def _grouped(layout: str) -> Callable[..., Any]:
    def function(
        Input: te.Tensor,
        Filter: te.Tensor,
        stride: Any = 1,
        padding: Any = "VALID",
        dilation: Any = 1,
        groups: int = 1,
        out_dtype: Any = None,
    ) -> Any:
        return conv(Input, Filter, stride, padding, dilation, groups, layout, "", out_dtype)

    return function


def _depthwise(data_layout: str, kernel_layout: str) -> Callable[..., Any]:
    def function(
        Input: te.Tensor,
        Filter: te.Tensor,
        stride: Any,
        padding: Any,
        dilation: Any = 1,
        out_dtype: Any = None,
    ) -> Any:
        """The filter has an axis for the channel, and after it one for the outputs of each."""
        name = f"depthwise_conv2d_{data_layout.lower()}"
        layout, weights = (
            Layout(name, data_layout, Input),
            Layout(name, kernel_layout, Filter, "IO"),
        )
        channels, each, *window = weights.shape
        filters = common_extent(name, channels, layout.shape[1]) * each

        def operands(kernel: Any, _: Any, taps: list[Any]) -> tuple[Any, Any]:
            return kernel // each, Filter(*weights.own(kernel // each, kernel % each, *taps))

        return _correlated(
            name,
            Input,
            layout,
            filters,
            1,
            window,
            (stride, padding, dilation),
            operands,
            out_dtype or Input.dtype,
        )

    return function


def _transposed(data_layout: str) -> Callable[..., Any]:
    def function(
        data: te.Tensor,
        kernel: te.Tensor,
        strides: Any,
        padding: Any,
        out_dtype: Any = None,
        output_padding: Any = 0,
        groups: int = 1,
    ) -> Any:
        """The kernel is "IO...". Each phase of the stride is a plain convolution, so that no zero
        between the pixels is multiplied."""
        name = f"conv{len(data_layout) - 2}d_transpose_{data_layout.lower()}"
        layout = Layout(name, data_layout, data)
        channels, each, *window = Layout(name, "IO" + data_layout[2:], kernel, "IO").shape
        depth = _per_group(common_extent(name, channels, layout.shape[1]), groups)
        steps = [get_const_int(n) for n in positive(name, strides, len(window))]
        before, after = padding_of(name, padding, window)
        extra = for_each_axis(name, output_padding, len(window))
        taps = [(n + step - 1) // step for n, step in zip(window, steps, strict=True)]
        dtype = out_dtype or data.dtype
        sizes = [
            (n - 1) * step + k - a - b + more
            for n, step, k, a, b, more in zip(
                layout.shape[2:], steps, window, before, after, extra, strict=True
            )
        ]
        counts = [
            (n + a + step - 1) // step for n, a, step in zip(sizes, before, steps, strict=True)
        ]
        padded = pad_spatially(
            data,
            layout,
            [n - 1 for n in taps],
            [count - n for count, n in zip(counts, layout.shape[2:], strict=True)],
        )
        channel, *offsets = (te.reduce_axis((0, n), f"r{d}") for d, n in enumerate([depth, *taps]))

        def phase_element(image: Any, out: Any, *indices: Any) -> Any:
            phases, point = indices[: len(window)], indices[len(window) :]
            source = channel if groups == 1 else out // each * depth + channel
            at = [
                (n - 1 - r) * step + phase
                for n, r, step, phase in zip(taps, offsets, steps, phases, strict=True)
            ]
            pixel = padded(image, source, *(i + r for i, r in zip(point, offsets, strict=True)))
            is_tap = te.all(*(i < n for i, n in zip(at, window, strict=True)))
            weight = te.if_then_else(
                is_tap,
                kernel(source, out if groups == 1 else out % each, *at).astype(dtype),
                te.const(0, dtype),
            )
            return te.sum(pixel.astype(dtype) * weight, axis=[channel, *offsets])

        by_phase = te.compute(
            [layout.shape[0], each * groups, *steps, *counts], phase_element, f"{name}_phases"
        )

        def element(image: Any, out: Any, *point: Any) -> Any:
            at = [(i + a, step) for i, a, step in zip(point, before, steps, strict=True)]
            return by_phase(
                image, out, *(i % step for i, step in at), *(i // step for i, step in at)
            )

        return te.compute([layout.shape[0], each * groups, *sizes], element, name, name)

    return function


conv1d_ncw, conv1d_nwc = map(_plain, ["NCW", "NWC"])
conv2d_nchw, conv2d_nhwc, conv2d_hwcn = map(_plain, ["NCHW", "NHWC", "HWCN"])
group_conv1d_ncw, group_conv1d_nwc = map(_grouped, ["NCW", "NWC"])
group_conv2d_nchw, group_conv2d_nhwc = map(_grouped, ["NCHW", "NHWC"])
conv3d_ncdhw, conv3d_ndhwc = map(_grouped, ["NCDHW", "NDHWC"])
depthwise_conv2d_nchw = _depthwise("NCHW", "IOHW")
depthwise_conv2d_nhwc = _depthwise("NHWC", "HWIO")
conv1d_transpose_ncw, conv2d_transpose_nchw, conv3d_transpose_ncdhw = map(
    _transposed, ["NCW", "NCHW", "NCDHW"]
)
group_conv2d_transpose_nchw = conv2d_transpose_nchw
