"""Partitions each function into compiled parts, and the bindings that Python runs between them.

a = matmul(x, w)
b = relu(a)                   Part(inputs x, w; output b)
c = call_packed("f", b)   ->  c = call_packed("f", b)
d = add(c, b)                 Part(inputs c, b; output d)
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tenloom import error, runtime, tirx
from tenloom.ir import IRModule
from tenloom.relax import _walk
from tenloom.relax._compiler.code import Code
from tenloom.relax._compiler.part import Part
from tenloom.relax._compiler.translation import Formulas, is_trivial, needs_no_check
from tenloom.relax.expr import Binding, Constant, Function, If, SeqExpr, TupleGetItem, Var

Step = Part | Binding


class Program:
    """A normalized module, with the steps, kernels and constants that all its calls share."""

    def __init__(self, module: IRModule, code: Code) -> None:
        self.module, self.code = module, code
        self._formulas = Formulas(module)
        self._steps: dict[SeqExpr, list[Step]] = {}
        self._kernels: dict[str, runtime.Function] = {}
        self._constants: dict[tuple[Constant, runtime.Device], runtime.Tensor] = {}
        self._weights: set[Var] = set()
        for function in _walk.graph_functions(module).values():
            input_count = function.attrs.get("num_input", len(function.params))
            self._weights.update(function.params[input_count:])

    def prepare(self) -> None:
        """Compiles what the entry functions can reach, except the parts that need a call's values.

        The entry functions are the public ones, and those that no function calls.
        """
        functions = _walk.graph_functions(self.module)
        called = {name for f in functions.values() for name in _walk.callees(self.module, f)}
        names = [n for n, f in functions.items() if "global_symbol" in f.attrs or n not in called]
        for name in names:
            if name not in functions:
                self.code.of_kernel(self.module, name)
                continue
            names += [n for n in self._prepare(functions[name].body) if n not in names]

    def _prepare(self, sequence: SeqExpr) -> list[str]:
        """Compiles a sequence's parts. Gives the names of the functions that Python calls in it."""
        names = _walk.callees(self.module, sequence.body)
        for step in self.steps(sequence):
            if isinstance(step, Part):
                step.prepare()
            elif isinstance(step.value, If | Function | SeqExpr):
                inner = [step.value, *_walk.children(step.value)]
                names += [n for s in inner if isinstance(s, SeqExpr) for n in self._prepare(s)]
            else:
                names += _walk.callees(self.module, step)
        return list(dict.fromkeys(names))

    def kernel(self, name: str) -> runtime.Function:
        if name not in self._kernels:
            if name not in self.module or not isinstance(self.module[name], tirx.PrimFunc):
                raise error.ValueError(f"the module has no PrimFunc {name!r}")
            self._kernels[name] = self.code.of_kernel(self.module, name)[name]
        return self._kernels[name]

    def constant(self, expr: Constant, device: runtime.Device) -> runtime.Tensor:
        """The constant's data on `device`. All calls share it, so it must not be written."""
        if (expr, device) not in self._constants:
            is_there = expr.data.device == device
            self._constants[expr, device] = expr.data if is_there else expr.data.copyto(device)
        return self._constants[expr, device]

    def steps(self, sequence: SeqExpr) -> list[Step]:
        if sequence not in self._steps:
            self._steps[sequence] = self._partition(sequence)
        return self._steps[sequence]

    def _partition(self, sequence: SeqExpr) -> list[Step]:
        """Splits a sequence into steps. It walks backwards, to know which variables are live."""
        bindings = sequence._bindings
        # An alias of a weight is a weight too, and so is an item of a tuple of weights.
        for binding in bindings:
            source = binding.value.tuple_value if isinstance(binding.value, TupleGetItem) else None
            if (source or binding.value) in self._weights:
                self._weights.add(binding.var)
        live = set(_walk.free_vars(sequence.body))
        steps: list[Step] = []
        run: list[Binding] = []
        for binding in reversed(bindings):
            value = binding.value
            if needs_no_check(binding) and (is_trivial(value) or self._formulas.includes(value)):
                run.append(binding)
                continue
            steps += [*self._steps_of_run(run[::-1], live)[::-1], binding]
            live.update(_walk.free_vars(binding))
            run = []
        steps += self._steps_of_run(run[::-1], live)[::-1]
        return steps[::-1]

    def _steps_of_run(self, run: Sequence[Binding], live: set[Var]) -> list[Step]:
        """Makes one Part of a run, without its dead bindings, and adds what it uses to `live`.

        Trivial bindings run in Python, before or after the Part. An alias therefore remains an
        alias, and the Part takes only those items of a tuple that it uses.
        """
        # The variables that the Part computes, and the trivial bindings that depend on them.
        computed: set[Var] = set()
        for binding in run:
            if not is_trivial(binding.value) or not computed.isdisjoint(_walk.free_vars(binding)):
                computed.add(binding.var)
        trivial = [b for b in run if b.var in computed and is_trivial(b.value)]
        after = _live_bindings(trivial, live)
        outputs = [b.var for b in run if b.var in live and not is_trivial(b.value)]
        live_in_part = set(outputs)
        compiled = _live_bindings([b for b in run if b.var in computed], live_in_part)
        live.update(live_in_part)
        before = _live_bindings([b for b in run if b.var not in computed], live)
        parts = [Part(self.module, self.code, compiled, outputs, self._weights)] if outputs else []
        return [*before, *parts, *after]


def _live_bindings(bindings: Sequence[Binding], live: set[Any]) -> list[Binding]:
    """The bindings that the `live` variables depend on. Adds their operands to `live`."""
    kept = []
    for binding in reversed(bindings):
        if binding.var in live:
            kept.append(binding)
            live.update(_walk.free_vars(binding))
    return kept[::-1]
