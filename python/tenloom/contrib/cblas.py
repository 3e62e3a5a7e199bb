"""Matrix products on the machine's BLAS, which is found when one first runs."""

import importlib
import importlib.util
from typing import Any

from tenloom import te
from tenloom.contrib._extern import matrix_product

__all__ = ["batch_matmul", "matmul"]

if importlib.util.find_spec("scipy_openblas32"):
    importlib.import_module("scipy_openblas32")  # Importing it loads its shared library.


def matmul(
    lhs: te.Tensor,
    rhs: te.Tensor,
    transa: bool = False,
    transb: bool = False,
    dtype: Any = None,
    name: str = "C",
) -> Any:
    return matrix_product("cblas.matmul", 2, lhs, rhs, transa, transb, dtype, name)


def batch_matmul(
    lhs: te.Tensor,
    rhs: te.Tensor,
    transa: bool = False,
    transb: bool = False,
    iterative: bool = False,
    dtype: Any = None,
    name: str = "C",
) -> Any:
    """An operand whose batch extent is 1 is broadcast over the batch."""
    function = "cblas.batch_matmul_iterative" if iterative else "cblas.batch_matmul"
    return matrix_product(function, 3, lhs, rhs, transa, transb, dtype, name)
