"""Expressions, and Python's operators on them."""

from __future__ import annotations

import contextvars
import functools
import numbers
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from tenloom import _core, error
from tenloom._register import registered, stands_for
from tenloom.compat import with_old_members
from tenloom.ir.node import Node, Range, field
from tenloom.runtime import Array, DataType

ExprLike: TypeAlias = "Operand | bool | int | float | np.generic"

_FLOAT32_MAX = float(np.finfo(np.float32).max)

# While `jit` traces with sizes as variables: what knows their values, and notes what was asked.
current_trace: contextvars.ContextVar[Any] = contextvars.ContextVar("trace", default=None)


def decided(condition: PrimExpr) -> bool | None:
    trace = current_trace.get()
    return None if trace is None else trace.decide(condition)


def _inferred_dtype(value: bool | int | float) -> str:
    if isinstance(value, bool):
        return "bool"
    if isinstance(value, float):
        return "float64" if _FLOAT32_MAX < abs(value) < float("inf") else "float32"
    if -(2**31) <= value < 2**31:
        return "int32"
    return "int64" if value < 2**63 else "uint64"


def const(value: ExprLike, dtype: Any = None) -> PrimExpr:
    """A constant. Without a dtype, an int is int32 (or wider if it must be), a float is float32,
    and a NumPy scalar keeps its own."""
    if isinstance(value, Operand):
        return value._expr() if dtype is None else value.astype(dtype)
    if isinstance(value, np.generic | np.ndarray) and value.ndim == 0:
        dtype = value.dtype if dtype is None else dtype
        value = value.item()
    if not isinstance(value, int | float):
        raise error.TypeError(f"expected an expression or a number, got {type(value).__name__}")
    dtype = DataType(_inferred_dtype(value) if dtype is None else dtype)
    if isinstance(value, float) or (dtype._is_float and abs(value) >= 2**63):
        return _core.float_constant(dtype, float(value))
    if -(2**63) <= value < 2**64:
        is_unsigned = value >= 2**63
        result = _core.int_constant(dtype, value - is_unsigned * 2**64, is_unsigned)
        if not dtype._is_integer or not isinstance(result, IntImm) or result.value == value:
            return result
    raise error.ValueError(f"{value} does not fit {dtype}")


def as_exprs(*values: ExprLike) -> list[PrimExpr]:
    """The operands of one operator. A float beside a float64 keeps its precision, and NumPy's
    scalars count as Python's, so that `x / np.sqrt(n)` keeps the dtype of x."""
    operands = [value._expr() if isinstance(value, Operand) else value for value in values]
    is_double = any(isinstance(x, PrimExpr) and x.dtype == "float64" for x in operands)
    if is_double:
        operands = [value._as_double() if isinstance(value, Operand) else value for value in values]
    plain = [x.item() if isinstance(x, np.generic) else x for x in operands]
    return [const(x, "float64" if is_double and isinstance(x, float) else None) for x in plain]


def as_expr(value: ExprLike) -> PrimExpr:
    return as_exprs(value)[0]


def as_shape(shape: ExprLike | Iterable[ExprLike]) -> list[PrimExpr]:
    """Float extents are truncated."""
    extents = shape if isinstance(shape, Iterable) else [shape]
    return [as_expr(int(n) if isinstance(n, float) else n) for n in extents]


def as_index(value: ExprLike) -> PrimExpr:
    """As a subscript or an extent, which is exact where it is made of indices alone."""
    return _core.as_index(as_expr(value))


def as_guard(condition: ExprLike) -> PrimExpr:
    """As a condition, whose comparisons of indices are exact."""
    if isinstance(condition, Verbatim):
        return condition._expr()
    test = as_expr(condition)
    if test.dtype._is_float or test.dtype.lanes > 1:
        raise error.TypeError(f"expected a bool condition, got {test} of dtype {test.dtype}")
    return _core.as_guard(test.astype("bool"))


def index_var(name: str, declared: str = "int32") -> Var:
    return _core.make("Var", dtype="index", name=name, declared=declared)  # type: ignore[no-any-return]


def variable_in(value: Node) -> Var | None:
    """The variable that `value` is, or that it converts."""
    if isinstance(value, Cast):
        return variable_in(value.value)
    return value if isinstance(value, Var) else None


def ramp(base: ExprLike, stride: ExprLike, lanes: int) -> PrimExpr:
    first, step = as_exprs(base, stride)
    dtype = (first + step).dtype
    if lanes == 1:
        return first
    fields = {"base": first.astype(dtype), "stride": step.astype(dtype)}
    return _core.make("Ramp", dtype=dtype._with_lanes(lanes), **fields)  # type: ignore[no-any-return]


