"""A model that is compiled when it is called, because it must be specialized to an input's
values."""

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

# A model is specialized only to small inputs, such as axes and scales. A larger input is likely to
# be data, which would cause a compilation at every call.
_MOST_VALUES = 64
_MOST_VARIANTS = 64


class DeferredModel(Model):
    """Compiles and caches one variant for each set of values of the specialized inputs.

    `compile_with` takes those values by name. `cause` names the first input that was found to be
    needed at compile time. Compiling may reveal more.
    """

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
        self._specialized = [cause]
        self._variant = functools.lru_cache(_MOST_VARIANTS)(self._compile)
        self._invoke = self._invoke_variant
        # Sessions share the compiled variants but not their state, so each session has its own
        # session of every variant.
        self._sessions: weakref.WeakKeyDictionary[Model, Model] = weakref.WeakKeyDictionary()
        self._given: dict[str, runtime.Tensor] = {}
        self._results: list[runtime.Tensor] = []

    @staticmethod
    def can_specialize_to(shape: Sequence[Any]) -> bool:
        """Whether an input of this shape is a scalar or a vector that is not known to be long."""
        return len(shape) <= 1 and all(n <= _MOST_VALUES for n in shape if isinstance(n, int))

    def _compile(self, values: tuple[tuple[str, Any, tuple[int, ...], bytes], ...]) -> Model:
        return self._compile_with(
            {name: np.frombuffer(data, dtype).reshape(shape) for name, dtype, shape, data in values}
        )

    def _variant_and_inputs(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[Model, list[Any]]:
        """Gives the variant for these arguments, and the inputs that it still takes."""
        given = dict(zip(self._inputs, self._in_order(args, kwargs), strict=True))
        while True:
            specialized = {name: as_tensor(given[name]).numpy() for name in self._specialized}
            try:
                variant = self._variant(
                    tuple((name, x.dtype, x.shape, x.tobytes()) for name, x in specialized.items())
                )
                # With `setdefault`, threads that race here end up with the same session.
                model = self._sessions.get(variant) or self._sessions.setdefault(
                    variant, variant.session()
                )
                return model, [x for name, x in given.items() if name not in specialized]
            except NotConstant as cause:
                if not self.can_specialize_to(self._inputs[cause.name][1]):
                    raise
                self._specialized = [*self._specialized, cause.name]

    def _invoke_variant(self, *inputs: Any) -> Any:
        model, rest = self._variant_and_inputs(inputs, {})
        return model._invoke(*rest)

    def _invoke_on_gpu(self, *inputs: Any) -> Any:
        model, rest = self._variant_and_inputs(inputs, {})
        return model._invoke_on_gpu(*rest)

    def profile(self, /, *args: Any, **kwargs: Any) -> list[tuple[str, float]]:
        model, rest = self._variant_and_inputs(args, kwargs)
        return model.profile(*rest)

    def _timeline(self, /, *args: Any, **kwargs: Any) -> list[tuple[str, float, float]]:
        model, rest = self._variant_and_inputs(args, kwargs)
        return model._timeline(*rest)

    def session(self) -> Model:
        other = DeferredModel(
            self._compile_with, self._inputs, self.output_names, self._cause, self.device
        )
        other._variant, other._specialized = self._variant, self._specialized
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
            self._given[_name_for(self.input_names, key)] = runtime.tensor(values, self.device)

    def run(self, /, **input_dict: Any) -> None:
        self._set_inputs(input_dict)
        self._results = list(self._invoke(*self._in_order((), self._given)))

    def get_output(self, index: int | str, out: runtime.Tensor | None = None) -> runtime.Tensor:
        if not self._results:
            raise error.Error("get_output: the model has not been run")
        tensor = self._results[self.output_names.index(_name_for(self.output_names, index))]
        return tensor if out is None else tensor.copyto(out)

    def get_input(self, index: int | str, out: runtime.Tensor | None = None) -> runtime.Tensor:
        if (name := _name_for(self.input_names, index)) not in self._given:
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


def _name_for(names: Sequence[str], key: int | str) -> str:
    """Resolves a key, which is a name or a position, to a name."""
    if key not in (*names, *range(len(names))):
        raise error.ValueError(f"the model has no {key!r}; it has: {', '.join(names)}")
    return key if isinstance(key, str) else names[key]
