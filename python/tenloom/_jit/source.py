"""Compiles a user's function again from its source, with the hooks that `rewriting.py` inserts."""

from __future__ import annotations
import __future__

import ast
import copy
import dis
import functools
import linecache
import types
import warnings
from collections.abc import Iterator
from typing import Any

from tenloom._jit.rewriting import HOOKS, Rewriter

_INNER = "_tenloom_function"
_ASYNC_FLAGS = 0x80 | 0x200  # The `co_flags` of a coroutine and of an asynchronous generator.
_Definition = ast.FunctionDef | ast.Lambda
# By the `id` of each rewritten code object: that object, which keeps the `id` from being reused,
# and the code that it was made from.
_originals: dict[int, tuple[types.CodeType, types.CodeType]] = {}


def original_of(code: types.CodeType) -> types.CodeType:
    return _originals.get(id(code), (code, code))[1]


def _inner_codes(code: types.CodeType) -> list[types.CodeType]:
    return [x for x in code.co_consts if isinstance(x, types.CodeType)]


@functools.lru_cache(maxsize=16)
def _parsed(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return None


def _candidates(
    node: ast.AST, code: types.CodeType, owner: str
) -> Iterator[tuple[_Definition, str]]:
    """The definitions at the code's line, each with the name of the class around it."""
    for child in ast.iter_child_nodes(node):
        first = min(getattr(x, "lineno", 0) for x in [child, *getattr(child, "decorator_list", ())])
        if first and not first <= code.co_firstlineno <= getattr(child, "end_lineno", first):
            continue
        if isinstance(child, _Definition) and first == code.co_firstlineno:
            yield child, owner
        yield from _candidates(
            child, code, child.name if isinstance(child, ast.ClassDef) else owner
        )


def _compiled(definition: _Definition, owner: str, like: types.CodeType) -> types.CodeType:
    """Compiles the definition inside a function that binds the free variables of `like`, and inside
    the class `owner`, if any, which mangles its private names."""
    scope = f"def outer({', '.join(like.co_freevars)}): pass"
    tree: Any = ast.parse(f"class {owner}:\n {scope}" if owner else scope)
    inner: Any = copy.copy(definition)
    inner.name, inner.decorator_list, inner.returns = _INNER, [], None
    inner.args = copy.deepcopy(definition.args)
    inner.args.defaults, inner.args.kw_defaults = [], [None] * len(inner.args.kwonlyargs)
    outer = tree.body[0].body[0] if owner else tree.body[0]
    outer.body = [inner if isinstance(inner, ast.stmt) else ast.Expr(inner)]
    flags = like.co_flags & __future__.annotations.compiler_flag
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        code = compile(ast.fix_missing_locations(tree), like.co_filename, "exec", flags, True)
    for _ in range(3 if owner else 2):
        code = _inner_codes(code)[-1]
    return code.replace(co_name=like.co_name)  # type: ignore[no-any-return]


def _fingerprint(code: types.CodeType) -> list[Any]:
    """The bytecode, without what depends on the scopes around the source. Those decide which
    instructions call a method."""
    steps: list[Any] = [code.co_varnames, code.co_freevars]
    for instruction in dis.get_instructions(code):
        name, value = instruction.opname.replace("METHOD", "ATTR"), instruction.argval
        if name == "MAKE_FUNCTION" and isinstance(steps[-1][1], str):
            steps.pop()  # Its qualified name.
        if isinstance(value, types.CodeType):
            steps.append((name, _fingerprint(value)))
        elif name not in ("PUSH_NULL", "EXTENDED_ARG", "NOP"):
            is_jump = instruction.opcode in dis.hasjrel or instruction.opcode in dis.hasjabs
            # Equal frozensets may print in different orders.
            argument = value if isinstance(value, frozenset) else repr(value)
            steps.append((name, None if is_jump else argument))
    return steps


def _with_hooks(code: types.CodeType, hooks: Any) -> types.CodeType:
    def replaced(x: Any) -> Any:
        if isinstance(x, types.CodeType):
            return _with_hooks(x, hooks)
        return hooks if isinstance(x, str) and x == HOOKS else x

    result = code.replace(co_consts=tuple(map(replaced, code.co_consts)))
    _originals[id(result)] = result, result
    return result


@functools.cache
def _rewritten(code: types.CodeType, text: str, hooks: Any) -> types.CodeType | None:
    tree = _parsed(text)
    for definition, owner in _candidates(tree, code, "") if tree else ():
        try:
            # The file may have been edited since, or another tool may have rewritten the function.
            if _fingerprint(_compiled(definition, owner, code)) != _fingerprint(code):
                continue
            result = _compiled(Rewriter.rewritten(copy.deepcopy(definition)), owner, code)
        except (SyntaxError, RecursionError):  # It is nested deeper than Python then allows.
            continue
        result = _with_hooks(result, hooks)
        _originals[id(result)] = result, code
        return result
    return None


def rewritten(function: types.FunctionType, hooks: Any) -> types.FunctionType | None:
    """The function with hooks, or None if its source cannot be found or rewritten."""
    code = function.__code__
    if id(code) in _originals:
        return function
    if code.co_flags & _ASYNC_FLAGS:
        return None
    for _ in range(2):  # The lines may be those from before a module was reloaded.
        text = "".join(linecache.getlines(code.co_filename, function.__globals__))
        if new := text and _rewritten(code, text, hooks):
            break
        linecache.checkcache(code.co_filename)
    else:
        return None
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    closure = tuple(cells[name] for name in new.co_freevars)
    result = types.FunctionType(
        new, function.__globals__, function.__name__, function.__defaults__, closure
    )
    result.__kwdefaults__, result.__qualname__ = function.__kwdefaults__, function.__qualname__
    return result
