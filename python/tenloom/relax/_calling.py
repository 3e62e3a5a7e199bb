"""Interprets a function: it runs the compiled parts, and evaluates the bindings between them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from tenloom import error, runtime
from tenloom.ir import GlobalVar
from tenloom.relax import _types
from tenloom.relax._builtins import PYTHON_FUNCTIONS
from tenloom.relax._compiler.part import Part
from tenloom.relax._compiler.program import Program
from tenloom.relax._compiler.translation import nested
from tenloom.relax._sizes import Sizes
from tenloom.relax._values import (
    check,
    from_callee,
    from_caller,
    matches_spec,
    rendered,
    static_spec,
)
from tenloom.relax.expr import (
    Call,
    Constant,
    ExternFunc,
    Function,
    If,
    MatchCast,
    PrimValue,
    SeqExpr,
    ShapeExpr,
    Tuple,
    TupleGetItem,
    Var,
)
from tenloom.relax.op._table import operator_of
from tenloom.relax.type import TupleType
from tenloom.runtime import Array, Shape


def _truth(value: Any) -> bool:
    if not isinstance(value, runtime.Tensor):
        return bool(value)
    if math.prod(value.shape) != 1:
        raise error.ValueError(f"a condition has one element, not the shape {value.shape}")
    return bool(value.numpy().item())


class Frame:
    """The variables and sizes of one call."""

    def __init__(self, program: Program, device: runtime.Device) -> None:
        self._program, self._device = program, device
        self._values: dict[Var, Any] = {}
        self._sizes = Sizes()

    def closure(self, name: str, function: Function) -> Callable[..., Any]:
        """A callable that captures this frame's variables, and the sizes that are bound so far."""
        sizes = self._sizes.copy()
        labels = [f"{name}: param[{d}] {p.name!r}" for d, p in enumerate(function.params)]
        # A model may have hundreds of weights, and the full check of each would slow every call.
        specs = [static_spec(param.ty) for param in function.params]
        checks_result = not function.ret_ty.is_base_of(function.body.ty)

        def call(*args: Any) -> Any:
            if len(args) != len(labels):
                raise error.TypeError(f"{name} takes {len(labels)} arguments, got {len(args)}")
            frame = Frame(self._program, self._device)
            frame._values, frame._sizes = dict(self._values), sizes.copy()
            values = [from_caller(arg, self._device) for arg in args]
            unchecked = [d for d, value in enumerate(values) if not matches_spec(value, specs[d])]
            check([(values[d], function.ty.params[d], labels[d]) for d in unchecked], frame._sizes)
            frame._values.update(zip(function.params, values, strict=True))
            result = frame._sequence(function.body)
            if checks_result:
                check([(result, function.ret_ty, f"{name}: return")], frame._sizes)
            return result

        return call

    def function(self, name: str) -> Callable[..., Any]:
        """The module's function or PrimFunc of this name, as a callable."""
        function = self._program.module[name]
        if isinstance(function, Function):
            return Frame(self._program, self._device).closure(name, function)
        return self._program.kernel(name)

    def _sequence(self, sequence: SeqExpr) -> Any:
        for step in self._program.steps(sequence):
            if isinstance(step, Part):
                step.run(self._values, self._sizes, self._device)
            elif isinstance(step, MatchCast):
                self._values[step.var] = self._cast(step)
            elif isinstance(step.value, Function):
                self._values[step.var] = self.closure(step.var.name, step.value)
            else:
                self._values[step.var] = self._value(step.value)
        return self._value(sequence.body)

    def _cast(self, cast: MatchCast) -> Any:
        value = self._value(cast.value)
        if not isinstance(cast.value.ty, TupleType):
            value = from_callee(value, cast.ty, self._device)
        check([(value, cast.ty, f"match_cast {cast.var.name!r}")], self._sizes)
        return value

    def _borrowed(self, expr: Any) -> Any:
        """As `_value`, for a callee that only reads its arguments: constants are not copied."""
        if isinstance(expr, Tuple):
            return Array(map(self._borrowed, expr.fields))
        if isinstance(expr, Constant):
            return self._program.constant(expr, self._device)
        return self._value(expr)

    def _value(self, expr: Any) -> Any:
        match expr:
            case Var():
                if expr not in self._values:
                    raise error.ValueError(f"the variable {expr.name!r} is used but never bound")
                return self._values[expr]
            case Tuple():
                return Array(map(self._value, expr.fields))
            case TupleGetItem():
                return self._value(expr.tuple_value)[expr.index]
            case Call():
                return self._call(expr)
            case Constant():
                # A copy, since the caller or a call in place may write to it.
                return expr.data.copyto(self._device)
            case ShapeExpr():
                return Shape(map(self._sizes.evaluated, expr.values))
            case PrimValue():
                return self._sizes.evaluated(expr.value)
            case If():
                taken = expr.true_branch if _truth(self._value(expr.cond)) else expr.false_branch
                return self._value(taken)
            case SeqExpr():
                outer, self._sizes = self._sizes, self._sizes.copy()
                result, self._sizes = self._sequence(expr), outer
                return result
            case GlobalVar():
                return self.function(expr.name_hint)
            case ExternFunc():
                name = expr.global_symbol
                is_own = name in self._program.module
                return self.function(name) if is_own else runtime.get_global_func(name)
        return expr.value

    def _call(self, call: Call) -> Any:
        operator = operator_of(call)
        if operator is None:
            return self._invoke(call, self._value(call.op), list(map(self._value, call.args)))
        if operator.name == "shape_of" and call.ty.values is not None:
            return Shape(map(self._sizes.evaluated, call.ty.values))
        if operator.name not in _OPERATORS:
            raise error.NotImplementedError(f"{operator.name} has no value: it cannot be run")
        only_reads = operator.name in ("call_tir", "call_tir_with_grad", "call_dps_packed")
        args = map(self._borrowed if only_reads else self._value, call.args)
        return _OPERATORS[operator.name](self, call, *args)

    def _invoke(self, call: Call, function: Any, args: Sequence[Any]) -> Any:
        if not callable(function):
            raise error.TypeError(f"expected a function to call, got {type(function).__name__}")
        return from_callee(function(*args), call.ty, self._device)

    def _allocated(self, ty: Any) -> runtime.Tensor:
        return runtime.empty(self._value(ty.shape), ty.dtype, self._device)

    def _call_dps(self, call: Call, function: Any, args: Any, scalars: Any = ()) -> Any:
        """Calls a function in destination-passing style, allocating the outputs that it needs."""
        types = list(_types.leaves(call.ty))
        # For each output, the index of the argument that it overwrites, or -1 for a new tensor.
        reused = (call.attrs or {}).get("inplace_indices", [-1] * len(types))
        pairs = zip(reused, types, strict=True)
        outputs = [self._allocated(ty) if d < 0 else args[d] for d, ty in pairs]
        allocated = [y for d, y in zip(reused, outputs, strict=True) if d < 0]
        function(*args, *allocated, *scalars)
        remaining = iter(outputs)
        return from_caller(nested(call.ty, lambda ty: next(remaining)), self._device)

    def _call_in_place(self, call: Call, function: Any, *args: Any) -> Any:
        """Calls a packed function. A result that overwrites an argument is that same argument."""
        result, reused = self._invoke(call, function, args), call.attrs.inplace_indices
        results = result if len(reused) > 1 else [result]
        chosen = [y if d < 0 else args[d] for d, y in zip(reused, results, strict=True)]
        return Array(chosen) if len(reused) > 1 else chosen[0]

    def _call_python(self, call: Call, name: str, args: Any) -> Any:
        if name not in PYTHON_FUNCTIONS:
            raise error.ValueError(
                f"call_py_func: {name!r} is not registered: use vm.builtin.register_py_func"
            )
        return self._invoke(call, PYTHON_FUNCTIONS[name], args)


