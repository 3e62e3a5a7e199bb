"""What `torch.compile` puts in its graph for a jitted function, and then traces to the operator.

A graph holds tensors and plain values alone. Anything else goes by a name.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

import torch

from tenloom._jit import for_torch, trees
from tenloom._jit.function import by_serial

for_torch.registered_operator()

_IN_GRAPHS = (torch.Tensor, int, float, str, torch.dtype, type(None))
_named: dict[str, Any] = {}
_results: dict[str, Any] = {}  # The structure of each function's latest result.
_kinds: dict[str, type] = {}


def _name_of_kind(kind: type) -> str:
    _kinds[str(id(kind))] = kind
    return str(id(kind))


def _with_kinds(structure: Any, change: Callable[[Any], Any]) -> Any:
    if structure is None:
        return None
    kind, keys, parts = structure
    return change(kind), keys, tuple([_with_kinds(part, change) for part in parts])


for _kind in (dict, list, tuple):
    _name_of_kind(_kind)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _name_of(identity: int, value: Any) -> str:
    name = str(identity)
    try:
        _named[name] = weakref.ref(value, lambda _: _named.pop(name, None))
    except TypeError:
        _named[name] = lambda: value
    return name


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _name_of_structure(structure: Any) -> str:
    _named[repr(structure)] = lambda: structure
    return repr(structure)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _latest_result(serial: str) -> Any:
    return _with_kinds(_results[serial], _name_of_kind)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _flat_call(serial: str, structure: str, names: list[str], leaves: list[Any]) -> Any:
    given = (_named[name]() if name else leaf for name, leaf in zip(names, leaves, strict=True))
    args, kwargs = trees.unflatten(_named[structure](), given)
    outputs: list[Any] = []
    _results[serial] = trees.flatten(by_serial[serial](*args, **kwargs), outputs)
    return tuple(outputs)


def call_in_graph(serial: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    leaves: list[Any] = []
    structure = _name_of_structure(trees.flatten((args, kwargs), leaves))
    # To ask for an object's identity has PyTorch compile again for another.
    names = ["" if isinstance(x, _IN_GRAPHS) else _name_of(id(x), x) for x in leaves]
    plain = [None if name else leaf for name, leaf in zip(names, leaves, strict=True)]
    outputs = _flat_call(serial, structure, names, plain)
    return trees.unflatten(
        _with_kinds(_latest_result(serial), lambda name: _kinds[name]), iter(outputs)
    )
