"""One trace's operations, whose types follow its caller's library and not TVM.

The extension's `Promotion` types each operator. This keeps what only a trace knows: the values of
sizes, the strength and the unrounded values of each stage, and what has been assigned.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tenloom import _core, error, te
from tenloom._core import Promotion, Strength, kind_of
from tenloom._jit.scalars import Number, is_scalar
from tenloom.runtime import DataType
from tenloom.tirx import expr
from tenloom.tirx._operands import Operand, PrimExpr, const, decided, marked
from tenloom.tirx._truth import is_in_formula

INT64, UINT64, FLOAT32, FLOAT64 = map(DataType, ["int64", "uint64", "float32", "float64"])


def _precise(e: PrimExpr) -> PrimExpr:
    return e if e._precise is None else e._precise


def _is_half(dtype: DataType) -> bool:
    return dtype._is_float and dtype.bits == 16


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
        self._arguments: dict[tuple[int, int], te.Tensor] = {}
        self._stages: dict[tuple[int, int], _Stage] = {}
        self._assigned: dict[tuple[int, int], tuple[te.Tensor, te.Tensor]] = {}  # Old and new.
        self.gradients: list[_core.GradientRule] = []  # The user's own.
        self.reads_after_writing = False  # Of one argument, after another was changed.
        # Of each branch or round that is being traced: its name, and the tensors made in it.
        self._bodies: list[tuple[str, dict[tuple[int, int], te.Tensor]]] = []
        self._ranges: dict[int, tuple[expr.Var, tuple[PrimExpr, PrimExpr]]] = {}
        # A stage of numbers is stored before it meets any data, so in the widest that it may meet.
        self._weak_float = FLOAT64 if promotion.default_float == FLOAT64 else FLOAT32

    def add_argument(self, tensor: te.Tensor, is_weak: bool) -> None:
        self._arguments[_key(tensor)] = tensor
        if is_weak:
            self._stages[_key(tensor)] = _Stage(tensor, Strength.WEAK)
        if tensor.dtype == FLOAT64:
            self._weak_float = FLOAT64

    @property
    def arguments(self) -> list[te.Tensor]:
        return list(self._arguments.values())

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
        return self.promotion.binary(self._require_fit, op, a, b)

    def divide(self, a: PrimExpr, b: PrimExpr) -> Any:
        """Python's `/`. The quotient of sizes is a float that Python can work with."""
        if all(x._strength is Strength.NUMBER and not x.dtype._is_float for x in (a, b)):
            if isinstance(a, expr.IntImm) and isinstance(b, expr.IntImm):
                return a.value / b.value
            if is_scalar(a, self._variables) and is_scalar(b, self._variables):
                return Number(_core.binary("Div", self.cast(FLOAT64, a), self.cast(FLOAT64, b)))
        return self.promotion.divide(self._require_fit, a, b)

    def call(self, name: str, operands: Sequence[PrimExpr]) -> PrimExpr:
        return self.promotion.call(self._require_fit, name, operands)

    def choose(self, name: str, condition: PrimExpr, a: PrimExpr, b: PrimExpr) -> PrimExpr:
        return self.promotion.choose(self._require_fit, name, condition, a, b)

    def negate(self, x: PrimExpr) -> PrimExpr:
        return self.promotion.negate(self._require_fit, x)

    def cast(self, dtype: DataType, x: PrimExpr) -> PrimExpr:
        return _core.converted(dtype, x)

    def _require_fit(self, number: PrimExpr, dtype: DataType, wraps: bool) -> None:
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
        """As the element of an array."""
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
        results = build([self.cast(FLOAT32, x) if _is_half(x.dtype) else x for x in terms])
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
                self._stages[_key(tensor)] = _Stage(
                    tensor, strength, None if tensor is stored else stored
                )
            tensors.append(tensor)
        self.add_tensors(tensors)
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
        return self.promotion.common_dtype([self.read(x, [const(0)] * x.ndim) for x in tensors])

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

    @contextlib.contextmanager
    def body(self, name: str) -> Iterator[None]:
        """For as long as code is traced that runs any number of times."""
        self._bodies.append((name, {}))
        try:
            yield
        finally:
            self._bodies.pop()

    def add_tensors(self, tensors: Iterable[te.Tensor]) -> None:
        """New ones, which the present body may change."""
        if self._bodies:
            self._bodies[-1][1].update({_key(tensor): tensor for tensor in tensors})

    def _require_own(self, tensor: te.Tensor) -> None:
        """A write takes effect once, where it is traced, whatever the control flow does."""
        if self._bodies and _key(tensor) not in self._bodies[-1][1]:
            raise error.ValueError(
                f"the body of {self._bodies[-1][0]!r} cannot change {tensor.name!r}, which comes "
                "from outside it: return the new value instead"
            )

    def assign(self, tensor: te.Tensor, subscripts: Any, value: Any) -> None:
        if not self.promotion.updates_in_place:
            raise error.TypeError("JAX's arrays cannot be changed: return what te.update gives")
        if is_in_formula():
            raise error.ValueError(f"a formula cannot change {tensor.name!r}: use te.update")
        self._require_own(tensor)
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
        self._require_own(tensor)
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


def raw_copy(tensor: te.Tensor, dtype: DataType, tag: str) -> te.Tensor:
    """A stage that no rule of a trace has a say in."""
    axes = [_core.spatial_axis(f"i{d}", n) for d, n in enumerate(tensor.shape)]
    element = _core.read(tensor, [axis.var for axis in axes])
    return _core.compute(tensor.op.name, axes, [_core.cast(dtype, element)], tag)[0]


def _converted(tensor: te.Tensor, dtype: DataType) -> te.Tensor:
    return tensor if tensor.dtype == dtype else raw_copy(tensor, dtype, "elemwise")
