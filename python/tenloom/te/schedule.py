"""The stage schedule: for each operation of a graph, its loops and where it is computed."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tenloom import _core, _spellings, error, tirx
from tenloom._spellings.absent import Absent
from tenloom.ir import Range
from tenloom.runtime import Array, Map
from tenloom.runtime._values import Opaque
from tenloom.te._intrinsic import TensorIntrin
from tenloom.te.tensor import Operation, Tensor
from tenloom.tirx import IterVar
from tenloom.tirx._attributes import llvm_text, to_node
from tenloom.tirx._operands import ExprLike, as_expr, as_list, as_shape

__all__ = ["InferBound", "Schedule", "ScheduleOps", "Stage", "create_schedule"]


def _operation(value: Any) -> Operation:
    if not isinstance(value, Tensor | Stage | Operation):
        raise error.TypeError(f"expected a tensor or its op, got {value!r}")
    return value if isinstance(value, Operation) else value.op


def _operations(values: Any) -> list[Operation]:
    return [_operation(value) for value in as_list(values)]


def _axis(value: Any) -> IterVar:
    if not isinstance(value, IterVar):
        raise error.TypeError(
            f"expected an axis, such as op.axis[0] or a result of split, got {value!r}"
        )
    return value


def _one_or_all(tensors: list[Tensor]) -> Any:
    return tensors[0] if len(tensors) == 1 else Array(tensors)


def _pairs(
    ranges: Mapping[IterVar, Range],
) -> list[tuple[IterVar, tuple[tirx.PrimExpr, tirx.PrimExpr]]]:
    return [(axis, (values.min, values.extent)) for axis, values in ranges.items()]


def _ranges(
    pairs: Iterable[tuple[IterVar, tuple[tirx.PrimExpr, tirx.PrimExpr]]],
) -> Map[IterVar, Range]:
    return Map((axis, Range.from_min_extent(*pair)) for axis, pair in pairs)


class Stage(Opaque):
    """The loops of one operation. A step raises ScheduleError as soon as it is known to be illegal:
    at once, or else in `lower`."""

    def __init__(self, stages: _core.Stages, op: Operation) -> None:
        self._stages = stages
        self.origin_op = stages.key_of(op)

    @property
    def op(self) -> Any:
        """The current operation, which `cache_read`, `cache_write` and `rfactor` replace."""
        return self._stages.formula(self.origin_op)

    @property
    def leaf_iter_vars(self) -> Array[IterVar]:
        return Array(self._stages.leaves(self.origin_op))

    @property
    def scope(self) -> str:
        return self._stages.scope(self.origin_op)

    def split(
        self,
        parent: IterVar,
        factor: ExprLike | None = None,
        nparts: ExprLike | None = None,
        disable_predication: bool = False,
    ) -> tuple[IterVar, IterVar]:
        """Returns the outer and the inner loop. `factor` is the inner extent, or `nparts` the
        outer.

            for i in n: S(i)   ->   for o in ceil(n / f): for r in f: if o * f + r < n: S(o * f + r)
        """
        inner, outer = (None if n is None else as_shape(n)[0] for n in (factor, nparts))
        first, second = self._stages.split(self.origin_op, _axis(parent), inner, outer)
        return first, second

    def tile(
        self, x_parent: IterVar, y_parent: IterVar, x_factor: ExprLike, y_factor: ExprLike
    ) -> tuple[IterVar, IterVar, IterVar, IterVar]:
        """Splits two loops, and returns the four results in their new order.

        for x: for y: S   ->   for x_outer: for y_outer: for x_inner: for y_inner: S
        """
        # A dry run on a copy, so that a refused step leaves no split behind.
        Stage(self._stages.copy(), self.origin_op)._tile(x_parent, y_parent, x_factor, y_factor)
        return self._tile(x_parent, y_parent, x_factor, y_factor)

    def _tile(
        self, x: IterVar, y: IterVar, rows: ExprLike, columns: ExprLike
    ) -> tuple[IterVar, IterVar, IterVar, IterVar]:
        x_outer, x_inner = self.split(x, rows)
        y_outer, y_inner = self.split(y, columns)
        self.reorder(x_outer, y_outer, x_inner, y_inner)
        return x_outer, y_outer, x_inner, y_inner

    def fuse(self, *args: IterVar) -> IterVar:
        """Merges adjacent loops into one.

        for i in n: for j in m: S(i, j)   ->   for f in n * m: S(f // m, f % m)
        """
        return self._stages.fuse(self.origin_op, [_axis(axis) for axis in args])

    def reorder(self, *args: IterVar) -> None:
        """Puts the loops in this order, among the positions that they hold.

        for i: for j: for k: S   ->   for k: for j: for i: S      after reorder(k, i)
        """
        self._stages.reorder(self.origin_op, [_axis(axis) for axis in args])

    def parallel(self, var: IterVar) -> None:
        self._stages.set_mode(self.origin_op, _axis(var), "parallel")

    def vectorize(self, var: IterVar) -> None:
        self._stages.set_mode(self.origin_op, _axis(var), "vectorized")

    def unroll(self, var: IterVar) -> None:
        self._stages.set_mode(self.origin_op, _axis(var), "unroll")

    def bind(self, ivar: IterVar, thread_ivar: IterVar) -> None:
        """Binds a loop to a `thread_axis`. On a CPU, blocks run in parallel and threads
        serially."""
        self._stages.bind(self.origin_op, _axis(ivar), _axis(thread_ivar))

    def compute_at(self, parent: Stage, scope: IterVar) -> None:
        """Moves the stage into a consumer's loop, to compute just what each iteration needs.

        for i: B[i] = v(i)                      for at:
        for at: for j: S(B[at * 4 + j])   ->      for a in 4: B[at * 4 + a] = v(at * 4 + a)
                                                  for j: S(B[at * 4 + j])
        """
        self._stages.compute_at(self.origin_op, _operation(parent), _axis(scope))

    def compute_inline(self) -> None:
        """Substitutes the stage's formula wherever it is read.

        for i: B[i] = v(i)
        for j: C[j] = g(B[e(j)])   ->   for j: C[j] = g(v(e(j)))
        """
        self._stages.compute_inline(self.origin_op)

    def compute_root(self) -> None:
        """Undoes `compute_at` and `compute_inline`."""
        self._stages.compute_root(self.origin_op)

    def set_scope(self, scope: str) -> None:
        self._stages.set_scope(self.origin_op, scope)

    def pragma(self, var: IterVar, pragma_type: str, pragma_value: Any = None) -> None:
        """Annotates a loop. "import_llvm" links LLVM IR, as text or a file, for `call_extern`."""
        if pragma_type == "import_llvm":
            pragma_value = llvm_text(pragma_value)
        self._stages.pragma(
            self.origin_op,
            _axis(var),
            pragma_type,
            to_node(1 if pragma_value is None else pragma_value),
        )

    def prefetch(self, tensor: Tensor, var: IterVar, offset: ExprLike) -> None:
        """Prefetches the part of `tensor` that the loop reads `offset` iterations later.

        for i: S(A[i, :])   ->   for i: prefetch(A[i + offset, :]); S(A[i, :])
        """
        self._stages.prefetch(self.origin_op, _axis(var), tensor, as_expr(offset))

    def tensorize(self, var: IterVar, tensor_intrin: TensorIntrin) -> None:
        """Replaces a loop and all inside it by an intrinsic that computes the same.

        for i: for j in 16: C[i, j] = A[i, j] + B[i, j]   ->   for i: add16(C[i], A[i], B[i])
        """
        if not isinstance(tensor_intrin, TensorIntrin):
            raise error.TypeError(
                f"tensorize: expected what decl_tensor_intrin gives, got {tensor_intrin!r}"
            )
        self._stages.tensorize(self.origin_op, _axis(var), tensor_intrin._intrinsic)

    def _tensorize_region(
        self, bounds: Mapping[IterVar, Range]
    ) -> tuple[Map[IterVar, Range], Map[Tensor, Array[Range]]]:
        """Returns the range of each axis, and the region of each input, that one execution of the
        tensorized loop covers."""
        axes, inputs = self._stages.tensorize_region(self.origin_op, _pairs(bounds))
        return _ranges(axes), Map(
            (t, Array(Range.from_min_extent(*pair) for pair in box)) for t, box in inputs
        )

    def _restate_body(
        self,
        axes: Mapping[IterVar, Range],
        inputs: Mapping[Tensor, Sequence[Range]],
        intrinsic: TensorIntrin,
    ) -> Array[tirx.PrimExpr]:
        """Returns the body within a region from `_tensorize_region`, in terms of the intrinsic's
        own inputs and axes."""
        boxes = [(tensor, [(r.min, r.extent) for r in box]) for tensor, box in inputs.items()]
        return Array(self._stages.restate_body(self.origin_op, _pairs(axes), boxes, intrinsic.op))

    def _hint(self, *args: Any, **kwargs: Any) -> None:
        """A hint about memory or a GPU's threads, which changes no result."""

    double_buffer = storage_align = set_store_predicate = env_threads = rolling_buffer = _hint
    transform_layout = Absent("Stage.transform_layout", "use that of s_tir.Schedule")

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Stage):
            return False
        return (self._stages, self.origin_op) == (other._stages, other.origin_op)

    def __hash__(self) -> int:
        return hash(self.origin_op)

    def __repr__(self) -> str:
        loops = ", ".join(axis.var.name for axis in self.leaf_iter_vars)
        return f"Stage({self.op.name}, loops=({loops}))"


