"""The ways to run an exported program through Relax. Run as a script, it is a worker for them.

`tvm` is Tenloom, or Apache TVM in an environment that has it.
"""

import contextlib
import functools
import sys
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

CONSTANTS, INPUTS, BOUND = WAYS = ("weights as constants", "weights as inputs", "weights bound")


def _prepared(file: str, way: str) -> tuple[Callable[[], Any], Callable[[], Any]]:
    import torch
    import tvm
    from tvm import relax
    from tvm.relax.frontend.torch import from_exported_program

    program = torch.export.load(file)
    inputs = [tvm.runtime.tensor(x.numpy()) for x in program.example_inputs[0]]
    with contextlib.redirect_stdout(sys.stderr):
        module = from_exported_program(program, keep_params_as_input=way != CONSTANTS)
        if way != CONSTANTS:
            module, weights = relax.frontend.detach_params(module)
        if way == INPUTS:
            inputs += weights["main"]
        if way == BOUND:
            values = dict(zip(module["main"].params[len(inputs) :], weights["main"], strict=True))
            module = relax.transform.BindParams("main", values)(module)
        main = relax.VirtualMachine(tvm.compile(module, "llvm"), tvm.cpu())["main"]
    call = functools.partial(main, *inputs)
    return call, lambda: call()[0].numpy()


if __name__ == "__main__":
    from worker import serve

    sides = {way: functools.partial(_prepared, sys.argv[1], way) for way in WAYS}
    serve([SimpleNamespace(name=sys.argv[1], sides=sides)])
