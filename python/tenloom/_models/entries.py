"""The importers' public functions. Each imports its framework when it is called."""

from __future__ import annotations

import importlib.util
from collections.abc import Mapping, Sequence
from typing import Any

from tenloom import error, runtime
from tenloom._models.model import Model
from tenloom.runtime import Device
from tenloom.target import Target, TargetLike


def target_on(device: Device | str | None, target: TargetLike | None) -> TargetLike | None:
    """The target that compiles models for `device`. If both are given, they must agree."""
    if device is None:
        return target
    place = runtime.device(device)
    chosen = Target.from_device(place) if target is None else Target(target)
    if chosen._device().type != place.type:
        raise error.ValueError(f"the target {str(chosen)!r} is not for the device {place}")
    return chosen if place.type == "cpu" else {**chosen.export(), "from_device": place.index}


def from_onnx(
    model: Any,
    *,
    shapes: Mapping[str, Sequence[int | str]] | None = None,
    constants: Mapping[str, Any] | None = None,
    target: TargetLike | None = None,
    device: Device | str | None = None,
    progress: bool = False,
) -> Model:
    """Compiles an ONNX model.

    Args:
        model: A path, with any external data beside it, or an `onnx.ModelProto`.
        shapes: By an input's name. A size that the model leaves open stays symbolic unless it is
            given a number here. Sizes with one name are equal.
        constants: Values for inputs that are to be fixed. A model whose input decides an axis or
            the like otherwise compiles at its calls, once for each value, and cannot be exported.
        target: By default that of the enclosing `with Target(...)`, or else this CPU.
        device: Such as "cuda:1". Its weights live there, and its target follows from it.
        progress: Whether to show a bar.
    """
    if importlib.util.find_spec("onnx") is None:
        raise ImportError("from_onnx needs `pip install onnx`")
    from tenloom._models.onnx.entry import compiled

    return compiled(model, shapes or {}, constants or {}, target_on(device, target), progress)


def from_torch(
    program: Any,
    *,
    target: TargetLike | None = None,
    device: Device | str | None = None,
    progress: bool = False,
) -> Model:
    """Compiles what `torch.export.export` gives, with the weights as they are now.

    The model's inputs and outputs are the program's tensors, flattened. The options are as in
    `from_onnx`.
    """
    from tenloom._models.aten.exported import imported

    graph, outputs = imported(program)
    return graph.model(outputs, target_on(device, target), progress)
