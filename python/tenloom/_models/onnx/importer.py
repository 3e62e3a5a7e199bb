"""Converts an ONNX graph to a `Graph`, node by node, inlining functions."""

from __future__ import annotations

import collections
import functools
import os
from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from tenloom import error, te
from tenloom._models.converters import refuse, with_reason
from tenloom._models.graph import Graph, NotConstant
from tenloom._models.onnx import forms, narrow
from tenloom._models.onnx.files import TensorReader, read_model
from tenloom._models.onnx.microsoft.operators import OPERATORS, Operator
from tenloom._models.onnx.node import CONVERTERS, Converter, Node
from tenloom._models.onnx.precision import Tensors, in_float32, keeping_formats, types_follow
from tenloom._models.values import as_array_of
from tenloom.runtime._tensor import as_tensor

_MAX_NESTING = 64
_STANDARD = ("", "ai.onnx")


@dataclass(frozen=True)
class _Scope:
    # The tensors by name. The outputs of an unsupported node are None.
    tensors: MutableMapping[str, te.Tensor | None]
    opset: int
    attributes: Mapping[str, Any]  # Inside a function, the attributes of its call.
    depth: int = 0
    counters: tuple[Any, ...] = ()  # The induction variables of the enclosing loops.


# What a converter raises for a node that is not valid.
_REFUSALS = (
    ValueError,
    TypeError,
    IndexError,
    AttributeError,
    ArithmeticError,
    onnx.shape_inference.InferenceError,
)


class _Unfinished(Exception):
    """A subgraph has an unsupported node, which has already been recorded."""


def _opset_of(owner: Any, default: int) -> int:
    return next(
        (entry.version for entry in owner.opset_import if entry.domain in _STANDARD), default
    )


def _name_of(node: Any) -> str:
    return str(node.op_type) if node.domain in _STANDARD else f"{node.domain}.{node.op_type}"


def _extent_of(dim: Any, default_name: str) -> Any:
    """A declared dimension as a number, or else as the name of a symbolic size."""
    if dim.HasField("dim_value") and dim.dim_value >= 0:
        return dim.dim_value
    return dim.dim_param.strip("?") or default_name


