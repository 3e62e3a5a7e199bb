"""The diagonals of matrices, which are the last two axes."""

from __future__ import annotations

from typing import Any

from tenloom import error, te
from tenloom.topi._shapes import axis_of, get_const_int, larger, of_shape, shape_of, smaller

__all__ = ["eye", "matrix_set_diag"]

_ALIGNMENTS = ("RIGHT_LEFT", "LEFT_RIGHT", "LEFT_LEFT", "RIGHT_RIGHT")


def eye(n: Any, m: Any = None, k: Any = 0, dtype: Any = "float32") -> Any:
    return te.compute((n, n if m is None else m), lambda i, j: (j - i == k).astype(dtype), "eye")


def matrix_set_diag(
    data: te.Tensor, diagonal: te.Tensor, k: Any = 0, align: str = "RIGHT_LEFT"
) -> Any:
    """Replaces diagonals of `data`. `k` is one diagonal, or the lowest and the highest of a band,
    for which `diagonal` has one row each, from the highest down. `align` says at which end of its
    row a short diagonal lies: first for superdiagonals, and then for subdiagonals."""
    band = [get_const_int(x) for x in (k if isinstance(k, list | tuple) else [k])]
    low, high = band[0], band[-1]
    if align not in _ALIGNMENTS or low > high:
        raise error.ValueError(
            f"matrix_set_diag: expected a rising k and one of {', '.join(_ALIGNMENTS)}, got {k} "
            f"and {align!r}"
        )
    axis_of("matrix_set_diag", -2, data.ndim)
    *batch, rows, columns = shape_of(data)
    longest = smaller(rows + min(high, 0), columns - max(low, 0))
    is_band = low < high
    wanted = [*batch, high - low + 1, longest] if is_band else [*batch, longest]
    values = of_shape("matrix_set_diag", "diagonal", diagonal, wanted)
    above, below = (side == "RIGHT" for side in align.split("_"))

    def element(*indices: Any) -> Any:
        *outer, i, j = indices
        offset = j - i
        length = smaller(rows + smaller(offset, 0), columns - larger(offset, 0))
        is_at_right = te.any(te.all(offset >= 0, above), te.all(offset <= 0, below))
        place = te.min(i, j) + te.if_then_else(is_at_right, longest - length, 0)
        new = values(*outer, high - offset, place) if is_band else values(*outer, place)
        return te.if_then_else(te.all(low <= offset, offset <= high), new, data(*indices))

    return te.compute(data.shape, element, "T_matrix_set_diag", "injective")
