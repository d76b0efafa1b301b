"""Gaps between the statistics of real and rival windows, judged against real against real."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from lab.scores.report.measures import Gaps, Measure
from lab.scores.samples import REAL, SYNTHETIC
from lab.scores.strict import MIN_WINDOWS, Score
from lab.scores.view import View

_SPLITS, _BASELINE_SPLITS = 16, 4
_BLOCKS = 24
_MAX_WINDOWS = 600
LAGS = 5
_HISTORY, _MAX_ROWS, _RIDGE = 3, 4000, 30.0  # of the forecast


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


def _forecast_error(statistics: Statistics, real: np.ndarray) -> Callable[..., float]:
    """The squared error on `test` of a ridge regression fitted on `train`, of the next step's
    values and sizes on those of the last three steps. Guessing the `real` mean scores 1."""
    from sklearn.linear_model import Ridge

    clipped = statistics.clipped(real)
    mean, spread = clipped.mean(axis=(0, 1)), clipped.std(axis=(0, 1))
    usual_size = np.abs(standardised(clipped)).mean(axis=(0, 1))

    def examples(windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = statistics.clipped(windows[:: windows[..., 0].size // _MAX_ROWS + 1]) - mean
        values /= np.where(spread > 0, spread, 1)
        states = np.concatenate([values, np.abs(values) - usual_size], axis=-1)
        history = min(_HISTORY, states.shape[1] - 1)
        past = np.dstack([states[:, history - lag : -lag] for lag in range(1, history + 1)])
        return past.reshape(-1, past.shape[2]), states[:, history:].reshape(-1, states.shape[2])

    def error(train: np.ndarray, test: np.ndarray) -> float:
        inputs, targets = examples(test)
        misses = Ridge(_RIDGE).fit(*examples(train)).predict(inputs) - targets
        return float(np.sum(misses**2) / max(np.sum(targets**2), 1e-300))

    return error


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
    statistics, (halves, draws) = Statistics(view, real), _splits(real, rivals, rng)
    count = min(len(real), len(rivals[SYNTHETIC]))
    error = _forecast_error(statistics, real)
    errors = {name: np.array([*map(error, drawn, halves)]) for name, drawn in draws.items()}
    measures = {"forecast": _forecast(errors, count)}
    for key, gap in GAPS.items():
        names = view.price_names if gap.of_prices else [column.name for column in view.columns]
        if len(names) > (key == "cross_correlation"):
            statistic = getattr(statistics, key)
            found = {name: np.array([*map(statistic, drawn)]) for name, drawn in draws.items()}
            own = np.array([*map(statistic, halves)])
            chance = gap.chance / np.sqrt(sizes[:, None]) if gap.chance else 0
            measures[key] = _measure(gap, names, own, found, count, chance)
    if count < MIN_WINDOWS:
        return {key: replace(one, status="unknown", limit=None) for key, one in measures.items()}
    return measures


def _splits(
    real: np.ndarray, rivals: dict[str, np.ndarray], rng: np.random.Generator
) -> tuple[list[np.ndarray], dict[str, list[np.ndarray]]]:
    """For each split, half of the real windows, and as many of each rival. Baselines are in the
    first few only. Neighbouring windows are alike, so the halves are made of whole blocks."""
    size = min(
        len(real) // 2, len(rivals[SYNTHETIC]), len(rivals.get(REAL, real)) // 2, _MAX_WINDOWS
    )

    def halved(windows: np.ndarray) -> list[np.ndarray]:
        blocks = np.array_split(np.arange(len(windows)), min(_BLOCKS, len(windows)))
        order = np.concatenate([blocks[index] for index in rng.permutation(len(blocks))])
        return [windows[rng.permutation(part)[:size]] for part in np.array_split(order, 2)]

    halves, draws = [], {SYNTHETIC: list[np.ndarray](), REAL: []}
    for _ in range(_SPLITS):
        half, other = halved(real)
        halves.append(half)
        draws[SYNTHETIC].append(rng.choice(rivals[SYNTHETIC], size, replace=False))
        draws[REAL].append(halved(rivals[REAL])[0] if REAL in rivals else other)
    for name, windows in rivals.items():
        if name not in draws:
            draws[name] = [rng.choice(windows, size, False) for _ in range(_BASELINE_SPLITS)]
    return halves, draws


def _forecast(errors: dict[str, np.ndarray], count: int) -> Measure:
    scores = {name: Score.of_repeats(values) for name, values in errors.items()}
    own, usual = np.array([[scores[SYNTHETIC].value]]), scores[REAL].value
    noise = np.array([[np.std(errors[SYNTHETIC] - errors[REAL])]])
    measure = Gaps([""], own, noise, 0.05, 0.15, _critical(count), usual).measure(
        "Train on synthetic, test on real",
        "The error on real data of a forecast learnt from the sample. A blind guess scores 1.",
        lambda *at: (
            f"A forecaster trained on the sample errs {own[at] / usual - 1:.0%} more on real data "
            "than one trained on real data."
        ),
    )
    return replace(measure, scores=scores, by_channel={})


def _measure(
    gap: WindowGap,
    names: list[str],
    own: np.ndarray,
    found: dict[str, np.ndarray],
    count: int,
    chance: np.ndarray | float,
) -> Measure:
    """From the (splits, channels, numbers) statistic of the real halves, and of each rival."""
    sizes = {name: gap.combine(np.abs(x - own[: len(x)]), axis=2) for name, x in found.items()}
    scores = {name: Score.of_repeats(x[:, x.mean(axis=0).argmax()]) for name, x in sizes.items()}
    real, drawn, usual = own.mean(axis=2), found[SYNTHETIC].mean(axis=2), scores[REAL].value
    is_low = drawn.mean(axis=0) < real.mean(axis=0)

    def finding(row: int, _: int = 0) -> str:
        return (gap.below if is_low[row] and gap.below else gap.above).format(f"“{names[row]}”")

    values = sizes[SYNTHETIC].mean(axis=0)[:, None]
    noise, matters = np.full_like(values, scores[REAL].spread), gap.matters
    fails = np.where(is_low[:, None], min(gap.fails_below, 3 * matters), 3 * matters)
    gaps = Gaps(
        names, values, noise, np.maximum(matters, chance - usual), fails, _critical(count), usual
    )
    scores[SYNTHETIC] = Score.of_repeats(sizes[SYNTHETIC][:, gaps.ranked[0][0]])
    measure = replace(gaps.measure(gap.title, gap.meaning, finding), scores=scores)

    # A weak effect never makes a large gap, but a sample that lacks it altogether has failed.
    is_lost = (real.mean(axis=0) > gap.clear) & (drawn.mean(axis=0) < real.mean(axis=0) / 5)
    is_lost &= (drawn.max(axis=0) < real.min(axis=0)) & (count >= 5 * MIN_WINDOWS)
    if is_lost.any():
        return replace(measure, status="fails", finding=finding(is_lost.argmax()), limit=None)
    return measure


def _critical(count: int) -> float:
    """How many times its noise an excess must be to count. Few windows understate their noise."""
    return 3.5 + 40 / count
