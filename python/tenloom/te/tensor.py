"""Symbolic tensors, and the operations that make them."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable, Iterator, Mapping
from types import EllipsisType, FrameType, NoneType
from typing import Any

from tenloom import _core, error
from tenloom._node import Node, field
from tenloom._register import registered, stands_for
from tenloom.runtime import Array, DataType
from tenloom.tirx import _truth
from tenloom.tirx._attributes import from_nodes
from tenloom.tirx._operands import (
    ArrayLike,
    Comparable,
    ExprLike,
    Operand,
    PrimExpr,
    WholeTensors,
    as_expr,
    as_sizes,
    jit_rules,
    no_truth_value,
    operator_of,
    truth_under_jit,
)
from tenloom.tirx.expr import IterVar, Reduce

__all__ = ["ComputeOp", "ExternOp", "Operation", "PlaceholderOp", "ScanOp", "Tensor", "TensorSlice"]


def require_few_parts(operation: str, count: int) -> None:
    """Raises if a tensor is to be cut into too many parts, each of which is a stage."""
    most = 100_000
    if count > most:
        raise error.ValueError(f"{operation}: {count} parts are more than the limit of {most:,}")


_elements_equal, _elements_differ = operator_of("EQ"), operator_of("NE")


class Operation(Node):
    name: str = field("name")

    @property
    def num_outputs(self) -> int:
        return len(_core.outputs_of(self))

    @property
    def input_tensors(self) -> Array[Tensor]:
        return Array(_core.inputs_of(self))

    def output(self, index: int) -> Tensor:
        return _core.outputs_of(self)[index]


@registered
class PlaceholderOp(Operation):
    tag = ""


@registered
class ComputeOp(Operation):
    tag: str = field("tag_name")
    axis: Array[IterVar] = field("axis")
    body: Array[PrimExpr] = field("body")

    @property
    def attrs(self) -> Mapping[str, Any]:
        return from_nodes(self._field("attributes"))

    @property
    def reduce_axis(self) -> Array[IterVar]:
        first = self.body[0]
        return first.axis if isinstance(first, Reduce) else Array()


@registered
class ExternOp(Operation):
    tag: str = field("tag_name")


@registered
class ScanOp(Operation):
    tag: str = field("tag_name")
    scan_axis: IterVar = field("scan_axis")
    init: Array[Tensor] = field("init")
    update: Array[Tensor] = field("update")
    state_placeholder: Array[Tensor] = field("state")


@registered
class UpdateOp(Operation):
    tag: str = field("tag_name")


@registered
class BranchOp(Operation):
    tag: str = field("tag_name")


@registered
class LoopOp(Operation):
    tag: str = field("tag_name")


def _in_place(name: str) -> Callable[[Tensor, Any], Any]:
    def update(self: Tensor, other: Any) -> Any:
        result = getattr(self, f"__{name}__")(other)
        return WholeTensors.updated(self, result) if jit_rules.get() else result

    return update


class _Incomparable(Operand):
    """The result of `==` on tensors that do not broadcast. It has a truth value, and raises if it
    is used in an expression."""

    def __init__(self, truth_value: bool, refusal: str) -> None:
        self._truth_value, self._refusal = truth_value, refusal

    def __bool__(self) -> bool:
        return self._truth_value

    def __eq__(self, other: object) -> bool:
        return self._truth_value == other

    def __hash__(self) -> int:
        return hash(self._truth_value)

    def _expr(self) -> PrimExpr:
        raise error.ValueError(self._refusal)


@stands_for("SymbolicTensor")
class Tensor(Operand, ArrayLike, Node):
    """An output of an operation. `A[i, j]`, `A[i][j]` and `A(i, j)` read an element, and a tensor
    of rank 0 stands for its only element. Arithmetic on tensors of higher rank broadcasts, and
    gives a tensor. Under `jit` it behaves as a NumPy array, except inside a formula."""

    dtype: DataType = field("dtype")
    op: Operation = field("op")
    value_index: int = field("value_index")
    # Set on the result of `==` or `!=` on two tensors: the answer by identity, which `bool` gives.
    _truth_value: bool | None = None

    @property
    def shape(self) -> Array[PrimExpr]:
        return Array(as_sizes(self._field("shape")))

    @property
    def ndim(self) -> int:
        return len(self._field("shape"))

    @property
    def name(self) -> str:
        return self.op.name if self.op.num_outputs == 1 else f"{self.op.name}.v{self.value_index}"

    def __call__(self, *indices: ExprLike) -> PrimExpr:
        for index in indices:
            if isinstance(index, NoneType | EllipsisType | slice):
                raise error.TypeError(
                    f"{self.name!r}: expected an index, got {index!r}: a formula reads one "
                    "element, and topi.strided_slice takes a slice"
                )
            if getattr(index, "_is_whole_tensor", False):
                raise error.TypeError(
                    f"{self.name!r}: expected an index, got a tensor: use topi.take or topi.where"
                )
        return (jit_rules.get() or _core).read(self, [as_expr(index) for index in indices])

    def __getitem__(self, indices: Any) -> Any:
        if (rules := jit_rules.get()) and not rules.reads_an_element(self, indices):
            return WholeTensors.subscripted(self, indices)
        return TensorSlice(self, ())[indices]

    def __setitem__(self, indices: Any, value: Any) -> None:
        if jit_rules.get() is None:
            raise error.TypeError("only a jitted function can assign to a tensor: use te.update")
        WholeTensors.assign(self, indices, value)

    def __len__(self) -> int:
        if jit_rules.get() is None or self.ndim == 0:
            raise error.TypeError(f"{self.name!r} has no length, and no rows to go through")
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        require_few_parts(f"iterating over {self.name!r} in Python", len(self))
        return map(self.__getitem__, range(len(self)))

    def _expr(self) -> PrimExpr:
        return self()

    @property
    def _is_whole_tensor(self) -> bool:  # type: ignore[override]
        return self.ndim > 0

    def __matmul__(self, other: Any) -> Any:
        if jit_rules.get():
            return WholeTensors.operator("matmul", self, other)
        if not isinstance(other, Tensor):
            return NotImplemented
        return WholeTensors.matrix_product(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return WholeTensors.operator("matmul", other, self) if jit_rules.get() else NotImplemented

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    __iadd__, __isub__, __imul__, __itruediv__, __ifloordiv__, __imod__, __ipow__ = map(
        _in_place, ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow"]
    )
    __iand__, __ior__, __ixor__, __ilshift__, __irshift__, __imatmul__ = map(
        _in_place, ["and", "or", "xor", "lshift", "rshift", "matmul"]
    )

    def _compared(self, other: object, if_same: bool, frame: FrameType) -> Any:
        """Implements `==` and `!=`, which compare elementwise. The truth value of the result says
        whether the two are the same tensor, as lists and dicts need, except where the caller must
        have meant their values. `if_same` is the answer for identical tensors: True for `==`."""
        compare = _elements_equal if if_same else _elements_differ
        if not isinstance(other, Tensor):
            result = compare(self, other)
            if isinstance(other, bool) and self._truth_value is not None:
                result._truth_value = (self._truth_value == other) == if_same
            return result
        is_same = self.op == other.op and self.value_index == other.value_index
        instruction = _truth.instruction_of(frame)
        if instruction == "CONTAINS_OP" or _truth.is_internal(frame):
            return is_same == if_same
        try:
            result = compare(self, other)
        except error.Error as refusal:
            return _Incomparable(is_same == if_same, str(refusal))
        means_values = jit_rules.get() or (_truth.is_in_formula() and self.ndim == other.ndim == 0)
        if instruction != "COMPARE_OP" or not means_values:
            result._truth_value = is_same == if_same
        return result

    def __eq__(self, other: object) -> Any:
        return self._compared(other, True, sys._getframe(1))

    def __ne__(self, other: object) -> Any:
        return self._compared(other, False, sys._getframe(1))

    def __bool__(self) -> bool:
        answer = truth_under_jit(self) if self._truth_value is None else self._truth_value
        if answer is None:
            raise no_truth_value(repr(self.name))
        return answer

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return WholeTensors.elements(self, dtype, copy)

    def __format__(self, style: str) -> str:
        return format(WholeTensors.elements(self), style) if style else repr(self)

    def __float__(self) -> float:
        return float(WholeTensors.elements(self))

    def __int__(self) -> int:
        return int(WholeTensors.elements(self))

    def __index__(self) -> int:
        return operator.index(WholeTensors.elements(self))

    def __hash__(self) -> int:
        return hash((self.op, self.value_index))


class TensorSlice(Comparable):
    """A tensor with only its first indices given."""

    __iter__ = None

    def __init__(self, tensor: Tensor, indices: tuple[ExprLike, ...]) -> None:
        self.tensor = tensor
        self.indices = indices

    def __getitem__(self, more: Any) -> Any:
        indices = (*self.indices, *(more if isinstance(more, tuple | list) else (more,)))
        if len(indices) < self.tensor.ndim:
            return TensorSlice(self.tensor, indices)
        return self.tensor(*indices)

    def _expr(self) -> PrimExpr:
        return self.tensor(*self.indices)
