"""Statistics of a set of windows, all on a scale that the real data sets."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lab.scores.view import View

LAGS = 5


def standardised(windows: np.ndarray) -> np.ndarray:
    """(B, T, d) with each column's overall mean 0 and spread 1, or 0 if it is constant."""
    rows = windows.reshape(-1, windows.shape[2])
    varies = np.ptp(rows, axis=0) > 0
    return (windows - rows.mean(axis=0)) * (varies / np.where(varies, rows.std(axis=0), 1))


def autocorrelations(windows: np.ndarray, lags: int = LAGS) -> np.ndarray:
    """(d, lags): each column's correlation with itself 1, 2, ... steps later, over all windows."""
    unit = standardised(windows)
    shifts = range(1, min(lags, unit.shape[1] - 1) + 1)
    sums = [np.einsum("btc,btc->c", unit[:, lag:], unit[:, :-lag]) for lag in shifts]
    return np.stack(sums, axis=1) / (len(unit) * (unit.shape[1] - np.array(shifts)))


@dataclass(frozen=True)
class Statistics:
    """Each method maps viewed windows to one row of numbers for each column or price.

    `limits` clip the rare outliers that would otherwise decide every correlation.
    """

    view: View
    grid: np.ndarray
    limits: np.ndarray
    price_limit: np.ndarray

    @classmethod
    def fit(cls, view: View, real: np.ndarray) -> Self:
        steady = view.steady(real)
        low, high = np.quantile(steady, [0.002, 0.998], axis=(0, 1))
        flat = low == high
        low, high = np.where(flat, -np.inf, low), np.where(flat, np.inf, high)
        limits = np.array([low - (high - low) / 2, high + (high - low) / 2])
        grid = np.quantile(real, np.linspace(0.005, 0.995, 100), axis=(0, 1)).T
        sizes = np.abs(view.price_returns(real))
        price_limit = np.quantile(sizes, 0.998, axis=(0, 1)) if sizes.size else np.empty(0)
        return cls(view, grid, limits, price_limit)

    def tamed(self, windows: np.ndarray) -> np.ndarray:
        return np.clip(self.view.steady(windows), *self.limits)

    def distribution(self, windows: np.ndarray) -> np.ndarray:
        """The distribution function at the real percentiles, just below and just above each."""
        rows = np.sort(windows.reshape(-1, windows.shape[2]).T)
        # The margin lets a value that differs from a real atom only by rounding count as equal.
        margins = 1e-4 * np.ptp(self.grid, axis=1, keepdims=True) + 1e-12
        points = np.hstack([self.grid - margins, self.grid + margins])
        return np.array(list(map(np.searchsorted, rows, points))) / rows.shape[1]

    def autocorrelation(self, windows: np.ndarray) -> np.ndarray:
        return autocorrelations(self.tamed(windows))

    def cross_correlation(self, windows: np.ndarray) -> np.ndarray:
        rows = standardised(self.tamed(windows)).reshape(-1, windows.shape[2])
        return rows.T @ rows / len(rows)

    def roughness(self, windows: np.ndarray) -> np.ndarray:
        """The log of the mean step, over the mean distance from the window's own mean."""
        tamed = self.tamed(windows)
        step = np.abs(np.diff(tamed, axis=1)).mean(axis=(0, 1))
        extent = np.abs(tamed - tamed.mean(axis=1, keepdims=True)).mean(axis=(0, 1))
        return _log_ratio(step, extent)

    def volatility(self, windows: np.ndarray) -> np.ndarray:
        """The log of the mean absolute return."""
        sizes = np.abs(self.view.price_returns(windows)).mean(axis=(0, 1))
        return _log_ratio(sizes, self.price_limit)

    def tails(self, windows: np.ndarray) -> np.ndarray:
        """The log of the mean of the largest 1% of absolute returns, over the mean of them all."""
        sizes = np.abs(self.view.price_returns(windows))
        sizes = np.sort(sizes.reshape(-1, sizes.shape[2]), axis=0)
        return _log_ratio(sizes[-(len(sizes) // 100 + 1) :].mean(axis=0), sizes.mean(axis=0))

    def clustering(self, windows: np.ndarray, lags: int = LAGS) -> np.ndarray:
        """The autocorrelation of absolute returns."""
        sizes = np.abs(self.view.price_returns(windows))
        return autocorrelations(np.minimum(sizes, 2 * self.price_limit), lags)


def _log_ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(top / np.maximum(bottom, 1e-300), 1e-3))[:, None]
