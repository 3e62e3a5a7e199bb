"""Converts Python values to expressions, and overloads Python's operators on expressions."""

from __future__ import annotations

import contextvars
import functools
import numbers
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias, TypeVar

import numpy as np

from tenloom import _core, error
from tenloom._core import Strength as Strength
from tenloom._core import as_number as as_number
from tenloom._node import Node, field
from tenloom._spellings import with_old_members
from tenloom.runtime import DataType
from tenloom.tirx import _truth

if TYPE_CHECKING:
    from types import FrameType

    from tenloom._jit.rules import Rules
    from tenloom.tirx.expr import Var

ExprLike: TypeAlias = "Operand | bool | int | float | np.generic"

_Function = TypeVar("_Function", bound=Callable[..., Any])

_FLOAT32_MAX = float(np.finfo(np.float32).max)

# The trace in progress, while `jit` treats sizes as variables. It knows their values in this call,
# and records each condition on them that it decides.
current_trace: contextvars.ContextVar[Any] = contextvars.ContextVar("trace", default=None)
# The typing rules of the caller's array library, which replace TVM's during any `jit` trace.
jit_rules: contextvars.ContextVar[Rules | None] = contextvars.ContextVar("rules", default=None)


def marked(e: PrimExpr, strength: Strength, precise: PrimExpr | None = None) -> PrimExpr:
    """Returns a new Python object for the same node, with this promotion strength and unrounded
    value. Both belong to the Python object, so `e` keeps its own."""
    copy = _core.cast(e.dtype, e)
    copy._strength, copy._precise = strength, precise
    return copy


def as_sizes(extents: Sequence[PrimExpr]) -> Sequence[PrimExpr]:
    """Under `jit`, marks extents as Python numbers, which do not affect the dtype of a result."""
    return list(map(as_number, extents)) if jit_rules.get() else extents


def decided(condition: PrimExpr) -> bool | None:
    """Evaluates a condition on the sizes and scalars of the call that `jit` is tracing. Returns
    None outside such a trace, or if the condition depends on anything else."""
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
    if dtype is None and jit_rules.get():
        exact_dtype = "float64" if isinstance(value, float) else _inferred_dtype(value)
        return as_number(const(value, exact_dtype))
    dtype = DataType(_inferred_dtype(value) if dtype is None else dtype)
    if isinstance(value, float) or (dtype._is_float and abs(value) >= 2**63):
        return _core.float_constant(dtype, float(value))
    if -(2**63) <= value < 2**64:
        is_unsigned = value >= 2**63
        as_int64 = value - 2**64 if is_unsigned else value
        result = _core.int_constant(dtype, as_int64, is_unsigned)
        if not dtype._is_integer or dtype.lanes > 1 or getattr(result, "value", value) == value:
            return result
    raise error.ValueError(f"{value} does not fit {dtype}")


def const_like(value: int | float, model: PrimExpr) -> PrimExpr:
    """Returns a constant that does not promote `model` when the two are operands of one operator,
    under TVM's rules or those of `jit`."""
    return const(value, None if jit_rules.get() else model.dtype)


def as_exprs(*values: ExprLike) -> list[PrimExpr]:
    """Converts the operands of one operator to expressions. By TVM's rules a Python float keeps its
    precision if another operand is float64, and NumPy scalars count as Python numbers, so that `x /
    np.sqrt(n)` keeps the dtype of x."""
    if rules := jit_rules.get():
        return rules.operands(values)
    operands = [value._expr() if isinstance(value, Operand) else value for value in values]
    is_double = any(isinstance(x, PrimExpr) and x.dtype == "float64" for x in operands)
    if is_double:
        operands = [
            x._precise if isinstance(x, PrimExpr) and x._precise is not None else x
            for x in operands
        ]
    plain = [x.item() if isinstance(x, np.generic) else x for x in operands]
    return [const(x, "float64" if is_double and isinstance(x, float) else None) for x in plain]


def as_expr(value: ExprLike) -> PrimExpr:
    return as_exprs(value)[0]


def as_list(items: Any) -> list[Any]:
    """Converts a list or a tuple to a list, and wraps any other value in one."""
    return list(items) if isinstance(items, list | tuple) else [items]


