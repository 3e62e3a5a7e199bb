"""Converts lists, numbers and arrays from files to the dtype of a model's input."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tenloom import error
from tenloom.runtime import DataType


def as_array_of(dtype: DataType, values: Any, name: str) -> NDArray[Any]:
    """Converts `values` for the input `name`.

    Floats may be rounded, but any other change of a value is an error.
    """
    given = np.asarray(values)
    if dtype._is_integer and given.dtype.kind == "f" and isinstance(values, list | tuple):
        # NumPy makes floats of a list that has integers on both sides of 2**63.
        with contextlib.suppress(OverflowError, ValueError):
            if ((exact := np.asarray(values, dtype)) == given).all():
                return exact
    if given.dtype == np.dtype(dtype):
        return given
    if not np.can_cast(given.dtype, "float64", "same_kind"):
        raise error.TypeError(f"the input {name!r} takes {dtype}, not {given.dtype}")
    with np.errstate(all="ignore"):
        result = given.astype(dtype)
        is_lost = np.isinf(result) != np.isinf(given) if dtype._is_float else result != given
    if is_lost.any():
        raise error.ValueError(f"the input {name!r} takes {dtype}, but has {given[is_lost][0]}")
    return result
