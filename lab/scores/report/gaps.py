"""Gaps between the statistics of real and rival windows, judged against real against real."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from lab.scores.report.measures import Measure, Status
from lab.scores.samples import REAL, SYNTHETIC
from lab.scores.strict import MIN_WINDOWS, Score
from lab.scores.view import View

_SPLITS, _BASELINE_SPLITS = 16, 4
_BLOCKS = 24
_MAX_WINDOWS = 600
LAGS = 5
_HISTORY, _MAX_ROWS, _RIDGE = 3, 4000, 30.0  # of the forecast

Split = tuple[np.ndarray, dict[str, np.ndarray]]


@dataclass(frozen=True)
class WindowGap:
    """How to compare one method of `Statistics`. An excess below `matters` is not reported.

    `above` and `below` are the findings for a statistic that is too high and too low. If the
    real statistic is over `clear`, the sample must show some of it. A history worth n
    independent rows explains a gap of `chance` / sqrt(n). A statistic that it is dangerous to
    understate fails sooner, from an excess of `fails_below`.
    """

    title: str
    meaning: str
    matters: float
    above: str
    below: str = ""
    of_prices: bool = False
    clear: float = np.inf
    chance: float = 0.0
    fails_below: float = np.inf
    combine: Callable[..., np.ndarray] = np.mean


GAPS = {
    "distribution": WindowGap(
        "Marginals",
        "Whether each value is as common as in the real data.",
        0.05,
        "The values of {} are distributed differently from the real ones.",
        chance=1.6,
        combine=np.max,
    ),
    "autocorrelation": WindowGap(
        "Autocorrelation",
        "Whether a step resembles the last few as much as it should.",
        0.06,
        "Each step of {} echoes the last ones more than in real data.",
        "The order in time is lost in {}, as in noise or shuffled rows.",
    ),
    "roughness": WindowGap(
        "Roughness",
        "Whether paths are as jagged as real ones.",
        0.1,
        "The paths of {} are rougher than real ones, as if noisy or shuffled in time.",
        "The paths of {} are oversmoothed: real ones are rougher.",
    ),
    "cross_correlation": WindowGap(
        "Cross-correlation",
        "Whether channels move together as they do in the real data.",
        0.12,
        "The correlation of {} with the other channels is not that of the real data.",
        chance=2.5,
        combine=np.max,
    ),
    "volatility": WindowGap(
        "Volatility",
        "Whether a usual move has the real size.",
        0.15,
        "{} moves too much from step to step.",
        "{} moves too little from step to step.",
        of_prices=True,
    ),
    "tails": WindowGap(
        "Tails",
        "Whether the largest 1% of moves stand out as much as real ones.",
        0.15,
        "Extreme moves of {} are too large.",
        "Extreme moves of {} are too small: the sample understates tail risk.",
        fails_below=0.3,
        of_prices=True,
    ),
    "clustering": WindowGap(
        "Volatility clustering",
        "Whether large moves come in spells, as real ones do.",
        0.05,
        "Calm and wild spells of {} are more marked than real ones.",
        "Calm and wild spells of {} are missing or too weak, as if time were shuffled.",
        clear=0.07,
        of_prices=True,
    ),
}


def standardised(windows: np.ndarray) -> np.ndarray:
    """(B, T, d) with each column's overall mean 0 and spread 1, or 0 if it is constant."""
    shifted, rows = windows - windows[0, 0], windows[..., 0].size  # a constant is now exactly 0
    centred = shifted - np.einsum("btc->c", shifted) / rows
    return centred / np.sqrt(np.einsum("btc,btc->c", centred, centred) / rows + 1e-300)


def autocorrelations(windows: np.ndarray, lags: int = LAGS) -> np.ndarray:
    """(d, lags): each column's correlation with itself 1, 2, ... steps later, over all windows."""
    unit = standardised(windows)
    shifts = range(1, min(lags, unit.shape[1] - 1) + 1)
    sums = [np.einsum("btc,btc->c", unit[:, lag:], unit[:, :-lag]) for lag in shifts]
    return np.stack(sums, axis=1) / (len(unit) * (unit.shape[1] - np.array(shifts)))


