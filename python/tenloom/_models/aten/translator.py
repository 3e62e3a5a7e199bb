"""Turns the nodes of an FX graph of ATen operators into formulas."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._decomp import get_decompositions

from tenloom import _core, te
from tenloom._models.aten import sizes
from tenloom._models.aten.call import CONVERTERS, Call, dtype_of
from tenloom._models.aten.nodes import is_trained, is_view
from tenloom._models.converters import refuse
from tenloom._models.formulas import rounded
from tenloom.tirx._operands import as_expr
from tenloom.topi._shapes import Extent, get_const_tuple

# What a converter raises for arguments that it does not expect.
REFUSALS = (NotImplementedError, ValueError, TypeError, IndexError, ArithmeticError)


def name_of(target: Any) -> str:
    if isinstance(target, torch._ops.OpOverload):
        return str(target).removesuffix(".default")
    return str(getattr(target, "__name__", target))


def _converter(target: Any) -> Callable[..., Any] | None:
    is_operator = isinstance(target, torch._ops.OpOverload)
    return CONVERTERS.get(name_of(target).removeprefix("aten.")) if is_operator else None


def _in_wide_floats(rule: Callable[..., Any]) -> Callable[..., Any]:
    """Restricts a decomposition to calls whose `dtype` is float32, float64 or unspecified."""

    def decomposition(*args: Any, **kwargs: Any) -> Any:
        is_wide = kwargs.get("dtype") in (None, torch.float32, torch.float64)
        return rule(*args, **kwargs) if is_wide else NotImplemented

    return decomposition


def adapted(decompositions: Mapping[Any, Any]) -> dict[Any, Any]:
    """Drops the decompositions of operators that have a converter.

    Those of `linspace` and `logspace` are restricted to the dtypes in which they round as eager
    mode does.
    """
    ranges = (torch.ops.aten.linspace, torch.ops.aten.logspace)
    # PyTorch 2.11 has this decomposition, but not in its default tables.
    norms = get_decompositions([torch.ops.aten.linalg_vector_norm])
    return {
        target: _in_wide_floats(rule) if getattr(target, "overloadpacket", None) in ranges else rule
        for target, rule in {**norms, **decompositions}.items()
        if not _converter(target)
    }


def example_of(value: Any) -> Any:
    return torch.fx.node.map_arg(value, lambda node: node.meta.get("val"))


def is_metadata_check(node: torch.fx.Node) -> bool:
    """Whether the node asserts a tensor's metadata, which tracing has already checked."""
    return name_of(node.target) == "aten._assert_tensor_metadata"


def is_computed(node: torch.fx.Node) -> bool:
    """Whether the node is an operator whose result is not just a size."""
    return (
        node.op == "call_function"
        and not is_metadata_check(node)
        and not isinstance(node.meta.get("val"), (int, *sizes.SYMBOLIC))
    )


