"""What all IR nodes have in common: comparing, hashing and saving them."""

from tenloom.ir.module import GlobalVar, IRModule
from tenloom.ir.node import (
    Node,
    Range,
    assert_structural_equal,
    load_json,
    save_json,
    structural_equal,
    structural_hash,
)

__all__ = [
    "GlobalVar",
    "IRModule",
    "Node",
    "Range",
    "assert_structural_equal",
    "load_json",
    "save_json",
    "structural_equal",
    "structural_hash",
]
