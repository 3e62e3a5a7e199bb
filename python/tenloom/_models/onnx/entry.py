"""Compiles an ONNX model, or defers that to its calls if an input's values are needed."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from tenloom._compile import target_or_default
from tenloom._models.deferred import DeferredModel
from tenloom._models.graph import NotConstant
from tenloom._models.model import Model
from tenloom._models.onnx.importer import Importer
from tenloom.target import TargetLike
from tenloom.topi._shapes import shape_of

Shapes = Mapping[str, Sequence[int | str]]


def _with_values(
    source: Any,
    shapes: Shapes,
    constants: Mapping[str, Any],
    target: TargetLike | None,
    values: Mapping[str, Any],
) -> Model:
    importer = Importer(source)
    return importer.graph.model(importer.outputs(shapes, {**constants, **values}), target)


def compiled(
    source: Any,
    shapes: Shapes,
    constants: Mapping[str, Any],
    target: TargetLike | None,
    progress: bool,
) -> Model:
    importer = Importer(source)
    graph = importer.graph
    try:
        outputs = importer.outputs(shapes, constants)
    except NotConstant as cause:
        inputs = {
            x.name: (x.dtype, tuple(n if isinstance(n, int) else str(n) for n in shape_of(x)))
            for x in graph.inputs
        }
        chosen = target_or_default(target)
        if (
            not DeferredModel.can_specialize_to(inputs[cause.name][1])
            or not chosen._resolved().runs_here
        ):
            raise
        later = functools.partial(_with_values, importer.source, shapes, constants, chosen)
        return DeferredModel(later, inputs, importer.output_names, cause.name, chosen._device())
    sources = importer.files
    del importer  # The importer holds another copy of the weights.
    model = graph.model(outputs, target, progress)
    model._sources = sources
    return model
