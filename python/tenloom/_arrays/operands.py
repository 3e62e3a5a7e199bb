"""Converts whatever a user passes as an array into the tensors and scalars of a trace."""

from __future__ import annotations

import operator
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tenloom import _compile, _core, error, te, topi
from tenloom._arrays.complex_numbers import PART_DTYPES, Complex
from tenloom._arrays.memory import key_of
from tenloom.runtime import DataType
from tenloom.tirx import FloatImm, IntImm
from tenloom.tirx._operands import Operand, Strength, as_expr, as_number, jit_rules
from tenloom.topi._shapes import Extent, equal_const_int, get_const_tuple, shape_of

if TYPE_CHECKING:
    from tenloom._jit.rules import Rules


class NeedsValue(error.TypeError):
    """Raised when Python asks for a value that is known only when the kernel runs."""


class NeedsGradients(BaseException):
    """Restarts a trace that assumed no gradients, when it meets a tensor that requires one."""


def trace() -> Rules:
    """The state of the trace in progress."""
    if (rules := jit_rules.get()) is None:
        raise error.TypeError(
            "a te.Tensor has no values for another library to use: call te's and topi's functions"
        )
    return rules


def is_pytorch() -> bool:
    return trace().promotion.library == _core.Library.PYTORCH


def is_traced(value: Any) -> bool:
    return isinstance(value, Operand | Complex)


def holds_traced(value: Any) -> bool:
    if isinstance(value, slice):
        return holds_traced((value.start, value.stop, value.step))
    if isinstance(value, list | tuple):
        return any(map(holds_traced, value))
    return is_traced(value)


def plain(value: Any) -> Any:
    """The value, with each constant size or number in it replaced by Python's own number."""
    if isinstance(value, IntImm | FloatImm) and value._strength is Strength.NUMBER:
        return bool(value.value) if value.dtype == "bool" else value.value
    if isinstance(value, slice):
        return slice(*plain((value.start, value.stop, value.step)))
    if isinstance(value, list | tuple) and holds_traced(value):
        return (list if isinstance(value, list) else tuple)(map(plain, value))
    return value


def is_foreign(value: Any) -> bool:
    """Whether the value is a concrete array of some library, and not a traced one."""
    return not is_traced(value) and hasattr(type(value), "__dlpack__")


def is_number(value: Any) -> bool:
    """Whether the value is typed as a Python number, which takes the dtype of the data it meets."""
    if isinstance(value, Operand):
        return not isinstance(value, te.Tensor) and value._expr()._strength is Strength.NUMBER
    return isinstance(value, int | float) and not isinstance(value, np.generic)


def is_array(value: Any) -> bool:
    """Whether the value is mutable, so that a write to it shows under all its names."""
    return trace().memory.is_array(value) or (is_pytorch() and isinstance(value, te.Tensor))


def dtype_from(dtype: Any) -> DataType:
    promotion = trace().promotion
    if dtype is complex:
        return DataType(f"complex{2 * promotion.default_float.bits}")
    if dtype is int or dtype is float:
        return promotion.default_int if dtype is int else promotion.default_float
    return DataType(np.dtype(dtype) if isinstance(dtype, str) and dtype != "bfloat16" else dtype)


def _placeholder(values: Any, shape: Sequence[int]) -> te.Tensor:
    memory = trace().memory
    tensor = te.placeholder(shape, values.dtype, f"constant_{len(memory.constants)}")
    memory.constants[tensor] = values
    memory.add([tensor])
    return tensor


def constant(values: Any) -> Any:
    """A new traced array with a private copy of the elements of a NumPy array."""
    if values.dtype.kind == "c":
        return Complex(constant(values.real), constant(values.imag))
    stored = np.array(values, values.dtype.newbyteorder("="), order="C")
    # An axis along which nothing varies, as in a grid's coordinates, is stored once and broadcast.
    if stored.size > 0:
        for d in range(stored.ndim):
            bits = stored.view(f"u{stored.itemsize}")
            if (bits == bits.take([0], d)).all():
                stored = stored.take([0], d)
    if stored.size == 1:
        tensor = topi.full(values.shape, stored.dtype, stored.item())
    else:
        tensor = topi.broadcast_to(_placeholder(stored, stored.shape), values.shape)
    trace().memory.known[key_of(tensor)] = np.broadcast_to(stored, values.shape)
    return tensor


