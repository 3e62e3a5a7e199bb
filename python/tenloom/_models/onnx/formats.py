"""The number formats that are no dtype of the compiler's: integers of 2 and 4 bits, and floats of 4
to 8. A *code* is an element's bits, as an int32. Its *value* is an int32 or a float32."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from tenloom import te

RoundMode = Literal["up", "down", "nearest"]

_MANTISSA, _BIAS = 23, 127  # Of float32.
_NAN, _INFINITY = te.const(math.nan, "float32"), te.const(math.inf, "float32")


@dataclass(frozen=True)
class Integer:
    name: str
    bits: int
    is_signed: bool
    carrier: ClassVar[str] = "int32"

    @property
    def limits(self) -> tuple[int, int]:
        least = -(2 ** (self.bits - 1)) if self.is_signed else 0
        return least, least + 2**self.bits - 1

    def value_of(self, code: Any) -> Any:
        half = 2 ** (self.bits - 1)
        return (code ^ half) - half if self.is_signed else code

    def cast(self, number: Any, saturates: bool, mode: RoundMode = "up") -> Any:
        """An integer wraps. A float is truncated, and out of range gives 0, as ONNX's tests ask."""
        if not number.dtype._is_float:
            return self.value_of(number.astype("int32") & (2**self.bits - 1))
        least, most = self.limits
        fits = te.all(number > least - 1, number < most + 1)
        return te.if_then_else(fits, number.astype("int32"), 0)


@dataclass(frozen=True)
class Float:
    name: str
    bits: int
    mantissa: int
    bias: int
    largest: float
    # Which codes are not numbers: those of the last exponent as in IEEE 754, the last alone, or
    # the one that would be a negative zero.
    specials: Literal["exponent", "last", "negative zero", "none"]
    carrier: ClassVar[str] = "float32"

    @property
    def _sign(self) -> int:
        return 1 << (self.bits - 1)

    @property
    def _infinity(self) -> int:
        return self._sign - (1 << self.mantissa)

    @property
    def _least(self) -> float:
        return 2.0 ** (1 - self.bias - self.mantissa)

    def value_of(self, code: Any) -> Any:
        size = code & (self._sign - 1)
        moved = (size << (_MANTISSA - self.mantissa)) + ((_BIAS - self.bias) << _MANTISSA)
        value = te.if_then_else(
            size < 1 << self.mantissa,
            size.astype("float32") * self._least,
            te.reinterpret("float32", moved),
        )
        if self.specials == "exponent":
            special = te.if_then_else(size == self._infinity, _INFINITY, _NAN)
            value = te.if_then_else(size >= self._infinity, special, value)
        elif self.specials != "none":
            is_nan = size == self._sign - 1 if self.specials == "last" else code == self._sign
            value = te.if_then_else(is_nan, _NAN, value)
        sign = (code & self._sign) << (32 - self.bits)
        return te.reinterpret("float32", te.reinterpret("int32", value) | sign)

    def code_of(self, value: Any) -> Any:
        size, bits = te.abs(value), te.reinterpret("int32", value)
        moved = te.reinterpret("int32", size) - ((_BIAS - self.bias) << _MANTISSA)
        code = te.if_then_else(
            size < 2.0 ** (1 - self.bias),
            (size / self._least).astype("int32"),
            te.min(moved >> (_MANTISSA - self.mantissa), self._sign - 1),
        )
        if self.specials == "exponent":
            code = te.if_then_else(te.isinf(value), self._infinity, code)
        code |= (bits >> (32 - self.bits)) & self._sign
        if self.specials == "negative zero":
            return te.if_then_else(te.isnan(value), self._sign, code)
        return code

    def cast(self, number: Any, saturates: bool, mode: RoundMode = "up") -> Any:
        """Ties go to the even one."""
        # A float64 would be rounded twice on its way through float32.
        is_double = number.dtype == "float64"
        real, whole = ("float64", "int64") if is_double else ("float32", "int32")
        places, bias = (52, 1023) if is_double else (_MANTISSA, _BIAS)
        x = number.astype(real)
        exponent = (te.reinterpret(whole, te.abs(x)) >> places) - bias
        step = te.min(te.max(exponent, 1 - self.bias), 32) - self.mantissa
        up, down = (te.reinterpret(real, (bias + n) << places) for n in (-step, step))
        value = (te.nearbyint(x * up) * down).astype("float32")
        if saturates or self.specials == "none":
            beyond = te.const(self.largest, "float32")
        else:
            beyond = _INFINITY if self.specials == "exponent" else _NAN
        value = te.if_then_else(te.abs(value) > self.largest, te.copysign(beyond, value), value)
        if self.specials == "none":
            return te.if_then_else(te.isnan(value), 0.0, value)
        return (
            te.if_then_else(value == 0, 0.0, value) if self.specials == "negative zero" else value
        )


@dataclass(frozen=True)
class PowerOfTwo:
    """A float32's exponent alone. Its first code is 2**-127, and its last is NaN."""

    name: str
    bits: ClassVar[int] = 8
    carrier: ClassVar[str] = "float32"
    _HALF: ClassVar[int] = 1 << (_MANTISSA - 1)  # Also the bits of 2**-127.

    def value_of(self, code: Any) -> Any:
        power = te.reinterpret("float32", te.max(code << _MANTISSA, self._HALF))
        return te.if_then_else(code == 255, _NAN, power)

    def code_of(self, value: Any) -> Any:
        return (te.reinterpret("int32", value) >> _MANTISSA) & 255

    def cast(self, number: Any, saturates: bool, mode: RoundMode = "up") -> Any:
        x = number.astype("float32")
        bits = te.reinterpret("int32", te.abs(x))
        added = {"up": 2 * self._HALF - 1, "nearest": self._HALF, "down": 0}[mode]
        # Below the first normal number, the gap between neighbours takes half as many patterns.
        spread = te.if_then_else(bits < 2 * self._HALF, 2 * te.max(bits - self._HALF, 0), bits)
        code = te.min((te.min(spread, 255 << _MANTISSA) + added) >> _MANTISSA, 254)
        is_outside = te.any(bits < self._HALF, bits > 254 << _MANTISSA)
        is_nan = te.isnan(x) if saturates else is_outside
        return self.value_of(te.if_then_else(is_nan, 255, code))


Format = Integer | Float | PowerOfTwo

_ALL: list[Format] = [
    Integer("int2", 2, True),
    Integer("uint2", 2, False),
    Integer("int4", 4, True),
    Integer("uint4", 4, False),
    Float("float4_e2m1fn", 4, 1, 1, 6, "none"),
    Float("float6_e2m3fn", 6, 3, 1, 7.5, "none"),
    Float("float6_e3m2fn", 6, 2, 3, 28, "none"),
    Float("float8_e4m3fn", 8, 3, 7, 448, "last"),
    Float("float8_e4m3fnuz", 8, 3, 8, 240, "negative zero"),
    Float("float8_e5m2", 8, 2, 15, 57344, "exponent"),
    Float("float8_e5m2fnuz", 8, 2, 16, 57344, "negative zero"),
    PowerOfTwo("float8_e8m0fnu"),
]
# By the names that NumPy has for them from `ml_dtypes`.
FORMATS = {entry.name: entry for entry in _ALL}
