"""Twelve programs as a scientist writes them in NumPy. Nothing here knows of any compiler."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def heat_2d(u: Array, steps: int) -> Array:
    u = u.copy()
    for _ in range(steps):
        u[1:-1, 1:-1] += 0.2 * (
            u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        )
    return u


def wave_3d(start: Array, speed: Array, steps: int) -> Array:
    previous, u = start.copy(), start.copy()
    for _ in range(steps):
        laplacian = (
            u[2:, 1:-1, 1:-1]
            + u[:-2, 1:-1, 1:-1]
            + u[1:-1, 2:, 1:-1]
            + u[1:-1, :-2, 1:-1]
            + u[1:-1, 1:-1, 2:]
            + u[1:-1, 1:-1, :-2]
            - 6 * u[1:-1, 1:-1, 1:-1]
        )
        following = np.zeros_like(u)
        following[1:-1, 1:-1, 1:-1] = (
            2 * u[1:-1, 1:-1, 1:-1]
            - previous[1:-1, 1:-1, 1:-1]
            + speed[1:-1, 1:-1, 1:-1] ** 2 * laplacian
        )
        previous, u = u, following
    return u


def accelerations(position: Array, mass: Array) -> Array:
    offset = position[None, :, :] - position[:, None, :]
    inverse_cube = (np.sum(offset**2, axis=2) + 0.01) ** -1.5
    return np.sum(offset * (mass * inverse_cube)[:, :, None], axis=1)


def n_body(position: Array, velocity: Array, mass: Array, steps: int) -> Array:
    position, velocity, dt = position.copy(), velocity.copy(), 0.001
    for _ in range(steps):
        velocity += dt * accelerations(position, mass)
        position += dt * velocity
    return position


def k_means(points: Array, k: int, steps: int) -> Array:
    centres = points[:k].copy()
    for _ in range(steps):
        distances = ((points[:, None, :] - centres[None, :, :]) ** 2).sum(axis=2)
        labels = distances.argmin(axis=1)
        for j in range(k):
            centres[j] = points[labels == j].mean(axis=0)
    return centres


def normal_cdf(d: Array) -> Array:
    k = 1 / (1 + 0.2316419 * np.abs(d))
    series = k * (
        0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429)))
    )
    tail = np.exp(-0.5 * d * d) / np.sqrt(2 * np.pi) * series
    return np.where(d > 0, 1 - tail, tail)


def black_scholes(spot: Array, strike: Array, years: Array, rate: float, sigma: float) -> Any:
    d1 = (np.log(spot / strike) + (rate + 0.5 * sigma**2) * years) / (sigma * np.sqrt(years))
    d2 = d1 - sigma * np.sqrt(years)
    discounted = strike * np.exp(-rate * years)
    call = spot * normal_cdf(d1) - discounted * normal_cdf(d2)
    return call, call - spot + discounted


def mandelbrot(x: Array, y: Array, steps: int) -> Array:
    c = x[None, :] + 1j * y[:, None]
    z = np.zeros_like(c)
    counts = np.zeros(c.shape, dtype=np.int64)
    for _ in range(steps):
        inside = np.abs(z) <= 2
        z[inside] = z[inside] ** 2 + c[inside]
        counts += inside
    return counts


def covariance(data: Array) -> Any:
    centred = data - data.mean(axis=0)
    matrix = centred.T @ centred / (len(data) - 1)
    deviation = np.sqrt(np.diag(matrix))
    return matrix, matrix / np.outer(deviation, deviation)


def edges(image: Array) -> Array:
    rgb = image.astype(np.uint16)
    grey = ((77 * rgb[..., 0] + 150 * rgb[..., 1] + 29 * rgb[..., 2]) >> 8).astype(np.uint8)
    shares = np.cumsum(np.bincount(grey.ravel(), minlength=256))
    equalised = (shares * 255 // grey.size).astype(np.uint8)[grey]
    p = np.pad(equalised, 1, mode="edge").astype(np.int16)
    gx = (p[:-2, 2:] + 2 * p[1:-1, 2:] + p[2:, 2:]) - (p[:-2, :-2] + 2 * p[1:-1, :-2] + p[2:, :-2])
    gy = (p[2:, :-2] + 2 * p[2:, 1:-1] + p[2:, 2:]) - (p[:-2, :-2] + 2 * p[:-2, 1:-1] + p[:-2, 2:])
    return np.clip(np.abs(gx) + np.abs(gy), 0, 255).astype(np.uint8)


CX = np.array([0, 1, 0, -1, 0, 1, -1, -1, 1])
CY = np.array([0, 0, 1, 0, -1, 1, 1, -1, -1])
WEIGHTS = np.array([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4)
OPPOSITE = np.array([0, 3, 4, 1, 2, 7, 8, 5, 6])


def lattice_boltzmann(f: Array, solid: Array, omega: float) -> Array:
    density = f.sum(axis=0)
    ux = (CX[:, None, None] * f).sum(axis=0) / density
    uy = (CY[:, None, None] * f).sum(axis=0) / density
    cu = 3 * (CX[:, None, None] * ux + CY[:, None, None] * uy)
    equilibrium = WEIGHTS[:, None, None] * density * (1 + cu + 0.5 * cu**2 - 1.5 * (ux**2 + uy**2))
    collided = f - omega * (f - equilibrium)
    collided[:, solid] = f[OPPOSITE][:, solid]
    streamed = np.empty_like(f)
    for i in range(9):
        streamed[i] = np.roll(collided[i], (CX[i], CY[i]), axis=(0, 1))
    return streamed


def life(board: Array, steps: int) -> Array:
    for _ in range(steps):
        neighbours = sum(
            np.roll(board, (i, j), axis=(0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j
        )
        board = ((neighbours == 3) | ((board == 1) & (neighbours == 2))).astype(np.uint8)
    return board


def poisson_matrix_times(v: Array) -> Array:
    p = np.pad(v, 1)
    return 4.01 * v - p[2:, 1:-1] - p[:-2, 1:-1] - p[1:-1, 2:] - p[1:-1, :-2]


def conjugate_gradients(b: Array, tolerance: float) -> Array:
    x = np.zeros_like(b)
    r = b.copy()
    p = r.copy()
    squared = np.sum(r * r)
    while np.sqrt(squared) > tolerance:
        q = poisson_matrix_times(p)
        alpha = squared / np.sum(p * q)
        x += alpha * p
        r -= alpha * q
        before, squared = squared, np.sum(r * r)
        p = r + squared / before * p
    return x


def logistic_regression(features: Array, labels: Array, steps: int) -> Array:
    weights = np.zeros(features.shape[1])
    for _ in range(steps):
        predicted = 1 / (1 + np.exp(-features @ weights))
        weights -= 0.5 * features.T @ (predicted - labels) / len(labels)
    return weights


def inputs(scale: int = 1) -> dict[Callable[..., Any], Callable[[], tuple[Any, ...]]]:
    """Maps each program to a function that makes its arguments. `scale` divides their extents."""
    draw = np.random.default_rng(0)

    def uniform(*shape: int) -> Array:
        return draw.uniform(size=[n // scale if n > 20 else n for n in shape])

    def axis(first: float, last: float) -> Array:
        return np.linspace(first, last, 600 // scale)

    def flow() -> Array:
        return WEIGHTS[:, None, None] * (1 + 0.1 * uniform(9, 400, 600))

    def blobs() -> Array:
        points = uniform(50000, 8)
        return points + np.arange(len(points))[:, None] % 8

    return {
        heat_2d: lambda: (uniform(1000, 1000), 100),
        wave_3d: lambda: (uniform(128, 128, 128), 0.4 * uniform(128, 128, 128), 30),
        n_body: lambda: (uniform(1000, 3), uniform(1000, 3), uniform(1000), 10),
        k_means: lambda: (blobs(), 8, 10),
        black_scholes: lambda: (*(x + 0.5 for x in uniform(3, 1000000)), 0.02, 0.3),
        mandelbrot: lambda: (axis(-2, 0.6), axis(-1.2, 1.2), 100),
        covariance: lambda: (uniform(4000, 500),),
        edges: lambda: ((uniform(1080, 1920, 3) ** 2 * 256).astype(np.uint8),),
        lattice_boltzmann: lambda: (flow(), uniform(400, 600) < 0.05, 1.2),
        life: lambda: ((uniform(1000, 1000) < 0.3).astype(np.uint8), 50),
        conjugate_gradients: lambda: (uniform(400, 400), 1e-8),
        logistic_regression: lambda: (uniform(20000, 100) - 0.5, uniform(20000).round(), 50),
    }
