"""The machine's constants, and the names that schedules use."""

from __future__ import annotations

import functools
from typing import Any

from tenloom import te, tirx
from tenloom.target import Target

__all__ = ["Environment", "get_env"]

# The calls that the intrinsic leaves for the lowering pass, on pointers to tiles.
GEMM_STEP, GEMM_RESET = "vta.gemm_step", "vta.gemm_reset"
# With this prefix, one of those calls or a pragma lowers to no instruction.
SKIP = "skip_"


class Environment:
    TARGET = MODEL = "sim"
    LOG_BATCH, LOG_BLOCK_IN, LOG_BLOCK_OUT = 0, 4, 4
    BATCH = 1
    BLOCK_IN = BLOCK_OUT = 16
    INP_WIDTH = WGT_WIDTH = OUT_WIDTH = 8
    ACC_WIDTH = 32
    INP_BUFF_SIZE = OUT_BUFF_SIZE = UOP_BUFF_SIZE = 32 << 10
    WGT_BUFF_SIZE = 256 << 10
    ACC_BUFF_SIZE = 128 << 10
    INP_ELEM_BYTES = OUT_ELEM_BYTES = 16
    WGT_ELEM_BYTES = 256
    ACC_ELEM_BYTES = 64
    INP_ELEM_BITS, WGT_ELEM_BITS, ACC_ELEM_BITS, OUT_ELEM_BITS = 128, 2048, 512, 128
    inp_dtype = wgt_dtype = out_dtype = "int8"
    acc_dtype = "int32"

    inp_scope, wgt_scope, acc_scope = "local.inp_buffer", "local.wgt_buffer", "local.acc_buffer"
    dma_copy, alu = "dma_copy", "alu"
    target = Target("ext_dev -device=vta")
    target_host = "llvm"

    _prefix = ""

    @functools.cached_property
    def mock(self) -> Environment:
        """An environment whose pragmas and intrinsic emit no instructions, so that the other parts
        of a schedule can be measured alone."""
        mock = Environment()
        mock._prefix, mock.dma_copy, mock.alu = SKIP, SKIP + self.dma_copy, SKIP + self.alu
        return mock

    @functools.cached_property
    def gemm(self) -> te.TensorIntrin:
        """An input tile times a transposed tile of weights, added to an accumulator tile."""
        inp = te.placeholder((self.BATCH, self.BLOCK_IN), self.inp_dtype, "inp")
        wgt = te.placeholder((self.BLOCK_OUT, self.BLOCK_IN), self.wgt_dtype, "wgt")
        k = te.reduce_axis((0, self.BLOCK_IN), "k")
        acc = te.compute(
            (self.BATCH, self.BLOCK_OUT),
            lambda i, j: te.sum(
                inp[i, k].astype(self.acc_dtype) * wgt[j, k].astype(self.acc_dtype), axis=k
            ),
            "acc",
        )

        def parts(ins: list[tirx.Buffer], outs: list[tirx.Buffer]) -> tuple[Any, Any, Any]:
            step = tirx.call_packed(
                self._prefix + GEMM_STEP,
                outs[0].access_ptr("rw"),
                *(x.access_ptr("r") for x in ins),
            )
            return None, tirx.call_packed(self._prefix + GEMM_RESET, outs[0].access_ptr("w")), step

        return te.decl_tensor_intrin(acc.op, parts, "GEMM")


@functools.cache
def get_env() -> Environment:
    return Environment()
