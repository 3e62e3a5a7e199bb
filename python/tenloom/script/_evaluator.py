"""Evaluates the expressions of a script: as Python does, except where a value is symbolic."""

from __future__ import annotations

import ast
import builtins
import contextlib
import copy
import functools
import inspect
import operator
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from types import NoneType
from typing import Any

from tenloom import _core, error, tirx
from tenloom.script._source import Source
from tenloom.tirx._operands import Operand, as_expr, binary, choose, const
from tenloom.tirx.expr import BinaryOp

_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.MatMult: operator.matmul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Not: lambda x: tirx.Not(x) if isinstance(x, Operand) else not x,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda a, b: _is_among(a, b),
    ast.NotIn: lambda a, b: apply(ast.Not(), _is_among(a, b)),
}


def _has_data_of_its_dtype(value: tirx.PrimExpr) -> bool:
    """Whether the dtype of `value` comes from a load or a variable. Otherwise a literal promoted
    it, as adding 1 turns an int8 into an int32."""
    if isinstance(value, BinaryOp):
        operands = [value.a, value.b]
    elif isinstance(value, tirx.Call):
        operands = list(value.args)
    else:
        return isinstance(value, tirx.BufferLoad | tirx.Var)
    return any(x.dtype == value.dtype and _has_data_of_its_dtype(x) for x in operands)


@dataclass
class Mutable:
    """A local scalar that is assigned more than once."""

    buffer: tirx.Buffer
    # The first value, from which the dtype was inferred, or None if an annotation gave the dtype.
    first: Any

    def check_holds(self, value: tirx.PrimExpr) -> None:
        """Refuses to store a float in an integer, or a wider value in a variable whose dtype was
        only inferred from its first value."""
        own = self.buffer.dtype
        dtype = value.dtype
        is_wider = dtype._is_float == own._is_float and (
            dtype.bits > own.bits or (dtype.bits == own.bits and dtype != own)
        )
        is_inferred = isinstance(self.first, int | float) or (
            not isinstance(self.first, NoneType | tirx.IntImm | tirx.FloatImm | tirx.Cast)
            and _has_data_of_its_dtype(value)
        )
        if (is_wider and is_inferred) or (dtype._is_float and not own._is_float):
            raise error.TypeError(
                f"{self.buffer.name!r} is {own} from its first value, and cannot hold a {dtype}: "
                f"start it from T.{dtype}(...)"
            )


def apply(op: ast.AST, *operands: Any) -> Any:
    return _OPERATORS[type(op)](*operands)


def _comparand(number: Any, other: Any) -> Any:
    """Gives a Python number the dtype of the other side of a comparison, if that can hold it."""
    if not isinstance(number, int | float) or not isinstance(other, Operand):
        return number
    dtype = as_expr(other).dtype
    if dtype._is_float or (isinstance(number, int) and dtype._is_integer):
        with contextlib.suppress(error.ValueError):
            return const(number, dtype)
        if dtype._is_integer and number < 0 and dtype.startswith("uint"):
            # As an int32, the negative number would be converted to unsigned by the comparison.
            return const(number, "float64")
    return as_expr(number)


def _is_among(item: Any, items: Any) -> Any:
    if not isinstance(items, tuple | list | set | frozenset | range | dict) or not any(
        isinstance(x, Operand) for x in (item, *items)
    ):
        return item in items
    return tirx.any(False, *(_comparand(item, x) == _comparand(x, item) for x in items))


def _short_circuit(is_and: bool, first: Any, second: Any) -> Any:
    """Builds a boolean `and` or `or`. The second operand reads memory only if the first does not
    decide the result."""
    a, b = (
        tirx.any(side) if as_expr(side).dtype.lanes == 1 else as_expr(side)
        for side in (first, second)
    )
    if not _core.reads_memory(b):
        return binary("And" if is_and else "Or", a, b)
    if is_and:
        return choose("if_then_else", a, b, False)
    return choose("if_then_else", a, True, b)


