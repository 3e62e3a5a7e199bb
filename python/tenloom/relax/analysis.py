"""Analyses of expressions, types and modules."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tenloom import _spellings, error, tirx
from tenloom.ir import GlobalVar, IRModule
from tenloom.relax import _types, _walk
from tenloom.relax._inference import is_impure
from tenloom.relax._rewriting import remove_all_unused
from tenloom.relax._sizes import Sizes
from tenloom.relax.expr import (
    Binding,
    Call,
    DataflowBlock,
    DataflowVar,
    Function,
    If,
    SeqExpr,
    TupleGetItem,
    Var,
)
from tenloom.relax.type import Type

__all__ = [
    "all_global_vars",
    "all_vars",
    "bound_vars",
    "check_well_formed",
    "computable_at_compile_time",
    "contains_impure_call",
    "definable_tir_vars_in_type",
    "defined_symbolic_vars",
    "detect_recursion",
    "free_symbolic_vars",
    "free_vars",
    "get_var2val",
    "name_to_binding",
    "post_order_visit",
    "remove_all_unused",
    "tir_vars_in_type",
    "type_lca",
    "udchain",
    "used_vars",
    "well_formed",
]


def post_order_visit(expr: Any, fvisit: Callable[[Any], object]) -> None:
    for node in _walk.walk(expr):
        if not isinstance(node, Binding):
            fvisit(node)


def bound_vars(expr: Any) -> list[Var]:
    return _walk.bound_vars(expr)


def free_vars(expr: Any) -> list[Var]:
    return _walk.free_vars(expr)


def used_vars(expr: Any) -> list[Var]:
    return _walk.used_vars(expr)


def all_vars(expr: Any) -> list[Var]:
    return [*bound_vars(expr), *free_vars(expr)]


def all_global_vars(expr: Any) -> list[GlobalVar]:
    return list(dict.fromkeys(x for x in _walk.walk(expr) if isinstance(x, GlobalVar)))


def _bindings(expr: Any) -> list[Binding]:
    return [node for node in _walk.walk(expr) if isinstance(node, Binding)]


def get_var2val(func: Function) -> dict[Var, Any]:
    return {binding.var: binding.value for binding in _bindings(func)}


def name_to_binding(func: Function) -> dict[str, list[Binding]]:
    found: dict[str, list[Binding]] = {}
    for binding in _bindings(func):
        found.setdefault(binding.var.name, []).append(binding)
    return found


def udchain(dfb: DataflowBlock) -> dict[Var, list[Var]]:
    """For each variable, the variables whose bindings use it."""
    users: dict[Var, list[Var]] = {}
    for binding in dfb.bindings:
        for var in _walk.free_vars(binding):
            users.setdefault(var, []).append(binding.var)
        users.setdefault(binding.var, [])
    return users


def contains_impure_call(expr: Any, own_name: Any = None) -> bool:
    """Whether `expr` makes an impure call, other than of `own_name` or in a nested function."""
    if isinstance(expr, Call):
        return is_impure(expr) and not expr.op.same_as(own_name)
    parts = [x for x in _walk.children(expr) if not isinstance(x, Function)]
    return any(contains_impure_call(part, own_name) for part in parts)


def computable_at_compile_time(func: Function) -> list[Var]:
    """The weights (the parameters after the first `num_input`), and what depends only on them."""
    known = list(func.params[func.attrs.get("num_input", len(func.params)) :])
    sizes = Sizes.of(_types.definable_by(var.ty for var in known))
    for binding in func.body._bindings:
        is_fixed = all(var in sizes for var in _walk.used_sizes(binding))
        if is_fixed and not is_impure(binding) and set(known).issuperset(_walk.free_vars(binding)):
            known.append(binding.var)
    return known


def detect_recursion(mod: IRModule) -> list[list[GlobalVar]]:
    """The groups of mutually recursive functions. A function that calls itself is a group of
    one."""
    functions = _walk.graph_functions(mod)
    reach = {n: _walk.reachable(mod, _walk.callees(mod, f)) for n, f in functions.items()}
    groups: list[list[str]] = []
    for name in functions:
        group = [other for other in functions if other in reach[name] and name in reach[other]]
        if group and group not in groups:
            groups.append(group)
    return [list(map(mod.get_global_var, group)) for group in groups]


def defined_symbolic_vars(func: Function) -> list[tirx.Var]:
    return _walk.bound_sizes(func)


def free_symbolic_vars(func: Function) -> list[tirx.Var]:
    bound = Sizes.of(_walk.bound_sizes(func))
    return [var for var in _walk.used_sizes(func) if var not in bound]


def tir_vars_in_type(ty: Type) -> list[tirx.Var]:
    return _types.used_by([ty])


def definable_tir_vars_in_type(ty: Type) -> list[tirx.Var]:
    return _types.definable_by([ty])


def type_lca(lhs: Type, rhs: Type) -> Type:
    """The narrowest type that holds the values of both."""
    return _types.common_type(lhs, rhs)


class _Checker:
    def __init__(self, module: IRModule | None, needs_types: bool) -> None:
        self._module, self._needs_types = module, needs_types
        self._defined: set[Var] = set()

    def _define(self, var: Var, visible: set[Var]) -> None:
        _require(var not in self._defined, f"{var.name!r} is bound twice")
        _require(var.ty is not None or not self._needs_types, f"{var.name!r} has no type")
        self._defined.add(var)
        visible.add(var)

    def expr(self, expr: Any, visible: set[Var]) -> None:
        if isinstance(expr, Function):
            visible = set(visible)
            for param in expr.params:
                _require(not isinstance(param, DataflowVar), "a parameter is a DataflowVar")
                self._define(param, visible)
            may_have_effects = not expr.is_pure or expr.attrs.get("relax.force_pure")
            _require(may_have_effects or not is_impure(expr.body), "a pure function has effects")
        if isinstance(expr, SeqExpr):
            return self._sequence(expr, set(visible))
        if isinstance(expr, Var):
            _require(expr in visible, f"{expr.name!r} is used where it is not bound")
        if isinstance(expr, GlobalVar) and self._module is not None:
            _require(expr in self._module, f"the module has no function {expr.name_hint!r}")
        for child in _walk.children(expr):
            is_nested = isinstance(child, Call | If | TupleGetItem | Function)
            _require(not is_nested, "an operand is not bound to a variable: use Normalize")
            self.expr(child, visible)

    def _sequence(self, sequence: SeqExpr, visible: set[Var]) -> None:
        for block in sequence.blocks:
            is_dataflow = isinstance(block, DataflowBlock)
            for binding in block.bindings:
                var, value = binding.var, binding.value
                self.expr(value, visible | {var} if isinstance(value, Function) else visible)
                self._define(var, visible)
                is_plain = not (is_impure(value) or isinstance(value, If))
                _require(is_plain or not is_dataflow, "a dataflow block has an effect or an `if`")
                _require(
                    is_dataflow or not isinstance(var, DataflowVar),
                    f"{var.name!r} is a DataflowVar outside a dataflow block",
                )
            visible -= {b.var for b in block.bindings if isinstance(b.var, DataflowVar)}
        self.expr(sequence.body, visible)


def _require(holds: Any, fault: str) -> None:
    if not holds:
        raise error.ValueError(f"it is not well formed: {fault}")


def well_formed(obj: IRModule | Function, check_ty: bool = True, **older: bool) -> Any:
    """Gives True if `obj` is well formed, and otherwise raises a ValueError that names the
    fault."""
    module = obj if isinstance(obj, IRModule) else None
    checker = _Checker(module, older.get("check_struct_info", check_ty))
    for function in _walk.graph_functions(obj).values() if isinstance(obj, IRModule) else [obj]:
        checker.expr(function, set())
        for var in free_symbolic_vars(function):
            _require(False, f"the size {var.name!r} is not bound")
    return True


def check_well_formed(obj: IRModule | Function, check_ty: bool = True) -> bool:
    try:
        return bool(well_formed(obj, check_ty))
    except ValueError:
        return False


def __getattr__(name: str) -> Any:
    return _spellings.old_name(__name__, name)
