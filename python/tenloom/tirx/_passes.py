"""User-defined passes, and the context that adds them to `lower` and `build`."""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tenloom import error
from tenloom.tirx._module import IRModule

_scopes: contextvars.ContextVar[tuple[PassContext, ...]] = contextvars.ContextVar(
    "passes", default=()
)


class PassContext:
    """A context manager. `config["tirx.add_lower_pass"]` is a list of (phase, pass), which `lower`
    and `build` run in the order of their phases, after the schedule. All other options are for
    TVM's own passes, and have no effect."""

    def __init__(
        self,
        opt_level: int = 2,
        required_pass: Iterable[str] | None = None,
        disabled_pass: Iterable[str] | None = None,
        instruments: Sequence[Any] | None = None,
        config: Mapping[str, Any] | None = None,
    ) -> None:
        if instruments:
            raise error.ValueError(
                "PassContext: there are no instruments: set TENLOOM_DEBUG=ir,time"
            )
        self.opt_level = opt_level
        self.required_pass = list(required_pass or ())
        self.disabled_pass = list(disabled_pass or ())
        self.config = dict(config or {})

    @staticmethod
    def current() -> PassContext:
        scopes = _scopes.get()
        return scopes[-1] if scopes else PassContext()

    def _added_passes(self) -> list[tuple[int, Pass]]:
        keys = "tirx.add_lower_pass", "tir.add_lower_pass"
        return [entry for key in keys for entry in self.config.get(key, ())]

    def _lowering(self) -> Pass:
        added = sorted(self._added_passes(), key=lambda entry: int(entry[0]))
        return Sequential([step for _, step in added])

    def __enter__(self) -> PassContext:
        _scopes.set((*_scopes.get(), self))
        return self

    def __exit__(self, *_: object) -> None:
        _scopes.set(_scopes.get()[:-1])


class PassInfo(NamedTuple):
    name: str
    opt_level: int = 0


class Pass:
    """A function from a module to a module."""

    def __init__(self, transform: Callable[[IRModule, PassContext], IRModule], name: str) -> None:
        self._transform = transform
        self.name = name
        self.info = PassInfo(name)

    def __call__(self, mod: IRModule) -> IRModule:
        result = self._transform(mod, PassContext.current()) if isinstance(mod, IRModule) else mod
        if not isinstance(result, IRModule):
            raise error.TypeError(
                f"the pass {self.name!r} takes and gives an IRModule, not {type(result).__name__}"
            )
        return result


class Sequential(Pass):
    def __init__(
        self, passes: Sequence[Pass] = (), opt_level: int = 0, name: str = "sequential"
    ) -> None:
        super().__init__(self._run_in_order, name)
        self.passes = list(passes)

    def _run_in_order(self, mod: IRModule, context: PassContext) -> IRModule:
        for step in self.passes:
            if getattr(step, "name", None) not in context.disabled_pass:
                mod = step(mod)
        return mod


def pass_decorator(method: str, as_pass: Callable[[Any, str], Pass]) -> Callable[..., Any]:
    """Returns a decorator that turns a function into a pass, and a class that defines `method` into
    a factory of passes."""

    def decorator(
        pass_func: Any = None,
        opt_level: int | None = None,
        name: str | None = None,
        required: Any = None,
        traceable: bool = False,
    ) -> Any:
        if pass_func is None:
            return lambda function: decorator(function, name=name)
        if isinstance(pass_func, type):
            return lambda *args, **kwargs: as_pass(
                getattr(pass_func(*args, **kwargs), method), name or pass_func.__name__
            )
        return as_pass(pass_func, name or pass_func.__name__)

    return decorator


# Decorates a function of (module, context).
module_pass = pass_decorator("transform_module", Pass)
