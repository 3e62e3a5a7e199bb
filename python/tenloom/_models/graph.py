"""The `te` graph that an importer builds, and its conversion to a function and a model."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from numpy.typing import NDArray

from tenloom import _core, error, te, tirx
from tenloom._compile import target_or_default
from tenloom._models.conditions import Conditions
from tenloom._models.model import Model, model_of
from tenloom.arith import Analyzer
from tenloom.ir import Range
from tenloom.runtime import DataType
from tenloom.runtime.params import _entries
from tenloom.target import TargetLike
from tenloom.te._held import hold
from tenloom.tirx._operands import as_expr, as_guard
from tenloom.tirx.stmt_functor import substitute
from tenloom.topi._shapes import Extent, get_const_tuple, unravel_index

# Is called with the number of kernels compiled so far, and their total.
Progress = Callable[[int, int], None]
Requirement = tuple[tirx.PrimExpr, str]

_LARGEST = 2**31 - 1
_ZERO_SIZE_MESSAGE = (
    "a size of 0 changes a branch or a shape of the model: compile it for that, in `shapes`"
)


class NotConstant(error.NotImplementedError):
    """A value that is needed at compile time, such as an axis, depends on an input's values."""

    def __init__(self, name: str) -> None:
        super().__init__(f"needs the values of the input {name!r}: give them in `constants`")
        self.name = name


def _sources(tensors: Iterable[te.Tensor]) -> list[te.Tensor]:
    """The tensors and all their transitive inputs, in a deterministic breadth-first order."""
    found = list(dict.fromkeys(tensors))
    seen = set(found)
    for tensor in found:
        fresh = [source for source in tensor.op.input_tensors if source not in seen]
        seen.update(fresh)
        found += fresh
    return found


def plain(value: Any) -> Any:
    """Converts a constant to a Python number, and leaves anything else as it is."""
    if not isinstance(value, tirx.IntImm | tirx.FloatImm):
        return value
    return bool(value.value) if value.dtype == "bool" else value.value


def is_from_elements(value: Any) -> bool:
    """Whether `value` uses a variable that `Graph.values` made for a tensor's element.

    Unlike a size, such a variable may be negative.
    """
    variables = _core.free_items(value) if isinstance(value, tirx.PrimExpr) else ()
    return any(v._field("source") is not None and not v._field("is_size") for v in variables)


def _checked(requirements: Sequence[Requirement]) -> Any:
    """A scalar stage that asserts the requirements when it runs, and whose value is True."""

    def body(_: Any, outs: Sequence[tirx.Buffer]) -> Any:
        checks = [
            _core.make("Assert", condition=as_guard(test), error="ValueError", message=message)
            for test, message in requirements
        ]
        return tirx.SeqStmt([*checks, tirx.BufferStore(outs[0], te.const(True), [])])

    if not requirements:
        return te.compute((), lambda: te.const(True), "checked")
    return te.extern([[]], [], body, "checked", "bool")


@contextlib.contextmanager
def _progress_bar() -> Iterator[Progress]:
    from tqdm import tqdm

    with tqdm(desc="Compiling", unit=" kernels", leave=False) as bar:

        def show(done: int, total: int) -> None:
            bar.total, bar.n = total, done
            bar.refresh()

        yield show