def as_shape(shape: ExprLike | Iterable[ExprLike]) -> list[PrimExpr]:
    """Float extents are truncated."""
    extents = shape if isinstance(shape, Iterable) else [shape]
    return [as_expr(int(n) if isinstance(n, float) else n) for n in extents]


def as_index(value: ExprLike) -> PrimExpr:
    """Converts a subscript or an extent. Arithmetic on indices alone gets the exact index type."""
    return _core.as_index(as_expr(value))


def as_guard(condition: ExprLike) -> PrimExpr:
    """Converts a condition to a scalar bool, in which comparisons of indices are exact."""
    if isinstance(condition, Verbatim):
        return condition._expr()
    test = as_expr(condition)
    if test.dtype._is_float or test.dtype.lanes > 1:
        raise error.TypeError(f"expected a bool condition, got {test} of dtype {test.dtype}")
    return _core.as_guard(test.astype("bool"))


def index_var(name: str, declared: str = "int32") -> Var:
    return _core.make("Var", dtype="index", name=name, declared=declared)  # type: ignore[no-any-return]


def ramp(base: ExprLike, stride: ExprLike, lanes: int) -> PrimExpr:
    first, step = as_exprs(base, stride)
    dtype = (first + step).dtype
    if lanes == 1:
        return first
    fields = {"base": first.astype(dtype), "stride": step.astype(dtype)}
    return _core.make("Ramp", dtype=dtype._with_lanes(lanes), **fields)  # type: ignore[no-any-return]


class WholeTensors:
    """Hooks that implement operators and the array protocols on whole tensors. The implementations
    are in higher layers, so `tenloom/__init__.py` installs them."""

    elementwise: ClassVar[Callable[..., Any]]
    matrix_product: ClassVar[Callable[..., Any]]
    # The remaining hooks serve `jit`.
    mapped: ClassVar[Callable[..., Any]]
    operator: ClassVar[Callable[..., Any]]
    updated: ClassVar[Callable[..., Any]]
    subscripted: ClassVar[Callable[..., Any]]
    assign: ClassVar[Callable[..., Any]]
    attribute: ClassVar[Callable[..., Any]]
    elements: ClassVar[Callable[..., Any]]
    truth: ClassVar[Callable[..., Any]]
    namespace: ClassVar[Callable[..., Any]]
    array_ufunc: ClassVar[Callable[..., Any]]
    array_function: ClassVar[Callable[..., Any]]
    torch_function: ClassVar[Callable[..., Any]]


class ArrayLike:
    """Implements the protocols through which NumPy and PyTorch dispatch their functions."""

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        return WholeTensors.namespace()

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return WholeTensors.array_function(function, args, kwargs)

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return WholeTensors.torch_function(function, args, kwargs or {})


# For each ufunc, the reflected method to call on the right operand when the left is a NumPy scalar.
_REFLECTED = {
    "add": "radd",
    "subtract": "rsub",
    "multiply": "rmul",
    "divide": "rtruediv",
    "floor_divide": "rfloordiv",
    "remainder": "rmod",
    "power": "rpow",
    "bitwise_and": "rand",
    "bitwise_or": "ror",
    "bitwise_xor": "rxor",
    "left_shift": "rlshift",
    "right_shift": "rrshift",
    "less": "gt",
    "less_equal": "ge",
    "greater": "lt",
    "greater_equal": "le",
    "equal": "eq",
    "not_equal": "ne",
}


