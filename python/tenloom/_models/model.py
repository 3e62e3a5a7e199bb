"""A compiled network, as its user holds it."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tenloom import _core, error, runtime
from tenloom._frameworks import framework_of
from tenloom.runtime._tensor import as_tensor


def _params_beside(library: str | os.PathLike[str]) -> Path:
    return Path(library).with_suffix(".params")


def _converter_for(tensors: Sequence[Any]) -> Callable[[runtime.Tensor], Any]:
    framework = framework_of(tensors)
    if framework in ("torch", "jax"):
        return sys.modules["jax.numpy" if framework == "jax" else "torch"].from_dlpack  # type: ignore[no-any-return]
    return np.asarray if framework else lambda tensor: tensor


class Model:
    """What `from_onnx`, `from_torch` and `load_model` give.

    Call it with arrays, by position or by name. It gives its output in the same library's type, or
    a tuple if there are several. Any number of threads may call it at once. `set_input`, `run` and
    `get_output` are the other way to use it, and share one set of tensors.
    """

    def __init__(self, module: runtime.Module) -> None:
        """Takes what `runtime.load_module` gives for a model's library."""
        if not (isinstance(module, runtime.Module) and module.implements_function("get_inputs")):
            raise error.TypeError(f"expected the module of a model, got {module!r}")
        self._module = module
        self._code: _core.ModelCode | None = None
        self._inputs = {name: (dtype, tuple(shape)) for name, dtype, shape in module.get_inputs()}
        self._outputs = dict(map(tuple, module.get_outputs()))
        self._main, self._output_shapes = module.main, module.get_output_shapes

    @property
    def input_names(self) -> tuple[str, ...]:
        return tuple(self._inputs)

    @property
    def output_names(self) -> tuple[str, ...]:
        return tuple(self._outputs)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        inputs = self._in_order(args, kwargs)
        outputs = self._outputs_for(inputs)
        self._main(*inputs, *outputs)
        results = tuple(map(_converter_for(inputs), outputs))
        return results[0] if len(results) == 1 else results

    def profile(self, /, *args: Any, **kwargs: Any) -> list[tuple[str, float]]:
        """Runs once, and gives a description and the seconds of each kernel, in their order."""
        inputs = self._in_order(args, kwargs)
        steps = self._module.profile(*inputs, *self._outputs_for(inputs))
        return [(str(label), seconds) for label, seconds in steps]

    def export_library(self, file_name: str | os.PathLike[str], *, cc: str = "") -> None:
        """Writes a `.so`, and the parameters under the same stem as `.params`.

        Args:
            file_name: Each file is replaced in one step, or not at all.
            cc: The C compiler that links: by default `cc`, or GCC's cross compiler for the target.
        """
        if Path(file_name).suffix != ".so":
            raise error.ValueError(f"expected a name that ends in .so, got {str(file_name)!r}")
        if self._code is None:
            raise error.ValueError("the model was loaded from a library: copy that instead")
        self._code.link(file_name, cc)
        self._save_params(_params_beside(file_name))

    def load_params(
        self, params: Mapping[str, Any] | bytes | bytearray | str | os.PathLike[str]
    ) -> None:
        """Takes the exported parameters, or all the network's weights by their own names, as a
        file, its bytes or a dict. Weights are copied."""
        if isinstance(params, str | os.PathLike):
            params = runtime.load_param_dict_from_file(params)
        elif isinstance(params, bytes | bytearray):
            params = runtime.load_param_dict(params)
        self._module.load_params(dict(runtime.params._entries(params)))

    def set_input(self, key: int | str | None = None, value: Any = None, **params: Any) -> None:
        """Copies an input, given by its position or its name."""
        if (key is None) != (value is None):
            raise error.TypeError("set_input: expected both a key and a value")
        self._set_inputs(params if key is None else {key: value, **params})

    def run(self, /, **input_dict: Any) -> None:
        self._set_inputs(input_dict)
        self._module.run()

    def get_output(self, index: int | str, out: runtime.Tensor | None = None) -> runtime.Tensor:
        tensor: runtime.Tensor = self._module.get_output(index)
        return tensor if out is None else tensor.copyto(out)

    def get_input(self, index: int | str, out: runtime.Tensor | None = None) -> runtime.Tensor:
        """What `set_input` copied, which the next `run` reads."""
        tensor: runtime.Tensor = self._module.get_input(index)
        return tensor if out is None else tensor.copyto(out)

    def get_num_inputs(self) -> int:
        return len(self._inputs)

    def get_num_outputs(self) -> int:
        return len(self._outputs)

    def __repr__(self) -> str:
        inputs = ", ".join(
            f"{name}: {dtype}[{', '.join(map(str, shape))}]"
            for name, (dtype, shape) in self._inputs.items()
        )
        return f"<tenloom.Model ({inputs}) -> {', '.join(self._outputs)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        raise error.TypeError("a model does not pickle: use export_library and load_model")

    def _set_inputs(self, inputs: Mapping[Any, Any]) -> None:
        for key, values in inputs.items():
            self._module.set_input(key, as_tensor(_detached(values)))

    def _save_params(self, path: Path) -> None:
        self._module.save_params(str(path))

    def _in_order(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        given = dict(zip(self._inputs, args, strict=False)) | dict(kwargs)
        if len(args) + len(kwargs) != len(given) or given.keys() != self._inputs.keys():
            got = ", ".join([f"{len(args)} by position", *map(repr, kwargs)])
            raise error.TypeError(f"expected the inputs {', '.join(self._inputs)}, got {got}")
        return [
            np.asarray(given[name], dtype)
            if isinstance(given[name], list | tuple | int | float | np.generic)
            else _detached(given[name])
            for name, (dtype, _) in self._inputs.items()
        ]

    def _outputs_for(self, inputs: Sequence[Any]) -> list[runtime.Tensor]:
        shapes = self._output_shapes(*inputs)
        return list(map(runtime.empty, shapes, self._outputs.values()))


def _detached(tensor: Any) -> Any:
    return tensor.detach() if getattr(tensor, "requires_grad", False) else tensor


class _ForeignModel(Model):
    """One for another CPU. Its weights are exported as they are, and packed where they load."""

    def __init__(self, code: _core.ModelCode, weights: Mapping[str, Any]) -> None:
        self._code = code
        self._weights = weights

    def _save_params(self, path: Path) -> None:
        runtime.save_param_dict_to_file(self._weights, path)

    def __getattr__(self, name: str) -> Any:
        if name in ("_module", "_inputs", "_outputs"):
            raise error.ValueError("the model is compiled for another CPU: it can only be exported")
        raise AttributeError(name)

    def __repr__(self) -> str:
        return "<tenloom.Model for another CPU>"


def model_of(code: _core.ModelCode, weights: Mapping[str, Any]) -> Model:
    if not code.runs_here:
        return _ForeignModel(code, weights)
    model = Model(code.load())
    model._code = code
    model.load_params(weights)
    return model


def load_model(path: str | os.PathLike[str], params: str | os.PathLike[str] | None = None) -> Model:
    """Loads what `Model.export_library` wrote. Like any shared library, it must be trusted.

    Args:
        path: The `.so`.
        params: By default the `.params` beside it.
    """
    model = Model(runtime.load_module(path))
    model.load_params(_params_beside(path) if params is None else params)
    return model