def _and_or_value(is_and: bool, first: Any, second: Any) -> Any:
    """Builds `and` or `or` as a value, which as in Python is the operand that decides."""
    a, b = as_expr(first), as_expr(second)
    if a.dtype == b.dtype == "bool" or a.dtype.lanes > 1 or b.dtype.lanes > 1:
        return _short_circuit(is_and, a, b)
    if is_and:
        return tirx.if_then_else(tirx.any(a), second, a)
    return tirx.if_then_else(tirx.any(a), a, second)


def _ignores_dtype(function: Any) -> bool:
    """Whether to drop a `dtype` keyword, which older scripts pass to every scalar function."""
    is_scalar = getattr(function, "__module__", None) == tirx.op.__name__
    return is_scalar and "dtype" not in inspect.signature(function).parameters


def _builtin_or_symbolic(
    builtin: Callable[..., Any], symbolic: Callable[..., Any]
) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        is_symbolic = any(isinstance(arg, Operand) for arg in args)
        return symbolic(*args, **kwargs) if is_symbolic else builtin(*args, **kwargs)

    return call


def _over_items(builtin: Callable[..., bool], symbolic: Callable[..., Any]) -> Callable[..., Any]:
    either = _builtin_or_symbolic(lambda *items: builtin(items), symbolic)
    return lambda items: either(*items)


_BUILTINS = {
    **vars(builtins),
    "min": _builtin_or_symbolic(min, tirx.min),
    "max": _builtin_or_symbolic(max, tirx.max),
    "any": _over_items(any, tirx.any),
    "all": _over_items(all, tirx.all),
}


def _is_true(value: Any) -> bool:
    """Returns the truth of a constant condition, and raises if it is known only at run time. Plain
    `bool` would take an `==` to ask whether its sides are the same node."""
    if not isinstance(value, Operand):
        return bool(value)
    return not tirx.Not(tirx.any(value))


class _CheckedFilters(ast.NodeTransformer):
    """Passes the conditions of comprehensions and of `x if c else y` through `_is_true`."""

    @staticmethod
    def _checked(test: ast.expr) -> ast.expr:
        return ast.Call(ast.Name(_is_true.__name__, ast.Load()), [test], [])

    def visit_comprehension(self, node: ast.comprehension) -> ast.AST:
        node.ifs = [self._checked(test) for test in node.ifs]
        return self.generic_visit(node)

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        node.test = self._checked(node.test)
        return self.generic_visit(node)


