"""A counter-based random number generator.

Each number is a hash of a key and a counter, so results do not depend on the number of threads.
"""

from __future__ import annotations

from typing import Any

from tenloom import te

_GOLDEN_GAMMA = 0x9E3779B97F4A7C15  # The increment of SplitMix64.


def bits(number: Any) -> Any:
    return te.const(number, "uint64")


def mixed(x: Any) -> Any:
    """The finalizer of SplitMix64, which hashes a uint64."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = (x ^ (x >> bits(shift))) * bits(factor)
    return x ^ (x >> bits(31))


def fraction(key: Any, counter: Any, dtype: str) -> Any:
    """A uniform number in [0, 1), as float32 or float64. The key and the counter are uint64."""
    digits = 53 if dtype == "float64" else 24
    whole = mixed(key + counter * bits(_GOLDEN_GAMMA)) >> bits(64 - digits)
    exact = whole.astype("int64" if digits > 31 else "int32")
    return exact.astype(dtype) * te.const(2.0**-digits, dtype)
