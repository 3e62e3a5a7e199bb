"""Views, writes, constants and complex numbers."""

import numpy as np
import pytest
import torch
from helpers.devices import GPUS
from helpers.notation import assert_alike, check
from helpers.support import random

import tenloom
from tenloom import error, te

U, MASK = random((9, 7), "float64"), random((9, 7), "bool")
Z = random((4, 5), "float64") + 1j * random((4, 5), "float64", 1)


def step(u, mask):
    u[1:-1, 1:-1] += 0.2 * (
        u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
    )
    return np.abs(u[mask]).max()


def overlapping(u, mask):
    u[1:] += u[:-1]
    u[::-1] = u
    u[0], u[1] = u[1], u[0]
    u[2, 0], u[3, 0] = u[3, 0], u[2, 0]
    np.multiply(u[:, 1:], u[:, :-1], out=u[:, :-1])


def through_views(u, mask):
    row, column, copy = u[2], u.T[3], u[2].copy()
    row *= 2
    column[-2:] = row[3]
    u.reshape(3, 21)[1, ::5] = -1
    np.fill_diagonal(u, 5)
    u[4].sort()
    np.einsum("ii->i", u[:7])[1:] += 1
    return row, column, copy


def masked(u, mask):
    chosen = u[mask]
    u[u < 0] = -u[u < 0] * 2
    u[mask] += chosen
    mask[0] = False
    u[mask[:, 0]] = u[1]
    np.sqrt(u, out=u, where=u > 1)
    return chosen, chosen[::-1]


def made_inside(u, mask):
    result, totals = np.zeros(u.shape), np.zeros(3)
    alias = result
    result[1:] = u[:-1]
    alias += 1
    np.add.at(totals, mask.sum(0) % 3, u[0])
    np.maximum.at(result, (0, [1, 1]), u[0, :2] + 2)
    return result, totals


@pytest.mark.parametrize("function", [step, overlapping, through_views, masked, made_inside])
def test_writes(function):
    check(function, U, MASK)


def test_a_reshape_that_may_be_a_copy_is_not_written():
    def write(x):
        x.reshape(-1)[0] = 1

    with pytest.raises(ValueError, match="only if it is contiguous"):
        tenloom.jit(write)(U.copy().T)
    with pytest.raises(NotImplementedError, match=r"\.copy\(\)"):
        tenloom.jit(lambda x: write(x.T))(U.copy())


