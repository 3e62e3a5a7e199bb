"""Runs an executable on a device."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from tenloom import _spellings, error, runtime
from tenloom._frameworks import framework_of
from tenloom.relax import _walk
from tenloom.relax._calling import Frame
from tenloom.relax._torch_values import to_torch
from tenloom.relax._values import from_caller, is_tuple
from tenloom.relax.vm_build import VMExecutable
from tenloom.runtime import BenchmarkResult

__all__ = ["VirtualMachine"]


def _as_python_tuples(value: Any) -> Any:
    return tuple(map(_as_python_tuples, value)) if is_tuple(value) else value


def _with_torch_results(function: Callable[..., Any]) -> Callable[..., Any]:
    """As in TVM, a result that is one tensor is converted to PyTorch's if an argument was."""

    def call(*args: Any) -> Any:
        result = function(*args)
        is_tensor = isinstance(result, runtime.Tensor)
        return to_torch(result) if is_tensor and framework_of(args) == "torch" else result

    return call


class VirtualMachine:
    """`vm[name](*args)` calls a function. It takes tensors of any library, shapes, scalars, tuples
    and callables, and gives tensors, an Array for a tuple, a Shape or a scalar.

    Args:
        rt_mod: What `build` or `load_module` gives.
        device: The device of the program's tensors. If it is a list, only the first is used.
        memory_cfg: Accepted from TVM programs.
    """

    NAIVE_ALLOCATOR, POOLED_ALLOCATOR = 1, 2

    def __init__(
        self, rt_mod: VMExecutable, device: Any, memory_cfg: Any = None, profile: bool = False
    ) -> None:
        if not isinstance(rt_mod, VMExecutable):
            raise error.TypeError(
                f"VirtualMachine: expected a compiled module of Relax, got {type(rt_mod).__name__}"
            )
        self._device = runtime.device(device[0] if isinstance(device, list | tuple) else device)
        self._module, target = rt_mod._program.module, rt_mod._program.code.target
        if target._device().type != self._device.type:
            raise error.ValueError(
                f"the target {str(target)!r} is not for the device {self._device}"
            )
        if not target._resolved().runs_here:
            raise error.ValueError(f"code for {str(target)!r} cannot run here: only export it")
        self._frame = Frame(rt_mod._program, self._device)
        self._functions: dict[str, Callable[..., Any]] = {}
        self._inputs: dict[str, list[Any]] = {}
        self._outputs: dict[str, Any] = {}

    @property
    def module(self) -> VirtualMachine:
        return self

    def __getitem__(self, name: str) -> Callable[..., Any]:
        if name not in self._functions:
            if name in self._module:
                self._functions[name] = _with_torch_results(self._frame.function(name))
            elif name in ("set_input", "invoke_stateful", "invoke_closure"):
                return getattr(self, name)  # type: ignore[no-any-return]
            else:
                known = ", ".join(_walk.graph_functions(self._module))
                raise error.AttributeError(f"the module has no function {name!r}, only {known}")
        return self._functions[name]

    get_function = __getitem__

    def _positional_args(
        self, name: str, args: Sequence[Any], named: Mapping[str, Any]
    ) -> list[Any]:
        params = [p.name for p in _walk.graph_function("the call", self._module, name).params]
        if len(args) + len(named) != len(params) or not named.keys() <= set(params):
            got = ", ".join([f"{len(args)} by position", *map(repr, named)])
            raise error.ValueError(f"{name} takes ({', '.join(params)}), got {got}")
        remaining = iter(args)
        given = [named[param] if param in named else next(remaining) for param in params]
        return [self._snapshot(value) for value in given]

    def _snapshot(self, value: Any) -> Any:
        """Converts an argument that is saved for a later call.

        Another library's tensor is copied, since its owner may change it before that call.
        """
        if isinstance(value, list | tuple) and type(value).__name__ != "Shape":
            return tuple(map(self._snapshot, value))
        converted = from_caller(value, self._device)
        if not isinstance(converted, runtime.Tensor):
            return converted
        needs_copy = converted is not value or converted.device != self._device
        return converted.copyto(self._device) if needs_copy else converted

    def set_input(self, func_name: str, *args: Any, **kwargs: Any) -> None:
        self._inputs[func_name] = self._positional_args(func_name, args, kwargs)

    def invoke_stateful(self, func_name: str) -> None:
        if func_name not in self._inputs:
            raise error.ValueError(f"invoke_stateful: {func_name!r} needs set_input first")
        self._outputs[func_name] = self._frame.function(func_name)(*self._inputs[func_name])

    def get_outputs(self, func_name: str) -> Any:
        if func_name not in self._outputs:
            raise error.ValueError(f"get_outputs: {func_name!r} needs invoke_stateful first")
        return _as_python_tuples(self._outputs[func_name])

    def invoke_closure(self, closure: Callable[..., Any], *args: Any) -> Any:
        return closure(*args)

    def save_function(
        self,
        func_name: str,
        saved_name: str,
        *args: Any,
        include_return: bool = True,
        **kwargs: Any,
    ) -> None:
        """Makes `vm[saved_name]()` a call with these arguments."""
        given = self._positional_args(func_name, args, kwargs)
        function = self._frame.function(func_name)

        def saved() -> Any:
            result = function(*given)
            return result if include_return else None

        self._functions[saved_name] = saved

    def time_evaluator(
        self,
        func_name: str,
        dev: Any = None,
        number: int = 10,
        repeat: int = 1,
        min_repeat_ms: float = 0,
        cooldown_interval_ms: float = 0,
        repeats_to_cooldown: int = 1,
        f_preproc: str = "",
    ) -> Callable[..., BenchmarkResult]:
        """After one warm-up, each of the `repeat` results is the mean of `number` calls, or of as
        many more as fill `min_repeat_ms`."""
        if f_preproc:
            raise error.NotImplementedError("time_evaluator: there is no f_preproc")
        if number < 1 or repeat < 1:
            raise error.ValueError("time_evaluator: number and repeat must be positive")
        function = self[func_name]

        def mean_time(args: Sequence[Any]) -> float:
            count, start = 0, time.perf_counter()
            while True:
                for _ in range(number):
                    function(*args)
                self._device.sync()
                count, elapsed = count + number, time.perf_counter() - start
                if elapsed * 1e3 >= min_repeat_ms:
                    return elapsed / count

        def measure(*args: Any) -> BenchmarkResult:
            function(*args)
            self._device.sync()
            results = []
            for round_number in range(1, repeat + 1):
                results.append(mean_time(args))
                if cooldown_interval_ms and round_number % repeats_to_cooldown == 0:
                    time.sleep(cooldown_interval_ms / 1e3)
            return BenchmarkResult(results)

        return measure

    def set_instrument(self, instrument: Any) -> NoReturn:
        raise error.NotImplementedError("set_instrument: there is no bytecode to instrument")

    def profile(self, func_name: str, *args: Any) -> NoReturn:
        raise error.NotImplementedError("profile: use time_evaluator")


def __getattr__(name: str) -> Any:
    return _spellings.old_name(__name__, name)
