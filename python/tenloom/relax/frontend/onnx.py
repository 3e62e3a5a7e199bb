"""Imports ONNX, with the operators of `tenloom.from_onnx`."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from tenloom import _spellings, error, runtime, te, tirx
from tenloom._models.converters import refuse
from tenloom._models.graph import Graph, NotConstant, _sources
from tenloom._models.onnx import narrow
from tenloom._models.onnx.importer import Importer
from tenloom.ir import IRModule
from tenloom.relax.expr import Constant, Var
from tenloom.relax.frontend._importing import Emitter, has_shape_from_data, variable_like

__all__ = ["from_onnx"]

# A tensor this small that depends only on constants and sizes may be used as a shape later.
_MAX_SHAPE_ELEMENTS = 64


def _sanitized(name: str) -> str:
    plain = name.replace(".", "_") or "empty_"
    return plain if plain[0].isalpha() or plain[0] == "_" else f"input_{plain}"


class _Importer(Importer):
    """Emits a call after each node of the main graph."""

    def __init__(self, model: Any, opset: int | None, keeps_params: bool, sanitizes: bool) -> None:
        super().__init__(model)
        self.graph, self.opset = Graph("int64"), opset or self.opset
        self.emitter = Emitter(self.graph, self._weight)
        self._name_of = _sanitized if sanitizes else str
        initializers = self._model.graph.initializer
        self._kept = [tensor.name for tensor in initializers] if keeps_params else []
        self._params: dict[str, tuple[Var, runtime.Tensor]] = {}
        self.inputs: list[Var] = []

    @property
    def weights(self) -> dict[Var, runtime.Tensor]:
        return dict(self._params[name] for name in self._kept if name in self._params)

    def _weight(self, placeholder: te.Tensor) -> Any:
        name, values = placeholder.name, runtime.tensor(self.graph._weights[placeholder])
        if name not in self._kept or name in self.graph._fixed:
            return Constant(values)
        self._params[name] = variable_like(self._name_of(name), placeholder), values
        return self._params[name][0]

    def _input(self, entry: Any, shape: Sequence[int | str] | None, values: Any) -> Any:
        tensor = super()._input(entry, shape, values)
        self.inputs.append(variable_like(self._name_of(entry.name), self.graph.inputs[-1]))
        self.emitter.values[self.graph.inputs[-1]] = self.inputs[-1]
        return tensor

    def _stays_a_formula(self, tensor: te.Tensor | None) -> bool:
        """Whether a result is left as a `te` formula for its consumers, and is not emitted.

        Later nodes may need its elements as a shape, its narrow format, or the data that its shape
        comes from.
        """
        if tensor is None or isinstance(tensor.op, te.PlaceholderOp):
            return True
        if narrow.format_of(tensor) or has_shape_from_data(tensor):
            return True
        counts = [n.value if isinstance(n, tirx.IntImm) else math.inf for n in tensor.shape]
        return math.prod(counts) <= _MAX_SHAPE_ELEMENTS and all(
            x in self.graph._weights
            for x in _sources([tensor])
            if isinstance(x.op, te.PlaceholderOp)
        )

    def _convert(self, node: Any, scope: Any) -> Sequence[Any]:
        results = list(super()._convert(node, scope))
        if self.graph._states:
            self.graph._states.clear()
            refuse("it has state, which a function of Relax has not: use tenloom.from_onnx")
        named = [d for d, name in enumerate(node.output[: len(results)]) if name]
        cut = [d for d in named if scope.depth == 0 and not self._stays_a_formula(results[d])]
        if cut:
            name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", node.op_type).lower()
            variables = self.emitter.emit(name, [results[d] for d in cut])
            for d, var in zip(cut, variables, strict=True):
                results[d] = self.emitter.placeholder(var)
        return results

    def result(self, tensor: te.Tensor) -> Any:
        known = self.emitter.values.get(tensor)
        return known if isinstance(known, Var) else self.emitter.emit("output", [tensor])[0]


def from_onnx(
    model: Any,
    shape_dict: Mapping[str, Sequence[Any]] | None = None,
    dtype_dict: Any = "float32",
    opset: int | None = None,
    keep_params_in_input: bool = False,
    sanitize_input_names: bool = True,
) -> IRModule:
    """A module whose `main` takes the model's inputs, and gives its one result or a tuple.

    Args:
        model: An `onnx.ModelProto`, or a path.
        shape_dict: Shapes for inputs, by their names. Sizes that stay open are symbolic.
        dtype_dict: Accepted from TVM programs. The model states its dtypes.
        opset: The version of the operator set to use, in place of the model's own.
        keep_params_in_input: Whether the weights are parameters, after the inputs. Their values
            are then in the attribute `params`. A scalar, or one that decides a shape, stays fixed.
        sanitize_input_names: Whether dots become underscores, and a name starts with a letter.
    """
    importer = _Importer(model, opset, keep_params_in_input, sanitize_input_names)
    shapes = {
        name: [getattr(n, "name", getattr(n, "value", n)) for n in shape]
        for name, shape in (shape_dict or {}).items()
    }
    with importer.emitter.main():
        try:
            results = [importer.result(tensor) for _, tensor in importer.outputs(shapes, {})]
        except NotConstant as cause:
            raise error.NotImplementedError(
                f"the input {cause.name!r} decides an axis or a rank: make it an initializer, or "
                "use tenloom.from_onnx, which compiles at its calls"
            ) from None
        weights = importer.weights if keep_params_in_input else None
        result = results[0] if len(results) == 1 else results
        return importer.emitter.finish(result, importer.inputs, weights)


def __getattr__(name: str) -> Any:
    return _spellings.old_name(__name__, name)
