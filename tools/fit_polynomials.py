#!/usr/bin/env python3
"""Prints the coefficients of the float polynomials in include/weft/cpu/math/, lowest power first. Needs NumPy."""

import math
from collections.abc import Callable

import numpy as np


def fit(name: str, f: Callable[[float], float], low: float, high: float, degree: int) -> None:
    """Least squares in relative error on Chebyshev nodes, which comes close to the minimax fit."""
    nodes = 2000
    x = (low + high) / 2 + (high - low) / 2 * np.cos(np.pi * (np.arange(nodes) + 0.5) / nodes)
    y = np.array([f(value) for value in x])
    basis = np.vander(x, degree + 1, increasing=True) / y[:, None]
    fixed: list[float] = []
    # Each coefficient is rounded to float in turn, and the later ones are fitted again to make up for it.
    for power in range(degree + 1):
        rest = 1 - basis[:, :power] @ np.array(fixed)
        fixed.append(float(np.float32(np.linalg.lstsq(basis[:, power:], rest, rcond=None)[0][0])))
    error = np.abs(basis @ np.array(fixed) - 1).max()
    print(f"{name} ({error:.1e}): " + ", ".join(f"{np.float32(c)!s}F" for c in fixed))


def taylor(z: float, first: int) -> float:
    """1/first! - z/(first + 2)! + z^2/(first + 4)! ..., the tail of the sine or the cosine."""
    return sum((-z) ** k / math.factorial(first + 2 * k) for k in range(12))


def scaled_erfc(u: float) -> float:
    """(x + 2) exp(x^2) erfc(x), where u = (x - 2) / (x + 2)."""
    x = 2 * (1 + u) / (1 - u)
    return (x + 2) * math.exp(x * x) * math.erfc(x)


def scaled_normal_tail(t: float) -> float:
    """exp(x^2 / 2) / t times the chance that a normal variable is above x, where t = 4 / (4 + x)."""
    x = 4 / t - 4
    return math.exp(x * x / 2) / t * math.erfc(x / math.sqrt(2)) / 2


if __name__ == "__main__":
    fit("exp", lambda r: (math.expm1(r) - r) / r**2, -0.35, 0.35, 5)
    fit("sin", lambda z: -taylor(z, 3), 0, 0.65, 2)
    fit("cos", lambda z: -taylor(z, 2), 0, 0.65, 3)
    fit("erf_small", lambda z: math.erf(math.sqrt(z)) / math.sqrt(z), 0, 1, 6)
    fit("erf_large", lambda t: math.log(math.erfc(t + 1)), 0, 3, 7)
    fit("erfc", scaled_erfc, -1, 0.68, 10)
    fit("normal_cdf", scaled_normal_tail, 0.4, 1, 6)