def _print(frame: Frame, call: Call, template: str, *values: Any) -> Any:
    texts = list(map(rendered, values))
    print(template.format(*texts) if template else " ".join(texts))
    return Array()


def _assert(frame: Frame, call: Call, condition: Any, template: str, *values: Any) -> Any:
    if not _truth(condition):
        texts = list(map(rendered, values))
        message = template.format(*texts) if template else ", ".join(texts)
        raise error.AssertionError(message or "Assertion Failed")
    return Array()


def _with_captured(function: Callable[..., Any], captured: Sequence[Any], *args: Any) -> Any:
    return function(*args, *captured)


# The operators that Python evaluates. Each takes the frame, the call and its operands' values.
_OPERATORS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["call_tir", "call_tir_with_grad", "call_tir_inplace"], Frame._call_dps),
    **dict.fromkeys(["invoke_closure", "invoke_pure_closure"], Frame._invoke),
    "call_dps_packed": Frame._call_dps,
    "call_pure_packed": lambda frame, call, function, *args: frame._invoke(call, function, args),
    "call_inplace_packed": Frame._call_in_place,
    "call_py_func": Frame._call_python,
    "make_closure": lambda frame, call, *closed: functools.partial(_with_captured, *closed),
    "grad.no_grad": lambda frame, call, value: value,
    "null_value": lambda frame, call: None,
    "print": _print,
    "assert_op": _assert,
    "shape_of": lambda frame, call, tensor: Shape(tensor.shape),
    "tensor_to_shape": lambda frame, call, tensor: Shape(tensor.numpy().tolist()),
    "builtin.alloc_tensor": lambda frame, call, shape: runtime.empty(
        shape, call.attrs.dtype, frame._device
    ),
}