class Evaluator:
    """Evaluates each kind of AST node by the method of its name, such as `_binop` for BinOp. Any
    other kind is left to Python's `eval`."""

    def __init__(self, source: Source, captured: Mapping[str, Any]) -> None:
        self.source = source
        self.names: ChainMap[str, Any] = ChainMap({})
        self.captured = captured

    @contextlib.contextmanager
    def at(self, node: ast.AST) -> Iterator[None]:
        """Reports any exception as a diagnostic that points at `node` in the source."""
        try:
            yield
        except error.DiagnosticError:
            raise
        except Exception as cause:
            raise self.source.error_at(node, str(cause) or type(cause).__name__) from cause

    @contextlib.contextmanager
    def scope(self, names: Mapping[str, Any] | None = None) -> Iterator[None]:
        self.names = self.names.new_child(dict(names or {}))
        try:
            yield
        finally:
            self.names = self.names.parents

    def __call__(self, node: ast.expr) -> Any:
        try:
            return getattr(self, f"_{type(node).__name__.lower()}", self._by_python)(node)
        except error.DiagnosticError:
            raise
        except Exception as cause:
            raise self.source.error_at(node, str(cause) or type(cause).__name__) from cause

    def condition(self, node: ast.expr) -> Any:
        """Evaluates an expression of which only the truth value matters."""
        if not isinstance(node, ast.BoolOp):
            return self(node)
        with self.at(node):
            return self._boolop(node, is_condition=True)

    def items(self, nodes: list[ast.expr]) -> list[Any]:
        values: list[Any] = []
        for node in nodes:
            values += self(node.value) if isinstance(node, ast.Starred) else [self(node)]
        return values

    def _by_python(self, node: ast.expr) -> Any:
        used = {name.id for name in ast.walk(node) if isinstance(name, ast.Name)}
        known = {
            name: self._look_up(name)
            for name in used
            if name in self.names or name in self.captured
        }
        checked = _CheckedFilters().visit(ast.Expression(copy.deepcopy(node)))
        return eval(
            compile(ast.fix_missing_locations(checked), self.source.file_name, "eval"),
            {"__builtins__": _BUILTINS, _is_true.__name__: _is_true, **known},
        )

    def _look_up(self, name: str) -> Any:
        for names in (self.names, self.captured, _BUILTINS):
            if name in names:
                value = names[name]
                return value.buffer[()] if isinstance(value, Mutable) else value
        raise error.ValueError(
            f"{name!r} is not defined here: "
            "a name lasts to the end of the loop, block or branch that sets it"
        )

    def _name(self, node: ast.Name) -> Any:
        return self._look_up(node.id)

    def _constant(self, node: ast.Constant) -> Any:
        return node.value

    def _attribute(self, node: ast.Attribute) -> Any:
        return getattr(self(node.value), node.attr)

    def _subscript(self, node: ast.Subscript) -> Any:
        return self(node.value)[self(node.slice)]

    def _slice(self, node: ast.Slice) -> slice:
        return slice(*(part and self(part) for part in (node.lower, node.upper, node.step)))

    def _tuple(self, node: ast.Tuple) -> tuple[Any, ...]:
        return tuple(self.items(node.elts))

    def _list(self, node: ast.List) -> list[Any]:
        return self.items(node.elts)

    def _call(self, node: ast.Call) -> Any:
        function = self(node.func)
        keywords: dict[str, Any] = {}
        arguments = self.items(node.args)
        for keyword in node.keywords:
            keywords.update(
                {keyword.arg: self(keyword.value)} if keyword.arg else self(keyword.value)
            )
        if isinstance(function, tirx.PrimFunc):
            raise error.TypeError(
                "a function can call only those of its own module, through the name of their class"
            )
        if "dtype" in keywords and _ignores_dtype(function):
            del keywords["dtype"]
        return function(*arguments, **keywords)

    def _lambda(self, node: ast.Lambda) -> Any:
        given = node.args
        if given.defaults or given.vararg or given.kwarg or given.kwonlyargs:
            return self._by_python(node)
        parameters = [parameter.arg for parameter in given.args]
        outer = self.names

        def call(*values: Any) -> Any:
            inner = Evaluator(self.source, self.captured)
            inner.names = outer.new_child(dict(zip(parameters, values, strict=True)))
            return inner(node.body)

        call.parameters = parameters  # type: ignore[attr-defined]
        return call

    def _unaryop(self, node: ast.UnaryOp) -> Any:
        evaluate = self.condition if isinstance(node.op, ast.Not) else self
        return apply(node.op, evaluate(node.operand))

    def _binop(self, node: ast.BinOp) -> Any:
        # This iterates over the left operands, since a long sum would exceed the recursion limit.
        chain = [node]
        while isinstance(chain[-1].left, ast.BinOp):
            chain.append(chain[-1].left)
        value = self(chain[-1].left)
        for step in reversed(chain):
            with self.at(step):
                value = apply(step.op, value, self(step.right))
        return value

    def _compare(self, node: ast.Compare) -> Any:
        sides = self.items([node.left, *node.comparators])
        tests = [
            apply(op, _comparand(a, b), _comparand(b, a))
            for op, a, b in zip(node.ops, sides, sides[1:], strict=False)
        ]

        def both(a: Any, b: Any) -> Any:
            return _short_circuit(True, a, b) if isinstance(a, Operand) else a and b

        return functools.reduce(both, tests)

    def _boolop(self, node: ast.BoolOp, is_condition: bool = False) -> Any:
        is_and = isinstance(node.op, ast.And)
        evaluate, join = (self.condition, _short_circuit) if is_condition else (self, _and_or_value)
        value = evaluate(node.values[0])
        for other in node.values[1:]:
            if isinstance(value, Operand):
                value = join(is_and, value, evaluate(other))
            elif bool(value) == is_and:
                value = evaluate(other)
        return value

    def _ifexp(self, node: ast.IfExp) -> Any:
        condition = self.condition(node.test)
        if isinstance(condition, Operand):
            return tirx.if_then_else(condition, self(node.body), self(node.orelse))
        return self(node.body if condition else node.orelse)