class Graph:
    """Collects a model's inputs, weights, state, symbolic sizes and run-time checks."""

    def __init__(self, size_dtype: str = "int32") -> None:
        self._size_dtype = size_dtype
        self.inputs: list[te.Tensor] = []
        # Inputs that are weights in training. They change between calls, but are packed like
        # weights.
        self.trained: list[te.Tensor] = []
        self.axis_orders: dict[int, Sequence[int]] = {}  # See `Conditions.axis_orders`.
        self.sizes: dict[str, tirx.Var] = {}
        self._often_one: list[str] = []
        self._weights: dict[te.Tensor, NDArray[Any] | None] = {}
        # Constants whose values are compiled into the code, so that `load_params` cannot change
        # them.
        self._fixed: dict[str, NDArray[Any]] = {}
        self._unused: list[str] = []  # The names of weights that nothing reads.
        self._analyzer = Analyzer()
        self._names: set[str] = set()
        self._requirements: list[Requirement] = []  # Checked once, at the start of a call.
        # A stack of checks that are made as the code runs: the model's own, and then those of each
        # branch or loop body that is being traced.
        self._checks: list[list[Requirement]] = [[]]
        self._states: dict[te.Tensor, NDArray[Any] | None] = {}  # Initial values. None means zeros.
        self._updates: dict[te.Tensor, te.Tensor] = {}  # The new values of states and inputs.
        self._elements: dict[tuple[te.Tensor, int], tirx.Var] = {}
        self._named_extents: list[tuple[tirx.PrimExpr, tirx.Var]] = []

    def size(self, name: str, hint: int = 0, is_often_one: bool = False) -> tirx.Var:
        """The symbolic size of this name, which is declared on first use.

        Schedules are planned for the value `hint`. With `is_often_one`, kernels get a second
        version for the value 1.
        """
        if is_often_one:
            self._often_one.append(name)
        if name not in self.sizes:
            self.sizes[name] = _core.with_fields(te.var(name, self._size_dtype), hint=hint)
            most = 2**31 - 1 if self._size_dtype == "int32" else 2**62
            self._analyzer.bind(self.sizes[name], Range(0, most))
            message = f"the size {name} must be at most {most}"
            self._requirements.append((self.sizes[name] <= most, message))
        return self.sizes[name]

    def tidied(self, tensor: te.Tensor) -> Any:
        """Simplifies a tensor's extents, assuming that no size is negative."""
        extents = list(map(self._tidy_extent, tensor.shape))
        is_same = all(map(_core.same, extents, tensor.shape))
        return tensor if is_same else te.compute(extents, tensor, tensor.op.name)

    def _tidy_extent(self, extent: tirx.PrimExpr) -> Any:
        if isinstance(extent, tirx.IntImm):
            return extent
        simple = self._analyzer.simplify(extent)
        return self.extent_from(simple) if is_from_elements(simple) else simple

    def extent_from(self, value: Any) -> Any:
        """A size variable for a data-dependent expression. Equal expressions share one variable."""
        formula = as_expr(value)
        for known, size in self._named_extents:
            if _core.same(known, formula):
                return size
        size = te.size_from(formula)
        self._analyzer.bind(size, Range(0, _LARGEST))
        self._named_extents.append((formula, size))
        return size

    def require(self, condition: Any, message: str) -> None:
        """Makes a call fail with `message` if it reaches this point and the condition is false."""
        test = as_expr(condition)
        is_precondition = len(self._checks) == 1 and not _core.depends_on_data(test)
        (self._requirements if is_precondition else self._checks[-1]).append((test, message))

    def region(self, trace: Callable[[], Sequence[te.Tensor]]) -> list[te.Tensor]:
        """Traces a branch or a loop body.

        Gives a bool tensor, whose stage makes the checks that the region requires, followed by the
        results of `trace`.
        """
        self._checks.append([])
        try:
            results = trace()
            return [_checked(self._checks[-1]), *results]
        finally:
            self._checks.pop()

    def state(self, name: str, initial: NDArray[Any]) -> te.Tensor:
        tensor = self.zero_state(name, initial.shape, initial.dtype.name)
        is_all_zeros = not initial.tobytes().strip(b"\0")
        self._states[tensor] = None if is_all_zeros else initial
        return tensor

    def zero_state(self, name: str, shape: Sequence[Extent], dtype: Any) -> te.Tensor:
        """Declares a state that starts as zeros, and takes memory only where it is written."""
        tensor = self._placeholder(name, shape, dtype)
        self._states[tensor] = None
        return tensor

    def update(self, target: te.Tensor, values: te.Tensor) -> None:
        """Makes each call store `values` into `target`, which is a state or an input."""
        self._updates[target] = values

    def input(self, name: str, shape: Sequence[Extent], dtype: Any) -> te.Tensor:
        self.inputs.append(self._placeholder(name, shape, dtype))
        return self.inputs[-1]

    def weight(self, name: str, shape: Sequence[int], dtype: Any) -> te.Tensor:
        """Declares a weight whose values are supplied later."""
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
        """Declares a name that `load_params` accepts and ignores."""
        self._unused.append(_unique(name, self._names))

    def values(self, tensor: te.Tensor, *, from_data: bool = True) -> list[Any]:
        """Evaluates a small tensor at compile time, to numbers or expressions of sizes.

        With `from_data`, an integer element that is known only at run time becomes a variable. The
        weights that are read become part of the code.
        """
        unknown: list[te.Tensor] = []
        used: dict[str, NDArray[Any]] = {}

        def known(source: te.Tensor, position: int) -> Any:
            values = self._weights.get(source)
            if values is None:
                unknown.append(source)
                return None
            used[source.name] = values
            return te.const(values.flat[position].item(), source.dtype)

        stand_in = self._element if from_data else lambda source, position: None
        # Most comparisons of sizes can be decided only by assuming that no size is zero. So the
        # tensor is evaluated with and without that assumption, and a call for which the two differ
        # is refused.
        if_positive = _core.elements_of(tensor, known, stand_in, 1)
        in_general = _core.elements_of(tensor, known, stand_in, 0) if self.sizes else if_positive
        if if_positive is None or in_general is None:
            if unknown and unknown[-1] in self.inputs:
                raise NotConstant(unknown[-1].name)
            raise error.NotImplementedError("a value that is not known until the call")
        self._fixed |= used
        for assumed, actual in zip(if_positive, in_general, strict=True):
            if not _core.same(assumed, actual):
                self.require(assumed == actual, _ZERO_SIZE_MESSAGE)
        return list(map(plain, if_positive))

    def fix_if_zeros(self, tensor: te.Tensor) -> bool:
        """Whether the tensor is a weight that is all zeros. If so, it becomes part of the code."""
        values = self._weights.get(tensor)
        if values is None or values.any():
            return False
        self._fixed[tensor.name] = values
        return True

    def ask_for_inputs_behind(self, shape: Sequence[Any]) -> None:
        """Raises NotConstant if `shape` depends on data and an input's elements have been used as
        sizes, since specializing to that input may make the shape constant."""
        if any(not isinstance(n, int) and _core.depends_on_data(n) for n in shape):
            for source, _ in self._elements:
                if source in self.inputs:
                    raise NotConstant(source.name)

    def _element(self, tensor: te.Tensor, position: int) -> Any:
        """The variable for an integer element that is known only at run time, or None if the tensor
        is not of integers."""
        if not tensor.dtype._is_integer:
            return None
        if (tensor, position) not in self._elements:
            value = tensor(*unravel_index(position, get_const_tuple(tensor.shape))).astype("int64")
            # Clamping loses nothing: a larger number, such as the end of a slice, already lies
            # beyond any extent.
            clamped = te.max(te.min(value, _LARGEST), -_LARGEST)
            self._elements[tensor, position] = _core.variable_from("value", clamped, False)
        return self._elements[tensor, position].astype(tensor.dtype)

    def function(
        self, outputs: Sequence[tuple[str, te.Tensor]]
    ) -> tuple[tirx.PrimFunc, list[te.Tensor]]:
        """Gives the PrimFunc that computes the named outputs, and the weights that it uses."""
        names: set[str] = set()
        results, held = [], {}
        for wanted, tensor in outputs:
            name = _unique(wanted, names)
            # The caller cannot allocate an output whose shape depends on data, so the runtime holds
            # it.
            if any(map(_core.depends_on_data, tensor.shape)):
                held[name] = str(tensor.dtype)
            results.append(
                hold(tensor, name) if name in held else te.compute(tensor.shape, tensor, name)
            )
        new_values = [
            te.compute(old.shape, new, f"new_{old.name}") for old, new in self._updates.items()
        ]
        checks = [_checked(self._checks[0])] if self._checks[0] else []
        weights = [x for x in _sources([*results, *new_values, *checks]) if x in self._weights]
        roles = {
            "input": self.inputs,
            "constant": weights,
            "state": self._states,
            "output": results,
        }
        params = [tensor for tensors in roles.values() for tensor in tensors]
        # Each new value starts as an extra output, and is then aliased to the tensor it updates.
        aliases = [(len(params) + d, params.index(old)) for d, old in enumerate(self._updates)]
        pure = _core.create_checked_func([*params, *new_values], "model", checks)
        function = self._with_requirements(_core.with_aliases(pure, aliases))
        param_roles = [role for role, tensors in roles.items() for _ in tensors]
        function = function.with_attr("tenloom.roles", param_roles)
        if trained := [x.name for x in self.trained if x not in self._updates]:
            function = function.with_attr("tenloom.trained", trained)
        if self._often_one:
            function = function.with_attr("tenloom.often_one", self._often_one)
        return function.with_attr("tenloom.held_outputs", held), weights

    def model(
        self,
        outputs: Sequence[tuple[str, te.Tensor]],
        target: TargetLike | None = None,
        progress: bool = False,
    ) -> Model:
        """Compiles the graph and loads its weights, which the graph then releases."""
        function, weights = self.function(outputs)
        chosen = target_or_default(target)
        with (
            _progress_bar()
            if progress
            else contextlib.nullcontext(lambda done, total: None) as show
        ):
            code = _core.compile_model(function, chosen._resolved(), show)
        # Otherwise the compiler's freed memory would add to the peak during packing.
        _core.trim_heap()
        unread = [weight.name for weight in self._weights.keys() - set(weights)]
        code.note_weights(_entries(self._fixed), sorted([*self._unused, *unread]))
        stored = {weight.name: self._weights[weight] for weight in weights}
        stored |= {x.name: initial for x, initial in self._states.items() if initial is not None}
        model = model_of(code, function, stored, chosen._device())
        written = [d for d, x in enumerate(self.inputs) if x in self._updates]
        model._conditions = Conditions(written, self.axis_orders)
        # Free the unpacked weights, and make malloc return their memory to the system.
        self._weights.clear()
        _core.trim_heap()
        return model

    def _with_requirements(self, function: tirx.PrimFunc) -> Any:
        # The function has its own index variables for the sizes, which are matched by name.
        buffers = list(function.buffer_map.values())[: len(self.inputs)]
        found: list[Any] = [
            v for buffer in buffers for n in buffer.shape for v in _core.free_items(n)
        ]
        by_name = {v.name: v for v in found}
        sizes = {
            size: by_name[name].astype(size.dtype)
            for name, size in self.sizes.items()
            if name in by_name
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
