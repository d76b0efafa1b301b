"""Where each channel lies: its level, its range, and how often each label occurs."""

from collections.abc import Collection

import numpy as np
import scipy

from lab.scores.report.aggregates import shared_range
from lab.scores.report.calendar import Profiles
from lab.scores.report.measures import Gaps, Measure, Panel, rounded
from lab.scores.report.rows import TableRows
from lab.tables.space.analysis.levels import Channel
from lab.tables.space.support import Support
from lab.tables.stack import finite


def level_measures(profiles: Profiles) -> dict[str, Measure]:
    """The level and range of every channel but the prices, which may start anywhere."""
    real, sample = profiles.real, profiles.sample
    channels = [c for c in profiles.channels if not c.is_price or _is_shifted(real, sample, c)]
    if not channels:
        return {}
    found = [_drift(real, sample, c) if c.wanders else _gaps(profiles, c) for c in channels]
    (values, errors), names = np.swapaxes(found, 0, 1), [channel.name for channel in channels]
    wanders = np.array([[channel.wanders] for channel in channels])
    limits = np.where(wanders, 0.75, [0.2, 0.2]), np.where(wanders, 1, [0.5, 0.45])
    level = Gaps(names, values[:, :2], errors[:, :2], *limits)
    extent = Gaps(names, values[:, 2:], errors[:, 2:], 0.005, 0.02)

    def level_finding(row: int, _: int) -> str:
        column = level.grades[row].argmax()
        fault = ("level", "low", "high") if column == 0 else ("range", "narrow", "wide")
        word = fault[1 + bool(values[row, column] > 0)]
        return (
            f"The {fault[0]} of “{names[row]}” is too {word}.{_place(real, sample, channels[row])}"
        )

    def range_finding(row: int, _: int) -> str:
        told = row == level.ranked[0][0] and level.grades.any()
        finding = f"“{names[row]}” is far outside its real range in {values[row, 2]:.1%} of rows."
        return finding if told else finding + _place(real, sample, channels[row])

    meaning = "Whether each channel lies as high, and spreads as widely, as in the real data."
    measures = {"level": level.measure("Level", meaning, level_finding)}
    if not wanders.all():
        meaning = "The share of rows far beyond anything in the real data."
        measures["range"] = extent.measure("Range", meaning, range_finding)
    return measures


def _place(real: TableRows, sample: TableRows, channel: Channel) -> str:
    """Where the middle of a channel lies on each side, as far out as the real series share it."""
    own, when = real.stack.values[:, channel.column], ""
    if real.in_season is not None and not channel.wanders:
        own, when = np.where(real.in_season, own, np.nan), " in that season"
    low, high = shared_range(own, real.stack.series)
    if not low < high:
        return ""
    percent = np.ceil(100 * np.max([0.01, np.mean(finite(own) < low), np.mean(finite(own) > high)]))
    levels = [percent / 100, 1 - percent / 100]
    drawn = np.nanquantile(sample.stack.values[:, channel.column], levels)
    seen = np.nanquantile(own, levels).clip(low, high)
    a, b, c, d = (rounded(end, high - low) for end in (*drawn, *seen))
    middle = f" The middle {100 - 2 * percent:.0f}% of its values lie from {a} to {b}"
    return f"{middle}, and the real ones{when} from {c} to {d}." if percent < 50 else ""


def _gaps(profiles: Profiles, channel: Channel) -> np.ndarray:
    """(2, 3): the gaps in mean and in log spread, and the share of far rows; then their errors."""
    real, sample = profiles.real, profiles.sample
    least, median, most = np.nanquantile(real.level(channel), [0, 0.5, 1])
    if least > 0 and most - median > 2 * (median - least):  # skewed, as a volatility is
        low, high = least * np.sqrt(least / median), most * np.sqrt(most / median)
    else:
        margin = 0.05 * (most - least)
        low, high = least - (median - least) / 2 - margin, most + (most - median) / 2 + margin
    sides = [profiles.anomalies(rows, channel) for rows in (real, sample)]
    reach, found = _reach(real, sides[0]), []
    for rows, side in zip((real, sample), sides, strict=True):
        side = side.clip(*(reach + np.nanmedian(side) - np.nanmedian(sides[0])))
        mean, mean_error = rows.mean(side[rows.picked, None])
        spread, spread_error = rows.mean(np.abs(side[rows.picked, None] - mean))
        spread = spread + 1e-3 * np.ptp(reach)
        floors = np.array([np.nanstd(side), 0.5]) / np.sqrt(rows.independent_rows(side))
        errors = np.maximum(np.r_[mean_error, spread_error / spread], floors)
        found.append([np.r_[mean, np.log(spread)], errors])
    unit = np.nanstd(real.level(channel).clip(*_reach(real, real.level(channel))))
    (seen, seen_errors), (drawn, errors) = np.array(found) / [unit, 1]

    own = sample.level(channel)[sample.picked, None]
    share, error = sample.mean(np.where(np.isnan(own), np.nan, (own < low) | (own > high)))
    # A history worth n independent rows misses a share of about 1 / n at each end of the range.
    unseen = 0.2 * seen_errors[0] ** 2
    return np.array(
        [np.r_[drawn - seen, share], np.hypot([*seen_errors, unseen], np.r_[errors, error])]
    )


