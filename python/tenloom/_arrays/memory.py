"""What a trace's arrays hold, which of them are views of others, and which are constants.

`te` has only values. A tensor that the user holds stands for an array, and each write gives that
array a new *version*. A view has no versions of its own: it is read again from its root's.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from tenloom import _core, error, te
from tenloom.topi._shapes import Extent, equal_const_int, ravel_index, shape_of

Key = tuple[int, int]
# From a point of a view to the subscripts of its root.
IndexMap = Callable[[Sequence[Any]], list[Any]]
# From a point of the root to the conditions for the view to contain it, and its point in the view.
Inverse = Callable[[Sequence[Any]], tuple[list[Any], list[Any]]]

# The tags of the stages whose results NumPy and PyTorch lay out as their operands are.
_LAYOUT_PRESERVING_TAGS = ("elemwise", "broadcast", "comm_reduce", _core.shared_extreme_tag)
_MAY_BE_A_COPY = (
    "a write would reach an array that was reshaped from a transpose or a slice, which may be a "
    "view or a copy: call .copy() before reshaping it"
)


def key_of(tensor: te.Tensor) -> Key:
    return tensor.op._address, tensor.value_index


def tag_of(tensor: te.Tensor) -> str:
    return tensor.op.tag if isinstance(tensor.op, te.ComputeOp) else ""


def float_ancestors(
    outputs: Iterable[te.Tensor], stops_at: Callable[[te.Tensor], bool]
) -> dict[Key, te.Tensor]:
    """The outputs and what they read by way of floats alone, which is where a gradient can flow. A
    tensor that the search `stops_at` is included, and what it reads is not."""
    found: dict[Key, te.Tensor] = {}
    pending = list(outputs)
    while pending:
        tensor = pending.pop()
        if tensor.dtype._is_float and key_of(tensor) not in found:
            found[key_of(tensor)] = tensor
            if not stops_at(tensor):
                pending += tensor.op.input_tensors
    return found


@dataclass(frozen=True)
class View:
    """An array whose elements are those of `root`, by way of a map of subscripts."""

    root: te.Tensor
    shape: Sequence[Extent]
    index_map: IndexMap = list
    inverse: Inverse | None = lambda point: ([], list(point))
    is_writable: bool = True
    # The views that were reshaped on the way from the root. A reshape is a view only if its source
    # is in row-major order, and is otherwise a copy.
    reshaped: tuple[View, ...] = ()
    is_permuted: bool = False

    def read(self, name: str) -> te.Tensor:
        return te.compute(self.shape, lambda *i: self.root(*self.index_map(i)), name, "injective")  # type: ignore[no-any-return]

    @property
    def is_row_major(self) -> bool:
        """Whether the view is a contiguous run of its root, with row-major strides."""

        def offset(point: Sequence[Any]) -> Any:
            return ravel_index(self.index_map(point), shape_of(self.root))

        origin = [0] * len(self.shape)
        unit_steps = [
            [int(d == e) for e in range(len(origin))]
            for d, n in enumerate(self.shape)
            if not equal_const_int(n, 1)
        ]
        return self.inverse is not None and all(
            equal_const_int(offset(step) - offset(origin) - ravel_index(step, self.shape), 0)
            for step in unit_steps
        )


@dataclass
class Contents:
    """The state of all arrays, by the keys of their roots. A trial saves it and restores it."""

    versions: dict[Key, te.Tensor] = field(default_factory=dict)
    # These hold error messages: a frozen array cannot be written, and a lost one cannot be read.
    frozen: dict[Key, str] = field(default_factory=dict)
    lost: dict[Key, str] = field(default_factory=dict)

    def copy(self) -> Contents:
        return Contents(dict(self.versions), dict(self.frozen), dict(self.lost))


class Memory:
    """The arrays of one trace."""

    def __init__(self) -> None:
        self.contents = Contents()
        self.arguments: dict[Key, te.Tensor] = {}
        self.constants: dict[te.Tensor, Any] = {}  # The array behind each constant's placeholder.
        # By the `id` of each array from outside: that array, its bytes or its version counter when
        # it was captured, and its tensor.
        self.captured: dict[int, tuple[Any, Any, te.Tensor]] = {}
        self.known: dict[Key, Any] = {}  # The elements of some versions, as NumPy's arrays.
        self.selections: dict[Key, Any] = {}  # The `broadcasting.Selection` behind each gather.
        self.pieces: dict[Key, Any] = {}  # The small writes that led to a version.
        self.masks: dict[Key, te.Tensor] = {}  # A snapshot of each mask, by its version.
        self.positions: dict[Key, te.Tensor] = {}  # The flat indices at which each mask is true.
        # Whether an argument was read after another was written, which is wrong if they overlap.
        self.reads_after_writing = False
        self.created: set[Key] = set()  # What `np.zeros` and the like have made.
        # The arguments that must be contiguous, since a reshape of them has to be a view.
        self.must_be_compact: set[Key] = set()
        # Each tensor with the `clock` at its creation. Holding it keeps its address from being
        # reused.
        self._tensors: dict[Key, tuple[int, te.Tensor]] = {}
        # Each view with the version of its root that it first read.
        self._views: dict[Key, tuple[View, Key]] = {}
        self._rereads: dict[tuple[Key, Key], te.Tensor] = {}  # By the view and the root's version.
        self._bodies: list[tuple[str, int]] = []  # The name and the starting `clock` of each.

    @property
    def clock(self) -> int:
        """A logical time, which advances with each new tensor."""
        return len(self._tensors)

    def add(self, tensors: Iterable[te.Tensor]) -> None:
        for tensor in tensors:
            self._tensors.setdefault(key_of(tensor), (self.clock, tensor))

    def tensor_of(self, key: Key) -> te.Tensor:
        return self._tensors[key][1]

    def is_older(self, key: Key, clock: int) -> bool:
        return key not in self._tensors or self._tensors[key][0] < clock

    def existed_at(self, key: Key, clock: int) -> bool:
        """Unlike `is_older`, it is false for a tensor that the trace has not recorded."""
        return key in self.arguments or (key in self._tensors and self.is_older(key, clock))

    def add_view(self, view: View, name: str) -> te.Tensor:
        tensor = view.read(name)
        self._views[key_of(tensor)] = view, key_of(self.current(view.root))
        return tensor

    def is_view(self, tensor: te.Tensor) -> bool:
        return key_of(tensor) in self._views

    def is_shared(self, tensor: te.Tensor) -> bool:
        """Whether its elements are also those of another array, or the caller's."""
        return self.is_view(tensor) or key_of(tensor) in self.arguments

    def is_array(self, value: Any) -> bool:
        """Whether NumPy would have an array for the value, and not an immutable scalar, as a full
        reduction gives."""
        if not isinstance(value, te.Tensor):
            return False
        return value.ndim > 0 or self.is_shared(value) or key_of(value) in self.created

    def view_of(self, tensor: te.Tensor) -> View:
        known = self._views.get(key_of(tensor))
        return known[0] if known else View(tensor, shape_of(tensor))

    def root_of(self, tensor: te.Tensor) -> Key:
        known = self._views.get(key_of(tensor))
        return key_of(known[0].root if known else tensor)

    def current(self, tensor: te.Tensor) -> te.Tensor:
        """The version of the array that holds its present elements."""
        key, versions = key_of(tensor), self.contents.versions
        if key in self._views:
            view, first = self._views[key]
            if (latest := key_of(self.current(view.root))) == first:
                return tensor
            if (key, latest) not in self._rereads:
                self._require_shared(view)
                self._rereads[key, latest] = view.read(tensor.op.name)
            return self._rereads[key, latest]
        if key in self.contents.lost:
            raise error.NotImplementedError(self.contents.lost[key])
        if versions and key in self.arguments:
            self.reads_after_writing |= any(k != key and k in versions for k in self.arguments)
        return versions.get(key, tensor)

    def _require_shared(self, view: View) -> None:
        """Raises unless the caller's library would also make each reshape a view, and not a
        copy."""
        if not all(source.is_row_major for source in view.reshaped):
            raise error.NotImplementedError(_MAY_BE_A_COPY)
        if view.reshaped:
            self._require_row_major(view.root)

    def _require_row_major(self, root: te.Tensor) -> None:
        """Raises unless the caller's library would store `root` in row-major order.

        NumPy and PyTorch lay the result of a map or a reduction out as its operands are. So this
        follows those back to the arguments, whose layout is checked at each call.
        """
        pending, seen = [root], set()
        while pending:
            tensor = pending.pop()
            if (key := key_of(tensor)) in seen or key in self.created:
                continue
            seen.add(key)
            if tensor is not root and tensor.ndim < 2:
                continue
            if key in self.arguments:
                self.must_be_compact.add(key)
            elif key in self._views:
                if self._views[key][0].is_permuted:
                    raise error.NotImplementedError(_MAY_BE_A_COPY)
                pending.append(self._views[key][0].root)
            elif tensor.ndim > 1 and getattr(tensor.op, "tag", "") in _LAYOUT_PRESERVING_TAGS:
                pending += tensor.op.input_tensors

    @contextlib.contextmanager
    def body(self, name: str) -> Iterator[None]:
        """The scope in which a function is traced that `te` runs any number of times."""
        self._bodies.append((name, self.clock))
        try:
            yield
        finally:
            self._bodies.pop()

    def write(self, view: View, version: te.Tensor) -> None:
        """Makes `version` the new value of all of the view's root. It must be a tensor that the
        user does not hold, since that would stand for another array."""
        key = key_of(view.root)
        if not view.is_writable:
            raise error.ValueError("assignment destination is read-only")
        if key in self.contents.frozen:
            raise error.NotImplementedError(self.contents.frozen[key])
        # A write takes effect once, where it is traced, however often the body runs.
        if self._bodies:
            body_name, body_start = self._bodies[-1]
            if self.is_older(key, body_start):
                raise error.ValueError(
                    f"the body of {body_name!r} cannot change {view.root.name!r}, which "
                    "comes from outside it: return the new value instead"
                )
        self._require_shared(view)
        self._tensors.setdefault(key, (-1, view.root))
        self.add([version])
        self.contents.versions[key] = version
