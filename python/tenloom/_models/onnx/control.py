"""ONNX's If, Loop and Scan.

Each branch and loop has an extra first result or state: the bool from `Graph.region`, which keeps
the body's run-time checks alive. It is dropped from the operator's outputs.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

from tenloom import error, te, topi
from tenloom._models.onnx.node import Node, moves, scalar
from tenloom.te._control import Round, iterate
from tenloom.topi._shapes import axis_of, replaced, shape_of


class Subgraph(Protocol):
    """The value of a graph attribute: a function that traces the graph on the given inputs."""

    def __call__(self, inputs: Sequence[Any] = (), counter: Any = None) -> list[te.Tensor]: ...


def _truth(node: Node, flag: te.Tensor) -> bool | None:
    """The value of a flag, or None if it is not known at compile time."""
    try:
        (value,) = node.numbers(flag)
    except NotImplementedError:
        return None
    return bool(value)


@moves("If")
def _if(node: Node, condition: te.Tensor, *, then_branch: Subgraph, else_branch: Subgraph) -> Any:
    if (is_true := _truth(node, condition)) is not None:
        return then_branch() if is_true else else_branch()
    then, otherwise = node.graph.region(then_branch), node.graph.region(else_branch)
    if [x.ndim for x in then] != [x.ndim for x in otherwise]:
        # Ranks are static, so the condition must be too. This raises an error that says why not.
        node.numbers(condition)
    return te.cond(scalar(condition), lambda: then, lambda: otherwise, "if")[1:]


@moves("Loop")
def _loop(
    node: Node, trip_count: Any = None, condition: Any = None, *initial: te.Tensor, body: Subgraph
) -> Any:
    true = topi.full((), "bool", True)

    def iteration(counter: Any, _: te.Tensor, *state: te.Tensor) -> Round:
        step = topi.full((), "int64", counter)
        checks, continues, *results = node.graph.region(lambda: body([step, true, *state], counter))
        is_counted = condition is None or (_truth(node, condition) and _truth(node, continues))
        return Round(
            [checks, *results[: len(initial)]],
            results[len(initial) :],
            None if is_counted else scalar(continues),
        )

    if trip_count is None and condition is None:
        raise error.ValueError("with neither a count nor a condition, it would never end")
    count = None if trip_count is None else node.values(trip_count)[0]
    state, rows = iterate(
        count, iteration, [true, *initial], True if condition is None else scalar(condition)
    )
    return [*state[1:], *rows]


def _slice_at(x: te.Tensor, axis: int, position: Any) -> Any:
    return te.compute(
        replaced(shape_of(x), axis), lambda *i: x(*i[:axis], position, *i[axis:]), "row"
    )


@moves("Scan", since=9)
def _scan(
    node: Node,
    *given: te.Tensor,
    body: Subgraph,
    num_scan_inputs: int,
    scan_input_axes: Any = None,
    scan_input_directions: Any = None,
    scan_output_axes: Any = None,
    scan_output_directions: Any = None,
) -> Any:
    initial, sequences = given[:-num_scan_inputs], given[-num_scan_inputs:]
    zeros = [0] * len(sequences)
    axes = [
        axis_of(node.kind, d, x.ndim)
        for d, x in zip(scan_input_axes or zeros, sequences, strict=True)
    ]
    count, *others = (shape_of(x)[d] for x, d in zip(sequences, axes, strict=True))
    for other in others:
        node.require_zero(other - count, "has sequences of different lengths")

    def iteration(counter: Any, _: te.Tensor, *state: te.Tensor) -> Round:
        rows = [
            _slice_at(x, d, count - 1 - counter if is_backward else counter)
            for x, d, is_backward in zip(
                sequences, axes, scan_input_directions or zeros, strict=True
            )
        ]
        checks, *results = node.graph.region(lambda: body([*state, *rows], counter))
        return Round([checks, *results[: len(initial)]], results[len(initial) :])

    state, stacks = iterate(count, iteration, [topi.full((), "bool", True), *initial], name="scan")
    for n, stack in enumerate(stacks):
        d = axis_of(node.kind, scan_output_axes[n] if scan_output_axes else 0, stack.ndim)
        is_reversed = scan_output_directions and scan_output_directions[n]
        ordered = topi.flip(stack, 0) if is_reversed else stack
        stacks[n] = topi.transpose(ordered, [*range(1, d + 1), 0, *range(d + 1, stack.ndim)])
    return [*state[1:], *stacks]
