"""A traced graph as one kernel that allocates its outputs, and the programs of its derivatives.

A *head* is the cotangent of an output. `needs` flags the inputs that need a gradient.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from tenloom import _compile, _core, error, te, tirx
from tenloom._arrays.memory import float_ancestors, key_of, tag_of
from tenloom._jit.scalars import formula_of
from tenloom.runtime import DataType, Executable, Function
from tenloom.target import Target
from tenloom.tirx import Var

Flags = tuple[bool, ...]
Shape = tuple[Any, ...]
# From a shape, a dtype and a device to a function that allocates, and its arguments.
Allocator = Callable[[Shape, DataType, str], tuple[Callable[..., Any], tuple[Any, ...]]]

_MAX_LAUNCHERS = 256


def compress(items: Sequence[Any], flags: Sequence[bool]) -> list[Any]:
    """The items whose flags are set."""
    return [item for item, flag in zip(items, flags, strict=True) if flag]


def expand(items: Iterable[Any], flags: Sequence[bool]) -> list[Any]:
    """Undoes `compress`, with None for each item that it left out."""
    source = iter(items)
    return [next(source) if flag else None for flag in flags]


def _like(tensor: te.Tensor, suffix: str = "") -> te.Tensor:
    return te.placeholder(tensor.shape, tensor.dtype, tensor.name + suffix)


def _among(tensors: Sequence[te.Tensor], some: Sequence[te.Tensor]) -> Flags:
    return tuple(map(set(some).__contains__, tensors))


def _zeros(tensor: te.Tensor) -> Any:
    return te.compute(tensor.shape, lambda *_: te.const(0, tensor.dtype), tensor.name)


def _stops_gradient(tensor: te.Tensor) -> bool:
    return tag_of(tensor) == _core.stop_gradient_tag


def _packed(items: Iterable[Any]) -> Any:
    return _core.make("Tuple", items=list(items))


def _unpacked(parts: Iterable[Any]) -> list[Any]:
    return [part._field("items") for part in parts]


@dataclass(frozen=True)
class Derivative:
    """A program that computes derivatives. It is offered the saved tensors and then the heads or
    the tangents, and `takes` flags those that it reads. `gives` flags the results that it has."""

    program: Program
    takes: Flags
    gives: Flags

    def __call__(
        self, run: Callable[..., Sequence[Any]], given: Sequence[Any], scalars: Sequence[Any]
    ) -> list[Any]:
        results = run(self.program, compress(given, self.takes), scalars) if any(self.gives) else ()
        return expand(results, self.gives)


class Program:
    """A graph whose kernel takes the inputs and then the scalars. Those include every symbolic
    size, and the ints come first.

    `constants` and `written` are positions of inputs. The new values of the written inputs are the
    last outputs.
    """

    def __init__(
        self,
        name: str,
        inputs: Sequence[te.Tensor],
        scalars: Sequence[Var],
        outputs: Sequence[te.Tensor],
        constants: Collection[int] = (),
        written: Sequence[int] = (),
        rules: Sequence[_core.GradientRule] = (),
    ) -> None:
        self.constants, self.written, self.rules = constants, written, rules
        self.name, self.inputs, self.scalars = name, list(inputs), list(scalars)
        self.outputs: list[te.Tensor] = []
        taken = set(self.inputs)
        for output in outputs:
            self.outputs.append(
                te.compute(output.shape, output, output.name) if output in taken else output
            )
            taken.add(output)
        self.int_count = sum(var.dtype._is_integer for var in scalars)
        positions = {var._address: i for i, var in enumerate(scalars)}
        self.has_data_shapes = any(_core.depends_on_data(n) for x in outputs for n in x.shape)
        self._extents = [
            [] if self.has_data_shapes else [formula_of(n, positions) for n in output.shape]
            for output in self.outputs
        ]
        self._launchers: dict[Any, _core.Launcher] = {}
        self._modules = functools.cache(self._compiled)
        self.recording = functools.cache(self._recording)
        self.saved = functools.cache(self._saved)
        self.pullback = functools.cache(self._pullback)
        self.pushforward = functools.cache(self._pushforward)
        self.batched = functools.lru_cache(_MAX_LAUNCHERS)(self._batched)

    def function(self, outputs: Sequence[te.Tensor], in_place: bool) -> tirx.PrimFunc:
        params = [*self.inputs, *self.scalars, *outputs]
        first_new = len(params) - len(self.written)
        aliases = list(enumerate(self.written, first_new)) if in_place else []
        function = _core.with_aliases(_core.create_prim_func(params, self.name), aliases)
        return _compile.with_constants(function, self.constants)

    def module(self, device: str, in_place: bool = False) -> Executable:
        return self._modules(device, in_place and bool(self.written))

    def _compiled(self, device: str, in_place: bool) -> Executable:
        return _compile.compile(self.function(self.outputs, in_place), Target.from_device(device))

    def kernel(self, device: str, in_place: bool = False) -> Function:
        return self.module(device, in_place)[self.name]

    @functools.cached_property
    def text(self) -> str:
        parts = _packed(self.inputs), _packed(self.scalars), _packed(self.outputs)
        rules = (
            _packed(map(_packed, [r.outputs, r.heads, r.inputs, r.gradients])) for r in self.rules
        )
        return _core.save_json(_packed([_core.string_constant(self.name), *parts, *rules]))

    @staticmethod
    @functools.lru_cache(maxsize=1024)
    def from_text(text: str) -> Program:
        name, *parts = _core.load_json(text)._field("items")
        inputs, scalars, outputs = _unpacked(parts[:3])
        rules = [_core.GradientRule(*_unpacked(rule)) for rule in _unpacked(parts[3:])]
        return Program(name.value, inputs, scalars, outputs, rules=rules)

    def shapes(self, scalars: Sequence[Any]) -> list[Shape]:
        return [tuple(extent(scalars) for extent in extents) for extents in self._extents]

    def launcher(
        self, allocator: Allocator, scalars: Sequence[Any], device: str, in_place: bool = False
    ) -> _core.Launcher:
        """What allocates the outputs and runs the kernel, for these values of the scalars. With
        `in_place`, it changes the written inputs, and does not give their new values."""
        key = allocator, device, in_place, *scalars
        launcher = self._launchers.get(key)
        if launcher is None:
            shapes = self.shapes(scalars)
            for shape in shapes:
                if min(shape, default=0) < 0:
                    raise error.ValueError(f"{self.name}: the shape {shape} has a negative extent")
            if len(self._launchers) >= _MAX_LAUNCHERS:
                self._launchers.clear()
            allocators = [
                allocator(s, t.dtype, device) for s, t in zip(shapes, self.outputs, strict=True)
            ]
            if in_place:
                del allocators[len(allocators) - len(self.written) :]
            kernel = self.kernel(device, in_place)
            launcher = self._launchers[key] = _core.Launcher(kernel, allocators)
        return launcher

    @property
    def float_outputs(self) -> Flags:
        return tuple(output.dtype._is_float for output in self.outputs)

    def _gradients(self, needs: Flags, has_heads: Flags) -> tuple[list[te.Tensor], list[Any]]:
        outputs = compress(self.outputs, has_heads)
        heads = [_like(output, "_head") for output in outputs]
        return heads, _core.gradients(outputs, heads, compress(self.inputs, needs), self.rules)

    def _all_gradients(self, needs: Flags) -> list[te.Tensor]:
        """The gradients for all float outputs. If one cannot be differentiated, this gives the
        inputs, so that those are saved and the other outputs' gradients are computed from them."""
        try:
            _, gradients = self._gradients(needs, self.float_outputs)
        except error.ValueError:
            return self.inputs  # It is raised again if that output's gradient is asked for.
        return [gradient for gradient in gradients if gradient is not None]

    def _recording(self, needs: Flags) -> Program:
        """This program, with the residuals that its gradients reuse as further outputs."""
        residuals = _core.residuals(self.inputs, self.outputs, self._all_gradients(needs))
        if not residuals:
            return self
        outputs = self.outputs + residuals
        return Program(self.name, self.inputs, self.scalars, outputs, rules=self.rules)

    def _saved(self, needs: Flags) -> Flags:
        """Which of the inputs, and then of the outputs, the gradients may read."""
        known = self.inputs + self.outputs
        return _among(known, _core.first_reached(self._all_gradients(needs), known))

    def _derivative(
        self, kind: str, needs: Flags, seeds: Sequence[te.Tensor], results: Sequence[Any]
    ) -> Derivative:
        """The program from the saved tensors and the seeds to the results, which may include
        None."""
        given = [*compress(self.inputs + self.outputs, self.saved(needs)), *seeds]
        found = [result for result in results if result is not None]
        read = _core.first_reached(found, given)
        inputs = [_like(tensor) for tensor in read]
        outputs = _core.with_recomputation(_core.with_replaced(found, read, inputs), [])
        program = Program(f"{self.name}_{kind}", inputs, self.scalars, outputs)
        return Derivative(program, _among(given, read), tuple(x is not None for x in results))

    def _pullback(self, needs: Flags, has_heads: Flags) -> Derivative:
        """Reverse mode: the program from the outputs' heads to the inputs' gradients."""
        heads, gradients = self._gradients(needs, has_heads)
        if any(gradient is None for gradient in gradients):
            # As in PyTorch, an input that is only rounded gets zeros, and an unused one gets None.
            used = float_ancestors(compress(self.outputs, has_heads), _stops_gradient)
            gradients = [
                _zeros(x) if gradient is None and key_of(x) in used else gradient
                for x, gradient in zip(compress(self.inputs, needs), gradients, strict=True)
            ]
        return self._derivative("backward", needs, heads, expand(gradients, needs))

    def _pushforward(self, needs: Flags, has_tangents: Flags) -> Derivative:
        """Forward mode: the program from the inputs' tangents to the outputs'. The pullback is
        linear in its heads, and this is its transpose."""
        heads, gradients = self._gradients(has_tangents, self.float_outputs)
        tangents = [_like(x, "_tangent") for x in compress(self.inputs, has_tangents)]
        flows = [gradient is not None for gradient in gradients]
        results = _core.gradients(compress(gradients, flows), compress(tangents, flows), heads, [])
        reached = [result is not None for result in results]
        results = _core.with_replaced(compress(results, reached), heads, list(map(_zeros, heads)))
        by_output = expand(expand(results, reached), self.float_outputs)
        return self._derivative("forward", needs, tangents, by_output)

    def _batched(self, varies: Flags, size: int) -> Program:
        """This program with a leading batch axis on the inputs in `varies` and on all outputs."""
        inputs = [
            te.placeholder([size, *x.shape], x.dtype, x.name) if flag else x
            for x, flag in zip(self.inputs, varies, strict=True)
        ]
        outputs, rules = _core.batched(
            self.outputs, self.rules, compress(self.inputs, varies), compress(inputs, varies)
        )
        return Program(self.name, inputs, self.scalars, outputs, rules=rules)
