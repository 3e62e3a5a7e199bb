"""Whatever a user gives in an array's place, as the tensors and scalars of a trace."""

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
    """Python asks for a number that only the kernel will have."""


class NeedsGradients(BaseException):
    """Ends a trace that took no gradient to be wanted, on meeting a tensor that wants one."""


def trace() -> Rules:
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
    """With each constant size as the number that it is."""
    if isinstance(value, IntImm | FloatImm) and value._strength is Strength.NUMBER:
        return bool(value.value) if value.dtype == "bool" else value.value
    if isinstance(value, slice):
        return slice(*plain((value.start, value.stop, value.step)))
    if isinstance(value, list | tuple) and holds_traced(value):
        return (list if isinstance(value, list) else tuple)(map(plain, value))
    return value


def is_foreign(value: Any) -> bool:
    """Whether it is an array that has its elements already."""
    return not is_traced(value) and hasattr(type(value), "__dlpack__")


def is_number(value: Any) -> bool:
    """Whether it takes its dtype from the data that it meets."""
    if isinstance(value, Operand):
        return not isinstance(value, te.Tensor) and value._expr()._strength is Strength.NUMBER
    return isinstance(value, int | float) and not isinstance(value, np.generic)


def is_array(value: Any) -> bool:
    """Whether a write to it under another name would show."""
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
    """A new array with these elements, which nobody else may change."""
    if values.dtype.kind == "c":
        return Complex(constant(values.real), constant(values.imag))
    stored = np.array(values, values.dtype.newbyteorder("="), order="C")
    # What is the same along an axis, as a grid's coordinates are, is stored once.
    for d in range(stored.ndim * (stored.size > 0)):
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
    torch = sys.modules["torch"]
    if not values.requires_grad:
        with torch._subclasses.fake_tensor.unset_fake_temporarily():
            own = values.resolve_conj().resolve_neg().cpu()
            is_bfloat = own.dtype == torch.bfloat16
            elements = (own.view(torch.int16) if is_bfloat else own).numpy()
        return constant(elements.view(np.dtype(DataType(values.dtype))))
    if not (values.is_leaf and is_pytorch()) or values.is_complex():
        raise error.NotImplementedError(
            "a captured tensor that requires a gradient would not get it: pass it as an argument"
        )
    if not trace().is_differentiated:
        raise NeedsGradients
    return _placeholder(values, values.shape)


def in_callers_library(values: Any) -> Any:
    """A copy of one of NumPy's arrays."""
    library = trace().promotion.library
    module = {_core.Library.PYTORCH: "torch", _core.Library.JAX: "jax.numpy"}.get(library, "numpy")
    return sys.modules[module].asarray(values.copy())


def captured(values: Any) -> Any:
    """An array that is not the trace's own. The recorder sees to it that it stays the same."""
    memory = trace().memory
    if isinstance(values, np.ma.MaskedArray | np.matrix):
        raise error.TypeError(f"expected a plain array, got a {type(values).__name__}")
    is_torch = isinstance(values, getattr(sys.modules.get("torch"), "Tensor", ()))
    state = values._version if is_torch and not values.is_inference() else None
    state = state if is_torch else np.asarray(values).tobytes()
    known = memory.captured.get(id(values))
    if known is None or known[1] != state or state is None:
        tensor = _of_pytorch(values) if is_torch else constant(np.asarray(values))
        known = memory.captured[id(values)] = values, state, tensor
    for part in parts_of(known[2]):
        memory.contents.frozen[key_of(part)] = CANNOT_CHANGE_CAPTURED
    return known[2]


CANNOT_CHANGE_CAPTURED = (
    "jit cannot put the values of its arguments into an array that it did not make: pass that "
    "array as an argument, or start from np.array of it"
)


def parts_of(x: Any) -> tuple[Any, ...]:
    return x._parts if isinstance(x, Complex) else (x,)


def operand(value: Any) -> Any:
    """A tensor, a scalar or a `Complex`. Python's numbers stay weak."""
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
    """As `operand`, with one of Python's numbers in the library's dtype for it."""
    x = operand(value)
    if isinstance(x, Complex):
        return x if isinstance(x.real, te.Tensor) else x._map(typed)
    if not is_number(x):
        return x
    e = as_expr(trace().of_one_dtype(x))
    return e.astype(trace().promotion.default_like(e.dtype))


