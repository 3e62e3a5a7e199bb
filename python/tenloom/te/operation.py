"""Defining tensors by formulas."""

from __future__ import annotations

import contextlib
import contextvars
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from tenloom import _core, error, tirx
from tenloom.ir import Node
from tenloom.runtime import DataType
from tenloom.te import _unit_sizes
from tenloom.te.tensor import Tensor
from tenloom.tirx._attributes import to_nodes
from tenloom.tirx._operands import ExprLike, PrimExpr, as_expr, as_list, as_shape, jit_rules
from tenloom.tirx._truth import formula_over
from tenloom.tirx.expr import IterVar, Var

__all__ = [
    "compute",
    "create_prim_func",
    "placeholder",
    "reduce_axis",
    "scan",
    "tag_scope",
    "thread_axis",
    "var",
]

_Parameter = inspect.Parameter
_scope_tag = contextvars.ContextVar("tag", default="")


@contextlib.contextmanager
def tag_scope(tag: str) -> Iterator[None]:
    """Gives a tag to each compute inside it that has none. It is also a decorator."""
    token = _scope_tag.set(tag)
    try:
        yield
    finally:
        _scope_tag.reset(token)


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
    return _core.reduce_axis(name, *as_shape(dom))


def thread_axis(dom: Any = None, tag: str = "", name: str = "") -> IterVar:
    """Returns a thread axis for `bind`: "blockIdx.x", "threadIdx.x", their y and z, or
    "vthread"."""
    if isinstance(dom, str):
        dom, tag = None, dom
    if not tag:
        raise error.ValueError('thread_axis: expected a tag, such as "threadIdx.x"')
    return _core.with_fields(reduce_axis((0, 0) if dom is None else dom, tag), role="opaque")  # type: ignore[no-any-return]


def as_dtype(x: Tensor, dtype: str) -> Tensor:
    """`x` itself if it has the dtype, and otherwise a stage that casts its elements."""
    if x.dtype == dtype:
        return x
    converted: Tensor = compute(x.shape, lambda *i: x(*i).astype(dtype), x.name)
    return converted


def scan(
    init: Tensor | Sequence[Tensor],
    update: Tensor | Sequence[Tensor],
    state_placeholder: Tensor | Sequence[Tensor],
    inputs: Tensor | Sequence[Tensor] | None = None,
    name: str = "scan",
    tag: str = "",
    attrs: Mapping[str, Any] | None = None,
) -> Any:
    """A recurrence along the first axis. Lists give a list of tensors.

    The first rows are those of `init`. The rest are those of `update`, which reads earlier rows of
    the result through the placeholder. `inputs` are inferred.
    """
    inits, updates, states = map(as_list, (init, update, state_placeholder))
    if not all(isinstance(tensor, Tensor) for tensor in (*inits, *updates, *states)):
        raise error.TypeError(f"{name!r}: expected tensors as the init, the update and the state")
    if rules := jit_rules.get():
        # The user declares the state's dtype, while the library's rules choose those of numbers and
        # sums. So the rows are converted to the state's, unless that turns floats into integers.
        for part in (inits, updates):
            for i, (rows, state) in enumerate(zip(part, states, strict=False)):
                truncates = rows.dtype._is_float and not state.dtype._is_float
                if rows.dtype != state.dtype and not truncates:
                    part[i] = rows.astype(state.dtype)
    outputs = _core.scan(name, inits, updates, states, tag)
    if rules:
        rules.memory.add(outputs)
    return outputs[0] if len(outputs) == 1 else outputs


def axis_names(
    fcompute: Callable[..., Any], rank: int, name: str, spare_names: Sequence[str] | None = None
) -> list[str]:
    """Names `rank` axes after the parameters of `fcompute`, then from `spare_names`, and then by
    position. Raises if `fcompute` cannot take that many indices."""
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


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return isinstance(value, int | float | str | tirx.IntImm | tirx.FloatImm | tirx.StringImm)


def compute(
    shape: ExprLike | Iterable[ExprLike],
    fcompute: Callable[..., Any],
    name: str = "compute",
    tag: str = "",
    attrs: Mapping[str, Any] | None = None,
    varargs_names: Sequence[str] | None = None,
) -> Any:
    """The tensor whose element at each point is `fcompute` of that point's indices.

    If `fcompute` gives a tuple, the result is a tuple of tensors. Of `attrs`, the numbers, strings
    and lists of those are kept, and annotate the block.
    """
    extents = as_shape(shape)
    names = axis_names(fcompute, len(extents), name, varargs_names)
    axes = [_core.spatial_axis(*pair) for pair in zip(names, extents, strict=True)]
    variables = [axis.var for axis in axes]

    def formula() -> list[PrimExpr]:
        with formula_over(variables):
            result = fcompute(*variables)
        return list(map(as_expr, as_list(result)))

    values = _unit_sizes.trace_formula(formula, axes)
    attributes = to_nodes({key: value for key, value in (attrs or {}).items() if _is_plain(value)})

    def build(elements: list[PrimExpr]) -> list[Tensor]:
        return _core.compute(name, axes, elements, tag or _scope_tag.get(), attributes)

    rules = jit_rules.get()
    outputs = rules.compute(values, build) if rules else build(values)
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
