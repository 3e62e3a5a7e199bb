"""Rewrites a function so that it returns only at its end, and any `return` may depend on data.

Before:                After:

    if small:              has_returned = False
        return a           if small:
    return b                   result, has_returned = a, True
                           if not has_returned:
                               result, has_returned = b, True
                           return result

Inside a loop, a `break` follows the assignment.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import Any

from tenloom._jit.liveness import own_nodes

_RESULT, _FLAG = "_tenloom_result", "_tenloom_has_returned"
Wrapper = Callable[[ast.expr], ast.expr]


def _returns(statement: ast.AST) -> bool:
    return any(isinstance(node, ast.Return) for node in own_nodes([statement]))


def _parsed(text: str, place: ast.AST) -> Any:
    (statement,) = ast.parse(text).body
    for node in ast.walk(statement):
        ast.copy_location(node, place)
    return statement


def _block(statements: Sequence[Any], is_in_loop: bool, wrap: Wrapper) -> list[ast.stmt]:
    """Rewrites the first statement that returns, and guards those that follow it."""
    d = next((d for d, statement in enumerate(statements) if _returns(statement)), None)
    if d is None:
        return list(statements)
    before, returning, rest = list(statements[:d]), statements[d], statements[d + 1 :]
    if isinstance(returning, ast.Return):
        result = _parsed(f"{_RESULT} = None", returning)
        result.value = wrap(returning.value or result.value)
        leaving = [_parsed("break", returning)] if is_in_loop else []
        return [*before, result, _parsed(f"{_FLAG} = True", returning), *leaving]
    is_loop = isinstance(returning, ast.For | ast.While)
    returning.body = _block(returning.body, is_in_loop or is_loop, wrap)
    if isinstance(returning, ast.If):
        returning.orelse = _block(returning.orelse, is_in_loop, wrap)
    later = _block(rest, is_in_loop, wrap)
    if is_in_loop:
        # The `break` of a `return` in an inner loop leaves only that loop.
        leaving = [_parsed(f"if {_FLAG}: break", returning)] if is_loop else []
        return [*before, returning, *leaving, *later]
    if not later:
        return [*before, returning]
    guard = _parsed(f"if not {_FLAG}: pass", rest[0])
    guard.body = later
    return [*before, returning, guard]


def with_one_return(body: list[ast.stmt], wrap: Wrapper) -> list[ast.stmt]:
    """The rewritten body, in which `wrap` is applied to each returned value.

    The body stays as it is if no `return` is under an `if`, or if one is inside a `try`, a `match`
    or a loop with an `else`.
    """
    holders = [x for x in own_nodes(body) if isinstance(x, ast.stmt) and _returns(x)]
    is_plain = all(
        isinstance(x, ast.Return | ast.If | ast.With)
        or (isinstance(x, ast.For | ast.While) and not x.orelse)
        for x in holders
    )
    if not is_plain or not any(isinstance(x, ast.If) for x in holders):
        return body
    last = body[-1]
    statements = _block(
        body if _always_returns(body) else [*body, _parsed("return", last)], False, wrap
    )
    return [_parsed(f"{_FLAG} = False", body[0]), *statements, _parsed(f"return {_RESULT}", last)]


def _always_returns(statements: Sequence[ast.stmt]) -> bool:
    last = statements[-1] if statements else None
    if isinstance(last, ast.If):
        return _always_returns(last.body) and _always_returns(last.orelse)
    if isinstance(last, ast.While):
        is_endless = isinstance(last.test, ast.Constant) and last.test.value
        return bool(is_endless) and not any(isinstance(x, ast.Break) for x in own_nodes([last]))
    return isinstance(last, ast.Return | ast.Raise)
