"""Parses script from a string."""

from __future__ import annotations

import ast
import importlib
import re
import sys
from collections.abc import Mapping
from typing import Any, TypeVar

from tenloom import error
from tenloom.script import ir, tirx
from tenloom.script._evaluator import Evaluator
from tenloom.script._parser import parse_member
from tenloom.script._source import Source


def _run(
    source: Source,
    statements: list[ast.stmt],
    outer: dict[str, Any],
    names: dict[str, Any],
    owner: str = "",
) -> Any:
    """Defines the statements' names, and gives the last function or module among them."""
    last = None
    for node in statements:
        evaluate = Evaluator(source, {**outer, **names})
        with evaluate.at(node):
            decorators = evaluate.items(getattr(node, "decorator_list", []))
            if isinstance(node, ast.FunctionDef) and tirx.prim_func in decorators:
                last = names[node.name] = parse_member(source, node, evaluate.captured, {}, owner)
            elif parse := next((d._parse for d in decorators if hasattr(d, "_parse")), None):
                # The decorator is `R.function`, from a higher layer, so it brings its own parser.
                last = parse(source, node, evaluate.captured, {}, owner)
                names[getattr(node, "name", "")] = last
            elif isinstance(node, ast.ClassDef) and ir.ir_module in decorators:
                members: dict[str, Any] = {"__module__": None}
                _run(source, node.body, {**outer, **names}, members, node.name)
                last = names[node.name] = ir.ir_module(
                    type(node.name, tuple(evaluate.items(node.bases)), members)
                )
            else:
                exec(
                    compile(ast.Module([node], []), source.file_name, "exec"),
                    {**outer, **names},
                    names,
                )
    return last


def from_source(program: str, extra_vars: Mapping[str, Any] | None = None) -> Any:
    """The last function or module that a script defines, such as `script()` gives.

    `T`, `I`, `R` and `extra_vars` need no import. The text is a Python program, and must be trusted
    like one.
    """
    if not isinstance(program, str):
        raise error.TypeError(
            f"from_source: expected the text of a script, got {type(program).__name__}"
        )
    text = program.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    source = Source("<script>", text.split("\n"))
    known = {
        "T": tirx,
        "I": ir,
        # Relax is slow to import, so it is imported only for a text that names `R`.
        "R": importlib.import_module("tenloom.relax.script") if re.search(r"\bR\b", text) else None,
        "TypeVar": TypeVar,
        **dict.fromkeys(["tvm", "tenloom"], sys.modules["tenloom"]),
        **(extra_vars or {}),
    }
    result = _run(source, source.parse(), known, {})
    if result is None:
        raise error.DiagnosticError(
            "the script defines nothing under @T.prim_func, @R.function or @I.ir_module"
        )
    return result
