"""Each row of the table against NumPy, in values, dtypes and shapes."""

import inspect
import math

import array_api_strict
import numpy as np
import pytest
from helpers.notation import assert_alike, check
from helpers.support import random
from numpy.lib.stride_tricks import sliding_window_view

import tenloom
from tenloom import error

X, V, W = random((4, 6), "float64"), random((6,), "float64", 1), random((3, 4, 5), "float32")
N = np.random.default_rng(0).integers(0, 4, (4, 6))
ODD = np.array([0.0, -0.0, 0.5, -1.5, 2.5, 7, -3, 1e300, 1e-310, np.inf, -np.inf, np.nan])
TABLE = np.arange(4) ** 2


def each(*groups):
    """Cases are compiled several at a time, and named by their first words."""
    names = [inspect.getsource(f).partition(":")[2].split()[:2] for f in groups]
    return pytest.mark.parametrize("function", groups, ids=["".join(x)[:30] for x in names])


UFUNCS = {f.__name__: f for f in vars(np).values() if isinstance(f, np.ufunc) and not f.signature}
MISSING = {"frexp", "modf", "spacing", "gcd", "lcm", "isnat", "bitwise_count", "logaddexp2"}


@pytest.mark.parametrize("name", sorted(UFUNCS.keys() - MISSING))
def test_a_ufunc(name):
    ufunc, cases = UFUNCS[name], []
    small = np.array([0, 1, 2, 3, 5, 7])
    for x in [ODD, ODD[:7].astype("float32"), small - 3, small.astype("uint8"), small > 2]:
        operands = [x, (abs(x) if "power" in name and x.dtype.kind == "i" else x)[:, None]]
        try:
            with np.errstate(all="ignore"):
                cases.append((operands[: ufunc.nin], ufunc(*operands[: ufunc.nin])))
        except TypeError:
            continue
    if name == "reciprocal":  # That of the integer 0 is not defined.
        cases = cases[:2]
    results = tenloom.jit(lambda all_: [ufunc(*x) for x in all_])([x for x, _ in cases])
    for got, (_, want) in zip(results, cases, strict=True):
        assert_alike(got, want)
        if ufunc.nout == 1 and want.dtype == "float64":
            np.testing.assert_allclose(got, want, 1e-14, 1e-320)


