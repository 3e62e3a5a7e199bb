"""What Python's own operators mean under `jit`: the same as on arrays and numbers, or an error."""

import jax.numpy as jnp
import numpy as np
import pytest
import torch
from helpers.jitted import counted
from helpers.support import assert_same, build

import tenloom
from tenloom import error, te, topi

X = np.float32([1, 2, 3])


def incremented(a):
    a += 1
    return a


@pytest.mark.parametrize("array", [np.array, torch.tensor])
def test_an_argument_is_changed_in_place(array):
    for x in (X, X[0]):
        given = array(x)
        assert tenloom.jit(incremented)(given).tolist() == given.tolist() == (x + 1).tolist()


def test_in_jax_nothing_changes_in_place():
    assert tenloom.jit(incremented)(jnp.asarray(X)).tolist() == [2, 3, 4]


def test_a_temporary_changed_in_place_keeps_its_dtype():
    def accumulated(x, y):
        total = x * 2
        total += y
        total *= total
        return total

    assert_same(tenloom.jit(accumulated)(X, np.ones(3)), accumulated(X, np.ones(3)))
    with pytest.raises(error.TypeError, match="cannot take float64 in place"):
        tenloom.jit(accumulated)(np.arange(3), np.ones(3))


@pytest.mark.parametrize("use", [lambda y: y, lambda y: y * 2])
def test_another_name_cannot_miss_a_change_in_place(use):
    def aliased(x):
        y = x * 2
        incremented(y)
        return use(y)

    assert_same(tenloom.jit(aliased)(X), aliased(X))


@pytest.mark.parametrize(
    "condition",
    [
        lambda x, i: i in {0, 1},
        lambda x, i: i + 1 in frozenset([1]),
        lambda x, i: {0: True}.get(i),
        lambda x, i: x[i] in {1.0},
        lambda x, i: te.reduce_axis((0, 2)) in {0},
        lambda x, i: i in (0, 1),
        lambda x, i: x[i] != x[i],
        lambda x, i: x == x * 1,
    ],
)
def test_python_cannot_decide_what_only_the_kernel_knows(condition):
    with pytest.raises(error.Error, match="until the kernel runs"):
        tenloom.jit(lambda x: te.compute(x.shape, lambda i: 1 if condition(x, i) else 0))(X)


@pytest.mark.parametrize(
    "test",
    [
        lambda n: type(n) is int,
        lambda n: type(n + 1) is int,
        lambda n: type(n / 2) in (float,),
        lambda n: list(map(type, [n])) == [int],
    ],
)
def test_the_type_of_a_number_that_keeps_changing(test):
    function = tenloom.jit(lambda x, n: x * n if test(n) else x)
    for n in range(2, 6):
        assert_same(function(X, n), X * n)


def test_the_type_of_something_else_does_not_fix_a_number():
    function, traces = counted(lambda x, n: x * n if type(x) is te.Tensor else x)
    for n in range(2, 12):
        assert_same(function(X, n), X * n)
    assert len(traces) == 4


class WithUnits(np.ndarray):
    def __array_ufunc__(self, *args, **kwargs):
        return NotImplemented


@pytest.mark.parametrize("x", [np.ma.array(X, mask=[0, 1, 0]), X.view(WithUnits)])
def test_an_array_that_means_more_than_its_elements_is_refused(x):
    add, a = tenloom.jit(topi.add), te.placeholder((3,))
    kernel = build(a, a + 1)
    add(X, X)
    for call in (
        lambda: add(X, x),
        lambda: add(torch.ones(3), x),
        lambda: add(jnp.ones(3), x),
        lambda: kernel(x, X.copy()),
        lambda: kernel(X, x),
        lambda: tenloom.runtime.tensor(x),
        lambda: tenloom.runtime.from_dlpack(x),
    ):
        with pytest.raises(error.TypeError, match=f"plain array, got a .*{type(x).__name__}"):
            call()


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_other_subclasses_of_ndarray(tmp_path):
    square = tenloom.jit(lambda x: x * x)
    np.save(tmp_path / "x.npy", X)
    assert_same(square(np.load(tmp_path / "x.npy", mmap_mode="r")), X * X)
    with pytest.raises(error.TypeError, match="matrix"):
        square(np.matrix([[1, 2], [3, 4]]))