def _on_elements(name: str, formula: Callable[..., Any], *operands: Any) -> Any:
    """A tensor if any operand is a whole one, and otherwise None."""
    if not any(getattr(operand, "_is_whole_tensor", False) for operand in operands):
        return None
    from tenloom.topi.broadcast import elementwise

    return elementwise(name.lower(), formula, *operands)


def _lifted(build: Callable[..., PrimExpr]) -> Callable[..., PrimExpr]:
    def function(name: str, *operands: ExprLike) -> PrimExpr:
        tensor = _on_elements(name, functools.partial(build, name), *operands)
        return build(name, *operands) if tensor is None else tensor

    return function


@_lifted
def binary(op: str, a: ExprLike, b: ExprLike) -> PrimExpr:
    return _core.binary(op, *as_exprs(a, b))


@_lifted
def call(name: str, *args: ExprLike) -> PrimExpr:
    return _core.call(name, as_exprs(*args))


@_lifted
def choose(name: str, condition: ExprLike, a: ExprLike, b: ExprLike) -> PrimExpr:
    choice = _core.call(name, [as_expr(condition), *as_exprs(a, b)])
    return choice if isinstance(condition, Verbatim) else _core.with_guard(choice)


def _operator(op: str, swapped: bool = False) -> Callable[[Operand, ExprLike], PrimExpr]:
    def apply(self: Operand, other: ExprLike) -> PrimExpr:
        if not isinstance(other, Operand | numbers.Real | np.generic):
            return NotImplemented  # type: ignore[no-any-return]
        if (tensor := _on_elements(op, apply, self, other)) is not None:
            return tensor  # type: ignore[no-any-return]
        a, b = as_exprs(other, self) if swapped else as_exprs(self, other)
        if op == "pow":
            return call(op, a, b)
        if op == "Div" and not (a.dtype._is_float or b.dtype._is_float):
            raise error.TypeError(
                f"`/` on the integers {a} and {b} is ambiguous: use `//` to round down, "
                "te.truncdiv to round toward zero, or astype for a float"
            )
        return _core.binary(op, a, b)

    return apply


