"""A model that compiles at its calls, since an input decides what must be known by then."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tenloom import error, runtime
from tenloom._models.graph import NotConstant
from tenloom._models.model import Model
from tenloom.runtime._tensor import as_tensor

# Such as axes and scales. For more, each call would compile.
_MOST_VALUES = 64
_MOST_VARIANTS = 64


class DeferredModel(Model):
    """`compile_with` takes the values of those inputs."""

    def __init__(
        self,
        compile_with: Callable[[Mapping[str, Any]], Model],
        inputs: Mapping[str, tuple[Any, tuple[Any, ...]]],
        outputs: Sequence[str],
        cause: str,
        device: runtime.Device = Model.device,
    ) -> None:
        self._compile_with, self._cause, self.device = compile_with, cause, device
        self._inputs, self._outputs = dict(inputs), dict.fromkeys(outputs)
        self._deciding = [cause]
        self._variant = functools.lru_cache(_MOST_VARIANTS)(self._compile)
        self._invoke = self._invoke_variant
        # Sessions share the variants, and so each calls them through sessions of its own.
        self._sessions: weakref.WeakKeyDictionary[Model, Model] = weakref.WeakKeyDictionary()
        self._given: dict[str, runtime.Tensor] = {}
        self._results: list[runtime.Tensor] = []

    @staticmethod
    def may_wait_for(shape: Sequence[Any]) -> bool:
        return len(shape) <= 1 and all(n <= _MOST_VALUES for n in shape if isinstance(n, int))

    def _compile(self, values: tuple[tuple[str, Any, tuple[int, ...], bytes], ...]) -> Model:
        return self._compile_with(
            {name: np.frombuffer(data, dtype).reshape(shape) for name, dtype, shape, data in values}
        )

    def _bound(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Model, list[Any]]:
        given = dict(zip(self._inputs, self._in_order(args, kwargs), strict=True))
        while True:
            deciding = {name: as_tensor(given[name]).numpy() for name in self._deciding}
            try:
                variant = self._variant(
                    tuple((name, x.dtype, x.shape, x.tobytes()) for name, x in deciding.items())
                )
                model = self._sessions.get(variant) or self._sessions.setdefault(
                    variant, variant.session()
                )
                return model, [x for name, x in given.items() if name not in deciding]
            except NotConstant as cause:
                if not self.may_wait_for(self._inputs[cause.name][1]):
                    raise
                self._deciding = [*self._deciding, cause.name]

    def _invoke_variant(self, *inputs: Any) -> Any:
        model, rest = self._bound(inputs, {})
        return model._invoke(*rest)

    def _invoke_on_gpu(self, *inputs: Any) -> Any:
        model, rest = self._bound(inputs, {})
        return model._invoke_on_gpu(*rest)

    def profile(self, /, *args: Any, **kwargs: Any) -> list[tuple[str, float]]:
        model, rest = self._bound(args, kwargs)
        return model.profile(*rest)

    def _timeline(self, /, *args: Any, **kwargs: Any) -> list[tuple[str, float, float]]:
        model, rest = self._bound(args, kwargs)
        return model._timeline(*rest)

    def session(self) -> Model:
        other = DeferredModel(
            self._compile_with, self._inputs, self.output_names, self._cause, self.device
        )
        other._variant, other._deciding = self._variant, self._deciding
        return other

    def get_state(self) -> dict[str, Any]:
        raise self._refusal("has no one state to give")

    def reset_state(self, values: Mapping[str, Any] | None = None) -> None:
        if values:
            raise self._refusal("has no one state to set")
        self._sessions.clear()

    def load_params(self, params: Any) -> None:
        raise self._refusal("takes no other weights")

    def _set_inputs(self, inputs: Mapping[Any, Any]) -> None:
        for key, values in inputs.items():
            self._given[_chosen(self.input_names, key)] = runtime.tensor(values, self.device)

    def run(self, /, **input_dict: Any) -> None:
        self._set_inputs(input_dict)
        self._results = list(self._invoke(*self._in_order((), self._given)))

    def get_output(self, index: int | str, out: runtime.Tensor | None = None) -> runtime.Tensor:
        if not self._results:
            raise error.Error("get_output: the model has not been run")
        tensor = self._results[self.output_names.index(_chosen(self.output_names, index))]
        return tensor if out is None else tensor.copyto(out)

    def get_input(self, index: int | str, out: runtime.Tensor | None = None) -> runtime.Tensor:
        if (name := _chosen(self.input_names, index)) not in self._given:
            raise error.ValueError(f"get_input: the input {name!r} has not been set")
        return self._given[name] if out is None else self._given[name].copyto(out)

    def export_library(self, file_name: Any, *, cc: str = "") -> None:
        raise self._refusal("cannot be exported")

    def _compiled_from(self, purpose: str) -> Any:
        raise self._refusal(f"cannot be {purpose}")

    def _refusal(self, what: str) -> Exception:
        return error.NotImplementedError(
            f"the model compiles at its calls, and so {what}. It {NotConstant(self._cause)}"
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return DeferredModel, (
            self._compile_with,
            self._inputs,
            self.output_names,
            self._cause,
            self.device,
        )


def _chosen(names: Sequence[str], key: int | str) -> str:
    if key not in (*names, *range(len(names))):
        raise error.ValueError(f"the model has no {key!r}; it has: {', '.join(names)}")
    return key if isinstance(key, str) else names[key]
