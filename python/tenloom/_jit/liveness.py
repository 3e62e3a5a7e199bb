"""Liveness analysis: which variables may still be read, at each loop and branch of a function."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

Names = frozenset[str]
SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def own_nodes(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes and their descendants, without entering nested functions and classes."""
    for node in nodes:
        yield node
        if not isinstance(node, SCOPES):
            yield from own_nodes(ast.iter_child_nodes(node))


def _loaded(*nodes: ast.AST | None) -> Names:
    found: set[str] = set()
    for node in filter(None, nodes):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
            found.add(node.id)
        if isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            found.add(node.target.id)
        found |= _loaded(*ast.iter_child_nodes(node))
    return frozenset(found)


def stored(nodes: Iterable[ast.AST]) -> Names:
    """The names that the nodes bind or delete. The targets of comprehensions are local to those."""
    parts = list(own_nodes(nodes))
    private = {
        id(name)
        for node in parts
        if isinstance(node, _COMPREHENSIONS)
        for clause in node.generators
        for name in ast.walk(clause.target)
    }
    names = {
        node.id
        for node in parts
        if isinstance(node, ast.Name)
        and not isinstance(node.ctx, ast.Load)
        and id(node) not in private
    }
    return frozenset(
        names | {x.name for x in parts if isinstance(x, ast.FunctionDef | ast.ClassDef)}
    )


class _Jumps(NamedTuple):
    """What is live where `break`, `continue` and an exception lead."""

    broken: Names = frozenset()
    continued: Names = frozenset()
    raised: Names = frozenset()


class Liveness:
    def __init__(self, body: Sequence[ast.stmt]) -> None:
        # The live variables after each `if`, and at the head of each loop.
        self.at: dict[ast.stmt, Names] = {}
        # A nested function may be called at any time, and `locals` reads every variable.
        self._always = _loaded(*(node for node in own_nodes(body) if isinstance(node, SCOPES)))
        if _loaded(*body) & {"locals", "vars", "eval", "exec"}:
            self._always |= stored(body)
        self._before_all(body, frozenset(), _Jumps())

    def _before_all(self, statements: Sequence[ast.stmt], live: Names, jumps: _Jumps) -> Names:
        for statement in reversed(statements):
            live = self._before(statement, live | self._always | jumps.raised, jumps)
        return live

    def _before(self, statement: ast.stmt, after: Names, jumps: _Jumps) -> Names:
        match statement:
            case ast.If(test, body, orelse):
                self.at[statement] = after
                return _loaded(test).union(
                    *(self._before_all(x, after, jumps) for x in (body, orelse))
                )
            case ast.For(target=target, iter=items):
                return _loaded(items) | self._at_head(
                    statement, _loaded(target), stored([target]), after, jumps
                )
            case ast.While(test):
                return self._at_head(statement, _loaded(test), frozenset(), after, jumps)
            case ast.Break():
                return jumps.broken
            case ast.Continue():
                return jumps.continued
            case ast.Return() | ast.Raise():
                return _loaded(statement)
            case ast.Assign(targets):
                return after - stored(targets) | _loaded(statement)
        # Any other compound statement, such as `try` or `match`, may skip or leave its blocks
        # anywhere.
        live = after | _loaded(statement)
        holders = [statement, *getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
        if not isinstance(statement, SCOPES):
            is_with = isinstance(statement, ast.With)
            inner = jumps if is_with else jumps._replace(raised=jumps.raised | live)
            blocks = [
                getattr(x, part, []) for x in holders for part in ("body", "orelse", "finalbody")
            ]
            needed = [
                self._before_all(block, after if is_with else live, inner)
                for block in blocks
                if block
            ]
            if isinstance(statement, ast.With):
                return _loaded(*statement.items) | needed[0]
            live = live.union(*needed)
        return live

    def _at_head(
        self, loop: ast.For | ast.While, read: Names, bound: Names, after: Names, jumps: _Jumps
    ) -> Names:
        head = read | after | self._before_all(loop.orelse, after, jumps)
        for _ in range(2):  # The second pass adds what the next iteration reads.
            head |= self._before_all(loop.body, head, _Jumps(after, head, jumps.raised)) - bound
        self.at[loop] = head
        return head
