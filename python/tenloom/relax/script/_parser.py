"""Turns the statements under `@R.function` into bindings."""

from __future__ import annotations

import ast
import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from tenloom import error, tirx
from tenloom.ir import GlobalVar, IRModule
from tenloom.relax import _types, _walk
from tenloom.relax._inference import is_impure
from tenloom.relax._sizes import Sizes, as_size, named
from tenloom.relax.block_builder import BlockBuilder
from tenloom.relax.expr import (
    Call,
    Expr,
    ExternFunc,
    Function,
    If,
    SeqExpr,
    Tuple,
    TupleGetItem,
    Var,
    VarBinding,
    convert_to_expr,
)
from tenloom.relax.script._statements import Cast, Dataflow, OpenFunction, parsing
from tenloom.relax.type import AnyType, FuncType, PrimType, TupleType, Type, as_type
from tenloom.script._calls import Siblings, Unparsed, name_in_module, names_its_class
from tenloom.script._evaluator import Evaluator, apply
from tenloom.script._parser import _assigned_in, _names_in
from tenloom.script._source import Source, captured_by, definition_of
from tenloom.script._types import Scalar


def _is_value(value: Any) -> bool:
    """Whether assigning `value` emits a binding.

    Any other value, such as a list of sizes or a type, is Python's own and is only given a name.
    """
    if isinstance(value, tuple):
        return any(map(_is_value, value))
    return isinstance(value, Expr | Cast)


def _names_bound_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef):
        return {statement.name}
    return _assigned_in(statement)


