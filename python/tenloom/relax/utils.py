"""Helpers for programs that build and rewrite functions."""

from typing import Any

from tenloom import _spellings
from tenloom.relax._rewriting import Copier
from tenloom.relax.expr import Function, convert_to_expr

__all__ = ["convert_to_expr", "copy_with_new_vars"]


def copy_with_new_vars(func: Function) -> Function:
    """A structurally equal function that shares no variable of Relax with `func`."""
    return Copier().visit_expr(func)  # type: ignore[no-any-return]


def __getattr__(name: str) -> Any:
    return _spellings.old_name(__name__, name)
