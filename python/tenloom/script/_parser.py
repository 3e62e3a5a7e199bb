"""Turns the statements of a script into those of a function."""

from __future__ import annotations

import ast
import contextlib
import inspect
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from tenloom import _core, error, tirx
from tenloom.script import _loops, _types
from tenloom.script._calls import Unparsed, names_its_class
from tenloom.script._evaluator import Evaluator, Mutable, apply
from tenloom.script._function import Function, current, parsing
from tenloom.script._jumps import Jumps
from tenloom.script._source import Source, captured_by, definition_of
from tenloom.tirx._operands import Operand, as_expr, as_guard
from tenloom.tirx.buffer import BufferLike
from tenloom.tirx.function import make_function
from tenloom.tirx.stmt import as_statement, assertion

# A larger expression is bound to a variable. Inlining definitions that build on each other could
# otherwise grow it exponentially.
_MAX_INLINED_SIZE = 64


def _names_in(target: ast.expr) -> list[str]:
    if isinstance(target, ast.Tuple | ast.List):
        return [name for item in target.elts for name in _names_in(item)]
    return [target.id] if isinstance(target, ast.Name) else []


def _assigned_in(statement: ast.stmt) -> set[str]:
    targets: list[ast.expr] = []
    for node in ast.walk(statement):
        if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign):
            targets += node.targets if isinstance(node, ast.Assign) else [node.target]
    return {name for target in targets for name in _names_in(target)}