class Parser:
    def __init__(self, source: Source, captured: Mapping[str, Any], builder: BlockBuilder) -> None:
        sizes = {name: as_size(x) for name, x in captured.items() if type(x) is TypeVar}
        self.evaluate = Evaluator(source, {**captured, **sizes})
        self._builder = builder
        # The names that the current statement binds as outputs of its dataflow block.
        self._outputs: set[str] = set()
        self._may_have_effects: Callable[[], bool] = lambda: True
        self._checks = True

    # Functions.

    def _annotation(self, node: ast.expr | None, known: Any = None) -> Type | None:
        """The type in an annotation. `known` is Python's value for it, unless that is a string."""
        if node is None:
            return None
        with self.evaluate.at(node):
            value = self.evaluate(node) if known is None or type(known) is str else known
            return None if value is None else as_type(value)

    def signature(
        self, node: ast.FunctionDef, annotations: Mapping[str, Any]
    ) -> tuple[list[Var], Type | None]:
        given = node.args
        if given.vararg or given.kwarg or given.kwonlyargs or given.defaults:
            raise self.evaluate.source.error_at(node, "parameters go by position, with no defaults")
        params = []
        for parameter in [*given.posonlyargs, *given.args]:
            ty = self._annotation(parameter.annotation, annotations.get(parameter.arg))
            if ty is None:
                raise self.evaluate.source.error_at(parameter, "a parameter needs a type")
            if isinstance(ty, PrimType) and ty.value is None:
                ty = PrimType(named(parameter.arg, ty.dtype))
            params.append(Var(parameter.arg, ty))
            # A scalar parameter's name means its `tirx.Var`, so that it can be used as a size.
            self.evaluate.names[parameter.arg] = (
                ty.value if isinstance(ty, PrimType) else params[-1]
            )
        return params, self._annotation(node.returns, annotations.get("return"))

    def function(
        self, node: ast.FunctionDef, annotations: Mapping[str, Any], options: Decorator
    ) -> Function:
        opened = OpenFunction(self._builder)
        outer = self._may_have_effects, self._checks, self._outputs
        self._may_have_effects = lambda: not options.pure or "relax.force_pure" in opened.attrs
        self._checks, self._outputs = self._checks and options.check_well_formed, set()
        token = parsing.set(opened)
        try:
            with self.evaluate.scope():
                params, ret_ty = self.signature(node, annotations)
                body = self._builder._sequence(lambda: self._body(node), params)
        finally:
            parsing.reset(token)
            self._may_have_effects, self._checks, self._outputs = outer
        if options.private and "global_symbol" in opened.attrs:
            raise self.evaluate.source.error_at(node, "a private function has no global_symbol")
        public = {} if options.private else {"global_symbol": node.name}
        with self.evaluate.at(node.returns or node):
            return Function(params, body, ret_ty, options.pure, public | opened.attrs)

    def _body(self, node: ast.FunctionDef) -> Any:
        *statements, last = node.body
        self._suite(statements)
        with self.evaluate.at(last):
            if not isinstance(last, ast.Return):
                raise error.ValueError("a function must end with `return`")
            result = Tuple([]) if last.value is None else self.evaluate(last.value)
            with self._checking_effects():
                return self._builder._operand(
                    self._bind(result) if isinstance(result, Cast) else result
                )

    @contextlib.contextmanager
    def _checking_effects(self) -> Iterator[None]:
        """Refuses an impure binding that is emitted in a dataflow block or a pure function."""
        scope = self._builder._scope
        count = len(scope.bindings)
        yield
        if not (self._checks and any(map(is_impure, scope.bindings[count:]))):
            return
        if scope.is_dataflow:
            raise error.ValueError("a dataflow block cannot hold an impure call")
        if not self._may_have_effects():
            raise error.ValueError("an impure call needs @R.function(pure=False)")

    # Statements.

    def _suite(self, statements: Sequence[ast.stmt], outputs: set[str] | None = None) -> None:
        """Parses statements. The last assignment to each of `outputs` outlives a dataflow block."""
        pending = set(outputs or ())
        outputs_of: dict[ast.stmt, set[str]] = {}
        for statement in reversed(statements):
            outputs_of[statement] = pending & _names_bound_by(statement) if pending else set()
            pending -= outputs_of[statement]
        for statement in statements:
            self._outputs = outputs_of[statement]
            with self.evaluate.at(statement), self._checking_effects():
                handler = getattr(self, f"_{type(statement).__name__.lower()}", None)
                if handler is None:
                    keyword = ast.unparse(statement).split()[0].rstrip(":")
                    raise error.ValueError(
                        f"`{keyword}` cannot stand here: Relax has no loops, and returns at its end"
                    )
                handler(statement)
        self._outputs = set()

    def _bind(self, value: Any, name: str = "", declared: Type | None = None) -> Var:
        is_output = name in self._outputs
        if isinstance(value, Cast):
            return self._builder._cast(value.value, value.ty, name, is_output)
        value = convert_to_expr(value)
        if declared and isinstance(value, Call) and not value.ty_args and value.ty is None:
            value = self._with_declared_type(value, declared)
        value = self._builder.normalize(value)
        if declared is None or declared.is_base_of(value.ty):
            return self._builder._bind(value, name, is_output)
        if _types.are_disjoint(declared, value.ty):
            raise error.ValueError(f"{name!r} is declared as {declared!r}, but is {value.ty!r}")
        # The annotation is more specific than the inferred type, so it is checked at run time.
        return self._builder._cast(value, declared, name, is_output)

    @staticmethod
    def _with_declared_type(call: Call, declared: Type) -> Call:
        """A packed call with no `ty_args` takes them from the annotation of its variable."""
        is_packed = any(isinstance(x, ExternFunc) for x in [call.op, *call.args[:1]])
        return Call(call.op, call.args, call.attrs, [declared]) if is_packed else call

    def _declared_sizes(self, target: ast.expr, node: ast.expr) -> Any:
        """Evaluates `node`, taking `n = T.int64()` as a declaration of the size named "n"."""
        if isinstance(target, ast.Tuple) and isinstance(node, ast.Tuple):
            if len(target.elts) == len(node.elts):
                return tuple(map(self._declared_sizes, target.elts, node.elts))
        elif isinstance(target, ast.Name) and isinstance(node, ast.Call) and not node.args:
            maker = self.evaluate(node.func)
            if isinstance(maker, Scalar):
                return named(target.id, "int64" if "int" in maker.dtype else maker.dtype)
        return self.evaluate(node)

    def _set(self, target: ast.expr, value: Any, declared: Type | None = None) -> None:
        if isinstance(target, ast.Tuple | ast.List):
            parts = list(self._builder._operand(value) if isinstance(value, Expr) else value)
            if len(parts) != len(target.elts):
                raise error.ValueError(f"expected {len(target.elts)} values, got {len(parts)}")
            for item, part in zip(target.elts, parts, strict=True):
                self._set(item, part)
        elif isinstance(target, ast.Name):
            is_bound = _is_value(value) or declared is not None
            self.evaluate.names[target.id] = (
                self._bind(value, target.id, declared) if is_bound else value
            )
        else:
            raise error.ValueError("only names can be assigned: the values of Relax never change")

    def _assign(self, node: ast.Assign) -> None:
        value = self._declared_sizes(node.targets[0], node.value)
        for target in node.targets:
            self._set(target, value)

    def _annassign(self, node: ast.AnnAssign) -> None:
        if node.value is None:
            raise error.ValueError("expected a value")
        self._set(node.target, self.evaluate(node.value), self._annotation(node.annotation))

    def _augassign(self, node: ast.AugAssign) -> None:
        (name,) = _names_in(node.target) or [""]
        old = self.evaluate._look_up(name)
        self._set(node.target, apply(node.op, old, self.evaluate(node.value)))

    def _expr(self, node: ast.Expr) -> None:
        value = self.evaluate(node.value)
        if isinstance(value, Expr | Cast) and not isinstance(value, Var):
            ty = self._bind(value, "_").ty
            if isinstance(value, Expr) and not (ty == TupleType([]) or isinstance(ty, AnyType)):
                raise error.ValueError(f"this gives a {ty!r}, which needs a name")

    def _pass(self, node: ast.Pass) -> None:
        pass

    def _with(self, node: ast.With) -> None:
        if len(node.items) > 1 or not isinstance(
            self.evaluate(node.items[0].context_expr), Dataflow
        ):
            raise error.ValueError("expected `with R.dataflow():`")
        if self._builder.current_block_is_dataflow():
            raise error.ValueError("dataflow blocks do not nest")
        calls = [s.value for s in node.body if isinstance(s, ast.Expr)]
        outputs = {
            name
            for call in calls
            if isinstance(call, ast.Call) and ast.unparse(call.func).endswith(".output")
            for arg in call.args
            for name in _names_in(arg)
        }
        with self._builder.dataflow(), self.evaluate.scope():
            self._suite(node.body, outputs)
            inner = self.evaluate.names.maps[0]
        self.evaluate.names.update(
            {name: x for name, x in inner.items() if name in outputs or not isinstance(x, Var)}
        )

    def _conditional(self, node: ast.If) -> tuple[str, If]:
        if not node.orelse:
            raise error.ValueError("an `if` needs an `else`")
        condition = self._builder._operand(self.evaluate(node.test))
        (name, then), (other, otherwise) = map(self._branch, (node.body, node.orelse))
        if name != other:
            raise error.ValueError(
                f"the branches must end with one name, not {name!r} and {other!r}"
            )
        return name, If(condition, then, otherwise)

    def _branch(self, statements: list[ast.stmt]) -> tuple[str, SeqExpr]:
        """Parses one branch of an `if`. Gives the name that it assigns last, and its bindings."""
        *first, last = statements
        names: list[str] = []

        def build() -> Any:
            self._suite(first)
            with self.evaluate.at(last):
                if isinstance(last, ast.If):
                    name, value = self._conditional(last)
                    names.append(name)
                    return self._bind(value, name)
                target = (
                    last.targets[0] if isinstance(last, ast.Assign) else getattr(last, "target", 0)
                )
                if not (
                    isinstance(last, ast.Assign | ast.AnnAssign) and isinstance(target, ast.Name)
                ):
                    raise error.ValueError("a branch must end by assigning to a name")
                names.append(target.id)
                declared = self._annotation(getattr(last, "annotation", None))
                result = self.evaluate(last.value or last.target)  # type: ignore[union-attr]
                is_computed = isinstance(result, Call | Cast | TupleGetItem)
                return self._bind(result, target.id, declared) if is_computed else result

        outputs, self._outputs = self._outputs, set()
        with self.evaluate.scope():
            sequence = self._builder._sequence(build)
        self._outputs = outputs
        return names[0], sequence

    def _if(self, node: ast.If) -> None:
        if self._checks and self._builder.current_block_is_dataflow():
            raise error.ValueError("a dataflow block cannot hold an `if`")
        name, choice = self._conditional(node)
        self.evaluate.names[name] = self._bind(choice, name)

    def _functiondef(self, node: ast.FunctionDef) -> None:
        decorators = [
            d for d in self.evaluate.items(node.decorator_list) if isinstance(d, Decorator)
        ]
        if not decorators:
            raise error.ValueError("a function inside another needs @R.function")
        options = Decorator(decorators[0].pure, private=True)
        with self.evaluate.scope():
            params, ret_ty = self.signature(node, {})
        ty = FuncType([param.ty for param in params], ret_ty or AnyType(), options.pure)
        var = self.evaluate.names[node.name] = self._builder._variable(
            node.name, ty, node.name in self._outputs
        )
        function = self.function(node, {}, options)
        var.ty = function.ty
        self._builder.emit_normalized(VarBinding(var, function))