class Translator:
    """Converts nodes one by one, and keeps each node's result in `values`."""

    def __init__(self, size_named: Callable[[str], Any], device: Any = None) -> None:
        """`size_named` gives the variable for a symbol.

        With a `device`, tensors on any other device are refused.
        """
        self._size_named, self._device = size_named, device
        self.values: dict[torch.fx.Node, Any] = {}

    def layout_of(self, example: Any) -> tuple[list[Extent], Any]:
        """The shape and the dtype of a traced tensor."""
        if not isinstance(example, torch.Tensor) or example.is_nested:
            refuse("something other than a tensor")
        if example.layout != torch.strided or example.device.type not in ("cpu", "cuda"):
            refuse("a tensor that is sparse, or is on neither the CPU nor CUDA")
        if self._device not in (None, example.device):
            refuse(f"a tensor that is not on {self._device}")
        extents = get_const_tuple(sizes.extent(n, self._size_named) for n in example.shape)
        return list(extents), dtype_of(example.dtype)

    def value_of(self, node: torch.fx.Node) -> Any:
        example = node.meta.get("val")
        if isinstance(example, (int, float, *sizes.SYMBOLIC)):
            return sizes.extent(example, self._size_named)
        return self.values[node]

    def stand_in(self, node: torch.fx.Node) -> Any:
        """The node's result, with a placeholder for each tensor."""
        return torch.fx.node.map_aggregate(
            node.meta.get("val"),
            lambda x: te.placeholder(*self.layout_of(x)) if isinstance(x, torch.Tensor) else x,
        )

    def convert(self, node: torch.fx.Node) -> None:
        if node.target is operator.getitem:
            self.values[node] = self.values[node.args[0]][node.args[1]]
            return
        if isinstance(node.target, torch._ops.HigherOrderOperator):
            self.values[node] = self._control(node)
            return
        converter = _converter(node.target) or refuse("")
        example = node.meta["val"]
        is_several = isinstance(example, list | tuple)
        # A backward operator gives None for each gradient that is not needed.
        layouts = [
            None if is_several and x is None else self.layout_of(x)
            for x in (example if is_several else [example])
        ]
        args, kwargs = torch.fx.node.map_arg((node.args, node.kwargs), self.value_of)
        first = next(iter(node.all_input_nodes), None)
        is_fresh = first is not None and first.op == "call_function" and not is_view(first)
        kind = node.target.overloadpacket.__name__
        has_real_size = any(isinstance(example_of(x), torch.SymFloat) for x in node.all_input_nodes)
        if has_real_size and kind not in ("mul", "div"):
            refuse("a float that follows from sizes")
        trains = any(map(is_trained, node.all_input_nodes))
        shape, dtype = next(filter(None, layouts))
        call = Call(kind, example_of(list(node.args)), is_fresh, trains, shape, dtype)
        given = converter(call, *map(_listed, args), **kwargs)
        results = [
            layout and _fitted(result, *layout)
            for result, layout in zip(given if is_several else [given], layouts, strict=True)
        ]
        self.values[node] = results if is_several else results[0]

    def _control(self, node: torch.fx.Node) -> list[te.Tensor]:
        """Converts the higher-order operators `cond` and `while_loop`."""
        kind = node.target.name()
        if kind not in ("cond", "while_loop"):
            refuse("")
        layouts = [self.layout_of(x) for x in node.meta["val"]]
        if kind == "cond":
            predicate, true_graph, false_graph, arguments = node.args[:4]
            test, operands = torch.fx.node.map_arg((predicate, arguments), self.value_of)
            then = functools.partial(self._called, true_graph, operands)
            otherwise = functools.partial(self._called, false_graph, operands)
            flag = test(*[0] * test.ndim) if isinstance(test, te.Tensor) else test
            results = te.cond(flag, then, otherwise)
        else:
            condition, body = node.args[:2]
            initial, invariants = torch.fx.node.map_arg(node.args[2:], self.value_of)
            results = te.while_loop(
                lambda *state: self._called(condition, [*state, *invariants])[0],
                lambda *state: self._called(body, [*state, *invariants]),
                list(initial),
            )
        return [_fitted(x, *layout) for x, layout in zip(results, layouts, strict=True)]

    def _called(self, function: torch.fx.Node, operands: Sequence[Any]) -> list[Any]:
        """Inlines the subgraph that the node `function` refers to, and gives its results."""
        graph = getattr(function.graph.owning_module, function.target).graph
        inner = Translator(self._size_named, self._device)
        inner.values = dict(zip(graph.find_nodes(op="placeholder"), operands, strict=True))
        for node in graph.nodes:
            if node.op == "get_attr" and isinstance(node.meta.get("val"), torch.Tensor):
                refuse("a constant inside it")
            if is_computed(node):
                try:
                    inner.convert(node)
                except NotImplementedError as cause:
                    refuse(f"{name_of(node.target)} inside it {cause}".strip())
        results = graph.output_node().args[0]
        return [
            inner.value_of(x) for x in (results if isinstance(results, Sequence) else [results])
        ]


def _listed(argument: Any) -> Any:
    return list(argument) if isinstance(argument, list | tuple) else argument


def _fitted(result: te.Tensor, shape: list[Extent], dtype: Any) -> Any:
    """Gives a result the dtype and the shape that PyTorch traced.

    Using PyTorch's expressions for the extents keeps equal sizes structurally equal.
    """
    actual = get_const_tuple(result.shape)
    if len(actual) != len(shape) or any(
        isinstance(a, int) and isinstance(b, int) and a != b
        for a, b in zip(actual, shape, strict=True)
    ):
        refuse(f"a result of the shape {tuple(shape)}")
    is_same = all(_core.same(*map(as_expr, pair)) for pair in zip(actual, shape, strict=True))
    return rounded(result if is_same else te.compute(shape, result, result.op.name), dtype)
