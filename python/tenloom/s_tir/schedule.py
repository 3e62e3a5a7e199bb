"""The primitives of the block schedule, which resolve handles and call `src/schedule/`."""

from __future__ import annotations

import copy
import functools
import inspect
import math
import random
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar, cast

from tenloom import _core, _spellings, error, tirx
from tenloom._spellings.absent import Absent
from tenloom.ir import IRModule
from tenloom.s_tir._handles import LoopRV, SBlockRV
from tenloom.s_tir._index_map import IndexMap
from tenloom.s_tir._intrinsic import TensorIntrin
from tenloom.s_tir._trace import Instruction, Trace
from tenloom.tirx._attributes import llvm_text, to_node
from tenloom.tirx._operands import ExprLike, as_expr, as_index

__all__ = ["LoopRV", "SBlockRV", "Schedule", "Trace"]

Block: TypeAlias = SBlockRV | str
_Method = TypeVar("_Method", bound=Callable[..., Any])


def _traced(method: _Method) -> _Method:
    """Decorates a primitive: records each call in the trace, and names it in its errors."""
    signature = inspect.signature(method)

    @functools.wraps(method)
    def step(self: Schedule, *args: Any, **kwargs: Any) -> Any:
        arguments = dict(signature.bind(self, *args, **kwargs).arguments)
        del arguments["self"]
        # A step leaves here the values that the trace must record in place of its arguments, such
        # as the outcome of a sample.
        self._decisions = {}
        try:
            result = method(self, *args, **kwargs)
        except (error.ScheduleError, error.ValueError) as refusal:
            reason = str(refusal).removeprefix(f"{method.__name__}: ")
            raise error.ScheduleError(f"{method.__name__}: {reason}") from None
        variadic = arguments.pop("loops", ())
        self.trace.insts.append(
            Instruction(
                method.__name__,
                {**arguments, **self._decisions},
                variadic,
                copy.copy(result) if isinstance(result, list) else result,
            )
        )
        return result

    return cast(_Method, step)


