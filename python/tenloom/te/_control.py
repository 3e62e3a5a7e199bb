"""What formulas alone do not state: updates, branches, loops, and sizes that come from data."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from tenloom import _core, error, tirx
from tenloom.te import _held
from tenloom.te.operation import axis_names, compute, placeholder
from tenloom.te.tensor import Tensor
from tenloom.tirx._operands import ExprLike, as_expr, as_list, as_shape, as_sizes, jit_rules
from tenloom.tirx._truth import formula_over

_COMBINERS = {"add": "Add", "mul": "Mul", "min": "Min", "max": "Max"}
_ENDLESS = 2**62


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
        shape: The points, which take their turns in row-major order.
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
    place, value, condition = (*write, True)[:3]
    # Under `jit`, a total of 16-bit floats is worked in float32.
    is_half = base.dtype._is_float and base.dtype.bits == 16
    widens = is_half and combine in ("add", "mul") and jit_rules.get() is not None
    start = _as_dtype(base, "float32") if widens else _current(base)
    combiner = None if combine is None else _core.simple_reducer(_COMBINERS[combine], start.dtype)
    result = _core.update(
        name,
        start,
        axes,
        [as_expr(index) for index in as_list(place)],
        as_expr(tirx.const(value, start.dtype)),
        as_expr(condition),
        combiner,
    )
    return _as_dtype(result, base.dtype) if widens else _fresh([result])[0]


def _as_dtype(tensor: Tensor, dtype: str) -> Tensor:
    return compute(tensor.shape, lambda *i: tensor(*i).astype(dtype), tensor.name)  # type: ignore[no-any-return]


def _body(name: str) -> contextlib.AbstractContextManager[None]:
    rules = jit_rules.get()
    return rules.memory.body(name) if rules else contextlib.nullcontext()


def _fresh(tensors: Sequence[Tensor]) -> Sequence[Tensor]:
    if rules := jit_rules.get():
        rules.memory.add(tensors)
    return tensors


def _current(tensor: Tensor) -> Tensor:
    rules = jit_rules.get()
    return rules.memory.current(tensor) if rules else tensor


def _tensors(values: Any) -> list[Tensor]:
    return [
        _current(x) if isinstance(x, Tensor) else compute((), lambda x=x: x, "scalar")
        for x in as_list(values)
    ]


def _like(model: Any, tensors: Sequence[Tensor]) -> Any:
    return tuple(tensors) if isinstance(model, tuple | list) else tensors[0]


def _common_shape(name: str, a: Sequence[Any], b: Sequence[Any]) -> list[Any]:
    """With None for each extent in which they may differ."""
    if len(a) != len(b):
        raise error.ValueError(
            f"{name!r}: a result has {len(a)} axes one way and {len(b)} the other"
        )
    return [
        n if n is not None and _core.are_equal(as_expr(n), as_expr(m)) else None
        for n, m in zip(a, b, strict=True)
    ]


def _varies(shape: Sequence[Any]) -> bool:
    return any(n is None for n in shape)


def _require_alike(name: str, a: Sequence[Tensor], b: Sequence[Tensor]) -> None:
    first, second = ([str(x.dtype) for x in side] for side in (a, b))
    if first != second:
        raise error.TypeError(f"{name!r}: expected tensors of the dtypes {first}, got {second}")


def cond(
    condition: ExprLike,
    if_true: Callable[[], Any],
    if_false: Callable[[], Any],
    name: str = "cond",
) -> Any:
    """What one of two functions gives: a tensor or a tuple. Only that one's stages run. The two
    must agree in dtypes and ranks."""
    test, sides = as_expr(condition), []
    with _body(name):
        sides.append(_tensors(given := if_true()))
    with _body(name):
        sides.append(_tensors(if_false()))
    _require_alike(name, *sides)
    shapes = [_common_shape(name, a.shape, b.shape) for a, b in zip(*sides, strict=True)]
    then_values, else_values = (
        [_held.hold(x) if _varies(shape) else x for x, shape in zip(side, shapes, strict=True)]
        for side in sides
    )
    chosen = _fresh(_core.branch(name, test, then_values, else_values))
    results = zip(chosen, shapes, sides[0], strict=True)
    return _like(
        given,
        [_held.fetch(x, s, model.dtype, True) if _varies(s) else x for x, s, model in results],
    )


@dataclass(frozen=True)
class Round:
    """What one round of a loop gives."""

    state: Sequence[Tensor]
    rows: Sequence[Tensor] = ()  # Each is stacked with those of the other rounds.
    goes_on: Any = None  # A bool, unless the loop runs to its count.


def _depends_on(extent: Any, counter: tirx.Var, state: Sequence[Tensor]) -> bool:
    variables = _core.free_items(as_expr(extent))
    pending = [source for var in variables if (source := var._field("source")) is not None]
    seen = set(pending)
    for tensor in pending:
        fresh = set(tensor.op.input_tensors) - seen
        seen |= fresh
        pending += fresh
    uses_counter = any(_core.uses(x, counter) for x in [*variables, *(t.op for t in seen)])
    return uses_counter or not seen.isdisjoint(state)


def _trace_round(
    name: str, body: Callable[..., Round], counter: tirx.Var, init: Sequence[Tensor]
) -> tuple[list[list[Any]], list[Tensor], Round]:
    """Gives the state's shapes, its placeholders and the round. It traces again for as long as it
    finds more extents that change."""
    shapes = [list(x.shape) for x in init]
    while True:
        carried = [
            placeholder([len(s) + 1], "int64", "ticket")
            if _varies(s)
            else placeholder(s, x.dtype, f"{name}_state")
            for x, s in zip(init, shapes, strict=True)
        ]
        # The first ticket may serve again, in the next round of an outer loop.
        state = [
            _held.fetch(own, s, x.dtype, counter > 0) if _varies(s) else own
            for own, x, s in zip(carried, init, shapes, strict=True)
        ]
        with _body(name):
            result = body(counter, *_fresh(state))
        _require_alike(name, init, result.state)
        wider = [_common_shape(name, s, x.shape) for s, x in zip(shapes, result.state, strict=True)]
        if all(
            (a is None) == (b is None)
            for pair in zip(shapes, wider, strict=True)
            for a, b in zip(*pair, strict=True)
        ):
            return shapes, carried, result
        shapes = wider


def iterate(
    count: Any,
    body: Callable[..., Round],
    init: Sequence[Tensor],
    starts: Any = True,
    name: str = "loop",
) -> tuple[list[Tensor], list[Tensor]]:
    """The last state and the stacked rows. `body` takes the counter and the state. `count` may be
    None, and `starts` counts only if the rounds say whether to go on."""
    limit = tirx.const(_ENDLESS if count is None else count, "int64")
    axis = _core.spatial_axis(f"{name}_step", as_expr(limit))
    counter = axis.var
    shapes, state, result = _trace_round(name, body, counter, init)
    first = [_held.hold(x) if _varies(s) else x for x, s in zip(init, shapes, strict=True)]
    after = [
        _held.hold(x, step=counter) if _varies(s) else x
        for x, s in zip(result.state, shapes, strict=True)
    ]
    stops_early = result.goes_on is not None
    is_counted = not stops_early and count is not None and not _core.reads_tensors(as_expr(limit))
    for row in result.rows:
        own = [None if _depends_on(n, counter, state) else n for n in row.shape]
        shapes.append([tirx.max(count, 0) if is_counted and not _varies(own) else None, *own])
        if _varies(shapes[-1]):
            first.append(_held.empty_stack(row.ndim))
            state.append(placeholder(first[-1].shape, "int64", "ticket"))
            after.append(_held.append(state[-1], row))
        else:
            first.append(compute(shapes[-1], lambda *i, row=row: tirx.const(0, row.dtype), "rows"))
            state.append(placeholder(shapes[-1], row.dtype, f"{name}_rows"))
            after.append(
                update(
                    state[-1], row.shape, lambda *i, row=row: ((counter, *i), row(*i)), name="stack"
                )
            )
    if stops_early:
        for tensors, flag in ((first, starts), (after, result.goes_on)):
            tensors.insert(
                0, compute((), lambda flag=flag: as_expr(flag).astype("bool"), "goes_on")
            )
        state.insert(0, placeholder((), "bool", "goes_on"))
    finals = _fresh(_core.loop(name, axis, first, after, state, stops_early))[stops_early:]
    results = [
        _held.fetch(x, s, model.dtype, False) if _varies(s) else x
        for x, s, model in zip(finals, shapes, [*init, *result.rows], strict=True)
    ]
    return results[: len(init)], results[len(init) :]


def loop(count: ExprLike, body: Callable[..., Any], init: Any, name: str = "loop") -> Any:
    """The state after `count` rounds of `state = body(i, *state)`. It is a tensor or a tuple, whose
    dtypes and ranks stay the same. The body compiles once, however long it runs."""
    state, _ = iterate(
        count, lambda *given: Round(_tensors(body(*given))), _tensors(init), name=name
    )
    return _like(init, state)


def while_loop(
    condition: Callable[..., ExprLike], body: Callable[..., Any], init: Any, name: str = "loop"
) -> Any:
    """As `loop`, with `state = body(*state)` for as long as `condition(*state)` holds."""

    def one_round(_: Any, *state: Tensor) -> Round:
        after = _tensors(body(*state))
        return Round(after, (), as_expr(condition(*after)))

    first = _tensors(init)
    with _body(name):
        starts = condition(*first)
    return _like(init, iterate(None, one_round, first, starts, name)[0])
