"""One run of a function on symbolic arrays, from its placeholders to its program."""

from __future__ import annotations

import sys
import types
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from tenloom import _core, error, te, topi
from tenloom._arrays import operands
from tenloom._arrays.complex_numbers import PART_DTYPES, Complex
from tenloom._arrays.memory import key_of
from tenloom._arrays.operands import NeedsGradients
from tenloom._jit import hooks, source, trees
from tenloom._jit.boundary import Boundary
from tenloom._jit.program import Program
from tenloom._jit.reads import UNKNOWN, Reads
from tenloom._jit.recorder import recording
from tenloom._jit.rules import Rules
from tenloom._jit.scalars import Number, refuse
from tenloom.tirx import Var
from tenloom.tirx._operands import Operand

__all__ = ["NeedsGradients", "Rules", "Trace"]


class Trace:
    """One run of the function. Its `rules` must be the current `jit_rules` while it runs."""

    def __init__(self, name: str, rules: Rules) -> None:
        self._name, self._rules = name, rules
        self._inputs: list[te.Tensor] = []
        self._complex_inputs: list[int] = []

    def argument(self, name: str, shape: Sequence[Any], dtype: str, is_weak: bool) -> Any:
        is_complex = dtype in PART_DTYPES
        stored_shape = [*shape, 2] if is_complex else list(shape)
        tensor = te.placeholder(stored_shape, PART_DTYPES.get(dtype, dtype), name)
        self._rules.add_argument(tensor, is_weak)
        if is_complex:
            self._complex_inputs.append(len(self._inputs))
        self._inputs.append(tensor)
        return Complex(tensor[..., 0], tensor[..., 1]) if is_complex else tensor

    def run(self, function: Any, structure: Any, leaves: Sequence[Any], reads: Reads) -> Hashable:
        """Traces the function on the leaves of its arguments, and gives the structure of its
        result."""
        args, kwargs = trees.unflatten(structure, iter(leaves))
        hooked = hooks.callee(function)
        with recording(reads, hooks.TRANSPARENT, source.original_of) as typed:
            returned = hooked(*args, **kwargs)
        if self._rules.trials:
            raise error.NotImplementedError(
                f"{self._name} catches an exception of a branch on data"
            )
        has_numbers = any(type(leaf) is Number for leaf in leaves)
        if any(type(x) is Number or (x is UNKNOWN and has_numbers) for x in typed):
            refuse("the function asks for the type of a number")
        _store_values(self._name, reads)
        self._outside = reads.arrays()
        for array, *_ in self._rules.memory.captured.values():
            if hasattr(array, "requires_grad"):
                reads.note(getattr, array, "requires_grad")
                reads.note(sys.modules["torch"].is_grad_enabled)
        versions = self._rules.memory.contents.versions
        self._new_values = {
            d: versions[key_of(x)] for d, x in enumerate(self._inputs) if key_of(x) in versions
        }
        if returned is None and not self._new_values:
            raise error.TypeError(
                f"{self._name}: expected arrays as its result, got NoneType, and it changes no "
                "argument's elements. A new item of a list or a dict does not reach the caller"
            )
        results: list[Any] = []
        result = trees.NOTHING if returned is None else trees.flatten(returned, results)
        arrays = list(map(self._checked, results))
        self._complex_outputs = [d for d, x in enumerate(arrays) if isinstance(x, Complex)]
        self._outputs = [
            self._rules.as_result(topi.stack(x._parts, -1) if isinstance(x, Complex) else x)
            for x in arrays
        ]
        return result

    def _checked(self, result: Any) -> Any:
        if isinstance(result, Operand | int | float):
            return result
        if not (
            isinstance(result, Complex | complex | np.number | np.bool_)
            or operands.is_foreign(result)
        ):
            raise error.TypeError(
                f"{self._name}: expected arrays as its result, got {type(result).__name__}"
            )
        return operands.any_array(result)

    def program(
        self, variables: Sequence[Var], constants: Sequence[int]
    ) -> tuple[Program, Boundary]:
        """`constants` are the positions of the arguments that are to be packed."""
        rules, memory = self._rules, self._rules.memory
        outputs = [*self._outputs, *self._new_values.values()]
        gradients = [x for rule in rules.gradients for x in rule.gradients]
        captured = _core.first_reached(outputs + gradients, list(memory.constants))
        written = list(self._new_values)
        inputs = self._inputs + captured
        program = Program(
            self._name, inputs, variables, outputs, constants, written, rules.gradients
        )
        compact = {
            d: x.name for d, x in enumerate(self._inputs) if key_of(x) in memory.must_be_compact
        }
        arrays = [memory.constants[x] for x in captured]
        return program, Boundary(
            self._complex_inputs,
            self._complex_outputs,
            compact,
            written,
            arrays,
            self._outside if written else [],
        )


def _store_values(function: str, reads: Reads) -> None:
    """Takes the traced arrays out of what the function has stored in outside objects, which outlive
    the trace. A constant becomes a concrete array. If any other replaced an array, that is put
    back, and this raises."""
    replaced = []
    for holder, key in reads.written_places():
        is_item = isinstance(holder, dict | list)
        name = "cell_contents" if isinstance(holder, types.CellType) else key
        try:
            value = holder[key] if is_item else getattr(holder, name)
        except (LookupError, AttributeError, TypeError, ValueError):
            continue
        if not operands.is_traced(value):
            continue
        concrete = reads.first_value(holder, key)
        if isinstance(value, te.Tensor) and (values := operands.known(value)) is not None:
            concrete = operands.in_callers_library(values)
        elif operands.is_foreign(concrete):
            replaced.append(key)
        else:
            continue
        if is_item:
            holder[key] = concrete
        else:
            setattr(holder, name, concrete)
    if replaced:
        raise error.NotImplementedError(
            f"{function} cannot replace the array {replaced[0]!r}: return the new one, or change "
            "an argument in place"
        )
