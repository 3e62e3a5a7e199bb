"""Cuts the bindings of a module into compiled parts, and what runs from Python between them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tenloom import error, runtime, tirx
from tenloom.ir import IRModule
from tenloom.relax import _walk
from tenloom.relax._compiler.code import Code
from tenloom.relax._compiler.part import Part
from tenloom.relax._compiler.translation import Formulas, is_plumbing, is_sure_cast
from tenloom.relax.expr import Binding, Constant, Function, If, SeqExpr, TupleGetItem, Var

Step = Part | Binding


class Program:
    """Of a normalized module."""

    def __init__(self, module: IRModule, code: Code) -> None:
        self.module, self.code = module, code
        self._formulas = Formulas(module)
        self._steps: dict[SeqExpr, list[Step]] = {}
        self._kernels: dict[str, runtime.Function] = {}
        self._constants: dict[tuple[Constant, runtime.Device], runtime.Tensor] = {}
        self._weights: set[Var] = set()
        for function in _walk.graph_functions(module).values():
            self._weights.update(function.params[function.attrs.get("num_input", 2**31) :])

    def prepare(self) -> None:
        """Compiles all that a call of a public function may need, and that needs no value."""
        functions = _walk.graph_functions(self.module)
        called = {name for f in functions.values() for name in _walk.callees(self.module, f)}
        names = [n for n, f in functions.items() if "global_symbol" in f.attrs or n not in called]
        for name in names:
            if name not in functions:
                self.code.of_kernel(self.module, name)
                continue
            names += [n for n in self._prepare(functions[name].body) if n not in names]

    def _prepare(self, sequence: SeqExpr) -> list[str]:
        """Gives the functions that are called from Python."""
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
        """Its values on a device, which all calls share."""
        if (expr, device) not in self._constants:
            is_there = expr.data.device == device
            self._constants[expr, device] = expr.data if is_there else expr.data.copyto(device)
        return self._constants[expr, device]

    def steps(self, sequence: SeqExpr) -> list[Step]:
        if sequence not in self._steps:
            self._steps[sequence] = self._cut(sequence)
        return self._steps[sequence]

    def _cut(self, sequence: SeqExpr) -> list[Step]:
        """Goes backwards, so that it knows what is still needed."""
        bindings = sequence._bindings
        for binding in bindings:
            source = binding.value.tuple_value if isinstance(binding.value, TupleGetItem) else None
            if (source or binding.value) in self._weights:
                self._weights.add(binding.var)
        needed = set(_walk.free_vars(sequence.body))
        steps: list[Step] = []
        run: list[Binding] = []
        for binding in reversed(bindings):
            value = binding.value
            if is_sure_cast(binding) and (is_plumbing(value) or self._formulas.includes(value)):
                run.append(binding)
                continue
            steps += [*self._steps_of_run(run[::-1], needed)[::-1], binding]
            needed.update(_walk.free_vars(binding))
            run = []
        steps += self._steps_of_run(run[::-1], needed)[::-1]
        return steps[::-1]

    def _steps_of_run(self, run: Sequence[Binding], needed: set[Var]) -> list[Step]:
        """Adds what they use to `needed`. Plumbing stays in Python too, so that an alias remains
        one, and so that a part takes only the items of a tuple that it uses."""
        inside: set[Var] = set()
        for binding in run:
            if not is_plumbing(binding.value) or not inside.isdisjoint(_walk.free_vars(binding)):
                inside.add(binding.var)
        plumbing = [b for b in run if b.var in inside and is_plumbing(b.value)]
        after = _needed_among(plumbing, needed)
        outputs = [b.var for b in run if b.var in needed and not is_plumbing(b.value)]
        wanted = set(outputs)
        compiled = _needed_among([b for b in run if b.var in inside], wanted)
        needed.update(wanted)
        before = _needed_among([b for b in run if b.var not in inside], needed)
        parts = [Part(self.module, self.code, compiled, outputs, self._weights)] if outputs else []
        return [*before, *parts, *after]


def _needed_among(bindings: Sequence[Binding], needed: set[Any]) -> list[Binding]:
    """Adds what those use to `needed`."""
    kept = []
    for binding in reversed(bindings):
        if binding.var in needed:
            kept.append(binding)
            needed.update(_walk.free_vars(binding))
    return kept[::-1]