@pytest.mark.parametrize("size", [3, 300_000])
def test_a_change_to_a_captured_array_is_seen(size):
    weights = np.arange(size, dtype="float64")
    scaled = tenloom.jit(lambda x: x * weights[1:])
    for turn in range(9):
        weights[size // 2] += turn % 4 == 0
        assert_alike(scaled(np.ones(1)), weights[1:])


def test_a_captured_array_is_never_changed_in_silence():
    total = np.zeros(7)

    def by_subscript(x):
        total[:] = x[0]

    for function in (
        by_subscript,
        lambda x: np.add(x[0], 1, out=total),
        lambda x: np.add.at(total, 0, x[0, 0]),
    ):
        with pytest.raises(NotImplementedError, match="pass that array as an argument"):
            tenloom.jit(function)(U)
    assert not total.any()


def test_a_captured_array_cannot_also_be_a_changed_argument():
    own = np.ones(3)
    with pytest.raises(ValueError, match="shares memory"):
        tenloom.jit(lambda x: np.add(x, 1, out=x) + own)(own)


def test_an_object_keeps_its_array():
    state = {"u": U}

    def advance(x):
        state["u"] = state["u"] + x
        return x

    with pytest.raises(NotImplementedError, match="cannot replace the array 'u'"):
        tenloom.jit(advance)(U)
    assert state["u"] is U


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("width", [5, 200, 256])
def test_a_roll_wraps_inside_a_vector(dtype, width):
    check(lambda x: sum(np.roll(x, (1, n), (0, 1)) for n in (-1, 3, 70)), random((4, width), dtype))


def test_a_matrix_times_its_own_transpose():
    check(lambda x: (x.T @ x, x @ x.T), random((193, 201), "float64"))


def test_constants_still_have_values_for_python():
    cache = {}

    def smooth(x):
        if "taps" not in cache:
            cache["taps"] = np.array([1.0, 2, 1]) / 4
        taps, count = cache["taps"], int(np.arange(3).sum())
        assert taps[0] < taps[1]
        return te.compute((7,), lambda i: sum(float(taps[k]) * x[i + k, 0] for k in range(count)))

    assert_alike(tenloom.jit(smooth)(U), np.convolve(U[:, 0], [0.25, 0.5, 0.25], "valid"))
    assert_alike(cache["taps"], np.array([0.25, 0.5, 0.25]))
    assert type(cache["taps"]) is np.ndarray


def test_an_installed_package_works_out_constants():
    signal = pytest.importorskip("scipy.signal")
    check(lambda x: np.convolve(x[0], signal.firwin(5, 0.3), "same"), U)


def test_a_formula_reads_views_and_captured_arrays():
    def formula(x):
        k, rest = te.reduce_axis((0, 7)), x[1:]
        return te.compute((8,), lambda i: te.sum(np.exp(rest[i, k]) * U[0, k], axis=k))

    assert_alike(tenloom.jit(formula)(U), np.exp(U[1:]) @ U[0])


def test_a_function_with_no_source_takes_the_notation_too():
    function = eval("lambda x: np.sum(x[1:] * U[:-1], axis=0) + np.zeros(7)")
    check(function, U)


def rotate(z, x):
    z[1:] *= 1j
    z[abs(z) > 1] = 0
    z.real[0] += x[0]
    return z.conj().T @ z


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize(
    "function",
    [
        rotate,
        lambda z, x: (z * z - x / z, z**3, z**-2, z**z, 2j * x + 1, z / x, z == z[0], -z),
        lambda z, x: [f(z) for f in (np.exp, np.log, np.sqrt, np.sin, np.tan, np.tanh, np.log1p)],
        lambda z, x: [f(z) for f in (np.abs, np.angle, np.sign, np.cosh, np.expm1, np.isfinite)],
        lambda z, x: (z.sum(0), z.mean(), z.var(), z.cumsum(1), np.linalg.norm(z), np.vdot(z, z)),
        lambda z, x: (np.where(x > 0, z, 1), np.stack([z[0], x]), np.roll(z, 1), z[0, 1], z.imag),
        lambda z, x: (np.einsum("ij,j", z, x), np.convolve(z[0], z[1]), x.astype(complex)),
    ],
)
def test_complex_numbers(function, dtype):
    check(function, Z.astype(dtype), Z.real[0].astype(np.finfo(dtype).dtype))


def test_complex_arrays_of_each_library():
    jnp = pytest.importorskip("jax.numpy")
    square, z = tenloom.jit(lambda z: z[1:] * z[1:]), Z.astype("complex64")
    for own in (z.T.copy().T, torch.tensor(z), jnp.asarray(z), tenloom.runtime.from_dlpack(z)):
        result = square(own)
        assert type(result) is type(own)
        assert_alike(np.from_dlpack(result), z[1:] ** 2)


def test_jax_differentiates_its_own_notation():
    jax, jnp = map(pytest.importorskip, ["jax", "jax.numpy"])  # The GPU kit does without them.

    def loss(x):
        for _ in range(12):
            x = jnp.tanh(x + jnp.roll(x, 1, 0) * jnp.arange(7))
        return jnp.sum(x[1:, ::2] ** 2)

    x = jnp.asarray(U / 9, "float32")
    np.testing.assert_allclose(jax.grad(tenloom.jit(loss))(x), jax.grad(loss)(x), 1e-3, 1e-4)


def relax(u, mask):
    u = u.copy()
    for _ in range(20):
        u[1:-1] = (u[2:] + u[:-2]) * np.float32([0.5, 0.4, 0.3, 0.2, 0.1, 0.3, 0.5])
        u[0, 1:3] += 1
    return u, u[mask].sum()


@pytest.mark.parametrize("target", GPUS)
def test_on_a_gpu(target):
    arrays = U.astype("float32"), MASK
    results = tenloom.jit(relax)(*(tenloom.runtime.tensor(x, target) for x in arrays))
    assert_alike([x.numpy() for x in results], relax(*arrays))


def test_outside_a_trace_a_tensor_is_no_array():
    with pytest.raises(error.TypeError, match="has no values"):
        np.exp(te.placeholder((3,)))


def test_a_write_through_a_reshape_follows_the_order_of_what_was_computed():
    def doubled(x):
        t = x * 2
        t.ravel()[0] = 9
        return t

    def turned(x, copies):
        t = (x.T + 0).copy() if copies else x.T + 0
        t.ravel()[0] = 9
        return t

    x = np.ones((2, 3))
    check(doubled, x)
    check(turned, x, True)
    with pytest.raises(ValueError, match="contiguous"):
        tenloom.jit(doubled)(x.T)
    with pytest.raises(NotImplementedError, match="may be a view or a copy"):
        tenloom.jit(turned)(x, False)


@pytest.mark.parametrize("function", [np.nanmean, np.nanmax, np.nanstd, np.nanvar])
def test_skipping_nan_keeps_the_dtype(function):
    check(lambda x: (function(x), function(x, 0)), np.float32([[1, np.nan], [2, 5], [4, 7]]))


def test_the_bounds_of_a_slice_from_data_may_be_negative_or_too_large():
    def parts(x, ends):
        a, b = ends
        return x[a:b], x[:-a], x[a:b:-2], x[b::-1], np.arange(a), np.split(x, ends)

    jitted = tenloom.jit(parts)
    for a in (-20, -9, -3, 0, 2, 9):
        for b in (-(2**40), -10, -1, 0, 4, 2**40):
            check(parts, np.arange(9.0), np.array([a, b]), jitted=jitted)


def test_an_unsigned_subscript_never_counts_from_the_end():
    ends = np.array([1, 2**64 - 1], "uint64")
    check(lambda x, ends: x[ends[0] : ends[1]], np.arange(9.0), ends)
    with pytest.raises(IndexError):
        tenloom.jit(lambda x, ends: x[ends[1]])(np.arange(9.0), ends)


def test_a_slice_may_end_at_minus_a_variable_of_a_loop():
    def prefix_sums(x):
        distance = 1
        while distance < len(x):
            x[distance:] = x[distance:] + x[:-distance]
            distance *= 2

    check(prefix_sums, np.arange(19.0))


def test_sizes_from_data_that_differ_are_reported_as_shapes():
    def add(x, ends):
        return x[: ends[0]] + x[: ends[1]]

    def fill(x, _):
        x[x > 1] = x[:3]

    check(add, np.arange(4.0), np.array([3, 3]))
    check(fill, np.arange(5.0), None)
    for function in (add, fill):
        with pytest.raises(ValueError, match="could not be broadcast"):
            tenloom.jit(function)(np.arange(4.0), np.array([2, 3]))


def test_a_lookup_names_its_table_and_does_not_copy_it():
    rows = tenloom.jit(lambda table, chosen: table[chosen])
    with pytest.raises(IndexError, match="'table'"):
        rows(U, np.array([1, 9]))
    later_rows = tenloom.jit(lambda table, chosen: table[2:][chosen])
    assert_alike(later_rows(U, np.array([6, -7])), U[2:][[6, -7]])
    assert "No scratch memory" in later_rows.explain(U, np.array([6, -7]))
    for outside in (7, -8):
        with pytest.raises(IndexError):
            later_rows(U, np.array([0, outside]))