@each(
    lambda x, v, w, n: (x[1:] - x[:-1], x[:, None], x.T, x[-1, ::-2], x[..., 2], x[1, 2], x[5:]),
    lambda x, v, w, n: (x[n], x[[0, -1], [1, 2]], w[0, :, [1, 2]], w[:, n[0], None, -1], TABLE[n]),
    lambda x, v, w, n: (x[x > 0], x[:, v > 0], w[w[..., 0] > 0, 1], x[True], x[n[0, 0], n[1]]),
    lambda x, v, w, n: (x[x > 0].sum(), x[n[:, 0] > 1].mean(0), x[x > 0].std(), x[x > 0].size),
    lambda x, v, w, n: (x[:, v > 0].max(1, keepdims=True), np.exp(x[n > 1]) * n[n > 1] + 1),
    lambda x, v, w, n: (len(x), x.size, x.ndim, x.nbytes, [row.sum() for row in x], v.tolist()),
    lambda x, v, w, n: (x - [1, 2, 3, 4, 5, 6], TABLE[:, None] * x, TABLE @ x, TABLE.dot(x)),
    lambda x, v, w, n: (x % 0.3, x // 0.3, n**n, 2**n, w**2, w * np.float64(2), np.sqrt(2) * w),
    lambda x, v, w, n: (x.reshape(2, -1), x.T.ravel(), w.flatten(), w.transpose(1, 0, 2), w.mT),
    lambda x, v, w, n: (np.moveaxis(w, 0, -1), np.expand_dims(x, (0, 2)), np.squeeze(x[:1])),
    lambda x, v, w, n: (np.flip(w), np.flipud(x), np.rot90(x, 3), np.broadcast_to(v, (2, 6))),
    lambda x, v, w, n: (np.hsplit(x, 3), np.hsplit(v, [1]), np.vsplit(x, [1]), np.r_[x, x]),
    lambda x, v, w, n: (np.r_[v[0], v, 1.5, 2:5], np.c_[v, v], np.c_[x, x[:, 0]], np.r_[1:3]),
    lambda x, v, w, n: (np.dsplit(x[None], [2]), np.r_[v.astype("float32"), 0.5]),
    lambda x, v, w, n: (np.split(x, 3, 1), np.array_split(v, 4), np.unstack(x), np.atleast_3d(v)),
    lambda x, v, w, n: (np.diagonal(x, 1), np.diag(v, -2), np.diag(x), np.trace(w), np.triu(x, 1)),
    lambda x, v, w, n: (sliding_window_view(x, (2, 3)), sliding_window_view(w, 2, axis=1).sum(-1)),
    lambda x, v, w, n: (np.concatenate([x, n], 1), np.stack([v, v], -1), np.vstack([x, v])),
    lambda x, v, w, n: (
        np.column_stack([v, x.T]),
        np.append(v, 1),
        np.array([[x[0, 0], 1], v[:2]]),
    ),
    lambda x, v, w, n: (np.roll(x, 5), np.roll(w, (-1, 9), (0, 2)), np.roll(v, n[0, 0])),
    lambda x, v, w, n: (np.tile(v, (2, 2)), np.repeat(x, 2, 0), np.repeat(v, n[0]), np.tril(v)),
    lambda x, v, w, n: [np.pad(x, ((1, 9), (2, 0)), m) for m in ("edge", "reflect", "wrap")],
    lambda x, v, w, n: [np.pad(v, 2, m) for m in ("constant", "symmetric", "reflect", "wrap")],
    lambda x, v, w, n: (
        np.pad(n, (1, 2), constant_values=((7, 8), (9, 6))),
        np.pad(v, 9, "symmetric"),
    ),
    lambda x, v, w, n: (np.take(x, n, 1), v.take(n * 3, mode="wrap"), np.take_along_axis(x, n, 1)),
    lambda x, v, w, n: (np.zeros((2, 3)), np.ones_like(n), np.full(3, v[0]), np.eye(3, 4, 1)),
    lambda x, v, w, n: (
        np.arange(99),
        np.arange(1, 2, 0.01),
        np.arange(9, 0, -2),
        np.indices((2, 3)),
    ),
    lambda x, v, w, n: (
        np.linspace(0, 1, 7),
        np.linspace(v, 2, 4, False),
        np.meshgrid(v, n[0, :2]),
    ),
    lambda x, v, w, n: (x.astype(int), n.astype("f4"), np.float32(x[0, 0]), np.asarray(n, bool)),
    lambda x, v, w, n: (x.sum(1), w.prod((0, 2)), n.max(), x.min(0, keepdims=True), n.mean(-1)),
    lambda x, v, w, n: (w.std(1, ddof=1), n.var(), (n > 0).all(0), n.any(), np.ptp(x, 1)),
    lambda x, v, w, n: (x.argmax(), w.argmin(1), np.count_nonzero(n, 0), x.sum(where=n > 0)),
    lambda x, v, w, n: (x.cumsum(), n.cumprod(1), np.cumulative_sum(v, include_initial=True)),
    lambda x, v, w, n: (np.average(x, 1, v + 2), np.nanmean(np.log(x), 0), np.nanmax(np.log(x), 0)),
    lambda x, v, w, n: (np.maximum.accumulate(x), np.add.reduce(n), np.subtract.outer(v, n)),
    lambda x, v, w, n: [np.linalg.norm(x, order) for order in (None, "fro", 1, -np.inf)],
    lambda x, v, w, n: [np.linalg.norm(w, order, 1) for order in (None, 0, 1, 3, np.inf)],
    lambda x, v, w, n: (x @ v, np.dot(w.mT, x), np.inner(x, v), np.outer(v, n), np.vdot(x, n)),
    lambda x, v, w, n: (np.einsum("ij,kil->jl", x, w), np.tensordot(w, x, (1, 0)), np.vecdot(x, v)),
    lambda x, v, w, n: (
        np.kron(v, n),
        np.cross(x[:, :3], v[3:]),
        np.cov(x),
        np.corrcoef(x, n, False),
    ),
    lambda x, v, w, n: [np.convolve(v[:4], x.ravel(), mode) for mode in ("full", "same", "valid")],
    lambda x, v, w, n: [
        np.correlate(a, b, "same") for a, b in [(v, v[:4]), (v[:4], v), (v[:3], v)]
    ],
    lambda x, v, w, n: (
        np.diff(x, 2),
        np.diff(n > 1, axis=0),
        np.diff(v, prepend=0),
        np.gradient(n),
    ),
    lambda x, v, w, n: (np.gradient(w, 0.5, edge_order=2), np.gradient(v, np.cumsum(v + 2))),
    lambda x, v, w, n: (np.trapezoid(x, v), np.polyval(v, x), np.interp(x * 2, np.sort(v), v, 9)),
    lambda x, v, w, n: (np.sort(x, 0), np.argsort(v), np.searchsorted(np.sort(v), x, "right")),
    lambda x, v, w, n: (np.median(w, (0, 2)), np.median(n), np.median(np.log(x + 0.8), 1)),
    lambda x, v, w, n: (np.quantile(x, [0.1, 1], 1, keepdims=True), np.percentile(w, 30)),
    lambda x, v, w, n: (np.nonzero(n), np.where(v > 0), np.argwhere(x > 0), np.flatnonzero(n)),
    lambda x, v, w, n: (np.unique(n, True, True, True), np.isin(n, [1, 3]), np.digitize(x, [1, 0])),
    lambda x, v, w, n: (
        np.bincount(n[0]),
        np.bincount(n[1], v, 9),
        np.unravel_index(x.argmax(), x.shape),
    ),
    lambda x, v, w, n: (
        np.histogram(w),
        np.histogram(x, 4, (0, 1), True),
        np.histogram(n, [0, 1, 3]),
    ),
    lambda x, v, w, n: (np.where(x > 0, 1, 0.5), np.select([x > 0, n > 1], [x, n]), x.clip(0, v)),
    lambda x, v, w, n: (x.round(2), np.round(n * 7, -1), np.nan_to_num(np.log(x)), np.sinc(n)),
    lambda x, v, w, n: (np.isclose(x, x + 1e-9), np.allclose(n, v), np.array_equal(x, x)),
    lambda x, v, w, n: (max(v[0], v[1], 0), int(9 * v[2]), math.exp(float(x.sum())), sum(v)),
    lambda x, v, w, n: np.linalg.inv(np.eye(6) + np.arange(6)) @ v * np.finfo(w.dtype).eps,
)
def test_functions(function):
    check(function, X, V, W, N)


@each(
    lambda x: (x[1:-1, ::2] - x[2:, ::-2], x.reshape(-1), np.roll(x, -1, 0), np.pad(x, 1, "wrap")),
    lambda x: (x.mean(0), np.diff(x, axis=0) / len(x), np.arange(len(x)), np.zeros(x.shape)[-2]),
    lambda x: (x[x > 0].max(), np.median(x), np.convolve(x[:, 0], [1, 2, 3]), np.gradient(x)),
)
def test_one_kernel_serves_other_sizes(function):
    traces = []
    jitted = tenloom.jit(lambda x: (traces.append(None), function(x))[1])
    for rows in range(8, 14):
        check(function, random((rows, 4), "float64"), jitted=jitted)
    assert len(traces) == 4


STANDARD = {
    name
    for name in array_api_strict.__all__
    if inspect.isfunction(getattr(array_api_strict, name)) and "array_api_strict" not in name
}


def test_the_namespace_has_the_functions_of_the_standard():
    missing = set()

    def look(x):
        xp = x.__array_namespace__()
        missing.update(name for name in STANDARD if not hasattr(xp, name))
        return xp.unique_counts(xp.astype(xp.concat([x, x]), xp.float32)).counts * xp.pi

    assert_alike(tenloom.jit(look)(N), np.unique_counts(N).counts * 2 * np.pi)
    assert len(STANDARD) > 130
    assert not missing


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (lambda x: np.fft.fft(x), "numpy.fft.fft"),
        (lambda x: np.linalg.svd(x), "numpy.linalg.svd"),
        (lambda x: np.gcd(x, x), "numpy.gcd"),
        (lambda x: np.pad(x, 1, "median"), "numpy.pad"),
        (lambda x: np.reshape(x, -1, order="F"), "numpy.reshape"),
        (lambda x: x.byteswap(), "byteswap"),
    ],
)
def test_what_is_missing_is_named_with_its_line(function, name):
    line = function.__code__.co_firstlineno
    with pytest.raises(error.Error, match=rf"(?s){name}.*test_functions.py, line {line}: \(lambda"):
        tenloom.jit(function)(X)


