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
Place = Callable[[Sequence[Any]], list[Any]]
# From a point of the root to the conditions under which the view has it, and the view's point.
Inverse = Callable[[Sequence[Any]], tuple[list[Any], list[Any]]]

_KEEPING_ORDER = ("elemwise", "broadcast", "comm_reduce", _core.shared_extreme_tag)
_MAY_BE_A_COPY = (
    "a write would reach an array that was reshaped from a transpose or a slice, which may be a "
    "view or a copy: call .copy() before reshaping it"
)


def key_of(tensor: te.Tensor) -> Key:
    return tensor.op._address, tensor.value_index


@dataclass(frozen=True)
class View:
    root: te.Tensor
    shape: Sequence[Extent]
    place: Place = list
    inverse: Inverse | None = lambda point: ([], list(point))
    is_writable: bool = True
    # What was reshaped on the way here. That gives a view only of elements in row-major order.
    reshaped: tuple[View, ...] = ()
    is_permuted: bool = False

    def read(self, name: str) -> te.Tensor:
        return te.compute(self.shape, lambda *i: self.root(*self.place(i)), name, "injective")  # type: ignore[no-any-return]

    @property
    def is_row_major(self) -> bool:
        def offset(point: Sequence[Any]) -> Any:
            return ravel_index(self.place(point), shape_of(self.root))

        origin = [0] * len(self.shape)
        steps = [
            [int(d == e) for e in range(len(origin))]
            for d, n in enumerate(self.shape)
            if not equal_const_int(n, 1)
        ]
        return self.inverse is not None and all(
            equal_const_int(offset(step) - offset(origin) - ravel_index(step, self.shape), 0)
            for step in steps
        )


@dataclass
class Contents:
    """All that a write changes, by the keys of roots."""

    versions: dict[Key, te.Tensor] = field(default_factory=dict)
    # Why an array cannot be changed, and why one cannot even be read.
    frozen: dict[Key, str] = field(default_factory=dict)
    lost: dict[Key, str] = field(default_factory=dict)

    def copy(self) -> Contents:
        return Contents(dict(self.versions), dict(self.frozen), dict(self.lost))


class Memory:
    def __init__(self) -> None:
        self.contents = Contents()
        self.arguments: dict[Key, te.Tensor] = {}
        self.constants: dict[te.Tensor, Any] = {}  # Placeholders, and their arrays.
        self.captured: dict[int, tuple[Any, Any, te.Tensor]] = {}  # With a copy, by `id`.
        self.known: dict[Key, Any] = {}  # The elements of some versions, as NumPy's arrays.
        self.selections: dict[Key, Any] = {}  # See `selections.py`.
        self.pieces: dict[Key, Any] = {}  # The small writes that led to a version.
        self.masks: dict[Key, te.Tensor] = {}  # Copies that no write reaches, by version.
        self.positions: dict[Key, te.Tensor] = {}  # Where each mask holds.
        self.reads_after_writing = False  # Of one argument, after another was changed.
        self.created: set[Key] = set()  # What `np.zeros` and the like have made.
        self.must_be_compact: set[Key] = set()
        # In the order of their making. Holding them keeps their addresses taken.
        self._tensors: dict[Key, tuple[int, te.Tensor]] = {}
        self._views: dict[Key, tuple[View, Key]] = {}  # With the version that was first read.
        self._rereads: dict[tuple[Key, Key], te.Tensor] = {}
        self._bodies: list[tuple[str, int]] = []

    @property
    def clock(self) -> int:
        return len(self._tensors)

    def add(self, tensors: Iterable[te.Tensor]) -> None:
        for tensor in tensors:
            self._tensors.setdefault(key_of(tensor), (self.clock, tensor))

    def tensor_of(self, key: Key) -> te.Tensor:
        return self._tensors[key][1]

    def is_older(self, key: Key, clock: int) -> bool:
        return key not in self._tensors or self._tensors[key][0] < clock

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
        """Whether NumPy would have one for it. Its reductions give scalars, which never change."""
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
        """What the tensor holds now."""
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
        if not all(source.is_row_major for source in view.reshaped):
            raise error.NotImplementedError(_MAY_BE_A_COPY)
        if view.reshaped:
            self._require_row_major(view.root)

    def _require_row_major(self, root: te.Tensor) -> None:
        """NumPy and PyTorch lay the result of a map or a reduction out as its operands are."""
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
            elif tensor.ndim > 1 and getattr(tensor.op, "tag", "") in _KEEPING_ORDER:
                pending += tensor.op.input_tensors

    @contextlib.contextmanager
    def body(self, name: str) -> Iterator[None]:
        """For as long as a function is traced that `te` runs any number of times."""
        self._bodies.append((name, self.clock))
        try:
            yield
        finally:
            self._bodies.pop()

    def write(self, view: View, version: te.Tensor) -> None:
        """`version` is all of the root. No user may hold it."""
        key = key_of(view.root)
        if not view.is_writable:
            raise error.ValueError("assignment destination is read-only")
        if key in self.contents.frozen:
            raise error.NotImplementedError(self.contents.frozen[key])
        # A write takes effect once, where it is traced, however often the body runs.
        if self._bodies and self.is_older(key, self._bodies[-1][1]):
            raise error.ValueError(
                f"the body of {self._bodies[-1][0]!r} cannot change {view.root.name!r}, which "
                "comes from outside it: return the new value instead"
            )
        self._require_shared(view)
        self._tensors.setdefault(key, (-1, view.root))
        self.add([version])
        self.contents.versions[key] = version
