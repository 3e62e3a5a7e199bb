"""Operators that are unlike the dense ones: sparse, masked, small, odd or in float64."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from operators import Operator, attention, convolution, matmul, over_last


def _with_numba(loops: Callable[..., Any], *inputs: Any) -> Callable[[], Any]:
    import numba

    return functools.partial(numba.njit(parallel=True)(loops), *inputs)


def sparse_product(n: int, per_row: int) -> Operator:
    def inputs() -> list[Any]:
        rng = np.random.default_rng(0)
        starts = np.sort(rng.integers(0, n * per_row, n + 1, "int32"))
        starts[[0, -1]] = 0, n * per_row
        columns = rng.integers(0, n, n * per_row, "int32")
        return [starts, columns, rng.random(n * per_row, "float32"), rng.random(n, "float32")]

    def formula(te: Any, starts: Any, columns: Any, values: Any, x: Any) -> Any:
        def row(i: Any) -> Any:
            k = te.reduce_axis((starts[i], starts[i + 1]), "k")
            return te.sum(values[k] * x[columns[k]], axis=k)

        return te.compute((n,), row, "y")

    def with_torch(t: Any, starts: Any, columns: Any, values: Any, x: Any) -> Any:
        rows = t.repeat_interleave(starts.long().diff())
        return t.zeros_like(x).index_add_(0, rows, values * x[columns.long()])

    def with_scipy(starts: Any, columns: Any, values: Any, x: Any) -> Callable[[], Any]:
        import scipy.sparse

        matrix = scipy.sparse.csr_array((values, columns, starts), (n, n))
        return lambda: matrix @ x

    return Operator(
        f"CSR product {n}, {per_row} a row",
        [(n + 1,), (n * per_row,), (n * per_row,), (n,)],
        formula,
        with_torch,
        inputs=inputs,
        peers={"scipy": with_scipy},
        races_torch=False,
    )


def heat(n: int) -> Operator:
    def formula(te: Any, u: Any) -> Any:
        def point(i: Any, j: Any) -> Any:
            around = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]
            is_inside = te.all(i > 0, i < n - 1, j > 0, j < n - 1)
            return te.if_then_else(is_inside, u[i, j] + 0.25 * (around - 4 * u[i, j]), u[i, j])

        return te.compute((n, n), point, "next")

    def with_torch(_: Any, u: Any) -> Any:
        out, around = u.clone(), u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]
        out[1:-1, 1:-1] += 0.25 * (around - 4 * u[1:-1, 1:-1])
        return out

    def with_numba(u: Any) -> Callable[[], Any]:
        from numba import prange

        def loops(u: Any) -> Any:
            out = np.empty_like(u)
            for i in prange(1, n - 1):
                out[i, 0], out[i, n - 1] = u[i, 0], u[i, n - 1]
                out[0, i], out[n - 1, i] = u[0, i], u[n - 1, i]
                for j in range(1, n - 1):
                    around = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]
                    out[i, j] = u[i, j] + 0.25 * (around - 4 * u[i, j])
            for i in (0, n - 1):
                out[i, 0], out[i, n - 1] = u[i, 0], u[i, n - 1]
            return out

        return _with_numba(loops, u)

    name = f"heat stencil {n} float64"
    return Operator(
        name, [(n, n)], formula, with_torch, dtype="float64", peers={"numba": with_numba}
    )


def n_body(n: int) -> Operator:
    def formula(te: Any, x: Any, mass: Any) -> Any:
        def pull(i: Any, j: Any) -> Any:
            square = sum((x[j, d] - x[i, d]) * (x[j, d] - x[i, d]) for d in range(3))
            return mass[j] * te.rsqrt(square + 0.125) ** 3

        pulls = te.compute((n, n), pull, "pulls")
        return over_last(
            te, te.sum, (n, 3, n), lambda i, d, j: pulls[i, j] * (x[j, d] - x[i, d]), "a"
        )

    def with_torch(_: Any, x: Any, mass: Any) -> Any:
        apart = x[None] - x[:, None]
        return ((mass * ((apart * apart).sum(-1) + 0.125).rsqrt() ** 3)[..., None] * apart).sum(1)

    def with_numba(x: Any, mass: Any) -> Callable[[], Any]:
        from numba import prange

        def loops(x: Any, mass: Any) -> Any:
            out = np.empty_like(x)
            for i in prange(n):
                ax = ay = az = 0.0
                for j in range(n):
                    dx, dy, dz = x[j, 0] - x[i, 0], x[j, 1] - x[i, 1], x[j, 2] - x[i, 2]
                    pull = mass[j] * (1 / np.sqrt(dx * dx + dy * dy + dz * dz + 0.125)) ** 3
                    ax, ay, az = ax + pull * dx, ay + pull * dy, az + pull * dz
                out[i, 0], out[i, 1], out[i, 2] = ax, ay, az
            return out

        return _with_numba(loops, x, mass)

    name, shapes = f"n-body {n} float64", [(n, 3), (n,)]
    return Operator(name, shapes, formula, with_torch, dtype="float64", peers={"numba": with_numba})


def permutation(shape: tuple[int, ...], order: tuple[int, ...]) -> Operator:
    def formula(te: Any, x: Any) -> Any:
        return te.compute(
            [shape[d] for d in order], lambda *i: x(*(i[order.index(d)] for d in range(len(i))))
        )

    name = f"permute {'x'.join(map(str, shape))} to {''.join(map(str, order))}"
    return Operator(name, [shape], formula, lambda _, x: x.permute(order).contiguous())


def concatenation(rows: int, widths: tuple[int, ...]) -> Operator:
    def formula(_: Any, *parts: Any) -> Any:
        from tenloom import topi

        return topi.concatenate(parts, 1)

    return Operator(
        f"concatenate {rows}x{'+'.join(map(str, widths))}",
        [(rows, width) for width in widths],
        formula,
        lambda t, *parts: t.cat(parts, 1),
    )


def erf(n: int) -> Operator:
    return Operator(
        f"erf {n} float64",
        [(n,)],
        lambda te, x: te.compute((n,), lambda i: te.erf(x[i] * 3)),
        lambda t, x: t.erf(x * 3),
        dtype="float64",
    )


GROUPS = {
    "unusual": [
        sparse_product(100_000, 10),
        heat(256),
        heat(2000),
        n_body(2048),
        permutation((31, 47, 53, 29), (3, 1, 0, 2)),
        permutation((31, 47, 53, 29), (0, 2, 3, 1)),
        permutation((31, 47, 53, 7), (2, 0, 1, 3)),
        matmul(50, 50, 50),
        matmul(96, 77, 83),
        convolution(64, 128, 56, 3, stride=2, batch=8),
        convolution(64, 64, 56, 3, dilation=2),
        concatenation(2048, (200, 56, 301)),
        concatenation(8, (50176, 25088, 25088)),
        erf(2**18),
        attention(8, 2048, 64),
        attention(8, 2048, 64, is_causal=True),
    ]
}
