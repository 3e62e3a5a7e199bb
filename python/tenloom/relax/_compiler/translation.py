"""Decides which bindings can be written as `te` formulas, and translates them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tenloom import _core, te, tirx, topi
from tenloom.ir import GlobalVar, IRModule
from tenloom.relax import _types
from tenloom.relax._compiler import kernels
from tenloom.relax._sizes import Sizes, as_size, plain
from tenloom.relax.expr import (
    Binding,
    Call,
    Constant,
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
from tenloom.relax.op._table import is_call_of, operator_of
from tenloom.relax.type import PrimType, ShapeType, TensorType, TupleType, Type


def flattened(value: Any) -> list[Any]:
    """The leaves of nested tuples, in order."""
    if isinstance(value, tuple):
        return [leaf for item in value for leaf in flattened(item)]
    return [value]


def nested(ty: Type, take: Callable[[Any], Any]) -> Any:
    """Builds nested tuples with the structure of `ty`. `take` gives the value of each leaf type."""
    if isinstance(ty, TupleType):
        return tuple(nested(field, take) for field in ty.fields)
    return take(ty)


def is_trivial(value: Any) -> bool:
    """Whether an expression computes nothing: it only names, packs or unpacks known values."""
    if isinstance(value, Tuple):
        return all(map(is_trivial, value.fields))
    if is_call_of(value, "shape_of"):
        return value.ty.values is not None
    return isinstance(value, Var | Constant | PrimValue | ShapeExpr | TupleGetItem)


def needs_no_check(binding: Binding) -> bool:
    """False only for a `match_cast` that must check a type, and may bind sizes, at run time."""
    return not isinstance(binding, MatchCast) or binding.ty.is_base_of(binding.value.ty)


def _has_only_tensors(ty: Type) -> bool:
    leaves = list(_types.leaves(ty))
    return (
        bool(leaves) and _types.is_complete(ty) and all(isinstance(x, TensorType) for x in leaves)
    )


class Formulas:
    """Decides which expressions of a module can be part of a `te` graph."""

    def __init__(self, module: IRModule) -> None:
        self._module = module
        self._functions: dict[str, bool] = {}

    def includes(self, value: Any) -> bool:
        if isinstance(value, If):
            sides = value.true_branch, value.false_branch
            is_typed = _has_only_tensors(value.ty) and _types.is_complete(value.cond.ty)
            return is_typed and all(map(self._includes_all, sides))
        if not isinstance(value, Call):
            return False
        if _is_call_tir(value):
            return self._includes_kernel(value)
        if isinstance(value.op, GlobalVar):
            return self._includes_function(value)
        operator = operator_of(value)
        return operator is not None and operator.formula is not None

    def _includes_kernel(self, call: Call) -> bool:
        kernel, args, *tir_vars = call.args
        outputs = list(_types.leaves(call.ty))
        if kernel not in self._module or not outputs or not all(map(_has_complete_type, tir_vars)):
            return False
        scalars = [PrimType(n) for shape in tir_vars for n in shape.ty.values]
        types = [*args.ty.fields, *outputs, *scalars]
        return kernels.can_inline(self._module[kernel], args.ty.fields, len(outputs), types)

    def _includes_all(self, sequence: SeqExpr) -> bool:
        return is_trivial(sequence.body) and all(
            needs_no_check(b)
            and _has_complete_type(b.var)
            and (is_trivial(b.value) or self.includes(b.value))
            for b in sequence._bindings
        )

    def _includes_function(self, call: Call) -> bool:
        """Whether a call can be inlined.

        The callee must be all formulas and not recursive, and neither its arguments nor its result
        may need a check at run time.
        """
        name = call.op.name_hint
        callee = self._module._functions.get(name)
        if not isinstance(callee, Function) or not _has_only_tensors(call.ty):
            return False
        if name not in self._functions:
            self._functions[name] = False  # A recursive call finds this entry.
            is_result_proven = callee.ret_ty.is_base_of(callee.body.ty)
            is_typed = is_result_proven and all(map(_has_complete_type, callee.params))
            self._functions[name] = is_typed and self._includes_all(callee.body)
        params, args = TupleType(callee.ty.params), TupleType(arg.ty for arg in call.args)
        sizes = _types.matched([params], [args])
        is_bound = all(var in sizes for var in _types.used_by([params]))
        return (
            self._functions[name]
            and is_bound
            and _types.substituted(params, sizes).is_base_of(args)
        )


def _has_complete_type(expr: Any) -> bool:
    return _types.is_complete(expr.ty)


class Translator:
    """Translates bindings into `te`.

    In `values`, a tensor is a `te.Tensor`, a shape is a list of extents, and a scalar is a
    PrimExpr.
    """

    def __init__(
        self, module: IRModule, constant: Callable[[Constant], te.Tensor], sizes: Sizes
    ) -> None:
        self._module, self._constant, self._sizes = module, constant, sizes
        self.values: dict[Var, Any] = {}

    def bind(self, bindings: Sequence[Binding]) -> None:
        for binding in bindings:
            self.values[binding.var] = self.value(binding.value)

    def size(self, size: Any) -> Any:
        return as_size(self._sizes.evaluated(size))

    def known(self, ty: Any) -> Any:
        """The value of a shape or a scalar, which its type states."""
        if isinstance(ty, ShapeType):
            return list(map(self.size, ty.values or ()))
        return te.const(self._sizes.evaluated(ty.value), ty.dtype)

    def value(self, expr: Any) -> Any:
        match expr:
            case Var():
                return self.values[expr]
            case Constant() if expr.data.shape == ():
                number = te.const(expr.data.numpy().item(), expr.data.dtype)
                return te.compute((), lambda: number, "scalar")
            case Constant():
                return self._constant(expr)
            case Tuple():
                return tuple(map(self.value, expr.fields))
            case TupleGetItem():
                return self.value(expr.tuple_value)[expr.index]
            case If():
                return self._if(expr)
            case Call() if not is_call_of(expr, "shape_of"):
                # The first argument of a `call_tir` is the PrimFunc, which has no value.
                operands = expr.args[1:] if _is_call_tir(expr) else expr.args
                return self._call(expr, list(map(self.value, operands)))
        return self.known(expr.ty)

    def _sequence(self, sequence: SeqExpr) -> Any:
        self.bind(sequence._bindings)
        return self.value(sequence.body)

    def _if(self, choice: If) -> Any:
        test = self.value(choice.cond)
        if isinstance(test, te.Tensor):
            test = topi.reshape(test, [])()
        results = iter(
            te.cond(
                test.astype("bool"),
                lambda: tuple(flattened(self._sequence(choice.true_branch))),
                lambda: tuple(flattened(self._sequence(choice.false_branch))),
            )
        )
        return nested(choice.ty, lambda ty: self._with_extents_of(next(results), ty))

    def _with_extents_of(self, tensor: te.Tensor, ty: Any) -> Any:
        """The tensor with the extents of `ty`, which equal its own but may be simpler."""
        if ty.extents is None or all(isinstance(n, tirx.IntImm) for n in tensor.shape):
            return tensor
        extents = list(map(self.size, ty.extents))
        is_same = all(map(_core.same, extents, map(as_size, tensor.shape)))
        return tensor if is_same else te.compute(list(map(plain, extents)), tensor, tensor.op.name)

    def _call(self, call: Call, args: list[Any]) -> Any:
        if isinstance(call.op, GlobalVar):
            return self._function(self._module[call.op], args)
        if _is_call_tir(call):
            outputs = [
                (list(map(self.size, ty.extents)), ty.dtype)  # type: ignore[attr-defined]
                for ty in _types.leaves(call.ty)
            ]
            scalars = [n for shape in args[1:] for n in shape]
            results = iter(kernels.inlined(self._module[call.args[0]], args[0], outputs, scalars))
            return nested(call.ty, lambda ty: next(results))
        operator: Any = operator_of(call)
        parts = iter(flattened(operator.applied(args, call.attrs)))

        def next_result(ty: Type) -> Any:
            result = next(parts)
            return self._with_extents_of(result, ty) if isinstance(ty, TensorType) else result

        return nested(call.ty, next_result)

    def _function(self, callee: Function, args: list[Any]) -> Any:
        """Inlines a call: binds the callee's sizes from `args`, and translates its body."""
        sizes = Sizes()
        types = _types.leaves(TupleType(callee.ty.params))
        for ty, value in zip(types, flattened(tuple(args)), strict=True):
            given = value.shape if isinstance(value, te.Tensor) else value
            given = given if isinstance(given, list | tuple) else [given]
            for pair in zip(_types.own_sizes(ty) or (), given, strict=False):
                sizes.bind(*pair)
        inner = Translator(self._module, self._constant, sizes)
        inner.values = dict(zip(callee.params, args, strict=True))
        return inner._sequence(callee.body)


def _is_call_tir(call: Call) -> bool:
    return is_call_of(call, "call_tir", "call_tir_with_grad")
