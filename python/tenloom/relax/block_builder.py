"""Builds functions one binding at a time, and gives each expression its type."""

from __future__ import annotations

import collections
import contextlib
import contextvars
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tenloom import _core, error, tirx
from tenloom.ir import GlobalVar, IRModule, structural_equal
from tenloom.relax import _types, op
from tenloom.relax._inference import type_of_call
from tenloom.relax._node import all_same
from tenloom.relax._sizes import Sizes
from tenloom.relax._te_calls import KernelCall, Placeholders, kernel_call
from tenloom.relax._walk import graph_functions
from tenloom.relax.expr import (
    Binding,
    BindingBlock,
    Call,
    DataflowBlock,
    DataflowVar,
    Function,
    If,
    MatchCast,
    SeqExpr,
    Tuple,
    TupleGetItem,
    Var,
    VarBinding,
    convert_to_expr,
)
from tenloom.relax.type import FuncType, PrimType, TensorType, as_type

__all__ = ["BlockBuilder"]

_current: contextvars.ContextVar[BlockBuilder | None] = contextvars.ContextVar("bb", default=None)


@dataclass
class _Scope:
    """The body of a function or a branch."""

    sizes: Sizes  # The size variables that are bound so far.
    blocks: list[BindingBlock] = field(default_factory=list)
    bindings: list[Binding] = field(default_factory=list)  # The bindings of the open block.
    is_dataflow: bool = False
    # The variable of each nested expression, so that one that is used twice is bound once.
    names: dict[Any, Var] = field(default_factory=dict)


@dataclass
class _OpenFunction:
    name: str
    params: list[Var] | None
    attrs: dict[str, Any]
    is_pure: bool
    is_done: bool = False


