"""Turns the nodes of an FX graph of ATen operators into formulas."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import Any

import torch

from tenloom import te
from tenloom._models.aten import sizes
from tenloom._models.aten.call import CONVERTERS, Call, dtype_of
from tenloom._models.converters import refuse
from tenloom._models.formulas import rounded
from tenloom.topi._shapes import Extent, get_const_tuple

# What a converter raises for arguments that it does not expect.
REFUSALS = (NotImplementedError, ValueError, TypeError, IndexError, ArithmeticError)


def name_of(target: Any) -> str:
    if isinstance(target, torch._ops.OpOverload):
        return str(target).removesuffix(".default")
    return str(getattr(target, "__name__", target))


def _converter(target: Any) -> Callable[..., Any] | None:
    namespace, _, name = name_of(target).partition(".")
    return CONVERTERS.get(name) if namespace == "aten" else None


def _in_wide_floats(rule: Callable[..., Any]) -> Callable[..., Any]:
    def decomposition(*args: Any, **kwargs: Any) -> Any:
        is_wide = kwargs.get("dtype") in (None, torch.float32, torch.float64)
        return rule(*args, **kwargs) if is_wide else NotImplemented

    return decomposition


def adapted(decompositions: Mapping[Any, Any]) -> dict[Any, Any]:
    """Without those of operators that have a converter, or that round otherwise than eager mode."""
    ranges = (torch.ops.aten.linspace, torch.ops.aten.logspace)
    return {
        target: _in_wide_floats(rule) if getattr(target, "overloadpacket", None) in ranges else rule
        for target, rule in decompositions.items()
        if not _converter(target)
    }


def example_of(value: Any) -> Any:
    return torch.fx.node.map_arg(value, lambda node: node.meta.get("val"))


def is_metadata_check(node: torch.fx.Node) -> bool:
    """Tracing has made it already."""
    return name_of(node.target) == "aten._assert_tensor_metadata"


class Translator:
    def __init__(self, size_named: Callable[[str], Any]) -> None:
        self._size_named = size_named
        self.values: dict[torch.fx.Node, Any] = {}

    def layout_of(self, example: Any) -> tuple[list[Extent], Any]:
        """The shape and the dtype."""
        if not isinstance(example, torch.Tensor) or example.is_nested:
            refuse("something other than a tensor")
        if example.device.type != "cpu" or example.layout != torch.strided:
            refuse("a tensor that is sparse or is not on the CPU")
        extents = get_const_tuple(sizes.extent(n, self._size_named) for n in example.shape)
        return list(extents), dtype_of(example.dtype)

    def value_of(self, node: torch.fx.Node) -> Any:
        example = node.meta.get("val")
        if isinstance(example, (int, float, *sizes.SYMBOLIC)):
            return sizes.extent(example, self._size_named)
        return self.values[node]

    def stand_in(self, node: torch.fx.Node) -> Any:
        """A placeholder for each tensor that it gives."""
        return torch.fx.node.map_aggregate(
            node.meta.get("val"),
            lambda x: te.placeholder(*self.layout_of(x)) if isinstance(x, torch.Tensor) else x,
        )

    def convert(self, node: torch.fx.Node) -> None:
        if node.target is operator.getitem:
            self.values[node] = self.values[node.args[0]][node.args[1]]
            return
        converter = _converter(node.target) or refuse("")
        example = node.meta["val"]
        is_several = isinstance(example, list | tuple)
        layouts = [self.layout_of(x) for x in (example if is_several else [example])]
        args, kwargs = torch.fx.node.map_arg((node.args, node.kwargs), self.value_of)
        call = Call(node.target.overloadpacket.__name__, example_of(list(node.args)), *layouts[0])
        given = converter(call, *map(_listed, args), **kwargs)
        results = [
            _fitted(result, *layout)
            for result, layout in zip(given if is_several else [given], layouts, strict=False)
        ]
        if is_several and any(user.users and user.args[1] >= len(results) for user in node.users):
            refuse("its indices")
        self.values[node] = (
            [*results, *[None] * (len(layouts) - len(results))] if is_several else results[0]
        )


def _listed(argument: Any) -> Any:
    return list(argument) if isinstance(argument, list | tuple) else argument


def _fitted(result: te.Tensor, shape: list[Extent], dtype: Any) -> Any:
    """With the sizes in PyTorch's own terms, so that equal ones look equal."""
    own = get_const_tuple(result.shape)
    if len(own) != len(shape) or any(
        isinstance(a, int) and isinstance(b, int) and a != b
        for a, b in zip(own, shape, strict=True)
    ):
        refuse(f"a result of the shape {tuple(shape)}")
    is_fixed = all(isinstance(n, int) for n in own)
    return rounded(result if is_fixed else te.compute(shape, result, result.op.name), dtype)