@_spellings.with_old_members
class Schedule:
    """Rewrites a module in place. A step that might change a result raises ScheduleError, and
    changes nothing. A block's name may stand for the block.

    Args:
        mod: An IRModule, or a PrimFunc, which becomes "main".
        seed: For the sampling steps. The other options are TVM's, and have no effect.
    """

    reindex = Absent("Schedule.reindex", "use cache_read or cache_write, and transform_layout")
    reindex_cache_read = Absent(
        "Schedule.reindex_cache_read", "use cache_read and transform_layout"
    )
    reindex_cache_write = Absent(
        "Schedule.reindex_cache_write", "use cache_write and transform_layout"
    )
    read_at = Absent("Schedule.read_at", "use cache_read and compute_at")
    write_at = Absent("Schedule.write_at", "use cache_write and reverse_compute_at")
    pad_einsum = Absent("Schedule.pad_einsum", "use split, which guards the last tile")
    loop_partition = Absent("Schedule.loop_partition", "use split, which guards the last tile")
    decompose_padding = Absent("Schedule.decompose_padding", "leave the padding as one block")
    merge = Absent("Schedule.merge", "use compute_at or reverse_compute_at")
    rolling_buffer = Absent("Schedule.rolling_buffer", "use compute_at, which recomputes overlaps")

    def __init__(
        self,
        mod: tirx.PrimFunc | IRModule,
        *,
        seed: int | None = None,
        debug_mask: str | int = "none",
        error_render_level: str = "detail",
        enable_check: bool = True,
    ) -> None:
        if not isinstance(mod, tirx.PrimFunc | IRModule):
            raise error.TypeError(
                f"Schedule: expected a PrimFunc or an IRModule, got {type(mod).__name__}"
            )
        self._original = mod if isinstance(mod, IRModule) else IRModule({"main": mod})
        self._functions = {
            name: _core.Schedule(f) for name, f in self._original._prim_funcs().items()
        }
        self._working_on = next(iter(self._functions)) if len(self._functions) == 1 else None
        self._random = random.Random(seed)
        self._decisions: dict[str, Any] = {}
        self.trace = Trace()

    @property
    def mod(self) -> IRModule:
        module = self._original.clone()
        module.update({name: s.function() for name, s in self._functions.items()})
        return module

    def copy(self) -> Schedule:
        """Returns an independent copy. Handles of blocks and loops are valid in both schedules."""
        other = copy.copy(self)
        other._functions = {name: s.copy() for name, s in self._functions.items()}
        other._random = copy.copy(self._random)
        other.trace = Trace(list(self.trace.insts))
        return other

    def seed(self, seed: int) -> None:
        self._random.seed(seed)

    def show(self, *args: Any, **style: Any) -> None:
        self.mod.show()
        self.trace.show()

    def _function_name(self, name: str | None) -> str:
        chosen = name or self._working_on
        if chosen not in self._functions:
            raise error.ScheduleError(
                f"expected one of the functions {', '.join(self._functions)}, got "
                f"{chosen!r}: pass func_name, or call work_on"
            )
        return str(chosen)

    def _find(self, place: Any, *kinds: type) -> tuple[_core.Schedule, Any]:
        """Resolves a handle to the schedule of its function, and its block name or loop
        variable."""
        if isinstance(place, str) and SBlockRV in kinds:
            place = self._named(place, None)
        if not isinstance(place, kinds):
            wanted = " or ".join(
                "a loop from get_loops" if kind is LoopRV else "a block" for kind in kinds
            )
            raise error.TypeError(f"expected {wanted}, got {place!r}")
        handle = cast("LoopRV | SBlockRV", place)
        return self._functions[self._function_name(handle._function)], handle._place

    def _var(self, loop: LoopRV) -> Any:
        _, var = self._find(loop, LoopRV)
        return var

    def _named(self, name: str, func_name: str | None) -> SBlockRV:
        function = self._function_name(func_name)
        if _core.block_names(self._original[function]).count(name) > 1:
            raise error.ScheduleError(
                f"several blocks are named {name!r}: rename them, or use get_child_blocks"
            )
        if name != "root":
            self._functions[function].find(name)
        return SBlockRV(function, name)

    def _owner(self, place: Any) -> str:
        """Returns the name of the function that holds a block or a loop."""
        return self._function_name(None) if isinstance(place, str) else place._function

    def _blocks(self, near: Any, names: Sequence[str]) -> list[SBlockRV]:
        return [self._block(near, name) for name in names]

    def _loops(self, near: Any, variables: Sequence[tirx.Var]) -> list[LoopRV]:
        return [self._loop(near, var) for var in variables]

    def _block(self, near: Any, name: str) -> SBlockRV:
        return SBlockRV(self._owner(near), name)

    def _loop(self, near: Any, var: tirx.Var) -> LoopRV:
        return LoopRV(self._owner(near), var)

    def _buffer(self, block: Block, buffer: Any) -> tirx.Buffer:
        """Finds a buffer that the block accesses: by name, or as ("read", i) or ("write", i)."""
        s, name = self._find(block, SBlockRV)
        lists = {"read": s.inputs_of(name), "write": s.outputs_of(name)}
        if isinstance(buffer, tuple | list) and buffer[0] in lists:
            role, buffer = buffer
            candidates = lists[role]
        else:
            role, candidates = "use", lists["read"] + lists["write"]
        for position, candidate in enumerate(candidates):
            if buffer in (position, candidate.name) or candidate.same_as(buffer):
                return candidate
        raise error.ScheduleError(
            f"block {name!r} does not {role} a buffer {buffer!r}: "
            f"choose among {[b.name for b in candidates]}"
        )

    def get(self, rand_var: Any) -> Any:
        """The statement of a block or a loop, as it now stands. A sample is its own value."""
        if isinstance(rand_var, int):
            return rand_var
        s, place = self._find(rand_var, SBlockRV, LoopRV)
        return s.find(place)

    @_traced
    def work_on(self, func_name: str) -> None:
        """Chooses the function in which blocks are looked up by name."""
        self._working_on = self._function_name(func_name)

    @_traced
    def get_sblock(self, name: str, func_name: str | None = None) -> SBlockRV:
        """Finds a block by name. The name "root" stands for the whole function."""
        return self._named(name, func_name)

    @_traced
    def get_loops(self, block: Block) -> list[LoopRV]:
        """Returns the loops around the block, outermost first."""
        s, name = self._find(block, SBlockRV)
        return [] if name == "root" else self._loops(block, s.loops_around(name))

    @_traced
    def get_child_blocks(self, block_or_loop: Block | LoopRV) -> list[SBlockRV]:
        s, place = self._find(block_or_loop, SBlockRV, LoopRV)
        return self._blocks(block_or_loop, s.blocks_in(place))

    @_traced
    def get_output_blocks(self, scope_block: Block) -> list[SBlockRV]:
        """The child blocks that write a parameter."""
        s, place = self._find(scope_block, SBlockRV)
        params = set(s.function().params)
        return self._blocks(
            scope_block, [name for name in s.blocks_in(place) if params & set(s.outputs_of(name))]
        )

    @_traced
    def get_producers(self, block: Block) -> list[SBlockRV]:
        s, name = self._find(block, SBlockRV)
        return self._blocks(block, s.producers_of(name))

    @_traced
    def get_consumers(self, block: Block) -> list[SBlockRV]:
        s, name = self._find(block, SBlockRV)
        return self._blocks(block, s.consumers_of(name))

    @_traced
    def sample_categorical(
        self, candidates: Sequence[int], probs: Sequence[float], decision: int | None = None
    ) -> int:
        """One of the candidates: by default at random, or else the one at `decision`."""
        if decision is None:
            decision = self._random.choices(range(len(candidates)), probs)[0]
        self._decisions["decision"] = decision
        return candidates[decision]

    @_traced
    def sample_perfect_tile(
        self,
        loop: LoopRV,
        n: int,
        max_innermost_factor: int = 16,
        decision: Sequence[int] | None = None,
    ) -> list[Any]:
        """`n` factors for `split` whose product is the loop's extent: at random, or `decision`."""
        extent = getattr(self.get(loop).extent, "value", None)
        if not isinstance(extent, int) or extent < 1:
            return [None] + [1] * (n - 1)
        factors: list[int] = []
        for position in reversed(range(1, n)):
            small = [d for d in range(1, math.isqrt(extent) + 1) if extent % d == 0]
            divisors = sorted({*small, *(extent // d for d in small)})
            if position == n - 1 and max_innermost_factor > 0:
                divisors = [d for d in divisors if d <= max_innermost_factor]
            if decision is None:
                factor = self._random.choice(divisors)
            else:
                factor = math.gcd(decision[position], extent)
            factors.insert(0, factor)
            extent //= factor
        self._decisions["decision"] = [extent, *factors]
        return [extent, *factors]

    @_traced
    def split(
        self,
        loop: LoopRV,
        factors: Sequence[ExprLike | None],
        preserve_unit_iters: bool = True,
        disable_predication: bool = False,
    ) -> list[LoopRV]:
        """Returns one loop for each factor, outermost first. A factor of None is inferred.

        for i in n: S(i)   ->   for o in ceil(n / f): for r in f: if o * f + r < n: S(o * f + r)
        """
        s, var = self._find(loop, LoopRV)
        if not isinstance(factors, Sequence):
            raise error.TypeError(
                f"split: expected a list of factors, such as [None, 8], got {factors!r}"
            )
        extents = [None if factor is None else as_index(factor) for factor in factors]
        return self._loops(
            loop, s.split(var, extents, [f"{var.name}_{d}" for d in range(len(factors))])
        )

    @_traced
    def fuse(self, *loops: LoopRV, preserve_unit_iters: bool = True) -> LoopRV:
        """Merges directly nested loops into one.

        for i in n: for j in m: S(i, j)   ->   for f in n * m: S(f // m, f % m)
        """
        if not loops:
            raise error.ScheduleError("fuse: expected at least one loop")
        variables = [self._var(loop) for loop in loops]
        name = "_".join(var.name for var in variables) + "_fused"
        s, _ = self._find(loops[0], LoopRV)
        return self._loop(loops[0], s.fuse(variables, name))

    @_traced
    def reorder(self, *loops: LoopRV) -> None:
        """Puts the loops in this order, among the positions that they hold.

        for i: for j: for k: S   ->   for k: for j: for i: S      after reorder(k, i)
        """
        if loops:
            s, _ = self._find(loops[0], LoopRV)
            s.reorder([self._var(loop) for loop in loops])

    @_traced
    def add_unit_loop(self, block_or_loop: Block | LoopRV) -> LoopRV:
        """Wraps a block or a loop in a loop of one iteration.

        S   ->   for u in 1: S
        """
        s, place = self._find(block_or_loop, SBlockRV, LoopRV)
        return self._loop(block_or_loop, s.add_unit_loop(place))

    def _set_mode(self, loop: LoopRV, mode: str) -> None:
        s, var = self._find(loop, LoopRV)
        s.set_mode(var, mode)

    @_traced
    def parallel(self, loop: LoopRV) -> None:
        self._set_mode(loop, "parallel")

    @_traced
    def vectorize(self, loop: LoopRV) -> None:
        self._set_mode(loop, "vectorized")

    @_traced
    def unroll(self, loop: LoopRV) -> None:
        self._set_mode(loop, "unroll")

    @_traced
    def bind(self, loop: LoopRV, thread_axis: str) -> None:
        """Binds a loop to a thread axis, such as "blockIdx.x" or "vthread". On a CPU, blocks run in
        parallel and threads serially."""
        s, var = self._find(loop, LoopRV)
        s.bind(var, thread_axis)

    @_traced
    def annotate(self, block_or_loop: Block | LoopRV, ann_key: str, ann_val: Any) -> None:
        """The key "pragma_import_llvm" links LLVM IR, as text or a file, for `call_extern`."""
        s, place = self._find(block_or_loop, SBlockRV, LoopRV)
        s.annotate(
            place,
            ann_key,
            to_node(llvm_text(ann_val) if ann_key == "pragma_import_llvm" else ann_val),
        )

    @_traced
    def unannotate(self, block_or_loop: Block | LoopRV, ann_key: str) -> None:
        s, place = self._find(block_or_loop, SBlockRV, LoopRV)
        s.annotate(place, ann_key, None)

    @_traced
    def compute_at(
        self, block: Block, loop: LoopRV, preserve_unit_loops: bool = False, index: int = -1
    ) -> None:
        """Moves the block into a consumer's loop, to compute just what each iteration needs.

        for i: B[i] = v(i)                      for at:
        for at: for j: S(B[at * 4 + j])   ->      for a in 4: B[at * 4 + a] = v(at * 4 + a)
                                                  for j: S(B[at * 4 + j])
        """
        s, name = self._find(block, SBlockRV)
        s.compute_at(name, self._var(loop), bool(preserve_unit_loops))

    @_traced
    def reverse_compute_at(
        self, block: Block, loop: LoopRV, preserve_unit_loops: bool = False, index: int = -1
    ) -> None:
        """Moves the block into a producer's loop, to consume what each iteration produces.

        for at: for j: B[at * 4 + j] = v   ->   for at:
        for i: C[i] = g(B[i])                     for j: B[at * 4 + j] = v
                                                  for a in 4: C[at * 4 + a] = g(B[at * 4 + a])
        """
        s, name = self._find(block, SBlockRV)
        s.reverse_compute_at(name, self._var(loop), bool(preserve_unit_loops))

    @_traced
    def compute_inline(self, block: Block) -> None:
        """Substitutes the block's value wherever it is read.

        for i: B[i] = v(i)
        for j: C[j] = g(B[e(j)])   ->   for j: C[j] = g(v(e(j)))
        """
        s, name = self._find(block, SBlockRV)
        s.compute_inline(name)

    @_traced
    def reverse_compute_inline(self, block: Block) -> None:
        """Merges the block into its producer, of which it must be the only reader.

        for i: B[i] = v(i)
        for i: C[i] = g(B[i])   ->   for i: C[i] = g(v(i))
        """
        s, name = self._find(block, SBlockRV)
        s.reverse_compute_inline(name)

    @_traced
    def cache_read(
        self,
        block: Block,
        read_buffer_index: Any,
        storage_scope: str,
        consumer_blocks: Sequence[Block] | None = None,
    ) -> SBlockRV:
        """Returns a new block that copies an input. `consumer_blocks`, or by default this block,
        then read the copy.

            for i: C[i] = g(A[i])   ->   for i: cache[i] = A[i]
                                         for i: C[i] = g(cache[i])
        """
        buffer = self._buffer(block, ("read", read_buffer_index))
        readers = [self._find(reader, SBlockRV)[1] for reader in consumer_blocks or [block]]
        s, _ = self._find(block, SBlockRV)
        return self._block(block, s.cache_read(readers, buffer, storage_scope))

    @_traced
    def cache_write(
        self,
        block: Block,
        write_buffer_index: Any,
        storage_scope: str,
        consumer_blocks: Sequence[Block] | None = None,
    ) -> SBlockRV:
        """Makes the block write a new buffer, and returns the block that copies it back. All
        consumers read the original buffer.

            for i: for k: C[i] += v   ->   for i: for k: cache[i] += v
                                           for i: C[i] = cache[i]
        """
        s, name = self._find(block, SBlockRV)
        buffer = self._buffer(block, ("write", write_buffer_index))
        return self._block(block, s.cache_write(name, buffer, storage_scope))

    @_traced
    def set_scope(self, block: Block, buffer_index: Any, storage_scope: str) -> None:
        s, _ = self._find(block, SBlockRV)
        s.set_scope(self._buffer(block, ("write", buffer_index)), storage_scope)

    @_traced
    def storage_align(
        self, block: Block, buffer_index: int, axis: int, factor: int, offset: int
    ) -> None:
        """A hint for a GPU, which is kept as an annotation."""
        s, name = self._find(block, SBlockRV)
        s.annotate(name, "buffer_dim_align", to_node([[buffer_index, axis, factor, offset]]))

    @_traced
    def decompose_reduction(self, block: Block, loop: LoopRV) -> SBlockRV:
        """Moves the init into a new block before `loop`, and returns that block. The old block's
        name gets the suffix "_update".

            for at: for k: C[at] += v   ->   for at: C[at] = 0
                                             for at: for k: C[at] += v
        """
        s, name = self._find(block, SBlockRV)
        return self._block(block, s.decompose_reduction(name, self._var(loop)))

    @_traced
    def rfactor(self, loop: LoopRV, factor_axis: int) -> SBlockRV:
        """Returns a new block of partial results, in which the reduction loop is a spatial one, at
        position `factor_axis` of their buffer. The old block combines them.

            for f: for k: C += v(f, k)   ->   for f: for k: R[f] += v(f, k)
                                              for f: C += R[f]
        """
        s, var = self._find(loop, LoopRV)
        return self._block(loop, s.rfactor(var, factor_axis))

    def _index_map(self, index_map: Any, rank: int) -> IndexMap:
        mapping = (
            index_map if isinstance(index_map, IndexMap) else IndexMap.from_func(index_map, rank)
        )
        self._decisions["index_map"] = mapping
        return mapping

    @_traced
    def transform_layout(
        self,
        block: Block,
        buffer: Any,
        index_map: Any,
        pad_value: Any = None,
        *,
        assume_injective_transform: bool = False,
    ) -> None:
        """Moves each element of a buffer, in every block. A parameter changes its shape.

            B[i]   ->   B[i // 4, i % 4]      for the map `lambda i: (i // 4, i % 4)`

        Args:
            block: A block that accesses the buffer.
            buffer: The buffer's name, `("read", i)` or `("write", i)`.
            index_map: Maps an element's indices to its new ones.
            pad_value: Fills the padding that the map leaves in a parameter that is written.
            assume_injective_transform: Has no effect: the map is always checked.
        """
        moved = self._buffer(block, buffer)
        mapping = self._index_map(index_map, len(moved.shape))
        padding = None if pad_value is None else as_expr(tirx.const(pad_value, moved.dtype))
        s, _ = self._find(block, SBlockRV)
        s.transform_layout(moved, mapping.initial_indices, mapping.final_indices, padding)

    @_traced
    def transform_block_layout(self, block: Block, index_map: Any) -> None:
        """Replaces the block's axes by their image under the map, with one loop for each new axis.

        for i: for j: S(i, j)   ->   for a: for b: S(b, a)      for `lambda i, j: (j, i)`
        """
        s, name = self._find(block, SBlockRV)
        mapping = self._index_map(index_map, len(self.get(block).iter_vars))
        s.transform_block_layout(name, mapping.initial_indices, mapping.final_indices)

    @_traced
    def blockize(self, target: LoopRV, preserve_unit_iters: bool = True) -> SBlockRV:
        """Wraps a loop and all inside it in a new block.

        for i: for j: block B   ->   for i: block outer: for j: block B
        """
        s, var = self._find(target, LoopRV)
        return self._block(target, s.blockize(var))

    @_traced
    def tensorize(
        self, block_or_loop: Block | LoopRV, tensor_intrin: str, preserve_unit_iters: bool = True
    ) -> None:
        """Replaces a loop, or the loops in a block, by a registered intrinsic that computes the
        same.

            for i: for j in 16: C[i, j] = A[i, j] + B[i, j]   ->   for i: add16(C[i], A[i], B[i])
        """
        s, place = self._find(block_or_loop, SBlockRV, LoopRV)
        s.tensorize(place, cast(TensorIntrin, TensorIntrin.get(tensor_intrin))._intrinsic)


def __getattr__(name: str) -> Any:
    return _spellings.old_name(__name__, name)
