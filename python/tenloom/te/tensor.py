"""Symbolic tensors, and the operations that make them."""

from __future__ import annotations

from types import EllipsisType, NoneType
from typing import Any, NoReturn

from tenloom import _core, error
from tenloom._register import registered, stands_for
from tenloom.ir._node import Node, field
from tenloom.runtime import Array, DataType
from tenloom.tirx._operands import (
    Comparable,
    ExprLike,
    Operand,
    PrimExpr,
    as_expr,
    jit_rules,
    no_truth_value,
    operator_of,
)
from tenloom.tirx.expr import IterVar, Reduce

__all__ = ["ComputeOp", "ExternOp", "Operation", "PlaceholderOp", "ScanOp", "Tensor", "TensorSlice"]


_ONLY_A_SYMBOL = (
    "a te.Tensor has no values for another library to use: call te's and topi's functions"
)
_SAME_NAMES = (
    "abs all any argmax argmin clip cumsum exp log max mean min prod reshape sqrt squeeze sum tanh "
    "transpose"
)
_AS_FUNCTIONS = {
    **{name: name for name in _SAME_NAMES.split()},
    **{"T": "transpose", "permute": "transpose", "view": "reshape", "unsqueeze": "expand_dims"},
    **{"clamp": "clip", "to": "cast", "float": "cast", "softmax": "nn.softmax"},
}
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


@stands_for("SymbolicTensor")
class Tensor(Operand, Node):
    """An output of an operation. `A[i, j]`, `A[i][j]` and `A(i, j)` read an element, and one of
    rank 0 stands for its only element. Arithmetic on any other broadcasts, and gives a tensor."""

    shape: Array[PrimExpr] = field("shape")
    dtype: DataType = field("dtype")
    op: Operation = field("op")
    value_index: int = field("value_index")
    __iter__ = None  # Subscripts have no end.
    _truth: bool | None = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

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
        return _core.read(self, [as_expr(index) for index in indices])

    def __getitem__(self, indices: Any) -> Any:
        return TensorSlice(self, ())[indices]

    def _expr(self) -> PrimExpr:
        return self()

    @property
    def _is_whole_tensor(self) -> bool:  # type: ignore[override]
        return self.ndim > 0

    def __matmul__(self, other: Tensor) -> Any:
        from tenloom.topi._products import matrix_product

        return matrix_product(self, other) if isinstance(other, Tensor) else NotImplemented

    def _compared(self, other: object, compare: Any, if_same: bool) -> Any:
        """Two tensors are equal if they are the same one, as dicts need. Under `jit` the
        answer is also the tensor that compares their elements."""
        if not isinstance(other, Tensor):
            return compare(self, other)
        answer = (self.op == other.op and self.value_index == other.value_index) == if_same
        if not jit_rules.get():
            return answer
        try:
            elements = compare(self, other)
        except error.ValueError:
            return answer
        if isinstance(elements, Tensor):
            elements._truth = answer
        return elements

    def __eq__(self, other: object) -> Any:
        return self._compared(other, _elements_equal, True)

    def __ne__(self, other: object) -> Any:
        return self._compared(other, _elements_differ, False)

    def __bool__(self) -> bool:
        if self._truth is None:
            raise no_truth_value(repr(self.name))
        return self._truth

    def __getattr__(self, name: str) -> Any:
        if name in _AS_FUNCTIONS:
            advice = f"use topi.{_AS_FUNCTIONS[name]}"
            raise error.AttributeError(f"a te.Tensor has no {name!r}: {advice}")
        return object.__getattribute__(self, name)

    def __array__(self, *_: object, **__: object) -> NoReturn:
        raise error.TypeError(_ONLY_A_SYMBOL)

    @classmethod
    def __torch_function__(cls, *_: object, **__: object) -> NoReturn:
        raise error.TypeError(_ONLY_A_SYMBOL)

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
