"""AMD's BLAS. These give their shapes, but Tenloom registers no function to run them."""

from typing import Any

from tenloom import te
from tenloom.contrib._extern import matrix_product

__all__ = ["batch_matmul", "matmul"]


def matmul(lhs: te.Tensor, rhs: te.Tensor, transa: bool = False, transb: bool = False) -> Any:
    return matrix_product("rocblas.matmul", 2, lhs, rhs, transa, transb)


def batch_matmul(lhs: te.Tensor, rhs: te.Tensor, transa: bool = False, transb: bool = False) -> Any:
    return matrix_product("rocblas.batch_matmul", 3, lhs, rhs, transa, transb)
