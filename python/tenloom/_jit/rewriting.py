"""Inserts hooks in a function's syntax, where no overloaded operator would let a trace see it.

Before:                    After:

    np.zeros(n)                hooks.callee(np.zeros)(n)
    table[i]                   hooks.indexed(table)[i]

    for i in range(n):         control = hooks.Loop(...)
        body                   while control.goes_on():
                                   with control:
                                       i = control.item
                                       body

    if test:                   control = hooks.Branch(test, ...)
        then                   if control.takes(True):
    else:                          then
        otherwise              if control.takes(False):
                                   otherwise
                               control.ends()

Each statement stays in its own frame, and runs as it would unless it meets a traced value. Loops
and branches give the variables their new values by way of `control.pending`.
"""

from __future__ import annotations

import ast
import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from tenloom._jit.iterables import COUNTED
from tenloom._jit.liveness import Liveness, own_nodes, stored
from tenloom._jit.returns import with_one_return

# The constant that stands for the module of hooks, until the code is compiled.
HOOKS = "<tenloom's hooks>"
_COUNTED_NAMES = {function.__name__ for function in COUNTED}


def _hook(name: str, *args: ast.expr) -> ast.expr:
    hook = ast.Attribute(ast.Constant(HOOKS), name, ast.Load())
    call = ast.Call(hook, list(args), [])
    return ast.copy_location(call, args[0]) if args and hasattr(args[0], "lineno") else call


def _consumed(node: ast.expr) -> ast.expr:
    """Wraps a variable, an attribute or an item, which may be an iterator from before a trial."""
    if isinstance(node, ast.Name | ast.Attribute | ast.Subscript):
        return _hook("consumed", node) if isinstance(node.ctx, ast.Load) else node
    return node


def _name_of(function: ast.expr) -> str:
    """The "f" of `f` or of `module.f`."""
    return function.attr if isinstance(function, ast.Attribute) else getattr(function, "id", "")


def _names(names: Iterable[str]) -> ast.expr:
    return ast.Constant(tuple(sorted(names)))  # type: ignore[arg-type]


