"""The state of one trace, and its operators, which are typed as in the caller's library.

The extension's `Promotion` types each operator. This module keeps what only a trace knows: the
values of sizes, the ranges of axes, and each stage's strength in promotion and unrounded values.
"""

from __future__ import annotations

import contextlib
import math
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tenloom import _core, error, te, topi
from tenloom._arrays.memory import Key, Memory, key_of
from tenloom._arrays.operands import NeedsValue, known
from tenloom._arrays.table import users_line
from tenloom._core import Promotion, Strength
from tenloom._jit import numbers
from tenloom._jit.scalars import Number, is_scalar
from tenloom.runtime import DataType
from tenloom.tirx import expr
from tenloom.tirx._dtypes import is_half
from tenloom.tirx._operands import Operand, PrimExpr, as_expr, const, decided, marked
from tenloom.tirx._truth import is_in_formula
from tenloom.topi._shapes import shape_of

INT64, UINT64, FLOAT32, FLOAT64 = map(DataType, ["int64", "uint64", "float32", "float64"])
_MAX_SMALL_CONSTANT = 4096
_MANY_UNROLLED = 1000


def _precise(e: PrimExpr) -> PrimExpr:
    return e if e._precise is None else e._precise


@dataclass(frozen=True)
class _Stage:
    tensor: te.Tensor  # Holding it keeps its address from being reused.
    strength: Strength
    precise: te.Tensor | None = None  # Its values before they were rounded to its dtype.