class Operand:
    """Whatever can stand in an expression."""

    # NumPy's scalars then leave `2.0 * x` to the reflected operators here.
    __array_ufunc__ = None
    _is_whole_tensor = False

    def _expr(self) -> PrimExpr:
        raise NotImplementedError

    def _as_double(self) -> PrimExpr:
        """Beside a float64."""
        return self._expr()

    __add__, __radd__ = _operator("Add"), _operator("Add", swapped=True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", swapped=True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", swapped=True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", swapped=True)
    __floordiv__, __rfloordiv__ = _operator("FloorDiv"), _operator("FloorDiv", swapped=True)
    __mod__, __rmod__ = _operator("FloorMod"), _operator("FloorMod", swapped=True)
    __rpow__ = _operator("pow", swapped=True)
    __and__, __rand__ = _operator("And"), _operator("And", swapped=True)
    __or__, __ror__ = _operator("Or"), _operator("Or", swapped=True)
    __xor__, __rxor__ = _operator("Xor"), _operator("Xor", swapped=True)
    __lshift__, __rlshift__ = _operator("ShiftLeft"), _operator("ShiftLeft", swapped=True)
    __rshift__, __rrshift__ = _operator("ShiftRight"), _operator("ShiftRight", swapped=True)
    __lt__, __gt__ = _operator("LT"), _operator("LT", swapped=True)
    __le__, __ge__ = _operator("LE"), _operator("LE", swapped=True)

    def __pow__(self, exponent: ExprLike) -> PrimExpr:
        if isinstance(exponent, int | float) and exponent == 2:
            return self._mapped("square", lambda x: x * x)
        return call("pow", self, exponent)

    def _mapped(self, name: str, formula: Callable[[PrimExpr], PrimExpr]) -> PrimExpr:
        tensor = _on_elements(name, formula, self)
        return formula(self._expr()) if tensor is None else tensor

    def __neg__(self) -> PrimExpr:
        return self._mapped("negative", _core.negate)

    def __pos__(self) -> PrimExpr:
        return self._mapped("identity", lambda x: x)

    def __abs__(self) -> PrimExpr:
        return call("abs", self)

    def __invert__(self) -> PrimExpr:
        return self._mapped(
            "invert",
            lambda x: call("Not", x) if x.dtype == "bool" else x ^ const(-1).astype(x.dtype),
        )

    def astype(self, dtype: Any) -> PrimExpr:
        return self._mapped("cast", functools.partial(_core.cast, DataType(dtype)))

    def equal(self, other: ExprLike) -> PrimExpr:
        return binary("EQ", self, other)


class Verbatim(Operand):
    """A condition that is to be taken as it stands."""

    def __init__(self, condition: PrimExpr) -> None:
        self._condition = condition

    def _expr(self) -> PrimExpr:
        return self._condition


class Comparable(Operand):
    """An operand on which `==` builds an expression too."""

    __eq__: Any = _operator("EQ")
    __ne__: Any = _operator("NE")

    def __bool__(self) -> bool:
        if (answer := decided(self._expr())) is not None:
            return answer
        raise error.ValueError(
            f"{self._expr()} has no truth value until the kernel runs: in place of `if`, `and`, "
            "`or`, `not`, `min` and `max`, use te.if_then_else, te.all, te.any, ~, te.min and "
            "te.max"
        )


class PrimExpr(Comparable, Node):
    dtype: DataType = field("dtype")

    def _expr(self) -> PrimExpr:
        return self

    def __hash__(self) -> int:
        if (trace := current_trace.get()) is not None:
            trace.refuse_hash(self)
        return self._address


@registered
class Var(PrimExpr):
    name: str = field("name")

    def __init__(self, name: str, dtype: Any) -> None:
        self._become(_core.var(name, DataType(dtype)))


@stands_for("Axis")
class IterVar(Comparable, Node):
    """An axis of a compute or of a reduction. In an expression it stands for its variable."""

    __hash__ = Node.__hash__
    var: Var = field("var")

    @property
    def dom(self) -> Range:
        return Range.from_min_extent(self._field("min"), self._field("extent"))

    @property
    def dtype(self) -> DataType:
        return self.var.dtype

    @property
    def thread_tag(self) -> str:
        return self.var.name if self._field("role") == "opaque" else ""

    def _expr(self) -> PrimExpr:
        return self.var


class _Number(PrimExpr):
    value: Any = field("value")

    def __hash__(self) -> int:
        return hash(self.value)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __int__(self) -> int:
        return int(self.value)

    def __float__(self) -> float:
        return float(self.value)


@registered
class IntImm(_Number):
    def __init__(self, dtype: Any, value: int) -> None:
        if DataType(dtype)._is_float:
            raise error.TypeError(f"IntImm: expected an integer dtype, got {dtype}")
        self._become(const(operator.index(value), dtype))

    def __index__(self) -> int:
        return int(self.value)


@registered
class FloatImm(_Number):
    def __init__(self, dtype: Any, value: float) -> None:
        if not DataType(dtype)._is_float:
            raise error.TypeError(f"FloatImm: expected a float dtype, got {dtype}")
        self._become(const(float(value), dtype))


@registered
class StringImm(PrimExpr):
    value: str = field("value")

    def __init__(self, value: str) -> None:
        self._become(_core.string_constant(value))

    def __eq__(self, other: object) -> bool:
        return self.value == (other.value if isinstance(other, StringImm) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.value)


class _Built(PrimExpr):
    """A node that `__new__` builds, and that may fold into one of another class."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        pass


@registered
class Cast(_Built):
    value: PrimExpr = field("value")

    def __new__(cls, dtype: Any, value: ExprLike) -> PrimExpr:  # type: ignore[misc]
        is_number = isinstance(value, int | float) and DataType(dtype)._is_float
        return const(value, dtype) if is_number else as_expr(value).astype(dtype)


class Op(str):
    """The name of an intrinsic, such as "exp"."""

    __slots__ = ()

    @staticmethod
    def get(name: str) -> Op:
        return Op(name.removeprefix("tirx.").removeprefix("tir."))

    @property
    def name(self) -> str:
        return f"tirx.{self}"


@registered
@with_old_members
class Call(PrimExpr):
    args: Array[PrimExpr] = field("args")

    @property
    def op(self) -> Op:
        return Op(self._field("op"))


@registered
class Select(_Built):
    """As `if_then_else`, except that both values may be evaluated."""

    def __new__(  # type: ignore[misc]
        cls, condition: ExprLike, true_value: ExprLike, false_value: ExprLike
    ) -> PrimExpr:
        return choose("Select", condition, true_value, false_value)

    condition = property(lambda self: self._field("args")[0])
    true_value = property(lambda self: self._field("args")[1])
    false_value = property(lambda self: self._field("args")[2])


@registered
class Not(_Built):
    def __new__(cls, a: ExprLike) -> Any:
        return call("Not", a)

    a = property(lambda self: self._field("args")[0])


class BinaryOp(_Built):
    """The base of a class for each operator, named as in C++."""

    a: PrimExpr = field("a")
    b: PrimExpr = field("b")

    def __init_subclass__(cls) -> None:
        registered(cls)

    def __new__(cls, a: ExprLike, b: ExprLike) -> Any:
        return binary(cls.__name__, a, b)


class Add(BinaryOp): ...


class Sub(BinaryOp): ...


class Mul(BinaryOp): ...


class Div(BinaryOp): ...


class Mod(BinaryOp): ...


class FloorDiv(BinaryOp): ...


class FloorMod(BinaryOp): ...


class Min(BinaryOp): ...


class Max(BinaryOp): ...


class And(BinaryOp): ...


class Or(BinaryOp): ...


class Xor(BinaryOp): ...


class ShiftLeft(BinaryOp): ...


class ShiftRight(BinaryOp): ...


class LT(BinaryOp): ...


class LE(BinaryOp): ...


class EQ(BinaryOp):
    def __bool__(self) -> bool:
        """Whether the sides are the same expression, as dicts and lists need to know."""
        return _core.same(self.a, self.b) or bool(decided(self))


class NE(BinaryOp):
    def __bool__(self) -> bool:
        return not _core.same(self.a, self.b) and decided(self) is not False


def GT(a: ExprLike, b: ExprLike) -> PrimExpr:
    return binary("LT", b, a)


def GE(a: ExprLike, b: ExprLike) -> PrimExpr:
    return binary("LE", b, a)


@stands_for("Load")
class BufferLoad(_Built):
    buffer: Any = field("buffer")
    indices: Array[PrimExpr] = field("indices")

    def __new__(cls, buffer: Any, indices: Sequence[ExprLike]) -> Any:
        return buffer.vload(indices)


@stands_for("TensorRead")
class ProducerLoad(PrimExpr):
    producer: Node = field("producer")
    indices: Array[PrimExpr] = field("indices")


@registered
class Let(_Built):
    var: Var = field("var")
    value: PrimExpr = field("value")
    body: PrimExpr = field("body")

    def __new__(cls, var: Var, value: ExprLike, body: ExprLike) -> Any:
        result = as_expr(body)
        return _core.make(
            "Let", dtype=result.dtype, var=var, value=const(value, var.dtype), body=result
        )


@registered
class Ramp(_Built):
    base: PrimExpr = field("base")
    stride: PrimExpr = field("stride")

    def __new__(cls, base: ExprLike, stride: ExprLike, lanes: int) -> Any:
        return ramp(base, stride, int(lanes))


@registered
class Broadcast(_Built):
    value: PrimExpr = field("value")

    def __new__(cls, value: ExprLike, lanes: int) -> Any:
        element = as_expr(value)
        return element.astype(element.dtype._with_lanes(int(lanes)))


@registered
class Shuffle(_Built):
    vectors: Array[PrimExpr] = field("vectors")
    indices: Array[PrimExpr] = field("indices")

    def __new__(cls, vectors: Sequence[ExprLike], indices: Sequence[int]) -> Any:
        sources = [as_expr(vector) for vector in vectors]
        dtype = sources[0].dtype._with_lanes(len(indices))
        return _core.make(
            "Shuffle", dtype=dtype, vectors=sources, indices=[as_expr(i) for i in indices]
        )


@registered
class Address(PrimExpr):
    """What `access_ptr` gives: `offset` elements past the one at `origin`, or past the first."""

    buffer: Any = field("buffer")
    origin: Array[PrimExpr] = field("origin")
    offset: PrimExpr = field("offset")


@stands_for("Reducer")
class CommReducer(Node):
    lhs: Array[Var] = field("lhs")
    rhs: Array[Var] = field("rhs")
    result: Array[PrimExpr] = field("result")
    identity_element: Array[PrimExpr] = field("identity")


@registered
class Reduce(PrimExpr):
    combiner: CommReducer = field("combiner")
    source: Array[PrimExpr] = field("source")
    init: Array[PrimExpr] = field("init")
    axis: Array[IterVar] = field("axis")
    condition: PrimExpr = field("condition")
    value_index: int = field("value_index")