class BlockBuilder:
    """`function` and `dataflow` are context managers, inside which `emit` adds bindings."""

    def __init__(self, mod: IRModule | None = None) -> None:
        self._module = IRModule() if mod is None else mod.clone()
        self._scopes: list[_Scope] = []
        self._functions: list[_OpenFunction] = []
        self._values: dict[Var, Any] = {}
        self._counts: collections.Counter[str] = collections.Counter()
        self._kernels_by_hash: dict[int, list[str]] = collections.defaultdict(list)
        self._unhashed = list(self._module._prim_funcs())

    @staticmethod
    def current() -> BlockBuilder | None:
        """The builder of the innermost open `with builder.function(...)`, if there is one."""
        return _current.get()

    # The module.

    def get(self) -> IRModule:
        return self._module.clone()

    finalize = get

    def add_func(self, func: Any, func_name: str) -> GlobalVar:
        """Adds a function, or reuses an equal one. A name that is taken gets a numeric suffix."""
        if isinstance(func, tirx.PrimFunc):
            for name in self._unhashed:
                self._kernels_by_hash[_core.structural_hash(self._module[name])].append(name)
            self._unhashed = []
            candidates = self._kernels_by_hash[_core.structural_hash(func)]
        else:
            candidates = [
                name
                for name, other in graph_functions(self._module).items()
                if other.attrs.get("global_symbol") == func.attrs.get("global_symbol")
            ]
        for name in candidates:
            if structural_equal(self._module[name], func):
                return self._module.get_global_var(name)
        taken = {function.name for function in self._functions}
        names = (f"{func_name}{number or ''}" for number in itertools.count())
        name = next(name for name in names if name not in self._module and name not in taken)
        self.update_func(GlobalVar(name), func)
        return self._module.get_global_var(name)

    def update_func(self, gv: GlobalVar, updated_func: Any) -> None:
        self._module[gv] = updated_func
        if isinstance(updated_func, tirx.PrimFunc):
            self._unhashed.append(gv.name_hint)

    def get_unique_name(self, name_prefix: str) -> str:
        earlier = self._counts[name_prefix]
        self._counts[name_prefix] += 1
        return f"{name_prefix}{earlier or ''}"

    # Scopes and blocks.

    def begin_scope(self, params: Sequence[Var] | None = None) -> None:
        sizes = self._scopes[-1].sizes.copy() if self._scopes else Sizes()
        self._scopes.append(_Scope(sizes))
        self._define(param.ty for param in params or ())

    def end_scope(self) -> None:
        self._scopes.pop()

    def _define(self, types: Iterable[Any]) -> None:
        for var in _types.definable_by(types):
            self._scope.sizes[var] = var

    @property
    def _scope(self) -> _Scope:
        if not self._scopes:
            raise error.Error("nothing can be emitted outside `with bb.function(...)`")
        return self._scopes[-1]

    def _next_block(self, is_dataflow: bool) -> None:
        """Ends the open block and starts another. Adjacent blocks of the same kind are merged."""
        scope = self._scope
        kind = DataflowBlock if scope.is_dataflow else BindingBlock
        if scope.bindings:
            merges = scope.blocks and type(scope.blocks[-1]) is kind
            earlier = scope.blocks.pop().bindings if merges else ()
            scope.blocks.append(kind([*earlier, *scope.bindings]))
        scope.bindings, scope.is_dataflow, scope.names = [], is_dataflow, {}

    def _finish_scope(self, body: Any) -> SeqExpr:
        """The scope's bindings as a SeqExpr, whose type omits the sizes that are bound inside
        it."""
        result = self._operand(body)
        self._next_block(False)
        sequence = SeqExpr(self._scope.blocks, result)
        casts = [b.ty for b in sequence._bindings if isinstance(b, MatchCast)]
        outer = self._scopes[-2].sizes if len(self._scopes) > 1 else Sizes()
        inner = [var for var in _types.definable_by(casts) if var not in outer]
        sequence.ty = _types.without(result.ty, inner)
        return sequence

    def _sequence(self, build: Callable[[], Any], params: Sequence[Var] = ()) -> SeqExpr:
        """Runs `build` in a new scope. Gives a SeqExpr of the bindings it emits and its result."""
        depth = len(self._scopes)
        try:
            self.begin_scope(params)
            self.begin_scope()
            return self._finish_scope(build())
        finally:
            del self._scopes[depth:]

    def current_block_is_dataflow(self) -> bool:
        return bool(self._scopes) and self._scope.is_dataflow

    @contextlib.contextmanager
    def dataflow(self) -> Iterator[None]:
        scope = self._scope
        self._next_block(True)
        yield
        if self._scopes and self._scope is scope:
            self._next_block(False)

    @contextlib.contextmanager
    def function(
        self,
        name: str,
        params: Var | Sequence[Var] | None = None,
        attrs: Mapping[str, Any] | None = None,
        pure: bool = True,
        private: bool = False,
    ) -> Iterator[None]:
        """Opens a function. It ends with `emit_func_output`, which may give `params` instead."""
        given = None if params is None else self._parameters(params)
        public = {} if private else {"global_symbol": name}
        function = _OpenFunction(name, given, {**(attrs or {}), **public}, pure)
        outer, self._scopes = self._scopes, []
        counts, self._counts = self._counts, collections.Counter()
        self._functions.append(function)
        self.begin_scope(given)
        self.begin_scope()
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)
            self._functions.pop()
            self._scopes, self._counts = outer, counts
        if not function.is_done:
            raise error.Error(f"the function {name!r} needs a call of emit_func_output")

    @contextlib.contextmanager
    def testing_scope(self, def_vars: Sequence[tirx.Var]) -> Iterator[None]:
        """Opens a dataflow block outside any function, in which the sizes `def_vars` are bound."""
        self.begin_scope()
        self._define(PrimType(var) for var in def_vars)
        self._next_block(True)
        try:
            yield
        finally:
            self.end_scope()

    @staticmethod
    def _parameters(params: Any) -> list[Var]:
        listed = list(params) if isinstance(params, list | tuple) else [params]
        for param in listed:
            if not isinstance(param, Var):
                raise error.TypeError(f"a parameter must be a relax.Var, got {param!r}")
        return listed

    def emit_func_output(self, output: Any, params: Var | Sequence[Var] | None = None) -> GlobalVar:
        if not self._functions or self._functions[-1].is_done:
            raise error.Error("emit_func_output must be called exactly once in a function")
        function = self._functions[-1]
        if (function.params is None) == (params is None):
            raise error.Error("the parameters must be given to `function` or to emit_func_output")
        if function.params is None:
            function.params = self._parameters(params)
            self._scopes[0].sizes = Sizes.of(_types.definable_by(p.ty for p in function.params))
        function.is_done = True
        body = self._finish_scope(output)
        built = Function(function.params, body, None, function.is_pure, function.attrs)
        self.update_func(GlobalVar(function.name), built)
        return self._module.get_global_var(function.name)

    # Bindings.

    def _variable(self, name_hint: str, ty: Any, is_output: bool = False) -> Var:
        is_local = self._scope.is_dataflow and not is_output
        name = name_hint or self.get_unique_name("lv" if is_local else "gv")
        return (DataflowVar if is_local else Var)(name, ty)

    def emit_normalized(self, binding: Binding) -> None:
        self._scope.bindings.append(binding)
        self._values[binding.var] = binding.value
        if isinstance(binding, MatchCast):
            self._define([binding.ty])

    def _bind(self, value: Any, name_hint: str = "", is_output: bool = False) -> Var:
        var = self._variable(name_hint, value.ty, is_output)
        self.emit_normalized(VarBinding(var, value))
        return var

    def emit(self, expr: Any, name_hint: str = "") -> Var:
        return self._bind(self.normalize(expr), name_hint)

    def emit_output(self, output: Any, name_hint: str = "") -> Var:
        """Binds `output` to a variable that outlives the dataflow block."""
        if not self._scope.is_dataflow:
            raise error.Error("emit_output belongs inside `with bb.dataflow()`")
        return self._bind(self.normalize(output), name_hint, is_output=True)

    def match_cast(self, value: Any, ty: Any = None, name_hint: str = "", **older: Any) -> Var:
        return self._cast(value, older["struct_info"] if ty is None else ty, name_hint)

    def _cast(self, value: Any, ty: Any, name_hint: str, is_output: bool = False) -> Var:
        operand, wanted = self._operand(value), as_type(ty)
        if _types.are_disjoint(wanted, operand.ty):
            raise error.ValueError(f"match_cast: a {operand.ty!r} is never a {wanted!r}")
        var = self._variable(name_hint, wanted, is_output)
        self.emit_normalized(MatchCast(var, operand, wanted))
        return var

    def lookup_binding(self, var: Var) -> Any:
        """The value that is bound to `var`, or None for a parameter."""
        return self._values.get(var)

    # Formulas.

    def call_te(self, func: Callable[..., Any], *args: Any, **kwargs: Any) -> Call:
        """Adds the `te` computation `func` to the module as a PrimFunc, and gives a call of it.

        `func` gets a placeholder for each tensor of Relax. The keywords `primfunc_name_hint` and
        `primfunc_attrs` give the PrimFunc's name and attributes.
        """
        name = kwargs.pop("primfunc_name_hint", None) or getattr(func, "__name__", "kernel")
        attrs = kwargs.pop("primfunc_attrs", None)
        placeholders = Placeholders(self._operand)
        results = func(*placeholders(args), **placeholders(kwargs))
        is_one = isinstance(results, list | tuple) and len(results) == 1
        kernel = kernel_call(placeholders.operands, results[0] if is_one else results)
        return self._call_kernel(kernel, name.strip("<>"), attrs)

    def _call_kernel(self, kernel: KernelCall, name: str, attrs: Any = None) -> Call:
        function = kernel.function.with_attr(attrs) if attrs else kernel.function
        return op.call_tir(self.add_func(function, name), kernel.args, kernel.out_ty)

    def emit_te(self, func: Callable[..., Any], *args: Any, **kwargs: Any) -> Var:
        name_hint = kwargs.pop("name_hint", "")
        return self.emit(self.call_te(func, *args, **kwargs), name_hint)

    def call_te_with_grad(
        self,
        func: Callable[..., Any],
        *args: Any,
        te_grad_name: str,
        te_grad_kwargs: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> Call:
        call = self.call_te(func, *args, **kwargs)
        kernel, operands = call.args
        return op.call_tir_with_grad(kernel, operands, call.ty_args, te_grad_name, te_grad_kwargs)

    # Normal form: each operand is a variable, a constant or a tuple of those, and all have types.

    def _operand(self, expr: Any) -> Any:
        """Normalizes `expr`, and binds it to a variable if it may not be an operand as it is."""
        if not isinstance(expr, Call | TupleGetItem | If | SeqExpr | Function) or not self._scopes:
            return self.normalize(expr)
        if expr not in self._scope.names:
            var = self.emit(expr)
            self._scope.names[expr] = var
        return self._scope.names[expr]

    def normalize(self, expr: Any) -> Any:
        """Gives `expr` in normal form, with its type. Its nested calls are emitted as bindings."""
        expr = convert_to_expr(expr)
        match expr:
            case GlobalVar():
                known = self._module._functions.get(expr.name_hint)
                ty = known.ty if isinstance(known, Function) else expr.ty or FuncType.opaque_func()
                return expr if ty is expr.ty else GlobalVar(expr.name_hint, ty)
            case Var() if expr.ty is None:
                raise error.ValueError(f"the variable {expr.name!r} has no type")
            case Tuple():
                fields = list(map(self._operand, expr.fields))
                return expr if expr.ty and all_same(fields, expr.fields) else Tuple(fields)
            case TupleGetItem():
                whole = self._operand(expr.tuple_value)
                is_same = whole is expr.tuple_value and expr.ty is not None
                return expr if is_same else TupleGetItem(whole, expr.index)
            case Call():
                return self._normal_call(expr)
            case If():
                return self._normal_if(expr)
            case SeqExpr() if expr.ty is None:
                return self._sequence(lambda: self._replay(expr))
            case Function() if expr.body.ty is None:
                return expr._with(body=self._sequence(lambda: self._replay(expr.body), expr.params))
        return expr

    def _normal_call(self, call: Call) -> Call:
        callee, *args = map(self._operand, [call.op, *call.args])
        if not all_same([callee, *args], [call.op, *call.args]):
            call = Call(callee, args, call.attrs, call.ty_args)
        if call.ty is None:
            call.ty = type_of_call(call)
        return call

    def _normal_if(self, choice: If) -> If:
        condition = self._operand(choice.cond)
        if not isinstance(condition.ty, TensorType | PrimType):
            raise error.TypeError(f"a condition is a tensor or a scalar, not {condition.ty!r}")
        then, otherwise = map(self.normalize, (choice.true_branch, choice.false_branch))
        result = If(condition, then, otherwise)
        result.ty = _types.common_type(then.ty, otherwise.ty)
        return result

    def _replay(self, sequence: SeqExpr) -> Any:
        """Emits the bindings of a sequence that was made by hand, and gives its body."""
        for block in sequence.blocks:
            self._next_block(isinstance(block, DataflowBlock))
            for binding in block.bindings:
                var = binding.var
                if isinstance(binding, MatchCast):
                    binding = MatchCast(var, self._operand(binding.value), binding.ty)
                else:
                    binding = VarBinding(var, self.normalize(binding.value))
                if var.ty is None:
                    var.ty = binding.ty if isinstance(binding, MatchCast) else binding.value.ty
                self.emit_normalized(binding)
        self._next_block(False)
        return sequence.body
