"""Makes a function of Relax from the `te` formulas that Tenloom's importers build.

Each operator becomes a PrimFunc, and compiling inlines those back into one graph.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tenloom import _core, runtime, te, tirx, topi
from tenloom._models.graph import Graph, _checked, _sources
from tenloom.ir import IRModule
from tenloom.relax import op
from tenloom.relax._rewriting import remove_all_unused, with_blocks
from tenloom.relax._sizes import LARGEST, plain
from tenloom.relax._te_calls import kernel_call
from tenloom.relax.block_builder import BlockBuilder
from tenloom.relax.expr import BindingBlock, PrimValue, Var, VarBinding
from tenloom.relax.type import ShapeType, TensorType


def has_shape_from_data(tensor: te.Tensor) -> bool:
    return any(map(_core.depends_on_data, tensor.shape))


class Emitter:
    """Emits `te` tensors as calls of PrimFuncs in a function named `main`.

    `value_of` gives the expression for a placeholder that the emitter did not make.
    """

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
        """Emits one call that computes `tensors`, and gives a variable for each.

        The call also makes the graph's pending checks of data.
        """
        tensors = list(map(self._with_named_sizes, tensors))
        checks = [_checked(self._graph._checks[0])] if self._graph._checks[0] else []
        self._graph._checks[0] = []
        read = [x for x in _sources([*tensors, *checks]) if isinstance(x.op, te.PlaceholderOp)]
        # The state of a loop is a placeholder too, but is not an operand.
        given = [x for x in read if x in self.values or x in self._graph._weights]
        results = tensors if len(tensors) > 1 else tensors[0]
        kernel = kernel_call([(self._value(x), x) for x in given], results, checks)
        var = self.builder.emit(self.builder._call_kernel(kernel, re.sub(r"\W", "_", name)))
        return list(map(self.builder.emit, var)) if len(tensors) > 1 else [var]

    def _with_named_sizes(self, tensor: te.Tensor) -> Any:
        """Replaces each extent that depends on data by a size variable.

        The caller of a PrimFunc allocates its outputs, so a separate call first computes the shape,
        and a `match_cast` binds the variables.
        """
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
        """Opens `main` and its dataflow block. The body must end with a call of `finish`."""
        with self.builder.function("main"), self.builder.dataflow():
            yield

    def finish(
        self,
        result: Any,
        inputs: Sequence[Var],
        weights: dict[Var, runtime.Tensor] | None,
        binds_result: bool = True,
    ) -> IRModule:
        """Ends `main`. `weights` has the weights that are kept as parameters, with their values."""
        if binds_result:
            result = self.builder.emit_output(result)
        else:
            result = list(map(self.builder.emit_output, result))
        self.builder.emit_func_output(result, [*inputs, *(weights or ())])
        module = self.builder.get()
        function = remove_all_unused(module["main"])
        if weights is not None:
            function = function.with_attr("num_input", len(inputs))
        if weights:
            function = function.with_attr("params", list(weights.values()))
        if asserts := self._asserts():
            first = BindingBlock(VarBinding(Var("_", call.ty), call) for call in asserts)
            body = with_blocks(function.body, [first, *function.body.blocks])
            function = function._with(body=body).with_attr("relax.force_pure", True)
        module["main"] = function
        return module

    def _asserts(self) -> list[Any]:
        """An `assert_op` for each requirement that the graph has of its sizes."""
        # The graph's upper bound on each size is left out, since compiled code handles that itself.
        bounds = [size <= LARGEST for size in self._graph.sizes.values()]
        asserts = []
        for test, message in self._graph._requirements:
            is_bound = any(_core.same(test, bound) for bound in bounds)
            if is_bound or (isinstance(test, tirx.IntImm) and test.value):
                continue
            escaped = message.replace("{", "{{").replace("}", "}}")
            asserts.append(self.builder.normalize(op.assert_op(PrimValue(test), format=escaped)))
        return asserts


def variable_like(name: str, tensor: Any) -> Var:
    return Var(name, TensorType(tensor.shape, tensor.dtype))
