"""A run of bindings that is compiled as one model."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from tenloom import _core, runtime, te, tirx
from tenloom._models.graph import Graph
from tenloom._models.model import Model, model_of
from tenloom.ir import IRModule
from tenloom.relax import _types, _walk
from tenloom.relax._compiler import kernels
from tenloom.relax._compiler.code import Code
from tenloom.relax._compiler.translation import Translator, flattened, nested
from tenloom.relax._sizes import LARGEST, Sizes, plain
from tenloom.relax.expr import Binding, Call, Constant, Var
from tenloom.relax.op._table import is_call_of
from tenloom.relax.type import PrimType, ShapeType, TensorType, TupleType, Type

_MOST_VARIANTS = 64
# Packing takes about as long as this many calls save, so weights that change more often than
# that are read as they lie. The first few changes are free: a program may be loading them.
_CALLS_FOR_EACH_PACKING, _FREE_PACKINGS = 50, 3


@dataclass
class _Variant:
    """The code for some types of the inputs, and how a call's values reach it."""

    code: _core.ModelCode
    constants: dict[str, runtime.Tensor]
    fed: list[int]  # The leaves of the inputs that the model takes, before any variables.
    variables: list[tirx.Var]  # Those that no shape of an input tells.
    weights: dict[str, int]  # The leaves that it holds packed.
    # On each device, with the hashes of those weights.
    models: dict[runtime.Device, tuple[list[int], Model]] = field(default_factory=dict)


def _is_size(var: tirx.Var) -> bool:
    return var.dtype in ("int32", "int64", "index")


def _scalar_tensor(value: Any, dtype: str, device: runtime.Device) -> runtime.Tensor:
    return runtime.empty((), dtype, device).copyfrom(value)


def _carrier(var: tirx.Var, value: Any, device: runtime.Device) -> runtime.Tensor:
    """A model takes only tensors, so a size comes as an extent of an empty one."""
    if _is_size(var):
        return runtime.empty((0, value), "int8", device)
    return _scalar_tensor(value, var.dtype, device)


def _description(value: Any) -> Any:
    if isinstance(value, runtime.Tensor):
        return value.shape, value.dtype
    return tuple(value) if isinstance(value, list) else value


