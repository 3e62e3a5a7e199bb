"""Traverses expressions, to find the variables, sizes and functions that they use and bind."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from tenloom import error, tirx
from tenloom.ir import GlobalVar, IRModule
from tenloom.relax import _types
from tenloom.relax._sizes import variables_in
from tenloom.relax.expr import (
    Binding,
    Call,
    ExternFunc,
    Function,
    If,
    MatchCast,
    PrimValue,
    SeqExpr,
    ShapeExpr,
    Tuple,
    TupleGetItem,
    Var,
)
from tenloom.relax.type import TensorType, Type


def _shape_vars(types: Iterable[Type]) -> list[Var]:
    tensors = [leaf for ty in types for leaf in _types.leaves(ty) if isinstance(leaf, TensorType)]
    return [tensor.shape_var for tensor in tensors if tensor.shape_var is not None]


def children(node: Any) -> list[Any]:
    """A node's operands, in order of evaluation. The variable that a binding defines is not one."""
    match node:
        case Call():
            return [node.op, *node.args, *_shape_vars(node.ty_args)]
        case Tuple():
            return list(node.fields)
        case TupleGetItem():
            return [node.tuple_value]
        case MatchCast():
            return [node.value, *_shape_vars([node.ty])]
        case Binding():
            return [node.value]
        case SeqExpr():
            return [*node._bindings, node.body]
        case If():
            return [node.cond, node.true_branch, node.false_branch]
        case Function():
            return [node.body]
    return []


def walk(*roots: Any) -> Iterator[Any]:
    """Yields the expressions and bindings under `roots`, in post-order."""
    for root in roots:
        for child in children(root):
            yield from walk(child)
        yield root


def used_vars(*roots: Any) -> list[Var]:
    return list(dict.fromkeys(node for node in walk(*roots) if isinstance(node, Var)))


def bound_vars(*roots: Any) -> list[Var]:
    params = [p for node in walk(*roots) if isinstance(node, Function) for p in node.params]
    return [*params, *(node.var for node in walk(*roots) if isinstance(node, Binding))]


def free_vars(*roots: Any) -> list[Var]:
    bound = set(bound_vars(*roots))
    return [var for var in used_vars(*roots) if var not in bound]


def used_sizes(*roots: Any) -> list[tirx.Var]:
    """The size variables in the scalars, shapes and types under `roots`."""
    types: list[Type] = []
    for node in walk(*roots):
        if isinstance(node, Var | ShapeExpr | PrimValue | MatchCast | Call) and node.ty is not None:
            types.append(node.ty)
        types += node.ty_args if isinstance(node, Call) else ()
        types += [*node.ty.params, node.ret_ty] if isinstance(node, Function) else ()
    return variables_in(_types.sizes_in(types))


def bound_sizes(*roots: Any) -> list[tirx.Var]:
    """The size variables that a parameter or a `match_cast` under `roots` can bind."""
    nodes = list(walk(*roots))
    params = [ty for node in nodes if isinstance(node, Function) for ty in node.ty.params]
    return _types.definable_by([*params, *(n.ty for n in nodes if isinstance(n, MatchCast))])


def callees(module: IRModule, *roots: Any) -> list[str]:
    """The names of the module's functions that are mentioned under `roots`."""
    names = [
        node.name_hint if isinstance(node, GlobalVar) else node.global_symbol
        for node in walk(*roots)
        if isinstance(node, GlobalVar | ExternFunc)
    ]
    return [name for name in dict.fromkeys(names) if name in module]


def _called_by_kernel(function: tirx.PrimFunc) -> list[str]:
    names = []

    def note(node: Any) -> None:
        if isinstance(node, tirx.Call) and node.op == "call_function":
            names.append(node.args[0]._field("value"))

    tirx.stmt_functor.post_order_visit(function.body, note)
    return names


def reachable(module: IRModule, roots: Iterable[str]) -> list[str]:
    """The names in `roots`, and those of all the functions that they call, directly or not."""
    names = list(dict.fromkeys(roots))
    for name in names:
        function = module[name]
        is_graph = isinstance(function, Function)
        found = callees(module, function) if is_graph else _called_by_kernel(function)
        names += [other for other in dict.fromkeys(found) if other not in names and other in module]
    return names


def graph_functions(module: IRModule) -> dict[str, Function]:
    """The module's functions of Relax, as opposed to its PrimFuncs, by name."""
    return {name: f for name, f in module._functions.items() if isinstance(f, Function)}


def graph_function(user: str, module: IRModule, name: str) -> Function:
    """The function of Relax that has this name. `user` is the caller that an error names."""
    function = module[name]
    if not isinstance(function, Function):
        raise error.TypeError(f"{user}: {name!r} is a PrimFunc, and no function of Relax")
    return function
