"""The table of operators. Most are one formula over `topi`, from which all else follows: the
function that builds a call, the call's type, its code and its gradient."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from tenloom import error, te
from tenloom.relax.expr import Call, DataTypeImm, Expr, ShapeExpr, Tuple, convert_to_expr
from tenloom.relax.type import PrimType, Type
from tenloom.runtime import DataType
from tenloom.tirx import PrimExpr
from tenloom.tirx.expr import Op

# A formula's parameter with one of these annotations is an operand, and any other an attribute.
Tensor: TypeAlias = te.Tensor
Tensors: TypeAlias = tuple[te.Tensor, ...]
Shape: TypeAlias = list[PrimExpr]
Scalar: TypeAlias = PrimExpr
Scalars: TypeAlias = tuple[PrimExpr, ...]
TensorOrScalar: TypeAlias = Any

Builder: TypeAlias = Callable[..., Call]


def _as_shape(value: Any) -> Any:
    if isinstance(value, Expr) and not isinstance(value, Tuple):
        return value
    return ShapeExpr(value if isinstance(value, list | tuple | Tuple) else [value])


def _as_scalars(value: Any) -> Any:
    if isinstance(value, ShapeExpr):
        return Tuple(value.values)
    return convert_to_expr(value if isinstance(value, Expr | list | tuple) else [value])


_CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(["Tensor", "Tensors", "Scalar", "TensorOrScalar"], convert_to_expr),
    "Shape": _as_shape,
    "Scalars": _as_scalars,
}


@dataclass(frozen=True)
class Operator:
    """An operator with a `formula`, or one with only a `type_rule`, which Python evaluates."""

    op: Op
    formula: Callable[..., Any] | None = None
    operands: Mapping[str, str] = field(default_factory=dict)  # Each one's kind, by its name.
    type_rule: Callable[[Call], Type] | None = None
    is_pure: bool = True
    broadcasts: bool = False
    kernel_name: str = ""  # The name of the PrimFunc that LegalizeOps makes.

    @property
    def name(self) -> str:
        return self.op.removeprefix("relax.")

    def applied(self, values: Sequence[Any], attrs: Mapping[str, Any] | None) -> Any:
        """Applies the formula to operands of `te`. Several results are given as a tuple."""
        if self.formula is None or len(values) > len(self.operands):
            raise error.TypeError(
                f"{self.name} has no formula of {len(values)} operands: it takes "
                f"({', '.join(self.operands)})"
            )
        result = self.formula(**dict(zip(self.operands, values, strict=False)), **(attrs or {}))
        return tuple(result) if isinstance(result, list) else result


OPERATORS: dict[str, Operator] = {}


def operator_of(call: Any) -> Operator | None:
    """The operator that `call` calls, or None if it is not a call of an operator."""
    if not (isinstance(call, Call) and isinstance(call.op, Op)):
        return None
    if call.op not in OPERATORS:
        raise error.NotImplementedError(f"Tenloom lacks the operator {call.op.name}")
    return OPERATORS[call.op]


def is_call_of(value: Any, *names: str) -> bool:
    is_operator = isinstance(value, Call) and isinstance(value.op, Op)
    return is_operator and value.op.removeprefix("relax.") in names


def as_dtype(value: Any) -> DataType | None:
    given = value.value if isinstance(value, DataTypeImm) else value
    if given in (None, "", "void"):
        return None
    return given.dtype if isinstance(given, PrimType) else DataType(given)


def as_axes(value: Any) -> Any:
    return value if value is None or isinstance(value, list | tuple) else [value]


def operator(
    name: str, *, broadcasts: bool = False, kernel_name: str = "", **normalizers: Callable[..., Any]
) -> Callable[[Callable[..., Any]], Builder]:
    """Registers a formula, and gives a function of the same parameters that builds a Call.

    Each of `normalizers` converts the attribute of its name to a canonical form.
    """

    def register(formula: Callable[..., Any]) -> Builder:
        signature = inspect.signature(formula)
        kinds = {p.name: str(p.annotation).split(" |")[0] for p in signature.parameters.values()}
        operands = {key: kind for key, kind in kinds.items() if kind in _CONVERSIONS}
        converters = {"dtype": as_dtype, "out_dtype": as_dtype, **normalizers}
        op, last_name = Op(f"relax.{name}"), name.rpartition(".")[2]
        OPERATORS[op] = Operator(
            op, formula, operands, broadcasts=broadcasts, kernel_name=kernel_name or last_name
        )

        @functools.wraps(formula)
        def build(*args: Any, **kwargs: Any) -> Call:
            try:
                bound = signature.bind(*args, **kwargs)
            except TypeError as cause:
                raise error.TypeError(f"{name}: {cause}") from None
            bound.apply_defaults()
            attrs = dict(bound.arguments)
            given = [attrs.pop(key) for key in operands]
            while given and given[-1] is None:  # Optional operands that were left out.
                given.pop()
            return Call(
                op,
                [_CONVERSIONS[k](x) for k, x in zip(operands.values(), given, strict=False)],
                {key: converters[key](x) if key in converters else x for key, x in attrs.items()},
            )

        build.__name__ = build.__qualname__ = last_name
        return build

    return register


def register_opaque(name: str, type_rule: Callable[[Call], Type], is_pure: bool = True) -> Op:
    """Registers an operator that has no formula."""
    op = Op(f"relax.{name}")
    OPERATORS[op] = Operator(op, type_rule=type_rule, is_pure=is_pure)
    return op


def require_one_dtype(*operands: Any) -> None:
    dtypes = list(dict.fromkeys(str(x.dtype) for x in operands if x is not None))
    if len(dtypes) > 1:
        raise error.TypeError(
            f"the operands must have one dtype, but have {' and '.join(dtypes)}: use astype"
        )


def require_floats(x: te.Tensor) -> te.Tensor:
    if not x.dtype._is_float:
        raise error.TypeError(f"expected a float dtype, got {x.dtype}")
    return x


def require_integers(x: Any) -> Any:
    if not x.dtype._is_integer:
        raise error.TypeError(f"expected an integer dtype for indices, got {x.dtype}")
    return x