class Schedule:
    """`s[tensor]` is a Stage. A schedule to which no step is applied is scheduled automatically."""

    create_group = Absent("Schedule.create_group", "call compute_at on each of the stages")

    def __init__(self, stages: _core.Stages) -> None:
        self._stages = stages

    def __getitem__(self, key: Tensor | Operation) -> Stage:
        return Stage(self._stages, _operation(key))

    @property
    def outputs(self) -> Array[Operation]:
        return Array(dict.fromkeys(tensor.op for tensor in self._stages.outputs()))

    @property
    def stages(self) -> Array[Stage]:
        """The stages in topological order, producers first."""
        return Array(self[op] for op in self._stages.order())

    @property
    def stage_map(self) -> Map[Operation, Stage]:
        return Map((stage.origin_op, stage) for stage in self.stages)

    def normalize(self) -> Schedule:
        """Returns a copy, in which the same tensors and axes name the stages and loops."""
        return Schedule(self._stages.copy())

    def cache_read(self, tensor: Tensor, scope: str, readers: Any) -> Tensor:
        """Adds a stage that copies `tensor`, and makes `readers` read the copy.

        for i: C[i] = g(A[i])   ->   for i: cache[i] = A[i]
                                     for i: C[i] = g(cache[i])
        """
        _operation(tensor)
        return self._stages.cache_read(tensor, scope, _operations(readers))

    def cache_write(self, tensor: Tensor | Sequence[Tensor], scope: str) -> Any:
        """Adds a stage that takes over the formula and its reduction. The old stage copies it.

        for i: for k: C[i] += v   ->   for i: for k: cache[i] += v
                                       for i: C[i] = cache[i]
        """
        ops = set(_operations(tensor))
        if len(ops) != 1:
            raise error.ScheduleError(
                "cache_write: the tensors are not one stage's: cache each stage by itself"
            )
        caches = self._stages.cache_write(ops.pop(), scope)
        return caches[tensor.value_index] if isinstance(tensor, Tensor) else Array(caches)

    def rfactor(self, tensor: Tensor, axis: IterVar, factor_axis: int = 0) -> Any:
        """Adds a stage of partial results, in which the reduction loop `axis` is a spatial one, at
        position `factor_axis`. The old stage combines them.

            for f: for k: C += v(f, k)   ->   for f: for k: R[f] += v(f, k)
                                              for f: C += R[f]
        """
        return _one_or_all(self._stages.rfactor(_operation(tensor), _axis(axis), factor_axis))


def create_schedule(ops: Operation | Sequence[Operation]) -> Schedule:
    """A schedule of these operations and of all that they depend on."""
    return Schedule(_core.Stages(_operations(ops)))


def InferBound(sch: Schedule) -> Map[IterVar, Range]:
    """The range of each axis, split and fused ones included."""
    return _ranges(sch._stages.infer_bounds())


def ScheduleOps(sch: Schedule, dom_map: Any = None, keep_trivial_loops: bool = False) -> tirx.Stmt:
    """The loops that the schedule makes."""
    return sch._stages.lower(sch._stages.natural_parameters(), "main").body


def __getattr__(name: str) -> Any:
    return _spellings.old_name(__name__, name)
