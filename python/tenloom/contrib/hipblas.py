"""The interface of hipBLAS, served by Tenloom's own kernels where there is a ROCm device."""

from typing import Any

from tenloom import runtime, te
from tenloom.contrib._extern import matrix_product
from tenloom.contrib._served import serve_products

__all__ = ["batch_matmul", "matmul"]

if runtime.enabled("rocm"):
    serve_products("hipblas")


def matmul(
    lhs: te.Tensor, rhs: te.Tensor, transa: bool = False, transb: bool = False, dtype: Any = None
) -> Any:
    """The result may be wider: float32 from 16 bits, and int32 from int8."""
    return matrix_product("hipblas.matmul", 2, lhs, rhs, transa, transb, dtype)


def batch_matmul(
    lhs: te.Tensor, rhs: te.Tensor, transa: bool = False, transb: bool = False, dtype: Any = None
) -> Any:
    return matrix_product("hipblas.batch_matmul", 3, lhs, rhs, transa, transb, dtype)
