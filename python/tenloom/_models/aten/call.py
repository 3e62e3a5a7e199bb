"""The table of ATen's converters, and `Call`, which describes the node that one converts."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from tenloom import error, te
from tenloom._models.converters import Converters, refuse
from tenloom._models.formulas import converted, widened, working_dtype
from tenloom.runtime import DataType
from tenloom.tirx import PrimExpr
from tenloom.topi._shapes import Extent
from tenloom.topi.broadcast import elementwise

# A converter takes a Call, and then the arguments in the order of the operator's schema. It gives a
# tensor or several, or raises NotImplementedError. It is registered under the overload's name,
# without "aten." and ".default".
CONVERTERS = Converters()
converts = CONVERTERS.register


def dtype_of(dtype: torch.dtype) -> DataType:
    try:
        return DataType(str(dtype).removeprefix("torch."))
    except error.Error:
        return refuse(f"the dtype {dtype}")  # type: ignore[no-any-return]


def _is_real(number: Any) -> bool:
    return isinstance(number, float) or (isinstance(number, PrimExpr) and number.dtype._is_float)


@dataclass(frozen=True)
class Call:
    kind: str  # The operator's name, without its overload.
    examples: list[Any]  # The arguments, as PyTorch traced them.
    # Whether the first operand is an operator's own result, and not an input or a view. Its storage
    # offset is then zero.
    is_fresh: bool
    has_trained_weights: bool
    # The shape and the dtype of the first result.
    shape: list[Extent]
    dtype: DataType

    def compute(self, element: Callable[..., Any]) -> Any:
        return te.compute(self.shape, element, self.kind.lstrip("_"))

    def map(self, formula: Callable[..., Any], *operands: Any, dtype: Any = None) -> Any:
        """Applies `formula` elementwise, to operands cast to `dtype`, by default the result's.

        As in PyTorch, 16-bit floats are computed in float32. The result is left in float32, for the
        translator to round.
        """
        common = DataType(dtype or self.dtype)
        wide = working_dtype(common)

        def operand(x: Any) -> Any:
            if isinstance(x, te.Tensor):
                cast = x if x.ndim == 0 else converted(x, common)
                return converted(widened(cast) if self.dtype._is_float else cast, wide)
            return te.const(x, "float64" if _is_real(x) else "int64").astype(wide)

        result = working_dtype(self.dtype)
        return elementwise(
            self.kind, lambda *values: formula(*values).astype(result), *map(operand, operands)
        )
