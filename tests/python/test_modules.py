"""Several functions together."""

import pickle

import pytest
import torch
from helpers.support import matmul

import tenloom
from tenloom import te
from tenloom.script import relax as R
from tenloom.script import tirx as T


def functions():
    a = te.placeholder((te.var("n"), 2))
    halves = te.compute(a.shape, lambda i, j: (T.floor(a[i, j]), a[i, j] < 1))
    return {
        "product": te.create_prim_func(matmul(2, 2, 2)),
        "split": te.create_prim_func([a, *halves]),
    }


def test_a_module_compiles_exports_and_pickles_with_all_its_functions(tmp_path):
    module = tenloom.IRModule(functions())
    assert [name.name_hint for name in module.get_global_vars()] == ["product", "split"]
    assert "def split(" in module.script()
    compiled = tenloom.compile(module)
    compiled.export_library(tmp_path / "both.so")
    x, out, small = torch.rand(2, 2) * 3, torch.empty(2, 2), torch.empty(2, 2, dtype=bool)
    for loaded in (
        compiled,
        pickle.loads(pickle.dumps(compiled)),
        tenloom.runtime.load_module(tmp_path / "both.so"),
    ):
        loaded["product"](x, x, out)
        torch.testing.assert_close(out, x @ x)
        loaded["split"](x, out, small)
        assert torch.equal(out, x.floor())
        with pytest.raises(AttributeError, match="no function 'main'; it has: product, split"):
            loaded(x)
    with pytest.raises(TypeError, match="expected a PrimFunc"):
        tenloom.IRModule({"f": abs})


def test_base_py_module_allocates_the_outputs():
    module = tenloom.IRModule(functions())
    kernels = tenloom.relax.BasePyModule(module, tenloom.cpu())
    x = torch.rand(2, 2)
    for function in ("product", module["product"], kernels.product):
        torch.testing.assert_close(kernels.call_tir(function, [x, x.tolist()], (2, 2)), x @ x)
    y = torch.rand(5, 2) * 3
    floors, small = kernels.call_tir("split", y, [R.Tensor(("n", 2)), R.Tensor(("n", 2), "bool")])
    assert torch.equal(floors, y.floor())
    assert torch.equal(small, y < 1)
    tenloom.register_func("modules.copy", lambda a, out: out.copyfrom(a), override=True)
    assert torch.equal(kernels.call_dps_packed("modules.copy", [x], R.Tensor((2, 2))), x)
    with pytest.raises(ValueError, match="one of product, split, got 'other'"):
        kernels.call_tir("other", [x], (2, 2))
