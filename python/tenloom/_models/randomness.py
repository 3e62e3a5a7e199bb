"""A counter-based generator. A number is a hash of a key and a place, so threads change none."""

from __future__ import annotations

from typing import Any

from tenloom import te

_STEP = 0x9E3779B97F4A7C15


def bits(number: Any) -> Any:
    return te.const(number, "uint64")


def mixed(x: Any) -> Any:
    """The finishing step of SplitMix64."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = (x ^ (x >> bits(shift))) * bits(factor)
    return x ^ (x >> bits(31))


def fraction(key: Any, place: Any, dtype: str) -> Any:
    """From 0 up to 1, in float32 or float64. The key and the place are uint64."""
    digits = 53 if dtype == "float64" else 24
    whole = mixed(key + place * bits(_STEP)) >> bits(64 - digits)
    exact = whole.astype("int64" if digits > 31 else "int32")
    return exact.astype(dtype) * te.const(2.0**-digits, dtype)
