"""Lets the real `tvm_ffi.structural_equal` compare Tenloom's functions and modules."""

import collections
import importlib
from typing import Any

from tenloom.ir import IRModule, structural_equal, structural_hash

# One value of each structure that has been seen, by its structural hash.
_seen: dict[int, list[Any]] = collections.defaultdict(list)


def token_of(value: Any) -> Any:
    """An object of the real `tvm_ffi`. Two are equal just if their values are structurally
    equal."""
    key = structural_hash(value)
    alike = _seen[key]
    place = next((i for i, known in enumerate(alike) if structural_equal(known, value)), len(alike))
    if place == len(alike):
        alike.append(IRModule(value.functions) if isinstance(value, IRModule) else value)
    return importlib.import_module("tvm_ffi").Array([f"tenloom {key} {place}"])
