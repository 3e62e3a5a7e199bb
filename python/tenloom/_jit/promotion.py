"""The dtypes that NumPy gives its results. `for_torch` and `for_jax` say where theirs differ."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tenloom._jit.reads import Read
from tenloom.runtime import DataType

BOOL, INT32, INT64, UINT64, FLOAT32, FLOAT64 = map(
    DataType, ["bool", "int32", "int64", "uint64", "float32", "float64"]
)


def kind_of(dtype: DataType) -> int:
    """Bools are below integers, which are below floats."""
    return 2 if dtype._is_float else int(dtype._is_integer)


def is_unsigned(dtype: DataType) -> bool:
    return dtype.startswith("uint")


def is_half(dtype: DataType) -> bool:
    return dtype._is_float and dtype.bits == 16


@dataclass(frozen=True)
class Promotion:
    # What Python's numbers become where no array decides.
    default_int: DataType = INT64
    default_float: DataType = FLOAT64

    # Whether `uint8 + 300` wraps, or is an error.
    wraps_numbers: ClassVar[bool] = False
    # Whether a scalar of NumPy's keeps its dtype, or counts as one of Python's numbers.
    types_numpy_scalars: ClassVar[bool] = True
    # Whether an array of rank 0 yields to the others of its kind.
    demotes_rank_zero: ClassVar[bool] = False
    # Whether `ints * 0.5` still yields to other floats, as 0.5 does.
    has_weak_arrays: ClassVar[bool] = False
    # Whether `a += 1` changes the array.
    updates_in_place: ClassVar[bool] = True

    def join(self, a: DataType, b: DataType) -> DataType:
        """For an operator on two arrays."""
        if "bfloat16" not in (a, b):
            return DataType(np.promote_types(a, b))
        other = b if a == "bfloat16" else a
        if other == "bfloat16" or other.bits <= 8:
            return DataType("bfloat16")
        return self.join(FLOAT32, other)

    def inexact(self, dtypes: Sequence[DataType]) -> DataType:
        """For a function such as `exp` or `atan2`, on arrays that hold no floats."""
        return max((self.join(d, DataType("float16")) for d in dtypes), key=lambda d: d.bits)

    def quotient(self, dtype: DataType) -> DataType:
        """For `/` and `mean`, on arrays that hold no floats."""
        return self.default_float

    def total(self, dtype: DataType) -> DataType:
        """For a sum or a product of integers or bools."""
        bits = max(dtype.bits, self.default_int.bits)
        return DataType(f"{'u' * is_unsigned(dtype)}int{bits}")

    def running_total(self, dtype: DataType) -> DataType:
        """As `total`, for `cumsum` and `cumprod`."""
        return self.total(dtype)

    def reads(self) -> tuple[Read, ...]:
        """Of the library's settings that this follows from, unless each call asks anew."""
        return ()
