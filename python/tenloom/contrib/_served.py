"""Implements other libraries' global functions with Tenloom's own kernels."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from tenloom import error, te, topi
from tenloom._compile import compile
from tenloom.contrib._extern import product_shape
from tenloom.runtime import Executable, Tensor, register_global_func
from tenloom.target import Target
from tenloom.tirx._dtypes import widen_half


class TensorType(NamedTuple):
    shape: tuple[int, ...]
    dtype: str


@dataclass(frozen=True)
class Served:
    """A global function that compiles a formula for the tensor types and scalar arguments of each
    call, and caches the kernel.

    The formula gets the arguments before the output, then the first `numbers` arguments after it,
    and the output's type as `result`.
    """

    name: str  # Such as "rocblas.matmul".
    formula: Callable[..., Any]
    output: int  # The output's position among the arguments.
    numbers: int = 0

    def register(self) -> None:
        register_global_func(f"tvm.contrib.{self.name}", self, True)

    def __call__(self, *args: Any) -> None:
        count = self.output + self.numbers + 1
        if len(args) < count:
            raise error.TypeError(
                f"{self.name}: expected {count} arguments or more, got {len(args)}"
            )
        result = args[self.output]
        if not isinstance(result, Tensor):
            raise error.TypeError(
                f"{self.name}: expected a tensor as argument {self.output}, "
                f"got {type(result).__name__}"
            )
        described = (
            TensorType(x.shape, str(x.dtype)) if isinstance(x, Tensor) else x for x in args[:count]
        )
        kernel = _kernel(self, str(result.device), *described)
        kernel(*(x for x in args[: self.output + 1] if isinstance(x, Tensor)))


@functools.lru_cache(maxsize=256)
def _kernel(function: Served, device: str, *arguments: Any) -> Executable:
    values = [
        te.placeholder(*x, name=f"argument {i}") if isinstance(x, TensorType) else x
        for i, x in enumerate(arguments)
        if i != function.output
    ]
    result = function.formula(*values, result=arguments[function.output])
    params = [*(x for x in values if isinstance(x, te.Tensor)), result]
    symbol = function.name.replace(".", "_")
    return compile(
        te.create_prim_func(params).with_attr("global_symbol", symbol), Target.from_device(device)
    )


def _product(
    name: str,
    rank: int,
    lhs: te.Tensor,
    rhs: te.Tensor,
    transa: bool,
    transb: bool,
    result: TensorType,
) -> Any:
    product_shape(name, rank, lhs, rhs, transa, transb)
    subscripts = f"...{'ki' if transa else 'ik'},...{'jk' if transb else 'kj'}->...ij"
    # Vendors' libraries accumulate a 16-bit result in float32.
    operands = (topi.cast(x, widen_half(result.dtype)) for x in (lhs, rhs))
    return topi.einsum(subscripts, *operands).astype(result.dtype)


def serve_products(library: str) -> None:
    """Registers `matmul` and `batch_matmul`, with the arguments that `matrix_product` passes."""
    for name, rank in ((f"{library}.matmul", 2), (f"{library}.batch_matmul", 3)):
        Served(name, functools.partial(_product, name, rank), output=2, numbers=2).register()
