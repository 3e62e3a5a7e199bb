"""States what a `for` iterates over as a trip count and a formula for each item, so that the loop
can be rolled. That is possible for ranges, arrays, and Python's usual combinations of those."""

from __future__ import annotations

import functools
import inspect
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tenloom._arrays import operands
from tenloom._arrays.operands import trace


@dataclass(frozen=True)
class Counts:
    """The trip count of a `for`, and the item of each iteration."""

    count: Any
    item: Callable[[Any], Any]


@dataclass(frozen=True)
class Deferred:
    """A call in the head of a `for`, of a function of `COUNTED`, that has not been made."""

    function: Any
    args: Sequence[Any]
    kwargs: dict[str, Any]


class _Uncountable(Exception):
    pass


def _range(*args: Any) -> Counts:
    if not 0 < len(args) < 4:
        raise _Uncountable
    bounds = list(map(operands.integer, args))
    first, end = (0, bounds[0]) if len(bounds) == 1 else (bounds[0], bounds[1])
    step = bounds[2] if len(bounds) == 3 else 1
    if (step := operands.fixed_integer(step)) == 0:
        raise ValueError("range() arg 3 must not be zero")
    span = end - first if step > 0 else first - end
    count = trace().simplified((span + abs(step) - 1) // abs(step))
    return Counts(trace().select(count < 0, 0, count), lambda iteration: first + step * iteration)


def _counted(values: Any) -> Counts:
    if isinstance(values, Deferred):
        counted = COUNTED[values.function]
        try:
            inspect.signature(counted).bind(*values.args, **values.kwargs)
        except TypeError:
            raise _Uncountable from None  # Python words the error.
        return counted(*values.args, **values.kwargs)
    if type(values) is range:
        return _range(values.start, values.stop, values.step)
    is_numbers = type(values) is np.ndarray and values.dtype.kind in "biufc"
    if not ((operands.is_traced(values) or is_numbers) and operands.shape(values)):
        raise _Uncountable

    def item(iteration: Any) -> Any:
        # A concrete array cannot take a traced subscript.
        source = values if isinstance(iteration, int) else operands.operand(values)
        return source[iteration]

    return Counts(operands.shape(values)[0], item)


def _is_range(values: Any) -> bool:
    return type(values) is range or (isinstance(values, Deferred) and values.function is range)


def _enumerate(iterable: Any, start: Any = 0) -> Counts:
    inner, first = _counted(iterable), operands.integer(start)
    return Counts(inner.count, lambda iteration: (first + iteration, inner.item(iteration)))


def flipped_tensor(values: Any) -> Any:
    """What `reversed` gives for a traced tensor of PyTorch's, which is a copy. Otherwise None."""
    is_tensor = operands.is_traced(values) and operands.is_pytorch()
    return operands.copy_as(values[::-1], values.dtype) if is_tensor else None


def _reversed(values: Any) -> Counts:
    if isinstance(values, Deferred) and not _is_range(values):
        raise _Uncountable
    if (flipped := flipped_tensor(values)) is not None:
        return _counted(flipped)
    inner = _counted(values)
    return Counts(inner.count, lambda iteration: inner.item(inner.count - 1 - iteration))


def _zip(*iterables: Any, strict: bool = False) -> Counts:
    parts = list(map(_counted, iterables))
    counts = [part.count for part in parts]
    if not parts or (strict and not all(trace().decide(n == counts[0]) for n in counts)):
        raise _Uncountable
    shortest = functools.reduce(lambda m, n: trace().select(n < m, n, m), counts)
    return Counts(shortest, lambda iteration: tuple(part.item(iteration) for part in parts))


def _product(*iterables: Any, repeat: int = 1) -> Counts:
    # Python copies the items beforehand, and so would not see a later write to an array.
    if not all(map(_is_range, iterables)) or operands.fixed_integer(repeat) < 0:
        raise _Uncountable
    parts = list(map(_counted, iterables)) * repeat

    def item(iteration: Any) -> tuple[Any, ...]:
        items = []
        for part in reversed(parts[1:]):
            items.append(part.item(iteration % part.count))
            iteration = iteration // part.count
        return (parts[0].item(iteration), *reversed(items)) if parts else ()

    return Counts(trace().simplified(math.prod(part.count for part in parts)), item)


def _ndindex(*shape: Any) -> Counts:
    extents = shape[0] if len(shape) == 1 and isinstance(shape[0], tuple) else shape
    if any(isinstance(n, Deferred) for n in extents):
        raise _Uncountable
    message = "negative dimensions are not allowed"
    counts = [operands.checked(n, n >= 0, message) for n in map(operands.integer, extents)]
    return _product(*(Deferred(range, [n], {}) for n in counts))


def _ndenumerate(arr: Any) -> Counts:
    if not operands.is_traced(arr):
        raise _Uncountable
    points = _ndindex(tuple(operands.shape(arr)))

    def item(iteration: Any) -> tuple[Any, Any]:
        point = points.item(iteration)
        return point, arr[point]

    return Counts(points.count, item)


COUNTED: dict[Any, Callable[..., Counts]] = {
    range: _range,
    enumerate: _enumerate,
    reversed: _reversed,
    zip: _zip,
    itertools.product: _product,
    np.ndindex: _ndindex,
    np.ndenumerate: _ndenumerate,
}


def counts_of(values: Any, plainly: Callable[[Any], Any]) -> Counts | Iterator[Any]:
    """The counts of `values`, or else an iterator over `plainly(values)`."""
    try:
        return _counted(values)
    except _Uncountable:
        return iter(plainly(values))  # type: ignore[no-any-return]
