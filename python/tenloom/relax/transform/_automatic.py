"""No-op stand-ins for TVM's passes whose work Tenloom's compiler always does, or never needs.

They return the module unchanged, so that a pipeline which names them still runs.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tenloom.ir.transform import Pass

_PREPARING_FOR_BYTECODE = """
    AllocateWorkspace CallTIRRewrite ComputePrimValue KillAfterLastUse LambdaLift LowerAllocTensor
    LowerRuntimeBuiltin NormalizeGlobalVar RealizeVDevice RewriteCUDAGraph RewriteDataflowReshape
    SpecializePrimFuncBasedOnCallSite StaticPlanBlockMemory VMBuiltinLower VMShapeLower
"""
_ONLY_FOR_SPEED = """
    AdjustMatmulOrder AttachAttrLayoutFreeBuffers CombineParallelMatmul ConvertLayout
    DataflowUseInplaceCalls ExpandMatmulOfSum ExpandTupleArguments FastMathTransform
    FoldBatchnormToConv2D FuseTransposeMatmul OptimizeLayoutTransform RemoveRedundantReshape
    RemoveUnusedOutputs RemoveUnusedParameters ReorderPermuteDimsAfterConcat
    ReorderTakeAfterMatmul SplitLayoutRewritePreproc TopologicalSort
"""
_TUNING = "MetaScheduleApplyDatabase MetaScheduleTuneIRMod MetaScheduleTuneTIR"


def left_to_the_compiler(name: str) -> Callable[..., Pass]:
    def make(*args: Any, **kwargs: Any) -> Pass:
        """It has no effect: the compiler decides this by itself."""
        return Pass(lambda module, context: module.clone(), name)

    make.__name__ = make.__qualname__ = name
    return make


PASSES = {
    name: left_to_the_compiler(name)
    for name in f"{_PREPARING_FOR_BYTECODE} {_ONLY_FOR_SPEED} {_TUNING}".split()
}
