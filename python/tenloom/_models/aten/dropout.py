"""Dropout as a formula. PyTorch draws only a key, so `torch.manual_seed` controls it."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch

from tenloom import _compile, te
from tenloom._models.aten.call import Call, converts
from tenloom._models.randomness import bits, fraction, mixed
from tenloom.topi._shapes import ravel_index


def _keep_mask(key: te.Tensor, shape: Sequence[Any], p: Any) -> Any:
    start = te.compute((), lambda: mixed(bits(key())), "key")

    def element(*i: Any) -> Any:
        counter = bits(ravel_index([n.astype("int64") for n in i], shape))
        return fraction(start(), counter, "float32") >= p

    return te.compute(shape, element, "dropout_mask")


@functools.cache
def _kernel() -> Any:
    count, p, key = te.var("count", "int64"), te.var("p", "float32"), te.placeholder((), "int64")
    return _compile.compile(te.create_prim_func([key, p, _keep_mask(key, [count], p)]))


@torch.library.custom_op("tenloom::dropout_mask", mutates_args=())  # type: ignore[untyped-decorator]
def _mask(key: torch.Tensor, size: Sequence[int], p: float) -> torch.Tensor:
    """The kernel for when PyTorch runs this node.

    It uses the converter's formula, since a mask that is recomputed in the backward pass must have
    the same bits.
    """
    mask = torch.empty(size, dtype=torch.bool, device="cpu")
    _kernel()(key, p, mask.view(-1))
    return mask


_mask.register_fake(lambda key, size, p: key.new_empty(size, dtype=torch.bool))


@converts("tenloom.dropout_mask")
def _mask_formula(call: Call, key: te.Tensor, size: Any, p: float) -> Any:
    return _keep_mask(key, call.shape, te.const(p, "float32"))


def native_dropout(x: torch.Tensor, p: float, train: bool | None) -> Any:
    if train is False or x.device.type != "cpu" or not x.is_floating_point() or not 0 < p < 1:
        return NotImplemented
    mask = _mask(torch.randint(2**62, (), device="cpu"), x.shape, p)
    return x * mask * (1 / (1 - p)), mask
