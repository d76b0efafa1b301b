"""Train on synthetic, test on real: is the sample any use for learning to forecast?"""

import numpy as np

from lab.scores.report.statistics import Statistics

_HISTORY = 3
_MAX_ROWS = 4000
_RIDGE = 30.0


class Forecast:
    """Ridge regression of the next step's values and sizes on those of the last three steps."""

    def __init__(self, statistics: Statistics, real: np.ndarray) -> None:
        self._statistics = statistics
        tamed = statistics.tamed(real)
        self._mean, spread = tamed.mean(axis=(0, 1)), tamed.std(axis=(0, 1))
        self._spread = np.where(spread > 0, spread, 1)
        self._usual = self._states(real).mean(axis=(0, 1))

    def error(self, train: np.ndarray, test: np.ndarray) -> float:
        """The squared error on `test` after fitting `train`. Guessing the real mean scores 1."""
        inputs, targets = self._examples(train)
        penalty = np.diag(np.r_[np.full(inputs.shape[1] - 1, _RIDGE), 0])
        weights = np.linalg.solve(inputs.T @ inputs + penalty, inputs.T @ targets)
        inputs, targets = self._examples(test)
        return float(np.sum((inputs @ weights - targets) ** 2) / max(np.sum(targets**2), 1e-300))

    def _states(self, windows: np.ndarray) -> np.ndarray:
        values = (self._statistics.tamed(windows) - self._mean) / self._spread
        return np.concatenate([values, np.abs(values)], axis=-1)

    def _examples(self, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        states = self._states(windows[:: windows[..., 0].size // _MAX_ROWS + 1]) - self._usual
        history = min(_HISTORY, states.shape[1] - 1)
        past = [states[:, history - lag : -lag] for lag in range(1, history + 1)]
        inputs = np.concatenate([*past, np.ones_like(past[0][..., :1])], axis=-1)
        return inputs.reshape(-1, inputs.shape[2]), states[:, history:].reshape(-1, states.shape[2])