class Parser:
    """Parses each kind of statement by the method of its name, such as `_for` for ast.For."""

    def __init__(self, source: Source, captured: Mapping[str, Any], function: Function) -> None:
        self.evaluate = Evaluator(source, captured)
        self.function = function
        self._assigned_later: set[str] = set()

    def suite(self, statements: list[ast.stmt], inherited: Iterable[str] = ()) -> None:
        """Parses a list of statements. `inherited` are the names that are assigned after the
        list."""
        # For each statement, last first, the names assigned after it. Those need mutable storage.
        later = [set(inherited)]
        for statement in reversed(statements[1:]):
            assigned = _assigned_in(statement)
            later.append(later[-1] if assigned <= later[-1] else later[-1] | assigned)
        for statement in statements:
            self._assigned_later = later.pop()
            jumps = self.function.jumps
            taken = jumps.count if jumps else 0
            with self.evaluate.at(statement):
                handler = getattr(self, f"_{type(statement).__name__.lower()}", None)
                if handler is None:
                    keyword = ast.unparse(statement).split()[0].rstrip(":")
                    raise error.ValueError(f"script has no `{keyword}` statement")
                handler(statement)
            if jumps and jumps.count > taken and later:
                self.function.wrap_rest(jumps.unless_taken)

    def _body(self, statements: list[ast.stmt]) -> tirx.Stmt:
        self.function.open()
        with self.evaluate.scope():
            self.suite(statements)
        return self.function.close()

    def _declaring(self, target: ast.expr | None, value: ast.expr) -> Any:
        """Evaluates `value`, and lets what it declares take the names of `target`."""
        self.function.targets = _names_in(target) if target else []
        self.function.has_declared = False
        result = self.evaluate(value)
        self.function.targets = []
        return result

    def _unpack(
        self, target: ast.expr, value: Any, assign: Callable[[ast.expr, Any], None]
    ) -> None:
        with self.evaluate.at(target):
            if not isinstance(target, ast.Tuple | ast.List):
                return assign(target, value)
            if not isinstance(value, Iterable) or len(values := list(value)) != len(target.elts):
                count = len(values) if isinstance(value, Iterable) else 1
                raise error.ValueError(f"expected {len(target.elts)} values to unpack, got {count}")
            for item, part in zip(target.elts, values, strict=True):
                self._unpack(item, part, assign)

    def _name(self, target: ast.expr, value: Any) -> None:
        if not isinstance(target, ast.Name):
            raise error.ValueError("expected a name")
        self.evaluate.names[target.id] = value

    def _set(self, target: ast.expr, value: Any, dtype: str | None = None) -> None:
        if isinstance(target, ast.Subscript):
            buffer = self.evaluate(target.value)
            if not isinstance(buffer, BufferLike):
                raise error.TypeError(
                    "only the elements of a buffer can be assigned, not those of "
                    f"{type(buffer).__name__}"
                )
            return self.function.store(buffer, self.evaluate(target.slice), value)
        if not isinstance(target, ast.Name):
            raise error.ValueError("only names and the elements of buffers can be assigned")
        if self.function.has_declared:
            return self._name(target, value)
        known = self.evaluate.names.get(target.id)
        is_scalar = isinstance(value, Operand | int | float)
        if target.id in self.evaluate.names.parents and not (
            is_scalar and isinstance(known, Mutable | Operand)
        ):
            raise error.ValueError(
                f"{target.id!r} is set outside this loop, block or branch, and only a scalar can "
                "change inside it: use another name"
            )
        if isinstance(value, tirx.Call) and value.dtype == "void":
            raise error.TypeError("this call returns nothing")
        if not is_scalar:
            return self._name(target, value)
        if isinstance(known, Mutable):
            known.check_holds(as_expr(value))
            return self.function.store(known.buffer, (), value)
        if isinstance(known, Operand):
            raise error.ValueError(
                f"{target.id!r} is a parameter, a size, an axis or a loop's variable, and "
                "cannot change: use another name"
            )
        self._name(target, self._local(target.id, value, dtype))

    def _local(self, name: str, value: Any, dtype: str | None) -> Any:
        """Returns what a new local name stands for: a mutable scalar if it is assigned again, the
        value itself if that can be inlined, and otherwise a bound variable."""
        if dtype is not None:
            value = _types.Scalar(dtype)(value)
        if name in self._assigned_later:
            start = as_expr(value).astype("int64") if dtype == "index" else as_expr(value)
            buffer = tirx.decl_buffer((), start.dtype, name, scope="local")
            self.function.allocate(buffer)
            self.function.store(buffer, (), start)
            return Mutable(buffer, None if dtype else value)
        if not isinstance(value, tirx.PrimExpr):
            return value
        can_inline = (
            dtype is None and value._size <= _MAX_INLINED_SIZE and not _core.reads_memory(value)
        )
        return value if can_inline else self.function.bind(name, value)

    def _snapshot(self, items: Any) -> Any:
        """Binds the items of a sequence that read memory to variables, so that later stores do not
        change them, as a swap needs."""
        if type(items) not in (tuple, list):
            return items
        kept = [
            self.function.bind("t", x)
            if isinstance(x, tirx.PrimExpr) and _core.reads_memory(x)
            else self._snapshot(x)
            for x in items
        ]
        return items if all(map(operator.is_, kept, items)) else type(items)(kept)

    def _assign(self, node: ast.Assign) -> None:
        value = self._declaring(node.targets[0], node.value)
        if not self.function.has_declared:
            value = self._snapshot(value)
        for target in node.targets:
            self._unpack(target, value, self._set)

    def _annassign(self, node: ast.AnnAssign) -> None:
        annotation = self.evaluate(node.annotation)
        if not isinstance(annotation, _types.Scalar) or node.value is None:
            raise error.TypeError("expected a dtype and a value, as in `x: T.int32 = 0`")
        self._set(node.target, self._declaring(node.target, node.value), annotation.dtype)

    def _augassign(self, node: ast.AugAssign) -> None:
        if isinstance(node.target, ast.Name) and not isinstance(
            self.evaluate.names.get(node.target.id), Mutable | Operand
        ):
            raise error.ValueError(f"{node.target.id!r} is not a local scalar: assign it one first")
        self._set(
            node.target,
            apply(node.op, self.evaluate(node.target), self._declaring(None, node.value)),
        )

    def _expr(self, node: ast.Expr) -> None:
        value = self.evaluate(node.value)
        if isinstance(value, tirx.Stmt | tirx.Call):
            self.function.emit(as_statement(value))
        elif isinstance(value, _loops.Loops | contextlib.AbstractContextManager):
            raise error.ValueError(
                f"this needs a `{'for' if isinstance(value, _loops.Loops) else 'with'}`"
            )
        elif (
            isinstance(value, Operand)
            and not isinstance(value, tirx.IntImm)
            and not isinstance(node.value, ast.Call)
        ):
            raise error.ValueError("this value is not used: assign it to an element of a buffer")

    def _pass(self, node: ast.Pass) -> None:
        pass

    def _break(self, node: ast.Break) -> None:
        self.function.jump(breaks=True)

    def _continue(self, node: ast.Continue) -> None:
        self.function.jump(breaks=False)

    def _for(self, node: ast.For) -> None:
        if node.orelse:
            raise error.ValueError("a loop of script has no `else`")
        is_range = isinstance(node.iter, ast.Call) and ast.unparse(node.iter.func) == "range"
        with self.evaluate.scope({"range": _loops.serial} if is_range else {}):
            values = self.evaluate(node.iter)
        if isinstance(values, _loops.Loops):
            return self._loops(node, values.ranges)
        if not isinstance(values, Iterable):
            raise self.evaluate.source.error_at(
                node.iter,
                "expected range, T.grid, T.serial or one of their kin, or a Python sequence",
            )
        items, jumps = self._snapshot(list(values)), Jumps()
        with self.function.nested(jumps.around_loop):
            for value in items:
                with (
                    self.function.nested(jumps.unless_broken),
                    self.function.loop_body(jumps),
                    self.evaluate.scope(),
                ):
                    self._unpack(node.target, value, self._name)
                    self.suite(node.body)

    def _loops(self, node: ast.For, ranges: list[_loops.Range]) -> None:
        names = _names_in(node.target)
        if len(names) != len(ranges):
            names = [f"{names[0] if names else 'i'}{d}" for d in range(len(ranges))]
        with self.function.nested(), self.evaluate.scope():
            values, jumps = [], Jumps()
            for name, each in zip(names, ranges, strict=True):
                with self.evaluate.at(node.iter):
                    counter = self.function.begin_loop(
                        name,
                        each.start,
                        each.stop,
                        each.step,
                        each.mode,
                        each.annotations,
                        jumps.around_for if each is ranges[-1] else None,
                    )
                values.append(counter.value())
                self.function.loops[values[-1]] = counter
            is_single = len(values) == 1 and isinstance(node.target, ast.Name)
            self._unpack(node.target, values[0] if is_single else values, self._name)
            with self.function.loop_body(jumps):
                self.suite(node.body)

    def _while(self, node: ast.While) -> None:
        if node.orelse:
            raise error.ValueError("a loop of script has no `else`")
        condition, jumps = self.evaluate.condition(node.test), Jumps()
        with (
            self.function.nested(jumps.around_while),
            self.function.while_loop(condition),
            self.function.loop_body(jumps),
            self.evaluate.scope(),
        ):
            self.suite(node.body)

    def _if(self, node: ast.If) -> None:
        condition = self.evaluate.condition(node.test)
        if not isinstance(condition, Operand):
            return self.suite(node.body if condition else node.orelse, self._assigned_later)
        with self.evaluate.at(node.test):
            as_guard(condition)
        self.function.emit(
            tirx.IfThenElse(condition, self._body(node.body), self._body(node.orelse))
        )

    def _with(self, node: ast.With) -> None:
        with self.function.nested(), self.evaluate.scope(), contextlib.ExitStack() as stack:
            for item in node.items:
                value = self._declaring(item.optional_vars, item.context_expr)
                if isinstance(value, contextlib.AbstractContextManager):
                    with self.evaluate.at(item.context_expr):
                        value = stack.enter_context(value)
                if item.optional_vars:
                    self._unpack(item.optional_vars, value, self._name)
            self.suite(node.body)

    def _assert(self, node: ast.Assert) -> None:
        message = self.evaluate(node.msg) if node.msg else f"assert {ast.unparse(node.test)}"
        kind, parts = message if isinstance(message, tuple) else ("AssertionError", [message])
        self.function.emit(
            assertion(self.evaluate.condition(node.test), kind, "".join(map(str, parts)))
        )

    def _return(self, node: ast.Return) -> None:
        value = self.evaluate(node.value) if node.value else None
        self.function.emit(
            value if isinstance(value, tirx.Stmt) else self.function.returning(value)
        )

    def _parameter(self, name: str, annotation: Any) -> Any:
        if isinstance(annotation, _types.Scalar):
            return annotation.variable(name, is_parameter=True)
        if annotation is _types.handle:
            return _core.make("Var", dtype="handle", name=name, declared="handle")
        if not isinstance(annotation, tirx.Buffer):
            raise error.TypeError(
                f"{name!r} needs an annotation: "
                "T.Buffer(shape, dtype), T.handle or a dtype such as T.int32"
            )
        buffer = _core.with_fields(annotation, name=name)
        buffer._layout = annotation._layout
        return buffer

    def definition(self, node: ast.FunctionDef, annotations: Mapping[str, Any]) -> tirx.PrimFunc:
        """Parses a whole function. `annotations` are those that Python has already evaluated."""
        given, function = node.args, self.function
        if given.vararg or given.kwarg or given.kwonlyargs or given.defaults:
            raise self.evaluate.source.error_at(
                node, "a function takes only plain parameters, with no defaults"
            )
        parameters = [*given.posonlyargs, *given.args]
        for parameter in parameters:
            annotation = annotations.get(parameter.arg, "")
            if isinstance(annotation, str) and parameter.annotation:
                annotation = self.evaluate(parameter.annotation)
            with self.evaluate.at(parameter):
                function.params.append(self._parameter(parameter.arg, annotation))
            self.evaluate.names[parameter.arg] = function.params[-1]
        result = self.evaluate(node.returns) if node.returns else None
        function.result = result.dtype if isinstance(result, _types.Scalar) else None
        self.suite(node.body)
        for parameter, value in zip(parameters, function.params, strict=True):
            if isinstance(value, tirx.Var) and value.dtype == "handle":
                raise self.evaluate.source.error_at(
                    parameter,
                    f"the handle {parameter.arg!r} needs a T.match_buffer or a T.decl_buffer",
                )
        with self.evaluate.at(node):
            body = function.close()
            return make_function(
                node.name, function.params, body, function.views, function.requirements
            ).with_attr(function.attributes)


