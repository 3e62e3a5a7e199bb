"""What an importer builds: inputs, weights, and formulas of them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from numpy.typing import NDArray

from tenloom import _core, error, te, tirx
from tenloom._compile import target_or_default
from tenloom._models.model import Model, model_of
from tenloom.arith import Analyzer
from tenloom.ir import Range
from tenloom.runtime import DataType
from tenloom.runtime.params import _entries
from tenloom.target import TargetLike
from tenloom.tirx._operands import as_expr, as_guard
from tenloom.tirx.stmt_functor import substitute
from tenloom.topi._shapes import Extent

# Hears how many of how many kernels are compiled.
Progress = Callable[[int, int], None]

_EMPTY = "a size of 0 changes a branch or a shape of the model: compile it for that, in `shapes`"


class NotConstant(error.NotImplementedError):
    """A shape depends on the values of an input."""

    def __init__(self, name: str) -> None:
        super().__init__(f"needs the values of the input {name!r}: give them in `constants`")
        self.name = name


def _sources(tensors: Iterable[te.Tensor]) -> list[te.Tensor]:
    """All that they depend on, in an order that their structure decides."""
    found = list(dict.fromkeys(tensors))
    seen = set(found)
    for tensor in found:
        fresh = [source for source in tensor.op.input_tensors if source not in seen]
        seen.update(fresh)
        found += fresh
    return found


def _plain(value: Any) -> Any:
    if not isinstance(value, tirx.IntImm | tirx.FloatImm):
        return value
    return bool(value.value) if value.dtype == "bool" else value.value


@contextlib.contextmanager
def _bar() -> Iterator[Progress]:
    from tqdm import tqdm

    with tqdm(desc="Compiling", unit=" kernels", leave=False) as bar:

        def show(done: int, total: int) -> None:
            bar.total, bar.n = total, done
            bar.refresh()

        yield show


class Graph:
    def __init__(self, size_dtype: str = "int32") -> None:
        self._size_dtype = size_dtype
        self.inputs: list[te.Tensor] = []
        self.sizes: dict[str, tirx.Var] = {}
        self._weights: dict[te.Tensor, NDArray[Any] | None] = {}
        # Values that went into the code, and the names of weights that nothing reads.
        self._fixed: dict[str, NDArray[Any]] = {}
        self._unused: list[str] = []
        self._analyzer = Analyzer()
        self._names: set[str] = set()
        self._requirements: list[tuple[tirx.PrimExpr, str]] = []

    def size(self, name: str) -> tirx.Var:
        if name not in self.sizes:
            self.sizes[name] = te.var(name, self._size_dtype)
            most = 2**31 - 1 if self._size_dtype == "int32" else 2**62
            self._analyzer.bind(self.sizes[name], Range(0, most))
            self.require(self.sizes[name] <= most, f"the size {name} must be at most {most}")
        return self.sizes[name]

    def tidied(self, tensor: te.Tensor) -> Any:
        """With its extents as simple as they are when no size is negative."""
        extents = [self._analyzer.simplify(n) for n in tensor.shape] if self.sizes else tensor.shape
        is_same = all(map(_core.same, extents, tensor.shape))
        return tensor if is_same else te.compute(extents, tensor, tensor.op.name)

    def require(self, condition: Any, message: str) -> None:
        """A call whose sizes do not meet it is refused."""
        self._requirements.append((as_expr(condition), message))

    def input(self, name: str, shape: Sequence[Extent], dtype: Any) -> te.Tensor:
        self.inputs.append(self._placeholder(name, shape, dtype))
        return self.inputs[-1]

    def weight(self, name: str, shape: Sequence[int], dtype: Any) -> te.Tensor:
        """One whose values come later."""
        tensor = self._placeholder(name, shape, dtype)
        self._weights[tensor] = None
        return tensor

    def constant(self, name: str, values: NDArray[Any]) -> te.Tensor:
        """A scalar becomes part of the code, and anything else a weight."""
        if values.ndim == 0:
            self._fixed[_unique(name, self._names)] = values
            return te.compute((), lambda: te.const(values.item(), values.dtype.name), "scalar")  # type: ignore[no-any-return]
        tensor = self.weight(name, values.shape, values.dtype.name)
        self._weights[tensor] = values
        return tensor

    def unused_weight(self, name: str) -> None:
        """One that `load_params` may be given, to no effect."""
        self._unused.append(_unique(name, self._names))

    def values(self, tensor: te.Tensor) -> list[Any]:
        """The elements of a small tensor, as numbers or in terms of sizes."""

        def known(source: te.Tensor, position: int) -> Any:
            values = self._weights.get(source)
            if values is None:
                raise NotConstant(source.name)
            self._fixed[source.name] = values
            return te.const(values.flat[position].item(), source.dtype)

        # Most tests of sizes can be decided only if none is zero. A call for which that matters is
        # refused.
        usual = _core.elements_of(tensor, known, 1)
        exact = _core.elements_of(tensor, known, 0) if self.sizes else usual
        for assumed, actual in zip(usual, exact, strict=True):
            if not _core.same(assumed, actual):
                self.require(assumed == actual, _EMPTY)
        return list(map(_plain, usual))

    def compile(
        self,
        outputs: Sequence[tuple[str, te.Tensor]],
        target: TargetLike | None = None,
        progress: Progress | None = None,
    ) -> tuple[_core.ModelCode, list[te.Tensor]]:
        """Gives the code, and the weights that it uses."""
        names: set[str] = set()
        results = [te.compute(t.shape, t, _unique(name, names)) for name, t in outputs]
        weights = [tensor for tensor in _sources(results) if tensor in self._weights]
        function = _core.create_prim_func([*self.inputs, *weights, *results], "model")
        code = _core.compile_model(
            self._with_requirements(function),
            len(self.inputs),
            len(weights),
            target_or_default(target)._resolved(),
            progress or (lambda done, total: None),
        )
        return code, weights

    def model(
        self,
        outputs: Sequence[tuple[str, te.Tensor]],
        target: TargetLike | None = None,
        progress: bool = False,
    ) -> Model:
        with _bar() if progress else contextlib.nullcontext() as show:
            code, weights = self.compile(outputs, target, show)
        unread = [weight.name for weight in self._weights.keys() - set(weights)]
        code.note_weights(_entries(self._fixed), sorted([*self._unused, *unread]))
        model = model_of(code, {weight.name: self._weights[weight] for weight in weights})
        # The C library would keep the memory of the weights, and that of the compiler.
        self._weights.clear()
        _core.trim_heap()
        return model

    def _with_requirements(self, function: tirx.PrimFunc) -> Any:
        # The function has indices of its own for the sizes.
        buffers = list(function.buffer_map.values())[: len(self.inputs)]
        found: list[Any] = [
            v for buffer in buffers for n in buffer.shape for v in _core.free_items(n)
        ]
        own = {v.name: v for v in found}
        sizes = {
            size: own[name].astype(size.dtype) for name, size in self.sizes.items() if name in own
        }
        requirements = [
            _core.make(
                "Requirement",
                condition=as_guard(substitute(condition, sizes)),
                error="ValueError",
                message=message,
            )
            for condition, message in self._requirements
        ]
        return _core.with_fields(function, requirements=requirements)

    def _placeholder(self, name: str, shape: Sequence[Extent], dtype: Any) -> te.Tensor:
        return te.placeholder(shape, DataType(dtype), _unique(name, self._names))


def _unique(name: str, taken: set[str]) -> str:
    while name in taken:
        name += f"_{len(taken)}"
    taken.add(name)
    return name
