import itertools
import os

import numpy as np
import pytest
import torch
from helpers.support import assert_close, assert_same, build, random, run, run_python

import tenloom
from tenloom import te
from tenloom.contrib import cblas, miopen, mps, nnpack, rocblas
from tenloom.contrib import random as draws


def computed(stage, *arrays, like):
    inputs = [te.placeholder(x.shape, x.dtype) for x in arrays]
    return run(build(*inputs, stage(*inputs)), arrays, np.empty(like.shape, arrays[0].dtype))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("transa", "transb"), list(itertools.product([False, True], repeat=2)))
@pytest.mark.parametrize("batches", [((), ()), ((3,), (3,)), ((1,), (3,))], ids=str)
def test_blas(batches, transa, transb, dtype):
    for depth in (0, 19):
        a, b = random((*batches[0], 7, depth), dtype), random((*batches[1], depth, 5), dtype, 1)
        product = cblas.batch_matmul if batches[0] else cblas.matmul
        operands = [x.mT.copy() if turned else x for x, turned in ((a, transa), (b, transb))]
        assert_close(
            computed(lambda x, y, f=product: f(x, y, transa, transb), *operands, like=a @ b), a @ b
        )


def test_blas_checks_its_arguments():
    gemm, x = tenloom.get_global_func("tvm.contrib.cblas.matmul"), random((4, 4))
    expected = x.T @ x
    gemm(x.T, x, x, False, False)
    assert_close(x, expected)
    for arguments, message in [
        ((x, x[:3], x, 0, 0), r"\(4, 4\) and \(3, 4\) do not multiply"),
        ((x, x.astype("float64"), x, 0, 0), "all float32 or all float64"),
        ((x, x, x.T, 0, 0), "contiguous"),
        ((x, x), "expected 5 arguments"),
        ((x, 1, x, 0, 0), "expected a tensor"),
    ]:
        with pytest.raises(tenloom.error.Error, match=message):
            gemm(*arguments)


def test_without_a_blas_the_error_says_what_to_install():
    program = """
        import numpy, tenloom
        x = numpy.ones((2, 2))
        try:
            tenloom.get_global_func("tvm.contrib.cblas.matmul")(x, x, x, 0, 0)
        except FileNotFoundError as error:
            print(error)
    """
    assert "libopenblas0" in run_python(program, env=os.environ | {"TENLOOM_BLAS": "none.so"})


def drawn(stage, seed=1):
    draws.seed(seed)
    out = np.empty([n.value for n in stage.shape], stage.dtype)
    build(stage)(out)
    return out


def test_the_distributions():
    uniform, normal = drawn(draws.uniform(2, 5, 10**6)), drawn(draws.normal(3, 4, 10**6, "float64"))
    shares = np.linspace(0.01, 0.99, 50)
    np.testing.assert_allclose(np.quantile(uniform, shares), 2 + 3 * shares, atol=0.01)
    exact = 3 + 4 * torch.special.ndtri(torch.from_numpy(shares)).numpy()
    np.testing.assert_allclose(np.quantile(normal, shares), exact, atol=0.06)
    assert abs(np.corrcoef(normal[1:], normal[:-1])[0, 1]) < 0.005
    values, counts = np.unique(drawn(draws.randint(-128, 128, 10**6, "int8")), return_counts=True)
    assert values.tolist() == list(range(-128, 128))
    assert counts.std() < 1.2 * counts.mean() ** 0.5
    assert (drawn(draws.uniform(1, 1 + 2**-23, 1000)) == 1).all()


def test_a_seed_gives_the_same_values_on_any_number_of_threads():
    stage, results = draws.normal(0, 1, (300, 300)), []
    for count in (1, 3, 0):
        tenloom.set_num_threads(count)
        results.append(drawn(stage))
    assert_same(results[0], results[1])
    assert (results[0] != drawn(stage, 2)).mean() > 0.99
    build(stage)(results[2])
    assert (results[0] != results[2]).mean() > 0.99


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float16", "bfloat16", "float64"])
def test_random_fill(dtype):
    out = tenloom.runtime.empty((1000,), dtype)
    tenloom.get_global_func("tvm.contrib.random.random_fill")(out)
    values = out.numpy().astype("float64")
    assert (dtype != "bool") <= values.min() < values.max() < 10


@pytest.mark.parametrize(
    "stage",
    [draws.uniform(1, 1, 3), draws.randint(0, 300, 3, "uint8"), draws.normal(0, -1, 3)],
    ids=lambda stage: stage.name,
)
def test_a_bad_range_is_an_error(stage):
    with pytest.raises(ValueError, match=f"random.{stage.name}"):
        drawn(stage)


@pytest.mark.parametrize("transformed", [False, True])
@pytest.mark.parametrize(("batch", "stride"), [((2,), [1, 1]), ((), [2, 3])])
def test_nnpack_convolution(batch, stride, transformed):
    x, w, bias = random((*batch, 5, 13, 20)), random((7, 5, 3, 3), seed=1), random(7)
    x[..., 1, 4, 6], x[..., 2, 9, 15] = np.nan, np.inf  # Each stays in its own windows.
    padded = torch.nn.functional.pad(torch.from_numpy(x), (0, 2, 1, 0))
    expected = torch.conv2d(padded, *map(torch.from_numpy, (w, bias)), stride).numpy()

    def stage(data, kernel, shift):
        if not transformed:
            return nnpack.convolution_inference(data, kernel, shift, [1, 2, 0, 0], stride)
        weights = nnpack.convolution_inference_weight_transform(kernel)
        return nnpack.convolution_inference_without_weight_transform(
            data, weights, shift, [1, 2, 0, 0], stride
        )

    assert_close(computed(stage, x, w, bias, like=expected), expected, 64)


def test_the_weight_transform_evaluates_the_kernel_as_a_polynomial():
    w = random((1, 1, 3, 3))
    actual = computed(nnpack.convolution_inference_weight_transform, w, like=np.empty((1, 1, 8, 8)))
    points = [0, 1, -1, 2, -2, 0.5, -0.5]
    assert_close(actual[0, 0, :7, :7], np.polynomial.polynomial.polygrid2d(points, points, w[0, 0]))


def test_the_first_forms_of_nnpack():
    x, w = random((3, 9)), random((4, 9), seed=1)
    assert_close(computed(nnpack.fully_connected_output, x, w, like=x @ w.T), x @ w.T)
    assert_close(computed(nnpack.fully_connected_inference, x[0], w, like=w @ x[0]), w @ x[0])
    x, w = random((2, 3, 6, 6)), random((4, 3, 3, 3), seed=1)
    expected = torch.conv2d(*map(torch.from_numpy, (x, w)), padding=1).numpy()
    actual = computed(lambda *t: nnpack.convolution_output(*t, None, [1] * 4), x, w, like=expected)
    assert_close(actual, expected)


def test_libraries_of_other_machines_give_shapes_and_do_not_run():
    x, w, a = map(te.placeholder, [(1, 3, 8, 8), (3, 3, 3, 3), (2, 5)])
    assert list(miopen.conv2d_forward(x, w, 2, 1, 1, 0).shape) == [1, 3, 4, 6]
    assert list(miopen.conv2d_forward(x, w, 2, 1, conv_mode=1).shape) == [1, 3, 17, 10]
    assert list(mps.conv2d(x, w, stride=2).shape) == [1, 1, 4, 3]
    with pytest.raises(ValueError, match=r"tvm\.contrib\.rocblas\.matmul"):
        build(a, rocblas.matmul(a, a, False, True))(random((2, 5)), random((2, 2)))
