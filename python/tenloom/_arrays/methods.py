"""The attributes and methods of NumPy's arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tenloom import error, te
from tenloom._arrays import operands, views
from tenloom._arrays.functions import FUNCTIONS
from tenloom._arrays.memory import key_of
from tenloom._arrays.operands import array, parts_of, value_of
from tenloom.tirx._operands import as_expr, as_number
from tenloom.topi._shapes import is_known

_AS_FUNCTIONS = (
    "all any argmax argmin argpartition argsort astype clip conj conjugate copy cumprod cumsum "
    "diagonal dot max mean min nonzero prod ravel repeat round searchsorted squeeze std sum "
    "swapaxes take trace var"
)


def from_varargs(items: tuple[Any, ...]) -> Any:
    """The sequence that variadic arguments stand for: `x.reshape(2, 3)` is `x.reshape((2, 3))`."""
    return items[0] if len(items) == 1 else items


def item(x: Any) -> Any:
    """The only element as a Python number, or as an expression that is typed like one."""
    if not is_known(FUNCTIONS["size"](x) == 1):
        raise error.ValueError("only an array of one element is a number")
    # An int that the data may have made a narrow scalar is an int from here on.
    if getattr(x, "_narrowing", None):
        x = as_number(as_expr(x))
    if (values := operands.known(x)) is not None:
        return values.item()
    e = operands.element(array(x))
    if e.dtype._is_float:
        return as_number(e.astype("float64"))
    return as_number(e.astype("int64" if e.dtype._is_integer else "bool"))


def _copy(x: Any) -> Any:
    """`x.copy()` always gives row-major order, where `np.copy(x)` keeps the order of `x`."""
    result = FUNCTIONS["copy"](x)
    if operands.shape(result):
        operands.trace().memory.created.update(map(key_of, operands.parts_of(result)))
    return result


def _tolist(x: Any) -> Any:
    return [_tolist(row) for row in x] if operands.shape(x) else item(x)


METHODS: dict[str, Callable[..., Any]] = {
    **{name: FUNCTIONS[name] for name in _AS_FUNCTIONS.split()},
    "reshape": lambda x, *shape, copy=None: FUNCTIONS["reshape"](x, from_varargs(shape), copy=copy),
    "transpose": lambda x, *axes: FUNCTIONS["transpose"](x, from_varargs(axes) if axes else None),
    "flatten": lambda x: FUNCTIONS["copy"](FUNCTIONS["ravel"](x)),
    "copy": _copy,
    "fill": views.overwrite,
    "sort": lambda x, axis=-1, kind=None: views.overwrite(x, FUNCTIONS["sort"](x, axis)),
    "item": item,
    "tolist": _tolist,
    "tobytes": lambda x: value_of(x).tobytes(),
    "to_device": lambda x, device: x,
}

PROPERTIES: dict[str, Callable[[Any], Any]] = {
    "shape": lambda x: parts_of(x)[0].shape if isinstance(parts_of(x)[0], te.Tensor) else (),
    **{name: FUNCTIONS[name] for name in ["ndim", "size", "real", "imag"]},
    "T": FUNCTIONS["transpose"],
    "mT": FUNCTIONS["matrix_transpose"],
    "flat": FUNCTIONS["ravel"],
    "itemsize": lambda x: x.dtype.itemsize,
    "nbytes": lambda x: x.dtype.itemsize * FUNCTIONS["size"](x),
    # A new array is on the call's device whatever it asks for, so this name is only a placeholder.
    "device": lambda x: "cpu",
}