def _filled(template: str, place: ast.AST, **parts: Any) -> list[ast.stmt]:
    """Parses a template, at the source location of `place`. Each name in capitals stands for an
    expression of `parts`, or, alone on a line, for a list of statements."""

    class Filler(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> Any:
            return parts.get(node.id, node)

        def visit_Expr(self, node: ast.Expr) -> Any:
            given = parts.get(getattr(node.value, "id", ""))
            return given if isinstance(given, list) else self.generic_visit(node)

    tree = ast.parse(template)
    for node in ast.walk(tree):
        ast.copy_location(node, place)
        if hasattr(node, "end_lineno"):
            node.end_lineno, node.end_col_offset = node.lineno, node.col_offset  # type: ignore[attr-defined]
    return Filler().visit(tree).body  # type: ignore[no-any-return]


class Rewriter(ast.NodeTransformer):
    """Rewrites one function. Each nested function gets a rewriter of its own."""

    def __init__(self, function: ast.FunctionDef | ast.Lambda) -> None:
        body = function.body if isinstance(function.body, list) else []
        nodes = list(own_nodes(body))
        self._shared = {
            name for x in nodes if isinstance(x, ast.Global | ast.Nonlocal) for name in x.names
        }
        # A function that assigns outside its frame, or yields, cannot be traced twice or rolled
        # back.
        self._allows_trials = not self._shared and not any(
            isinstance(x, ast.Yield | ast.YieldFrom) for x in nodes
        )
        self._live = Liveness(body).at
        self._numbers = itertools.count()
        self._allows_walrus = True  # Whether Python allows `:=` here.
        self._controls: list[str] = []  # The variables that hold the enclosing controls.
        # For each enclosing loop: its control, if it has one, and the number of controls around its
        # body.
        self._loops: list[tuple[str | None, int]] = []

    @staticmethod
    def rewritten(function: Any) -> Any:
        if isinstance(function, ast.Lambda):
            function.body = Rewriter(function).visit(function.body)
            return function
        has_docstring = ast.get_docstring(function) is not None
        if Rewriter(function)._allows_trials:
            head, rest = function.body[:has_docstring], function.body[has_docstring:]
            function.body = head + with_one_return(rest, functools.partial(_hook, "returned"))
        rewriter = Rewriter(function)
        function.body = rewriter._all(function.body)
        if rewriter._shared:
            effect = _hook("effect", ast.Constant("assigns a global or a nonlocal variable"))
            function.body.insert(has_docstring, ast.copy_location(ast.Expr(effect), function))
        return function

    def visit_FunctionDef(self, node: ast.FunctionDef) -> Any:
        return Rewriter.rewritten(node)

    def visit_Lambda(self, node: ast.Lambda) -> Any:
        return Rewriter.rewritten(node)

    def visit_ClassDef(self, node: ast.AST) -> Any:
        return node

    visit_AsyncFunctionDef = visit_ClassDef

    def _all(self, statements: Sequence[ast.stmt]) -> list[ast.stmt]:
        results = map(self.visit, statements)
        return [x for result in results for x in (result if isinstance(result, list) else [result])]

    def _fresh(self) -> str:
        return f"_tenloom_{next(self._numbers)}"

    # Expressions and simple statements

    def visit_Call(self, node: ast.Call) -> Any:
        is_hook = getattr(getattr(node.func, "value", None), "value", None) == HOOKS
        self.generic_visit(node)
        if not is_hook:
            node.func, node.args = _hook("callee", node.func), list(map(_consumed, node.args))
        return node

    def visit_Starred(self, node: ast.Starred) -> Any:
        node.value = _consumed(self.visit(node.value))
        return node

    def visit_comprehension(self, node: ast.comprehension) -> Any:
        allowed_outside, self._allows_walrus = self._allows_walrus, False
        node.iter = _hook("comprehended", _consumed(self.visit(node.iter)))
        self._allows_walrus = allowed_outside
        node.target, node.ifs = self.visit(node.target), list(map(self.visit, node.ifs))
        return node

    def _choice(self, test: ast.expr, body: ast.expr, orelse: ast.expr) -> ast.expr:
        control = self._fresh()
        template = f"""({control} := CHOICE).value(
{control}.gives(THEN) if {control}.takes(True) else None,
{control}.gives(ELSE) if {control}.takes(False) else None)"""
        statement: Any = _filled(
            template, body, CHOICE=_hook("choice", test), THEN=body, ELSE=orelse
        )[0]
        return statement.value  # type: ignore[no-any-return]

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        if not self._allows_walrus:
            return self.generic_visit(node)
        return self._choice(self._test(node.test), self.visit(node.body), self.visit(node.orelse))

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        if not self._allows_walrus:
            return self.generic_visit(node)
        first, *rest = node.values
        name = self._fresh()
        kept = ast.copy_location(ast.Name(name, ast.Load()), node)
        second = self.visit(
            ast.copy_location(ast.BoolOp(node.op, rest), node) if len(rest) > 1 else rest[0]
        )
        sides = (kept, second) if isinstance(node.op, ast.Or) else (second, kept)
        return self._choice(ast.NamedExpr(ast.Name(name, ast.Store()), self.visit(first)), *sides)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not) and self._allows_walrus:
            return self._test(node)
        return self.generic_visit(node)

    def _unchained(self, node: ast.expr) -> ast.expr:
        """Rewrites `a < b < c` as `a < (t := b) and t < c`."""
        if not (isinstance(node, ast.Compare) and len(node.ops) > 1 and self._allows_walrus):
            return node
        name = self._fresh()
        middle = ast.NamedExpr(ast.Name(name, ast.Store()), node.comparators[0])
        first = ast.Compare(node.left, node.ops[:1], [middle])
        rest = ast.Compare(ast.Name(name, ast.Load()), node.ops[1:], node.comparators[1:])
        parts: list[ast.expr] = [ast.copy_location(x, node) for x in (first, rest)]
        return ast.copy_location(ast.BoolOp(ast.And(), parts), node)

    def visit_Compare(self, node: ast.Compare) -> Any:
        is_with_bool = isinstance(getattr(node.comparators[0], "value", None), bool)
        if isinstance(node.ops[0], ast.Is | ast.IsNot) and is_with_bool:
            node.left = _hook("identified", node.left)
        unchained = self._unchained(node)
        return self.generic_visit(node) if unchained is node else self.visit(unchained)

    def visit_Assert(self, node: ast.Assert) -> Any:
        node.test = _hook("asserted", self._test(node.test))
        return node

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        self.generic_visit(node)
        node.value = _hook("indexed" if isinstance(node.ctx, ast.Load) else "assigned", node.value)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load):
            node.value = _hook("changed", node.value)
        elif node.attr == "dtype":
            node.value = _hook("typed", node.value)
        return node

    def visit_Assign(self, node: ast.Assign) -> Any:
        self.generic_visit(node)
        if isinstance(node.value, ast.List | ast.ListComp | ast.Dict | ast.DictComp):
            node.value = _hook("made", node.value)
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        node.target, node.value = self.visit(node.target), node.value and self.visit(node.value)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> Any:
        self.generic_visit(node)
        if not isinstance(node.target, ast.Name) or node.target.id in self._shared:
            return node
        check = _hook("changed", ast.Name(node.target.id, ast.Load()))
        return [ast.copy_location(ast.Expr(check), node), node]

    def visit_Raise(self, node: ast.Raise) -> Any:
        effect = _hook("effect", ast.Constant("raises an exception"))
        return [ast.copy_location(ast.Expr(effect), node), self.generic_visit(node)]

    def _leaving(self, depth: int, place: ast.AST) -> list[ast.stmt]:
        controls = reversed(self._controls[depth:])
        return _filled("\n".join(f"{control}.is_left()" for control in controls), place)

    def visit_Return(self, node: ast.Return) -> Any:
        return [*self._leaving(0, node), self.generic_visit(node)]

    def visit_Break(self, node: ast.Break | ast.Continue) -> Any:
        loop, depth = self._loops[-1]
        if loop is None:
            return [*self._leaving(depth, node), node]
        template = f"if {loop}.jumps({isinstance(node, ast.Break)}):\n JUMP"
        return _filled(template, node, JUMP=[node])

    visit_Continue = visit_Break

    # Control

    def _test(self, node: ast.expr) -> ast.expr:
        """Rewrites a test, with `and`, `or` and `not` in forms that take traced values too."""
        node = self._unchained(node)
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            return _hook("negation", self._test(node.operand))
        if not isinstance(node, ast.BoolOp):
            return self.visit(node)  # type: ignore[no-any-return]
        first, *rest = node.values
        second = _hook("truth", self._test(ast.BoolOp(node.op, rest) if len(rest) > 1 else rest[0]))
        is_or = isinstance(node.op, ast.Or)
        sides = (ast.Constant(True), second) if is_or else (second, ast.Constant(False))
        return self._choice(self._test(first), *(ast.copy_location(x, node) for x in sides))

    def _assign_pending(self, control: str, names: Iterable[str], place: ast.AST) -> list[ast.stmt]:
        """The statements that assign the control's pending values to the variables."""
        lines = [
            f" if {name!r} in {control}.pending: {name} = {control}.pending.pop({name!r})"
            for name in sorted(names)
        ]
        return _filled("\n".join([f"if {control}.pending:", *lines, " pass"]), place)

    def visit_If(self, node: ast.If) -> Any:
        if not self._allows_trials:
            return self.generic_visit(node)
        control, names, live = self._fresh(), stored([*node.body, *node.orelse]), self._live[node]
        test = self._test(node.test)
        self._controls.append(control)
        parts = {"THEN": self._all(node.body), "ELSE": self._all(node.orelse)}
        self._controls.pop()
        template = f"""
{control} = BRANCH
if {control}.takes(True):
    THEN
if {control}.takes(False):
    BEFORE
    ELSE
{control}.ends()
AFTER
"""
        return _filled(
            template,
            node,
            BRANCH=_hook("Branch", test, _names(names), _names(live)),
            BEFORE=self._assign_pending(control, names, node),
            AFTER=self._assign_pending(control, names, node),
            **parts,
        )

    def _native_loop(self, node: ast.For | ast.While) -> Any:
        """Rewrites what is inside a loop that itself stays Python's own."""
        orelse, node.orelse = self._all(node.orelse), []
        self._loops.append((None, len(self._controls)))
        self.generic_visit(node)
        self._loops.pop()
        node.orelse = orelse
        return node

    def _loop(
        self, node: ast.For | ast.While, control: str, start: str, items: ast.expr, **parts: Any
    ) -> Any:
        names = stored([node])
        self._controls.append(control)
        self._loops.append((control, len(self._controls)))
        body = self._all(node.body)
        del self._controls[-1], self._loops[-1]
        template = f"""
{control} = LOOP
while {control}.goes_on():
    with {control}:
        BEFORE
        {start}
        BODY
AFTER
"""
        return _filled(
            template,
            node,
            LOOP=_hook("Loop", items, _names(names), _names(self._live[node])),
            BEFORE=self._assign_pending(control, names, node),
            AFTER=self._assign_pending(control, names, node),
            BODY=body,
            **parts,
        )

    def _iterable(self, node: ast.expr) -> ast.expr:
        """Rewrites the head of a `for`, with the calls deferred that `iterables.py` may count."""
        if not isinstance(node, ast.Call) or _name_of(node.func) not in _COUNTED_NAMES:
            return _consumed(self.visit(node))
        arguments = [self.visit(node.func), *map(self._iterable, node.args)]
        hook = ast.Attribute(ast.Constant(HOOKS), "deferred", ast.Load())
        call = ast.Call(hook, arguments, list(map(self.visit, node.keywords)))
        return ast.copy_location(call, node)

    def visit_For(self, node: ast.For) -> Any:
        items = node.iter
        if not self._allows_trials or node.orelse:
            node.iter = _consumed(items)
            return self._native_loop(node)
        items = _hook("items", self._iterable(items))
        control = self._fresh()
        return self._loop(
            node, control, f"TARGET = {control}.item", items, TARGET=self.visit(node.target)
        )

    def visit_While(self, node: ast.While) -> Any:
        if not self._allows_trials or node.orelse or stored([node.test]):
            return self._native_loop(node)
        control = self._fresh()
        start = f"if not {control}.holds(TEST): break"
        return self._loop(node, control, start, ast.Constant(None), TEST=self._test(node.test))
