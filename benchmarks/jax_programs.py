"""The programs of `numpy_programs.py` in JAX's style: no mutation, and loops from `lax`."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from numpy_programs import CX, CY, OPPOSITE, WEIGHTS

jax.config.update("jax_enable_x64", True)


@jax.jit
def heat_2d(u: Any, steps: int) -> Any:
    def step(_: Any, u: Any) -> Any:
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        return u + jnp.pad(0.2 * (around - 4 * u[1:-1, 1:-1]), 1)

    return lax.fori_loop(0, steps, step, u)


@jax.jit
def wave_3d(start: Any, speed: Any, steps: int) -> Any:
    inner = (slice(1, -1),) * 3

    def step(_: Any, state: Any) -> Any:
        previous, u = state
        around = sum(
            u[(*inner[:d], side, *inner[d + 1 :])]
            for d in range(3)
            for side in (slice(2, None), slice(-2))
        )
        laplacian = around - 6 * u[inner]
        return u, jnp.pad(2 * u[inner] - previous[inner] + speed[inner] ** 2 * laplacian, 1)

    return lax.fori_loop(0, steps, step, (start, start))[1]


@jax.jit
def n_body(position: Any, velocity: Any, mass: Any, steps: int) -> Any:
    def step(_: Any, state: Any) -> Any:
        position, velocity = state
        offset = position[None, :, :] - position[:, None, :]
        pull = mass * lax.rsqrt(jnp.sum(offset**2, axis=2) + 0.01) ** 3
        velocity += 0.001 * jnp.sum(offset * pull[:, :, None], axis=1)
        return position + 0.001 * velocity, velocity

    return lax.fori_loop(0, steps, step, (position, velocity))[0]


@functools.partial(jax.jit, static_argnums=1)
def k_means(points: Any, k: int, steps: int) -> Any:
    def step(_: Any, centres: Any) -> Any:
        labels = ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=2).argmin(axis=1)
        return jax.ops.segment_sum(points, labels, k) / jnp.bincount(labels, length=k)[:, None]

    return lax.fori_loop(0, steps, step, points[:k])


def _normal_cdf(d: Any) -> Any:
    k = 1 / (1 + 0.2316419 * jnp.abs(d))
    series = k * (
        0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429)))
    )
    tail = jnp.exp(-0.5 * d * d) / jnp.sqrt(2 * jnp.pi) * series
    return jnp.where(d > 0, 1 - tail, tail)


@jax.jit
def black_scholes(spot: Any, strike: Any, years: Any, rate: float, sigma: float) -> Any:
    spread = sigma * jnp.sqrt(years)
    d1 = (jnp.log(spot / strike) + (rate + 0.5 * sigma**2) * years) / spread
    discounted = strike * jnp.exp(-rate * years)
    call = spot * _normal_cdf(d1) - discounted * _normal_cdf(d1 - spread)
    return call, call - spot + discounted


@jax.jit
def mandelbrot(x: Any, y: Any, steps: int) -> Any:
    c = x[None, :] + 1j * y[:, None]

    def step(_: Any, state: Any) -> Any:
        z, counts = state
        inside = z.real**2 + z.imag**2 <= 4
        return jnp.where(inside, z * z + c, z), counts + inside

    return lax.fori_loop(0, steps, step, (jnp.zeros_like(c), jnp.zeros(c.shape, int)))[1]


@jax.jit
def covariance(data: Any) -> Any:
    centred = data - data.mean(axis=0)
    matrix = centred.T @ centred / (len(data) - 1)
    deviation = jnp.sqrt(jnp.diag(matrix))
    return matrix, matrix / jnp.outer(deviation, deviation)


@jax.jit
def edges(image: Any) -> Any:
    rgb = image.astype(jnp.uint16)
    grey = ((77 * rgb[..., 0] + 150 * rgb[..., 1] + 29 * rgb[..., 2]) >> 8).astype(jnp.uint8)
    shares = jnp.cumsum(jnp.bincount(grey.ravel().astype(jnp.int32), length=256))
    equalised = (shares * 255 // grey.size).astype(jnp.uint8)[grey]
    p = jnp.pad(equalised, 1, mode="edge").astype(jnp.int16)
    gx = (p[:-2, 2:] + 2 * p[1:-1, 2:] + p[2:, 2:]) - (p[:-2, :-2] + 2 * p[1:-1, :-2] + p[2:, :-2])
    gy = (p[2:, :-2] + 2 * p[2:, 1:-1] + p[2:, 2:]) - (p[:-2, :-2] + 2 * p[:-2, 1:-1] + p[:-2, 2:])
    return jnp.clip(jnp.abs(gx) + jnp.abs(gy), 0, 255).astype(jnp.uint8)


@jax.jit
def lattice_boltzmann(f: Any, solid: Any, omega: float) -> Any:
    density = f.sum(axis=0)
    ux = (CX[:, None, None] * f).sum(axis=0) / density
    uy = (CY[:, None, None] * f).sum(axis=0) / density
    cu = 3 * (CX[:, None, None] * ux + CY[:, None, None] * uy)
    equilibrium = WEIGHTS[:, None, None] * density * (1 + cu + 0.5 * cu**2 - 1.5 * (ux**2 + uy**2))
    collided = jnp.where(solid, f[OPPOSITE], f - omega * (f - equilibrium))
    return jnp.stack([jnp.roll(collided[i], (CX[i], CY[i]), axis=(0, 1)) for i in range(9)])


@jax.jit
def life(board: Any, steps: int) -> Any:
    def step(_: Any, board: Any) -> Any:
        neighbours = sum(
            jnp.roll(board, (i, j), axis=(0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j
        )
        return ((neighbours == 3) | ((board == 1) & (neighbours == 2))).astype(jnp.uint8)

    return lax.fori_loop(0, steps, step, board)


@jax.jit
def conjugate_gradients(b: Any, tolerance: float) -> Any:
    def step(state: Any) -> Any:
        x, r, p, squared = state
        wide = jnp.pad(p, 1)
        q = 4.01 * p - wide[2:, 1:-1] - wide[:-2, 1:-1] - wide[1:-1, 2:] - wide[1:-1, :-2]
        alpha = squared / jnp.sum(p * q)
        r -= alpha * q
        after = jnp.sum(r * r)
        return x + alpha * p, r, r + after / squared * p, after

    first = jnp.zeros_like(b), b, b, jnp.sum(b * b)
    return lax.while_loop(lambda state: jnp.sqrt(state[3]) > tolerance, step, first)[0]


@jax.jit
def logistic_regression(features: Any, labels: Any, steps: int) -> Any:
    def step(_: Any, weights: Any) -> Any:
        predicted = 1 / (1 + jnp.exp(-(features @ weights)))
        return weights - 0.5 * ((predicted - labels) @ features) / len(labels)

    return lax.fori_loop(0, steps, step, jnp.zeros(features.shape[1]))