class Statistics:
    """Each method maps viewed windows to one row of numbers for each column or price.

    The real windows set the scale. `limits` clip the rare outliers that would otherwise decide
    every correlation.
    """

    def __init__(self, view: View, real: np.ndarray) -> None:
        self.view, steady = view, view.steady(real)
        low, high = np.quantile(steady, [0.002, 0.998], axis=(0, 1))
        flat, self.middle = low == high, np.median(steady, axis=(0, 1))
        low, high = np.where(flat, -np.inf, low), np.where(flat, np.inf, high)
        self.limits = np.array([low - (high - low) / 2, high + (high - low) / 2])
        self.grid = np.quantile(real, np.linspace(0.005, 0.995, 100), axis=(0, 1)).T
        sizes = np.abs(view.price_returns(real))
        self.price_limit = np.quantile(sizes, 0.998, axis=(0, 1)) if sizes.size else np.empty(0)

    def clipped(self, windows: np.ndarray) -> np.ndarray:
        steady = self.view.steady(windows)
        # A sample at quite another level takes the limits with it, or it would be clipped flat.
        middle = np.median(steady[:, 0], axis=0)
        is_off = middle != middle.clip(*self.limits)
        return steady.clip(*(self.limits + np.where(is_off, middle - self.middle, 0)))

    def distribution(self, windows: np.ndarray) -> np.ndarray:
        """The distribution function at the real percentiles, just below and just above each."""
        rows = np.sort(windows.reshape(-1, windows.shape[2]).T)
        # The margin lets a value that differs from a real atom only by rounding count as equal.
        margins = 1e-4 * np.ptp(self.grid, axis=1, keepdims=True) + 1e-12
        points = np.hstack([self.grid - margins, self.grid + margins])
        return np.array(list(map(np.searchsorted, rows, points))) / rows.shape[1]

    def autocorrelation(self, windows: np.ndarray) -> np.ndarray:
        return autocorrelations(self.clipped(windows))

    def cross_correlation(self, windows: np.ndarray) -> np.ndarray:
        rows = standardised(self.clipped(windows)).reshape(-1, windows.shape[2])
        return rows.T @ rows / len(rows)

    def roughness(self, windows: np.ndarray) -> np.ndarray:
        """The log of the mean step, over the mean distance from the window's own mean."""
        clipped = self.clipped(windows)
        step = np.abs(np.diff(clipped, axis=1)).mean(axis=(0, 1))
        extent = np.abs(clipped - clipped.mean(axis=1, keepdims=True)).mean(axis=(0, 1))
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


