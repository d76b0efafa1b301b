"""Simulated processes, as float64 arrays (paths, time, channels). Defaults are the paper's."""

import numpy as np
from scipy.linalg import cholesky, toeplitz
from scipy.special import hyp2f1

from lab.checks import positive, whole

Seed = int | np.random.Generator | None

MU, THETA, SIGMA = 0.01, 0.02, 0.4  # of the Ornstein-Uhlenbeck process


def ornstein_uhlenbeck(
    n: int,
    *,
    length: int = 64,
    mu: float = MU,
    theta: float = THETA,
    sigma: float = SIGMA,
    seed: Seed = None,
) -> np.ndarray:
    """Simulate the Ornstein-Uhlenbeck process of the PCF-GAN paper.

        dX = (mu t - theta X) dt + sigma dB,    X_0 ~ N(0, 1)

    Steps are drawn from the exact Gaussian transition, so there is no discretisation error.

    Parameters
    ----------
    n, length : int
        The number of paths, and of points in each.
    mu, theta, sigma : float
        The growth of the drift, the positive rate of mean reversion, and the volatility.
    seed : int or numpy Generator, optional
        Draws the paths. By default each call gives new ones.

    Returns
    -------
    ndarray (n, length, 1)
        X at t = 0, 1, ..., length - 1.

    Examples
    --------
    >>> lab.datasets.ornstein_uhlenbeck(8, seed=0).shape
    (8, 64, 1)
    """
    n, length, theta = whole(n, "n"), whole(length, "length"), positive(theta, "theta")
    times = np.arange(length)
    mean, _ = ornstein_uhlenbeck_moments(times, mu, theta, sigma)
    shocks = np.random.default_rng(seed).standard_normal((n, length))
    shocks[:, 1:] *= sigma * np.sqrt(-np.expm1(-2 * theta) / (2 * theta))
    decay = np.triu(toeplitz(np.exp(-theta * times)))
    return (mean + shocks @ decay)[..., None]


def ornstein_uhlenbeck_moments(
    times: np.ndarray, mu: float = MU, theta: float = THETA, sigma: float = SIGMA
) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the standard deviation of X_t, which is Gaussian, at each of `times`."""
    mean = mu / theta * (times + np.expm1(-theta * times) / theta)
    forgotten = -np.expm1(-2 * theta * times)
    return mean, np.sqrt(1 - forgotten + forgotten * sigma**2 / (2 * theta))


def rough_volatility(
    n: int, *, length: int = 200, hurst: float = 0.25, eta: float = 0.5, seed: Seed = None
) -> np.ndarray:
    """Simulate a price S with a rough variance V, as in the PCF-GAN paper.

        dS = sqrt(V) S dW,    V_t = xi exp(eta B_t - eta^2 t^(2H) / 2)

    Here xi is N(0.1, 0.01^2) and log S_0 is N(0, 0.05^2). B is the Riemann-Liouville fractional
    motion, independent of W, and is drawn exactly. The price takes log-Euler steps, which keep it a
    martingale.

    Parameters
    ----------
    n, length : int
        The number of paths, and of points in each.
    hurst, eta : float
        The Hurst exponent H, strictly between 0 and 1, and the volatility of the variance.
    seed : int or numpy Generator, optional
        Draws the paths. By default each call gives new ones.

    Returns
    -------
    ndarray (n, length, 2)
        The channels log S and log V, at t = 0, 1/length, and so on.

    Examples
    --------
    >>> lab.datasets.rough_volatility(8, length=50, seed=0).shape
    (8, 50, 2)
    """
    n, length, hurst = whole(n, "n"), whole(length, "length"), positive(hurst, "hurst", below=1)
    random = np.random.default_rng(seed)
    times = np.arange(length) / length
    motion = np.zeros((n, length))
    factor = cholesky(_riemann_liouville_covariance(times[1:], hurst))
    motion[:, 1:] = random.standard_normal((n, length - 1)) @ factor
    log_xi = np.log(random.normal(0.1, 0.01, (n, 1)))
    log_variance = log_xi + eta * motion - eta**2 * times ** (2 * hurst) / 2

    step_variance = np.exp(log_variance[:, :-1]) / length
    returns = random.normal(-step_variance / 2, np.sqrt(step_variance))
    log_price = np.hstack([random.normal(0, 0.05, (n, 1)), returns]).cumsum(axis=1)
    return np.stack([log_price, log_variance], axis=-1)


def fractional_brownian(
    n: int, hurst: float = 0.5, *, steps: int = 50, channels: int = 3, seed: Seed = None
) -> np.ndarray:
    """Simulate independent fractional Brownian motions on [0, 1], exactly.

        Cov(B_s, B_t) = (s^(2H) + t^(2H) - |t - s|^(2H)) / 2

    Parameters
    ----------
    n : int
        The number of paths.
    hurst : float
        The Hurst exponent H, strictly between 0 and 1. Brownian motion has 0.5.
    steps, channels : int
        The number of equal steps, and of independent motions in each path.
    seed : int or numpy Generator, optional
        Draws the paths. By default each call gives new ones.

    Returns
    -------
    ndarray (n, steps + 1, channels)
        Paths that start at 0.

    Examples
    --------
    >>> lab.datasets.fractional_brownian(8, hurst=0.3, seed=0).shape
    (8, 51, 3)
    """
    n, steps, channels = whole(n, "n"), whole(steps, "steps"), whole(channels, "channels")
    hurst = positive(hurst, "hurst", below=1)
    lags, power = np.arange(steps), 2 * hurst
    autocovariance = ((lags + 1) ** power - 2 * lags**power + abs(lags - 1) ** power) / 2
    factor = cholesky(toeplitz(autocovariance), lower=True).cumsum(axis=0) / steps**hurst
    noise = np.random.default_rng(seed).standard_normal((n, steps, channels))
    return np.pad(factor @ noise, ((0, 0), (1, 0), (0, 0)))


def _riemann_liouville_covariance(times: np.ndarray, hurst: float) -> np.ndarray:
    """2H times the integral over u in [0, s] of ((t - u)(s - u))^(H - 1/2), for 0 < s <= t."""
    early, late = np.minimum.outer(times, times), np.maximum.outer(times, times)
    series = hyp2f1(0.5 - hurst, 1, 1.5 + hurst, early / late)
    return 2 * hurst / (hurst + 0.5) * early ** (hurst + 0.5) * late ** (hurst - 0.5) * series
