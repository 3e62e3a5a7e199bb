"""GGUF's types of quantized weights. Each stores a row as blocks of bytes, and is one formula.

`byte(n)` and `half(n)` read a block's byte at `n` and the float16 that starts there, and `i` is an
element's place in its block. The compiler finds the integers and the scales in each formula.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tenloom import te

Reader = Callable[[Any], Any]


def _bits(byte: Any, first: Any, count: int) -> Any:
    return (byte.astype("int32") >> first) & (2**count - 1)


def _real(integer: Any) -> Any:
    return integer.astype("float32")


def _nibble(byte: Reader, start: int, i: Any) -> Any:
    """Element `i` of 32, in 16 bytes from `start`: all the low nibbles, then all the high ones."""
    return _bits(byte(start + i % 16), i // 16 * 4, 4)


def _five_bits(byte: Reader, start: int, i: Any) -> Any:
    """Element `i` of 32. Four bytes from `start` hold the top bits, and the nibbles follow."""
    return _nibble(byte, start + 4, i) + 16 * _bits(byte(start + i // 8), i % 8, 1)


def _q8_0(byte: Reader, half: Reader, i: Any) -> Any:
    return half(0) * _real(byte(2 + i).astype("int8"))


def _q4_0(byte: Reader, half: Reader, i: Any) -> Any:
    return half(0) * _real(_nibble(byte, 2, i) - 8)


def _q4_1(byte: Reader, half: Reader, i: Any) -> Any:
    return half(0) * _real(_nibble(byte, 4, i)) + half(2)


def _q5_0(byte: Reader, half: Reader, i: Any) -> Any:
    return half(0) * _real(_five_bits(byte, 2, i) - 16)


def _q5_1(byte: Reader, half: Reader, i: Any) -> Any:
    return half(0) * _real(_five_bits(byte, 4, i)) + half(2)


def _six_bit_scale(byte: Reader, j: Any, which: int) -> Any:
    """The scale (`which` is 0) or the minimum (1) of group `j`, packed in bytes 4 to 15.

    Each of the first four groups has the low six bits of a byte. Each of the last four has a nibble
    of bytes 12 to 15, under the two top bits of the byte of group `j - 4`.
    """
    shared = byte(4 + 4 * which + j % 4)
    of_last_four = _bits(byte(12 + j % 4), 4 * which, 4) + 16 * _bits(shared, 6, 2)
    return te.if_then_else(j < 4, _bits(shared, 0, 6), of_last_four).astype("uint8")


def _k_nibble(byte: Reader, start: int, i: Any) -> Any:
    """Element `i` of 256. Each 32 bytes hold 64 elements: the low nibbles, then the high ones."""
    return _bits(byte(start + i // 64 * 32 + i % 32), i // 32 % 2 * 4, 4)


def _q4_k(byte: Reader, half: Reader, i: Any, scale: Any, minimum: Any) -> Any:
    return half(0) * _real(scale) * _real(_k_nibble(byte, 16, i)) - half(2) * _real(minimum)


def _q5_k(byte: Reader, half: Reader, i: Any, scale: Any, minimum: Any) -> Any:
    integer = _k_nibble(byte, 48, i) + 16 * _bits(byte(16 + i % 32), i // 32, 1)
    return half(0) * _real(scale) * _real(integer) - half(2) * _real(minimum)


def _q6_k(byte: Reader, half: Reader, i: Any, scale: Any) -> Any:
    low = _bits(byte(i // 128 * 64 + i % 64), i // 64 % 2 * 4, 4)
    high = _bits(byte(128 + i // 128 * 32 + i % 32), i // 32 % 4 * 2, 2)
    return half(208) * _real(scale) * _real(low + 16 * high - 32)


@dataclass(frozen=True)
class BlockType:
    elements: int
    bytes: int
    value: Callable[..., Any]
    # A block may be divided into groups of this many elements. Each of `group_scales` reads a small
    # integer of a group, such as its scale, which `value` takes as a further argument.
    group: int = 1
    group_scales: tuple[Callable[[Reader, Any], Any], ...] = ()

    def decoded(self, stored: te.Tensor) -> Any:
        """The float32 matrix that `stored` encodes. `stored` has the bytes of each row."""
        rows, blocks = stored.shape[0], stored.shape[1] // self.bytes

        def bytes_of(row: Any, block: Any) -> Reader:
            return lambda n: stored[row, block * self.bytes + n]

        # Scales are decoded in stages of their own, so that this is done once, when weights load.
        def halves(n: int) -> Any:
            def half(row: Any, block: Any) -> Any:
                low, high = (bytes_of(row, block)(n + d).astype("int32") for d in (0, 1))
                return te.reinterpret("float16", (low + 256 * high).astype("uint16"))

            return te.compute((rows, blocks), half, "scales")

        groups = self.elements // self.group
        integers = [
            te.compute(
                (rows, blocks * groups),
                lambda row, j, read=read: read(bytes_of(row, j // groups), j % groups),
                "group_scales",
            )
            for read in self.group_scales
        ]

        def element(row: Any, k: Any) -> Any:
            block = k // self.elements
            return self.value(
                bytes_of(row, block),
                lambda n: _real(halves(n)[row, block]),
                k % self.elements,
                *(x[row, k // self.group] for x in integers),
            )

        return te.compute((rows, blocks * self.elements), element, "weights")


_K_SCALES = (
    lambda byte, j: _six_bit_scale(byte, j, 0),
    lambda byte, j: _six_bit_scale(byte, j, 1),
)

BLOCK_TYPES = {
    "Q8_0": BlockType(32, 34, _q8_0),
    "Q4_0": BlockType(32, 18, _q4_0),
    "Q4_1": BlockType(32, 20, _q4_1),
    "Q5_0": BlockType(32, 22, _q5_0),
    "Q5_1": BlockType(32, 24, _q5_1),
    "Q4_K": BlockType(256, 144, _q4_k, 32, _K_SCALES),
    "Q5_K": BlockType(256, 176, _q5_k, 32, _K_SCALES),
    "Q6_K": BlockType(256, 210, _q6_k, 16, (lambda byte, j: byte(192 + j).astype("int8"),)),
}
