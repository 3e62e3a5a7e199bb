"""Cross-correlations with zero padding, in one to three dimensions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tenloom import error, te
from tenloom.tirx._reduction import plain_sum
from tenloom.topi._layout import Layout, dilated_extents, padding_of, positive, windows_in
from tenloom.topi._shapes import Extent, common_extent, is_known, product_dtype
from tenloom.topi.nn._padding import pad_spatially

__all__ = [
    "conv",
    "conv1d",
    "conv1d_ncw",
    "conv1d_nwc",
    "conv2d",
    "conv2d_hwcn",
    "conv2d_nchw",
    "conv2d_nhwc",
    "conv3d_ncdhw",
    "conv3d_ndhwc",
    "depthwise_conv2d_nchw",
    "depthwise_conv2d_nhwc",
    "group_conv1d_ncw",
    "group_conv1d_nwc",
    "group_conv2d_nchw",
    "group_conv2d_nhwc",
]


def per_group(count: Extent, groups: Extent) -> Extent:
    if is_known(groups <= 0) or is_known(count % groups != 0):
        raise error.ValueError(f"conv: {count} channels do not make {groups} groups")
    # Rounded up, so that a call with channels left over fails its bounds check.
    return (count + groups - 1) // groups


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
    """Builds the padded sum over channels and taps. `operands` maps an output channel, an index
    below `depth` and a tap to the input channel and the weight."""
    stride, padding, dilation = geometry
    strides, dilations = (positive(name, x, len(window)) for x in (stride, dilation))
    spans = dilated_extents(name, window, dilations)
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
        image, kernel, *point = layout.to_canonical(indices)
        source, weight = operands(kernel, channel, taps)
        at = (
            i * step + tap * rate
            for i, step, tap, rate in zip(point, strides, taps, dilations, strict=True)
        )
        pixel = padded(*layout.from_canonical(image, source, *at))
        steps = [axis for axis in layout.from_canonical(None, channel, *taps) if axis is not None]
        return plain_sum(pixel.astype(dtype) * weight.astype(dtype), axis=steps)

    return te.compute(layout.from_canonical(layout.shape[0], filters, *sizes), element, name, name)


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
    default_kernel = "OI" + spatial if data_layout.startswith("NC") else spatial + "IO"
    weights = Layout("conv", kernel_layout or default_kernel, filt, "OI")
    filters, depth, *window = weights.shape
    depth = common_extent("conv", depth, per_group(layout.shape[1], groups))
    group_size = per_group(filters, groups)

    def operands(kernel: Any, channel: Any, taps: list[Any]) -> tuple[Any, Any]:
        first = 0 if groups == 1 else kernel // group_size * depth
        return first + channel, filt(*weights.from_canonical(kernel, channel, *taps))

    prefix = "group_" if groups != 1 else ""
    name = f"{prefix}conv{len(window)}d_{data_layout.lower()}"
    return _correlated(
        name,
        inp,
        layout,
        filters,
        depth,
        window,
        (stride, padding, dilation),
        operands,
        out_dtype or product_dtype(inp, filt),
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
        """The filter has an axis for the input channel, and then one for the channel multiplier."""
        name = f"depthwise_conv2d_{data_layout.lower()}"
        layout, weights = (
            Layout(name, data_layout, Input),
            Layout(name, kernel_layout, Filter, "IO"),
        )
        channels, multiplier, *window = weights.shape
        filters = common_extent(name, channels, layout.shape[1]) * multiplier

        def operands(kernel: Any, _: Any, taps: list[Any]) -> tuple[Any, Any]:
            channel, copy = kernel // multiplier, kernel % multiplier
            return channel, Filter(*weights.from_canonical(channel, copy, *taps))

        return _correlated(
            name,
            Input,
            layout,
            filters,
            1,
            window,
            (stride, padding, dilation),
            operands,
            out_dtype or product_dtype(Input, Filter),
        )

    return function


conv1d_ncw, conv1d_nwc = map(_plain, ["NCW", "NWC"])
conv2d_nchw, conv2d_nhwc, conv2d_hwcn = map(_plain, ["NCHW", "NHWC", "HWCN"])
group_conv1d_ncw, group_conv1d_nwc = map(_grouped, ["NCW", "NWC"])
group_conv2d_nchw, group_conv2d_nhwc = map(_grouped, ["NCHW", "NHWC"])
conv3d_ncdhw, conv3d_ndhwc = map(_grouped, ["NCDHW", "NDHWC"])
depthwise_conv2d_nchw = _depthwise("NCHW", "IOHW")
depthwise_conv2d_nhwc = _depthwise("NHWC", "HWIO")
