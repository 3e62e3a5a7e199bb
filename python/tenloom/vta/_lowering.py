"""The pass that turns a scheduled function into calls of the accelerator's driver.

for o:                                       vta.begin()
  pragma dma_copy: for i: a[i] = A[o, i]     for o:
  for i: gemm_step(c[i], a[i], w[i])    ->     vta.load(A, ...)
  pragma alu: for i: c[i] = c[i] >> 8          vta.gemm(...); vta.alu(...)
  pragma dma_copy: for i: C[o, i] = c[i]       vta.store(C, ...)
"""

from __future__ import annotations

import collections
from typing import Any

from tenloom import tirx
from tenloom.ir.transform import Sequential
from tenloom.tirx import transform
from tenloom.tirx.stmt_functor import ir_transform, nodes_in
from tenloom.vta._arithmetic import lower_alu, lower_gemm
from tenloom.vta._memories import MEMORIES, Placement
from tenloom.vta._nests import refuse
from tenloom.vta._transfers import lower_copy
from tenloom.vta.environment import SKIP
from tenloom.vta.environment import Environment as Env


class _Lowering:
    def __init__(self, function: tirx.PrimFunc) -> None:
        self._placement = Placement()
        self._reads = collections.Counter(
            read.buffer for read in nodes_in(function.body, tirx.BufferLoad)
        )
        self._host_loops: list[tirx.For] = []
        self._loops_at_allocation: dict[tirx.Buffer, tuple[tirx.For, ...]] = {}

    def _is_last_use(self, buffer: tirx.Buffer) -> bool:
        """Whether this is the buffer's only read, and no host loop repeats it."""
        allocated_in = self._loops_at_allocation.get(buffer)
        return self._reads[buffer] == 1 and allocated_in == tuple(self._host_loops)

    def statement(self, code: tirx.Stmt) -> Any:
        return ir_transform(code, self._replacement, None, ["For", "Allocate", "Evaluate"])

    def _replacement(self, code: Any) -> Any:
        if isinstance(code, tirx.Allocate):
            self._loops_at_allocation |= dict.fromkeys(code.buffers, tuple(self._host_loops))
            on_host = [buffer for buffer in code.buffers if buffer.scope() not in MEMORIES]
            return tirx.Allocate(on_host, self.statement(code.body))
        pragmas = code.annotations if isinstance(code, tirx.For) else {}
        if any(key.startswith(f"pragma_{SKIP}") for key in pragmas):
            return tirx.SeqStmt([])
        if f"pragma_{Env.dma_copy}" in pragmas:
            return lower_copy(code, self._placement)
        if f"pragma_{Env.alu}" in pragmas:
            return lower_alu(code, self._placement, self._is_last_use)
        lowered = lower_gemm(code, self._placement)
        if lowered is not None or not isinstance(code, tirx.For):
            return lowered
        self._host_loops.append(code)
        body = self.statement(code.body)
        self._host_loops.pop()
        if code.kind != tirx.ForKind.SERIAL and body.same_as(code.body):
            return code
        # There is one accelerator, whatever threads the schedule names.
        return tirx.For(code.loop_var, 0, code.extent, tirx.ForKind.SERIAL, body)


def _issue_instructions(function: tirx.PrimFunc) -> tirx.PrimFunc:
    body = _Lowering(function).statement(function.body)
    for access in nodes_in(body, tirx.BufferLoad | tirx.BufferStore):
        if access.buffer.scope() in MEMORIES:
            refuse(
                repr(access.buffer.name),
                "the host cannot reach the chip's memory: "
                "give its stages the pragma dma_copy or alu, or tensorize them",
            )
    return function.with_body(tirx.SeqStmt([tirx.Evaluate(tirx.call_packed("vta.begin")), body]))


lower_to_instructions = Sequential(
    [
        transform.CompactBufferAllocation(),
        transform.RemoveBlocks(),
        transform.Apply(_issue_instructions),
        transform.Simplify(),
    ],
    name="vta",
)
