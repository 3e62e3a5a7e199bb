"""Stand-ins for Python's built-ins and `math`, which take values known only at run time."""

from __future__ import annotations

import builtins
import functools
import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from tenloom import _core, te
from tenloom._arrays import methods, operands
from tenloom._arrays.complex_numbers import Complex
from tenloom._arrays.operands import is_traced, plain, trace
from tenloom._jit import numbers
from tenloom._jit.branches import truth
from tenloom._jit.carried import either
from tenloom._jit.iterables import flipped_tensor
from tenloom.tirx._operands import as_expr, as_number

PURE = [
    getattr(builtins, name)
    for name in [
        "abs",
        "all",
        "any",
        "callable",
        "dict",
        "divmod",
        "enumerate",
        "getattr",
        "hasattr",
        "list",
        "pow",
        "slice",
        "sum",
        "super",
        "tuple",
        "zip",
    ]
]


def _is_data(value: Any) -> bool:
    """Whether the value is known only at run time. Sizes and the call's numbers are not, since
    Python can have their values at the price of a guard."""
    if not is_traced(value := plain(value)):
        return False
    return isinstance(value, te.Tensor | Complex) or not trace().is_scalar(as_expr(value))


def _on_numbers(native: Callable[..., Any], formula: Callable[..., Any]) -> Callable[..., Any]:
    def function(*args: Any, **kwargs: Any) -> Any:
        given = [methods.item(x) if _is_data(x) else plain(x) for x in args]
        if kwargs or not any(map(_is_data, given)):
            return native(*given, **kwargs)
        return formula(*map(as_expr, given))

    return function


def _to_int(rounding: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: (
        numbers.whole(rounding(x)) if x.dtype._is_float else as_number(x.astype("int64"))
    )


def _of_math(name: str) -> Callable[..., Any]:
    return _on_numbers(
        getattr(math, name), lambda *x: numbers.in_domain(f"math.{name}", x, getattr(te, name)(*x))
    )


def _for_comparison(x: Any, other: Any) -> Any:
    """Replaces a traced integer that is compared with an infinity by 0, which gives the same answer
    while tracing."""
    is_whole = _is_data(x) and not operands.shape(x) and not as_expr(x).dtype._is_float
    return 0 if is_whole and isinstance(other, float) and math.isinf(other) else x


def _extreme(
    native: Callable[..., Any], is_better: Callable[[Any, Any], Any]
) -> Callable[..., Any]:
    def better(best: Any, other: Any) -> Any:
        test = truth(is_better(_for_comparison(other, best), _for_comparison(best, other)))
        if isinstance(test, bool):
            return other if test else best
        return either(test, other, best)

    def extreme(*args: Any, **kwargs: Any) -> Any:
        if kwargs or not args:
            return native(*args, **kwargs)
        items = list(args[0]) if len(args) == 1 else args
        return functools.reduce(better, items) if any(map(_is_data, items)) else native(items)

    return extreme


def _len(value: Any) -> Any:
    return operands.shape(value)[0] if is_traced(value) and operands.shape(value) else len(value)


def _isinstance(value: Any, kinds: Any) -> bool:
    """`isinstance`, to which a traced value has the type that it would have without `jit`."""
    if isinstance(value, kinds):
        return True
    if not is_traced(value):
        return False
    if operands.is_number(value):
        return issubclass([bool, int, float][_core.kind_of(as_expr(value).dtype)], kinds)
    is_numpys = trace().promotion.library == _core.Library.NUMPY
    if is_numpys and not trace().memory.is_array(operands.parts_of(value)[0]):
        return issubclass(np.dtype(value.dtype).type, kinds)
    array_types = {
        _core.Library.NUMPY: "numpy.ndarray",
        _core.Library.PYTORCH: "torch.Tensor",
        _core.Library.JAX: "jax.Array",
    }
    module, name = array_types[trace().promotion.library].split(".")
    return issubclass(getattr(sys.modules[module], name), kinds)


def _complex(*args: Any) -> Any:
    given = plain(list(args))
    if not operands.holds_traced(given):
        return complex(*given)
    return (
        given[0] + 1j * given[1] if len(given) > 1 else operands.as_dtype(given[0], np.complex128)
    )


def _round(number: Any, ndigits: Any = None) -> Any:
    if ndigits is None:
        return _on_numbers(round, _to_int(te.round))(number)
    return number.round(ndigits) if _is_data(number) else round(plain(number), ndigits)


def _bool(*args: Any) -> Any:
    return truth(*args) if args else False


def _reversed(values: Any) -> Any:
    return reversed(values) if (flipped := flipped_tensor(values)) is None else flipped


def _range(*args: Any) -> Any:
    return range(*(operands.fixed_integer(x) if _is_data(x) else x for x in args))


_OF_FLOATS = (
    "sqrt exp expm1 log log1p log2 log10 sin cos tan asin acos atan atan2 sinh cosh tanh erf "
    "hypot copysign fmod pow isnan isinf isfinite"
)
STAND_INS: dict[Any, Callable[..., Any]] = {
    len: _len,
    isinstance: _isinstance,
    bool: _bool,
    complex: _complex,
    range: _range,
    reversed: _reversed,
    min: _extreme(min, lambda a, b: a < b),
    max: _extreme(max, lambda a, b: a > b),
    float: _on_numbers(float, lambda x: as_number(x.astype("float64"))),
    int: _on_numbers(int, _to_int(te.trunc)),
    round: _round,
    math.floor: _on_numbers(math.floor, _to_int(te.floor)),
    math.ceil: _on_numbers(math.ceil, _to_int(te.ceil)),
    math.fabs: _on_numbers(math.fabs, lambda x: abs(x * 1.0)),
    **{getattr(math, name): _of_math(name) for name in _OF_FLOATS.split()},
}
