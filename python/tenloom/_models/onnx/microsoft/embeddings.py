"""BERT's first layer: the norm of the sum of three embeddings."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, Literal

from tenloom import error, te, topi
from tenloom._models import formulas
from tenloom._models.onnx import affine
from tenloom._models.onnx.microsoft.operators import converts
from tenloom._models.onnx.node import Node
from tenloom.topi._shapes import shape_of


def _rows(words: te.Tensor, positions: Any, segments: Any, tables: Sequence[Any]) -> list[Any]:
    """Looks up the word, position and segment embeddings. The last table is optional."""
    _, _, segment_table = tables
    if (segments is None) != (segment_table is None):
        raise error.ValueError("expected both segment_ids and segment_embedding, or neither")
    if positions is None:
        positions = te.compute(words.shape[1:], lambda i: i.astype("int32"), "positions")
    lookups = zip(tables, (words, positions, segments), strict=True)
    return [topi.take(table, ids, 0, mode="fast") for table, ids in lookups if ids is not None]


def _normalised(
    node: Node, rows: Sequence[te.Tensor], scale: Any, shift: Any, mask: Any, epsilon: float
) -> tuple[Any, Any, Any]:
    """Gives the layer norm of the embeddings' sum, each sequence's length, and the sum itself."""
    total = functools.reduce(topi.add, node.broadcast(*rows))
    if mask is None:
        lengths = topi.full(shape_of(total)[:1], "int32", 0)
    else:
        lengths = topi.sum(topi.cast(topi.equal(mask, 1), "int32"), 1)
    return formulas.layer_norm(total, [-1], scale, shift, epsilon)[0], lengths, total


@converts("EmbedLayerNormalization", tables="word_table position_table segment_table")
def _embed(
    node: Node,
    words: te.Tensor,
    segments: Any,
    word_table: te.Tensor,
    position_table: te.Tensor,
    segment_table: Any,
    scale: te.Tensor,
    shift: te.Tensor,
    mask: Any = None,
    positions: Any = None,
    *,
    epsilon: float = 1e-12,
    mask_index_type: Literal[0, 1] = 1,  # It matters only to shape inference.
) -> Any:
    rows = _rows(words, positions, segments, (word_table, position_table, segment_table))
    return _normalised(node, list(map(formulas.widened, rows)), scale, shift, mask, epsilon)


@converts("QEmbedLayerNormalization")
def _embed_quantized(
    node: Node, words: te.Tensor, segments: Any, *others: Any, epsilon: float = 1e-12
) -> Any:
    """`others` has five quantized tensors (three tables, then the norm's scale and shift), the
    mask, their five scales, and their five zero points."""
    if len(others) != 16:
        raise error.ValueError(f"expected 18 inputs, got {len(others) + 2}")
    stored, mask, scales, zeros = others[:5], others[5], others[6:11], others[11:]

    def real(d: int, codes: te.Tensor) -> Any:
        return affine.real_of(node, codes, scales[d], zeros[d])

    rows = [real(d, x) for d, x in enumerate(_rows(words, None, segments, stored[:3]))]
    return _normalised(node, rows, real(3, stored[3]), real(4, stored[4]), mask, epsilon)[:2]
