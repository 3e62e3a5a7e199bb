from __future__ import annotations

from tenloom import _core, error
from tenloom.ir import IRModule
from tenloom.runtime import Executable
from tenloom.target import Target, TargetLike
from tenloom.tirx import PrimFunc


def compile(
    mod: PrimFunc | IRModule,
    target: TargetLike | None = None,
    *,
    schedule: bool = True,
    relax_pipeline: str | None = "default",
    tir_pipeline: str | None = "default",
) -> Executable:
    """Compiles a function to native code.

    The result is called with the function's parameters in order, outputs included. It takes
    PyTorch, NumPy and Tenloom tensors, and anything else with `__dlpack__`, without a copy.

    Args:
        mod: What `te.create_prim_func` gives, or an IRModule of several.
        target: By default that of the enclosing `with Target(...)`, or else this CPU.
        schedule: False compiles the loops as they are written.
        relax_pipeline: Accepted from TVM programs. Tenloom has one pipeline.
        tir_pipeline: Likewise.
    """
    if not isinstance(mod, PrimFunc | IRModule):
        raise error.ValueError(
            f"compile: expected a PrimFunc, such as te.create_prim_func gives, or an IRModule, "
            f"got {type(mod).__name__}"
        )
    for pipeline in (relax_pipeline, tir_pipeline):
        if pipeline not in ("default", None):
            raise error.ValueError(f"compile: expected the pipeline 'default', got {pipeline!r}")
    chosen = Target(target) if target is not None else Target.current() or Target("llvm")
    functions = [f for _, f in mod.functions_items()] if isinstance(mod, IRModule) else [mod]
    return _core.compile(functions, chosen._cpu(), bool(schedule), b"")
