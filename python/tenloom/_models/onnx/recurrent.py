"""ONNX's RNN, GRU and LSTM. The input projections of all steps are one product, before the loop."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from tenloom import error, te, topi
from tenloom._models.converters import refuse
from tenloom._models.onnx.node import Node, converts
from tenloom.topi._shapes import get_const_int, shape_of

Activation = Callable[[Any], Any]

# Each activation's formula, and the defaults of its alpha and beta, if it takes them.
_ACTIVATIONS: dict[str, tuple[Callable[..., Any], tuple[float, ...]]] = {
    "relu": (lambda x: te.max(x, 0), ()),
    "tanh": (te.tanh, ()),
    "sigmoid": (te.sigmoid, ()),
    "affine": (lambda x, a, b: a * x + b, (1, 0)),
    "leakyrelu": (lambda x, a: te.if_then_else(x >= 0, x, a * x), (0.01,)),
    "thresholdedrelu": (lambda x, a: te.if_then_else(x > a, x, 0), (1,)),
    "scaledtanh": (lambda x, a, b: a * te.tanh(b * x), (1, 1)),
    "hardsigmoid": (lambda x, a, b: te.min(te.max(a * x + b, 0), 1), (0.2, 0.5)),
    "elu": (lambda x, a: te.if_then_else(x >= 0, x, a * te.expm1(x)), (1,)),
    "softsign": (lambda x: x / (1 + te.abs(x)), ()),
    "softplus": (lambda x: te.max(x, 0) + te.log1p(te.exp(-te.abs(x))), ()),
}
_DEFAULTS = {"RNN": ["tanh"], "GRU": ["sigmoid", "tanh"], "LSTM": ["sigmoid", "tanh", "tanh"]}
_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
# The order of the gates in the weights.
_GRU_UPDATE, _GRU_RESET, _GRU_HIDDEN = range(3)
_LSTM_INPUT, _LSTM_OUTPUT, _LSTM_FORGET, _LSTM_CELL = range(4)
# The order of one direction's activations, by their names in the standard's equations.
_F, _G, _H = range(3)


def _activation(name: str, parameters: Sequence[Iterator[float]]) -> Activation:
    formula, defaults = _ACTIVATIONS.get(name.lower()) or refuse(f"the activation {name}")
    values = [next(given, default) for given, default in zip(parameters, defaults, strict=False)]
    return lambda x: formula(x, *values)


@dataclass(frozen=True)
class _Cell:
    """One step of one direction.

    `rnn`, `gru` and `lstm` give the new states. Their `weighted(b, gate, j)` is the input
    projection of a gate, with its bias.
    """

    direction: int
    width: int
    recurrence: te.Tensor
    bias: te.Tensor | None
    peepholes: te.Tensor | None
    activations: Sequence[Activation]
    clip: float | None
    is_variant: bool  # An LSTM's `input_forget`, or a GRU's `linear_before_reset`.

    def recurrent(self, h: te.Tensor, first: int, count: int) -> Callable[[Any, int, Any], Any]:
        """Projects the hidden state for `count` gates, starting at gate `first`.

        Gives a function of the batch row, the gate and the column, which includes the bias.
        """
        k, start = te.reduce_axis((0, self.width), "k"), first * self.width
        sums = te.compute(
            [h.shape[0], count * self.width],
            lambda b, j: te.sum(h(b, k) * self.recurrence(self.direction, start + j, k), axis=k),
            "recurrent",
        )

        def part(b: Any, gate: int, j: Any) -> Any:
            column = gate * self.width + j
            value = sums(b, column - start)
            if self.bias is None:
                return value
            return value + self.bias(self.direction, self.recurrence.shape[1] + column)

        return part

    def activated(self, which: int, value: Any) -> Any:
        bounded = value if self.clip is None else te.min(te.max(value, -self.clip), self.clip)
        return self.activations[which](bounded)

    def rnn(self, weighted: Callable[..., Any], h: te.Tensor) -> list[Any]:
        hidden = self.recurrent(h, 0, 1)
        return [
            te.compute(
                h.shape,
                lambda b, j: self.activated(_F, weighted(b, 0, j) + hidden(b, 0, j)),
                "cell",
            )
        ]

    def gru(self, weighted: Callable[..., Any], h: te.Tensor) -> list[Any]:
        hidden = self.recurrent(h, 0, 3 if self.is_variant else 2)

        def gate(b: Any, which: int, j: Any) -> Any:
            return self.activated(_F, weighted(b, which, j) + hidden(b, which, j))

        if not self.is_variant:
            reset_state = te.compute(h.shape, lambda b, j: gate(b, _GRU_RESET, j) * h(b, j))
            after_reset = self.recurrent(reset_state, _GRU_HIDDEN, 1)

        def element(b: Any, j: Any) -> Any:
            if self.is_variant:
                memory = gate(b, _GRU_RESET, j) * hidden(b, _GRU_HIDDEN, j)
            else:
                memory = after_reset(b, _GRU_HIDDEN, j)
            keep = gate(b, _GRU_UPDATE, j)
            candidate = self.activated(_G, weighted(b, _GRU_HIDDEN, j) + memory)
            return (1 - keep) * candidate + keep * h(b, j)

        return [te.compute(h.shape, element, "cell")]

    def lstm(self, weighted: Callable[..., Any], h: te.Tensor, c: te.Tensor) -> list[Any]:
        hidden = self.recurrent(h, 0, 4)

        def gate(b: Any, which: int, j: Any, memory: Any) -> Any:
            """The input, output or forget gate.

            `memory` is the cell state that its peephole sees.
            """
            total = weighted(b, which, j) + hidden(b, which, j)
            if self.peepholes is not None:
                total += self.peepholes(self.direction, which * self.width + j) * memory
            return self.activated(_F, total)

        def remembered(b: Any, j: Any) -> Any:
            admit = gate(b, _LSTM_INPUT, j, c(b, j))
            keep = 1 - admit if self.is_variant else gate(b, _LSTM_FORGET, j, c(b, j))
            candidate = self.activated(_G, weighted(b, _LSTM_CELL, j) + hidden(b, _LSTM_CELL, j))
            return keep * c(b, j) + admit * candidate

        memory = te.compute(c.shape, remembered, "memory")

        def output(b: Any, j: Any) -> Any:
            return gate(b, _LSTM_OUTPUT, j, memory(b, j)) * self.activations[_H](memory(b, j))

        return [te.compute(h.shape, output, "cell"), memory]


def _run(
    kind: str,
    cell: _Cell,
    x: te.Tensor,
    w: te.Tensor,
    lengths: te.Tensor | None,
    is_backward: bool,
    initial: Sequence[te.Tensor],
) -> tuple[te.Tensor, ...]:
    """Gives the output of every step, and the last states."""
    steps, batch, depth = shape_of(x)
    k = te.reduce_axis((0, depth), "k")
    sums = te.compute(
        [steps, batch, w.shape[1]],
        lambda t, b, j: te.sum(x(t, b, k) * w(cell.direction, j, k), axis=k),
        "weighted",
    )

    def one_step(count: Any, outputs: te.Tensor, *state: te.Tensor) -> Any:
        t = steps - 1 - count if is_backward else count

        def weighted(b: Any, gate: int, j: Any) -> Any:
            column = gate * cell.width + j
            return sums(t, b, column) + (
                0 if cell.bias is None else cell.bias(cell.direction, column)
            )

        new_state = getattr(cell, kind.lower())(weighted, *state)
        output = new_state[0]
        if lengths is not None:
            is_live = te.compute([batch, 1], lambda b, _: t < lengths(b))
            output = topi.where(is_live, output, 0)
            new_state = [
                topi.where(is_live, new, old) for new, old in zip(new_state, state, strict=True)
            ]
        written = te.update(
            outputs, output.shape, lambda b, j: ((t, b, j), output(b, j)), name="output"
        )
        return written, *new_state

    outputs, *last = te.loop(
        steps, one_step, (topi.full([steps, batch, cell.width], x.dtype, 0), *initial), kind.lower()
    )
    if lengths is not None:
        is_nonempty = te.compute([batch, 1], lambda b, _: lengths(b) > 0)
        last = [topi.where(is_nonempty, state, 0) for state in last]
    return outputs, *last


def _row(states: te.Tensor, direction: int, shape: Sequence[Any]) -> Any:
    return te.compute(shape, lambda b, j: states(direction, b, j), "first")


@converts("RNN GRU LSTM", since=7)
def _recurrent(
    node: Node,
    x: te.Tensor,
    w: te.Tensor,
    r: te.Tensor,
    bias: Any = None,
    lengths: Any = None,
    initial_h: Any = None,
    initial_c: Any = None,
    peepholes: Any = None,
    *,
    activation_alpha: Any = (),
    activation_beta: Any = (),
    activations: Any = None,
    clip: float | None = None,
    direction: Literal["forward", "reverse", "bidirectional"] = "forward",
    hidden_size: int = 0,
    input_forget: int = 0,
    layout: Literal[0, 1] = 0,
    linear_before_reset: int = 0,
) -> Any:
    def time_first(tensor: te.Tensor) -> Any:
        return topi.transpose(tensor, [1, 0, 2]) if layout else tensor

    if (input_forget and node.kind != "LSTM") or (linear_before_reset and node.kind != "GRU"):
        raise error.ValueError("input_forget is an LSTM's, and linear_before_reset a GRU's")
    x, width = time_first(x), get_const_int(r.shape[2])
    directions = 2 if direction == "bidirectional" else 1
    defaults = _DEFAULTS[node.kind]
    rows = _GATES[node.kind] * width
    if hidden_size not in (0, width) or any(shape_of(m)[:2] != (directions, rows) for m in (w, r)):
        raise error.ValueError(f"the weights {shape_of(w)} and {shape_of(r)} do not fit it")
    node.require_zero(shape_of(x)[2] - shape_of(w)[2], "has weights for inputs of another width")
    if lengths is not None:
        is_wrong = topi.logical_or(topi.less(lengths, 0), topi.greater(lengths, shape_of(x)[0]))
        wrong = topi.sum(is_wrong.astype("int64"))
        node.require_zero(node.values(wrong)[0], "has a length beyond its sequence")
    parameters = iter(activation_alpha), iter(activation_beta)
    names = [name.decode() for name in activations] if activations else defaults * directions
    functions = [_activation(name, parameters) for name in names]
    shape = [shape_of(x)[1], width]
    results = []
    for d in range(directions):
        cell_activations = functions[d * len(defaults) :]
        cell = _Cell(
            d,
            width,
            r,
            bias,
            peepholes,
            cell_activations,
            clip,
            bool(input_forget or linear_before_reset),
        )
        initial = [
            topi.full(shape, x.dtype, 0) if given is None else _row(time_first(given), d, shape)
            for given in ([initial_h, initial_c] if node.kind == "LSTM" else [initial_h])
        ]
        results.append(
            _run(node.kind, cell, x, w, lengths, d == 1 or direction == "reverse", initial)
        )
    outputs, *last = zip(*results, strict=True)
    all_steps = topi.stack(outputs, 1)
    return [
        topi.transpose(all_steps, [2, 0, 1, 3]) if layout else all_steps,
        *(time_first(topi.stack(states)) for states in last),
    ]
