"""Relax: graphs of operators that programs can print and rewrite. They compile by becoming
Tenloom's one graph."""

import importlib
from typing import Any

from tenloom import _spellings
from tenloom.relax import _printer, _rewriting, analysis, expr, op, pipeline, transform, type, utils
from tenloom.relax._node import LateBound as _LateBound
from tenloom.relax.base_py_module import BasePyModule
from tenloom.relax.block_builder import BlockBuilder
from tenloom.relax.expr import *  # noqa: F403
from tenloom.relax.expr_functor import ExprFunctor, PyExprMutator, PyExprVisitor
from tenloom.relax.op import (
    call_dps_packed,
    call_pure_packed,
    call_tir,
    call_tir_inplace,
    call_tir_with_grad,
)
from tenloom.relax.pipeline import get_default_pipeline, get_pipeline, register_pipeline
from tenloom.relax.type import *  # noqa: F403
from tenloom.relax.vm import VirtualMachine
from tenloom.relax.vm_build import VMExecutable, build

Executable = VMExecutable

__all__ = [
    "BasePyModule",
    "BlockBuilder",
    "Executable",
    "ExprFunctor",
    "PyExprMutator",
    "PyExprVisitor",
    "VMExecutable",
    "VirtualMachine",
    "analysis",
    "build",
    "call_dps_packed",
    "call_pure_packed",
    "call_tir",
    "call_tir_inplace",
    "call_tir_with_grad",
    "get_default_pipeline",
    "get_pipeline",
    "op",
    "pipeline",
    "register_pipeline",
    "transform",
    "utils",
]
__all__ += expr.__all__
__all__ += type.__all__

_LateBound.script, _LateBound.structure = _printer.script, _printer.structure
_LateBound.shape_expr, _LateBound.build = expr.ShapeExpr, build
_LateBound.bind_params = _rewriting.bind_params
_LateBound.bind_symbolic_vars = _rewriting.bind_symbolic_vars

_IMPORTED_ON_USE = ("frontend", "relax_to_pyfunc_converter", "script", "testing", "training")


def __getattr__(name: str) -> Any:
    if name in _IMPORTED_ON_USE:
        return importlib.import_module(f"{__name__}.{name}")
    return _spellings.old_name(__name__, name)
