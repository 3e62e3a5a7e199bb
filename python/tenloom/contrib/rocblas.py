"""The interface of rocBLAS, served by Tenloom's own kernels where there is a ROCm device."""

from typing import Any

from tenloom import runtime, te
from tenloom.contrib._extern import matrix_product
from tenloom.contrib._served import serve_products

__all__ = ["batch_matmul", "matmul"]

if runtime.enabled("rocm"):
    serve_products("rocblas")


def matmul(lhs: te.Tensor, rhs: te.Tensor, transa: bool = False, transb: bool = False) -> Any:
    return matrix_product("rocblas.matmul", 2, lhs, rhs, transa, transb)


def batch_matmul(lhs: te.Tensor, rhs: te.Tensor, transa: bool = False, transb: bool = False) -> Any:
    return matrix_product("rocblas.batch_matmul", 3, lhs, rhs, transa, transb)