def parse_function(
    source: Source,
    node: ast.FunctionDef,
    captured: Mapping[str, Any],
    annotations: Mapping[str, Any],
) -> tirx.PrimFunc:
    function = Function()
    token = parsing.set(function)
    try:
        return Parser(source, captured, function).definition(node, annotations)
    finally:
        parsing.reset(token)


def parse_member(
    source: Source,
    node: ast.FunctionDef,
    captured: Mapping[str, Any],
    annotations: Mapping[str, Any],
    owner: str,
) -> tirx.PrimFunc | Unparsed:
    """Parses a function in the body of the class `owner`, or defers it if it names that class."""
    if names_its_class(node, owner):
        return Unparsed(
            lambda siblings: parse_function(
                source, node, {**captured, owner: siblings}, annotations
            )
        )
    return parse_function(source, node, captured, annotations)


def prim_func(
    func: Any = None, private: bool = False, check_well_formed: bool = True, s_tir: bool = False
) -> Any:
    """Reads a Python function's source as a PrimFunc. The options are TVM's, and have no effect."""
    if func is None:
        return prim_func
    func = getattr(func, "__func__", func)
    source, node = definition_of(func)
    *enclosing, _ = func.__qualname__.split(".")
    owner = enclosing[-1] if enclosing else ""
    return parse_member(source, node, captured_by(func), func.__annotations__, owner)


def macro(func: Any = None, *, hygienic: bool = True) -> Any:
    """Decorates a function whose statements are parsed again, inline, at each call."""
    if func is None:
        return macro
    source, node = definition_of(func)
    captured = captured_by(func)

    def expand(*args: Any, **kwargs: Any) -> Any:
        function = current(f"the macro {func.__name__!r}")
        arguments = inspect.signature(func).bind(*args, **kwargs)
        arguments.apply_defaults()
        parser = Parser(source, {**func.__globals__, **captured, func.__name__: expand}, function)
        parser.evaluate.names.update(arguments.arguments)
        outer = function.targets, function.has_declared
        last = node.body[-1]
        parser.suite(node.body[:-1] if isinstance(last, ast.Return) else node.body)
        result = (
            parser.evaluate(last.value) if isinstance(last, ast.Return) and last.value else None
        )
        function.targets, function.has_declared = outer
        return result

    return expand