def _of_pytorch(values: Any) -> Any:
    """A captured tensor of PyTorch's as a constant, or as an input if it requires a gradient."""
    torch = sys.modules["torch"]
    if not values.requires_grad:
        with torch._subclasses.fake_tensor.unset_fake_temporarily():
            on_host = values.resolve_conj().resolve_neg().cpu()
            is_bfloat = on_host.dtype == torch.bfloat16
            elements = (on_host.view(torch.int16) if is_bfloat else on_host).numpy()
        return constant(elements.view(np.dtype(DataType(values.dtype))))
    if not (values.is_leaf and is_pytorch()) or values.is_complex():
        raise error.NotImplementedError(
            "a captured tensor that requires a gradient would not get it: pass it as an argument"
        )
    if not trace().is_differentiated:
        raise NeedsGradients
    return _placeholder(values, values.shape)


def in_callers_library(values: Any) -> Any:
    """A copy of a NumPy array, as an array of the library that the caller uses."""
    library = trace().promotion.library
    module = {_core.Library.PYTORCH: "torch", _core.Library.JAX: "jax.numpy"}.get(library, "numpy")
    return sys.modules[module].asarray(values.copy())


def captured(values: Any) -> Any:
    """The read-only tensor for an array from outside the trace. The recorder has the function
    traced again if that array changes."""
    memory = trace().memory
    if isinstance(values, np.ma.MaskedArray | np.matrix):
        raise error.TypeError(f"expected a plain array, got a {type(values).__name__}")
    is_torch = isinstance(values, getattr(sys.modules.get("torch"), "Tensor", ()))
    if is_torch:
        state = None if values.is_inference() else values._version
    else:
        state = np.asarray(values).tobytes()
    _, earlier_state, tensor = memory.captured.get(id(values), (None, None, None))
    if state is None or earlier_state != state:
        tensor = _of_pytorch(values) if is_torch else constant(np.asarray(values))
        memory.captured[id(values)] = values, state, tensor
    for part in parts_of(tensor):
        memory.contents.frozen[key_of(part)] = CANNOT_CHANGE_CAPTURED
    return tensor


CANNOT_CHANGE_CAPTURED = (
    "jit cannot put the values of its arguments into an array that it did not make: pass that "
    "array as an argument, or start from np.array of it"
)


def parts_of(x: Any) -> tuple[Any, ...]:
    """The real and imaginary parts of a `Complex`, or else the value alone."""
    return x._parts if isinstance(x, Complex) else (x,)


def operand(value: Any) -> Any:
    """The value as a tensor, a scalar or a `Complex`. Python's numbers stay weakly typed."""
    value = plain(value)
    if is_traced(value):
        return value
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if isinstance(value, complex | np.complexfloating):
        return Complex(value.real, value.imag)
    if isinstance(value, int | float | np.generic):
        return value
    if is_foreign(value):
        return captured(value)
    if not isinstance(value, list | tuple | range):
        raise error.TypeError(f"expected an array or a number, got {type(value).__name__}")
    if holds_traced(value):
        return _stacked(value)
    values = np.array(value)
    is_default = values.dtype in ("float64", "int64", "complex128")
    kind = {"f": float, "i": int, "c": complex}.get(values.dtype.kind)
    return constant(values.astype(dtype_from(kind)) if is_default else values)


def _stacked(items: Sequence[Any]) -> Any:
    arrays = promoted(list(map(typed, items)))
    if isinstance(arrays[0], Complex):
        return Complex(*map(topi.stack, zip(*map(parts_of, arrays), strict=True)))
    return topi.stack(arrays)


def typed(value: Any) -> Any:
    """As `operand`, but a Python number gets the library's default dtype for its kind."""
    x = operand(value)
    if isinstance(x, Complex):
        return x if isinstance(x.real, te.Tensor) else x._map(typed)
    if not is_number(x):
        return x
    e = as_expr(trace().of_one_dtype(x))
    return e.astype(trace().promotion.default_like(e.dtype))


