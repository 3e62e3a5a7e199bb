import pickle
from pathlib import Path

import numpy as np
import pytest
from helpers.support import assert_close, assert_same, build, matmul, random, run, run_python

from tenloom import te


def check(kernel):
    x, y = random((5, 3)), random((3, 2))
    assert_close(run(kernel, [x, y], x @ y), x @ y)


def kernel_for(target="llvm"):
    return build(*matmul(te.var("m"), 2, 3), target=target)


def test_modules_and_their_functions_reach_another_process(tmp_path):
    kernel = kernel_for()
    (tmp_path / "saved").write_bytes(pickle.dumps([kernel, kernel["main"]]))
    program = f"""
        import pickle, numpy
        for kernel in pickle.load(open({str(tmp_path / "saved")!r}, "rb")):
            out = numpy.empty((1, 2), "float32")
            kernel(numpy.ones((1, 3), "float32"), numpy.ones((3, 2), "float32"), out)
            print(out.tolist())
    """
    assert run_python(program).splitlines() == ["[[3.0, 3.0]]"] * 2


@pytest.mark.parametrize(
    ("changes", "recompiles"),
    [
        ({}, False),
        ({"compiler": "another build"}, True),
        ({"features": ["from-the-future"]}, True),
        ({"architecture": "riscv64", "was_native": False}, True),
    ],
)
def test_the_saved_code_is_used_only_where_it_fits(changes, recompiles, tmp_path, monkeypatch):
    load, (state,) = kernel_for().__reduce__()
    monkeypatch.setenv("TENLOOM_CACHE", str(tmp_path))
    check(load(state | changes))
    assert (tmp_path / "kernels").exists() == recompiles


def test_a_later_format_is_refused():
    load, (state,) = kernel_for().__reduce__()
    with pytest.raises(ValueError, match="version 99"):
        load(state | {"version": 99})


def test_version_1_still_loads():
    sample = Path(__file__).parents[2] / "data" / "module-function-tensor-v1.pickle"
    module, function, tensor = pickle.loads(sample.read_bytes())
    check(module)
    check(function)
    assert_same(tensor.numpy(), np.arange(3, dtype="int16"))
