"""A run of supported nodes, compiled into a model that PyTorch's graph calls as one node."""

from __future__ import annotations

import math
import threading
import weakref
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from tenloom import _core, te, topi
from tenloom._hints import hint_for, outgrows
from tenloom._models.aten import sizes
from tenloom._models.aten.nodes import is_trained, is_view, is_write
from tenloom._models.aten.translator import Translator
from tenloom._models.graph import Graph
from tenloom._models.model import Model, model_of
from tenloom.runtime._device import name_of_foreign
from tenloom.target import Target

# Packing the weights costs about as much time as it saves in this many calls.
_CALLS_PER_PACKING = 32
# Each repacking adds its cost to a debt, and each call that reuses the packed weights repays one.
# At this debt, the weights that keep changing become ordinary inputs, and are read in place.
_MAX_DEBT = 3 * _CALLS_PER_PACKING


def _memory_order(example: torch.Tensor) -> list[int]:
    """A tensor's axes by decreasing stride. Axes of extent 1 keep their positions."""
    strides = sizes.as_traced(example.stride())
    non_unit = [d for d, n in enumerate(example.shape) if isinstance(n, torch.SymInt) or n != 1]
    ordered = iter(sorted(non_unit, key=lambda d: -strides[d]))
    return [next(ordered) if d in non_unit else d for d in range(example.ndim)]


def _inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def _permuted(tensor: torch.Tensor, order: list[int]) -> Any:
    return tensor if order == sorted(order) else tensor.permute(order)


def _transposed(tensor: te.Tensor, order: list[int]) -> Any:
    return tensor if order == sorted(order) else topi.transpose(tensor, order)


def _layout(result: torch.fx.Node) -> tuple[Any, list[list[Any]], list[int]]:
    """Gives a result's dtype, its shape and strides as a pair, and its memory order."""
    x = result.meta["val"]
    order = _memory_order(x)
    shape, strides = (
        [n.node.expr if isinstance(n, torch.SymInt) else n for n in part]
        for part in (x.shape, x.stride())
    )
    # A view is a result only if a later segment reads it. Its own strides may overlap or leave
    # gaps, so it gets dense ones.
    if is_view(result):
        strides = [math.prod(shape[e] for e in order[place + 1 :]) for place in _inverse(order)]
    return x.dtype, [shape, strides], order


@dataclass(frozen=True)
class _Snapshot:
    """The memory and the contents of the weights at one call, for detecting changes."""

    addresses: list[int]
    strides: list[tuple[int, ...]]
    ranges: list[tuple[int, int]]
    # A hash detects any write. PyTorch's version counter would miss writes through `.data` or a raw
    # pointer.
    hashes: Sequence[int]

    @staticmethod
    def of(weights: Sequence[torch.Tensor], last: _Snapshot | None) -> _Snapshot:
        addresses: list[int] = list(map(torch.Tensor.data_ptr, weights))
        strides: list[Any] = list(map(torch.Tensor.stride, weights))
        if last and (addresses, strides) == (last.addresses, last.strides):
            ranges = last.ranges
        else:
            ranges = list(map(_memory_of, weights))
        hashes = _core.fingerprints(ranges, on_pytorchs_threads=True) if weights else []
        return _Snapshot(addresses, strides, ranges, hashes)

    @property
    def states(self) -> list[Any]:
        """A key for each weight, which is the same for the same values at any address."""
        return list(zip(self.hashes, self.strides, strict=True))


@dataclass
class _Loaded:
    """A model with packed weights, and the snapshot of the weights that it was packed from."""

    model: Model
    snapshot: _Snapshot
    debt: int  # Measured in calls. See `_MAX_DEBT`.


@dataclass(frozen=True)
class _Compiled:
    code: _core.ModelCode
    hints: list[int]
    weights: dict[int, str]  # The names of the constants, by their positions among the tensors.
    inputs: list[int]  # The positions of the other tensors.
    # Dynamo shares one graph among all modules of a class, so there is a model for each set of
    # parameters, keyed by the identities of their storages.
    loaded: dict[tuple[int, ...], _Loaded]


