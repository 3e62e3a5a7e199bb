"""cuBLAS and cuDNN, against NumPy and PyTorch."""

import itertools

import numpy as np
import pytest
import torch
from helpers.devices import ON_CUDA
from helpers.support import assert_close, build, random, run

import tenloom
from tenloom import te, topi
from tenloom.contrib import cublas, cudnn


def check(formula, arrays, wanted):
    inputs = [te.placeholder(x.shape, x.dtype.name) for x in arrays]
    wanted = np.ascontiguousarray(wanted)
    assert_close(run(build(*inputs, formula(*inputs), target="cuda"), arrays, wanted), wanted, 256)


@ON_CUDA
@pytest.mark.parametrize("turns", list(itertools.product([False, True], repeat=2)))
def test_products(turns):
    a, b = random((3, 5, 7)), random((1, 7, 4), seed=1)
    stored = [
        np.ascontiguousarray(x.swapaxes(1, 2)) if turn else x
        for x, turn in zip((a, b), turns, strict=True)
    ]
    check(lambda x, y: cublas.batch_matmul(x, y, *turns), stored, a @ b)
    check(lambda x, y: cublas.matmul(x, y, *turns), [x[0] for x in stored], a[0] @ b[0])


@ON_CUDA
def test_formulas_around_a_product():
    a = random((6, 6))
    check(lambda x: topi.nn.relu(cublas.matmul(x + 1, x)), [a], np.maximum((a + 1) @ a, 0))


@ON_CUDA
@pytest.mark.parametrize(("last", "flips", "groups"), [(0, False, 1), (1, False, 2), (0, True, 1)])
def test_convolution(last, flips, groups):
    x, w = random((2, 4, 9, 8)), random((6, 4 // groups, 3, 2))
    filters = torch.tensor(w).flip(2, 3) if flips else torch.tensor(w)
    y = torch.conv2d(torch.tensor(x), filters, None, (2, 1), (1, 0), (1, 2), groups).numpy()
    x, w, y = (np.ascontiguousarray(np.moveaxis(t, 1, 3 if last else 1)) for t in (x, w, y))
    options = (1, 0), (2, 1), (1, 2), int(not flips), last, -1, "float32", groups
    check(lambda a, b: cudnn.conv_forward(a, b, *options), [x, w], y)


@ON_CUDA
def test_the_older_convolution():
    x, w = random((1, 3, 8, 8)), random(cudnn.conv2d_w_shape(3, 4, 3, 3))
    y = torch.conv2d(torch.tensor(x), torch.tensor(w), None, (2, 1), (0, 1))
    check(lambda a, b: cudnn.conv2d_forward(a, b, 2, 1, 0, 1, algo=1), [x, w], y)


@ON_CUDA
@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
def test_softmax(name, axis):
    x = random((3, 4, 5))
    check(lambda a: getattr(cudnn, name)(a, axis), [x], getattr(torch, name)(torch.tensor(x), axis))


def test_shapes_need_no_library():
    geometry, shapes = (1, 1, 0, 2, 1, 1, 2), ((2, 9, 8, 4), (6, 3, 2, 4))
    assert cudnn.conv2d_output_shape(*geometry, *shapes) == [2, 5, 6, 6]
    registered = tenloom.get_global_func("tvm.contrib.cudnn.conv2d.output_shape")
    assert list(registered(*geometry, *shapes[0], *shapes[1])) == [2, 5, 6, 6]
    with pytest.raises(ValueError, match="do not fit"):
        registered(*geometry, 2, 9, 8, 5, *shapes[1])


def test_tensors_on_the_cpu_are_refused():
    A = te.placeholder((2, 2))
    with pytest.raises(ValueError, match="not on a CUDA device"):
        build(A, cublas.matmul(A, A))(random((2, 2)), random((2, 2)))
