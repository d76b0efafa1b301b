import numpy as np
import pytest
from scipy.integrate import quad

from lab.datasets import fractional_brownian, ornstein_uhlenbeck, rough_volatility
from lab.datasets.simulators import ornstein_uhlenbeck_moments
from lab.errors import InputError


def assert_mean(samples, expected):
    """Within 4.5 standard errors, everywhere."""
    error = samples.std(0) / len(samples) ** 0.5
    np.testing.assert_array_less(abs(samples.mean(0) - expected), 4.5 * error + 1e-12)


def test_ou_has_the_moments_that_its_equation_gives():
    x, t = ornstein_uhlenbeck(40_000, seed=0)[..., 0], np.arange(64)
    mean = np.array([quad(lambda s, u: 0.01 * s * np.exp(0.02 * (s - u)), 0, u, u)[0] for u in t])
    variance = np.exp(-0.04 * t) + 0.4**2 / 0.04 * (1 - np.exp(-0.04 * t))
    assert_mean(x, mean)
    assert_mean((x - mean) ** 2, variance)
    assert_mean((x - mean)[:, 10:] * (x - mean)[:, :-10], variance[:-10] * np.exp(-0.2))
    np.testing.assert_allclose(ornstein_uhlenbeck_moments(t), [mean, variance**0.5], atol=1e-12)


@pytest.mark.parametrize("hurst", [0.05, 0.2, 0.5, 0.8, 0.99])
def test_fractional_motion_has_its_covariance_in_independent_channels(hurst):
    x = fractional_brownian(20_000, hurst, steps=8, channels=2, seed=0)
    s, t = np.meshgrid(*[np.linspace(0, 1, 9)] * 2)
    covariance = (s ** (2 * hurst) + t ** (2 * hurst) - abs(t - s) ** (2 * hurst)) / 2
    assert_mean(x[:, :, None, 1] * x[:, None, :, 1], covariance)
    assert_mean(x[..., 0] * x[..., 1], 0)


def test_rough_volatility_has_its_moments():
    log_price, log_variance = np.moveaxis(rough_volatility(40_000, length=20, seed=0), -1, 0)
    t = np.arange(20) / 20
    assert_mean(np.exp(log_variance), 0.1)
    assert_mean((np.exp(log_variance[:, 0]) - 0.1) ** 2, 0.01**2)
    assert_mean(log_price[:, 0] ** 2, 0.05**2)
    assert_mean(np.exp(log_price - log_price[:, :1]), 1)
    assert_mean(np.diff(log_price) ** 2 / np.exp(log_variance[:, :-1]), 1 / 20)

    motion = (log_variance - log_variance[:, :1] + 0.5**2 * t**0.5 / 2) / 0.5
    assert_mean(motion**2, t**0.5)
    overlap = quad(lambda u: 0.5 * ((0.25 - u) * (0.75 - u)) ** -0.25, 0, 0.25)[0]
    assert_mean(motion[:, 5] * motion[:, 15], overlap)
    assert_mean(motion[:, -1] * log_price[:, -1], -0.1 / 2 * _drift_by_motion(t))


def _drift_by_motion(t):
    """The integral of E[B_T V_s] / xi = eta Cov(B_T, B_s): all that links the price with B."""
    overlaps = [quad(lambda u, s: ((s - u) * (t[-1] - u)) ** -0.25, 0, s, s)[0] for s in t[1:-1]]
    return 0.5 * 0.5 * sum(overlaps) / len(t)


@pytest.mark.parametrize(
    ("simulate", "shape"),
    [(ornstein_uhlenbeck, (64, 1)), (rough_volatility, (200, 2)), (fractional_brownian, (51, 3))],
)
def test_the_papers_shapes_and_seeds(simulate, shape):
    assert simulate(3, seed=1).shape == (3, *shape)
    assert np.array_equal(simulate(3, seed=1), simulate(3, seed=1))
    assert not np.array_equal(simulate(3, seed=1), simulate(3, seed=2))
    with pytest.raises(InputError, match="`n` must be a whole number from 1 up"):
        simulate(0)


def test_a_hurst_index_outside_the_unit_interval_is_refused():
    with pytest.raises(InputError, match="between 0 and 1"):
        fractional_brownian(3, 1.0)
