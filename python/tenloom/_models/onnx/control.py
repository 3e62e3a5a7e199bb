"""ONNX's If, Loop and Scan."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

from tenloom import error, te, topi
from tenloom._models.onnx.node import Node, moves, scalar
from tenloom.te._control import Round, iterate
from tenloom.topi._shapes import axis_of, replaced, shape_of


class Subgraph(Protocol):
    """What the importer gives for an attribute that is a graph."""

    def __call__(self, inputs: Sequence[Any] = (), counter: Any = None) -> list[te.Tensor]: ...


def _truth(node: Node, flag: te.Tensor) -> bool | None:
    """None unless it is known now."""
    try:
        (value,) = node.numbers(flag)
    except NotImplementedError:
        return None
    return bool(value)


@moves("If")
def _if(node: Node, condition: te.Tensor, *, then_branch: Subgraph, else_branch: Subgraph) -> Any:
    if (is_true := _truth(node, condition)) is not None:
        return then_branch() if is_true else else_branch()
    region = node.graph.region
    sides = region(then_branch), region(else_branch)
    if [x.ndim for x in sides[0]] != [x.ndim for x in sides[1]]:
        node.numbers(condition)  # A rank must be known, so this says what is missing.
    return te.cond(scalar(condition), lambda: sides[0], lambda: sides[1], "if")[1:]


@moves("Loop")
def _loop(
    node: Node, most: Any = None, starts: Any = None, *first: te.Tensor, body: Subgraph
) -> Any:
    true = topi.full((), "bool", True)

    def one_round(counter: Any, _: te.Tensor, *state: te.Tensor) -> Round:
        step = topi.full((), "int64", counter)
        checks, goes_on, *results = node.graph.region(lambda: body([step, true, *state], counter))
        is_counted = starts is None or (_truth(node, starts) and _truth(node, goes_on))
        return Round(
            [checks, *results[: len(first)]],
            results[len(first) :],
            None if is_counted else scalar(goes_on),
        )

    if most is None and starts is None:
        raise error.ValueError("with neither a count nor a condition, it would never end")
    count = None if most is None else node.values(most)[0]
    state, rows = iterate(
        count, one_round, [true, *first], True if starts is None else scalar(starts)
    )
    return [*state[1:], *rows]


def _at(x: te.Tensor, axis: int, position: Any) -> Any:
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
    first, sequences = given[:-num_scan_inputs], given[-num_scan_inputs:]
    zeros = [0] * len(sequences)
    axes = [
        axis_of(node.kind, d, x.ndim)
        for d, x in zip(scan_input_axes or zeros, sequences, strict=True)
    ]
    count, *others = (shape_of(x)[d] for x, d in zip(sequences, axes, strict=True))
    for other in others:
        node.require_zero(other - count, "has sequences of different lengths")

    def one_round(counter: Any, _: te.Tensor, *state: te.Tensor) -> Round:
        rows = [
            _at(x, d, count - 1 - counter if is_backward else counter)
            for x, d, is_backward in zip(
                sequences, axes, scan_input_directions or zeros, strict=True
            )
        ]
        checks, *results = node.graph.region(lambda: body([*state, *rows], counter))
        return Round([checks, *results[: len(first)]], results[len(first) :])

    state, stacks = iterate(count, one_round, [topi.full((), "bool", True), *first], name="scan")
    for n, stack in enumerate(stacks):
        d = axis_of(node.kind, scan_output_axes[n] if scan_output_axes else 0, stack.ndim)
        ordered = (
            topi.flip(stack, 0) if scan_output_directions and scan_output_directions[n] else stack
        )
        stacks[n] = topi.transpose(ordered, [*range(1, d + 1), 0, *range(d + 1, stack.ndim)])
    return [*state[1:], *stacks]
