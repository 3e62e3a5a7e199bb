"""The types of a jitted function's formulas, which follow its caller's library and not TVM.

An expression carries two things beside its dtype:

- Its `Strength`. Python's numbers, axes and sizes yield to the dtype of the data that they meet.
  Until then they are worked as Python would: floats in 64 bits, and integers without wrapping.
- Its `_precise` value, before that was rounded to its dtype. This is the float64 of such a number,
  or the float32 of a 16-bit float, and is what the next operation takes. Stages keep it too.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tenloom import _core, error, te
from tenloom._jit import exact
from tenloom._jit.promotion import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    UINT64,
    Promotion,
    is_half,
    is_unsigned,
    kind_of,
)
from tenloom._jit.scalars import Number, is_scalar
from tenloom.runtime import DataType
from tenloom.tirx import expr
from tenloom.tirx._operands import (
    Operand,
    PrimExpr,
    Strength,
    as_number,
    const,
    decided,
    marked,
)

_COMPARISONS = ("EQ", "NE", "LT", "LE")
# Modulo a power of two, these give the same whether an operand or the result is wrapped.
_MODULAR = ("Add", "Sub", "Mul", "And", "Or", "Xor")
# These round nothing, and so have no need of more bits.
_SELECTING = ("Min", "Max", "abs", "negative", "Select", "if_then_else")
# These jump, and so must see the very values that the caller would.
_STEPPED = ("floor", "ceil", "trunc", "round", "fmod", "nextafter")
_FOR_INTEGERS_TOO = ("abs", "popcount", "floor", "ceil", "trunc", "round")

_Build = Callable[..., PrimExpr]


def _precise(e: PrimExpr) -> PrimExpr:
    return e if e._precise is None else e._precise


def _rounded(value: PrimExpr, dtype: DataType, strength: Strength) -> PrimExpr:
    precise = None if value.dtype == dtype else value
    return marked(_core.cast(dtype, value), strength, precise)


def _are_numbers(operands: Sequence[PrimExpr]) -> bool:
    return all(x._strength is Strength.NUMBER for x in operands)


@dataclass(frozen=True)
class _Stage:
    tensor: te.Tensor  # Which keeps its address taken.
    strength: Strength
    precise: te.Tensor | None = None


def _key(tensor: te.Tensor) -> tuple[int, int]:
    return tensor.op._address, tensor.value_index


class Rules:
    """One trace's. `tirx`, `te` and `topi` hand each operation to it."""

    def __init__(self, promotion: Promotion, variables: Sequence[expr.Var]) -> None:
        self.promotion = promotion
        self._variables = variables
        self._arguments: set[tuple[int, int]] = set()
        self._stages: dict[tuple[int, int], _Stage] = {}
        self._assigned: dict[tuple[int, int], tuple[te.Tensor, te.Tensor]] = {}  # Old and new.
        self.reads_after_writing = False  # Of one argument, after another was changed.
        self._ranges: dict[int, tuple[expr.Var, tuple[PrimExpr, PrimExpr]]] = {}
        # A stage of numbers is stored before it meets any data, so in the widest that it may meet.
        self._weak_float = FLOAT64 if promotion.default_float == FLOAT64 else FLOAT32

    def add_argument(self, tensor: te.Tensor, is_weak: bool) -> None:
        self._arguments.add(_key(tensor))
        if is_weak:
            self._stages[_key(tensor)] = _Stage(tensor, Strength.WEAK)
        if tensor.dtype == FLOAT64:
            self._weak_float = FLOAT64

    def add_axis(self, var: expr.Var, begin: PrimExpr, extent: PrimExpr) -> None:
        self._ranges[var._address] = var, (begin, extent)

    def operands(self, values: Sequence[Any]) -> list[PrimExpr]:
        """Of one operator. Beside a float, an integer may have any number of bits."""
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
        build = functools.partial(_core.binary, op)
        if op in _COMPARISONS:
            return self._compared(op, a, b)
        if _are_numbers([a, b]) and not (a.dtype._is_float or b.dtype._is_float):
            return as_number(exact.binary(op, a, b))
        return self._applied(op, build, [a, b], *self._common([a, b]))

    def divide(self, a: PrimExpr, b: PrimExpr) -> Any:
        """Python's `/`."""
        dtype, strength = self._common([a, b])
        if not dtype._is_float and _are_numbers([a, b]):
            # The quotient of sizes is a float that Python can work with.
            if isinstance(a, expr.IntImm) and isinstance(b, expr.IntImm):
                return a.value / b.value
            if is_scalar(a, self._variables) and is_scalar(b, self._variables):
                return Number(_core.binary("Div", *(exact.cast(FLOAT64, x) for x in (a, b))))
        if not dtype._is_float:
            dtype = self.promotion.quotient(dtype)
        return self._applied("Div", functools.partial(_core.binary, "Div"), [a, b], dtype, strength)

    def call(self, name: str, operands: Sequence[PrimExpr]) -> PrimExpr:
        def build(*args: PrimExpr) -> PrimExpr:
            return _core.call(name, args)

        if name == "Not":
            return marked(build(*operands), operands[0]._strength)
        dtype, strength = self._common(operands)
        power = self._by_multiplying(operands, dtype, strength) if name == "pow" else None
        if power is not None:
            return power
        if dtype._is_float:
            return self._applied(name, build, operands, dtype, strength)
        if name == "fmod":
            return self.binary("Mod", *operands)
        if name in _FOR_INTEGERS_TOO:
            return marked(build(*operands), strength)
        if name == "pow" and not (_are_numbers(operands) and isinstance(operands[1], expr.IntImm)):
            raise error.TypeError(
                "power: an integer takes a constant exponent of 0 or more: cast it with astype"
            )
        dtypes = [x.dtype if x._strength is strength else dtype for x in operands]
        return self._applied(name, build, operands, self.promotion.inexact(dtypes), strength)

    def choose(self, name: str, condition: PrimExpr, a: PrimExpr, b: PrimExpr) -> PrimExpr:
        def build(x: PrimExpr, y: PrimExpr) -> PrimExpr:
            return _core.with_guard(_core.call(name, [condition, x, y]))

        if _are_numbers([a, b]) and not (a.dtype._is_float or b.dtype._is_float):
            return as_number(build(a, b))
        return self._applied(name, build, [a, b], *self._common([a, b]))

    def negate(self, x: PrimExpr) -> PrimExpr:
        if x._strength is Strength.NUMBER and not x.dtype._is_float:
            return self.binary("Sub", const(0), x)
        return self._applied("negative", _core.negate, [x], x.dtype, x._strength)

    def cast(self, dtype: DataType, x: PrimExpr) -> PrimExpr:
        strength = Strength.SCALAR if x._strength is Strength.SCALAR else Strength.DATA
        if x._strength is Strength.NUMBER:
            return marked(exact.cast(dtype, _precise(x)), strength)
        if dtype == x.dtype:
            return marked(x, strength, x._precise)
        return marked(_core.cast(dtype, _precise(x) if dtype._is_float else x), strength)

    def _common(self, operands: Sequence[PrimExpr]) -> tuple[DataType, Strength]:
        """The strongest operands decide, unless weaker ones are of a higher kind."""

        def joined(strength: Strength) -> DataType:
            dtypes = (x.dtype for x in operands if x._strength is strength)
            if strength is Strength.NUMBER:
                return max(dtypes, key=kind_of)
            return functools.reduce(lambda a, b: a if a == b else self.promotion.join(a, b), dtypes)

        strength, *weaker = sorted({x._strength for x in operands}, reverse=True)
        dtype = joined(strength)
        for other in weaker:
            if kind_of(theirs := joined(other)) > kind_of(dtype):
                dtype = theirs if other is Strength.SCALAR else self._default(theirs)
                strength = Strength.WEAK if self.promotion.has_weak_arrays else strength
        return dtype, strength

    def _default(self, like: DataType) -> DataType:
        return (BOOL, self.promotion.default_int, self.promotion.default_float)[kind_of(like)]

    def _applied(
        self,
        name: str,
        build: _Build,
        operands: Sequence[PrimExpr],
        dtype: DataType,
        strength: Strength,
    ) -> PrimExpr:
        """An operation whose operands and result are all of `dtype`."""
        if strength is Strength.NUMBER:
            return as_number(build(*(exact.cast(FLOAT64, _precise(x)) for x in operands)))
        has_more_bits = any(x._precise is not None and is_half(x.dtype) for x in operands)
        widens = is_half(dtype) and (has_more_bits if name in _SELECTING else name not in _STEPPED)
        working = FLOAT32 if widens else dtype
        for x in operands:
            if x._strength is Strength.NUMBER and x.dtype._is_integer and dtype._is_integer:
                self._require_fit(x, dtype, wraps=name in _MODULAR)
        return _rounded(build(*(self.cast(working, x) for x in operands)), dtype, strength)

    def _require_fit(self, number: PrimExpr, dtype: DataType, wraps: bool) -> None:
        if wraps and self.promotion.wraps_numbers:
            return
        limits = np.iinfo(dtype)
        for value in exact.choices(number):
            tests = [self._compared("LE", const(limits.min), value)]
            if limits.max < 2**63:
                tests.append(self._compared("LE", value, const(limits.max)))
            if not (isinstance(value, expr.IntImm) or is_scalar(value, self._variables)):
                # No more can be known of an axis than that it has 32 bits.
                if dtype.bits >= 32:
                    tests = tests[:1] if is_unsigned(dtype) and not wraps else []
                tests = [_core.simplified(test, list(self._ranges.values())) for test in tests]
            if not all(
                test.value if isinstance(test, expr.IntImm) else decided(test) for test in tests
            ):
                raise error.OverflowError(
                    f"the integer {value} is out of bounds for {dtype}: cast the data to a wider "
                    "dtype with astype"
                )

    def _compared(self, op: str, a: PrimExpr, b: PrimExpr) -> PrimExpr:
        dtype, strength = self._common([a, b])
        if not (a.dtype._is_float or b.dtype._is_float):
            a, b = (exact.unwrapped(x) if x._strength is Strength.NUMBER else x for x in (a, b))
            result = exact.compare(op, a, b)
        else:
            dtype = FLOAT64 if strength is Strength.NUMBER else dtype
            result = _core.binary(op, self.cast(dtype, a), self.cast(dtype, b))
        is_array = strength is Strength.WEAK  # A bool has no precision to take.
        return marked(result, Strength.DATA if is_array else strength)

    def _by_multiplying(
        self, operands: Sequence[PrimExpr], dtype: DataType, strength: Strength
    ) -> PrimExpr | None:
        """A square, or an integer's power."""
        base, exponent = operands
        count = getattr(_precise(exponent), "value", None)
        if not isinstance(count, int | float) or not (
            count == 2 if dtype._is_float else count >= 0
        ):
            return None
        if strength is not Strength.NUMBER:
            converted = self.cast(dtype, base)
            base = marked(converted, strength, converted._precise)
        elif dtype._is_float:
            base = as_number(exact.cast(FLOAT64, _precise(base)))
        if count == 0:
            return marked(const(1, base.dtype), strength)
        result = base
        for bit in f"{int(count):b}"[1:]:
            result = self.binary("Mul", result, result)
            result = self.binary("Mul", result, base) if bit == "1" else result
        return result

    # Reductions and stages

    def _stored(self, x: PrimExpr) -> PrimExpr:
        """As the element of an array."""
        if x._strength is not Strength.NUMBER:
            return x
        if x.dtype._is_float:
            return marked(self.cast(self._weak_float, x), Strength.WEAK)
        if x.dtype == UINT64:
            return marked(x, Strength.DATA)
        is_weak = self.promotion.has_weak_arrays and x.dtype._is_integer
        dtype = INT64 if isinstance(x, expr.IntImm) and x.dtype == INT64 else self._default(x.dtype)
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
            _rounded(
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
                self._stages[_key(tensor)] = _Stage(
                    tensor, strength, None if tensor is stored else stored
                )
            tensors.append(tensor)
        return tensors

    def read(self, tensor: te.Tensor, indices: Sequence[PrimExpr]) -> PrimExpr:
        tensor = self.current(tensor)
        stage = self._stages.get(_key(tensor)) or _Stage(tensor, Strength.DATA)
        strength = stage.strength
        if strength is Strength.DATA and not indices and self.promotion.demotes_rank_zero:
            strength = Strength.SCALAR
        precise = None if stage.precise is None else _core.read(stage.precise, indices)
        return marked(_core.read(tensor, indices), strength, precise)

    def common_dtype(self, tensors: Sequence[te.Tensor]) -> DataType:
        """That of an operator on their elements."""
        return self._common([self.read(x, [const(0)] * x.ndim) for x in tensors])[0]

    def unrounded(self, tensor: te.Tensor) -> te.Tensor:
        """The stage that formulas read in its place."""
        tensor = self.current(tensor)
        stage = self._stages.get(_key(tensor))
        return tensor if stage is None or stage.precise is None else stage.precise

    def _is_weak(self, tensor: te.Tensor) -> bool:
        stage = self._stages.get(_key(tensor))
        return stage is not None and stage.strength is Strength.WEAK

    def current(self, tensor: te.Tensor) -> te.Tensor:
        """What the tensor holds now, after any assignment to it."""
        _require_current(tensor)
        key = _key(tensor)
        if self._assigned and key in self._arguments:
            self.reads_after_writing |= any(
                k != key and k in self._arguments for k in self._assigned
            )
        return self._assigned[key][1] if key in self._assigned else tensor

    def assign(self, tensor: te.Tensor, subscripts: Any, value: Any) -> None:
        if not self.promotion.updates_in_place:
            raise error.TypeError("JAX's arrays cannot be changed: return what te.update gives")
        from tenloom._jit.assignment import assigned  # Not every function needs `topi`.

        self._assigned[_key(tensor)] = tensor, assigned(self.current(tensor), subscripts, value)

    def new_values(self, argument: te.Tensor) -> te.Tensor | None:
        return self._assigned.get(_key(argument), (None, None))[1]

    def updated(self, tensor: te.Tensor, result: Any) -> Any:
        """What `tensor += ...` leaves in the variable. Only an argument's other names see it."""
        if not self.promotion.updates_in_place:
            return result
        if _key(tensor) in self._arguments:
            if kind_of(result.dtype) > kind_of(tensor.dtype):
                raise error.TypeError(
                    f"a tensor of {tensor.dtype} cannot take {result.dtype} in place"
                )
            self.assign(tensor, ..., result)
            return tensor
        if not isinstance(result, te.Tensor):
            return result
        if result.dtype != tensor.dtype and not self._is_weak(tensor):
            if kind_of(result.dtype) > kind_of(tensor.dtype):
                raise error.TypeError(
                    f"a tensor of {tensor.dtype} cannot take {result.dtype} in place"
                )
            result = result.astype(tensor.dtype)
        tensor._is_replaced = True
        return result

    def as_result(self, value: Any) -> te.Tensor:
        tensor: te.Tensor = (
            value if isinstance(value, te.Tensor) else te.compute((), lambda: value, "result")
        )
        tensor = self.current(tensor)
        if self._is_weak(tensor) and tensor.dtype._is_float and not self.promotion.has_weak_arrays:
            return _converted(tensor, self.promotion.default_float)
        return tensor


def _require_current(tensor: te.Tensor) -> None:
    if tensor._is_replaced:
        raise error.ValueError(
            f"{tensor.name!r} was changed in place under another name, which a jitted function "
            "cannot follow: write `a = a + b` in place of `a += b`"
        )


def _converted(tensor: te.Tensor, dtype: DataType) -> te.Tensor:
    if tensor.dtype == dtype:
        return tensor
    axes = [_core.spatial_axis(f"i{d}", n) for d, n in enumerate(tensor.shape)]
    element = _core.read(tensor, [axis.var for axis in axes])
    return _core.compute(tensor.op.name, axes, [_core.cast(dtype, element)], "elemwise")[0]
