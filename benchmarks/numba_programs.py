"""The programs of `numpy_programs.py` in Numba's style: explicit loops, the outer ones parallel."""

from typing import Any

import numpy as np
from numba import njit, prange
from numpy_programs import CX, CY, OPPOSITE, WEIGHTS, Array

parallel = njit(parallel=True, fastmath=True, error_model="numpy")


@parallel
def heat_2d(u: Array, steps: int) -> Array:
    u, v = u.copy(), u.copy()
    for _ in range(steps):
        for i in prange(1, u.shape[0] - 1):
            above, row, below, new = u[i - 1], u[i], u[i + 1], v[i]
            for j in range(u.shape[1] - 2):
                around = below[j + 1] + above[j + 1] + row[j + 2] + row[j]
                new[j + 1] = row[j + 1] + 0.2 * (around - 4 * row[j + 1])
        u, v = v, u
    return u


@parallel
def wave_3d(start: Array, speed: Array, steps: int) -> Array:
    previous, u = start.copy(), start.copy()
    for step in range(steps):
        for i in prange(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                row, new, c = u[i, j], previous[i, j], speed[i, j]
                north, south, east, west = u[i + 1, j], u[i - 1, j], u[i, j + 1], u[i, j - 1]
                for k in range(u.shape[2] - 2):
                    m = k + 1
                    around = north[m] + south[m] + east[m] + west[m] + row[k + 2] + row[k]
                    new[m] = 2 * row[m] - new[m] + c[m] ** 2 * (around - 6 * row[m])
        if step < 2:
            previous[0] = previous[-1] = 0
            previous[:, 0] = previous[:, -1] = 0
            previous[:, :, 0] = previous[:, :, -1] = 0
        previous, u = u, previous
    return u


@parallel
def n_body(position: Array, velocity: Array, mass: Array, steps: int) -> Array:
    position, velocity, dt = position.copy(), velocity.copy(), 0.001
    for _ in range(steps):
        for i in prange(len(mass)):
            ax = ay = az = 0.0
            for j in range(len(mass)):
                dx = position[j, 0] - position[i, 0]
                dy = position[j, 1] - position[i, 1]
                dz = position[j, 2] - position[i, 2]
                square = dx * dx + dy * dy + dz * dz + 0.01
                pull = mass[j] / (square * np.sqrt(square))
                ax, ay, az = ax + dx * pull, ay + dy * pull, az + dz * pull
            velocity[i, 0] += dt * ax
            velocity[i, 1] += dt * ay
            velocity[i, 2] += dt * az
        position += dt * velocity
    return position


@parallel
def k_means(points: Array, k: int, steps: int) -> Array:
    centres, labels = points[:k].copy(), np.empty(len(points), np.int64)
    for _ in range(steps):
        for i in prange(len(points)):
            least, nearest = 1e300, 0
            for j in range(k):
                distance = 0.0
                for d in range(points.shape[1]):
                    distance += (points[i, d] - centres[j, d]) ** 2
                if distance < least:
                    least, nearest = distance, j
            labels[i] = nearest
        sums, counts = np.zeros_like(centres), np.zeros((k, 1))
        for i in range(len(points)):
            counts[labels[i], 0] += 1
            for d in range(points.shape[1]):
                sums[labels[i], d] += points[i, d]
        centres = sums / counts
    return centres


@njit(fastmath=True, error_model="numpy")
def _normal_cdf(d: float) -> Any:
    k = 1 / (1 + 0.2316419 * abs(d))
    series = k * (
        0.31938153 + k * (-0.356563782 + k * (1.781477937 + k * (-1.821255978 + k * 1.330274429)))
    )
    tail = np.exp(-0.5 * d * d) / np.sqrt(2 * np.pi) * series
    return 1 - tail if d > 0 else tail


@parallel
def black_scholes(spot: Array, strike: Array, years: Array, rate: float, sigma: float) -> Any:
    call, put = np.empty_like(spot), np.empty_like(spot)
    for i in prange(len(spot)):
        spread = sigma * np.sqrt(years[i])
        d1 = (np.log(spot[i] / strike[i]) + (rate + 0.5 * sigma**2) * years[i]) / spread
        discounted = strike[i] * np.exp(-rate * years[i])
        call[i] = spot[i] * _normal_cdf(d1) - discounted * _normal_cdf(d1 - spread)
        put[i] = call[i] - spot[i] + discounted
    return call, put


@parallel
def mandelbrot(x: Array, y: Array, steps: int) -> Array:
    counts = np.empty((len(y), len(x)), np.int64)
    for i in prange(len(y)):
        for j in range(len(x)):
            a, b, count = 0.0, 0.0, 0
            while count < steps and a * a + b * b <= 4:
                a, b, count = a * a - b * b + x[j], 2 * a * b + y[i], count + 1
            counts[i, j] = count
    return counts


@parallel
def covariance(data: Array) -> Any:
    centred = data - data.sum(axis=0) / len(data)
    matrix = centred.T @ centred / (len(data) - 1)
    deviation = np.sqrt(np.diag(matrix))
    return matrix, matrix / np.outer(deviation, deviation)


@parallel
def edges(image: Array) -> Array:
    height, width, _ = image.shape
    grey, counts = np.empty((height, width), np.uint8), np.zeros((height, 256), np.int32)
    for i in prange(height):
        for j in range(width):
            grey[i, j] = (77 * image[i, j, 0] + 150 * image[i, j, 1] + 29 * image[i, j, 2]) >> 8
        for j in range(width):
            counts[i, grey[i, j]] += 1
    table = (np.cumsum(counts.sum(axis=0)) * 255 // grey.size).astype(np.uint8)
    p, result = np.empty((height + 2, width + 2), np.int16), np.empty((height, width), np.uint8)
    for i in prange(height + 2):
        row = grey[min(max(i - 1, 0), height - 1)]
        for j in range(width):
            p[i, j + 1] = table[row[j]]
        p[i, 0], p[i, width + 1] = p[i, 1], p[i, width]
    for i in prange(height):
        a, b, c = p[i], p[i + 1], p[i + 2]
        for j in range(width):
            gx = np.int16(a[j + 2] + 2 * b[j + 2] + c[j + 2] - a[j] - 2 * b[j] - c[j])
            gy = np.int16(c[j] + 2 * c[j + 1] + c[j + 2] - a[j] - 2 * a[j + 1] - a[j + 2])
            result[i, j] = min(abs(gx) + abs(gy), 255)
    return result


@parallel
def lattice_boltzmann(f: Array, solid: Array, omega: float) -> Array:
    _, nx, ny = f.shape
    streamed = np.empty_like(f)
    for x in prange(nx):
        for y in range(ny):
            density = ux = uy = 0.0
            for i in range(9):
                density += f[i, x, y]
                ux += CX[i] * f[i, x, y]
                uy += CY[i] * f[i, x, y]
            ux, uy = ux / density, uy / density
            for i in range(9):
                cu = 3 * (CX[i] * ux + CY[i] * uy)
                settled = WEIGHTS[i] * density * (1 + cu + 0.5 * cu**2 - 1.5 * (ux**2 + uy**2))
                value = f[i, x, y] - omega * (f[i, x, y] - settled)
                to_x, to_y = x + CX[i], y + CY[i]
                to_x, to_y = 0 if to_x == nx else to_x, 0 if to_y == ny else to_y
                streamed[i, to_x, to_y] = f[OPPOSITE[i], x, y] if solid[x, y] else value
    return streamed


@parallel
def life(board: Array, steps: int) -> Array:
    board, after = board.copy(), np.empty_like(board)
    height, width = board.shape
    for _ in range(steps):
        for i in prange(height):
            a, b, c, new = board[i - 1], board[i], board[(i + 1) % height], after[i]
            for j in range(width - 2):
                sides = a[j] + a[j + 2] + b[j] + b[j + 2] + c[j] + c[j + 2]
                n = np.uint8(sides + a[j + 1] + c[j + 1])
                new[j + 1] = (n == 3) | ((b[j + 1] == 1) & (n == 2))
            for j in (0, width - 1):
                k = (j + 1) % width
                m = a[j - 1] + a[j] + a[k] + b[j - 1] + b[k] + c[j - 1] + c[j] + c[k]
                new[j] = (m == 3) | ((b[j] == 1) & (m == 2))
        board, after = after, board
    return board


@parallel
def conjugate_gradients(b: Array, tolerance: float) -> Array:
    height, width = b.shape
    x, r, q, p = np.zeros_like(b), b.copy(), np.empty_like(b), np.zeros((height + 2, width + 2))
    p[1:-1, 1:-1] = b
    squared = np.sum(r * r)
    while np.sqrt(squared) > tolerance:
        energy = 0.0
        for i in prange(height):
            for j in range(width):
                around = p[i + 2, j + 1] + p[i, j + 1] + p[i + 1, j + 2] + p[i + 1, j]
                q[i, j] = 4.01 * p[i + 1, j + 1] - around
                energy += p[i + 1, j + 1] * q[i, j]
        alpha, after = squared / energy, 0.0
        for i in prange(height):
            for j in range(width):
                x[i, j] += alpha * p[i + 1, j + 1]
                r[i, j] -= alpha * q[i, j]
                after += r[i, j] * r[i, j]
        beta, squared = after / squared, after
        for i in prange(height):
            for j in range(width):
                p[i + 1, j + 1] = r[i, j] + beta * p[i + 1, j + 1]
    return x


@parallel
def logistic_regression(features: Array, labels: Array, steps: int) -> Array:
    count, width = features.shape
    weights, parts = np.zeros(width), 16
    for _ in range(steps):
        slopes = np.zeros((parts, width))
        for part in prange(parts):
            for i in range(part * count // parts, (part + 1) * count // parts):
                row, score = features[i], 0.0
                for d in range(width):
                    score += row[d] * weights[d]
                miss = 1 / (1 + np.exp(-score)) - labels[i]
                for d in range(width):
                    slopes[part, d] += miss * row[d]
        weights -= 0.5 * slopes.sum(axis=0) / count
    return weights
