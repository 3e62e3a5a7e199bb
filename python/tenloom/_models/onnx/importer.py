"""Walks an ONNX graph, node by node."""

from __future__ import annotations

import collections
import inspect
import os
from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from tenloom import error, te
from tenloom._models.converters import refuse
from tenloom._models.graph import Graph, NotConstant
from tenloom._models.onnx.node import CONVERTERS, Node, dtype_of
from tenloom.runtime._tensor import as_tensor

_MAX_NESTING = 64
_STANDARD = ("", "ai.onnx")


@dataclass(frozen=True)
class _Scope:
    # What an unsupported node would have given is None.
    tensors: MutableMapping[str, te.Tensor | None]
    opset: int
    attributes: Mapping[str, Any]  # Those of the call, inside a function.
    depth: int = 0


def _opset_of(owner: Any, default: int) -> int:
    return next(
        (entry.version for entry in owner.opset_import if entry.domain in _STANDARD), default
    )


def _read(path: Path) -> Any:
    try:
        return onnx.load_model_from_string(path.read_bytes())
    except DecodeError:
        raise error.ValueError(f"{str(path)!r} is not an ONNX model, or is cut short") from None


class Importer:
    def __init__(self, source: Any) -> None:
        if not isinstance(source, str | os.PathLike | onnx.ModelProto):
            raise error.TypeError(
                f"expected a path or an onnx.ModelProto, got {type(source).__name__}"
            )
        is_loaded = isinstance(source, onnx.ModelProto)
        given: Any = source
        self._model = given if is_loaded else _read(Path(given))
        self._folder = "" if is_loaded else str(Path(given).parent)
        self._functions = {(f.domain, f.name, f.overload): f for f in self._model.functions}
        self._unsupported: dict[str, None] = {}
        self.graph = Graph()

    def outputs(
        self, shapes: Mapping[str, Sequence[int | str]], constants: Mapping[str, Any]
    ) -> list[tuple[str, te.Tensor]]:
        body, opset = self._model.graph, _opset_of(self._model, onnx.defs.onnx_opset_version())
        if not body.output:
            raise error.ValueError("the ONNX model has no outputs")
        weights = {tensor.name for tensor in body.initializer}
        inputs = {entry.name: entry for entry in body.input if entry.name not in weights}
        for name in [*shapes, *constants]:
            if name not in inputs:
                raise error.ValueError(
                    f"the model has no input {name!r}; it has: {', '.join(inputs)}"
                )
        scope = _Scope({}, opset, {})
        for name, entry in inputs.items():
            scope.tensors[name] = self._input(entry, shapes.get(name), constants.get(name))
        results = self._run(body, scope)
        if any(result is None for result in results):
            refuse(
                f"the model has operators that are not supported: {', '.join(self._unsupported)}"
            )
        return [(entry.name, result) for entry, result in zip(body.output, results, strict=True)]

    def _input(self, entry: Any, shape: Sequence[int | str] | None, values: Any) -> te.Tensor:
        if not entry.type.HasField("tensor_type"):
            refuse(f"the input {entry.name!r} is not a tensor")
        declared = entry.type.tensor_type
        dtype = dtype_of(declared.elem_type)
        if values is not None:
            return self.graph.constant(entry.name, np.array(as_tensor(values), dtype))
        own = [
            dim.dim_value
            if dim.HasField("dim_value") and dim.dim_value >= 0
            else dim.dim_param.strip("?") or f"{entry.name}_{d}"
            for d, dim in enumerate(declared.shape.dim)
        ]
        if not declared.HasField("shape"):
            if shape is None:
                raise error.ValueError(
                    f"the input {entry.name!r} has no shape: give one in `shapes`"
                )
        elif shape is not None and (
            len(shape) != len(own)
            or any(isinstance(a, int) and a != b for a, b in zip(own, shape, strict=True))
        ):
            raise error.ValueError(
                f"the input {entry.name!r} has the shape {tuple(own)}, not {tuple(shape)}"
            )
        extents = own if shape is None else shape
        return self.graph.input(
            entry.name, [self.graph.size(n) if isinstance(n, str) else n for n in extents], dtype
        )

    def _array(self, tensor: Any) -> Any:
        dtype_of(tensor.data_type)
        try:
            return onnx.numpy_helper.to_array(tensor, self._folder)
        except (onnx.checker.ValidationError, ValueError) as cause:
            raise error.ValueError(f"cannot read the tensor {tensor.name!r}: {cause}") from None

    def _run(self, body: Any, scope: _Scope) -> list[Any]:
        """Takes a graph or a function."""
        if scope.depth > _MAX_NESTING:
            raise error.ValueError(f"the model's functions nest more than {_MAX_NESTING} deep")
        for tensor in getattr(body, "initializer", ()):
            scope.tensors[tensor.name] = self.graph.constant(tensor.name, self._array(tensor))
        for node in body.node:
            try:
                results = self._convert(node, scope)
                if results and (
                    missing := [
                        d for d, name in enumerate(node.output) if name and d >= len(results)
                    ]
                ):
                    self._unsupported[f"{node.op_type} (output {missing[0]})"] = None
            except NotConstant as cause:
                cause.args = (f"{node.op_type} {cause}",)
                raise
            except NotImplementedError as cause:
                name = node.op_type if node.domain in _STANDARD else f"{node.domain}.{node.op_type}"
                self._unsupported[f"{name} ({cause})" if str(cause) else name] = None
                results = []
            except (ValueError, TypeError, IndexError, AttributeError, ArithmeticError) as cause:
                raise error.ValueError(
                    f"{node.op_type} {node.name or ', '.join(node.output)!r}: {cause}"
                ) from cause
            scope.tensors.update(
                {
                    name: results[d] if d < len(results) else None
                    for d, name in enumerate(node.output)
                    if name
                }
            )
        return [self._named(getattr(output, "name", output), scope) for output in body.output]

    @staticmethod
    def _named(name: str, scope: _Scope) -> te.Tensor | None:
        if name and name not in scope.tensors:
            raise error.ValueError(f"{name!r} is used before any node gives it")
        return scope.tensors.get(name)

    def _convert(self, node: Any, scope: _Scope) -> Sequence[Any]:
        """Gives nothing if an input is the result of an unsupported node."""
        is_standard = node.domain in _STANDARD
        converter = CONVERTERS.get(node.op_type) if is_standard else None
        function = self._functions.get((node.domain, node.op_type, node.overload))
        is_choice = is_standard and node.op_type == "If"
        schema = None if converter or function or is_choice else self._composite(node, scope.opset)
        inputs = [self._named(name, scope) for name in node.input]
        if any(name in scope.tensors and scope.tensors[name] is None for name in node.input):
            return []
        attributes = {
            entry.name: scope.attributes[entry.ref_attr_name] if entry.ref_attr_name else entry
            for entry in node.attribute
            if not entry.ref_attr_name or entry.ref_attr_name in scope.attributes
        }
        if is_choice:
            return self._choose(inputs[0], attributes, scope)
        if converter is None:
            return self._call(node, function, schema, inputs, attributes, scope)
        if unknown := attributes.keys() - inspect.signature(converter).parameters.keys():
            refuse(f"the attribute {min(unknown)}")
        results = converter(
            Node(node.op_type, scope.opset, len(node.output), self.graph),
            *inputs,
            **{name: self._attribute(entry) for name, entry in attributes.items()},
        )
        return list(
            map(self.graph.tidied, [results] if isinstance(results, te.Tensor) else results)
        )

    def _attribute(self, entry: Any) -> Any:
        value = onnx.helper.get_attribute_value(entry)
        if isinstance(value, onnx.TensorProto):
            return self._array(value)
        return value.decode() if isinstance(value, bytes) else value

    @staticmethod
    def _composite(node: Any, opset: int) -> Any:
        """The schema of an operator that the standard defines by others."""
        if node.domain in _STANDARD and onnx.defs.has(node.op_type, opset):
            schema = onnx.defs.get_schema(node.op_type, opset)
            if schema.has_function or schema.has_context_dependent_function:
                return schema
        return refuse("")

    def _choose(self, condition: Any, branches: Mapping[str, Any], scope: _Scope) -> list[Any]:
        try:
            (is_true,) = Node("If", scope.opset, 0, self.graph).numbers(condition)
        except NotConstant:
            refuse("a condition that depends on data")
        inner = replace(
            scope, tensors=collections.ChainMap({}, scope.tensors), depth=scope.depth + 1
        )
        return self._run(branches["then_branch" if is_true else "else_branch"].g, inner)

    def _call(
        self,
        node: Any,
        function: Any,
        schema: Any,
        inputs: list[Any],
        attributes: dict[str, Any],
        scope: _Scope,
    ) -> list[Any]:
        if function is None:
            function = _definition(node, schema, inputs, attributes, scope.opset)
            defaults = {
                name: a.default_value
                for name, a in schema.attributes.items()
                if a.default_value.type
            }
        else:
            defaults = {entry.name: entry for entry in function.attribute_proto}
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
            own if name else "" for own, name in zip(function.output, node.output, strict=False)
        ]
        return self._run(
            body,
            _Scope(
                dict(given),
                _opset_of(function, scope.opset),
                defaults | attributes,
                scope.depth + 1,
            ),
        )


def _definition(
    node: Any, schema: Any, inputs: list[Any], attributes: dict[str, Any], opset: int
) -> Any:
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
                onnx.helper.np_dtype_to_tensor_dtype(np.dtype(x.dtype)),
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
