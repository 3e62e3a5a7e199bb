"""The text of a script, and errors that point into it."""

from __future__ import annotations

import ast
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import FrameType
from typing import Any

from tenloom import error


@dataclass
class Source:
    file_name: str
    lines: list[str]
    first_line: int = 1  # The number, in the file, of the first of the lines.

    def parse(self) -> list[ast.stmt]:
        # One line is always prepended, so the AST numbers the text from line 2. For indented text
        # it is `if 1:`, under which the text parses with its columns unchanged.
        code = [line for line in self.lines if line.strip() and not line.lstrip().startswith("#")]
        is_indented = bool(code) and code[0][0].isspace()
        try:
            tree = ast.parse("\n".join(["if 1:" if is_indented else "", *self.lines]))
        except SyntaxError as cause:
            column = (cause.offset or 1) - 1
            raise self._error(cause.msg, cause.lineno or 2, column, column + 1) from None
        except (RecursionError, MemoryError, ValueError) as cause:
            raise self._error(f"Python cannot parse this: {cause}", 2, 0, 1) from None
        first = tree.body[0] if is_indented else None
        return [*first.body, *tree.body[1:]] if isinstance(first, ast.If) else tree.body

    def error_at(self, node: ast.AST, message: str) -> error.DiagnosticError:
        place: Any = node
        encoded = self.lines[place.lineno - 2].encode()
        stop = place.end_col_offset if place.end_lineno == place.lineno else len(encoded)
        return self._error(
            message,
            place.lineno,
            len(encoded[: place.col_offset].decode()),
            len(encoded[:stop].decode()),
        )

    def _error(self, message: str, line: int, start: int, stop: int) -> error.DiagnosticError:
        position = max(min(line - 2, len(self.lines) - 1), 0)
        text = self.lines[position] if self.lines else ""
        number = self.first_line + position
        margin = " " * len(str(number))
        indent = "".join(c if c == "\t" else " " for c in text[:start])
        return error.DiagnosticError(
            f"{message}\n{margin}--> {self.file_name}:{number}:{start + 1}\n"
            f"{number} | {text}\n{margin} | {indent}{'^' * max(stop - start, 1)}"
        )


def definition_of(function: Callable[..., Any]) -> tuple[Source, ast.FunctionDef]:
    if not inspect.isfunction(function):
        raise error.TypeError(f"expected a function defined with `def`, got {function!r}")
    try:
        lines, first_line = inspect.getsourcelines(function)
    except OSError:
        raise error.DiagnosticError(
            f"the source of {function.__name__!r} is not available: "
            "define it in a file or a notebook, "
            "or pass its text to script.from_source"
        ) from None
    source = Source(
        function.__code__.co_filename, [line.rstrip("\r\n") for line in lines], first_line
    )
    definition = source.parse()[0]
    if not isinstance(definition, ast.FunctionDef):
        raise source.error_at(definition, "expected a function defined with `def`")
    return source, definition


def captured_by(function: Callable[..., Any]) -> dict[str, Any]:
    """The Python values that the text of a function may name."""
    names = dict(function.__globals__)
    # Annotations may name what the function itself does not close over.
    enclosing = set(function.__qualname__.split(".")[:-1])
    frames = []
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if frame.f_code.co_name in enclosing and frame.f_globals is function.__globals__:
            frames.append(frame)
        frame = frame.f_back
    for outer in reversed(frames):
        names.update(outer.f_locals)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            names[name] = cell.cell_contents
        except ValueError:
            names.pop(name, None)
    return names
