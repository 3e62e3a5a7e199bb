"""Makes a function of Relax from the formulas that Tenloom's importers state. Each operator becomes
a PrimFunc, which compiling puts back into one graph."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tenloom import _core, runtime, te, tirx, topi
from tenloom._models.graph import Graph, _checked, _sources
from tenloom.ir import IRModule
from tenloom.relax import op
from tenloom.relax._rewriting import remove_all_unused
from tenloom.relax._sizes import LARGEST, plain
from tenloom.relax._te_calls import kernel_call
from tenloom.relax.block_builder import BlockBuilder
from tenloom.relax.expr import BindingBlock, PrimValue, Var, VarBinding
from tenloom.relax.transform._passes import with_blocks
from tenloom.relax.type import ShapeType, TensorType


def has_shape_from_data(tensor: te.Tensor) -> bool:
    return any(map(_core.depends_on_data, tensor.shape))


class Emitter:
    """`value_of` gives the expression for a placeholder that the emitter did not make."""

    def __init__(self, graph: Graph, value_of: Callable[[te.Tensor], Any] | None = None) -> None:
        self.builder, self._graph, self._value_of = BlockBuilder(), graph, value_of
        self.values: dict[te.Tensor, Any] = {}

    def placeholder(self, value: Any) -> te.Tensor:
        name = re.sub(r"\W", "_", getattr(value, "name", "constant"))
        tensor = te.placeholder(list(map(plain, value.ty.extents)), value.ty.dtype, name)
        self.values[tensor] = value
        return tensor

    def _value(self, placeholder: te.Tensor) -> Any:
        if placeholder not in self.values and self._value_of:
            self.values[placeholder] = self._value_of(placeholder)
        return self.values[placeholder]

    def emit(self, name: str, tensors: Sequence[te.Tensor]) -> list[Any]:
        """A variable for each, from one call. That also makes the checks of data that are due."""
        tensors = list(map(self._with_named_sizes, tensors))
        checks = [_checked(self._graph._checks[0])] if self._graph._checks[0] else []
        self._graph._checks[0] = []
        read = [x for x in _sources([*tensors, *checks]) if isinstance(x.op, te.PlaceholderOp)]
        # A loop's state is a placeholder too.
        given = [x for x in read if x in self.values or x in self._graph._weights]
        results = tensors if len(tensors) > 1 else tensors[0]
        kernel = kernel_call([(self._value(x), x) for x in given], results, checks)
        var = self.builder.emit(self.builder._call_kernel(kernel, re.sub(r"\W", "_", name)))
        return list(map(self.builder.emit, var)) if len(tensors) > 1 else [var]

    def _with_named_sizes(self, tensor: te.Tensor) -> Any:
        """The caller of a PrimFunc allocates its outputs, so sizes from data take a call first."""
        if not has_shape_from_data(tensor):
            return tensor
        shape = [
            tirx.Var("count", "int64") if _core.depends_on_data(n) else n for n in tensor.shape
        ]
        (sizes,) = self.emit("shape", [topi.shape(tensor, "int64")])
        self.builder.match_cast(op.tensor_to_shape(sizes), ShapeType(shape))
        return te.compute(shape, tensor, tensor.op.name)

    @contextlib.contextmanager
    def main(self) -> Iterator[None]:
        """Its body ends with `finish`."""
        with self.builder.function("main"), self.builder.dataflow():
            yield

    def finish(
        self,
        result: Any,
        inputs: Sequence[Var],
        weights: dict[Var, runtime.Tensor] | None,
        binds_result: bool = True,
    ) -> IRModule:
        """`weights` has those that are kept as parameters, with their values."""
        if binds_result:
            result = self.builder.emit_output(result)
        else:
            result = list(map(self.builder.emit_output, result))
        self.builder.emit_func_output(result, [*inputs, *(weights or ())])
        module = self.builder.get()
        function = remove_all_unused(module["main"])
        if weights is not None:
            function = function.with_attr("num_input", len(inputs))
            function = function.with_attr("params", list(weights.values())) if weights else function
        # The graph also bounds each size, as the compiled function does by itself.
        bounds = [size <= LARGEST for size in self._graph.sizes.values()]
        asserts = [
            self.builder.normalize(
                op.assert_op(PrimValue(test), format=re.sub("[{}]", r"\g<0>\g<0>", message))
            )
            for test, message in self._graph._requirements
            if not any(_core.same(test, bound) for bound in bounds)
            and not (isinstance(test, tirx.IntImm) and test.value)
        ]
        if asserts:
            first = BindingBlock(VarBinding(Var("_", call.ty), call) for call in asserts)
            body = with_blocks(function.body, [first, *function.body.blocks])
            function = function._with(body=body).with_attr("relax.force_pure", True)
        module["main"] = function
        return module


def variable_like(name: str, tensor: Any) -> Var:
    return Var(name, TensorType(tensor.shape, tensor.dtype))
