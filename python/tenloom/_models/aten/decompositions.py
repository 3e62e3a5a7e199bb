"""The decompositions that the backend asks of PyTorch: those of Core ATen, and a few more."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions

from tenloom._models.aten import dropout
from tenloom._models.aten.translator import adapted

aten = torch.ops.aten

# Optimizers use the `_foreach_` forms of these operators, which take lists of tensors.
_FOR_EACH: dict[str, Callable[..., Any]] = {
    name: getattr(torch, name)
    for name in [
        "abs",
        "add",
        "clamp_max",
        "clamp_min",
        "div",
        "exp",
        "lerp",
        "mul",
        "neg",
        "pow",
        "reciprocal",
        "rsqrt",
        "sign",
        "sqrt",
        "sub",
    ]
} | {
    "addcdiv": lambda x, a, b, value=1: torch.addcdiv(x, a, b, value=value),
    "addcmul": lambda x, a, b, value=1: torch.addcmul(x, a, b, value=value),
    "copy": aten.copy.default,
    "maximum": torch.clamp_min,
    "minimum": torch.clamp_max,
    "norm": torch.linalg.vector_norm,
}


def _for_each(operator: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """Applies the operator to each member of the list arguments. Other arguments are shared."""
    count = next(len(x) for x in args if isinstance(x, list | tuple))
    columns = [x if isinstance(x, list | tuple) else [x] * count for x in args]
    return [operator(*row, **options) for row in zip(*columns, strict=True)]


def _lists_unrolled() -> dict[Any, Any]:
    """Decompositions of the `_foreach_` operators into one operator for each tensor."""
    table: dict[Any, Any] = {}
    for name, operator in _FOR_EACH.items():
        packet = getattr(aten, f"_foreach_{name}")
        for overload in packet.overloads():
            # The `Tensor` overloads of addcdiv and addcmul pack a scalar for each member into one
            # tensor, which `_for_each` does not unpack.
            packs_scalars = name.startswith("addc") and overload == "Tensor"
            if not overload.endswith("out") and not packs_scalars:
                table[getattr(packet, overload)] = functools.partial(_for_each, operator)
    return table


@functools.cache
def decompositions(has_eager_dropout: bool) -> dict[Any, Any]:
    table = {**core_aten_decompositions(), **_lists_unrolled()}
    table |= get_decompositions([aten._native_batch_norm_legit_functional])
    if not has_eager_dropout:
        table[aten.native_dropout.default] = dropout.native_dropout
    return adapted(table)
