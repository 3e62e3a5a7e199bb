"""What Apache TVM has and Tenloom lacks, each with what to use instead."""

from __future__ import annotations

from types import ModuleType
from typing import Any, NoReturn

from tenloom import error

_PATTERNS = "there is no pattern language: rewrite calls with a PyExprMutator"
_BYTECODE = "there is no bytecode: relax.build compiles the functions themselves"
_ONE_DEVICE = "a program runs on one device"
_TUNING = "schedules are automatic, and tenloom.tune refines them"
_NVCC = "the target 'cuda' compiles through NVRTC, and inspect_source gives its PTX"
_LOCAL = "there are no remote sessions: use rpc.LocalSession, or copy an exported library"

# These modules can be imported, but using anything in them raises with this advice.
MODULES = {
    "tenloom.relay": "use Relax, or state the operators with te or topi",
    "tenloom.relax.dpl": _PATTERNS,
    "tenloom.relax.backend": "nothing is offloaded: call a library with call_dps_packed",
    "tenloom.relax.distributed": _ONE_DEVICE,
    "tenloom.relax.op.ccl": _ONE_DEVICE,
    "tenloom.relax.op.vm": _BYTECODE,
    "tenloom.relax.op.memory": _BYTECODE,
    "tenloom.relax.op.vision": "use topi.non_max_suppression, through emit_te",
    "tenloom.relax.frontend.nn.llm": "use nn.KVCache, or tenloom.llm",
    **{
        f"tenloom.relax.frontend.{name}": "convert the model to ONNX"
        for name in ("tflite", "stablehlo")
    },
    "tenloom.script.ir_builder": "use relax.BlockBuilder, or script",
    "tenloom.autotvm": _TUNING,
    "tenloom.auto_scheduler": _TUNING,
    "tenloom.meta_schedule": _TUNING,
    "tenloom.s_tir.meta_schedule": _TUNING,
    "tenloom.te.hybrid": "write the loops in script, under T.prim_func",
    "tenloom.hybrid": "write the loops in script, under T.prim_func",
    **{
        f"tenloom.{package}.popen_pool": "use concurrent.futures"
        for package in ("contrib", "support")
    },
    "tenloom.contrib.rocm": "the target 'rocm' compiles through hipRTC, which needs no linker",
    "tenloom.contrib.nvcc": _NVCC,
    **{f"tenloom.contrib.{name}": "use contrib.cblas" for name in ("mkl", "mkldnn", "dnnl")},
    "tenloom.support.nvcc": _NVCC,
}

NAMES = {
    **{
        f"tenloom.te.{name}": f"use topi.{name}"
        for name in (
            "where",
            "maximum",
            "minimum",
            "mean",
            "clip",
            "matmul",
            "transpose",
            "reshape",
        )
    },
    **{f"tenloom.rpc.{name}": _LOCAL for name in ("connect", "connect_tracker", "Server")},
    **{f"tenloom.relax.{name}": _BYTECODE for name in ("ExecBuilder", "VMInstrumentReturnKind")},
    **{
        f"tenloom.relax.frontend.torch.{name}": 'use torch.compile(backend="tenloom")'
        for name in ("relax_dynamo", "dynamo_capture_subgraphs")
    },
    "tenloom.relax.DataflowBlockRewrite": _PATTERNS,
    "tenloom.relax.script.rewriter": _PATTERNS,
    "tenloom.relax.script.macro": "call a Python function that builds the expression",
    **{f"tenloom.relax.script.{name}": _BYTECODE for name in ("vm", "memory")},
    **{f"tenloom.relax.script.{name}": _ONE_DEVICE for name in ("ccl", "dist")},
    **{
        f"tenloom.relax.{module}.layout_transform": "use reshape and permute_dims"
        for module in ("op", "script")
    },
    **{
        f"tenloom.relax.transform.{name}": "nothing is offloaded, and fusion is automatic"
        for name in ("FuseOpsByPattern", "FusionPattern", "MergeCompositeFunctions", "RunCodegen")
    },
    "tenloom.relax.transform.ToMixedPrecision": "cast the operands, and give `out_dtype`",
    **{
        f"tenloom.relax.transform.{name}": "use LiftTransformParams, or BindParams"
        for name in ("LazyTransformParams", "LazyGetInput", "LazySetOutput")
    },
    **{
        f"tenloom.relax.frontend.nn.{name}": "register the function, and call it with nn.extern"
        for name in ("ExternModule", "ObjectModule", "SourceModule", "add_extern")
    },
    "tenloom.runtime.system_lib": "export a library, and link it or use load_module",
    **{
        f"tenloom.vta.{name}": "there is only the simulator"
        for name in ("reconfig_runtime", "program_fpga", "top")
    },
    **{
        f"tenloom.tirx.{name}": "use call_extern, with the pragma import_llvm"
        for name in ("call_llvm_intrin", "call_llvm_pure_intrin")
    },
    **{
        f"tenloom.target.codegen.{name}": "use call_extern, with the pragma import_llvm"
        for name in ("llvm_lookup_intrinsic_id", "llvm_get_intrinsic_name")
    },
}


class Absent(ModuleType):
    """Stands for something that is absent, and for all inside it, until that is called."""

    def __init__(self, name: str, advice: str) -> None:
        super().__init__(name, advice)
        self.__path__: list[str] = []

    def __getattr__(self, name: str) -> Absent:
        if name.startswith(("_", "pytest")):
            raise AttributeError(name)
        return Absent(f"{self.__name__}.{name}", str(self.__doc__))

    def __mro_entries__(self, bases: object) -> NoReturn:
        """Python calls this when a class derives from the object, which raises as a call does."""
        self()

    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise error.NotImplementedError(
            f"Tenloom lacks {self.__name__.replace('tenloom', 'tvm', 1)}: {self.__doc__}"
        )


def advice_for_module(name: str) -> str | None:
    while name and name not in MODULES:
        name = name.rpartition(".")[0]
    return MODULES.get(name)


POINTER = "If Apache TVM has it, Tenloom lacks it: see tvm.md in the manual for what to use"
