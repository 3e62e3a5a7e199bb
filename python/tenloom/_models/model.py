"""`Model`, the compiled network that a user calls, exports, loads and pickles."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tenloom import _core, error, runtime, tirx
from tenloom._frameworks import converter_for
from tenloom._models import pickles
from tenloom._models.conditions import Conditions
from tenloom._models.values import as_array_of
from tenloom.runtime._explanation import Explanation
from tenloom.runtime._tensor import as_tensor

_LIBRARY_SUFFIX = re.compile(r"\.so(\.\d+)*$", re.IGNORECASE)


def params_beside(library: str | os.PathLike[str]) -> Path:
    """The path of the `.params` that is exported with a library.

    Each version of a library, such as `net.so.1`, has its own.
    """
    path = Path(library)
    if not (suffix := _LIBRARY_SUFFIX.search(path.name)):
        raise error.ValueError(f"expected a name that ends in .so, got {str(path)!r}")
    return path.with_name(f"{path.name}.params") if suffix[1] else path.with_suffix(".params")


def _params_found_for(library: Path) -> Path:
    """Finds a library's `.params`, even if the library has been given a version or another suffix
    since it was exported."""
    stem = _LIBRARY_SUFFIX.sub("", library.name)
    is_unversioned = library.suffix.lower() == ".so"
    names = [library.stem] if is_unversioned else [library.name, library.stem, stem]
    places = [library.with_name(f"{name}.params") for name in names]
    return next((place for place in places if place.exists()), places[-1])


def require_not_among(sources: Iterable[Path], output: Path) -> None:
    """Refuses an output path that would overwrite one of the source files."""
    if output.exists() and any(source.exists() and output.samefile(source) for source in sources):
        raise error.ValueError(f"{str(output)!r} is an input, and would be replaced")


class Model:
    """What `from_onnx`, `from_torch` and `load_model` give.

    Call it with arrays, by position or by name. It gives its output in the same library's type, or
    a tuple if there are several. Any number of threads may call it at once. `set_input`, `run` and
    `get_output` are the other way to use it, and share one set of tensors.
    """

    # The files that the model was imported from, which an export must not overwrite.
    _sources: Sequence[Path] = ()
    # A compiled model has its function and its code. A loaded one has its library's bytes.
    _function: tirx.PrimFunc | None = None
    _code: _core.ModelCode | None = None
    _library: bytes | None = None
    _conditions = Conditions()
    device = runtime.device("cpu")

    def __init__(self, module: runtime.Module) -> None:
        """Takes what `runtime.load_module` gives for a model's library."""
        if not (isinstance(module, runtime.Module) and module.implements_function("get_inputs")):
            raise error.TypeError(f"expected the module of a model, got {module!r}")
        self._module = module
        self._inputs = {name: (dtype, tuple(shape)) for name, dtype, shape in module.get_inputs()}
        self._outputs = dict(map(tuple, module.get_outputs()))
        self.device = module.get_device()
        self._main = module.main
        self._invoke: Callable[..., Any] = module.invoke

    @property
    def input_names(self) -> tuple[str, ...]:
        return tuple(self._inputs)

    @property
    def output_names(self) -> tuple[str, ...]:
        return tuple(self._outputs)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        inputs = self._in_order(args, kwargs)
        self._conditions.require(self.input_names, inputs)
        invoke = self._invoke if self.device.type == "cpu" else self._invoke_on_gpu
        results = tuple(map(converter_for(inputs), invoke(*inputs)))
        return results[0] if len(results) == 1 else results or None

    def profile(self, /, *args: Any, **kwargs: Any) -> list[tuple[str, float]]:
        """Runs once, and gives a description and the seconds of each kernel, in their order. It
        works on a copy of the state."""
        trial = self._module.default()
        trial.set_state({str(name): tensor for name, tensor in self._module.get_state()})
        steps = trial.profile(*map(self._on_device, self._in_order(args, kwargs)))
        return [(str(label), seconds) for label, seconds in steps]

    def _timeline(self, /, *args: Any, **kwargs: Any) -> list[tuple[str, float, float]]:
        """Runs once, updating the state.

        Gives the description, the start by `time.monotonic`, and the seconds of each kernel launch.
        """
        runs = self._module.timeline(*map(self._on_device, self._in_order(args, kwargs)))
        return [(str(label), start, seconds) for label, start, seconds in runs]

    def explain(self) -> Explanation:
        """Each kernel, with what was fused into it and how it is tiled."""
        function, code = self._compiled_from("explained")
        return Explanation.of(_core.explain_model(function, code.target))

    def session(self) -> Model:
        """A model with the same code and weights, whose state starts afresh and is its own."""
        return self._sharing(self._module.default())

    def _sharing(self, module: runtime.Module) -> Model:
        """A model for another module of the same code, with this model's metadata."""
        other = Model(module)
        other._function, other._code, other._library = self._function, self._code, self._library
        other._sources, other._conditions = self._sources, self._conditions
        return other

    def get_state(self) -> dict[str, Any]:
        """Copies of what calls change in place, as NumPy's arrays by name."""
        return {str(name): np.asarray(tensor) for name, tensor in self._module.get_state()}

    def reset_state(self, values: Mapping[str, Any] | None = None) -> None:
        """Resets the state to its initial values, or to those in `values` for the names there."""
        self._module.set_state(dict(runtime.params._entries(values or {})))

    def export_library(self, file_name: str | os.PathLike[str], *, cc: str = "") -> None:
        """Writes a `.so`, and the parameters under the same stem as `.params`.

        Neither is replaced until both are whole, and each is refused at load with the other of
        another export. A `.params` that no export wrote is never replaced.

        Args:
            file_name: It may end in a version, as `net.so.1` does.
            cc: The C compiler that links: by default `cc`, or GCC's cross compiler for the target.
        """
        files = Path(file_name), params_beside(file_name)
        if self._code is None:
            raise error.ValueError("the model was loaded from a library: copy that instead")
        if self._conditions.axis_orders:
            raise error.NotImplementedError(
                "the model's as_strided depends on the strides of an input, which a library "
                "cannot check: use unfold or slices, or pickle the model"
            )
        for file in files:
            require_not_among(self._sources, file)
        self._code.export(self._params(), *files, cc)

    def load_params(
        self, params: Mapping[str, Any] | bytes | bytearray | str | os.PathLike[str]
    ) -> None:
        """Takes the exported parameters, or all the network's weights by their own names, as a
        file, its bytes or a dict. Weights are copied. An unknown name is refused, and so is a new
        value for a scalar or for what decides a shape, which are part of the code."""
        if isinstance(params, bytes | bytearray):
            self._module.load_params(bytes(params))
        elif not isinstance(params, str | os.PathLike):
            self._module.load_params(dict(runtime.params._entries(params)))
        elif runtime.params._is_safetensors(params):
            self.load_params(runtime.load_param_dict_from_file(params))
        else:
            _core.load_model_params(self._module, params)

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
        code = self._code or self._library
        if code is None:
            raise error.TypeError("a model of a bare module does not pickle: use load_model")
        state = self.get_state() if isinstance(code, bytes) or code.runs_here else {}
        params = bytes(_core.save_params(self._params()))
        parts = pickles.Parts(
            code, self._function, params, state, self._conditions, self.device.index
        )
        return unpickled, (pickles.saved(parts),)

    def _on_device(self, x: Any) -> Any:
        return runtime.tensor(x, self.device) if self.device.type != "cpu" and _is_on_host(x) else x

    def _invoke_on_gpu(self, *inputs: Any) -> Any:
        """Copies host inputs to the GPU, and back if the model writes them.

        If all inputs are on the host, the outputs are copied to the host too.
        """
        sent = list(map(self._on_device, inputs))
        results = self._invoke(*sent)
        for position in self._module.get_written_inputs():
            if sent[position] is not inputs[position]:
                runtime.from_dlpack(inputs[position]).copyfrom(sent[position])
        if not all(map(_is_on_host, inputs)):
            return results
        return [result.copyto(runtime.device("cpu")) for result in results]

    def _compiled_from(self, purpose: str) -> tuple[tirx.PrimFunc, _core.ModelCode]:
        if self._function is None or self._code is None:
            raise error.ValueError(f"a model that was loaded from a library cannot be {purpose}")
        return self._function, self._code

    def _recompiled(self, function: tirx.PrimFunc) -> Model:
        """Compiles this model's function with other tuning attributes.

        That must not change how the weights are packed, since the packed weights are reused.
        """
        _, old = self._compiled_from("tuned")
        code = _core.compile_model(function, old.target, lambda done, total: None)
        code.take_notes_from(old)
        names = dict(zip(old.constant_names, code.constant_names, strict=True))
        model = model_of(
            code, function, {names.get(n, n): x for n, x in self._params()}, self.device
        )
        model._conditions = self._conditions
        return model

    def _set_inputs(self, inputs: Mapping[Any, Any]) -> None:
        for key, values in inputs.items():
            tensor = as_tensor(_detached(values))
            for position, name in enumerate(self._inputs):
                if key in (position, name):
                    self._conditions.require_layout(position, name, tensor)
            self._module.set_input(key, tensor)

    def _params(self) -> list[tuple[str, runtime.Tensor]]:
        return [(str(name), tensor) for name, tensor in self._module.get_params()]

    def _in_order(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        """Orders the arguments as the model's inputs, and converts lists and numbers to arrays."""
        given = dict(zip(self._inputs, args, strict=False)) | dict(kwargs)
        if len(args) + len(kwargs) != len(given) or given.keys() != self._inputs.keys():
            got = ", ".join([f"{len(args)} by position", *map(repr, kwargs)])
            raise error.TypeError(f"expected the inputs {', '.join(self._inputs)}, got {got}")
        return [
            as_array_of(dtype, given[name], name)
            if isinstance(given[name], list | tuple | int | float | np.generic)
            else _detached(given[name])
            for name, (dtype, _) in self._inputs.items()
        ]


def _is_on_host(tensor: Any) -> bool:
    place = getattr(tensor, "__dlpack_device__", None)
    return place is not None and runtime.Device(*map(int, place())).type in ("cpu", "cuda_host")


def _detached(tensor: Any) -> Any:
    return tensor.detach() if getattr(tensor, "requires_grad", False) else tensor


class _ForeignModel(Model):
    """A model for another CPU or an absent GPU, which can be exported but not run.

    Its weights are exported unpacked, and are packed when they are loaded.
    """

    def __init__(self, weights: Mapping[str, Any]) -> None:
        self._weights = weights

    def _params(self) -> list[tuple[str, runtime.Tensor]]:
        return runtime.params._entries(self._weights)

    def __getattr__(self, name: str) -> Any:
        if name in ("_module", "_inputs", "_outputs"):
            raise error.ValueError(
                "the model is compiled for another CPU or an absent GPU: it can only be exported"
            )
        raise AttributeError(name)

    def __repr__(self) -> str:
        return "<tenloom.Model for another CPU>"


def _placed(module: runtime.Module, device: runtime.Device | str | None) -> runtime.Module:
    placed: runtime.Module = module if device is None else module.default(runtime.device(device))
    return placed


def model_of(
    code: _core.ModelCode,
    function: tirx.PrimFunc | None,
    weights: Mapping[str, Any],
    device: runtime.Device | None = None,
) -> Model:
    """Loads compiled code and its weights. Code that cannot run here gives a `_ForeignModel`."""
    model = Model(_placed(code.load(), device)) if code.runs_here else _ForeignModel(weights)
    model._function, model._code = function, code
    if code.runs_here:
        model.load_params(weights)
    return model


def unpickled(saved: dict[str, Any]) -> Model:
    """Pickles name this function, which therefore keeps its name and its argument."""
    parts = pickles.restored(saved)
    if isinstance(parts.code, bytes):
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "model.so")).write_bytes(parts.code)
            model = Model(runtime.load_module(path))
        model._library = parts.code
        model.load_params(parts.params)
    else:
        model = model_of(parts.code, parts.function, runtime.load_param_dict(parts.params))
    # If this machine lacks the pickled model's GPU, the model stays on the first one.
    if parts.device_index and (place := runtime.device(model.device, parts.device_index)).exist:
        model = model._sharing(_placed(model._module, place))
    model._conditions = parts.conditions
    if parts.state:
        model.reset_state(parts.state)
    return model


def load_model(
    path: str | os.PathLike[str],
    params: str | os.PathLike[str] | None = None,
    *,
    device: runtime.Device | str | None = None,
) -> Model:
    """Loads what `Model.export_library` wrote. Like any shared library, it must be trusted.

    Args:
        path: The `.so`.
        params: By default the `.params` beside it.
        device: Which GPU, for a model that is compiled for one. By default the first.
    """
    model = Model(_placed(runtime.load_module(path), device))
    model._library = Path(path).read_bytes()
    model.load_params(_params_found_for(Path(path)) if params is None else params)
    return model
