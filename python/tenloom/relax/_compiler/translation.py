"""Says which bindings are formulas, and states those in `te`."""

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
    """All that is no tuple, in order."""
    if isinstance(value, tuple):
        return [leaf for item in value for leaf in flattened(item)]
    return [value]


def nested(ty: Type, take: Callable[[Any], Any]) -> Any:
    """A tuple for each of the type's, and what `take` gives for each other part."""
    if isinstance(ty, TupleType):
        return tuple(nested(field, take) for field in ty.fields)
    return take(ty)


def is_plumbing(value: Any) -> bool:
    """Whether it only names, packs or unpacks values."""
    if isinstance(value, Tuple):
        return all(map(is_plumbing, value.fields))
    if is_call_of(value, "shape_of"):
        return value.ty.values is not None
    return isinstance(value, Var | Constant | PrimValue | ShapeExpr | TupleGetItem)


def is_sure_cast(binding: Binding) -> bool:
    """Whether it has nothing to check, and so no size to bind."""
    return not isinstance(binding, MatchCast) or binding.ty.is_base_of(binding.value.ty)


def _has_only_tensors(ty: Type) -> bool:
    leaves = list(_types.leaves(ty))
    return (
        bool(leaves) and _types.is_complete(ty) and all(isinstance(x, TensorType) for x in leaves)
    )


class Formulas:
    """Tells what can join a graph."""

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
        if is_call_of(value, "call_tir", "call_tir_with_grad"):
            return self._includes_kernel(value)
        if isinstance(value.op, GlobalVar):
            return self._includes_function(value)
        operator = operator_of(value)
        return operator is not None and operator.formula is not None

    def _includes_kernel(self, call: Call) -> bool:
        kernel, args, *more = call.args
        outputs = list(_types.leaves(call.ty))
        if kernel not in self._module or not outputs or not all(is_complete(x) for x in more):
            return False
        scalars = [PrimType(n) for shape in more for n in shape.ty.values]
        types = [*args.ty.fields, *outputs, *scalars]
        return kernels.can_inline(self._module[kernel], args.ty.fields, len(outputs), types)

    def _includes_all(self, sequence: SeqExpr) -> bool:
        return is_plumbing(sequence.body) and all(
            is_sure_cast(b)
            and is_complete(b.var)
            and (is_plumbing(b.value) or self.includes(b.value))
            for b in sequence._bindings
        )

    def _includes_function(self, call: Call) -> bool:
        """One that calls itself is not, nor one whose arguments or result need a check."""
        name = call.op.name_hint
        callee = self._module._functions.get(name)
        if not isinstance(callee, Function) or not _has_only_tensors(call.ty):
            return False
        if name not in self._functions:
            self._functions[name] = False
            is_sure = callee.ret_ty.is_base_of(callee.body.ty) and all(
                map(is_complete, callee.params)
            )
            self._functions[name] = is_sure and self._includes_all(callee.body)
        params, args = TupleType(callee.ty.params), TupleType(arg.ty for arg in call.args)
        sizes = _types.matched([params], [args])
        is_bound = all(var in sizes for var in _types.used_by([params]))
        return (
            self._functions[name]
            and is_bound
            and _types.substituted(params, sizes).is_base_of(args)
        )


def is_complete(expr: Any) -> bool:
    return _types.is_complete(expr.ty)


class Translator:
    """In `values` a tensor is one of `te`, a shape a list, and a scalar an expression."""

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
        """The value of a shape or a scalar whose type tells it."""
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
                return self._choice(expr)
            case Call() if not is_call_of(expr, "shape_of"):
                return self._call(expr, list(map(self.value, expr.args[_has_callee(expr) :])))
        return self.known(expr.ty)

    def _sequence(self, sequence: SeqExpr) -> Any:
        self.bind(sequence._bindings)
        return self.value(sequence.body)

    def _choice(self, choice: If) -> Any:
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
        return nested(choice.ty, lambda ty: self._shaped(next(results), ty))

    def _shaped(self, tensor: te.Tensor, ty: Any) -> Any:
        """With the extents of its type, which are equal to its own and may be simpler."""
        if ty.extents is None or all(isinstance(n, tirx.IntImm) for n in tensor.shape):
            return tensor
        extents = list(map(self.size, ty.extents))
        is_same = all(map(_core.same, extents, map(as_size, tensor.shape)))
        return tensor if is_same else te.compute(list(map(plain, extents)), tensor, tensor.op.name)

    def _call(self, call: Call, args: list[Any]) -> Any:
        if isinstance(call.op, GlobalVar):
            return self._function(self._module[call.op], args)
        if _has_callee(call):
            outputs = [
                (list(map(self.size, ty.extents)), ty.dtype)  # type: ignore[attr-defined]
                for ty in _types.leaves(call.ty)
            ]
            scalars = [n for shape in args[1:] for n in shape]
            results = iter(kernels.inlined(self._module[call.args[0]], args[0], outputs, scalars))
            return nested(call.ty, lambda ty: next(results))
        operator: Any = operator_of(call)
        parts = iter(flattened(operator.applied(args, call.attrs)))
        return nested(
            call.ty,
            lambda ty: self._shaped(next(parts), ty) if isinstance(ty, TensorType) else next(parts),
        )

    def _function(self, callee: Function, args: list[Any]) -> Any:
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


def _has_callee(call: Call) -> bool:
    return is_call_of(call, "call_tir", "call_tir_with_grad")