def array_ufunc(self: Any, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
    name, first = _REFLECTED.get(ufunc.__name__), args[0]
    is_left_scalar = isinstance(first, np.generic | np.ndarray) and first.ndim == 0
    is_plain_call = method == "__call__" and not kwargs
    if name and is_left_scalar and is_plain_call and isinstance(self, Operand):
        return getattr(self, f"__{name}__")(first[()])
    return WholeTensors.array_ufunc(ufunc, method, args, kwargs)


def _map_over_tensors(name: str, formula: Callable[..., Any], *operands: Any) -> Any:
    """Applies `formula` elementwise if the result is a tensor, as it is when any operand is a whole
    tensor. Returns None if the result is a scalar expression, which the caller builds."""
    rules = jit_rules.get()
    if any(getattr(operand, "_is_whole_tensor", False) for operand in operands):
        elementwise_map = WholeTensors.mapped if rules else WholeTensors.elementwise
        return elementwise_map(name.lower(), formula, *operands)
    if rules and any(map(_is_array, operands)) and rules.gives_scalar_array(operands):
        return WholeTensors.mapped(name.lower(), formula, *operands)
    return None


def on_tensors_too(function: _Function) -> _Function:
    """Decorates a scalar function so that it broadcasts over whole tensors among its positional
    arguments."""

    @functools.wraps(function)
    def lifted(*operands: Any, **named: Any) -> Any:
        formula = functools.partial(function, **named)
        tensor = _map_over_tensors(function.__name__, formula, *operands)
        return formula(*operands) if tensor is None else tensor

    return lifted  # type: ignore[return-value]


def _lifted(build: Callable[..., PrimExpr]) -> Callable[..., PrimExpr]:
    """As `on_tensors_too`, for a builder whose first argument names the operator."""

    def function(name: str, *operands: ExprLike) -> PrimExpr:
        tensor = _map_over_tensors(name, functools.partial(build, name), *operands)
        return build(name, *operands) if tensor is None else tensor

    return function


@_lifted
def binary(op: str, a: ExprLike, b: ExprLike) -> PrimExpr:
    return (jit_rules.get() or _core).binary(op, *as_exprs(a, b))


@_lifted
def call(name: str, *args: ExprLike) -> PrimExpr:
    return (jit_rules.get() or _core).call(name, as_exprs(*args))


@_lifted
def choose(name: str, condition: ExprLike, a: ExprLike, b: ExprLike) -> PrimExpr:
    """Builds the conditional that `name` names: "Select" or "if_then_else"."""
    if rules := jit_rules.get():
        return rules.choose(name, *as_exprs(condition, a, b))
    choice = _core.call(name, [as_expr(condition), *as_exprs(a, b)])
    return choice if isinstance(condition, Verbatim) else _core.with_guard(choice)


def _is_real(value: Any) -> bool:
    is_scalar = isinstance(value, Operand | numbers.Real | np.generic)
    return is_scalar and not isinstance(value, np.complexfloating)


def _is_array(value: Any) -> bool:
    return isinstance(value, ArrayLike) and not _truth.is_in_formula()


def operator_of(op: str, swapped: bool = False) -> Callable[[Operand, Any], PrimExpr]:
    """Returns the method that overloads a binary operator, or with `swapped` its reflected form."""

    def apply(self: Operand, other: ExprLike) -> PrimExpr:
        if jit_rules.get() and (not _is_real(other) or (op == "pow" and _is_array(self))):
            return WholeTensors.operator(op, *((other, self) if swapped else (self, other)))  # type: ignore[no-any-return]
        if not _is_real(other):
            if hasattr(other, "__dlpack__") and op not in ("EQ", "NE"):
                raise error.TypeError("a formula cannot hold an array: pass it as an argument")
            return NotImplemented  # type: ignore[no-any-return]
        if (tensor := _map_over_tensors(op, apply, self, other)) is not None:
            return tensor  # type: ignore[no-any-return]
        a, b = as_exprs(other, self) if swapped else as_exprs(self, other)
        if op == "pow":
            return _as_in_python(op, a, b, call(op, a, b), sys._getframe(1))
        if rules := jit_rules.get():
            result = rules.divide(a, b) if op == "Div" else rules.binary(op, a, b)
            return _as_in_python(op, a, b, result, sys._getframe(1))
        if op == "Div" and not (a.dtype._is_float or b.dtype._is_float):
            raise error.TypeError(
                f"`/` on the integers {a} and {b} is ambiguous: use `//` to round down, "
                "te.truncdiv to round toward zero, or astype for a float"
            )
        return _core.binary(op, a, b)

    return apply


class Operand:
    """The base of everything that can be an operand in an expression."""

    __array_ufunc__ = array_ufunc
    _is_whole_tensor = False

    def _expr(self) -> PrimExpr:
        raise NotImplementedError

    # With a visible `__getattr__`, a type checker would accept any attribute name.
    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if jit_rules.get() and not name.startswith("_"):
                return WholeTensors.attribute(self, name)
            return object.__getattribute__(self, name)

    __add__, __radd__ = operator_of("Add"), operator_of("Add", swapped=True)
    __sub__, __rsub__ = operator_of("Sub"), operator_of("Sub", swapped=True)
    __mul__, __rmul__ = operator_of("Mul"), operator_of("Mul", swapped=True)
    __truediv__, __rtruediv__ = operator_of("Div"), operator_of("Div", swapped=True)
    __floordiv__, __rfloordiv__ = operator_of("FloorDiv"), operator_of("FloorDiv", swapped=True)
    __mod__, __rmod__ = operator_of("FloorMod"), operator_of("FloorMod", swapped=True)
    __rpow__ = operator_of("pow", swapped=True)
    __and__, __rand__ = operator_of("And"), operator_of("And", swapped=True)
    __or__, __ror__ = operator_of("Or"), operator_of("Or", swapped=True)
    __xor__, __rxor__ = operator_of("Xor"), operator_of("Xor", swapped=True)
    __lshift__, __rlshift__ = operator_of("ShiftLeft"), operator_of("ShiftLeft", swapped=True)
    __rshift__, __rrshift__ = operator_of("ShiftRight"), operator_of("ShiftRight", swapped=True)
    __lt__, __gt__ = operator_of("LT"), operator_of("LT", swapped=True)
    __le__, __ge__ = operator_of("LE"), operator_of("LE", swapped=True)

    def __pow__(self, exponent: ExprLike) -> PrimExpr:
        if jit_rules.get() and (_is_array(self) or _is_array(exponent) or not _is_real(exponent)):
            return WholeTensors.operator("pow", self, exponent)  # type: ignore[no-any-return]
        if not jit_rules.get() and isinstance(exponent, int | float) and exponent == 2:

            def square(x: PrimExpr) -> PrimExpr:
                keeps_dtype = x.dtype._is_float or isinstance(exponent, int)
                return x * x if keeps_dtype else call("pow", x, exponent)

            return self._mapped("square", square)
        result = call("pow", self, exponent)
        if not (jit_rules.get() and isinstance(result, PrimExpr)):
            return result
        return _as_in_python("pow", self._expr(), as_expr(exponent), result, sys._getframe(1))

    def _mapped(self, name: str, formula: Callable[[PrimExpr], PrimExpr]) -> PrimExpr:
        tensor = _map_over_tensors(name, formula, self)
        if tensor is not None:
            return tensor  # type: ignore[no-any-return]
        x, rules = self._expr(), jit_rules.get()
        return rules.wrapped(formula(x), [x]) if rules else formula(x)

    def __neg__(self) -> PrimExpr:
        return self._mapped("negative", (jit_rules.get() or _core).negate)

    def __pos__(self) -> PrimExpr:
        return self._mapped("identity", lambda x: x)

    def __abs__(self) -> PrimExpr:
        return self._mapped("abs", functools.partial(call, "abs"))

    def __invert__(self) -> PrimExpr:
        def inverted(x: PrimExpr) -> PrimExpr:
            if x.dtype == "bool":
                return call("Not", x)
            return x ^ marked(const(-1).astype(x.dtype), x._strength)

        return self._mapped("invert", inverted)

    def astype(self, dtype: Any, **options: Any) -> PrimExpr:
        is_plain = isinstance(dtype, DataType) and not options and "complex" not in dtype
        if jit_rules.get() and not is_plain and _is_array(self):
            return WholeTensors.attribute(self, "astype")(dtype, **options)  # type: ignore[no-any-return]
        cast = (jit_rules.get() or _core).cast
        return self._mapped("cast", functools.partial(cast, DataType(dtype)))

    def equal(self, other: ExprLike) -> PrimExpr:
        return binary("EQ", self, other)


class Verbatim(Operand):
    """A condition that is used as written: `as_guard` does not make its comparisons exact."""

    def __init__(self, condition: PrimExpr) -> None:
        self._condition = condition

    def _expr(self) -> PrimExpr:
        return self._condition


def truth_under_jit(value: Operand) -> bool | None:
    """Returns the truth value if it follows from constants or from the sizes and numbers of the
    call that `jit` is tracing. Returns None outside `jit`, and where it is unknown in a formula."""
    if not jit_rules.get():
        return None
    answer = None if value._is_whole_tensor else decided(value._expr())
    return WholeTensors.truth(value) if answer is None and not _truth.is_in_formula() else answer


def no_truth_value(subject: object) -> Exception:
    return error.ValueError(
        f"{subject} has no truth value until the kernel runs: in place of `if`, `and`, `or`, "
        "`not`, `min` and `max`, use te.if_then_else, te.all, te.any, ~, te.min and te.max"
    )


def _equation(op: str) -> Callable[[Operand, Any], PrimExpr]:
    """Returns `__eq__` or `__ne__`. The result records its call site for `_asks_for_values`."""
    build = operator_of(op)

    def apply(self: Operand, other: ExprLike) -> PrimExpr:
        result = build(self, other)
        if isinstance(result, PrimExpr):
            result._site = _truth.site_of(sys._getframe(1))
        return result

    return apply


def require_hashable(e: PrimExpr, frame: FrameType) -> None:
    """Refuses a user's lookup of an axis or an element in a set or a dict. The lookup would never
    find a number, whatever values the expression takes when the kernel runs."""
    if _truth.is_internal(frame):
        return
    is_lookup = jit_rules.get() or (
        _truth.is_in_formula()
        and (_truth.searches_literal(frame) or _truth.searches_constants(frame))
    )
    if is_lookup and _truth.varies(e):
        raise error.TypeError(
            f"{e} has no value to look up in a set or a dict until the kernel runs: compare it, "
            "and use te.any or te.if_then_else"
        )


def _require_known_number(e: PrimExpr, frame: FrameType) -> None:
    """Refuses to hash or print a Python number whose value is unknown while `jit` traces, such as
    the counter of a traced loop. The key or the text would be the expression's and not the
    number's."""
    rules = jit_rules.get()
    if rules and e._strength is Strength.NUMBER and not _truth.is_internal(frame):
        rules.require_known(e)


def _as_in_python(op: str, a: PrimExpr, b: PrimExpr, result: Any, frame: FrameType) -> PrimExpr:
    """Under `jit`, gives an operator that the user wrote on Python numbers Python's semantics."""
    rules = jit_rules.get()
    if rules and not _truth.is_internal(frame):
        return rules.as_in_python(op, a, b, result)  # type: ignore[no-any-return]
    return result  # type: ignore[no-any-return]


class Comparable(Operand):
    """An operand on which `==` builds an expression too."""

    __eq__: Any = _equation("EQ")
    __ne__: Any = _equation("NE")

    def __bool__(self) -> bool:
        if (answer := truth_under_jit(self)) is not None:
            return answer
        raise no_truth_value(self._expr())


@with_old_members
class PrimExpr(Comparable, Node):
    dtype: DataType = field("dtype")
    # The promotion strength and the unrounded value, for `jit`: see `te/typing/arithmetic.h`.
    _strength = Strength.DATA
    _precise: PrimExpr | None = None
    # Set on a Python int that data-dependent control flow may have replaced by a narrow scalar: the
    # condition under which it was replaced, and the scalar's dtype.
    _narrowing: tuple[PrimExpr, DataType] | None = None
    # Set on the result of `==` or `!=`: the frame and bytecode offset of the comparison, and for
    # two tensors the answer by identity, which `bool` gives.
    _site: tuple[int, int] | None = None
    _truth_value: bool | None = None

    def _expr(self) -> PrimExpr:
        return self

    def __hash__(self) -> int:
        if (trace := current_trace.get()) is not None:
            trace.refuse_hash(self)
        _require_known_number(self, sys._getframe(1))
        require_hashable(self, sys._getframe(1))
        return self._address

    def __repr__(self) -> str:
        _require_known_number(self, sys._getframe(1))
        return super().__repr__()
