"""Calls intrinsics by name, and keeps the lowering rules of those that a program defines.

A rule is applied as its call is built. Tenloom's own intrinsics need none, and ignore any.
"""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from tenloom import error, tirx
from tenloom.tirx._operands import as_exprs
from tenloom.tirx.expr import Op

_rules: dict[str, dict[str, Callable[[Any], Any]]] = {}


def register_intrin_rule(target: str, intrin: str, f: Any = None, override: bool = False) -> Any:
    if f is None:
        return lambda rule: register_intrin_rule(target, intrin, rule)
    _rules.setdefault(Op.get(intrin), {})[target] = f
    return f


def register_intrin_lowering(op_name: str, target: str, *, f: Any = None, level: int = 10) -> Any:
    return register_intrin_rule(target, op_name, f)


def register_op_attr(op_name: str, attr_key: str, value: Any = None, level: int = 10) -> Any:
    """Accepts any attribute of an operator, and ignores it."""
    return (lambda given: given) if value is None else value


def call_intrin(dtype: Any, func_name: str, *args: Any, span: Any = None) -> Any:
    op = Op.get(func_name)
    if op == "tvm_storage_sync":
        return tirx.tvm_storage_sync(*args)
    if op in ("call_extern", "call_pure_extern"):
        return tirx.call_extern(dtype, *args)
    if op == "tvm_call_packed":
        return tirx.call_packed(*args, dtype=dtype)
    if op in tirx.op.__all__:
        return getattr(tirx.op, op)(*args).astype(dtype)
    rules = _rules.get(op)
    if not rules:
        raise error.ValueError(
            f"there is no intrinsic {func_name!r}: register its rule before it is called"
        )
    rule = rules.get("llvm") or rules.get("default") or next(iter(rules.values()))
    call = SimpleNamespace(dtype=dtype, op=op, name=str(op), args=as_exprs(*args))
    result = rule(call)
    if result is call:
        raise error.ValueError(f"the rule of {func_name!r} does not handle {dtype}")
    return result