def any_array(value: Any) -> Any:
    """A tensor, or a `Complex` of them."""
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
    """An expression with the dtype of an operand's elements, and their say in promotion."""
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
    number = int(x) if wanted._is_integer else bool(x) if wanted == "bool" else x
    if wanted._is_integer and not np.iinfo(wanted).min <= number <= np.iinfo(wanted).max:
        raise error.OverflowError(f"the integer {number} is out of bounds for {wanted}")
    return topi.full((), wanted, number)


def as_dtype(value: Any, dtype: Any) -> Any:
    """An array, which is the value itself if that will do. None stands for its own dtype."""
    x = operand(value)
    if dtype is None:
        return any_array(x)
    is_tensor = isinstance(parts_of(x)[0], te.Tensor)
    return x if is_tensor and x.dtype == dtype_from(dtype) else copy_as(x, dtype)


def in_company(values: Sequence[Any]) -> list[Any]:
    """As operands, at the calls in which `result_dtype` is right for them."""
    operands = list(map(operand, values))
    data = [element(part) for x in operands if not is_number(x) for part in parts_of(x)]
    return [trace().of_one_dtype(x, data) for x in operands]


def promoted(values: Sequence[Any]) -> list[Any]:
    """As arrays of one dtype."""
    operands = in_company(values)
    dtype = result_dtype(operands)
    return [as_dtype(x, dtype) for x in operands]


def inexact(value: Any) -> Any:
    """An array of floats, as `/` would give."""
    x = any_array(value)
    is_whole = isinstance(x, te.Tensor) and not x.dtype._is_float
    return copy_as(x, trace().promotion.quotient(x.dtype)) if is_whole else x


def known(value: Any) -> Any:
    """Its elements as NumPy's array, or None if they depend on the call."""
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
        except (error.ValueError, TypeError):  # It has a loop's state, or a size of the call's.
            return None
        _compile.compile(function)(*(memory.constants[x] for x in inputs), values)
        values.flags.writeable = False
        memory.known[key_of(tensor)] = values
    return memory.known[key_of(tensor)]


def value_of(value: Any) -> Any:
    if (values := known(value)) is None:
        raise NeedsValue(
            "this array has no values until the kernel runs, and so cannot become a number of "
            "Python's, a shape, or an array of NumPy's own"
        )
    return values


def integer(value: Any) -> Extent:
    """An int where it is known, and otherwise an expression that counts as one."""
    x = plain(value)
    if not isinstance(x, Operand):
        return operator.index(x)
    e = as_expr(x)
    if e.dtype._is_float:
        raise error.TypeError(f"expected an integer, got {e.dtype}")
    if e._strength is Strength.NUMBER:
        return e
    return int(values) if (values := known(x)) is not None else as_number(e.astype("int64"))


def fixed_integer(value: Any) -> int:
    """As an axis must be."""
    if not isinstance(number := integer(value), int):
        raise NeedsValue(f"expected an integer that is known while tracing, got {number}")
    return number


def size(value: Any) -> Extent:
    """As `integer`, for use in a shape."""
    n = integer(value)
    return n if isinstance(n, int) or not _core.reads_tensors(n) else te.size_from(n)


def listed(value: Any) -> list[Any]:
    """One number stands for a list of it."""
    is_many = isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0
    return list(value) if is_many else [value]


def sizes(value: Any) -> list[Extent]:
    extents = list(get_const_tuple(map(size, listed(value))))
    if any(isinstance(n, int) and n < 0 for n in extents):
        raise error.ValueError(f"negative dimensions are not allowed, got {tuple(extents)}")
    return extents


def is_one(extent: Extent) -> bool:
    return extent == 1 if isinstance(extent, int) else equal_const_int(extent, 1)


def checked(value: Any, condition: Any, complaint: str) -> Any:
    """The array, at a call in which the condition holds. Any other raises ValueError."""
    # Both sides of a branch may be worked out, and so may the rest of a turn after its `break`.
    condition = te.if_then_else(trace().is_reached(), condition, True)
    verdict = trace().settled(condition)
    if verdict is False:
        raise error.ValueError(complaint)
    if verdict:
        return value
    gate = _core.requirement(as_expr(condition), complaint)
    x = array(value)
    return te.compute(x.shape, lambda *i: te.if_then_else(gate > 0, x(*i), te.const(0, x.dtype)))
