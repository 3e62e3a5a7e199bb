"""Calling a kernel, rightly and wrongly."""

import numpy as np
import pytest
import torch
from helpers.support import DTYPES, assert_close, assert_same, build, matmul, random

import tenloom
from tenloom import te
from tenloom.contrib.dlpack import convert_func, to_pytorch_func


@pytest.fixture(scope="module")
def product():
    return build(*matmul(te.var("m"), 4, te.var("k")))


@pytest.mark.parametrize("wrap", [np.array, torch.tensor, tenloom.runtime.tensor])
def test_every_librarys_tensors_are_written_in_place(product, wrap):
    x, y = random((3, 5)), random((5, 4), seed=1)
    out = wrap(np.zeros((3, 4), "float32"))
    memory = np.from_dlpack(out)
    assert product(wrap(x), y, out) is None
    assert_close(memory, x @ y)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_from_torch(dtype):
    a = te.placeholder((5,), dtype)
    x = random(5, dtype)
    source = torch.from_numpy(x.view("uint8")).view(getattr(torch, dtype))
    out = np.empty(5, dtype)
    build(a, te.compute((5,), lambda i: a[4 - i]))(source, out)
    assert_same(out, x[::-1])


def zeros(*shape, dtype="float32"):
    return np.zeros(shape, dtype)


@pytest.mark.parametrize(
    ("inputs", "kind", "message"),
    [
        ([zeros(3, 5)], TypeError, r"main\(A, B, C\): expected 3 arguments, got 2"),
        ([zeros(3, 5)] * 3, TypeError, "expected 3 arguments, got 4"),
        (
            [zeros(3, 5), zeros(5, 4, dtype="f8")],
            TypeError,
            r"argument 2 \('B'\): expected dtype float32, got float64",
        ),
        (
            [torch.zeros(3, 5).int(), zeros(5, 4)],
            TypeError,
            r"'A'.*expected dtype float32, got int32",
        ),
        ([zeros(3, 5, dtype="U1"), zeros(5, 4)], TypeError, r"'A'.*got dtype <U1"),
        (
            [zeros(15), zeros(5, 4)],
            ValueError,
            r"'A'.*expected rank 2 and shape \(m, k\), got rank 1",
        ),
        (
            [zeros(3, 5), zeros(6, 4)],
            ValueError,
            r"'B'.*expected shape \(k, 4\), got \(6, 4\).*k = 5",
        ),
        ([zeros(3, 5), zeros(5, 3)], ValueError, r"'B'.*expected shape \(k, 4\), got \(5, 3\)"),
        ([zeros(2, 5), zeros(5, 4)], ValueError, r"'C'.*got \(3, 4\), where m = 2"),
        ([[1.0], zeros(5, 4)], TypeError, r"'A'.*expected a tensor, got list"),
        ([zeros(3, 5), None], TypeError, r"'B'.*expected a tensor, got NoneType"),
        (
            [torch.zeros(3, 5, device="meta"), zeros(5, 4)],
            ValueError,
            r"'A'.*expected device cpu or cuda, got meta",
        ),
        ([torch.zeros(3, 5).to_sparse(), zeros(5, 4)], TypeError, r"'A'.*expected a dense tensor"),
    ],
)
def test_a_wrong_call_is_refused_before_anything_is_written(product, inputs, kind, message):
    out = np.full((3, 4), 7, "float32")
    with pytest.raises(kind, match=message) as caught:
        product(*inputs, out)
    assert isinstance(caught.value, tenloom.error.Error)
    assert (out == 7).all()


@pytest.mark.parametrize(
    ("dtype", "value", "kind", "message"),
    [
        ("int32", 1.5, TypeError, "expected a scalar of int32, got float"),
        ("int32", 2**31, ValueError, "fits int32, got 2147483648"),
        ("int64", 2**63, ValueError, "fits int64, got 9223372036854775808"),
        ("uint64", -1, ValueError, "fits uint64, got -1"),
        ("uint64", 2**64, ValueError, "fits in 64 bits"),
        ("float32", "1", TypeError, "got str"),
        ("float32", zeros(2), TypeError, "got Tensor"),
    ],
)
def test_a_wrong_scalar_is_refused(dtype, value, kind, message):
    scalar = te.var("alpha", dtype)
    with pytest.raises(kind, match=f"'alpha'.*{message}"):
        build(scalar, te.compute((), lambda: scalar))(value, zeros(dtype=dtype))


def test_keywords_are_refused(product):
    with pytest.raises(TypeError, match="positional"):
        product(A=zeros(3, 5))


def test_functions_by_name_outlive_their_module():
    kernel = build(*matmul(2, 2, 2))
    functions = [kernel["main"], kernel.main, kernel.mod.get_function("main"), kernel.jit()]
    with pytest.raises(AttributeError, match="no function 'other'; it has: main"):
        kernel["other"]
    del kernel
    x, out = random((2, 2)), zeros(2, 2)
    while functions:
        out[:] = 0
        functions.pop()(x, x, out)
        assert_close(out, x @ x)


def test_wrappers_for_other_libraries(product):
    x, y = torch.rand(3, 5), torch.rand(5, 4)
    for wrapped in (to_pytorch_func(product), convert_func(product, torch.Tensor, torch.to_dlpack)):
        out = torch.empty(3, 4)
        wrapped(x, y.numpy(), out)
        assert_close(out.numpy(), (x @ y).numpy())
    shared, other = to_pytorch_func(lambda *args: args)(x, 5)
    assert (shared.data_ptr(), other) == (x.data_ptr(), 5)


def test_code_for_another_cpu_compiles_and_is_not_run():
    here = tenloom.target.Target("llvm")._resolved().architecture
    other = "aarch64" if here == "x86_64" else "x86_64"
    kernel = build(*matmul(2, 2, 2), target={"kind": "llvm", "mtriple": f"{other}-linux-gnu"})
    with pytest.raises(RuntimeError, match=f"compiled for {other}"):
        kernel(zeros(2, 2), zeros(2, 2), zeros(2, 2))
