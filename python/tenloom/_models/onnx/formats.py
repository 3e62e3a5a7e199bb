"""The narrow number formats that are not dtypes of the compiler.

They are integers of 2 and 4 bits, and floats of 4 to 8. A *code* is an element's bits, as an int32.
Its *value* is held in the format's *carrier* dtype, which is int32 or float32.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from tenloom import te

RoundMode = Literal["up", "down", "nearest"]

_MANTISSA, _BIAS = 23, 127  # The mantissa bits and the exponent bias of float32.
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
        """Integers wrap. Floats are truncated, and give 0 out of range, as ONNX's tests expect."""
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
    # Which codes are NaN or infinite: all with the highest exponent, as in IEEE 754; only the last
    # code of each sign; the code that would be negative zero; or none.
    specials: Literal["exponent", "last", "negative zero", "none"]
    carrier: ClassVar[str] = "float32"

    @property
    def _sign_bit(self) -> int:
        return 1 << (self.bits - 1)

    @property
    def _infinity_code(self) -> int:
        return self._sign_bit - (1 << self.mantissa)

    @property
    def _least_subnormal(self) -> float:
        return 2.0 ** (1 - self.bias - self.mantissa)

    def value_of(self, code: Any) -> Any:
        magnitude = code & (self._sign_bit - 1)
        rebiased = (magnitude << (_MANTISSA - self.mantissa)) + ((_BIAS - self.bias) << _MANTISSA)
        value = te.if_then_else(
            magnitude < 1 << self.mantissa,
            magnitude.astype("float32") * self._least_subnormal,
            te.reinterpret("float32", rebiased),
        )
        if self.specials == "exponent":
            special = te.if_then_else(magnitude == self._infinity_code, _INFINITY, _NAN)
            value = te.if_then_else(magnitude >= self._infinity_code, special, value)
        elif self.specials != "none":
            is_nan = (
                magnitude == self._sign_bit - 1
                if self.specials == "last"
                else code == self._sign_bit
            )
            value = te.if_then_else(is_nan, _NAN, value)
        sign = (code & self._sign_bit) << (32 - self.bits)
        return te.reinterpret("float32", te.reinterpret("int32", value) | sign)

    def code_of(self, value: Any) -> Any:
        magnitude, bits = te.abs(value), te.reinterpret("int32", value)
        rebiased = te.reinterpret("int32", magnitude) - ((_BIAS - self.bias) << _MANTISSA)
        code = te.if_then_else(
            magnitude < 2.0 ** (1 - self.bias),
            (magnitude / self._least_subnormal).astype("int32"),
            te.min(rebiased >> (_MANTISSA - self.mantissa), self._sign_bit - 1),
        )
        if self.specials == "exponent":
            code = te.if_then_else(te.isinf(value), self._infinity_code, code)
        code |= (bits >> (32 - self.bits)) & self._sign_bit
        if self.specials == "negative zero":
            return te.if_then_else(te.isnan(value), self._sign_bit, code)
        return code

    def cast(self, number: Any, saturates: bool, mode: RoundMode = "up") -> Any:
        """Rounds to the nearest value of the format, with ties to even."""
        # A float64 would be rounded twice on its way through float32.
        is_double = number.dtype == "float64"
        float_type, int_type = ("float64", "int64") if is_double else ("float32", "int32")
        mantissa_bits, bias = (52, 1023) if is_double else (_MANTISSA, _BIAS)
        x = number.astype(float_type)
        exponent = (te.reinterpret(int_type, te.abs(x)) >> mantissa_bits) - bias
        ulp_exponent = te.min(te.max(exponent, 1 - self.bias), 32) - self.mantissa
        up, down = (
            te.reinterpret(float_type, (bias + n) << mantissa_bits)
            for n in (-ulp_exponent, ulp_exponent)
        )
        value = (te.nearbyint(x * up) * down).astype("float32")
        if saturates or self.specials == "none":
            overflow = te.const(self.largest, "float32")
        else:
            overflow = _INFINITY if self.specials == "exponent" else _NAN
        value = te.if_then_else(te.abs(value) > self.largest, te.copysign(overflow, value), value)
        if self.specials == "none":
            return te.if_then_else(te.isnan(value), 0.0, value)
        return (
            te.if_then_else(value == 0, 0.0, value) if self.specials == "negative zero" else value
        )


@dataclass(frozen=True)
class PowerOfTwo:
    """E8M0, which is only the exponent of a float32. Code 0 is 2**-127, and code 255 is NaN."""

    name: str
    bits: ClassVar[int] = 8
    carrier: ClassVar[str] = "float32"
    # Half of one step of the exponent field, and also the bits of 2**-127.
    _HALF: ClassVar[int] = 1 << (_MANTISSA - 1)

    def value_of(self, code: Any) -> Any:
        power = te.reinterpret("float32", te.max(code << _MANTISSA, self._HALF))
        return te.if_then_else(code == 255, _NAN, power)

    def code_of(self, value: Any) -> Any:
        return (te.reinterpret("int32", value) >> _MANTISSA) & 255

    def cast(self, number: Any, saturates: bool, mode: RoundMode = "up") -> Any:
        x = number.astype("float32")
        bits = te.reinterpret("int32", te.abs(x))
        added = {"up": 2 * self._HALF - 1, "nearest": self._HALF, "down": 0}[mode]
        # 2**-127 is subnormal, so only half as many bit patterns lie between it and 2**-126 as
        # between other powers. They are stretched to a whole step.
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
# Keyed by the names of the NumPy dtypes from `ml_dtypes`.
FORMATS = {entry.name: entry for entry in _ALL}