class Segment:
    """A callable that takes a value for each of `symbols`, and then a tensor for each of `sources`.

    It compiles at its first call. The sources in `constants` are packed as weights, and are packed
    again when their values change.
    """

    def __init__(
        self,
        nodes: Sequence[torch.fx.Node],
        sources: Sequence[torch.fx.Node],
        results: Sequence[torch.fx.Node],
        symbols: Sequence[str],
        constants: Collection[torch.fx.Node],
        device: torch.device,
    ) -> None:
        self.__name__ = "tenloom_segment"
        self._device, self._target = device, Target.from_device(name_of_foreign(device))
        self._nodes, self._sources, self._results, self._symbols = nodes, sources, results, symbols
        self._constants = {d for d, node in enumerate(sources) if node in constants}
        self._orders = [_memory_order(node.meta["val"]) for node in sources]
        self._dtypes = [node.meta["val"].dtype for node in sources]
        self._layouts = list(map(_layout, results))
        self._result_orders = [order for _, _, order in self._layouts]
        self._compiled: _Compiled | None = None
        self._latest_key: tuple[int, ...] = ()  # The key of the last call's model.
        # The snapshot and the debt of the model whose parameters were freed last.
        self._last_freed: tuple[_Snapshot, int] | None = None
        self._lock = threading.Lock()

    def __call__(self, *args: Any) -> Any:
        counts, tensors = args[: len(self._symbols)], args[len(self._symbols) :]
        with self._lock:
            compiled, model = self._model_for(counts, tensors)
        outputs = [
            torch.empty_strided(*layout, dtype=dtype, device=self._device)
            for dtype, layout, _ in (self._layouts_at(counts) if counts else self._layouts)
        ]
        # Each symbolic size is passed as the extent of an empty tensor.
        model._main(
            *[torch.empty((n, 0), dtype=torch.uint8, device=self._device) for n in counts],
            *[self._as_traced(tensors[d], d) for d in compiled.inputs],
            *map(_permuted, outputs, self._result_orders),
        )
        return outputs

    def _layouts_at(self, counts: Sequence[int]) -> list[Any]:
        known = dict(zip(self._symbols, counts, strict=True))

        def evaluated(part: Sequence[Any]) -> list[int]:
            return [n if isinstance(n, int) else sizes.evaluate(n, known.__getitem__) for n in part]

        return [(dtype, map(evaluated, parts), order) for dtype, parts, order in self._layouts]

    def _as_traced(self, tensor: torch.Tensor, position: int) -> Any:
        """Gives an argument the dtype that was traced, and permutes its axes into memory order."""
        tensor = tensor.detach() if tensor.requires_grad else tensor
        if tensor._is_zerotensor():  # A ZeroTensor has no storage.
            tensor = torch.zeros(tensor.shape, dtype=tensor.dtype, device=self._device)
        # Some of PyTorch's kernels give another dtype than tracing says, as batch norms do.
        dtype = self._dtypes[position]
        return _permuted(
            tensor if tensor.dtype is dtype else tensor.to(dtype), self._orders[position]
        )

    def _compile(self, counts: Sequence[int]) -> _Compiled:
        graph, hints = Graph("int64"), list(map(hint_for, counts))
        translator = Translator(graph.size)
        for name, hint in zip(self._symbols, hints, strict=True):
            graph.input(name, [graph.size(name, hint), 0], "uint8")
        positions, stored = {}, {}
        for d, (node, order) in enumerate(zip(self._sources, self._orders, strict=True)):
            shape, dtype = translator.layout_of(node.meta["val"])
            if d in self._constants:
                translator.values[node] = graph.weight(node.name, shape, dtype)
                positions[translator.values[node]] = d
            else:
                tensor = graph.input(node.name, [shape[axis] for axis in order], dtype)
                stored[node] = tensor, order
                translator.values[node] = _transposed(tensor, _inverse(order))
                if is_trained(node) and all(isinstance(n, int) for n in shape):
                    graph.trained.append(tensor)
        for node in self._nodes:
            translator.convert(node)
            if is_write(node):
                target, order = stored[node.args[0]]
                graph.update(target, _transposed(translator.values[node], order))
        outputs = [
            (node.name, topi.transpose(translator.values[node], order))
            for node, (_, _, order) in zip(self._results, self._layouts, strict=True)
        ]
        function, weights = graph.function(outputs)
        code = _core.compile_model(function, self._target._resolved(), lambda done, total: None)
        inputs = [d for d in range(len(self._sources)) if d not in self._constants]
        return _Compiled(
            code, hints, {positions[weight]: weight.name for weight in weights}, inputs, {}
        )

    def _model_for(self, counts: Sequence[int], tensors: Sequence[Any]) -> tuple[_Compiled, Model]:
        """Gives the code and the model for these arguments, compiling or packing again if
        needed."""
        if self._compiled is None or any(map(outgrows, counts, self._compiled.hints)):
            self._compiled = self._compile(counts)
        compiled = self._compiled
        weights = [tensors[d] for d in compiled.weights]
        last = compiled.loaded.get(self._latest_key)
        snapshot = _Snapshot.of(weights, last.snapshot if last else None)
        if last and last.snapshot == snapshot:
            last.debt = max(last.debt - 1, 0)
            return compiled, last.model
        # Only parameters identify a module. Any other tensor may be state that is replaced at each
        # call.
        storages = [x.untyped_storage() for x in weights if isinstance(x, torch.nn.Parameter)]
        key = self._latest_key = tuple(map(id, storages))
        last = compiled.loaded.get(key)
        if last and last.snapshot.states == snapshot.states:
            last.debt, last.snapshot = max(last.debt - 1, 0), snapshot
            return compiled, last.model
        # New parameters are assumed to replace those that were just freed, and inherit their debt.
        previous = (last.snapshot, last.debt) if last else self._last_freed
        self._last_freed = None
        debt = 0
        if previous:
            old_snapshot, old_debt = previous
            debt = old_debt + _CALLS_PER_PACKING
            if debt >= _MAX_DEBT:
                pairs = zip(compiled.weights, old_snapshot.states, snapshot.states, strict=True)
                if changing := {d for d, old, new in pairs if old != new}:
                    self._constants -= changing
                    self._compiled = None
                    return self._model_for(counts, tensors)
        model = model_of(
            compiled.code,
            None,
            {name: tensors[d].detach() for d, name in compiled.weights.items()},
            self._target._device(),
        )
        compiled.loaded[key] = _Loaded(model, snapshot, debt)
        if not last:
            for storage in storages:
                weakref.finalize(storage, _forget, weakref.ref(self), key).atexit = False
        return compiled, model


def _memory_of(tensor: torch.Tensor) -> tuple[int, int]:
    """The address and the length in bytes of the memory that a tensor spans."""
    if tensor.is_contiguous():
        return tensor.data_ptr(), tensor.nbytes
    last = sum((n - 1) * step for n, step in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.data_ptr(), (last + 1) * tensor.itemsize if tensor.numel() else 0


def _forget(owner: weakref.ref[Segment], key: tuple[int, ...]) -> None:
    """Drops the model for a set of parameters when one of them is freed."""
    segment = owner()
    if segment and segment._compiled and (gone := segment._compiled.loaded.pop(key, None)):
        segment._last_freed = gone.snapshot, gone.debt
