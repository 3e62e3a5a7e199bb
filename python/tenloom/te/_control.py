"""Operations that a formula cannot state: updates, branches, loops, and data-dependent sizes."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from tenloom import _core, error, tirx
from tenloom.te import _held
from tenloom.te.operation import as_dtype, axis_names, compute, placeholder
from tenloom.te.tensor import Tensor
from tenloom.tirx._dtypes import is_half
from tenloom.tirx._operands import ExprLike, as_expr, as_list, as_shape, as_sizes, jit_rules
from tenloom.tirx._truth import formula_over

_COMBINERS = {"add": "Add", "mul": "Mul", "min": "Min", "max": "Max"}
_ENDLESS = 2**62  # The trip count of a loop that only its condition ends.


def size_from(value: ExprLike, name: str = "size") -> Any:
    """A size whose value is an integer that reads tensors. It may be used in shapes. If it is
    negative, the call raises ValueError."""
    return as_sizes([_core.variable_from(name, as_expr(value), True)])[0]


def update(
    base: Tensor,
    shape: ExprLike | Iterable[ExprLike],
    fupdate: Callable[..., Sequence[Any]],
    combine: str | None = None,
    name: str = "update",
) -> Tensor:
    """`base` with some elements replaced. It is changed in place if nothing needs its old values.

    Args:
        shape: The iteration domain, whose points write in row-major order.
        fupdate: Takes a point's indices, and gives `(subscripts, value)`, or `(subscripts, value,
            condition)` if some points write nothing.
        combine: "add", "mul", "min" or "max" combines the value with the element.
    """
    if not isinstance(base, Tensor):
        raise error.TypeError(f"{name!r}: expected a tensor to update, got {type(base).__name__}")
    if combine is not None and combine not in _COMBINERS:
        raise error.ValueError(
            f"{name!r}: expected one of {', '.join(_COMBINERS)}, got {combine!r}"
        )
    extents = as_shape(shape)
    names = axis_names(fupdate, len(extents), name)
    axes = [_core.spatial_axis(*pair) for pair in zip(names, extents, strict=True)]
    with formula_over(variables := [axis.var for axis in axes]):
        write = fupdate(*variables)
    if not isinstance(write, tuple | list) or len(write) not in (2, 3):
        raise error.TypeError(f"{name!r}: expected (subscripts, value), got {write!r}")
    subscripts, value = write[:2]
    condition = write[2] if len(write) == 3 else True
    # Under `jit`, sums and products of 16-bit floats are accumulated in float32.
    widens = is_half(base.dtype) and combine in ("add", "mul") and jit_rules.get() is not None
    start = as_dtype(base, "float32") if widens else _current(base)
    combiner = None if combine is None else _core.simple_reducer(_COMBINERS[combine], start.dtype)
    result = _core.update(
        name,
        start,
        axes,
        [as_expr(index) for index in as_list(subscripts)],
        as_expr(tirx.const(value, start.dtype)),
        as_expr(condition),
        combiner,
    )
    return as_dtype(result, base.dtype) if widens else _tracked([result])[0]


def _traced_body(name: str) -> contextlib.AbstractContextManager[None]:
    """The scope of a branch or a loop body, in which `jit` refuses writes to outer arrays."""
    rules = jit_rules.get()
    return rules.memory.body(name) if rules else contextlib.nullcontext()


def _tracked(tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    """Under `jit`, registers new tensors with the tracker of array writes. Returns them."""
    if rules := jit_rules.get():
        rules.memory.add(tensors)
    return tensors


def _current(tensor: Tensor) -> Tensor:
    """Under `jit`, returns the latest version of an array that may have been written."""
    rules = jit_rules.get()
    return rules.memory.current(tensor) if rules else tensor


def _tensors(values: Any) -> list[Tensor]:
    return [
        _current(x) if isinstance(x, Tensor) else compute((), lambda x=x: x, "scalar")
        for x in as_list(values)
    ]


def _structured_like(model: Any, tensors: Sequence[Tensor]) -> Any:
    """Returns a tuple if `model` is a sequence, and otherwise the only tensor."""
    return tuple(tensors) if isinstance(model, tuple | list) else tensors[0]


def _common_shape(name: str, a: Sequence[Any], b: Sequence[Any]) -> list[Any]:
    """Merges two shapes, with None for each extent that is not provably equal in both."""
    if len(a) != len(b):
        raise error.ValueError(
            f"{name!r}: a result has {len(a)} axes one way and {len(b)} the other"
        )
    return [
        n if n is not None and _core.are_equal(as_expr(n), as_expr(m)) else None
        for n, m in zip(a, b, strict=True)
    ]


def _is_dynamic(shape: Sequence[Any]) -> bool:
    """Whether a merged shape has an extent that is known only at run time. Such a tensor crosses a
    branch or a loop as a ticket: see `_held.py`."""
    return any(n is None for n in shape)


def _dynamic_axes(shape: Sequence[Any]) -> list[int]:
    return [d for d, n in enumerate(shape) if n is None]


def _require_same_dtypes(name: str, a: Sequence[Tensor], b: Sequence[Tensor]) -> None:
    first, second = ([str(x.dtype) for x in side] for side in (a, b))
    if first != second:
        raise error.TypeError(f"{name!r}: expected tensors of the dtypes {first}, got {second}")


def _hold_dynamic(
    tensors: Sequence[Tensor], shapes: Sequence[Sequence[Any]], step: Any = 0
) -> list[Tensor]:
    """Replaces each tensor whose merged shape is dynamic by a ticket."""
    return [
        _held.hold(x, step=step) if _is_dynamic(shape) else x
        for x, shape in zip(tensors, shapes, strict=True)
    ]


def _fetch_dynamic(
    tensors: Sequence[Tensor],
    shapes: Sequence[Sequence[Any]],
    models: Sequence[Tensor],
    is_last_use: bool,
) -> list[Tensor]:
    """Undoes `_hold_dynamic`. `models` give the dtypes."""
    return [
        _held.fetch(x, shape, model.dtype, is_last_use) if _is_dynamic(shape) else x
        for x, shape, model in zip(tensors, shapes, models, strict=True)
    ]


def cond(
    condition: ExprLike,
    if_true: Callable[[], Any],
    if_false: Callable[[], Any],
    name: str = "cond",
) -> Any:
    """Returns the result of one of two functions, a tensor or a tuple. Only the stages of the
    chosen branch run. Both results must have the same dtypes and ranks."""
    test = as_expr(condition)
    with _traced_body(name):
        given = if_true()
        thens = _tensors(given)
    with _traced_body(name):
        elses = _tensors(if_false())
    _require_same_dtypes(name, thens, elses)
    shapes = [_common_shape(name, a.shape, b.shape) for a, b in zip(thens, elses, strict=True)]
    chosen = _core.branch(name, test, _hold_dynamic(thens, shapes), _hold_dynamic(elses, shapes))
    return _structured_like(given, _fetch_dynamic(_tracked(chosen), shapes, thens, True))


@dataclass(frozen=True)
class Round:
    """The results of one iteration of a loop."""

    state: Sequence[Tensor]
    rows: Sequence[Tensor] = ()  # Each is stacked over all iterations, along a new first axis.
    goes_on: Any = None  # Whether to continue, or None if the loop always runs to its count.


def _depends_on(extent: Any, counter: tirx.Var, state: Sequence[Tensor]) -> bool:
    """Whether an extent depends on the counter or the state, and so may differ per iteration."""
    variables = _core.free_items(as_expr(extent))
    pending = [source for var in variables if (source := var._field("source")) is not None]
    seen = set(pending)
    for tensor in pending:
        fresh = set(tensor.op.input_tensors) - seen
        seen |= fresh
        pending += fresh
    uses_counter = any(_core.uses(x, counter) for x in [*variables, *(t.op for t in seen)])
    return uses_counter or not seen.isdisjoint(state)


def _trace_body(
    name: str, body: Callable[..., Round], counter: tirx.Var, init: Sequence[Tensor]
) -> tuple[list[list[Any]], list[Tensor], Round]:
    """Traces the loop body, and returns the shapes of the state, its placeholders and the results.
    It traces again until the set of extents that change between iterations reaches a fixed
    point."""
    shapes = [list(x.shape) for x in init]
    while True:
        carried = [
            placeholder([len(s) + 1], "int64", "ticket")
            if _is_dynamic(s)
            else placeholder(s, x.dtype, f"{name}_state")
            for x, s in zip(init, shapes, strict=True)
        ]
        # The initial ticket is not freed, since the next iteration of an outer loop may reuse it.
        state = [
            _held.fetch(own, s, x.dtype, counter > 0) if _is_dynamic(s) else own
            for own, x, s in zip(carried, init, shapes, strict=True)
        ]
        with _traced_body(name):
            result = body(counter, *_tracked(state))
        _require_same_dtypes(name, init, result.state)
        wider = [_common_shape(name, s, x.shape) for s, x in zip(shapes, result.state, strict=True)]
        if list(map(_dynamic_axes, shapes)) == list(map(_dynamic_axes, wider)):
            return shapes, carried, result
        shapes = wider


def _condition_tensor(condition: Any) -> Any:
    return compute((), lambda: as_expr(condition).astype("bool"), "goes_on")


def iterate(
    count: Any,
    body: Callable[..., Round],
    init: Sequence[Tensor],
    starts: Any = True,
    name: str = "loop",
) -> tuple[list[Tensor], list[Tensor]]:
    """Builds a loop, and returns its final state and its stacked rows. `body` takes the counter and
    the state. A `count` of None sets no limit. `starts` is the condition for the first iteration,
    and applies only if `body` gives a `goes_on`."""
    limit = tirx.const(_ENDLESS if count is None else count, "int64")
    axis = _core.spatial_axis(f"{name}_step", as_expr(limit))
    counter = axis.var
    shapes, state, result = _trace_body(name, body, counter, init)
    first = _hold_dynamic(init, shapes)
    after = _hold_dynamic(result.state, shapes, step=counter)
    stops_early = result.goes_on is not None
    is_counted = not stops_early and count is not None and not _core.reads_tensors(as_expr(limit))
    # Each stack of rows is more state: a tensor if its shape is known ahead, and else a ticket.
    for row in result.rows:
        row_shape = [None if _depends_on(n, counter, state) else n for n in row.shape]
        length = tirx.max(count, 0) if is_counted and not _is_dynamic(row_shape) else None
        shape: list[Any] = [length, *row_shape]
        if _is_dynamic(shape):
            empty = _held.empty_stack(row.ndim)
            stack = placeholder(empty.shape, "int64", "ticket")
            grown = _held.append(stack, row)
        else:
            empty = compute(shape, lambda *i, row=row: tirx.const(0, row.dtype), "rows")
            stack = placeholder(shape, row.dtype, f"{name}_rows")
            grown = update(
                stack, row.shape, lambda *i, row=row: ((counter, *i), row(*i)), name="stack"
            )
        shapes.append(shape)
        first.append(empty)
        state.append(stack)
        after.append(grown)
    if stops_early:
        # The loop's condition is its first state.
        first.insert(0, _condition_tensor(starts))
        after.insert(0, _condition_tensor(result.goes_on))
        state.insert(0, placeholder((), "bool", "goes_on"))
    finals = _tracked(_core.loop(name, axis, first, after, state, stops_early))
    if stops_early:
        finals = finals[1:]
    results = _fetch_dynamic(finals, shapes, [*init, *result.rows], False)
    return results[: len(init)], results[len(init) :]


def loop(count: ExprLike, body: Callable[..., Any], init: Any, name: str = "loop") -> Any:
    """Returns the state after `count` iterations of `state = body(i, *state)`. The state is a
    tensor or a tuple, whose dtypes and ranks stay the same. The body compiles once, however long it
    runs."""
    state, _ = iterate(
        count, lambda *given: Round(_tensors(body(*given))), _tensors(init), name=name
    )
    return _structured_like(init, state)


def while_loop(
    condition: Callable[..., ExprLike], body: Callable[..., Any], init: Any, name: str = "loop"
) -> Any:
    """As `loop`, with `state = body(*state)` for as long as `condition(*state)` holds."""

    def one_round(_: Any, *state: Tensor) -> Round:
        after = _tensors(body(*state))
        return Round(after, (), as_expr(condition(*after)))

    first = _tensors(init)
    with _traced_body(name):
        starts = condition(*first)
    final, _ = iterate(None, one_round, first, starts, name)
    return _structured_like(init, final)
