"""The kinds of expression."""

from __future__ import annotations

import operator
import sys
from collections.abc import Sequence
from types import FrameType
from typing import Any, ClassVar

from tenloom import _core, error
from tenloom._node import Node, field
from tenloom._register import registered, stands_for
from tenloom._spellings import declare_old, with_old_members
from tenloom.runtime import Array, DataType
from tenloom.tirx import _truth
from tenloom.tirx._operands import (
    Comparable,
    ExprLike,
    PrimExpr,
    Strength,
    as_expr,
    as_number,
    as_sizes,
    binary,
    call,
    choose,
    const,
    jit_rules,
    no_truth_value,
    ramp,
    require_hashable,
    truth_under_jit,
)
from tenloom.tirx._range import Range

__all__ = [
    "EQ",
    "GE",
    "GT",
    "LE",
    "LT",
    "NE",
    "Add",
    "Address",
    "And",
    "Broadcast",
    "BufferLoad",
    "Call",
    "Cast",
    "CommReducer",
    "Div",
    "FloatImm",
    "FloorDiv",
    "FloorMod",
    "IntImm",
    "IterVar",
    "Let",
    "Max",
    "Min",
    "Mod",
    "Mul",
    "Not",
    "Op",
    "Or",
    "PrimExpr",
    "ProducerLoad",
    "Ramp",
    "Reduce",
    "Select",
    "ShiftLeft",
    "ShiftRight",
    "Shuffle",
    "StringImm",
    "Sub",
    "Var",
    "Xor",
    "const",
]


@registered
class Var(PrimExpr):
    name: str = field("name")

    def __init__(self, name: str, dtype: Any) -> None:
        self._become(_core.var(name, DataType(dtype)))


@stands_for("Axis")
class IterVar(Comparable, Node):
    """An axis of a compute or of a reduction. In an expression it stands for its variable."""

    @property
    def var(self) -> Var:
        var: Var = self._field("var")
        _truth.note_axis(var)
        if rules := jit_rules.get():
            rules.add_axis(self)
            return as_number(var)  # type: ignore[return-value]
        return var

    @property
    def dom(self) -> Range:
        return Range.from_min_extent(*as_sizes([self._field("min"), self._field("extent")]))

    @property
    def dtype(self) -> DataType:
        return self.var.dtype

    @property
    def thread_tag(self) -> str:
        return self.var.name if self._field("role") == "opaque" else ""

    def _expr(self) -> PrimExpr:
        return self.var

    def __hash__(self) -> int:
        require_hashable(self.var, sys._getframe(1))
        return self._address


class _Number(PrimExpr):
    @property
    def value(self) -> Any:
        is_number = self._strength is Strength.NUMBER and self._precise is not None
        return (self._precise if is_number else self)._field("value")  # type: ignore[union-attr]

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
    """The name of an intrinsic, such as "exp", or of an operator of Relax, such as "relax.add"."""

    __slots__ = ()
    _attributes: ClassVar[dict[tuple[str, str], Any]] = {}

    @staticmethod
    def get(name: str) -> Op:
        return Op(name.removeprefix("tirx.").removeprefix("tir."))

    @property
    def name(self) -> str:
        return str(self) if self.startswith("relax.") else f"tirx.{self}"

    def same_as(self, other: object) -> bool:
        return isinstance(other, Op) and self == other

    def get_attr(self, attr_name: str) -> Any:
        declare_old(self)
        return Op._attributes.get((self, attr_name))

    def has_attr(self, attr_name: str) -> bool:
        return self.get_attr(attr_name) is not None

    def set_attr(self, attr_name: str, value: Any, plevel: int = 10) -> None:
        Op._attributes[self, attr_name] = value

    def reset_attr(self, attr_name: str) -> None:
        Op._attributes.pop((self, attr_name), None)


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


def _asks_for_values(e: EQ | NE, frame: FrameType) -> bool:
    """Whether a comparison outside `jit` asks about run-time values. If so, it would be wrong to
    answer by whether the two sides are the same expression."""
    if _truth.is_internal(frame):
        return False
    instruction = _truth.instruction_of(frame)
    # A container compares and decides within one instruction, as in `axes.index(i)`.
    if e._site == _truth.site_of(frame) and instruction != "COMPARE_OP":
        are_variables = variable_in(e.a) is not None and variable_in(e.b) is not None
        is_search = are_variables and not _truth.searches_literal(frame)
        if instruction != "CONTAINS_OP" or is_search or not _truth.is_in_formula():
            return False
    return _truth.varies(e) or _truth.is_in_formula()


def _assumed_equal_to_one(e: EQ | NE) -> bool | None:
    """Returns what is assumed about `size == 1`, or None if `e` is no such comparison or nothing is
    assumed. See `te/_unit_sizes.py`."""
    for size, number in ((variable_in(e.a), e.b), (variable_in(e.b), e.a)):
        is_one = isinstance(number, IntImm) and number.value == 1
        if is_one and size is not None and not _truth.varies(size):
            return _truth.is_assumed_one(size)
    return None


def _comparison_truth(e: EQ | NE, if_same: bool, frame: FrameType) -> bool:
    """Implements `bool(e)`. `if_same` is the answer for identical sides: True for `==`."""
    if e._truth_value is not None:
        return e._truth_value
    is_same = _core.same(e.a, e.b)
    # In a formula, `x != x` asks whether x is NaN.
    if is_same and not (e.a.dtype._is_float and (jit_rules.get() or _truth.is_in_formula())):
        return if_same
    if (answer := truth_under_jit(e)) is not None:
        return answer
    if not (jit_rules.get() or _asks_for_values(e, frame)):
        return is_same == if_same
    if jit_rules.get() or (is_one := _assumed_equal_to_one(e)) is None:
        raise no_truth_value(e)
    return is_one == if_same


class EQ(BinaryOp):
    def __bool__(self) -> bool:
        return _comparison_truth(self, True, sys._getframe(1))


class NE(BinaryOp):
    def __bool__(self) -> bool:
        return _comparison_truth(self, False, sys._getframe(1))


def GT(a: ExprLike, b: ExprLike) -> PrimExpr:
    return binary("LT", b, a)


def GE(a: ExprLike, b: ExprLike) -> PrimExpr:
    return binary("LE", b, a)


@stands_for("Load")
@with_old_members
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
    """The pointer that `access_ptr` returns: `offset` elements past the element at `origin`, or
    past the start of the buffer."""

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


def variable_in(value: Node) -> Var | None:
    """Returns the variable that `value` is, looking through casts, or None."""
    if isinstance(value, Cast):
        return variable_in(value.value)
    return value if isinstance(value, Var) else None
