"""The scores of a backtest's forecasts, and whether they say to trust the futures."""

from typing import Literal

import numpy as np
import pandas as pd
import scipy

from lab.errors import some
from lab.scores.backtest.risk import MODEL

Verdict = Literal["good", "fair", "poor", "unsure"]
BAND = 0.9
SIGNIFICANCE = 0.05
FEWEST_PERIODS = 5  # that do not overlap, for the futures to be trusted
# A fault counts if chance cannot explain it, and it is larger than the first of its two limits.
# Beyond the second it is grave.
MISCOVERAGE, EXCESS_LOSS, EXCEPTIONS = (0.03, 0.15), (0.05, 0.25), 2.0
HEADLINES = {
    "good": "Trust these futures: they held up on rows that the model had not seen.",
    "fair": "Use these futures with care: {}.",
    "poor": "Do not trust these futures: {}.",
    "unsure": "Too few forecasts to tell whether to trust these futures.",
}


def scored(cells: pd.DataFrame) -> pd.DataFrame:
    """The cells with their coverage, and their losses in units of their own series' naive loss."""
    unit = cells.groupby(["series", "channel"]).naive_loss.transform("mean")
    unit, distance = unit.where(unit > 0), (cells["quantile"] - 0.5).abs()
    return cells.assign(
        scaled=cells.loss / unit,
        scaled_naive=cells.naive_loss / unit,
        bias=cells.q50 - cells.actual,
        coverage_50=distance < 0.25,
        coverage_90=distance < BAND / 2,
    )


def scores_by(cells: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """The means over each group of `scored` cells."""
    names = ["loss", "naive_loss", "scaled", "scaled_naive", "bias", "coverage_50", "coverage_90"]
    means = cells.groupby(keys, sort=False)[names].mean()
    means.insert(2, "loss_ratio", means.scaled / means.scaled_naive)
    return means


def judge(cells: pd.DataFrame, risk: pd.DataFrame | None) -> tuple[Verdict, str, list[str]]:
    """The verdict, the headline and the findings, for `scored` cells with their `period`."""
    faults = [*_band_faults(cells), *_loss_faults(cells), *_risk_faults(risk)]
    faults.sort(key=lambda fault: not fault[0])
    looks_poor = (
        BAND - cells.coverage_90.mean() > MISCOVERAGE[1] or cells.scaled.mean() > 1 + EXCESS_LOSS[1]
    )
    verdict: Verdict = "unsure" if looks_poor or cells.period.nunique() < FEWEST_PERIODS else "good"
    if faults:
        verdict = "poor" if faults[0][0] else "fair"
    headline = HEADLINES[verdict].format(faults and faults[0][1])
    return verdict, headline, [f"{text[0].upper()}{text[1:]}." for _, text in faults[1:]]


Faults = list[tuple[bool, str]]  # whether each is grave, and what it is


def _beyond_chance(excess: pd.Series, cells: pd.DataFrame, floor: float) -> tuple[bool, pd.Series]:
    """Whether the mean excess is above 0 by Student's test, and the series for which it is alone.

    Cells of one period share their surprises, so periods are what is counted. No cell's variance
    is taken for less than `floor`, and the series are tested with Bonferroni's correction.
    """
    found = []
    for group in (pd.Series("", cells.index), cells["name"]):
        means = excess.groupby([group, cells.period]).mean().groupby(level=0)
        error = np.maximum(means.sem(), np.sqrt(floor / excess.groupby(group).count()))
        p_values = scipy.stats.t.sf(means.mean() / error, means.count() - 1)
        found.append(excess.groupby(group).mean()[p_values < SIGNIFICANCE / 2 / means.ngroups])
    return len(found[0]) > 0, found[1]


def _band_faults(cells: pd.DataFrame) -> Faults:
    excess, held = BAND - cells.coverage_90, cells.coverage_90.mean()
    is_narrow, narrow = _beyond_chance(excess, cells, BAND * (1 - BAND))
    # Misses come in bunches, so a run without any is weak evidence. Outcomes must be central too.
    centrality = 0.25 - (cells["quantile"] - 0.5).abs()
    is_wide = held > BAND and _beyond_chance(centrality, cells, 1 / 48)[0]
    if (is_narrow or is_wide) and abs(BAND - held) > MISCOVERAGE[0]:
        words = "too narrow, and held only" if is_narrow else "too wide, and held"
        return [(BAND - held > MISCOVERAGE[1], f"the 90% band was {words} {held:.0%} of outcomes")]
    names = narrow.index[narrow > MISCOVERAGE[1]]
    return [(False, f"the 90% band missed too often for {some(names, 3)}")] if len(names) else []


def _loss_faults(cells: pd.DataFrame) -> Faults:
    excess = cells.scaled - cells.scaled_naive
    is_worse, worse = _beyond_chance(excess, cells, 0)
    if is_worse and (mean := excess.mean()) > EXCESS_LOSS[0]:
        return [(mean > EXCESS_LOSS[1], f"their loss was {mean:.0%} above seasonal naive's")]
    names = worse.index[worse > EXCESS_LOSS[1]]
    return [(False, f"seasonal naive did better for {some(names, 3)}")] if len(names) else []


def _risk_faults(risk: pd.DataFrame | None) -> Faults:
    """The highest level that fails each test, with Bonferroni's correction for the levels."""
    if risk is None:
        return []
    own, faults = risk.xs(MODEL, level="method"), []
    for level, row in own[own.kupiec_p < SIGNIFICANCE / len(own)].tail(1).iterrows():
        text = (
            f"the {100 * level:g}% value at risk was exceeded {row.exceptions:.0f} times, "
            f"where {row.expected:.3g} were expected"
        )
        faults.append((row.exceptions > EXCEPTIONS * row.expected, text))
    for level in own.index[own.christoffersen_p < SIGNIFICANCE / len(own)][-1:]:
        faults.append((False, f"losses beyond the {100 * level:g}% value at risk came in runs"))
    if own.expected.min() < 1 and (count := own.forecasts.max()) >= FEWEST_PERIODS:
        faults.append((False, f"{count} forecasts are too few to test the value at risk's tail"))
    return faults
