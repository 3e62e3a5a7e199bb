from __future__ import annotations

from typing import Any

from tenloom import te
from tenloom.topi.nn.layout import Layout

__all__ = ["upsampling"]

_METHODS = {"bilinear": "linear", "bicubic": "cubic"}


def upsampling(
    data: te.Tensor,
    scale_h: float,
    scale_w: float,
    layout: str = "NCHW",
    method: str = "nearest_neighbor",
    align_corners: bool = False,
) -> Any:
    from tenloom.topi.image import resize2d

    ratios = (float(scale).as_integer_ratio() for scale in (scale_h, scale_w))
    size = [
        (2 * n * top + bottom) // (2 * bottom)
        for n, (top, bottom) in zip(
            Layout("upsampling", layout, data).shape[2:], ratios, strict=True
        )
    ]
    return resize2d(
        data,
        None,
        size,
        layout,
        _METHODS.get(method, method),
        "align_corners" if align_corners else "asymmetric",
    )