def require_one_dtype(value: Any) -> Any:
    """For a value of which only the dtype is used, so that no run-time check can go with it."""
    if narrowing := getattr(value, "_narrowing", None):
        raise error.TypeError(
            f"the data makes a variable an int or a {narrowing[1]}, so it has no one dtype: "
            "say which with int() or astype"
        )
    return value


def any_array(value: Any) -> Any:
    """The value as a tensor, or as a `Complex` of two tensors."""
    x = typed(value)
    if isinstance(x, Complex):
        return x if isinstance(x.real, te.Tensor) else x._map(any_array)
    return x if isinstance(x, te.Tensor) else te.compute((), lambda: te.const(x), "scalar")


def array(value: Any) -> te.Tensor:
    if isinstance(x := any_array(value), Complex):
        raise error.NotImplementedError("complex numbers are not supported here")
    return x  # type: ignore[no-any-return]


def shape(value: Any) -> tuple[Extent, ...]:
    if isinstance(value := plain(value), list | tuple | range):
        return (len(value), *shape(value[0])) if value else (0,)
    x = parts_of(operand(value))[0]
    return shape_of(x) if isinstance(x, te.Tensor) else ()


def element(x: Any) -> Any:
    """An expression with the dtype of the operand's elements, and their strength in promotion."""
    return x(*[0] * x.ndim) if isinstance(x, te.Tensor) else as_expr(x)


def result_dtype(values: Iterable[Any]) -> DataType:
    operands = list(map(operand, values))
    elements = [element(part) for x in operands for part in parts_of(x)]
    promotion = trace().promotion
    dtype = promotion.common_dtype(elements)
    if all(e._strength is Strength.NUMBER for e in elements):
        dtype = promotion.default_like(dtype)
    if any(isinstance(x, Complex) for x in operands):
        return DataType("complex128" if dtype == "float64" else "complex64")
    return dtype


def copy_as(value: Any, dtype: Any) -> Any:
    x, wanted = operand(value), dtype_from(dtype)
    real, *imag = parts_of(x)
    if wanted in PART_DTYPES:
        real = copy_as(real, PART_DTYPES[wanted])
        return Complex(real, copy_as(imag[0], real.dtype) if imag else topi.full_like(real, 0))
    if imag and wanted != "bool":
        raise error.TypeError(f"a cast to {wanted} would discard the imaginary part: take .real")
    if imag:
        return copy_as(real, wanted) | copy_as(imag[0], wanted)
    if isinstance(x, te.Tensor):
        return x.astype(wanted) if x.ndim else topi.cast(x, wanted)
    if is_number(x) and isinstance(x, Operand) and wanted._is_integer and wanted.bits < 32:
        fits = (x >= np.iinfo(wanted).min) & (x < np.iinfo(wanted).max + 1)
        x = checked(x, fits, f"a number of Python's is out of bounds for {wanted}")
    if isinstance(x, Operand | np.generic):
        return te.compute((), lambda: te.const(x).astype(wanted), "scalar")
    number = x
    if wanted._is_integer:
        number = int(x)
    elif wanted == "bool":
        number = bool(x)
    if wanted._is_integer and not np.iinfo(wanted).min <= number <= np.iinfo(wanted).max:
        raise error.OverflowError(f"the integer {number} is out of bounds for {wanted}")
    return topi.full((), wanted, number)


def as_dtype(value: Any, dtype: Any) -> Any:
    """The value as an array of the dtype, copied only if need be. None keeps its own dtype."""
    x = operand(value)
    if dtype is None:
        return any_array(x)
    is_tensor = isinstance(parts_of(x)[0], te.Tensor)
    return x if is_tensor and x.dtype == dtype_from(dtype) else copy_as(x, dtype)


def with_static_dtypes(values: Sequence[Any]) -> list[Any]:
    """The values as operands of one operation, with a run-time check wherever `result_dtype` could
    be wrong for them. See `Rules.of_one_dtype`."""
    operands = list(map(operand, values))
    data = [element(part) for x in operands if not is_number(x) for part in parts_of(x)]
    return [trace().of_one_dtype(x, data) for x in operands]


