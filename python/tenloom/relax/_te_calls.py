"""Makes a PrimFunc, and the operands of its call, from a function over the tensors of `te`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tenloom import _core, error, te, tirx
from tenloom._models.graph import _sources
from tenloom.relax._sizes import Sizes, as_size, plain, simplified, variables_in
from tenloom.relax.expr import DataTypeImm, Expr, PrimValue, StringImm, Tuple
from tenloom.relax.type import PrimType, ShapeType, TensorType, TupleType, Type
from tenloom.tirx.expr import variable_in


@dataclass(frozen=True)
class KernelCall:
    function: tirx.PrimFunc
    args: list[Any]  # Tensors, and then the sizes that no tensor's shape binds.
    out_ty: Type


def _variables_of(outputs: Sequence[te.Tensor], inputs: Sequence[te.Tensor]) -> list[tirx.Var]:
    """The free variables of the formulas and the shapes, except the sizes that come from data."""
    tensors = _sources([*inputs, *outputs])
    formulas: list[Any] = [x.op for x in tensors]
    found = variables_in([*(n for x in tensors for n in x.shape), *formulas])
    # A loop's counter is free in the stages of its body, and is defined by the loop.
    counters = Sizes.of(
        x.op._field("counter").var for x in tensors if isinstance(x.op, te.tensor.LoopOp)
    )
    return [var for var in found if var._field("source") is None and var not in counters]


def kernel_call(
    operands: Sequence[tuple[Any, te.Tensor]], results: Any, checks: Sequence[te.Tensor] = ()
) -> KernelCall:
    """Makes the PrimFunc that computes `results`, which is a tensor or several.

    `operands` pairs each expression of Relax with its placeholder. The tensors in `checks` are
    computed too, though nothing reads them.
    """
    is_several = isinstance(results, list | tuple)
    given = list(results) if is_several else [results]
    if not given or not all(isinstance(y, te.Tensor) for y in given):
        raise error.TypeError(f"expected the function to give tensors of te, got {results!r}")
    inputs = [placeholder for _, placeholder in operands]
    outputs: list[te.Tensor] = []
    for y in given:
        shape = [plain(simplified(as_size(n))) for n in y.shape]
        has_simple_shape = all(
            isinstance(n, tirx.IntImm) or variable_in(n) is not None for n in y.shape
        )
        # Each output needs a buffer of its own, so an input or a repeated result is copied.
        is_distinct = y not in inputs and y not in outputs
        outputs.append(y if has_simple_shape and is_distinct else te.compute(shape, y, y.op.name))
    extents = [n for x in [*inputs, *outputs] for n in x.shape]
    bound = Sizes.of(var for n in extents if (var := variable_in(n)) is not None)
    scalars = [var for var in _variables_of([*outputs, *checks], inputs) if var not in bound]
    function = _core.create_checked_func([*inputs, *scalars, *outputs], "main", checks)
    types = [TensorType(y.shape, y.dtype) for y in outputs]
    args = [*(value for value, _ in operands), *map(PrimValue, scalars)]
    return KernelCall(function, args, TupleType(types) if is_several else types[0])


class Placeholders:
    """Replaces each tensor of Relax in nested arguments by a `te` placeholder.

    `operands` records each replaced expression with its placeholder.
    """

    def __init__(self, as_operand: Callable[[Expr], Any]) -> None:
        self._as_operand = as_operand
        self.operands: list[tuple[Any, te.Tensor]] = []

    def __call__(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            items = map(self, value)
            return list(items) if isinstance(value, list) else tuple(items)
        if isinstance(value, Mapping):
            return {key: self(item) for key, item in value.items()}
        if not isinstance(value, Expr):
            return value
        if isinstance(value, StringImm | DataTypeImm):
            return value.value
        value = self._as_operand(value)
        ty = value.ty
        if isinstance(ty, TupleType):
            return tuple(map(self, value.fields if isinstance(value, Tuple) else value))
        if isinstance(ty, ShapeType) and ty.values is not None:
            return list(ty.values)
        if isinstance(ty, PrimType) and ty.value is not None:
            return ty.value
        if not isinstance(ty, TensorType) or ty.extents is None or ty.dtype is None:
            raise error.ValueError(
                f"a formula needs known shapes and dtypes, not {ty!r}: match_cast"
            )
        name = getattr(value, "name", "constant")
        placeholder = te.placeholder(list(map(plain, ty.extents)), ty.dtype, name)
        self.operands.append((value, placeholder))
        return placeholder
