"""Named sequences of passes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from tenloom import _spellings, error
from tenloom.ir.transform import Pass, Sequential
from tenloom.relax import transform

__all__ = [
    "default_build_pipeline",
    "get_default_pipeline",
    "get_pipeline",
    "register_pipeline",
    "static_shape_tuning_pipeline",
    "zero_pipeline",
]

_Maker = TypeVar("_Maker", bound=Callable[..., Any])


def zero_pipeline(*, enable_warning: bool = False) -> Pass:
    """Legalizes, folds and fuses."""
    steps = [
        transform.LegalizeOps(),
        transform.AnnotateTIROpPattern(),
        transform.FoldConstant(),
        transform.FuseOps(),
        transform.FuseTIR(),
    ]
    return Sequential(steps, name="zero")


def default_build_pipeline() -> Pass:
    """Legalizes, and does not fuse."""
    return Sequential([transform.LegalizeOps(), transform.AttachGlobalSymbol()], name="default")


def static_shape_tuning_pipeline(*args: Any, **options: Any) -> Pass:
    """As "zero", for inference. It runs no trials: the automatic scheduler takes their place."""
    steps = [transform.DecomposeOpsForInference(), transform.CanonicalizeBindings()]
    return Sequential([*steps, zero_pipeline()], name="static_shape_tuning")


_PIPELINES: dict[str, Callable[..., Any]] = {
    "zero": zero_pipeline,
    "default": default_build_pipeline,
    "default_build": default_build_pipeline,
    "static_shape_tuning": static_shape_tuning_pipeline,
}


def get_pipeline(name: str = "zero", **kwargs: Any) -> Any:
    if name not in _PIPELINES:
        raise error.ValueError(
            f"expected one of the pipelines {', '.join(_PIPELINES)}, got {name!r}"
        )
    return _PIPELINES[name](**kwargs)


def get_default_pipeline(target: Any) -> Pass:
    """The "zero" pipeline, whatever the target."""
    return zero_pipeline()


def register_pipeline(name: str) -> Callable[[_Maker], _Maker]:
    def register(make: _Maker) -> _Maker:
        if name in _PIPELINES:
            raise error.ValueError(f"there is a pipeline {name!r} already")
        _PIPELINES[name] = make
        return make

    return register


def __getattr__(name: str) -> Any:
    return _spellings.old_name(__name__, name)
