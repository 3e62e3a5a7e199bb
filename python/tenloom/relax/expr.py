"""The expressions of Relax. `==` on them is identity."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tenloom import _spellings, error, runtime, tirx
from tenloom.ir import GlobalVar, IRModule
from tenloom.relax import _types
from tenloom.relax._node import LateBound, Node
from tenloom.relax._sizes import as_size, plain
from tenloom.relax.type import (
    AnyType,
    FuncType,
    PrimType,
    ShapeType,
    TensorType,
    TupleType,
    Type,
    as_type,
)
from tenloom.runtime import Array, DataType
from tenloom.tirx import PrimExpr
from tenloom.tirx._attributes import Attributes
from tenloom.tirx._module import GraphFunction
from tenloom.tirx._operands import Operand
from tenloom.tirx.expr import Op

__all__ = [
    "Binding",
    "BindingBlock",
    "Call",
    "Constant",
    "DataTypeImm",
    "DataflowBlock",
    "DataflowVar",
    "Expr",
    "ExternFunc",
    "Function",
    "GlobalVar",
    "If",
    "MatchCast",
    "PrimValue",
    "SeqExpr",
    "ShapeExpr",
    "StringImm",
    "Tuple",
    "TupleGetItem",
    "Var",
    "VarBinding",
    "const",
    "convert_to_expr",
    "extern",
    "get_shape_of",
    "prim_value",
]


def _arithmetic(name: str, on_scalars: Callable[[Any, Any], Any], swapped: bool = False) -> Any:
    """Makes a binary operator method. Known scalars use `on_scalars`, and others make a Call."""

    def apply(self: Expr, other: Any) -> Any:
        sides = (other, self) if swapped else (self, other)
        values = [getattr(x.ty, "value", None) if isinstance(x, Expr) else x for x in sides]
        if all(isinstance(x, PrimExpr | int | float) for x in values):
            return on_scalars(*values)
        if not isinstance(other, Expr | PrimExpr):
            raise error.TypeError(f"{name}: expected an expression, got {other!r}: use R.const")
        return Call(Op(f"relax.{name}"), sides)

    return apply


def _with_reflected(name: str, on_scalars: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    return _arithmetic(name, on_scalars), _arithmetic(name, on_scalars, swapped=True)


@_spellings.with_old_members
class Expr(Node):
    """An expression. `ty` is None until it is normalized, unless its operands determine it."""

    ty: Any = None
    __array_ufunc__ = None

    @property
    def struct_info(self) -> Any:
        return self.ty

    __add__, __radd__ = _with_reflected("add", operator.add)
    __sub__, __rsub__ = _with_reflected("subtract", operator.sub)
    __mul__, __rmul__ = _with_reflected("multiply", operator.mul)
    __truediv__, __rtruediv__ = _with_reflected("divide", operator.truediv)
    __floordiv__, __rfloordiv__ = _with_reflected("floor_divide", operator.floordiv)
    __mod__, __rmod__ = _with_reflected("mod", operator.mod)
    __pow__, __rpow__ = _with_reflected("power", operator.pow)
    __lt__, __le__ = _arithmetic("less", operator.lt), _arithmetic("less_equal", operator.le)
    __gt__, __ge__ = _arithmetic("greater", operator.gt), _arithmetic("greater_equal", operator.ge)

    def __neg__(self) -> Call:
        return Call(Op("relax.negative"), [self])

    def astype(self, dtype: Any) -> Call:
        return Call(Op("relax.astype"), [self], {"dtype": DataType(dtype)})

    def __call__(self, *args: Any, attrs: Mapping[str, Any] | None = None) -> Call:
        return Call(self, args, attrs)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(self.ty, ShapeType) and self.ty.values is not None:
            return self.ty.values[index]
        return TupleGetItem(self, index)

    def __iter__(self) -> Iterator[Any]:
        if not isinstance(self.ty, TupleType):
            raise error.TypeError(f"only what has the type of a tuple unpacks, not {self!r}")
        return map(self.__getitem__, range(len(self.ty.fields)))


class Var(Expr):
    def __init__(
        self,
        name: str | None = None,
        ty: Any = None,
        span: Any = None,
        *,
        name_hint: str | None = None,
        struct_info: Any = None,
    ) -> None:
        given = name_hint if name is None else name
        if not isinstance(given, str):
            raise error.TypeError(f"Var: expected a name, got {given!r}")
        self.name = self.name_hint = given
        ty = struct_info if ty is None else ty
        self.ty = None if ty is None else as_type(ty)


class DataflowVar(Var):
    """A variable that is visible only inside its dataflow block."""


class Constant(Expr):
    def __init__(self, data: runtime.Tensor, ty: Any = None, span: Any = None) -> None:
        if not isinstance(data, runtime.Tensor):
            raise error.TypeError(f"Constant: expected a runtime.Tensor, got {type(data).__name__}")
        self.data = self.value = data
        self.ty = TensorType(data.shape, data.dtype)


class PrimValue(Expr):
    """A scalar: an int64, a float64, a bool, or an expression of sizes."""

    def __init__(self, value: Any, span: Any = None) -> None:
        if isinstance(value, np.generic):
            value = value.item()
        wide = {int: "int64", float: "float64"}.get(type(value))
        self.value: PrimExpr = tirx.const(value, wide)
        if self.value.dtype == "index":
            self.value = self.value.astype("int64")
        self.ty = PrimType(self.value)


class StringImm(Expr):
    def __init__(self, value: str, span: Any = None) -> None:
        self.value, self.ty = str(value), AnyType()


class DataTypeImm(Expr):
    def __init__(self, value: Any, span: Any = None) -> None:
        self.value, self.ty = DataType(value), AnyType()


class ShapeExpr(Expr):
    def __init__(self, values: Iterable[Any], span: Any = None) -> None:
        self.values = Array(map(as_size, values))
        self.ty = ShapeType(self.values)

    def __len__(self) -> int:
        return len(self.values)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[PrimExpr]:
        return iter(self.values)


class ExternFunc(Expr):
    """A global function, or a PrimFunc of the module. Its name is looked up at run time."""

    def __init__(self, global_symbol: str, ty: Any = None, span: Any = None) -> None:
        self.global_symbol = global_symbol
        self.ty = FuncType.opaque_func() if ty is None else as_type(ty)


class Tuple(Expr):
    def __init__(self, fields: Iterable[Any], span: Any = None) -> None:
        self.fields: Array[Any] = Array(map(convert_to_expr, fields))
        types = [getattr(field, "ty", None) for field in self.fields]
        self.ty = None if any(ty is None for ty in types) else TupleType(types)

    def __len__(self) -> int:
        return len(self.fields)

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: Any) -> Any:
        return self.fields[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.fields)


class TupleGetItem(Expr):
    def __init__(self, tuple_value: Any, index: int, span: Any = None) -> None:
        self.tuple_value, self.index = convert_to_expr(tuple_value), operator.index(index)
        whole = self.tuple_value.ty
        if isinstance(whole, TupleType):
            if not -len(whole.fields) <= self.index < len(whole.fields):
                raise error.IndexError(f"a tuple of {len(whole.fields)} has no item {index}")
            self.index %= len(whole.fields)
            self.ty = whole.fields[self.index]
        elif whole is not None:
            raise error.TypeError(f"only a tuple has items, not {whole!r}")


def _frozen(value: Any) -> Any:
    """The immutable form of an attribute: Arrays for sequences, and Python numbers for
    constants."""
    if isinstance(value, list | tuple):
        return Array(map(_frozen, value))
    return value.item() if isinstance(value, np.generic) else plain(value)


def _attributes(attrs: Mapping[str, Any] | None) -> Attributes:
    return Attributes({key: _frozen(value) for key, value in (attrs or {}).items()})


class Call(Expr):
    """A call of an operator, a function of the module, an ExternFunc or a variable."""

    def __init__(
        self,
        op: Any,
        args: Iterable[Any],
        attrs: Mapping[str, Any] | None = None,
        ty_args: Iterable[Any] | None = None,
        span: Any = None,
        *,
        sinfo_args: Iterable[Any] | None = None,
    ) -> None:
        if not isinstance(op, Op | GlobalVar | Expr):
            raise error.TypeError(f"Call: expected an operator or a function, got {op!r}")
        self.op: Any = op
        self.args: Array[Any] = Array(map(convert_to_expr, args))
        self.attrs: Any = _attributes(attrs) if attrs else None
        self.ty_args = self.sinfo_args = Array(map(as_type, ty_args or sinfo_args or ()))


class Binding(Node):
    var: Var
    value: Any


class VarBinding(Binding):
    def __init__(self, var: Var, value: Any, span: Any = None) -> None:
        self.var, self.value = var, convert_to_expr(value)


class MatchCast(Binding):
    """Checks that the value has a type, and binds the sizes that first appear there."""

    def __init__(self, var: Var, value: Any, ty: Any, span: Any = None) -> None:
        self.var, self.value = var, convert_to_expr(value)
        self.ty = self.struct_info = as_type(ty)


class BindingBlock(Node):
    def __init__(self, bindings: Iterable[Binding], span: Any = None) -> None:
        self.bindings = Array(bindings)


class DataflowBlock(BindingBlock):
    """A block whose bindings are pure and have no control flow."""


class SeqExpr(Expr):
    def __init__(self, blocks: Iterable[BindingBlock], body: Any, span: Any = None) -> None:
        self.blocks, self.body = Array(blocks), convert_to_expr(body)

    @property
    def _bindings(self) -> list[Binding]:
        return [binding for block in self.blocks for binding in block.bindings]


def _as_sequence(body: Any) -> SeqExpr:
    return body if isinstance(body, SeqExpr) else SeqExpr([], body)


class If(Expr):
    def __init__(self, cond: Any, true_branch: Any, false_branch: Any, span: Any = None) -> None:
        self.cond = convert_to_expr(cond)
        self.true_branch, self.false_branch = _as_sequence(true_branch), _as_sequence(false_branch)


class Function(Expr, GraphFunction):
    """A function of Relax, which is public if it has the attribute `global_symbol`.

    Its result has the type `ret_ty`, or the type of its body if that is more specific.
    """

    def __init__(
        self,
        params: Sequence[Var],
        body: Any,
        ret_ty: Any = None,
        is_pure: bool = True,
        attrs: Mapping[str, Any] | None = None,
        span: Any = None,
        *,
        ret_struct_info: Any = None,
    ) -> None:
        for param in params:
            if not isinstance(param, Var) or param.ty is None:
                raise error.TypeError(f"a parameter must be a Var with a type, got {param!r}")
        self.params, self.body = Array(params), _as_sequence(body)
        self.is_pure, self.attrs = bool(is_pure), _attributes(attrs)
        ret_ty = ret_struct_info if ret_ty is None else ret_ty
        self.ret_ty: Type = AnyType() if ret_ty is None else as_type(ret_ty)
        body_ty = self.body.ty if self.body.blocks or self.body.ty else self.body.body.ty
        if body_ty is not None and self.ret_ty.is_base_of(body_ty):
            self.ret_ty = body_ty
        elif body_ty is not None and _types.are_disjoint(self.ret_ty, body_ty):
            raise error.ValueError(f"the result is declared as {self.ret_ty!r}, but is {body_ty!r}")
        self.ret_struct_info = self.ret_ty
        self.ty = FuncType([param.ty for param in params], self.ret_ty, self.is_pure)

    def _with(self, **changes: Any) -> Function:
        names = "params", "body", "ret_ty", "is_pure", "attrs"
        return Function(**{name: getattr(self, name) for name in names} | changes)

    def with_attr(self, attr_key_or_dict: Any, attr_value: Any = None) -> Function:
        is_key = isinstance(attr_key_or_dict, str)
        changes = {attr_key_or_dict: attr_value} if is_key else attr_key_or_dict
        return self._with(attrs={**self.attrs, **changes})

    with_attrs = with_attr

    def without_attr(self, attr_key: str) -> Function:
        return self._with(attrs={key: x for key, x in self.attrs.items() if key != attr_key})

    def bind_params(self, binding_map: Mapping[Any, Any]) -> Function:
        """Replaces parameters by constants. Each key is a parameter or its name."""
        return LateBound.bind_params(self, binding_map)  # type: ignore[no-any-return]

    def bind_symbolic_vars(self, binding_map: Mapping[Any, Any]) -> Function:
        """Replaces symbolic sizes by values. Each key is a size variable or its name."""
        return LateBound.bind_symbolic_vars(self, binding_map)  # type: ignore[no-any-return]

    def _named(self, name: str) -> Function:
        is_right = self.attrs.get("global_symbol", name) == name
        return self if is_right else self.with_attr("global_symbol", name)

    def _module_script(self, module: IRModule, **style: Any) -> str:
        return LateBound.script(module, **style)

    def _compile_module(self, module: IRModule, target: Any, **pipelines: Any) -> Any:
        return LateBound.build(module, target, **pipelines)


def const(value: Any, dtype: Any = None) -> Constant:
    """A constant that holds a copy of `value`.

    With no dtype, int64 and float64 data narrow to 32 bits, unless they are a `runtime.Tensor`.
    """
    if isinstance(value, Constant):
        value = value.data
    if isinstance(value, runtime.Tensor) and dtype in (None, value.dtype):
        return Constant(runtime.tensor(value))
    if isinstance(value, tirx.IntImm | tirx.FloatImm):
        value = value.value
    is_foreign = hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray)
    values = runtime.tensor(value).numpy() if is_foreign else np.asarray(value)
    if values.dtype.kind in "OSUc":
        raise error.TypeError(f"const: expected numbers, got {value!r}")
    narrow = {"int64": "int32", "float64": "float32"}.get(values.dtype.name, values.dtype.name)
    return Constant(runtime.tensor(values.astype(str(DataType(dtype or narrow)), copy=False)))


def prim_value(value: Any) -> PrimValue:
    return value if isinstance(value, PrimValue) else PrimValue(value)


def extern(name: str, ty: Any = None, span: Any = None) -> ExternFunc:
    return ExternFunc(name, ty)


def convert_to_expr(value: Any) -> Any:
    """A number becomes a scalar, a string a StringImm, and a tuple or a list a Tuple."""
    if isinstance(value, Expr | GlobalVar | Op):
        return value
    if isinstance(value, list | tuple):
        return Tuple(value)
    if isinstance(value, str):
        return DataTypeImm(value) if isinstance(value, DataType) else StringImm(value)
    if isinstance(value, Operand | int | float | np.generic):
        return PrimValue(value)
    advice = ": use R.const" if hasattr(value, "__dlpack__") else ""
    raise error.TypeError(f"expected an expression of Relax, got {type(value).__name__}{advice}")


def get_shape_of(expr: Expr) -> Any:
    if not isinstance(expr.ty, TensorType):
        raise error.TypeError(f"get_shape_of: expected a normalized tensor, got {expr!r}")
    return Call(Op("relax.shape_of"), [expr]) if expr.ty.shape is None else expr.ty.shape


def __getattr__(name: str) -> Any:
    return _spellings.old_name(__name__, name)
