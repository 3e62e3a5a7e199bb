"""Defining tensors by formulas."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tenloom import _core, error, tirx
from tenloom.ir import Node
from tenloom.runtime import DataType
from tenloom.te.tensor import Tensor
from tenloom.tirx.expr import ExprLike, IterVar, PrimExpr, Var, as_expr

_Parameter = inspect.Parameter


def _extent(value: ExprLike) -> PrimExpr:
    return as_expr(int(value) if isinstance(value, float) else value)


def as_shape(shape: ExprLike | Iterable[ExprLike]) -> list[PrimExpr]:
    return [_extent(n) for n in (shape if isinstance(shape, Iterable) else [shape])]


def var(name: str = "tindex", dtype: Any = "int32") -> Var:
    """A size that each call takes from its tensors' shapes, or a scalar parameter."""
    return Var(name, dtype)


def placeholder(
    shape: ExprLike | Iterable[ExprLike], dtype: Any = None, name: str = "placeholder"
) -> Tensor:
    """An input, of float32 by default."""
    return _core.placeholder(name, as_shape(shape), DataType("float32" if dtype is None else dtype))


def reduce_axis(dom: Sequence[ExprLike], name: str = "rv") -> IterVar:
    """An axis to reduce over, from `dom[0]` up to `dom[1]`."""
    if not isinstance(dom, Sequence) or len(dom) != 2:
        raise error.TypeError(f"reduce_axis: expected a pair (begin, end), got {dom!r}")
    return _core.reduce_axis(name, _extent(dom[0]), _extent(dom[1]))


def _axis_names(
    fcompute: Callable[..., Any], rank: int, name: str, spare_names: Sequence[str] | None
) -> list[str]:
    if isinstance(fcompute, Tensor):
        return [f"i{d}" for d in range(rank)]
    if not callable(fcompute):
        raise error.TypeError(f"{name!r}: expected a function of the axes, got {fcompute!r}")
    parameters = inspect.signature(fcompute).parameters.values()
    named = [p for p in parameters if p.kind <= _Parameter.POSITIONAL_OR_KEYWORD]
    needed = sum(p.default is _Parameter.empty for p in named)
    takes_any = any(p.kind == _Parameter.VAR_POSITIONAL for p in parameters)
    if rank < needed or (rank > len(named) and not takes_any):
        raise error.ValueError(
            f"{name!r}: expected a function of {rank} axes, as in its shape, got one of {needed}"
        )
    names = [*(p.name for p in named), *(spare_names or ())][:rank]
    return names + [f"i{d}" for d in range(len(names), rank)]


def compute(
    shape: ExprLike | Iterable[ExprLike],
    fcompute: Callable[..., Any],
    name: str = "compute",
    tag: str = "",
    attrs: Mapping[str, Any] | None = None,
    varargs_names: Sequence[str] | None = None,
) -> Any:
    """The tensor whose element at each point is `fcompute` of that point's indices.

    If `fcompute` gives a tuple, the result is a tuple of tensors. `attrs` is accepted from TVM
    programs and has no effect.
    """
    extents = as_shape(shape)
    names = _axis_names(fcompute, len(extents), name, varargs_names)
    axes = [_core.spatial_axis(*pair) for pair in zip(names, extents, strict=True)]
    result = fcompute(*(axis.var for axis in axes))
    values = result if isinstance(result, tuple | list) else [result]
    outputs = _core.compute(name, axes, [as_expr(value) for value in values], tag)
    return outputs[0] if len(outputs) == 1 else tuple(outputs)


def create_prim_func(
    ops: Iterable[Tensor | Var], index_dtype_override: str | None = None
) -> tirx.PrimFunc:
    """The function whose parameters are these tensors and scalars, in this order.

    Tensors that they depend on and that are not listed become temporaries. Indices are always
    64 bits wide, so `index_dtype_override` has no effect.
    """
    params = list(ops) if isinstance(ops, Iterable) else [ops]
    for param in params:
        if not isinstance(param, Node):
            raise error.TypeError(
                f"create_prim_func: expected tensors and variables, got {type(param).__name__}"
            )
    return _core.create_prim_func(params, "main")