def promoted(values: Sequence[Any]) -> list[Any]:
    """The values as arrays of their common dtype."""
    operands = with_static_dtypes(values)
    dtype = result_dtype(operands)
    return [as_dtype(x, dtype) for x in operands]


def inexact(value: Any) -> Any:
    """The value as an array of floats or complex numbers, in the dtype that `/` would give."""
    x = any_array(value)
    is_integral = isinstance(x, te.Tensor) and not x.dtype._is_float
    return copy_as(x, trace().promotion.quotient(x.dtype)) if is_integral else x


def known(value: Any) -> Any:
    """The elements as a NumPy array, or None if they depend on the call. An array that follows from
    constants alone is compiled and evaluated here."""
    memory = trace().memory
    tensor = memory.current(array(value))
    if key_of(tensor) not in memory.known:
        arguments = list(memory.arguments.values())
        inputs = _core.first_reached([tensor], [*arguments, *memory.constants])
        if not all(isinstance(memory.constants.get(x), np.ndarray) for x in inputs):
            return None
        result = topi.cast(tensor, tensor.dtype)
        try:
            function = te.create_prim_func([*inputs, result])
            values = np.empty(list(map(operator.index, result.shape)), result.dtype)
        except (error.ValueError, TypeError):  # It depends on a loop's state or a symbolic size.
            return None
        _compile.compile(function)(*(memory.constants[x] for x in inputs), values)
        values.flags.writeable = False
        memory.known[key_of(tensor)] = values
    return memory.known[key_of(tensor)]


def value_of(value: Any) -> Any:
    if (values := known(value)) is None:
        raise NeedsValue(
            "this array has no values until the kernel runs, and so cannot become a number of "
            "Python's, a list's index, a shape, or an argument of a function that jit cannot follow"
        )
    return values


def integer(value: Any) -> Extent:
    """The value as an int if it is known, and otherwise as an expression that is typed like one."""
    x = plain(value)
    if not isinstance(x, Operand):
        return operator.index(x)
    e = as_expr(x)
    if e.dtype._is_float:
        raise error.TypeError(f"expected an integer, got {e.dtype}")
    if e._strength is Strength.NUMBER:
        return e
    if (values := known(x)) is not None:
        return int(values)
    if e.dtype == "uint64":  # It would otherwise wrap, and then count from the end.
        e = te.min(e, te.const(np.iinfo("int64").max, "uint64"))
    return as_number(e.astype("int64"))


def fixed_integer(value: Any) -> int:
    """The value as an int that must be known while tracing, as an axis must."""
    if not isinstance(number := integer(value), int):
        raise NeedsValue(f"expected an integer that is known while tracing, got {number}")
    return number


def size(value: Any) -> Extent:
    """As `integer`, for use in a shape."""
    n = integer(value)
    return n if isinstance(n, int) or not _core.reads_tensors(n) else te.size_from(n)


def listed(value: Any) -> list[Any]:
    """The items of a sequence or an array. A single number gives a list of one."""
    is_many = isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0
    return list(value) if is_many else [value]


def sizes(value: Any) -> list[Extent]:
    extents = list(get_const_tuple(map(size, listed(value))))
    if any(isinstance(n, int) and n < 0 for n in extents):
        raise error.ValueError(f"negative dimensions are not allowed, got {tuple(extents)}")
    return extents


def is_one(extent: Extent) -> bool:
    return extent == 1 if isinstance(extent, int) else equal_const_int(extent, 1)


def checked(value: Any, condition: Any, message: str) -> Any:
    """The value, with a run-time check that raises ValueError unless the condition holds. A
    condition that is known while tracing is checked at once."""
    # The kernel may evaluate both sides of a branch, and the rest of an iteration after a `break`.
    # So the check applies only where Python would have reached it.
    condition = te.if_then_else(trace().is_reached(), condition, True)
    verdict = trace().decide(condition)
    if verdict is False:
        raise error.ValueError(message)
    if verdict:
        return value
    gate = _core.requirement(as_expr(condition), message)
    x = array(value)
    return te.compute(x.shape, lambda *i: te.if_then_else(gate > 0, x(*i), te.const(0, x.dtype)))
