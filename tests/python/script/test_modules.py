import pytest
import torch
from helpers.support import assert_round_trips

import tenloom
from tenloom.relax import BasePyModule
from tenloom.script import ir as I
from tenloom.script import relax as R
from tenloom.script import tirx as T


@I.ir_module
class Kernels:
    I.module_attrs({"origin": "test"})

    @T.prim_func
    def one(A: T.Buffer(2)):
        A[0] = 1

    @T.prim_func
    def two(A: T.Buffer(2)):
        A[1] = 2


@I.ir_module
class Model(BasePyModule):
    @T.prim_func
    def double(a: T.handle, b: T.handle):
        n = T.int64()
        A, B = T.match_buffer(a, (n,)), T.match_buffer(b, (n,))
        for i in range(n):
            B[i] = A[i] * 2

    @I.pyfunc
    def forward(self, x):
        return self.call_tir(self.double, [x], R.Tensor(("n",), "float32")) + self.call_dps_packed(
            "negate", [x], None
        )

    @I.pyfunc
    def negate(self, x):
        return -x


def test_a_class_becomes_a_module():
    assert isinstance(Kernels, tenloom.IRModule)
    assert Kernels.attrs == {"origin": "test"}
    assert_round_trips(Kernels)
    x = torch.zeros(2)
    tenloom.compile(Kernels)["two"](x)
    assert x.tolist() == [0, 2]


def test_python_functions_beside_kernels():
    model, x = Model(), torch.arange(5.0)
    assert torch.equal(model.forward(x), x)
    assert torch.equal(model.call_tir(Model["double"], x, out_sinfo=R.Tensor((5,))), x * 2)
    assert model.list_functions()["tirx"] == ["double"]
    assert sorted(model.pyfuncs) == ["forward", "negate"]
    model.add_python_function("twice", lambda self, y: self.forward(y) * 2)
    assert torch.equal(model.twice(x), x * 2)
    assert "def double" in Model.script()


def test_a_method_must_say_what_it_is():
    with pytest.raises(ValueError, match=r"Plain\.f needs @T\.prim_func"):

        @I.ir_module
        class Plain:
            def f(self): ...