class RidgeForecast:
    """Ridge regression of the next step's values and sizes on those of the last three steps."""

    def __init__(self, statistics: Statistics, real: np.ndarray) -> None:
        self._statistics = statistics
        clipped = statistics.clipped(real)
        self._mean, spread = clipped.mean(axis=(0, 1)), clipped.std(axis=(0, 1))
        self._spread = np.where(spread > 0, spread, 1)
        self._usual = self._states(real).mean(axis=(0, 1))

    def error(self, train: np.ndarray, test: np.ndarray) -> float:
        """The squared error on `test` after fitting `train`. Guessing the real mean scores 1."""
        from sklearn.linear_model import Ridge

        inputs, targets = self._examples(test)
        misses = Ridge(_RIDGE).fit(*self._examples(train)).predict(inputs) - targets
        return float(np.sum(misses**2) / max(np.sum(targets**2), 1e-300))

    def _states(self, windows: np.ndarray) -> np.ndarray:
        values = (self._statistics.clipped(windows) - self._mean) / self._spread
        return np.concatenate([values, np.abs(values)], axis=-1)

    def _examples(self, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        states = self._states(windows[:: windows[..., 0].size // _MAX_ROWS + 1]) - self._usual
        history = min(_HISTORY, states.shape[1] - 1)
        past = [states[:, history - lag : -lag] for lag in range(1, history + 1)]
        inputs = np.concatenate(past, axis=-1)
        return inputs.reshape(-1, inputs.shape[2]), states[:, history:].reshape(-1, states.shape[2])


def gap_measures(
    view: View,
    real: np.ndarray,
    rivals: dict[str, np.ndarray],
    sizes: np.ndarray,
    rng: np.random.Generator,
) -> dict[str, Measure]:
    """The forecast error and every gap that applies, averaged over splits of the real windows.

    Real against real compares the two halves of each split, unless `rivals` has other real windows.
    `sizes` are the numbers of independent rows that the real columns are worth.
    """
    statistics, splits = Statistics(view, real), _splits(real, rivals, rng)
    count = min(len(real), len(rivals[SYNTHETIC]))
    measures = {"forecast": _forecast(RidgeForecast(statistics, real), splits, count)}
    for key, gap in GAPS.items():
        names = view.price_names if gap.of_prices else [column.name for column in view.columns]
        if len(names) > (key == "cross_correlation"):
            chance = gap.chance / np.sqrt(sizes) if gap.chance else 0
            measures[key] = _measure(gap, getattr(statistics, key), names, splits, count, chance)
    return measures


def _splits(
    real: np.ndarray, rivals: dict[str, np.ndarray], rng: np.random.Generator
) -> list[Split]:
    """Half of the real windows, and as many of each rival. Baselines are in the first few only.

    Neighbouring windows are alike, so the halves are made of whole blocks.
    """
    size = min(
        len(real) // 2, len(rivals[SYNTHETIC]), len(rivals.get(REAL, real)) // 2, _MAX_WINDOWS
    )

    def halves(windows: np.ndarray) -> list[np.ndarray]:
        blocks = np.array_split(np.arange(len(windows)), min(_BLOCKS, len(windows)))
        order = np.concatenate([blocks[index] for index in rng.permutation(len(blocks))])
        return [windows[rng.permutation(part)[:size]] for part in np.array_split(order, 2)]

    splits = []
    for _ in range(_SPLITS):
        half, other = halves(real)
        own = rng.choice(rivals[SYNTHETIC], size, replace=False)
        splits.append(
            (half, {SYNTHETIC: own, REAL: halves(rivals[REAL])[0] if REAL in rivals else other})
        )
    for _, drawn in splits[:_BASELINE_SPLITS]:
        drawn |= {
            name: rng.choice(rivals[name], size, False) for name in rivals if name not in drawn
        }
    return splits


def _forecast(forecast: RidgeForecast, splits: list[Split], count: int) -> Measure:
    errors = {
        name: np.array(
            [forecast.error(rivals[name], test) for test, rivals in splits if name in rivals]
        )
        for name in splits[0][1]
    }
    excess = errors[SYNTHETIC] - errors[REAL]
    status = _status(excess.mean(), excess.std(), 0.05, count)
    finding = (
        f"A forecaster trained on the sample errs {excess.mean() / errors[REAL].mean():.0%} more "
        "on real data than one trained on real data."
    )
    return Measure(
        "Train on synthetic, test on real",
        "The error on real data of a forecast learnt from the sample. A blind guess scores 1.",
        {name: Score(float(e.mean()), float(e.std())) for name, e in errors.items()},
        status,
        finding,
    )


def _measure(
    gap: WindowGap,
    statistic: Callable[[np.ndarray], np.ndarray],
    names: list[str],
    splits: list[Split],
    count: int,
    chance: np.ndarray | float,
) -> Measure:
    own = np.array([statistic(real) for real, _ in splits])
    differences = {
        name: np.array(
            [
                statistic(rivals[name]) - real
                for real, (_, rivals) in zip(own, splits, strict=True)
                if name in rivals
            ]
        )
        for name in splits[0][1]
    }
    gaps = {name: gap.combine(np.abs(d), axis=2) for name, d in differences.items()}
    worst = {name: by_channel.max(axis=1) for name, by_channel in gaps.items()}
    scores = {name: Score(float(w.mean()), float(w.std())) for name, w in worst.items()}
    by_channel = gaps[SYNTHETIC].mean(axis=0)
    counted = gaps[SYNTHETIC] * (by_channel > chance)
    excess, channel = counted.max(axis=1).mean() - scores[REAL].value, counted.sum(axis=0).argmax()
    status = _status(excess, scores[REAL].spread, gap.matters, count)

    # A weak effect never makes a large gap, but a sample that lacks it altogether has failed.
    real, drawn = own.mean(axis=2), (own + differences[SYNTHETIC]).mean(axis=2)
    is_lost = (real.mean(axis=0) > gap.clear) & (drawn.mean(axis=0) < real.mean(axis=0) / 5)
    is_lost &= (drawn.max(axis=0) < real.min(axis=0)) & (count >= 5 * MIN_WINDOWS)
    if is_lost.any():
        status, channel = "fails", is_lost.argmax()
    is_low = differences[SYNTHETIC][:, channel].mean() < 0
    if status == "differs" and is_low and excess > gap.fails_below:
        status = "fails"
    finding = (gap.below if is_low and gap.below else gap.above).format(f"“{names[channel]}”")
    return Measure(
        gap.title,
        gap.meaning,
        scores,
        status,
        finding,
        dict(zip(names, by_channel.tolist(), strict=True)),
    )


def _status(excess: float, noise: float, matters: float, count: int) -> Status:
    """A fault must both stand out from the noise and be large enough to matter."""
    if count < MIN_WINDOWS:
        return "unknown"
    if excess <= max((3.5 + 40 / count) * noise, matters):  # few windows understate their noise
        return "ok"
    return "fails" if excess > 3 * matters else "differs"
