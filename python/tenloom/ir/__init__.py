"""What all IR nodes have in common: making, comparing, hashing and saving them."""

from typing import Any

from tenloom import _spellings
from tenloom._node import Node
from tenloom.ir import transform
from tenloom.ir._reflection import (
    assert_structural_equal,
    load_json,
    save_json,
    structural_equal,
    structural_hash,
)
from tenloom.ir.attrs import AttrField, Attrs, DictAttrs, EnvFunc, make_node
from tenloom.ir.module import GlobalVar, IRModule
from tenloom.runtime import Array, Map
from tenloom.tirx._range import Range

__all__ = [
    "Array",
    "AttrField",
    "Attrs",
    "DictAttrs",
    "EnvFunc",
    "GlobalVar",
    "IRModule",
    "Map",
    "Node",
    "Range",
    "assert_structural_equal",
    "load_json",
    "make_node",
    "save_json",
    "structural_equal",
    "structural_hash",
    "transform",
]


def __getattr__(name: str) -> Any:
    return _spellings.old_name(__name__, name)
