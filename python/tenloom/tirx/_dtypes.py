"""The dtype that stands in for 16-bit floats where they are too narrow."""


def is_half(dtype: str) -> bool:
    return dtype in ("float16", "bfloat16")


def widen_half(dtype: str) -> str:
    """Returns float32 for a 16-bit float, and any other dtype unchanged."""
    return "float32" if is_half(dtype) else dtype