@dataclass
class _Member(Unparsed):
    """A function whose parsing waits for the rest of its class.

    `declared` gives the type in its signature, which a recursive call needs before that is done.
    """

    declared: Callable[[], FuncType] = field(kw_only=True)


class _Module:
    """What the name of a module's class means inside a function of Relax."""

    def __init__(self, siblings: Siblings) -> None:
        self._siblings = siblings

    def __getattr__(self, name: str) -> Any:
        members = self._siblings._members
        if name not in members:
            raise AttributeError(f"the module has no function {name!r}")
        if name in self._siblings._parsing:
            return GlobalVar(name, members[name].declared())
        member = self._siblings._member(name)
        if not isinstance(member, Function | tirx.PrimFunc):
            return GlobalVar(name) if getattr(member, "_is_pyfunc", False) else member
        return GlobalVar(name_in_module(name, member), getattr(member, "ty", None))


@dataclass(frozen=True)
class Decorator:
    """`R.function`: reads a Python function's source as a function of Relax."""

    pure: bool = True
    private: bool = False
    check_well_formed: bool = True

    def __call__(
        self,
        f: Any = None,
        pure: bool = True,
        private: bool = False,
        check_well_formed: bool = True,
    ) -> Any:
        if f is None:
            return Decorator(pure, private, check_well_formed)
        options = self if self != Decorator() else Decorator(pure, private, check_well_formed)
        f = getattr(f, "__func__", f)
        source, node = definition_of(f)
        owner = f.__qualname__.rpartition(".")[0].rpartition(".")[2]  # The enclosing class, if any.
        return options._parse(source, node, captured_by(f), f.__annotations__, owner)

    def _parse(
        self,
        source: Source,
        node: ast.FunctionDef,
        captured: Mapping[str, Any],
        annotations: Mapping[str, Any],
        owner: str,
    ) -> Any:
        def parse(siblings: Siblings | None) -> Function:
            members = {} if siblings is None else siblings._members
            kernels = {name: f for name, f in members.items() if isinstance(f, tirx.PrimFunc)}
            builder = BlockBuilder(IRModule(kernels) if adds_kernels else None)
            names = captured if siblings is None else {**captured, owner: _Module(siblings)}
            parser = Parser(source, names, builder)
            function = parser.function(node, annotations, self)
            with parser.evaluate.at(node):
                if self.check_well_formed:
                    Sizes.of(_walk.bound_sizes(function)).require(_walk.used_sizes(function))
                added = {n: f for n, f in builder.get()._prim_funcs().items() if n not in kernels}
                if added and (siblings is None or added.keys() & members.keys()):
                    raise error.ValueError(
                        "R.emit_te needs a module, in which no other function has the name of its "
                        "PrimFunc"
                    )
            members.update(added)
            return function

        def declared() -> FuncType:
            params, ret_ty = Parser(source, captured, BlockBuilder()).signature(node, annotations)
            return FuncType([param.ty for param in params], ret_ty or AnyType(), self.pure)

        adds_kernels = any(getattr(part, "attr", "") == "emit_te" for part in ast.walk(node))
        is_member = owner not in ("", "<locals>")
        is_deferred = names_its_class(node, owner) or (adds_kernels and is_member)
        return _Member(parse, declared=declared) if is_deferred else parse(None)