class Importer:
    def __init__(self, source: Any) -> None:
        if not isinstance(source, str | os.PathLike | onnx.ModelProto):
            raise error.TypeError(
                f"expected a path or an onnx.ModelProto, got {type(source).__name__}"
            )
        given: Any = source
        self._path = None if isinstance(source, onnx.ModelProto) else Path(given).absolute()
        self._model = read_model(Path(given)) if self._path else given
        self._tensors = TensorReader(self._path.parent if self._path else Path())
        self._functions = {(f.domain, f.name, f.overload): f for f in self._model.functions}
        self._unsupported: dict[str, None] = {}
        self._weights: dict[tuple[int, str], tuple[Any, te.Tensor]] = {}
        self.source = self._path or self._model
        self.output_names = [entry.name for entry in self._model.graph.output]
        # Before IR version 3, a model imports no opset, and opset 1 is implied.
        self.opset = _opset_of(self._model, 1 if self._model.ir_version < 3 else 0)
        self.graph = Graph()

    @property
    def files(self) -> list[Path]:
        """The files that have been read so far."""
        return [*filter(None, [self._path]), *self._tensors.files]

    def outputs(
        self, shapes: Mapping[str, Sequence[int | str]], constants: Mapping[str, Any]
    ) -> list[tuple[str, te.Tensor]]:
        """Converts the whole model, and gives its outputs with their names."""
        body = self._model.graph
        if not body.output:
            raise error.ValueError("the ONNX model has no outputs")
        weights = {tensor.name for tensor in body.initializer}
        inputs = {entry.name: entry for entry in body.input if entry.name not in weights}
        for name in [*shapes, *constants]:
            if name not in inputs:
                raise error.ValueError(
                    f"the model has no input {name!r}; it has: {', '.join(inputs)}"
                )
        scope = _Scope({}, self.opset, {})
        for name, entry in inputs.items():
            scope.tensors[name] = self._input(entry, shapes.get(name), constants.get(name))
        results = self._run(body, scope)
        if any(result is None for result in results):
            refuse(
                f"the model has operators that are not supported: {', '.join(self._unsupported)}"
            )
        return list(zip(self.output_names, map(narrow.for_outside, results), strict=True))

    def _input(self, entry: Any, shape: Sequence[int | str] | None, values: Any) -> Any:
        if not entry.type.HasField("tensor_type"):
            refuse(f"the input {entry.name!r} is not a tensor")
        declared = entry.type.tensor_type
        kind = narrow.type_named_by(declared.elem_type)
        dtype = narrow.outer_dtype(kind)
        if values is not None:
            given = as_tensor(values).numpy() if hasattr(values, "__dlpack__") else values
            values = as_array_of(dtype, given, entry.name)
            shape = values.shape
        declared_shape = [
            _extent_of(dim, f"{entry.name}_{d}") for d, dim in enumerate(declared.shape.dim)
        ]
        if not declared.HasField("shape"):
            if shape is None:
                raise error.ValueError(
                    f"the input {entry.name!r} has no shape: give one in `shapes`"
                )
        elif shape is not None and (
            len(shape) != len(declared_shape)
            or any(
                isinstance(a, int) and a != b for a, b in zip(declared_shape, shape, strict=True)
            )
        ):
            raise error.ValueError(
                f"the input {entry.name!r} has the shape {tuple(declared_shape)}, "
                f"not {tuple(shape)}"
            )
        if values is not None:
            return narrow.from_outside(self.graph.constant(entry.name, values), kind)
        extents = declared_shape if shape is None else shape
        sizes = [self.graph.size(n) if isinstance(n, str) else n for n in extents]
        return narrow.from_outside(self.graph.input(entry.name, sizes, dtype), kind)

    def _run(self, body: Any, scope: _Scope) -> list[Any]:
        """Converts the nodes of a graph or a function, and gives its outputs.

        Unsupported nodes are recorded and skipped, so that one error can name them all.
        """
        if scope.depth > _MAX_NESTING:
            raise error.ValueError(f"the model's functions nest more than {_MAX_NESTING} deep")
        if getattr(body, "sparse_initializer", ()):
            refuse("the model has sparse weights, which are not supported")
        for tensor in getattr(body, "initializer", ()):
            # A loop's body may be traced again, and must then get the same weights. The entry keeps
            # `body` alive, so that its `id` is not reused.
            if (key := (id(body), tensor.name)) not in self._weights:
                self._weights[key] = (
                    body,
                    narrow.constant(self.graph, tensor.name, self._tensors.read(tensor)),
                )
            scope.tensors[tensor.name] = self._weights[key][1]
        for node in body.node:
            try:
                results = self._convert(node, scope)
                self._note_missing_outputs(node, results)
            except NotConstant as cause:
                cause.args = (f"{node.op_type} {cause}",)
                raise
            except _Unfinished:
                results = []
            except NotImplementedError as cause:
                self._unsupported[with_reason(_name_of(node), cause)] = None
                results = []
            except _REFUSALS as cause:
                raise error.ValueError(
                    f"{node.op_type} {node.name or ', '.join(node.output)!r}: {cause}"
                ) from cause
            for d, name in enumerate(node.output):
                if name:
                    scope.tensors[name] = results[d] if d < len(results) else None
        return [self._named(getattr(output, "name", output), scope) for output in body.output]

    def _note_missing_outputs(self, node: Any, results: Sequence[Any]) -> None:
        """Records the node as unsupported if it names an output that its converter did not give."""
        # Only ONNX Runtime's operators give None for an unsupported output. A None from a
        # function's body has been recorded already, for the node that caused it.
        has_gaps = self._foreign_operator(node) is not None
        for d, name in enumerate(node.output if results else ()):
            if name and (d >= len(results) or (has_gaps and results[d] is None)):
                self._unsupported[f"{_name_of(node)} (output {d})"] = None
                return

    @staticmethod
    def _named(name: str, scope: _Scope) -> te.Tensor | None:
        if name and name not in scope.tensors:
            raise error.ValueError(f"{name!r} is used before any node gives it")
        return scope.tensors.get(name)

    def _convert(self, node: Any, scope: _Scope) -> Sequence[Any]:
        """Gives a node's results, or an empty list if an input comes from an unsupported node."""
        converter = CONVERTERS.get(node.op_type) if node.domain in _STANDARD else None
        function: Any = self._functions.get((node.domain, node.op_type, node.overload))
        foreign = self._foreign_operator(node)
        schema = None if foreign or (function and not converter) else _schema_of(node, scope.opset)
        inputs = [self._named(name, scope) for name in node.input]
        if any(name in scope.tensors and scope.tensors[name] is None for name in node.input):
            return []
        attributes = {
            entry.name: scope.attributes[entry.ref_attr_name] if entry.ref_attr_name else entry
            for entry in node.attribute
            if not entry.ref_attr_name or entry.ref_attr_name in scope.attributes
        }
        if foreign:
            values = self._values(attributes, scope)
            return self._tidied(foreign.convert(self._node(node, scope), inputs, values))
        if schema is None:
            forms.check_names(
                attributes, [*function.attribute, *(a.name for a in function.attribute_proto)]
            )
            defaults = {entry.name: entry for entry in function.attribute_proto}
            return self._call(node, function, defaults | attributes, scope, inputs)
        if converter:
            operator = functools.partial(self._apply, node, schema, converter, attributes, scope)
            if converter.does_arithmetic:
                operator = functools.partial(in_float32, schema, operator)
            return keeping_formats(schema, operator, inputs)
        forms.check_names(attributes, schema.attributes)
        expand = functools.partial(self._expand, node, schema, attributes, scope)
        if types_follow(schema, inputs):
            return in_float32(schema, expand, inputs)
        return expand(inputs)

    def _apply(
        self,
        node: Any,
        schema: Any,
        converter: Converter,
        attributes: Mapping[str, Any],
        scope: _Scope,
        inputs: Tensors,
    ) -> Tensors:
        values = self._values(attributes, scope)
        forms.check_form(converter, schema, values)
        return self._tidied(converter.function(self._node(node, scope), *inputs, **values))

    def _foreign_operator(self, node: Any) -> Operator | None:
        """The ONNX Runtime operator for this node, unless the model has a function of that name."""
        if (node.domain, node.op_type, node.overload) in self._functions:
            return None
        domain = "" if node.domain in _STANDARD else node.domain
        operator = OPERATORS.get((domain, node.op_type))
        for entry in self._model.opset_import if operator and domain else ():
            if entry.domain == domain and entry.version != 1:
                refuse(f"version {entry.version} of its domain")
        return operator

    def _node(self, node: Any, scope: _Scope) -> Node:
        return Node(node.op_type, scope.opset, len(node.output), self.graph, scope.counters)

    def _values(self, attributes: Mapping[str, Any], scope: _Scope) -> dict[str, Any]:
        return {name: self._attribute(entry, scope) for name, entry in attributes.items()}

    def _tidied(self, results: Any) -> Tensors:
        return [
            y if y is None else narrow.tagged(self.graph.tidied(y), narrow.format_of(y))
            for y in ([results] if isinstance(results, te.Tensor) else results)
        ]

    def _attribute(self, entry: Any, scope: _Scope) -> Any:
        value = onnx.helper.get_attribute_value(entry)
        if isinstance(value, onnx.GraphProto):
            return functools.partial(self._subgraph, value, scope)
        if isinstance(value, onnx.TensorProto):
            return self._tensors.read(value)
        return value.decode() if isinstance(value, bytes) else value

    def _subgraph(
        self, body: Any, scope: _Scope, inputs: Tensors = (), counter: Any = None
    ) -> list[Any]:
        if len(inputs) != len(body.input):
            raise error.ValueError(f"its body takes {len(body.input)} inputs, not {len(inputs)}")
        given = {entry.name: x for entry, x in zip(body.input, inputs, strict=True)}
        inner = replace(
            scope,
            tensors=collections.ChainMap(given, scope.tensors),
            depth=scope.depth + 1,
            counters=scope.counters if counter is None else (*scope.counters, counter),
        )
        results = self._run(body, inner)
        if any(result is None for result in results):
            raise _Unfinished
        if fmt := next(filter(None, map(narrow.format_of, results)), None):
            refuse(f"a body that gives {fmt.name}")
        return results

    def _expand(
        self, node: Any, schema: Any, attributes: dict[str, Any], scope: _Scope, inputs: Tensors
    ) -> Tensors:
        """Inlines the function body by which the standard defines an operator."""
        function = _definition(node, schema, inputs, attributes, scope.opset)
        defaults = {
            name: a.default_value for name, a in schema.attributes.items() if a.default_value.type
        }
        return self._call(node, function, defaults | attributes, scope, inputs)

    def _call(
        self, node: Any, function: Any, attributes: dict[str, Any], scope: _Scope, inputs: Tensors
    ) -> Tensors:
        """Inlines a function. Inputs and outputs that the call omits get the empty name in it."""
        forms.check_input_count(len(inputs), len(function.input))
        given = {
            name: tensor
            for name, tensor in zip(function.input, inputs, strict=False)
            if tensor is not None
        }
        absent = set(function.input) - given.keys()
        body = onnx.FunctionProto()
        body.CopyFrom(function)
        for step in body.node:
            step.input[:] = ["" if name in absent else name for name in step.input]
        body.output[:] = [
            formal if name else ""
            for formal, name in zip(function.output, node.output, strict=False)
        ]
        return self._run(
            body,
            _Scope(
                dict(given),
                _opset_of(function, scope.opset),
                attributes,
                scope.depth + 1,
                scope.counters,
            ),
        )


