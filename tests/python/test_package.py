"""How the package sits in a process and in an environment."""

import os
import subprocess
from pathlib import Path

import pytest
from helpers.support import run_python

import tenloom

ROOT = Path(__file__).parents[2]


def test_no_llvm_symbol_is_exported_or_needed():
    extension = Path(tenloom._core.__file__)
    libraries = [extension, *(extension.parent / "lib").glob("*.so")]
    assert len(libraries) == 3
    for library in libraries:
        symbols = subprocess.check_output(["nm", "-DC", library], text=True).splitlines()
        assert symbols
        assert not [
            s for s in symbols if ("llvm" in s.lower() and " tenloom::" not in s) or "llvm::" in s
        ]


USES = {
    "tenloom": """
import numpy, tenloom
from tenloom import te
out = numpy.empty(9, "int32")
tenloom.compile(te.create_prim_func([te.compute((9,), lambda i: i * i)]))(out)
assert out.sum() == 204
""",
    "torch": "import torch\nassert (torch.eye(99) @ torch.eye(99)).sum() == 99\n",
    "numba": "import numba\nassert numba.njit(lambda n: n * n)(7) == 49\n",
}


@pytest.mark.parametrize("order", [("tenloom", "torch", "numba"), ("numba", "torch", "tenloom")])
def test_other_users_of_llvm_in_the_same_process(order):
    assert run_python("".join(USES[name] for name in order * 2) + "print('done')") == "done"


def test_importing_brings_in_no_framework():
    program = (
        "import sys, tenloom; print({'torch', 'jax', 'ml_dtypes', 'pytest'} & set(sys.modules))"
    )
    assert run_python(program) == "set()"


def test_tvm_is_tenloom_with_the_same_modules():
    program = """
        import tvm.contrib.dlpack
        from tvm.te import compute
        import tvm, tenloom, tenloom.contrib.dlpack
        assert tvm is tenloom and compute is tenloom.te.compute
        assert tvm.contrib.dlpack is tenloom.contrib.dlpack
        tvm.testing.assert_allclose([1.0], [1.0])
        try:
            import tvm.no_such_module
        except ModuleNotFoundError as error:
            print(error.name, tvm.te.__spec__.name)
    """
    assert run_python(program) == "tvm.no_such_module tenloom.te"


def test_an_installed_tvm_comes_first(tmp_path):
    """The aliases must lie behind site-packages, where Apache TVM would be."""
    program = """
        import sys, sysconfig, tvm, importlib.machinery
        origin = importlib.machinery.PathFinder.find_spec("tvm").origin
        aliases = origin.removesuffix("/tvm/__init__.py")
        print(sys.path.index(aliases) > sys.path.index(sysconfig.get_path("platlib")))
    """
    assert run_python(program) == "True"
    (tmp_path / "tvm.py").write_text("maker = 'Apache'")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    assert run_python("import tenloom, tvm; print(tvm.maker)", env=environment) == "Apache"


def test_testing_helpers(tmp_path, monkeypatch):
    tenloom.testing.assert_allclose([1e-8], [0])
    for wrong in ([1, 2], [[1, 1]]):
        with pytest.raises(AssertionError):
            tenloom.testing.assert_allclose([1, 1], wrong)

    @tenloom.testing.requires_package("numpy", "no_such_package")
    def marked(): ...

    assert [mark.args[0] for mark in marked.pytestmark] == [False, True]
    monkeypatch.setenv("TVM_TEST_LOCK_DIR", str(tmp_path))
    assert tenloom.testing.run_with_gpu_lock(max, 1, 2, key=abs) == 2
    assert (tmp_path / "gpu.lock").exists()


@pytest.mark.parametrize(
    ("name", "line"), [("l1_distance", "match torch.cdist"), ("matmul", "matches NumPy")]
)
def test_an_example(name, line):
    assert line in run_python((ROOT / "examples" / f"{name}.py").read_text())