def _reach(real: TableRows, level: np.ndarray) -> np.ndarray:
    """Where to clip a level, so that a few wild rows or series neither hide a gap in their own
    standard error, nor can be read from it."""
    ends = np.sort(shared_range(level, real.stack.series, 0.002))
    width = max(np.ptp(ends), 3 * scipy.stats.iqr(level, nan_policy="omit"))
    return ends + (width or np.ptp(finite(level))) * np.array([-1, 1])


def _drift(real: TableRows, sample: TableRows, channel: Channel) -> np.ndarray:
    """How far the outer third of a wandering channel's rows lie beyond the real range.

    The unit is that range, widened by what a walk or a trend adds as a path goes on.
    """
    own, drawn = real.stack.values[:, channel.column], sample.stack.values[:, channel.column]
    least, most = np.nanmin(own), np.nanmax(own)
    time = sample.stack.step / np.median(real.stack.lengths)
    beyond = finite((drawn - drawn.clip(least, most)) / (0.75 + np.maximum(np.sqrt(time), time)))
    gap = max(np.quantile(beyond, [1 / 3, 2 / 3]), key=abs) / (most - least)
    return np.array([[gap, 0, 0], [0, 0, 0]])


def _is_shifted(real: TableRows, sample: TableRows, channel: Channel) -> bool:
    """Whether what passed for a price has the real steps rather than the real returns.

    The two part only at another level, where a price would have kept its returns.
    """

    def gap(seen: Channel) -> float:
        drawn, own = (np.nanmean(np.abs(rows.changes(seen))) for rows in (sample, real))
        return abs(np.log(drawn / own))

    step, ratio = gap(channel._replace(log=False)), gap(channel)
    return not channel.is_named_price and not (ratio < max(2 * step, 0.3))


def label_measures(
    real: TableRows, sample: TableRows, columns: Collection[str]
) -> dict[str, Measure]:
    """The largest gap in the frequency of a label. A sample must leave out the private ones."""
    levels = {name: own for name, own in real.table.labels.items() if name in columns}
    first, second = (rows.table.codes(rows.stack.labels, levels) for rows in (real, sample))
    if first is None or second is None:
        return {}
    sides, names, found = (first, second), [], []
    for column, (name, own) in enumerate(levels.items()):
        support = Support.of(sides[0][:, column].astype(float), real.stack.series)
        shared = support.distinct[support.shared & (support.distinct >= 0)].astype(int)
        if len(shared) > 1:
            estimates = []
            for rows, side in zip((real, sample), sides, strict=True):
                has = side[rows.picked, column, None] == shared
                estimates.append(rows.mean(np.where(has.any(axis=1, keepdims=True), has, np.nan)))
            (seen, seen_error), (drawn, error) = estimates
            names.append(name)
            found.append(
                (Panel(name, [own[c] for c in shared], seen, drawn), np.hypot(seen_error, error))
            )
    if not names:
        return {}
    values, errors = np.zeros((2, len(names), max(len(error) for _, error in found)))
    for row, (panel, error) in enumerate(found):
        values[row, : len(error)], errors[row, : len(error)] = panel.synthetic - panel.real, error
    gaps = Gaps(names, values, errors, 0.03, 0.1)

    def finding(row: int, at: int) -> str:
        _, labels, seen, drawn, _ = found[row][0]
        return (
            f"The label “{names[row]}” is “{labels[at]}” in {drawn[at]:.0%} of the sample's rows, "
            f"and in {seen[at]:.0%} of the real ones."
        )

    meaning = "Whether each category is as frequent as in the real data."
    return {"labels": gaps.measure("Labels", meaning, finding, [panel for panel, _ in found])}