def _schema_of(node: Any, opset: int) -> Any:
    """The node's schema. Refuses an operator that has neither a converter nor a function body."""
    schema = forms.schema_of(node.op_type, opset) if node.domain in _STANDARD else None
    is_composite = schema and (schema.has_function or schema.has_context_dependent_function)
    return schema if schema and (is_composite or node.op_type in CONVERTERS) else refuse("")


def _definition(
    node: Any, schema: Any, inputs: Tensors, attributes: dict[str, Any], opset: int
) -> Any:
    """The standard's function body for an operator, which may depend on its input types."""

    def nearest(versions: Sequence[int]) -> int:
        return max((v for v in versions if v <= opset), default=min(versions))

    if schema.has_function:
        text = schema.get_function_with_opset_version(nearest(schema.function_opset_versions))
    else:
        call = onnx.helper.make_node(node.op_type, node.input, node.output)
        for name, entry in attributes.items():
            call.attribute.append(entry)
            call.attribute[-1].name = name
        types = [
            onnx.TypeProto()
            if x is None
            else onnx.helper.make_tensor_type_proto(
                onnx.helper.np_dtype_to_tensor_dtype(np.dtype(narrow.type_of(x))),
                [getattr(n, "value", None) for n in x.shape],
            )
            for x in inputs
        ]
        text = schema.get_context_dependent_function_with_opset_version(
            nearest(schema.context_dependent_function_opset_versions),
            call.SerializeToString(),
            [entry.SerializeToString() for entry in types],
        )
    return onnx.FunctionProto.FromString(text) if text else refuse("these inputs")
