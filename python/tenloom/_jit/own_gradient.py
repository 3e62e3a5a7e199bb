"""Traces a function whose gradient the user gives, as in `jit(gradient=...)`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tenloom import _core, error, te, topi
from tenloom._arrays.broadcasting import selection_of
from tenloom._arrays.memory import float_ancestors, key_of
from tenloom._jit import trees
from tenloom._jit.hooks import callee
from tenloom._jit.rules import Rules, raw_copy
from tenloom.tirx._operands import Operand, jit_rules

Gradient = Callable[..., Any]


def _is_of_floats(value: Any) -> bool:
    return isinstance(value, te.Tensor) and value.dtype._is_float


def _pairs(
    rules: Rules, name: str, arguments: dict[str, Any], given: Any
) -> Iterator[tuple[Any, Any]]:
    """Each tensor among the arguments that has been given a gradient, and that gradient."""
    is_bare = not isinstance(given, tuple | list) or (len(arguments) == 1 and len(given) > 1)
    gradients = [given] if is_bare else list(given)
    missing = list(arguments.values())[len(gradients) :]
    if len(gradients) > len(arguments) or any(map(_is_of_floats, trees.leaves_in(missing))):
        raise error.ValueError(
            f"the gradient of {name}: expected a tensor or None for each of "
            f"{', '.join(arguments)}, got {len(gradients)}"
        )
    for (parameter, argument), gradient in zip(arguments.items(), gradients, strict=False):
        if gradient is None:
            continue
        if isinstance(argument, dict) and isinstance(gradient, dict):
            if unknown := gradient.keys() - argument.keys():
                raise error.ValueError(f"the gradient of {name}: {parameter!r} has no {unknown}")
            gradient = {key: gradient.get(key) for key in argument}
        if len(trees.leaves_in(argument)) != len(trees.leaves_in(gradient)):
            raise error.ValueError(f"the gradient of {name}: expected one like {parameter!r}")
        for x, leaf_gradient in zip(
            trees.leaves_in(argument), trees.leaves_in(gradient), strict=True
        ):
            if leaf_gradient is None or not _is_of_floats(x):
                continue
            tensor = rules.as_result(leaf_gradient) if isinstance(leaf_gradient, Operand) else None
            if tensor is None or not _have_one_shape(x, tensor):
                raise error.ValueError(
                    f"the gradient of {name}: expected a tensor of the shape {tuple(x.shape)} for "
                    f"{parameter!r}, got {leaf_gradient!r}"
                )
            yield x, tensor


def _have_one_shape(a: te.Tensor, b: te.Tensor) -> bool:
    return a.ndim == b.ndim and all(map(_core.are_equal, a.shape, b.shape))


def _marked(x: te.Tensor) -> Any:
    return raw_copy(x, x.dtype, _core.own_gradient_tag)


def _with_copies_of_parts(rules: Rules, arguments: Any) -> Any:
    """The arguments, with a copy of each view and masked selection. Operations on one of those
    would read the array behind it, which is no argument."""
    leaves: list[Any] = []
    structure = trees.flatten(arguments, leaves)
    copies = {
        d: topi.identity(x)
        for d, x in enumerate(leaves)
        if _is_of_floats(x) and (rules.memory.is_view(x) or selection_of(x))
    }
    if not copies:
        return arguments
    return trees.unflatten(structure, (copies.get(d, x) for d, x in enumerate(leaves)))


def _require_no_captures(
    rules: Rules, name: str, results: Sequence[Any], arguments: Sequence[te.Tensor]
) -> None:
    """Raises if the results read a float argument of the enclosing trace that is not passed in."""
    passed = {key_of(x) for x in arguments}
    for key, x in float_ancestors(results, lambda x: key_of(x) in passed).items():
        if key in rules.memory.arguments and key not in passed:
            raise error.ValueError(
                f"{name} reads {x.name!r}, which its gradient would miss: make that an argument"
            )


def with_gradient(function: Callable[..., Any], gradient: Gradient) -> Callable[..., Any]:
    if not callable(gradient):
        raise error.TypeError(f"jit: expected a function as the gradient, got {gradient!r}")
    name = getattr(function, "__name__", "function")

    @functools.wraps(function)
    def traced(*args: Any, **kwargs: Any) -> Any:
        return _traced(name, function, gradient, args, kwargs)

    return traced


def _traced(name: str, function: Any, gradient: Gradient, args: Any, kwargs: Any) -> Any:
    rules = jit_rules.get()
    if rules:
        args, kwargs = _with_copies_of_parts(rules, (args, kwargs))
    bound = inspect.signature(function).bind(*args, **kwargs)
    bound.apply_defaults()
    arguments = trees.leaves_in([bound.args, bound.kwargs])
    before = {x: rules.memory.current(x) for x in arguments if rules and isinstance(x, te.Tensor)}
    leaves: list[Any] = []
    structure = trees.flatten(callee(function)(*args, **kwargs), leaves)
    if not rules:
        # Outside a trace nothing keeps the rule, and the mark stops `te.gradient`.
        return trees.unflatten(structure, (_marked(x) if _is_of_floats(x) else x for x in leaves))
    if any(rules.memory.current(x) != old for x, old in before.items()):
        raise error.ValueError(f"{name} has its own gradient, and so cannot change an argument")
    results = [rules.as_result(x) for x in leaves]
    results = [_marked(x) if _is_of_floats(x) else x for x in results]
    heads = [
        te.placeholder(x.shape, x.dtype, f"{x.name}_head") if _is_of_floats(x) else None
        for x in results
    ]
    outputs = list(filter(_is_of_floats, results))
    _require_no_captures(rules, name, outputs, [*before.values(), *map(rules.unrounded, before)])
    head, result = (trees.unflatten(structure, iter(x)) for x in (heads, results))
    given = callee(gradient)(head, result, *bound.args, **bound.kwargs)
    pairs = list(_pairs(rules, name, bound.arguments, given))
    inputs, gradients = [before[x] for x, _ in pairs], [x for _, x in pairs]
    rules.memory.add(outputs)
    rules.gradients.append(
        _core.GradientRule(outputs, [x for x in heads if x is not None], inputs, gradients)
    )
    return result
