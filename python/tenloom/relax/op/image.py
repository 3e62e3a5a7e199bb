"""Resampling images."""

from __future__ import annotations

from typing import Any

from tenloom import _spellings, topi
from tenloom.relax.op._table import Builder, Shape, Tensor, operator


def _resize(axes: str, default_rounding: str) -> Builder:
    def formula(
        data: Tensor,
        size: Shape,
        roi: Any = None,
        layout: str = f"NC{axes}",
        method: str = "linear",
        coordinate_transformation_mode: str = "half_pixel",
        rounding_method: str = default_rounding,
        cubic_alpha: float = -0.75,
        cubic_exclude: int = 0,
        extrapolation_value: float = 0.0,
        out_dtype: Any = None,
    ) -> Any:
        return getattr(topi.image, f"resize{len(axes)}d")(
            data,
            roi,
            size * len(axes) if len(size) == 1 else size,
            layout,
            method,
            coordinate_transformation_mode,
            rounding_method,
            cubic_alpha,
            cubic_exclude,
            extrapolation_value,
            out_dtype,
        )

    return operator(f"image.resize{len(axes)}d")(formula)


resize2d, resize3d = _resize("HW", "round"), _resize("DHW", "")


@operator("image.grid_sample")
def grid_sample(
    data: Tensor,
    grid: Tensor,
    method: str = "bilinear",
    layout: str = "NCHW",
    padding_mode: str = "zeros",
    align_corners: bool = False,
) -> Any:
    """The grid's second axis has the coordinates."""
    return topi.image.grid_sample(data, grid, method, layout, padding_mode, align_corners)


def __getattr__(name: str) -> Any:
    return _spellings.old_name(__name__, name)
