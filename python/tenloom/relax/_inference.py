"""Infers the type of a call. For an operator, it applies the formula to placeholders."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

from tenloom import _core, error, te, tirx
from tenloom.ir import GlobalVar
from tenloom.relax import _types
from tenloom.relax._sizes import Sizes, are_equal, as_size, plain, simplified, variables_in
from tenloom.relax._walk import children
from tenloom.relax.expr import Binding, Call, If, SeqExpr, Var
from tenloom.relax.op._calls import declared_type
from tenloom.relax.op._table import Operator, operator_of
from tenloom.relax.type import AnyType, FuncType, PrimType, ShapeType, TensorType, TupleType, Type

# An unknown rank or dtype is tried as each of these. The result keeps only what all the trials that
# succeed agree on.
_RANKS = range(6)
_DTYPES = "float32", "float64", "int64", "int32", "bool"

# For each kind of operand: the class of its type, the class of its leaves, and its name in errors.
_KINDS: dict[str, tuple[Any, Any, str]] = {
    "Tensor": (TensorType, TensorType, "a tensor"),
    "Tensors": (TupleType, TensorType, "a tuple of tensors"),
    "Shape": (ShapeType, ShapeType, "a shape"),
    "Scalar": (PrimType, PrimType, "a scalar"),
    "Scalars": (TupleType, PrimType, "a tuple of scalars"),
    "TensorOrScalar": (TensorType | PrimType, TensorType | PrimType, "a tensor or a scalar"),
}


class _Trial:
    """One guess at the ranks and dtypes that are unknown. Unknown sizes are new variables."""

    def __init__(self, rank: int, dtype: str) -> None:
        self._rank, self._dtype = rank, dtype
        self.guessed = Sizes()

    def _variable(self, dtype: str = "int64") -> tirx.Var:
        var = tirx.Var("unknown", dtype)
        self.guessed[var] = var
        return var

    def placeholder(self, ty: Any) -> Any:
        if isinstance(ty, TupleType):
            return tuple(map(self.placeholder, ty.fields))
        if isinstance(ty, PrimType):
            return self._variable(ty.dtype) if ty.value is None else ty.value
        extents = ty.extents
        if extents is None:
            extents = [self._variable() for _ in range(self._rank if ty.ndim < 0 else ty.ndim)]
        if isinstance(ty, ShapeType):
            return list(extents)
        return te.placeholder(list(map(plain, extents)), ty.dtype or self._dtype, "operand")

    def type_of(self, value: Any) -> Type:
        if isinstance(value, tuple):
            return TupleType(map(self.type_of, value))
        if not isinstance(value, te.Tensor):
            return _types.without(PrimType(value), self.guessed)
        if any(not isinstance(n, tirx.IntImm) and _core.depends_on_data(n) for n in value.shape):
            return TensorType(None, value.dtype, ndim=value.ndim)
        extents = [simplified(as_size(n)) for n in value.shape]
        return _types.without(TensorType(extents, value.dtype), self.guessed)


def _broadcast_is_static(types: Sequence[Type]) -> bool:
    """Whether the extents of each axis are provably equal, apart from the constant 1.

    Otherwise a symbolic extent may be 1 at run time, and so the result's shape is unknown.
    """
    shapes = [ty.extents for ty in types if isinstance(ty, TensorType)]
    columns = itertools.zip_longest(*(shape[::-1] for shape in shapes if shape is not None))
    for column in columns:
        sizes = [n for n in column if n is not None and not are_equal(n, as_size(1))]
        if not all(are_equal(n, sizes[0]) for n in sizes):
            return False
    return True


def _from_formula(operator: Operator, call: Call) -> Type:
    types = [arg.ty for arg in call.args]
    for ty, (name, kind) in zip(types, operator.operands.items(), strict=False):
        outer_class, leaf_class, wanted = _KINDS[kind]
        leaves_fit = all(isinstance(x, leaf_class) for x in _types.leaves(ty))
        if not (isinstance(ty, outer_class) and leaves_fit):
            raise error.TypeError(f"expected {wanted} as `{name}`, got {ty!r}")
    leaves = [leaf for ty in types for leaf in _types.leaves(ty)]
    ranks = _RANKS if any(getattr(ty, "ndim", 0) < 0 for ty in leaves) else [0]
    dtypes: Sequence[str] = ["float32"]
    if any(isinstance(ty, TensorType) and ty.dtype is None for ty in leaves):
        known = [ty.dtype for ty in leaves if isinstance(ty, TensorType) and ty.dtype]
        dtypes = list(dict.fromkeys([*_DTYPES, *known]))
    results, failures = [], []
    for trial in itertools.starmap(_Trial, itertools.product(ranks, dtypes)):
        values = list(map(trial.placeholder, types))
        try:
            results.append(trial.type_of(operator.applied(values, call.attrs)))
        except (ValueError, IndexError, TypeError) as failure:
            failures.append(failure)
    if not results:
        return _with_unknown_scalars(operator, call, failures[len(failures) // 2])
    result = functools.reduce(_types.common_type, results)
    if isinstance(result, TensorType) and operator.broadcasts:
        is_rank_known = len(ranks) == 1
        if not (_broadcast_is_static(types) and is_rank_known):
            return TensorType(None, result.dtype, ndim=result.ndim if is_rank_known else -1)
    return result


def _with_unknown_scalars(operator: Operator, call: Call, failure: Exception) -> Type:
    """The type of a call whose formula failed, perhaps for want of a constant such as a stride.

    Each scalar that is known only at run time is replaced by 1, which gives the result's rank and
    dtype but not its shape. Raises `failure` if there is no such scalar.
    """

    def fixed(ty: Type) -> Type:
        if isinstance(ty, TupleType):
            return TupleType(map(fixed, ty.fields))
        is_unknown = isinstance(ty, PrimType) and (ty.value is None or variables_in([ty.value]))
        return PrimType(tirx.const(1, ty)) if is_unknown else ty

    types = [fixed(arg.ty) for arg in call.args]
    if TupleType(types).is_base_of(TupleType(arg.ty for arg in call.args)):
        raise failure
    args = [Var("operand", ty) for ty in types]
    result = _from_formula(operator, Call(call.op, args, call.attrs))
    return _types.with_sizes(result, lambda n: None)


def type_of_call(call: Call) -> Type:
    """The type of a call whose operands already have their types."""
    operator = operator_of(call)
    if operator is None:
        callee = call.op.ty
        if isinstance(callee, FuncType) and callee.params is not None:
            name = getattr(call.op, "name_hint", "the function")
            return _types.result_of_call(callee, [arg.ty for arg in call.args], name)
        if not (isinstance(callee, FuncType | AnyType) or isinstance(call.op, GlobalVar)):
            raise error.TypeError(f"only a function can be called, not {callee!r}")
        return declared_type(call) if call.ty_args else getattr(callee, "ret", AnyType())
    try:
        return operator.type_rule(call) if operator.type_rule else _from_formula(operator, call)
    except (ValueError, IndexError, TypeError) as cause:
        kind = error.TypeError if isinstance(cause, TypeError) else error.ValueError
        reason = str(cause).removeprefix(f"{operator.name}: ")
        raise kind(f"{operator.name}: {reason}") from None


def is_impure(value: Any) -> bool:
    """Whether evaluating a normalized expression has effects. Defining a function has none."""
    if isinstance(value, Call):
        operator = operator_of(value)
        return not (operator.is_pure if operator else getattr(value.op.ty, "purity", False))
    return isinstance(value, If | SeqExpr | Binding) and any(map(is_impure, children(value)))