class Part:
    """If the types of its bindings are complete it is compiled once, for all sizes. Otherwise it
    is compiled at its calls, for the shapes, dtypes and scalars of each."""

    def __init__(
        self,
        module: IRModule,
        code: Code,
        bindings: Sequence[Binding],
        outputs: Sequence[Var],
        weights: Collection[Var],
    ) -> None:
        self._module, self._code, self._bindings = module, code, bindings
        self.inputs, self.outputs = _walk.free_vars(*bindings), list(outputs)
        self._variables = _walk.used_sizes(*bindings)
        self._leaves: list[Any] = [leaf for var in self.inputs for leaf in _types.leaves(var.ty)]
        owners = [var for var in self.inputs for _ in _types.leaves(var.ty)]
        self._weights = [
            d
            for d, (var, ty) in enumerate(zip(owners, self._leaves, strict=True))
            if var in weights and code.target._device().type == "cpu" and _can_pack(ty)
        ]
        self._is_complete = all(map(_types.is_complete, self._leaves)) and all(
            _types.is_complete(b.var.ty) or _takes_its_shape_from_data(b.value) for b in bindings
        )
        self._calls = self._packings = 0
        self._general = functools.cache(self._compile_for_all_sizes)
        self._specific = functools.lru_cache(_MOST_VARIANTS)(self._compile_for)

    def prepare(self) -> None:
        """Compiles what can be before a call."""
        if self._is_complete:
            self._general(bool(self._weights))

    def _compile_for_all_sizes(self, packs: bool) -> _Variant:
        graph = Graph("int64")
        sizes = Sizes(
            (var, graph.size(f"size{d}")) for d, var in enumerate(self._variables) if _is_size(var)
        )
        values: list[Any] = []
        fed, weights = [], {}
        for d, ty in enumerate(self._leaves):
            extents = [plain(sizes.evaluated(n)) for n in getattr(ty, "extents", ())]
            if not isinstance(ty, TensorType) and _types.own_sizes(ty) is not None:
                values.append(None)
            elif packs and d in self._weights:
                values.append(graph.weight(f"weight{d}", extents, ty.dtype))
                weights[values[-1].name] = d
            else:
                tensor = graph.input(f"input{d}", extents, ty.dtype)
                values.append(tensor if isinstance(ty, TensorType) else tensor())
                fed.append(d)
        tensors = [self._leaves[d] for d in fed]
        told = Sizes.of(_types.definable_by(tensors))
        variables = [var for var in self._variables if var not in told]
        for var in variables:
            if _is_size(var):
                graph.input("size", [0, sizes[var]], "int8")
            else:
                sizes[var] = graph.input("scalar", [], var.dtype)()
        return self._compile(graph, sizes, values, _Variant(None, {}, fed, variables, weights))  # type: ignore[arg-type]

    def _compile_for(self, described: tuple[Any, ...], numbers: tuple[Any, ...]) -> _Variant:
        graph = Graph("int64")
        values: list[Any] = []
        fed = []
        for d, (ty, value) in enumerate(zip(self._leaves, described, strict=True)):
            if isinstance(ty, TensorType):
                values.append(graph.input(f"input{d}", *value))
                fed.append(d)
            elif isinstance(ty, ShapeType):
                values.append([te.const(n, "int64") for n in value])
            else:
                values.append(te.const(value, ty.dtype) if isinstance(ty, PrimType) else None)
        sizes = Sizes(zip(self._variables, numbers, strict=True))
        return self._compile(graph, sizes, values, _Variant(None, {}, fed, [], {}))  # type: ignore[arg-type]

    def _compile(
        self, graph: Graph, sizes: Sizes, leaves: list[Any], variant: _Variant
    ) -> _Variant:
        """A leaf that is None has the value that its type tells."""

        @functools.cache
        def constant(expr: Constant) -> te.Tensor:
            name = f"constant{len(variant.constants)}"
            variant.constants[name] = expr.data
            return graph.weight(name, expr.data.shape, expr.data.dtype)

        translator, remaining = Translator(self._module, constant, sizes), iter(leaves)

        def leaf(ty: Type) -> Any:
            value = next(remaining)
            return translator.known(ty) if value is None and _types.is_complete(ty) else value

        translator.values = {var: nested(var.ty, leaf) for var in self.inputs}
        translator.bind(self._bindings)
        results = [
            y if isinstance(y, te.Tensor) else te.compute((), lambda y=y: y, "scalar")
            for y in flattened(tuple(translator.values[var] for var in self.outputs))
        ]
        function, used = graph.function([(f"output{d}", y) for d, y in enumerate(results)])
        names = {tensor.name for tensor in used}
        variant.constants = {name: x for name, x in variant.constants.items() if name in names}
        variant.weights = {name: d for name, d in variant.weights.items() if name in names}
        variant.code = self._code.of_graph(kernels.opened(function))
        return variant

    def _model(self, variant: _Variant, leaves: list[Any], device: runtime.Device) -> Model | None:
        """None if its weights had better not be packed."""
        weights = {name: leaves[d] for name, d in variant.weights.items()}
        if not all(x.is_contiguous() for x in weights.values()):
            return None
        spans = [(x.data_ptr(), math.prod(x.shape) * x.dtype.itemsize) for x in weights.values()]
        hashes = _core.fingerprints(spans) if spans else []
        known, model = variant.models.get(device, (None, None))
        if model is None or known != hashes:
            self._packings += bool(weights)
            if weights and self._packings > _FREE_PACKINGS + self._calls // _CALLS_FOR_EACH_PACKING:
                self._weights = []
                variant.models.clear()
                return None
            model = model_of(variant.code, None, variant.constants | weights, device)
            variant.models[device] = hashes, model
        return model

    def run(self, values: dict[Var, Any], sizes: Sizes, device: runtime.Device) -> None:
        """Reads its inputs from `values`, and leaves its outputs there."""
        leaves = [leaf for var in self.inputs for leaf in leaves_of(values[var], var.ty)]
        numbers = tuple(sizes[var] for var in self._variables)
        self._calls += 1
        is_general = self._is_complete and all(
            0 <= n <= LARGEST
            for var, n in zip(self._variables, numbers, strict=True)
            if _is_size(var)
        )
        if is_general:
            variant = self._general(bool(self._weights))
        else:
            variant = self._specific(tuple(map(_description, leaves)), numbers)
        model = self._model(variant, leaves, device)
        if model is None:
            model = self._model(variant := self._general(False), leaves, device)
        args = [
            leaves[d]
            if isinstance(self._leaves[d], TensorType)
            else _scalar_tensor(leaves[d], self._leaves[d].dtype, device)
            for d in variant.fed
        ]
        args += [_carrier(var, sizes[var], device) for var in variant.variables]
        results = iter(model._invoke(*args))  # type: ignore[union-attr]

        def result(ty: Type) -> Any:
            return next(results).numpy().item() if isinstance(ty, PrimType) else next(results)

        for var in self.outputs:
            values[var] = nested(var.ty, result)


def leaves_of(value: Any, ty: Type) -> list[Any]:
    """A shape is a tuple too, so the type says what to unpack."""
    if not isinstance(ty, TupleType):
        return [value]
    pairs = zip(value, ty.fields, strict=True)
    return list(itertools.chain.from_iterable(itertools.starmap(leaves_of, pairs)))


def _can_pack(ty: Type) -> bool:
    extents = ty.extents if isinstance(ty, TensorType) else None
    return bool(extents) and all(isinstance(n, tirx.IntImm) and n.value for n in extents or ())


def _takes_its_shape_from_data(value: Call) -> bool:
    return is_call_of(value, "unique", "nonzero", "dynamic_strided_slice")
