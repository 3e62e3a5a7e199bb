"""Rewrites that several passes share."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tenloom import error, runtime, tirx
from tenloom.relax import _types, _walk
from tenloom.relax._inference import is_impure
from tenloom.relax._sizes import Sizes, as_size, plain, simplified
from tenloom.relax.block_builder import BlockBuilder
from tenloom.relax.expr import (
    Binding,
    BindingBlock,
    DataflowBlock,
    DataflowVar,
    Expr,
    Function,
    MatchCast,
    PrimValue,
    SeqExpr,
    ShapeExpr,
    Tuple,
    Var,
    const,
)
from tenloom.relax.expr_functor import PyExprMutator
from tenloom.relax.op._table import is_call_of
from tenloom.relax.type import PrimType, ShapeType, TupleType, Type
from tenloom.tirx.expr import variable_in


class Copier(PyExprMutator):
    """Copies an expression with fresh variables, substituting `values` and `sizes` in it."""

    def __init__(
        self,
        values: Mapping[Var, Any] | None = None,
        sizes: Sizes | None = None,
        builder: BlockBuilder | None = None,
    ) -> None:
        self.builder_ = builder or BlockBuilder()
        self._remapped, self._sizes = dict(values or {}), sizes or Sizes()

    def _visit_type(self, ty: Type) -> Type:
        return _types.substituted(super()._visit_type(ty), self._sizes)

    def visit_var_def(self, var: Var) -> Var:
        kind = DataflowVar if isinstance(var, DataflowVar) else Var
        return kind(var.name, var.ty and self._visit_type(var.ty))

    def visit_shape_expr_(self, op: ShapeExpr) -> Any:
        return ShapeExpr(simplified(self._sizes.substituted(n)) for n in op.values)

    def visit_prim_value_(self, op: PrimValue) -> Any:
        return PrimValue(self._sizes.substituted(op.value))

    def visit_var_binding_(self, binding: Any) -> None:
        if isinstance(binding.value, Function):  # A recursive function refers to its own variable.
            var = self._remapped[binding.var] = self.visit_var_def(binding.var)
            self.builder_.emit_normalized(type(binding)(var, self.visit_expr(binding.value)))
        else:
            super().visit_var_binding_(binding)


def emit_body(builder: BlockBuilder, callee: Function, args: Sequence[Any]) -> Any:
    """Inlines a call: emits the bindings of `callee` in the open block, and gives its result.

    A `match_cast` checks each parameter's type and the result's, unless it is already proven.
    """
    sizes = _types.matched(callee.ty.params, [arg.ty for arg in args])
    for var in _walk.bound_sizes(callee):
        if var not in sizes:
            sizes[var] = tirx.Var(var.name, "int64" if var.dtype == "index" else var.dtype)

    class Inliner(Copier):
        def visit_var_def(self, var: Var) -> Var:
            is_local = self.builder_.current_block_is_dataflow() and var in local_vars
            return builder._variable(var.name, var.ty) if is_local else super().visit_var_def(var)

    local_vars = {binding.var for binding in callee.body._bindings}
    copier = Inliner({}, sizes, builder)

    def checked(value: Any, ty: Type) -> Any:
        wanted = copier._visit_type(ty)
        return value if wanted.is_base_of(value.ty) else builder.match_cast(value, wanted)

    for param, arg in zip(callee.params, args, strict=True):
        copier.set_var_remap(param, checked(arg, param.ty))
    is_in_dataflow = builder.current_block_is_dataflow()
    for block in callee.body.blocks:
        if not is_in_dataflow:
            builder._next_block(isinstance(block, DataflowBlock))
            local_vars = {b.var for b in block.bindings if isinstance(b.var, DataflowVar)}
        for binding in block.bindings:
            copier.visit_binding(binding)
    if not is_in_dataflow:
        builder._next_block(False)
    return checked(copier.visit_expr(callee.body.body), callee.ret_ty)


def _find_one(user: str, key: Any, candidates: Sequence[Any]) -> Any:
    """The one candidate that `key` names or is. `user` is the function that an error names."""
    found = [x for x in candidates if (x.name == key if isinstance(key, str) else x.same_as(key))]
    if len(found) != 1:
        names = ", ".join(x.name for x in candidates)
        raise error.ValueError(f"{user}: {key!r} must be exactly one of ({names})")
    return found[0]


def _as_argument(value: Any, ty: Type) -> Any:
    if isinstance(value, Expr):
        return value
    if (
        isinstance(ty, TupleType)
        and isinstance(value, list | tuple)
        and len(value) == len(ty.fields)
    ):
        return Tuple(map(_as_argument, value, ty.fields))
    if isinstance(ty, ShapeType):
        return ShapeExpr(value)
    if isinstance(ty, PrimType):
        return PrimValue(tirx.const(value, ty.dtype))
    is_array = hasattr(value, "__dlpack__")
    return const(runtime.tensor(value)) if is_array else const(value, getattr(ty, "dtype", None))


def bind_params(function: Function, given: Mapping[Any, Any]) -> Function:
    values: dict[Var, Any] = {}
    for key, value in given.items():
        if (param := _find_one("bind_params", key, function.params)) in values:
            raise error.ValueError(f"bind_params: {param.name!r} is given twice")
        values[param] = _as_argument(value, param.ty)
    sizes = _types.matched([p.ty for p in values], [x.ty for x in values.values()])
    for param, value in values.items():
        if _types.are_disjoint(_types.substituted(param.ty, sizes), value.ty):
            raise error.ValueError(f"bind_params: {param.name!r} is {param.ty!r}, not {value.ty!r}")
    rest = function._with(params=[p for p in function.params if p not in values])
    if (count := function.attrs.get("num_input")) is not None:
        rest = rest.with_attr("num_input", sum(p not in values for p in function.params[:count]))
    if (stored := function.attrs.get("params")) is not None and values:
        weights = zip(function.params[-len(stored) :], stored, strict=True)
        kept = [x for param, x in weights if param not in values]
        rest = rest.with_attr("params", kept) if kept else rest.without_attr("params")
    return Copier(values, sizes).visit_expr(rest)  # type: ignore[no-any-return]


def bind_symbolic_vars(function: Function, given: Mapping[Any, Any]) -> Function:
    known, sizes = _walk.used_sizes(function), Sizes()
    for key, value in given.items():
        name_or_var = key if isinstance(key, str) else variable_in(key)
        var = _find_one("bind_symbolic_vars", name_or_var, known)
        if var in sizes:
            raise error.ValueError(f"bind_symbolic_vars: {var.name!r} is given twice")
        sizes[var] = plain(as_size(value))
    return Copier({}, sizes).visit_expr(function)  # type: ignore[no-any-return]


def _is_needed_if_unused(binding: Binding, used_sizes: Sizes) -> bool:
    """Whether a binding has an effect, writes in place, or binds one of `used_sizes`."""
    if isinstance(binding, MatchCast):
        return any(var in used_sizes for var in _types.definable_by([binding.ty]))
    writes_in_place = is_call_of(binding.value, "call_inplace_packed", "call_tir_inplace")
    return is_impure(binding) or writes_in_place


def with_blocks(sequence: SeqExpr, blocks: list[BindingBlock]) -> SeqExpr:
    """`sequence` with these blocks, less the empty ones. It keeps its result and its type."""
    result = SeqExpr([block for block in blocks if block.bindings], sequence.body)
    result.ty = sequence.ty
    return result


class _Pruner(PyExprMutator):
    def visit_seq_expr_(self, op: SeqExpr) -> Any:
        sequence = super().visit_seq_expr_(op)
        used, sizes = set(_walk.free_vars(sequence.body)), Sizes.of(_walk.used_sizes(sequence.body))
        blocks = []
        for block in reversed(sequence.blocks):
            kept = []
            for binding in reversed(block.bindings):
                if binding.var in used or _is_needed_if_unused(binding, sizes):
                    kept.append(binding)
                    used.update(_walk.free_vars(binding))
                    sizes = Sizes.of([*sizes, *_walk.used_sizes(binding)])
            blocks.append(type(block)(kept[::-1]))
        return with_blocks(sequence, blocks[::-1])


def remove_all_unused(func: Any) -> Any:
    """Gives `func` without the pure bindings whose variables nothing uses."""
    return _Pruner().visit_expr(func)
