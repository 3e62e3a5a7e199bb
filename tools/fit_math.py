"""Fits the polynomials of `src/lower/polynomials.h`, and prints them as C++."""

from collections.abc import Callable
from typing import Any

import mpmath as mp
import numpy as np

mp.mp.dps = 60
Function = Callable[[Any], Any]


def interpolated(f: Function, low: Any, high: Any, terms: int) -> list[float]:
    """At Chebyshev's nodes, which is close to the best."""
    return [float(c) for c in reversed(mp.chebyfit(f, [low, high], terms))]


def weighted(f: Function, weight: Function, high: float, terms: int) -> list[float]:
    """Lawson's iteration, toward the least greatest weighted error."""
    x = high * (1 - np.cos(np.linspace(1e-3, np.pi, 2000))) / 2
    y, w = (np.array([float(g(mp.mpf(point))) for point in x]) for g in (f, weight))
    emphasis = np.ones_like(x)
    for _ in range(200):
        fit = np.polynomial.Polynomial.fit(x, y, terms - 1, w=w * np.sqrt(emphasis))
        emphasis *= np.abs(fit(x) - y) * w + 1e-30
        emphasis /= emphasis.max()
    return list(fit.convert().coef)


def exp_tail(r: Any) -> Any:
    return (mp.expm1(r) - r) / r**2 if r else mp.mpf(0.5)


def erf_seed(x: Any) -> Any:
    """The u / x - 1 for which erf(x) is 1 - (1 - u / 8) ** 8."""
    return 8 * (1 - mp.erfc(x) ** (1 / 8)) / x - 1


def scaled_erfc(t: Any) -> Any:
    """exp(x ** 2) erfc(x), where t is (x - 2.5) / (x + 2.5)."""
    x = 2.5 * (1 + t) / (1 - t)
    return mp.exp(x * x) * mp.erfc(x)


def odd_tail(f: Function) -> Function:
    """What multiplies x ** 3 in f(x) - x, as a function of x ** 2."""
    return lambda z: (f(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


HALF_LN2 = mp.log(2) / 2 * 1.001
ROOT_2 = mp.sqrt(2)
POLYNOMIALS = {
    "kExpSingle": interpolated(exp_tail, -HALF_LN2, HALF_LN2, 5),
    "kExpDouble": interpolated(exp_tail, -HALF_LN2, HALF_LN2, 11),
    "kLogSingle": interpolated(lambda f: (mp.log1p(f) - f) / f**2, 1 / ROOT_2 - 1, ROOT_2 - 1, 9),
    "kLogDouble": interpolated(lambda z: 2 * odd_tail(mp.atanh)(z), 0, (3 - 2 * ROOT_2) ** 2, 7),
    "kSineSingle": interpolated(odd_tail(mp.sin), 0, (mp.pi / 2) ** 2 * 1.001, 5),
    "kSineDouble": interpolated(odd_tail(mp.sin), 0, (mp.pi / 2) ** 2 * 1.001, 8),
    "kTangentSingle": interpolated(odd_tail(mp.tan), 0, (mp.pi / 4) ** 2 * 1.001, 7),
    "kTangentDouble": interpolated(odd_tail(mp.tan), 0, (mp.pi / 4) ** 2 * 1.001, 15),
    "kErf": weighted(erf_seed, lambda x: x * mp.erfc(x) ** (7 / 8) / mp.erf(x), 4.0, 8),
    "kErfNear": interpolated(lambda z: mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1, 0, 1, 12),
    "kErfFar": interpolated(scaled_erfc, mp.mpf(-3) / 7, mp.mpf(7) / 17, 15),
    "kArctangentSingle": interpolated(odd_tail(mp.atan), 0, 1, 9),
    "kArctangentDouble": interpolated(odd_tail(mp.atan), 0, 1, 21),
}

for name, coefficients in POLYNOMIALS.items():
    print(f"constexpr std::array {name}{{{', '.join(repr(float(c)) for c in coefficients)}}};")
