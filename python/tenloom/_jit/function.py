"""The object that `jit` returns, which finds or compiles the kernel for a call's arguments."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any, overload

import numpy as np

from tenloom import _core, error
from tenloom._compile import Constants, as_keys, positions_in
from tenloom._jit import libraries, special, trees
from tenloom._jit.own_gradient import Gradient, with_gradient
from tenloom._jit.reads import Read
from tenloom._jit.serials import new_serial
from tenloom._jit.tracing import Family, Fixed, Kind, TensorKind, Variant, parameter_names
from tenloom.runtime import DataType
from tenloom.tirx._operands import ArrayLike, Operand

_MAX_ROUTES = 1024
_MAX_ROUTES_PER_KEY = 16
_MAX_FAMILIES = 256


class _Call:
    """A call's arguments, sorted into the kinds that pick a family, the slots, and the tensors.
    `tracing.py` explains those terms."""

    def __init__(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.leaves: list[Any] = []
        self.structure = trees.flatten((args, kwargs), self.leaves)
        self.is_in_a_formula = any(isinstance(leaf, Operand | ArrayLike) for leaf in self.leaves)
        self.slots: list[Any] = []
        self.tensors: dict[int, Any] = {}  # By leaf.
        self.floats: dict[int, int] = {}  # From slots to leaves.
        self.objects: list[Any] = []  # The fixed arguments.
        self._name = name
        self.kinds = (
            ()
            if self.is_in_a_formula
            else tuple(map(self._classify, itertools.count(), self.leaves))
        )
        self.library = libraries.library_of(list(self.tensors.values()))
        self.promotion = self.library.promotion()
        self.is_differentiated = self.library.may_differentiate(list(self.tensors.values()))

    def _classify(self, position: int, leaf: Any) -> Kind:
        given = type(leaf)
        if isinstance(leaf, float):
            self.floats[len(self.slots)] = position
        if isinstance(leaf, np.generic):
            leaf = leaf.item()
        elif (tensor := libraries.as_tensor(leaf)) is not None:
            self.tensors[position] = tensor
            if any(not isinstance(n, int) and type(n).__module__ != "torch" for n in tensor.shape):
                raise error.TypeError(f"{self._name}: the shape {tensor.shape} must be known")
            self.slots += tensor.shape
            is_weak = getattr(tensor, "weak_type", False)
            return TensorKind(DataType(tensor.dtype), len(tensor.shape), is_weak)
        symbolic = type(leaf).__name__ if type(leaf).__module__ == "torch" else ""
        if symbolic in ("SymFloat", "SymBool"):
            leaf = float(leaf) if symbolic == "SymFloat" else bool(leaf)
        if symbolic == "SymInt" or type(leaf) is int or isinstance(leaf, float):
            self.slots.append(leaf)
            if issubclass(given, np.generic):
                return given
            return float if isinstance(leaf, float) else int
        self.objects.append(leaf)
        try:
            hash(leaf)
        except TypeError:
            if not (dataclasses.is_dataclass(leaf) or hasattr(leaf, "__dict__")):
                raise error.TypeError(
                    f"{self._name}: expected tensors, numbers, hashable values or objects with "
                    f"attributes as arguments, got {type(leaf).__name__}"
                ) from None
            return Fixed(type(leaf), None)
        return Fixed(type(leaf), leaf)


class JitFunction:
    """What `tenloom.jit` gives."""

    def __init__(self, function: Callable[..., Any], constants: Constants = ()) -> None:
        if not callable(function):
            raise error.TypeError(f"jit: expected a function, got {type(function).__name__}")
        functools.update_wrapper(self, function, updated=())
        self._function, self._constants = function, as_keys(constants)
        positions_in("jit", self._constants, parameter_names(function))
        self._families: dict[Any, Family] = {}
        self._routes: dict[Any, list[tuple[Any, ...]]] = {}
        self._serial = new_serial(self)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if "torch._dynamo" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling():
            from tenloom._jit.dynamo import call_in_graph

            return call_in_graph(self._serial, args, kwargs)
        result = _core.dispatch(self._routes, args, kwargs)
        return self._run(args, kwargs)[0] if result is NotImplemented else result

    def explain(self, /, *args: Any, **kwargs: Any) -> str:
        """How the kernel for these arguments is scheduled, and why."""
        call = self._classified(args, kwargs)
        device = libraries.device_of(list(call.tensors.values()))
        return self._variant(call)[0].program.module(device, True).explain()

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        if instance is None:
            return self
        if "torch._dynamo" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling():
            return functools.partial(self, instance)
        return types.MethodType(self, instance)

    def __copy__(self) -> JitFunction:
        return self

    def __deepcopy__(self, memo: object) -> JitFunction:
        return self

    def __repr__(self) -> str:
        return f"tenloom.jit({self._function!r})"

    def _classified(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> _Call:
        return _Call(getattr(self, "__name__", "jit"), args, kwargs)

    def _variant(self, call: _Call) -> tuple[Variant, tuple[Read, ...]]:
        key = call.structure, call.kinds, call.promotion, call.is_differentiated
        family = self._families.get(key)
        if family is None:
            if len(self._families) >= _MAX_FAMILIES:
                self._families.clear()
            family = self._families[key] = Family(self._function, *key, self._constants)
        return family.variant_for(call.slots, call.objects)

    def _run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, tuple[Read, ...]]:
        """Runs a call that has no route yet. Gives the result, and the reads of Python's state that
        it depends on."""
        call = self._classified(args, kwargs)
        if call.is_in_a_formula:
            from tenloom._jit.hooks import callee

            return callee(self._function)(*args, **kwargs), ()
        variant, reads = self._variant(call)
        tensors, scalars = list(call.tensors.values()), variant.scalars(call.slots)
        program = variant.program
        is_plain = all(call.library.is_plain(call.leaves[i]) for i in call.tensors)
        operands = variant.boundary.operands(tensors)
        if program.has_data_shapes:
            run = special.with_data_shapes(program, operands, call.is_differentiated)
        else:
            run = call.library.runner(program, operands, scalars)
        if variant.needs_arguments_apart:
            run = special.refusing_overlaps(program, run)
        run = variant.boundary.around(run, len(tensors))
        outputs = run(*tensors, *scalars)
        if is_plain:
            self._remember(_core.call_key(args, kwargs), call, variant, run, reads)
        return trees.unflatten(variant.result, iter(outputs)), reads

    def _kept_apart(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[list[Any], Sequence[int]]:
        """A call's tensors, and the positions of those that must overlap no other."""
        call = self._classified(args, kwargs)
        variant, _ = self._variant(call)
        if not variant.needs_arguments_apart:
            return [], ()
        return list(call.tensors.values()), variant.program.written

    def _remember(
        self,
        key: object,
        call: _Call,
        variant: Variant,
        run: Callable[..., Sequence[Any]],
        reads: tuple[Read, ...],
    ) -> None:
        """Adds a route, by which the extension runs the next such call without `_run`.
        `dispatch.cpp` describes its fields."""
        if key is None:
            return
        # A float that is a variable of the kernel may have any value that the guards accept. The
        # others must match.
        free = [group[0] for group in variant.groups if group[0] in call.floats]
        scalars = variant.scalars(call.slots)
        positions = [
            call.floats.get(group[0], len(call.leaves) + i)
            for i, group in enumerate(variant.groups)
        ]
        floats = tuple(
            (leaf, call.slots[slot]) for slot, leaf in call.floats.items() if slot not in free
        )
        structure = variant.result
        rebuild = structure and (lambda outputs: trees.unflatten(structure, iter(outputs)))
        count = len(call.tensors)
        accepts = (lambda *operands: variant.holds(operands[count:])) if free else None
        # The key holds the addresses of these objects and types, so the route keeps them alive.
        kept = (
            call.structure,
            [type(x) if i in call.tensors else x for i, x in enumerate(call.leaves)],
        )
        if len(self._routes) >= _MAX_ROUTES:
            self._routes.clear()
        operands = (*call.tensors, *positions)
        reads += call.library.settings()
        route = floats, operands, tuple(scalars), run, rebuild, accepts, reads, kept
        self._routes[key] = [route, *self._routes.get(key, ())][:_MAX_ROUTES_PER_KEY]


@overload
def jit(
    function: Callable[..., Any], *, constants: Constants = (), gradient: Gradient | None = None
) -> JitFunction: ...
@overload
def jit(
    *, constants: Constants = (), gradient: Gradient | None = None
) -> Callable[[Callable[..., Any]], JitFunction]: ...
def jit(function: Any = ..., *, constants: Constants = (), gradient: Any = None) -> Any:
    """Compiles a function, written in NumPy's or PyTorch's notation or as formulas of `te`, into an
    operator on PyTorch's, NumPy's or JAX's arrays.

    The function is traced at its first call, with a placeholder for each array, and its result is
    compiled. A call gives new arrays of the caller's own type. PyTorch and JAX can differentiate
    it and compile it. A size or a number that keeps changing becomes a variable of the kernel.
    It is traced again when a Python value that it read has changed.

    Args:
        constants: Arguments that seldom change, by name or position. Their arrays are packed as a
            model's weights are, and again after any change.
        gradient: Takes the place of the derived one. It gets the head, the result and then the
            function's own arguments, and gives a gradient or None for each parameter.
    """
    if function is ...:
        return functools.partial(jit, constants=constants, gradient=gradient)
    return JitFunction(
        function if gradient is None else with_gradient(function, gradient), constants
    )