@each(
    lambda x, n: x[4],
    lambda x, n: x[1:3][n],
    lambda x, n: x[:2][n.max()],
    lambda x, n: x[0, 0, 0],
    lambda x, n: x[x],
    lambda x, n: x[n[0] > 0],
    lambda x, n: x + x.T,
    lambda x, n: x @ x,
    lambda x, n: x.reshape(5, -1),
    lambda x, n: x[x > 9].max(),
    lambda x, n: x[:0].min(),
    lambda x, n: x[x > 0].reshape(3, 100),
    lambda x, n: n ** (n - 1),
    lambda x, n: (n > 0) - (n > 1),
    lambda x, n: np.add(n, 0.5, out=n),
    lambda x, n: np.concatenate([x, x.T]),
    lambda x, n: np.histogram(x / 0),
    lambda x, n: np.quantile(x, 2),
    lambda x, n: np.broadcast_to(x[0], (2, 6)).fill(0),
)
def test_a_mistake_raises_as_in_numpy(function):
    with np.errstate(all="ignore"), pytest.raises((IndexError, ValueError, TypeError)) as caught:
        function(X.copy(), N.copy())
    kind = next(k for k in (IndexError, ValueError, TypeError) if isinstance(caught.value, k))
    with pytest.raises(kind):
        tenloom.jit(function)(X.copy(), N.copy())
