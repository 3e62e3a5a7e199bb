"""Loops over tiles, as GEMM and ALU instructions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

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


def _take_loops(nest: Nest, tiles: list[Any]) -> tuple[list[Any], list[list[Any]]]:
    """Takes from the nest the innermost loops that move the tiles evenly. Gives the first tiles,
    and for each loop its extent and its steps."""
    loops: list[list[Any]] = []
    while nest.loops:
        loop = nest.loops[-1]
        steps, bounds = [step_of(tile, loop) for tile in tiles], nest.take_bounds(nest.guards, loop)
        if (
            not bounds
            or not is_zero(bounds[0])
            or any(step is None or step < 0 for step in steps)
            or any(step_of(inner[0], loop) != 0 for inner in loops)
        ):
            break
        loops.insert(0, [tirx.max(bounds[1], 0), *steps])
        tiles, nest.guards = [at(tile, loop, 0) for tile in tiles], bounds[2]
        nest.loops.pop()
    return tiles, loops


def _sweep(tiles: list[Any], loops: list[list[Any]]) -> list[Any]:
    spare = [0] * (3 - len(tiles))
    return [number for group in [tiles, *loops] for number in group + spare]


def lower_gemm(code: tirx.Stmt, placement: Placement) -> Any:
    """None unless the code is loops around a part of the intrinsic."""
    nest = Nest.of(code)
    # Tensorizing asserts that each tile is compact, which is checked here.
    *checks, last = nest.body.seq or [None] if isinstance(nest.body, tirx.SeqStmt) else [nest.body]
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
    is_negated, has_immediate = (
        isinstance(value, tirx.Sub | tirx.ShiftLeft),
        isinstance(second, tirx.IntImm),
    )
    accesses = [write, first, *([] if has_immediate else [second])]
    if not all(isinstance(x, tirx.BufferLoad) for x in accesses[1:]) or (
        is_negated and not has_immediate
    ):
        refuse(subject, "it must take an accumulator, and a constant or another accumulator")
    starts = nest.take_tile(
        subject, Env.BLOCK_OUT, [position(x.buffer, x.indices) for x in accesses]
    )
    # The ALU works in place.
    is_in_place = (
        is_zero(starts[0] - starts[1])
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

    def on(*operands: int) -> list[Any]:
        return _sweep(
            [tiles[i] for i in operands],
            [[loop[0], *(loop[1 + i] for i in operands)] for loop in loops],
        )

    immediate = (-second.value if is_negated else second.value) if has_immediate else 0
    copying = [
        tirx.call_packed("vta.gemm", True, *on(0)),
        tirx.call_packed("vta.alu", _ADD, False, 0, *on(0, 1)),
    ]
    operation = tirx.call_packed(
        "vta.alu",
        _OPERATIONS[type(value)],
        has_immediate,
        immediate,
        *(on(0) if has_immediate else on(0, 2)),
    )
    return tirx.SeqStmt(
        [nest.around(call) for call in [*([] if is_in_place else copying), operation]]
    )
