"""The names of `T` for expressions that scheduled and lowered functions hold."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tenloom import _core, tirx
from tenloom.tirx._builder import as_user_value, local_var
from tenloom.tirx._operands import ExprLike, Verbatim, as_expr, as_index, as_list, call


def _parameters(function: Callable[..., Any]) -> Sequence[str]:
    code = function.__code__
    return getattr(function, "parameters", code.co_varnames[: code.co_argcount])


def let(value: ExprLike, body: Callable[[tirx.PrimExpr], ExprLike]) -> tirx.PrimExpr:
    """Returns `body(value)`, in which `value` is evaluated only once."""
    var = local_var(_parameters(body)[0], as_expr(value))
    result = as_expr(body(as_user_value(var)))
    return _core.make("Let", dtype=result.dtype, var=var, value=as_expr(value), body=result)  # type: ignore[no-any-return]


def comm_reducer(
    combiner: Callable[..., Any],
    identity: Sequence[ExprLike],
    merge: Callable[..., Any] | None = None,
) -> Any:
    """`combiner` takes all the accumulators, and then all the new values. `merge` takes two sets of
    accumulators."""
    starts = [as_expr(value) for value in identity]
    operands = [
        tirx.Var(name, start.dtype)
        for name, start in zip(_parameters(combiner), starts * 2, strict=True)
    ]
    results, merged = (
        list(map(as_expr, as_list(function(*operands)))) if function else []
        for function in (combiner, merge)
    )
    return _core.reducer(operands[: len(starts)], operands[len(starts) :], results, starts, merged)


def meta_var(value: Any) -> Any:
    """Returns `value` unchanged. Script already treats a non-expression as a Python value."""
    return value


def verbatim(condition: ExprLike) -> Verbatim:
    """Marks a condition whose integers keep their dtypes, and which leaves a `Select` eager."""
    return Verbatim(as_expr(condition))


def _intrinsic(op: str, dtype: Any, *args: ExprLike) -> tirx.PrimExpr:
    return _core.make("Call", dtype=dtype, op=op, args=[as_expr(arg) for arg in args])  # type: ignore[no-any-return]


def check_index(index: ExprLike, extent: ExprLike, active: ExprLike, place: str) -> tirx.PrimExpr:
    """Returns `index`. Where `active` holds and the index is outside `[0, extent)`, the kernel
    raises an IndexError that names `place`."""
    checked = as_index(index)
    return _intrinsic(
        "check_index",
        checked.dtype,
        checked,
        as_index(extent),
        active,
        _core.string_constant(place),
    )


def tensor_view(address: ExprLike, *extents_and_strides: ExprLike) -> tirx.PrimExpr:
    return _intrinsic("tensor_view", "handle", address, *map(as_index, extents_and_strides))


def stride(address: ExprLike, axis: int) -> tirx.PrimExpr:
    return _intrinsic("stride", "index", address, axis)


def prefetch(address: ExprLike) -> tirx.PrimExpr:
    return _intrinsic("prefetch", "void", address)


def thread_count() -> tirx.PrimExpr:
    """How many threads a parallel loop may have now."""
    return _intrinsic("thread_count", "index")


def any_lane(mask: ExprLike) -> tirx.PrimExpr:
    return call("any_lane", mask)


def dot_pairs(a: ExprLike, b: ExprLike) -> tirx.PrimExpr:
    """Returns the dot product of the two pairs of int16s that `a` and `b` each pack in an int32."""
    int16 = tirx.const(0, "int16")
    return dot(tirx.const(0, "int32"), a, b, int16, int16)


def dot(total: ExprLike, a: ExprLike, b: ExprLike, *like: ExprLike) -> tirx.PrimExpr:
    """`total` plus the products of the elements in two int32s, whose dtypes are those of `like`."""
    return call("dot", total, a, b, *like)


def pack(*elements: ExprLike) -> tirx.PrimExpr:
    """The int32 that holds four bytes or two 16-bit values, the first lowest."""
    return call("pack", *elements)


def muladd(a: ExprLike, b: ExprLike, c: ExprLike) -> tirx.PrimExpr:
    return call("muladd", a, b, c)
