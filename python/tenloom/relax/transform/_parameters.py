"""Passes that change a function's parameters."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tenloom import error
from tenloom.ir import IRModule
from tenloom.ir.transform import Pass
from tenloom.relax import _types, _walk
from tenloom.relax._inference import is_impure
from tenloom.relax._rewriting import Copier, with_blocks
from tenloom.relax._sizes import Sizes
from tenloom.relax.block_builder import BlockBuilder
from tenloom.relax.expr import Binding, DataflowBlock, Function, If, SeqExpr, Tuple, Var, VarBinding
from tenloom.relax.op._table import is_call_of
from tenloom.relax.transform._passes import on_functions, on_module
from tenloom.relax.transform._tidying import Scoper
from tenloom.relax.type import TupleType
from tenloom.tirx.expr import variable_in

__all__ = ["BindParams", "BindSymbolicVars", "BundleModelParams", "LiftTransformParams"]


def BindParams(func_name: str, params: Mapping[Any, Any]) -> Pass:
    """Turns parameters into constants. Each key of `params` is a parameter or its name.

    f(x, w): matmul(x, w)   ->   f(x): matmul(x, const(params["w"]))
    """
    return on_functions("BindParams", lambda function: function.bind_params(params), func_name)


def BindSymbolicVars(binding_map: Mapping[Any, Any], func_name: str | None = None) -> Pass:
    """Replaces symbolic sizes by values. Each key is a size variable or its name.

    f(x: Tensor((n, 2 * n)))   ->   f(x: Tensor((4, 8))),  for {"n": 4}
    """

    def is_used(key: Any, function: Function) -> bool:
        return any(
            var.name == key if isinstance(key, str) else var.same_as(variable_in(key))
            for var in _walk.used_sizes(function)
        )

    def transform(module: IRModule) -> IRModule:
        names = list(_walk.graph_functions(module)) if func_name is None else [func_name]
        for key in binding_map:
            if not any(is_used(key, module[name]) for name in names):
                raise error.ValueError(f"BindSymbolicVars: no function has the size {key!r}")
        for name in names:
            used = {key: x for key, x in binding_map.items() if is_used(key, module[name])}
            module[name] = module[name].bind_symbolic_vars(used)
        return module

    return on_module("BindSymbolicVars", transform)


def _bundled(function: Function, name: str) -> Function:
    count = function.attrs.get("num_input")
    if count is None:
        return function
    weights = function.params[count:]
    whole = Var(name, TupleType(weight.ty for weight in weights))
    items = DataflowBlock(VarBinding(weight, whole[d]) for d, weight in enumerate(weights))
    body = with_blocks(function.body, [items, *function.body.blocks])
    bundled = function._with(params=[*function.params[:count], whole], body=body)
    return Scoper().visit_expr(Copier().visit_expr(bundled))  # type: ignore[no-any-return]


def BundleModelParams(param_tuple_name: str | None = None) -> Pass:
    """Bundles the parameters after the first `num_input` into one tuple.

    f(x, w, b): ...   ->   f(x, model_params): w = model_params[0]; b = model_params[1]; ...
    """
    name = param_tuple_name or "model_params"
    return on_functions("BundleModelParams", lambda function: _bundled(function, name))


def _split(function: Function) -> tuple[Function, Function]:
    """Splits a function into one that computes from the weights alone, and one for the rest.

    The second takes the results of the first in place of the weights.
    """
    count = function.attrs["num_input"]
    weights = function.params[count:]
    known, sizes = set(weights), Sizes.of(_types.definable_by(w.ty for w in weights))
    lifted: list[Binding] = []
    for binding in function.body._bindings:
        used = _walk.free_vars(binding)
        stays = is_impure(binding) or isinstance(binding.value, Function | If)
        stays = stays or is_call_of(binding.value, "stop_lift_params")
        has_known_sizes = all(var in sizes for var in _walk.used_sizes(binding))
        is_from_weights = bool(used) and known.issuperset(used) and has_known_sizes
        if isinstance(binding, VarBinding) and is_from_weights and not stays:
            known.add(binding.var)
            lifted.append(binding)
    blocks = [type(b)(x for x in b.bindings if x.var not in known) for b in function.body.blocks]
    body = with_blocks(function.body, blocks)
    used_later = set(_walk.free_vars(body))
    results = [var for var in [*weights, *(b.var for b in lifted)] if var in used_later]
    params = [Var(var.name, var.ty) for var in results]
    rest = function._with(params=[*function.params[:count], *params], body=body)
    first = SeqExpr([DataflowBlock(lifted)], Tuple(results))
    preparing = BlockBuilder().normalize(Function(weights, first, attrs={"num_input": 0}))
    values = dict(zip(results, params, strict=True))
    return _bundled(preparing, "params"), _with_values(rest, values).without_attr("params")


def _with_values(function: Function, values: Mapping[Var, Var]) -> Function:
    return function._with(body=Copier(values).visit_expr(function.body))


def LiftTransformParams(shared_transform: Any = False) -> Pass:
    """Moves what depends only on the weights into a new function, `NAME_transform_params`.

    f(x, w): t = permute_dims(w)   ->   f_transform_params(params): (permute_dims(params[0]),)
             matmul(x, t)               f(x, t): matmul(x, t)
    """
    if shared_transform:
        raise error.NotImplementedError("LiftTransformParams: there is no shared_transform")

    def transform(module: IRModule) -> IRModule:
        for name, function in _walk.graph_functions(module).items():
            if "num_input" in function.attrs and "global_symbol" in function.attrs:
                preparing, module[name] = _split(function)
                lifted_name = f"{name}_transform_params"
                module[lifted_name] = preparing.with_attr("global_symbol", lifted_name)
        return module

    return on_module("LiftTransformParams", transform)
