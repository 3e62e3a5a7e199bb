"""Matrix products on cuBLAS, which is found when one first runs. They compile for "cuda"."""

from typing import Any

from tenloom import te
from tenloom.contrib._extern import matrix_product

__all__ = ["batch_matmul", "matmul"]


def matmul(
    lhs: te.Tensor, rhs: te.Tensor, transa: bool = False, transb: bool = False, dtype: Any = None
) -> Any:
    """The result may be wider: float32 from 16 bits, and int32 from int8."""
    return matrix_product("cublas.matmul", 2, lhs, rhs, transa, transb, dtype, "matmul_cublas")


def batch_matmul(
    lhs: te.Tensor, rhs: te.Tensor, transa: bool = False, transb: bool = False, dtype: Any = None
) -> Any:
    """An operand whose batch extent is 1 is broadcast over the batch."""
    return matrix_product(
        "cublas.batch_matmul", 3, lhs, rhs, transa, transb, dtype, "batch_matmul_cublas"
    )
