"""Gaps between the statistics of real and rival windows, judged against real against real."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from lab.scores.report.forecast import Forecast
from lab.scores.report.measures import Measure, Status
from lab.scores.report.statistics import Statistics
from lab.scores.samples import REAL, SYNTHETIC
from lab.scores.strict import MIN_WINDOWS, Score

_SPLITS = 16
_BLOCKS = 24
_MAX_WINDOWS = 600

Split = tuple[np.ndarray, dict[str, np.ndarray]]


@dataclass(frozen=True)
class Gap:
    """How to compare one method of `Statistics`. An excess below `matters` is not worth a word.

    `above` and `below` are the findings for a statistic that is too high and too low.
    """

    title: str
    meaning: str
    matters: float
    above: str
    below: str = ""
    of_prices: bool = False
    combine: Callable[..., np.ndarray] = np.mean


GAPS = {
    "distribution": Gap(
        "Marginals",
        "Largest gap between the distribution functions of a channel.",
        0.05,
        "The values of {} are distributed differently from the real ones.",
        combine=np.max,
    ),
    "autocorrelation": Gap(
        "Autocorrelation",
        "Mean gap at lags 1 to 5, in the worst channel.",
        0.06,
        "Each step of {} echoes the last ones more than in real data.",
        "The order in time is lost in {}, as in noise or shuffled rows.",
    ),
    "roughness": Gap(
        "Roughness",
        "Gap in the log size of a step, relative to its window's spread.",
        0.1,
        "The paths of {} are rougher than real ones, as if noisy or shuffled in time.",
        "The paths of {} are oversmoothed: real ones are rougher.",
    ),
    "cross_correlation": Gap(
        "Cross-correlation",
        "Largest gap in the correlation of two channels.",
        0.12,
        "{} moves with the other channels differently than in real data.",
        combine=np.max,
    ),
    "volatility": Gap(
        "Volatility",
        "Gap in the log of the mean absolute return.",
        0.15,
        "{} moves too much from step to step.",
        "{} moves too little from step to step.",
        of_prices=True,
    ),
    "tails": Gap(
        "Tails",
        "Gap in the log size of the largest 1% of returns, relative to a usual one.",
        0.15,
        "Extreme moves of {} are too large.",
        "Extreme moves of {} are too small: the sample understates tail risk.",
        of_prices=True,
    ),
    "clustering": Gap(
        "Volatility clustering",
        "Mean gap in the autocorrelation of absolute returns at lags 1 to 5.",
        0.05,
        "Calm and wild spells of {} are more marked than real ones.",
        "Calm and wild spells of {} are missing or too weak, as if time were shuffled.",
        of_prices=True,
    ),
}


def gap_measures(
    statistics: Statistics,
    pairs: dict[str, tuple[np.ndarray, np.ndarray]],
    rng: np.random.Generator,
) -> dict[str, Measure]:
    """The forecast error and every gap that applies, averaged over splits of the real data."""
    real, view = pairs[SYNTHETIC][0], statistics.view
    splits = list(_splits(pairs, rng))
    count = min(map(len, pairs[SYNTHETIC]))
    measures = {"forecast": _forecast(Forecast(statistics, real), splits, count)}
    for key, gap in GAPS.items():
        names = view.price_names if gap.of_prices else [column.name for column in view.columns]
        if len(names) > (key == "cross_correlation"):
            measures[key] = _measure(gap, getattr(statistics, key), names, splits, count)
    return measures


def _splits(
    pairs: dict[str, tuple[np.ndarray, np.ndarray]], rng: np.random.Generator
) -> Iterator[Split]:
    """Half of the real windows, and as many of each rival.

    Neighbouring windows are alike, so the halves are made of whole blocks of time.
    """
    real, synthetic = pairs[SYNTHETIC]
    size = min(len(real) // 2, len(synthetic), _MAX_WINDOWS)
    blocks = np.array_split(np.arange(len(real)), min(_BLOCKS, len(real)))
    for _ in range(_SPLITS):
        order = np.concatenate([blocks[index] for index in rng.permutation(len(blocks))])
        half, other = (real[rng.permutation(part)[:size]] for part in np.array_split(order, 2))
        rivals = {
            name: rng.choice(pair[1], size, replace=False)
            for name, pair in pairs.items()
            if name != REAL
        }
        yield half, {name: rivals.get(name, other) for name in pairs}


def _forecast(forecast: Forecast, splits: list[Split], count: int) -> Measure:
    errors = {
        name: np.array([forecast.error(rivals[name], test) for test, rivals in splits])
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
        "Error of a one-step forecast. Guessing the mean scores 1.",
        {name: Score(float(e.mean()), float(e.std())) for name, e in errors.items()},
        status,
        finding if status in ("differs", "fails") else "",
    )


def _measure(
    gap: Gap,
    statistic: Callable[[np.ndarray], np.ndarray],
    names: list[str],
    splits: list[Split],
    count: int,
) -> Measure:
    own = np.array([statistic(real) for real, _ in splits])
    differences = {
        name: np.array([statistic(rivals[name]) for _, rivals in splits]) - own
        for name in splits[0][1]
    }
    gaps = {name: gap.combine(np.abs(d), axis=2) for name, d in differences.items()}
    worst = {name: by_channel.max(axis=1) for name, by_channel in gaps.items()}
    scores = {name: Score(float(w.mean()), float(w.std())) for name, w in worst.items()}
    excess = scores[SYNTHETIC].value - scores[REAL].value
    status = _status(excess, scores[REAL].spread, gap.matters, count)

    by_channel = gaps[SYNTHETIC].mean(axis=0)
    channel = int(by_channel.argmax())
    is_low = differences[SYNTHETIC][:, channel].mean() < 0
    finding = (gap.below if is_low and gap.below else gap.above).format(f"“{names[channel]}”")
    return Measure(
        gap.title,
        gap.meaning,
        scores,
        status,
        finding if status in ("differs", "fails") else "",
        dict(zip(names, by_channel.tolist(), strict=True)),
    )


def _status(excess: float, noise: float, matters: float, count: int) -> Status:
    """A fault must both stand out from the noise and be large enough to matter."""
    if count < MIN_WINDOWS:
        return "unknown"
    if excess <= max((3.5 + 40 / count) * noise, matters):  # few windows understate their noise
        return "ok"
    return "fails" if excess > 3 * matters else "differs"
