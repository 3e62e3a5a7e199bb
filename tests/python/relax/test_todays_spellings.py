"""The imports and options with which today's programs of TVM begin."""

import torch
import tvm
from tvm.relax import BasePyModule
from tvm.script.parser import ir as I
from tvm.script.parser import relax as R


def test_a_module_for_s_tir_with_a_pyfunc_that_has_no_self():
    @I.ir_module(s_tir=True)
    class Module(BasePyModule):
        @I.pyfunc
        def halved(x):
            return x / 2

        @R.function
        def squared(x: R.Tensor((2,), "float32")):
            return R.multiply(x, x)

    module = Module(tvm.cpu())
    assert module.call_py_func("halved", [module.squared(torch.tensor([2.0, 4]))]).tolist() == [
        2,
        8,
    ]