class Rules:
    """The rules of one trace. `tirx`, `te` and `topi` hand each operation to them."""

    def __init__(
        self,
        promotion: Promotion,
        variables: Sequence[expr.Var],
        is_differentiated: bool,
        rolls: bool,
    ) -> None:
        self.promotion, self.memory = promotion, Memory()
        # Loops and branches have no derivatives, so such a trace does without them where it can.
        self.is_differentiated = is_differentiated
        self.rolls_counted_loops = rolls and not is_differentiated
        # The iterations of the rolled loops that could also have been unrolled.
        self.rolled_iterations = 0
        self._unrolled_iterations = 0  # Those of the loops that could not be rolled.
        # The loops and branches whose bodies are being traced on trial.
        self.trials: list[Any] = []
        self.gradients: list[_core.GradientRule] = []  # The gradients that the user has given.
        torch = sys.modules["torch"] if promotion.library == _core.Library.PYTORCH else None
        # Whether gradients flow at present, which the function may turn off for a while.
        self._records = torch.is_grad_enabled if torch and torch.is_grad_enabled() else lambda: True
        # Where an int does not fit the dtype that it meets, the other libraries raise.
        self._wraps_numbers = promotion.library == _core.Library.PYTORCH
        self._variables = variables
        self._stages: dict[Key, _Stage] = {}
        self._counters: list[tuple[expr.Var, tuple[PrimExpr, PrimExpr]]] = []
        self._reduction_axes: list[expr.Var] = []
        self._ranges: dict[int, tuple[expr.Var, tuple[PrimExpr, PrimExpr]]] = {}
        # A stage of Python floats is stored before it meets any data. So it gets the widest float
        # dtype that it may meet.
        self._weak_float = FLOAT64 if promotion.default_float == FLOAT64 else FLOAT32

    def add_argument(self, tensor: te.Tensor, is_weak: bool) -> None:
        self.memory.arguments[key_of(tensor)] = tensor
        if is_weak:
            self._stages[key_of(tensor)] = _Stage(tensor, Strength.WEAK)
        if tensor.dtype == FLOAT64:
            self._weak_float = FLOAT64

    def add_axis(self, axis: expr.IterVar) -> None:
        var = axis._field("var")
        if var._address not in self._ranges and axis._field("role") != "spatial":
            self._reduction_axes.append(var)
        self._ranges[var._address] = var, (axis._field("min"), axis._field("extent"))

    @contextlib.contextmanager
    def counting(self, axis: expr.IterVar) -> Iterator[None]:
        """The scope in which the body of a loop over this axis is traced."""
        self._counters.append((axis._field("var"), (axis._field("min"), axis._field("extent"))))
        try:
            yield
        finally:
            self._counters.pop()

    def counts(self) -> dict[int, int]:
        """Bounds on the induction variables of the enclosing loops, by their addresses."""
        ranges = {var._address: extent for var, (_, extent) in self._counters}
        return {key: n.value if isinstance(n, expr.IntImm) else 2**31 for key, n in ranges.items()}

    def note_unrolled(self, iterations: int, reason: str) -> None:
        """Counts iterations that could not be rolled, and warns once when they have become many. A
        trace for gradients unrolls by design."""
        before = self._unrolled_iterations
        self._unrolled_iterations += iterations
        if before < _MANY_UNROLLED <= self._unrolled_iterations and not self.is_differentiated:
            place = "" if ", at " in reason else f", at {users_line()}"
            warnings.warn(
                f"jit compiles each turn of a loop apart, since {reason}{place}", stacklevel=2
            )

    def as_in_python(self, op: str, a: PrimExpr, b: PrimExpr, result: Any) -> Any:
        """The result of an operator that the user wrote, with Python's checks if both operands are
        Python numbers."""
        if not all(x._strength is Strength.NUMBER for x in (a, b)):
            return result
        if is_in_formula() and not (self.is_scalar(a) and self.is_scalar(b)):
            return result
        return self.wrapped(numbers.result_of(op, a, b, result), [a, b])

    def wrapped(self, result: Any, operands: Sequence[PrimExpr]) -> Any:
        """Wraps an int result wherever the data has made an operand a narrow scalar."""
        is_int = isinstance(result, PrimExpr) and result.dtype._is_integer
        if not is_int or result._strength is not Strength.NUMBER or is_in_formula():
            return result
        return numbers.wrapped(result, operands, self._wraps_numbers)

    def is_reached(self) -> Any:
        """The condition under which Python would have come to what is being traced."""
        return te.all(*[control.condition for control in self.trials]) if self.trials else True

    def if_reached(self, value: Any, harmless: Any) -> Any:
        """The value where Python would have come to it, and elsewhere a harmless one. That matters
        in a trace for gradients, whose kernel evaluates both sides of a branch."""
        if not (self.is_differentiated and self.trials):
            return value
        return self.select(self.is_reached(), value, harmless)

    def require_known(self, number: PrimExpr) -> None:
        if is_in_formula() or self.is_scalar(number):
            return
        if self.trials:
            raise self.trials[-1].refuse("needs the value of a number")
        raise NeedsValue("this number has no value until the kernel runs")

    def is_scalar(self, e: PrimExpr) -> bool:
        return is_scalar(e, self._variables)

    def simplified(self, value: Any) -> Any:
        """The simplified value, which is a Python number if it is constant."""
        if not isinstance(value, Operand):
            return value
        e = value._expr()
        simple = e if isinstance(e, expr.IntImm) else _core.simplified(e, self._counters)
        return simple.value if isinstance(simple, expr.IntImm) else marked(simple, e._strength)

    def decide(self, condition: Any) -> bool | None:
        """The truth of a condition, if that follows from the ranges of the loops or from the call's
        sizes and numbers, and otherwise None. The latter adds a guard to the variant."""
        simple = self.simplified(condition)
        return decided(simple._expr()) if isinstance(simple, Operand) else bool(simple)

    def select(self, condition: Any, a: Any, b: Any) -> Any:
        """`a if condition else b`, which is resolved while tracing if it can be."""
        verdict = self.decide(condition)
        if verdict is None:
            return te.if_then_else(condition, a, b)
        return a if verdict else b

    def reads_an_element(self, tensor: te.Tensor, subscripts: Any) -> bool:
        """Whether `tensor[subscripts]` is a load in a formula, and not NumPy's indexing."""
        items = subscripts if isinstance(subscripts, tuple) else [subscripts]
        if is_in_formula():
            is_fixed = len(items) == tensor.ndim > 0 and all(type(i) is int for i in items)
            return not (is_fixed and self._is_small_constant(tensor))
        expressions = [
            i._expr() for i in items if isinstance(i, Operand) and not i._is_whole_tensor
        ]
        return self._uses_reduction_axis(expressions)

    def _uses_reduction_axis(self, expressions: Sequence[PrimExpr]) -> bool:
        return any(_core.uses(e, var) for e in expressions for var in self._reduction_axes)

    def gives_scalar_array(self, operands: Sequence[Any]) -> bool:
        """Whether an operator on scalars gives an array, which `+=` changes under all its names.
        PyTorch's do, where NumPy's give a scalar."""
        if self.promotion.library != _core.Library.PYTORCH or is_in_formula():
            return False
        return not self._uses_reduction_axis(
            [x._expr() for x in operands if isinstance(x, Operand)]
        )

    def _is_small_constant(self, tensor: te.Tensor) -> bool:
        """Whether the tensor is a small NumPy constant, whose elements Python can use as
        scalars."""
        is_small = (
            all(isinstance(n, expr.IntImm) for n in tensor.shape)
            and math.prod(shape_of(tensor)) <= _MAX_SMALL_CONSTANT
        )
        is_numpys = self.promotion.library == _core.Library.NUMPY and not self.is_weak(tensor)
        return is_small and is_numpys and known(tensor) is not None

    def operands(self, values: Sequence[Any]) -> list[PrimExpr]:
        """The operands of one operator, as expressions. Beside a float, an int of over 63 bits
        becomes a float too."""
        if any(isinstance(x, Operand) and x._expr().dtype._is_float for x in values):
            values = [float(x) if type(x) is int and abs(x) >= 2**63 else x for x in values]
        return list(map(self._operand, values))

    def _operand(self, value: Any) -> PrimExpr:
        if isinstance(value, Operand):
            return value._expr()
        if isinstance(value, np.generic) and not self.promotion.types_numpy_scalars:
            value = value.item()
        return const(value)

    # Operators

    def binary(self, op: str, a: PrimExpr, b: PrimExpr) -> PrimExpr:
        if op in ("FloorDiv", "FloorMod") and (a.dtype._is_float or b.dtype._is_float):
            return (topi.floor_divide if op == "FloorDiv" else topi.floor_mod)(a, b)  # type: ignore[no-any-return]
        if op not in ("EQ", "NE", "LT", "LE"):
            a, b = self.converted_for(a, b), self.converted_for(b, a)
        return self.promotion.binary(self._require_fit, op, a, b)

    def of_one_dtype(self, x: Any, others: Sequence[PrimExpr] = ()) -> Any:
        """`x` as an operand that is promoted with the others. If the data decides whether it is an
        int or a narrow scalar, and the result's dtype would differ, a run-time check refuses the
        scalar."""
        if not (narrowing := getattr(x, "_narrowing", None)):
            return x
        scalar = marked(self.cast(narrowing[1], x), Strength.DATA)
        with_int, with_scalar = (self.promotion.common_dtype([e, *others]) for e in (x, scalar))
        has_data = any(e._strength is not Strength.NUMBER for e in others)
        return x if has_data and with_int == with_scalar else numbers.as_int(x)

    def converted_for(self, x: PrimExpr, data: PrimExpr) -> PrimExpr:
        """Converts an int that may be a narrow scalar to the dtype of the data that it meets."""
        if not x._narrowing or data._strength is not Strength.DATA:
            return x
        x = as_expr(self.of_one_dtype(x, [data]))
        if not data.dtype._is_integer:
            return x
        return self.cast(
            data.dtype, x if self._wraps_numbers else numbers.fitting(x, [x], data.dtype)
        )

    def divide(self, a: PrimExpr, b: PrimExpr) -> Any:
        """Python's `/`. The quotient of two sizes is a `Number`, which Python's code can compute
        with."""
        if all(x._strength is Strength.NUMBER and not x.dtype._is_float for x in (a, b)):
            if isinstance(a, expr.IntImm) and isinstance(b, expr.IntImm):
                return a.value / b.value
            if is_scalar(a, self._variables) and is_scalar(b, self._variables):
                return Number(_core.binary("Div", self.cast(FLOAT64, a), self.cast(FLOAT64, b)))
        if a.dtype._is_float or b.dtype._is_float:
            a, b = self.converted_for(a, b), self.converted_for(b, a)
        return self.promotion.divide(self._require_fit, a, b)

    def call(self, name: str, operands: Sequence[PrimExpr]) -> PrimExpr:
        result = self.promotion.call(self._require_fit, name, operands)
        is_jax = self.promotion.library == _core.Library.JAX
        if name == "abs" and is_jax and self.is_differentiated and result.dtype._is_float:
            (x,) = operands
            if x._strength is not Strength.NUMBER:  # JAX's `abs` has the derivative 1 at 0.
                return self.choose("if_then_else", x == 0, x + 0.0, result)
        return result

    def choose(self, name: str, condition: PrimExpr, a: PrimExpr, b: PrimExpr) -> PrimExpr:
        return self.promotion.choose(self._require_fit, name, condition, a, b)

    def negate(self, x: PrimExpr) -> PrimExpr:
        return self.promotion.negate(self._require_fit, x)

    def cast(self, dtype: DataType, x: PrimExpr) -> PrimExpr:
        return _core.converted(dtype, x)

    def _require_fit(self, number: PrimExpr, dtype: DataType, wraps: bool) -> None:
        """Raises unless a Python int is known to fit the dtype of the data that it meets."""
        limits = np.iinfo(dtype)
        tests = [self.binary("LE", const(limits.min), number)]
        if limits.max < 2**63:
            tests.append(self.binary("LE", number, const(limits.max)))
        if not (isinstance(number, expr.IntImm) or is_scalar(number, self._variables)):
            # No more can be known of an axis than that it has 32 bits.
            if dtype.bits >= 32:
                tests = tests[:1] if limits.min == 0 and not wraps else []
            tests = [_core.simplified(test, list(self._ranges.values())) for test in tests]
        if not all(
            test.value if isinstance(test, expr.IntImm) else decided(test) for test in tests
        ):
            raise error.OverflowError(
                f"the integer {number} is out of bounds for {dtype}: cast the data to a wider "
                "dtype with astype"
            )

    # Reductions and stages

    def _stored(self, x: PrimExpr) -> PrimExpr:
        """The value in the dtype and with the strength that it has as an element of an array."""
        if x._strength is not Strength.NUMBER:
            return x
        if x.dtype._is_float:
            return marked(self.cast(self._weak_float, x), Strength.WEAK)
        if x.dtype == UINT64:
            return marked(x, Strength.DATA)
        is_weak = self.promotion.has_weak_arrays and x.dtype._is_integer
        is_wide = isinstance(x, expr.IntImm) and x.dtype == INT64
        dtype = INT64 if is_wide else self.promotion.default_like(x.dtype)
        return marked(self.cast(dtype, x), Strength.WEAK if is_weak else Strength.DATA)

    def reduce(
        self,
        sources: Sequence[PrimExpr],
        build: Callable[[list[PrimExpr]], Sequence[PrimExpr]],
        is_total: bool,
    ) -> list[PrimExpr]:
        terms = list(map(self._stored, sources))
        if is_total:
            terms = [
                x if x.dtype._is_float else self.cast(self.promotion.total(x.dtype), x)
                for x in terms
            ]
        results = build([self.cast(FLOAT32, x) if is_half(x.dtype) else x for x in terms])
        return [
            _core.rounded(
                result, x.dtype, x._strength if x._strength is Strength.WEAK else Strength.DATA
            )
            for result, x in zip(results, terms, strict=True)
        ]

    def compute(
        self, values: Sequence[PrimExpr], build: Callable[[list[PrimExpr]], Sequence[te.Tensor]]
    ) -> list[te.Tensor]:
        elements = list(map(self._stored, values))
        tensors = []
        for stored, x in zip(build(list(map(_precise, elements))), elements, strict=True):
            tensor = _converted(stored, x.dtype)
            if x._strength is Strength.WEAK or tensor is not stored:
                strength = x._strength if x._strength is Strength.WEAK else Strength.DATA
                self._stages[key_of(tensor)] = _Stage(
                    tensor, strength, None if tensor is stored else stored
                )
            tensors.append(tensor)
        self.memory.add(tensors)
        return tensors

    def read(self, tensor: te.Tensor, indices: Sequence[PrimExpr]) -> PrimExpr:
        tensor = self.memory.current(tensor)
        stage = self._stages.get(key_of(tensor)) or _Stage(tensor, Strength.DATA)
        strength = stage.strength
        if strength is Strength.DATA and not indices and self.promotion.demotes_rank_zero:
            strength = Strength.SCALAR
        if self.is_differentiated and tensor.dtype._is_float and not self._records():
            constant = raw_copy(tensor, tensor.dtype, _core.stop_gradient_tag)
            return marked(_core.read(constant, indices), strength)
        precise = None if stage.precise is None else _core.read(stage.precise, indices)
        return marked(_core.read(tensor, indices), strength, precise)

    def common_dtype(self, tensors: Sequence[te.Tensor]) -> DataType:
        """The dtype of an operator on the tensors' elements."""
        return self.promotion.common_dtype([self.read(x, [const(0)] * x.ndim) for x in tensors])

    def unrounded(self, tensor: te.Tensor) -> te.Tensor:
        """The stage that formulas read in place of the tensor: its values before any rounding."""
        tensor = self.memory.current(tensor)
        stage = self._stages.get(key_of(tensor))
        return tensor if stage is None or stage.precise is None else stage.precise

    def is_weak(self, tensor: te.Tensor) -> bool:
        stage = self._stages.get(key_of(tensor))
        return stage is not None and stage.strength is Strength.WEAK

    def as_result(self, value: Any) -> te.Tensor:
        tensor: te.Tensor = (
            value if isinstance(value, te.Tensor) else te.compute((), lambda: value, "result")
        )
        tensor = self.memory.current(tensor)
        if self.is_weak(tensor) and tensor.dtype._is_float and not self.promotion.has_weak_arrays:
            return _converted(tensor, self.promotion.default_float)
        return tensor


def raw_map(formula: Callable[..., Any], tensors: Sequence[te.Tensor], tag: str = "") -> te.Tensor:
    """A stage that applies the formula to the elements of tensors of one shape. It bypasses the
    rules of the trace, and so reads these very tensors, and not their arrays' present versions."""
    axes = [_core.spatial_axis(f"i{d}", n) for d, n in enumerate(tensors[0].shape)]
    elements = [_core.read(x, [axis.var for axis in axes]) for x in tensors]
    return _core.compute(tensors[0].op.name, axes, [formula(*elements)], tag, [])[0]


def raw_copy(tensor: te.Tensor, dtype: DataType, tag: str) -> te.Tensor:
    return raw_map(lambda element: _core.cast(dtype, element), [tensor], tag)


def _converted(tensor: te.Tensor, dtype: DataType) -> te.Tensor:
    return tensor if tensor.dtype == dtype else raw_copy(tensor, dtype, "elemwise")
