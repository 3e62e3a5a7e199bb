"""Running a function in NumPy's notation both ways, and comparing all that it gives and changes."""

import copy

import numpy as np

import tenloom


def assert_alike(got, want):
    if isinstance(want, tuple | list):
        assert len(got) == len(want)
        for a, b in zip(got, want, strict=True):
            assert_alike(a, b)
        return
    if want is None:
        assert got is None
        return
    got, want = np.asarray(got), np.asarray(want)
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if want.dtype.kind not in "fc":
        return np.testing.assert_array_equal(got, want)
    error = min(200 * float(np.finfo(want.dtype).eps), 0.01)
    scale = float(np.abs(want[np.isfinite(want)]).max(initial=1))
    np.testing.assert_allclose(got, want, rtol=error, atol=error * scale)


def check(function, *args, jitted=None):
    ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
    with np.errstate(all="ignore"):
        want = function(*theirs)
    assert_alike((jitted or tenloom.jit(function))(*ours), want)
    assert_alike(ours, theirs)
