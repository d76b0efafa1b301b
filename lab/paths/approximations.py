"""The two polynomial approximations that every back end evaluates, fitted once per precision.

With H Hermitian and E = exp(iH):

- E = cos H + i sin H costs four Hermitian products (`exponential_rule`).
- The gradient at H is the integral over s in [0, 1] of exp(-isH) L exp(isH). Both ends of the
  integrand are known, and a few commutators then give the whole of it (`integral_rules`).

Both are fitted over an interval of norms instead of expanded about zero. For the same number of
products, that nearly doubles the norm that they reach.
"""

from functools import cache
from math import factorial
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

# Beyond this norm of one increment, float32 loses the phase, so the work is redone in float64.
FLOAT32_NORM_LIMIT = 32.0  # for the torch and Triton back ends; the CPU's redoes less
# Each squaring doubles the distance from the unitary group; this often, it is projected back.
SQUARINGS_PER_PROJECTION = 12

_EXPONENTIAL_REACH = {4: 1.5, 8: 0.125}  # by bytes per float: errors are then at rounding level
_INTEGRAL_TOLERANCE = {4: 1e-5, 8: 1e-14}
_MOST_INTEGRAL_TERMS = {4: 8, 8: 9}


class ExponentialRule(NamedTuple):
    """For |H| <= reach, with tail = H^4 (t0 + t1 H^2 + t2 H^4):

    cos H = 1 + c1 H^2 + tail,    sin H = H (1 + s1 H^2 + s2 H^4 + s3 tail).
    """

    reach: float
    c1: float
    t0: float
    t1: float
    t2: float
    s1: float
    s2: float
    s3: float


class IntegralRules(NamedTuple):
    """For |H^4|_F^(1/4) <= reach[n], with D(Y) = -i(HY - YH) and L' = E* L E, the integral is

    sum over j <= n of weights[n, j] D^j (L + (-1)^j L').
    """

    reach: np.ndarray
    weights: np.ndarray


def exponential_rule(itemsize: int) -> ExponentialRule:
    """The rule whose errors are at the rounding level of floats of this size."""
    return fit_exponential(_EXPONENTIAL_REACH[itemsize])


@cache
def fit_exponential(reach: float) -> ExponentialRule:
    """Truncate the Chebyshev series, in y = x^2, of (cos x - 1) / y and (sin x / x - 1) / y."""

    def chebyshev(coefficients: list[float]) -> Chebyshev:
        return Polynomial(coefficients).convert(kind=Chebyshev, domain=[0, reach**2])

    cosine = chebyshev([(-1) ** k / factorial(2 * k) for k in range(1, 12)])
    sine = chebyshev([(-1) ** k / factorial(2 * k + 1) for k in range(1, 12)])
    c1, t0, t1, t2 = cosine.truncate(4).convert(kind=Polynomial).coef.astype(float)
    tail = chebyshev([0, t0, t1, t2])
    s3 = sine.coef[2] / tail.coef[2]
    s1, s2 = (sine - s3 * tail).truncate(2).convert(kind=Polynomial).coef.astype(float)
    return ExponentialRule(*map(float, (reach, c1, t0, t1, t2, s1, s2, s3)))


@cache
def integral_rules(itemsize: int) -> IntegralRules:
    """Fit each rule by least squares on the spectrum of D: iz, with z a gap in that of H.

    No gap exceeds 2^(7/8) |H^4|_F^(1/4).
    """
    most = _MOST_INTEGRAL_TERMS[itemsize]
    reach, weights = np.zeros(most), np.zeros((most, most))
    nodes = np.cos(np.linspace(0, np.pi / 2, 64))
    for terms in range(1, most + 1):
        # The two-point Hermite rule errs by `constant` z^(2 terms); a fit, 2^(2 terms - 1) less.
        constant = factorial(terms) ** 2 / (factorial(2 * terms) * factorial(2 * terms + 1))
        widest = 2 * (_INTEGRAL_TOLERANCE[itemsize] / (2 * constant)) ** (0.5 / terms)
        reach[terms - 1] = widest / 2 ** (7 / 8)
        z, j = widest * nodes[:, None], np.arange(terms)
        ends = 2 * np.where(j % 2, np.sin(z / 2), np.cos(z / 2))
        basis = (-1.0) ** (j // 2) * nodes[:, None] ** j * ends
        fitted = np.linalg.lstsq(basis, np.sinc(z[:, 0] / (2 * np.pi)), rcond=1e-18)[0]
        weights[terms - 1, :terms] = fitted / widest**j
    return IntegralRules(reach, weights)
