"""Lowers loops over tiles to GEMM and ALU instructions, which take in the loops that are affine.

for i: for k: gemm_step(acc[i], inp[k], wgt[i, k])   ->   vta.gemm(tiles, loops i and k)
for i: for j in 16: B[i, j] = max(A[i, j], 0)        ->   vta.alu(MAX, 0, tiles, loop i)
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from tenloom import tirx
from tenloom.vta._memories import Placement
from tenloom.vta._nests import Nest, at, is_zero, position, refuse, step_of
from tenloom.vta.environment import GEMM_RESET, GEMM_STEP, SKIP
from tenloom.vta.environment import Environment as Env

_MIN, _MAX, _ADD, _SHIFT_RIGHT = range(4)
_OPERATIONS = {
    tirx.Min: _MIN,
    tirx.Max: _MAX,
    tirx.Add: _ADD,
    tirx.Sub: _ADD,
    tirx.ShiftRight: _SHIFT_RIGHT,
    tirx.ShiftLeft: _SHIFT_RIGHT,
}
# An instruction addresses three tiles, of which those that it does not use are zero.
_OPERANDS_PER_INSTRUCTION = 3
# The positions of an ALU operation's tiles.
_RESULT, _FIRST, _SECOND = range(3)


class _Loop(NamedTuple):
    """A loop inside an instruction."""

    extent: Any
    steps: list[Any]  # For each operand, the tiles by which an iteration advances it.


def _take_loops(nest: Nest, tiles: list[Any]) -> tuple[list[Any], list[_Loop]]:
    """Removes from the nest the innermost loops that advance every tile by a constant step. Returns
    the tiles of the first iteration, and those loops, outermost first."""
    loops: list[_Loop] = []
    while nest.loops:
        loop = nest.loops[-1]
        steps, bounds = [step_of(tile, loop) for tile in tiles], nest.bounds_of(nest.guards, loop)
        if (
            not bounds
            or not is_zero(bounds.first)
            or any(step is None or step < 0 for step in steps)
            or any(step_of(inner.extent, loop) != 0 for inner in loops)
        ):
            break
        loops.insert(0, _Loop(tirx.max(bounds.end, 0), steps))
        tiles, nest.guards = [at(tile, loop, 0) for tile in tiles], bounds.invariant
        nest.loops.pop()
    return tiles, loops


def _sweep(tiles: list[Any], loops: list[_Loop]) -> list[Any]:
    """Returns the driver's arguments: the first tiles, and then each loop's extent and steps."""
    unused = [0] * (_OPERANDS_PER_INSTRUCTION - len(tiles))
    arguments = [*tiles, *unused]
    for loop in loops:
        arguments += [loop.extent, *loop.steps, *unused]
    return arguments


def lower_gemm(code: tirx.Stmt, placement: Placement) -> Any:
    """Returns the GEMM instruction for loops around a call of the intrinsic, and otherwise None."""
    nest = Nest.of(code)
    # Tensorizing asserts that each tile is compact. The check of the shapes below replaces that.
    statements = nest.body.seq if isinstance(nest.body, tirx.SeqStmt) else [nest.body]
    if not statements:
        return None
    *checks, last = statements
    is_call = isinstance(last, tirx.Evaluate) and all(
        isinstance(s, tirx.AssertStmt) for s in checks
    )
    call: Any = getattr(last, "value", None) if is_call else None
    if not isinstance(call, tirx.Call) or call.op != "call_packed":
        return None
    name, *pointers = list[Any](call.args)
    if name.value in (SKIP + GEMM_STEP, SKIP + GEMM_RESET):
        return tirx.SeqStmt([])
    if name.value not in (GEMM_STEP, GEMM_RESET):
        return None
    for pointer in pointers:
        if not is_zero(pointer.buffer.shape[-1] - Env.BLOCK_IN):
            refuse(repr(pointer.buffer.name), f"its last axis must be one tile's {Env.BLOCK_IN}")
    tiles = [
        placement.tile(p.buffer, position(p.buffer, p.origin) + p.offset, scope)
        for p, scope in zip(pointers, (Env.acc_scope, Env.inp_scope, Env.wgt_scope), strict=False)
    ]
    sweep = _sweep(*_take_loops(nest, tiles))
    return nest.around(tirx.call_packed("vta.gemm", name.value == GEMM_RESET, *sweep))


def lower_alu(
    code: tirx.Stmt, placement: Placement, is_last_use: Callable[[tirx.Buffer], bool]
) -> Any:
    nest = Nest.of(code)
    write = nest.body
    if not isinstance(write, tirx.BufferStore) or type(write.value) not in _OPERATIONS:
        refuse("alu", "the loops must hold one min, max, sum or shift")
    subject, value = f"the operation for {write.buffer.name!r}", write.value
    first, second = value.a, value.b  # type: ignore[attr-defined]
    if isinstance(first, tirx.IntImm) and isinstance(value, tirx.Min | tirx.Max | tirx.Add):
        first, second = second, first
    # The ALU subtracts by adding a negated constant, and shifts left by a negative amount.
    is_negated = isinstance(value, tirx.Sub | tirx.ShiftLeft)
    has_immediate = isinstance(second, tirx.IntImm)
    accesses = [write, first, *([] if has_immediate else [second])]
    if not all(isinstance(x, tirx.BufferLoad) for x in accesses[1:]) or (
        is_negated and not has_immediate
    ):
        refuse(subject, "it must take an accumulator, and a constant or another accumulator")
    starts = nest.take_tile(
        subject, Env.BLOCK_OUT, [position(x.buffer, x.indices) for x in accesses]
    )
    # The ALU overwrites its first operand. So the result shares that operand's tiles if nothing
    # reads them again, and otherwise the operand is first copied to the result's.
    is_in_place = (
        is_zero(starts[_RESULT] - starts[_FIRST])
        and list(first.buffer.shape) == list(write.buffer.shape)
        and first.buffer.scope() == Env.acc_scope
        and is_last_use(first.buffer)
    )
    if is_in_place:
        placement.share(write.buffer, first.buffer)
    tiles, loops = _take_loops(
        nest,
        [
            placement.tile(x.buffer, start, Env.acc_scope)
            for x, start in zip(accesses, starts, strict=True)
        ],
    )

    def sweep_over(*operands: int) -> list[Any]:
        return _sweep(
            [tiles[i] for i in operands],
            [_Loop(loop.extent, [loop.steps[i] for i in operands]) for loop in loops],
        )

    if has_immediate:
        immediate = -second.value if is_negated else second.value
        operands = sweep_over(_RESULT)
    else:
        immediate, operands = 0, sweep_over(_RESULT, _SECOND)
    calls = []
    if not is_in_place:
        # The copy clears the result with a GEMM reset, and then adds the operand to it.
        calls.append(tirx.call_packed("vta.gemm", True, *sweep_over(_RESULT)))
        calls.append(tirx.call_packed("vta.alu", _ADD, False, 0, *sweep_over(_RESULT, _FIRST)))
    opcode = _OPERATIONS[type(value)]
    calls.append(tirx.call_packed("vta.alu", opcode, has_immediate, immediate, *operands))
    return tirx.SeqStmt([nest.around(call) for call in calls])
