"""A run of bindings that is compiled as one model."""

from __future__ import annotations

import functools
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

_MAX_VARIANTS = 64
# One packing costs about as much time as packed weights save over this many calls.
_CALLS_PER_PACKING = 50
# This many packings are always allowed, since a program may still be loading its weights.
_FREE_PACKINGS = 3


@dataclass
class _PackingBudget:
    """Limits repacking to what the calls so far have saved by reading packed weights."""

    calls: int = 0
    packings: int = 0

    def try_spend(self) -> bool:
        """Counts one more packing, and tells whether it is within the budget."""
        self.packings += 1
        return self.packings <= _FREE_PACKINGS + self.calls // _CALLS_PER_PACKING


@dataclass
class _Variant:
    """One compilation of a part, and how the values of a call map to its arguments.

    The *leaves* of a part are its inputs, with all tuples flattened.
    """

    code: _core.ModelCode
    constants: dict[str, runtime.Tensor]
    fed: list[int]  # The indices of the leaves that are passed as the model's first arguments.
    variables: list[tirx.Var]  # Passed after the leaves, since no input's shape binds them.
    weights: dict[str, int]  # The index of each leaf that is packed, by its name in the model.
    # For each device: the hashes of the weights when they were packed, and the loaded model.
    models: dict[runtime.Device, tuple[list[int], Model]] = field(default_factory=dict)


def _is_size(var: tirx.Var) -> bool:
    return var.dtype in ("int32", "int64", "index")


def _scalar_tensor(value: Any, dtype: str, device: runtime.Device) -> runtime.Tensor:
    return runtime.empty((), dtype, device).copyfrom(value)


def _variable_as_tensor(var: tirx.Var, value: Any, device: runtime.Device) -> runtime.Tensor:
    """A model takes only tensors, so a size is passed as an extent of an empty tensor."""
    if _is_size(var):
        return runtime.empty((0, value), "int8", device)
    return _scalar_tensor(value, var.dtype, device)


def _specialization_key(value: Any) -> Any:
    if isinstance(value, runtime.Tensor):
        return value.shape, value.dtype
    return tuple(value) if isinstance(value, list) else value


def _content_hashes(tensors: Collection[runtime.Tensor]) -> list[int]:
    """A hash of the bytes of each contiguous tensor, which detects any write to it."""
    spans = [(x.data_ptr(), math.prod(x.shape) * x.dtype.itemsize) for x in tensors]
    return _core.fingerprints(spans) if spans else []


class Part:
    """A run of bindings that becomes one `te` graph, and then one model.

    If the types of its bindings are complete, it is compiled once, with symbolic sizes. Otherwise
    it is compiled at its calls, specialized to the shapes, dtypes and scalars of each.
    """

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
        self._budget = _PackingBudget()
        self._general = functools.cache(self._compile_for_all_sizes)
        self._specific = functools.lru_cache(_MAX_VARIANTS)(
            lambda keys, numbers, _text: self._compile_for(keys, numbers)
        )

    def prepare(self) -> None:
        """Compiles the part ahead of its first call, if its types are complete."""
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
        bound_by_shapes = Sizes.of(_types.definable_by(tensors))
        variables = [var for var in self._variables if var not in bound_by_shapes]
        for var in variables:
            if _is_size(var):
                graph.input("size", [0, sizes[var]], "int8")
            else:
                sizes[var] = graph.input("scalar", [], var.dtype)()
        return self._compile(graph, sizes, values, _Variant(None, {}, fed, variables, weights))  # type: ignore[arg-type]

    def _compile_for(self, leaf_keys: tuple[Any, ...], numbers: tuple[Any, ...]) -> _Variant:
        graph = Graph("int64")
        values: list[Any] = []
        fed = []
        for d, (ty, value) in enumerate(zip(self._leaves, leaf_keys, strict=True)):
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
        """Translates the bindings, compiles them, and fills in the rest of `variant`.

        A leaf that is None is a shape or a scalar whose value is stated by its type.
        """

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
        variant.code = self._code.of_graph(kernels.unwrap_inlined(function))
        return variant

    def _model(self, variant: _Variant, leaves: list[Any], device: runtime.Device) -> Model | None:
        """The variant's model on `device`, which is loaded again whenever a weight has changed.

        Gives None if the weights should be read unpacked: for this call if one of them is not
        contiguous, and from then on if they change too often for packing to pay.
        """
        weights = {name: leaves[d] for name, d in variant.weights.items()}
        if not all(x.is_contiguous() for x in weights.values()):
            return None
        hashes = _content_hashes(weights.values())
        packed_hashes, model = variant.models.get(device, (None, None))
        if model is not None and packed_hashes == hashes:
            return model
        if weights and not self._budget.try_spend():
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
        self._budget.calls += 1
        is_general = self._is_complete and all(
            0 <= n <= LARGEST
            for var, n in zip(self._variables, numbers, strict=True)
            if _is_size(var)
        )
        if is_general:
            variant = self._general(bool(self._weights))
        else:
            keys = tuple(map(_specialization_key, leaves))
            # The text tells apart what compares as equal, such as 0.0 and -0.0.
            variant = self._specific(keys, numbers, repr((keys, numbers)))
        model = self._model(variant, leaves, device)
        if model is None:
            variant = self._general(False)  # This variant takes the weights as plain inputs.
            model = self._model(variant, leaves, device)
        args = [
            leaves[d]
            if isinstance(self._leaves[d], TensorType)
            else _scalar_tensor(leaves[d], self._leaves[d].dtype, device)
            for d in variant.fed
        ]
        args += [_variable_as_tensor(var, sizes[var], device) for var in variant.variables]
        results = iter(model._invoke(*args))  # type: ignore[union-attr]

        def result(ty: Type) -> Any:
            return next(results).numpy().item() if isinstance(ty, PrimType) else next(results)

        for var in self.outputs:
            values[var] = nested(var.ty, result)


def leaves_of(value: Any, ty: Type) -> list[Any]:
    """Flattens a value's tuples. A shape is a Python tuple too, so the type says what to unpack."""
    if not isinstance(ty, TupleType):
        return [value]
    pairs = zip(value, ty.fields, strict=True)
    return [leaf for item, item_ty in pairs for leaf in leaves_of(item, item_ty)]


def _can_pack(ty: Type) -> bool:
    """Whether the type is a tensor of rank 1 or more, with constant extents that are not zero."""
    extents = ty.extents if isinstance(ty, TensorType) else None
    return bool(extents) and all(isinstance(n, tirx.IntImm) and n.value for n in extents or ())


def _takes_its_shape_from_data(value: Call) -> bool:
    return is_call_of(value, "unique", "nonzero", "dynamic_strided_slice")
