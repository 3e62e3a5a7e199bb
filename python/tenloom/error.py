"""Tenloom's exceptions. Each is an `Error`, and also the built-in class of the same name."""

import builtins

from tenloom._register import registered, stands_for

__all__ = [
    "AssertionError",
    "AttributeError",
    "BufferError",
    "DiagnosticError",
    "Error",
    "FileNotFoundError",
    "IndexError",
    "InternalError",
    "MemoryError",
    "NotImplementedError",
    "OSError",
    "OverflowError",
    "ScheduleError",
    "TypeError",
    "ValueError",
]


@stands_for("RuntimeError")
class Error(RuntimeError):
    """The base of all that Tenloom raises."""


@registered
class TypeError(Error, builtins.TypeError):
    """A wrong count, kind or dtype."""


@registered
class ValueError(Error, builtins.ValueError):
    """A wrong rank, extent, device or value."""


@registered
class IndexError(Error, builtins.IndexError):
    """A subscript out of bounds."""


@registered
class AttributeError(Error, builtins.AttributeError):
    """A module has no such function."""


@registered
class BufferError(Error, builtins.BufferError):
    """A tensor cannot be shared as asked."""


@registered
class MemoryError(builtins.MemoryError, Error):
    """An allocation failed."""


@registered
class OSError(builtins.OSError, Error):
    """A file cannot be read or written."""


@registered
class FileNotFoundError(OSError, builtins.FileNotFoundError):
    """A file or a folder is missing."""


@registered
class AssertionError(Error, builtins.AssertionError):
    """An `assert` of a script failed."""


class OverflowError(Error, builtins.OverflowError):
    """Under `jit`, a Python integer does not fit the dtype of the array that it is combined
    with."""


class NotImplementedError(Error, builtins.NotImplementedError):
    """Tenloom lacks a feature that Apache TVM has, or that a model needs."""


class DiagnosticError(Error):
    """A script cannot be parsed. The message shows where."""


@registered
class ScheduleError(Error):
    """A step of a schedule would change the result."""


@registered
class InternalError(Error):
    """A fault in Tenloom, never in its input."""
