"""Patterns by hour, weekday and season, and whether a sample follows them at its own dates.

Each quantity is regressed on the calendar of the real data. The fit, read at the sample's dates, is
what the sample should show.
"""

import calendar
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from lab.scores.report.aggregates import shared_bins
from lab.scores.report.measures import Gaps, Measure, Panel, rounded
from lab.scores.report.rows import TableRows
from lab.scores.samples import Samples, Side
from lab.tables.calendar import WEEK
from lab.tables.space.analysis.levels import Channel
from lab.tables.space.seasons import calendar_terms, days_since_monday
from lab.tables.stack import log_if

_MATTERS, _FAILS = 0.1, 0.2  # in standard deviations of the quantity
_SEASON_DAYS = 15  # dates this near each other in the year are of one season


class CalendarCycle(NamedTuple):
    """`field` of a date picks one of `labels`. Seeing the cycle takes data of so many `days`, and
    a pattern in it counts from `least` standard deviations."""

    field: str
    labels: list[str]
    preposition: str
    days: int
    least: float = _MATTERS


CYCLES = {
    "hour": CalendarCycle("hour", [f"{hour:02}:00" for hour in range(24)], "At", 7),
    "weekday": CalendarCycle("day_of_week", list(calendar.day_name), "On", 27),
    "season": CalendarCycle("month", list(calendar.month_name), "In", 360, _FAILS),
}


class Noise(NamedTuple):
    """For each quantity, the variance of a bin's mean times its rows, and that of the fit for each
    unit of leverage. `leverage` is that of a usual bin."""

    per_row: np.ndarray
    per_leverage: np.ndarray
    leverage: float


class ProfileGap(NamedTuple):
    """`curves` is (4, `bins`, quantities): the expected profile, the other one, and a band's ends.
    Each quantity's `gap` counts if it is `critical` times its `error`."""

    bins: np.ndarray
    curves: np.ndarray
    gap: np.ndarray
    error: np.ndarray
    critical: float


class CalendarFit:
    """Least squares of (rows, quantities) `values` on the `cycles` of their dates.

    Results are in standard deviations about the mean. `clear[cycle]` says which quantities have a
    pattern in that cycle, and the rows' `blocks` of time show how much is noise.
    """

    def __init__(
        self, cycles: list[str], dates: pd.DatetimeIndex, values: np.ndarray, blocks: np.ndarray
    ) -> None:
        self.cycles, self.has_two_years = cycles, (dates.max() - dates.min()).days >= 720
        self.mean, self.scale = values.mean(axis=0), values.std(axis=0) + 1e-300
        values = (values - self.mean) / self.scale
        design, self._needs = self._design(dates)
        self._gram = design.T @ design + 0.1 * np.eye(len(self._needs))
        self._moments, self._inverse = design.T @ values, np.linalg.inv(self._gram)
        residuals = values - design @ self._weights(cycles)
        self._noises, self.clear = {}, {}
        for name in cycles:
            self._noises[name] = noise = self._noise(name, dates, blocks, residuals, design)
            # The other cycles are taken out, since months differ in their numbers of Mondays.
            rest = values - design @ self._weights(set(cycles) - {name})
            profile, _ = _bin_means(_bins(name, dates), rest)
            chance = _critical(len(profile)) * np.sqrt(noise.per_leverage * noise.leverage)
            self.clear[name] = profile.std(axis=0) > np.maximum(chance, CYCLES[name].least)

    def pattern(self, quantity: int, dates: pd.DatetimeIndex) -> np.ndarray:
        """The part of a quantity that its clear patterns explain, in its own units."""
        weights = self._weights([name for name in self.cycles if self.clear[name][quantity]])
        codes, hours = dates.floor("h").factorize()
        return self.scale[quantity] * (self._design(hours)[0] @ weights[:, quantity])[codes]

    def compare(self, cycle: str, dates: pd.DatetimeIndex, values: np.ndarray) -> ProfileGap:
        """The profile of other `values` beside the one that this fit expects at their dates."""
        bins, noise = _bins(cycle, dates), self._noises[cycle]
        own, counts = _bin_means(bins, (values - self.mean) / self.scale)
        rows, shares = _bin_means(bins, self._design(dates)[0])[0], counts / counts.sum()
        expected = rows @ self._weights(self.cycles)
        gaps = own - expected
        if cycle != "season" or len(counts) > 6:  # a gap that all bins share is one of level
            gaps, rows = gaps - shares @ gaps, rows - shares @ rows
        variances = np.outer(self._leverage(rows), noise.per_leverage)
        variances += np.outer(1 / counts, noise.per_row)
        reach = 2 * np.sqrt(variances)
        return ProfileGap(
            np.unique(bins),
            self.mean + self.scale * np.array([expected, own, expected - reach, expected + reach]),
            np.sqrt(shares @ gaps**2),
            np.sqrt(shares @ variances),
            _critical(1 / (shares @ shares)),
        )

    def _weights(self, cycles: Collection[str]) -> np.ndarray:
        """The (terms, quantities) solution that uses only these cycles."""
        kept = np.array([need <= set(cycles) for need in self._needs])
        weights = np.zeros_like(self._moments)
        weights[kept] = np.linalg.solve(self._gram[np.ix_(kept, kept)], self._moments[kept])
        return weights

    def _design(self, dates: pd.DatetimeIndex) -> tuple[np.ndarray, list[set[str]]]:
        """The (dates, terms) regressors, and the cycles that each term involves."""
        # Twelve harmonics give each hour a value of its own, so the judge sees more than a model.
        days = days_since_monday(dates.floor("h").to_numpy())
        hours, _ = calendar_terms("day", days, 12, 0)
        weekdays, weekend_hours = calendar_terms("week", days, 7, 12)
        seasons, season_hours = calendar_terms("year", days, 2, 2)
        months = np.eye(12)[_bins("season", dates) - 1]
        terms = {
            (): np.ones((len(dates), 1)),
            ("hour",): hours,
            ("weekday",): weekdays,
            ("season",): np.hstack([seasons, months]) if self.has_two_years else seasons,
            ("hour", "weekday"): weekend_hours,
            ("hour", "season"): season_hours,
        }
        used = {need: term for need, term in terms.items() if set(need) <= set(self.cycles)}
        needs = [set(need) for need, term in used.items() for _ in term.T]
        return np.hstack(list(used.values())), needs

    def _noise(
        self,
        name: str,
        dates: pd.DatetimeIndex,
        blocks: np.ndarray,
        residuals: np.ndarray,
        design: np.ndarray,
    ) -> Noise:
        """How much the mean of a bin varies from one year, or block of time, to the next."""
        bins, is_season = _bins(name, dates), name == "season"
        if not is_season:
            residuals = residuals - _bin_means(blocks, residuals)[0][pd.factorize(blocks, True)[0]]
        cells, counts = _bin_means(
            100 * (dates.year.values if is_season else blocks) + bins, residuals
        )
        # With a single year, slow noise passes for a season, so its variance is doubled.
        terms, caution = (5, 2) if is_season and not self.has_two_years else (len(set(bins)), 1)
        per_row = counts @ cells**2 / max(len(cells) - terms, 1)
        rows = _bin_means(bins, design)[0]
        leverage = float(self._leverage(rows - rows.mean(axis=0)).mean())
        return Noise(per_row, caution * per_row * terms / len(dates) / leverage, leverage)

    def _leverage(self, rows: np.ndarray) -> np.ndarray:
        return np.sum(rows @ self._inverse * rows, axis=1)


class Profiles:
    """The rows of both sides, and the real data's calendar patterns if both have dates."""

    def __init__(self, samples: Samples) -> None:
        self.real = real = TableRows(samples.real.table, samples.view)
        self.sample = TableRows(samples.synthetic.table, samples.view)
        self.channels = samples.analysis.levels
        self.varying = [channel for channel in self.channels if not channel.is_constant]
        self._sample_starts = samples.synthetic.starts
        self._names, rows, values = self._quantities(real)
        self._fit = None
        if real.dates is not None and self.sample.dates is not None and values.size:
            dates, clock = real.dates[rows], real.table.calendar
            if cycles := _seen_cycles(dates, is_daily=clock.unit == "time" and clock.step < WEEK):
                self._fit = CalendarFit(cycles, dates, values, real.blocks[rows])
                series = real.stack.series[rows]
                self._shown = {name: shared_bins(_bins(name, dates), series) for name in cycles}
        real.in_season = self._in_season(real)

    def has(self, cycle: str) -> bool:
        """Whether any quantity has a clear pattern in this cycle."""
        clear = self._fit.clear if self._fit else {}
        return cycle in clear and bool(np.any(clear[cycle] & self._applies(cycle)))

    def anomalies(self, rows: TableRows, channel: Channel) -> np.ndarray:
        """A channel's level, less any clear pattern. A sample that ignores the calendar keeps its
        level, since taking a pattern out of it would put one in."""
        level = rows.level(channel)
        if self._fit is None or rows.dates is None or channel.name not in self._names:
            return level
        if any(measure.finding for measure in self.measures.values()):
            return level
        return level - self._fit.pattern(self._names.index(channel.name), rows.dates)

    def independent_rows(self) -> np.ndarray:
        """For each scored column, how many independent values its real rows in season are worth."""
        real, sizes = self.real, np.full(len(self.real.view.columns), np.inf)
        share = 1 if real.in_season is None else real.in_season.mean()
        channels = {channel.column: channel for channel in self.channels}
        for index in real.view.where("level"):
            if channel := channels.get(real.view.columns[index].part.channel):
                sizes[index] = share * real.independent_rows(self.anomalies(real, channel))
        return sizes

    def at_like_dates(self, side: Side, rng: np.random.Generator) -> Side:
        """The windows of real data that begin at an hour, weekday and season at which one of the
        sample's does, as far as the data has patterns in those."""
        rows, starts = TableRows(side.table, self.real.view), side.every.starts
        if not self._fit or rows.dates is None or self.sample.dates is None:
            return side
        own, drawn = (
            self.has("hour") * dates.hour + self.has("weekday") * 24 * dates.day_of_week
            for dates in (rows.dates[starts], self.sample.dates[self._sample_starts])
        )
        kept, in_season = np.isin(own, drawn), self._in_season(rows)
        if in_season is not None:
            kept &= in_season[starts]
        if kept.all() or not kept.any():
            return side
        return Side.of(side.table, replace(side.every, starts=starts[kept]), rows.view, rng)

    @cached_property
    def measures(self) -> dict[str, Measure]:
        """The root mean square gap between profiles, if either side has a pattern."""
        fit, (names, rows, values) = self._fit, self._quantities(self.sample)
        if fit is None or self.sample.dates is None or not len(rows):
            return {}
        found = [fit.compare(cycle, self.sample.dates[rows], values) for cycle in fit.cycles]
        applies = np.transpose([self._applies(cycle) for cycle in fit.cycles])
        sizes, errors = np.transpose([(one.gap, one.error) for one in found], (1, 2, 0))
        gaps = Gaps(
            names, sizes * applies, errors, _MATTERS, _FAILS, [one.critical for one in found]
        )
        is_shown = (np.transpose(list(fit.clear.values())) & applies) | (gaps.grades > 0)
        shown = sorted(np.argwhere(is_shown).tolist(), key=lambda at: -(sizes / gaps.limits)[*at])

        def panel(row: int, column: int) -> Panel:
            cycle, profile = fit.cycles[column], found[column]
            kept = np.isin(profile.bins, self._shown[cycle])
            labels = [CYCLES[cycle].labels[at] for at in profile.bins[kept]]
            curves = profile.curves[:, kept, row]
            return Panel(f"{names[row]}, by {cycle}", labels, curves[0], curves[1], curves[2:])

        def finding(row: int, column: int) -> str:
            (_, labels, real, own, _), cycle = panel(row, column), fit.cycles[column]
            fault = f"“{names[row]}” does not follow the calendar of the real data, by {cycle}."
            if not len(labels):
                return fault
            at, extent = int(np.abs(own - real).argmax()), fit.scale[row]
            return (
                f"{fault} {CYCLES[cycle].preposition} {labels[at]} it averages "
                f"{rounded(own[at], extent)}, where the real data has {rounded(real[at], extent)}."
            )

        meaning = "Whether hours, weekdays and seasons look as they do in the real data."
        measure = gaps.measure("Calendar", meaning, finding)
        measure.panels = [panel(*at) for at in shown]
        return {"calendar": measure} if shown else {}

    def _in_season(self, rows: TableRows) -> np.ndarray | None:
        """Which of `rows` are of a season that the sample covers, if that matters."""
        if not self.has("season") or rows.dates is None or self.sample.dates is None:
            return None
        covered = np.unique(self.sample.dates.unique().day_of_year)
        apart = np.abs(np.arange(367)[:, None] - covered)
        is_near = np.minimum(apart, 366 - apart).min(axis=1) <= _SEASON_DAYS
        return None if is_near.all() else is_near[rows.dates.day_of_year]

    def _quantities(self, rows: TableRows) -> tuple[list[str], np.ndarray, np.ndarray]:
        """The names of the levels, moves and log volumes, the picked rows that have them all, and
        their values there."""
        found = {}
        for channel in self.varying:
            if channel.wanders:
                changes = rows.changes(channel)[rows.picked]
                found[f"size of the moves of {channel.name}"] = np.abs(changes)
                if not channel.is_price and np.nanmin(self.real.changes(channel)) < 0:
                    found[f"change of {channel.name}"] = changes
            else:
                found[channel.name] = rows.level(channel)[rows.picked]
        for index in rows.view.where("volume"):
            column = rows.view.columns[index]
            relative = column.part.coordinates(rows.stack)[0][rows.picked]
            found[column.name] = log_if(True, relative.clip(1e-3))
        values = np.reshape(list(found.values()), (len(found), len(rows.picked))).T
        complete = np.isfinite(values).all(axis=1)
        return list(found), rows.picked[complete], values[complete]

    def _applies(self, cycle: str) -> np.ndarray:
        """A volume is relative to its own path's usual level, which hides the season."""
        volumes = [self.real.view.columns[index].name for index in self.real.view.where("volume")]
        return ~np.isin(self._names, volumes) | (cycle != "season")


def _seen_cycles(dates: pd.DatetimeIndex, is_daily: bool) -> list[str]:
    """The cycles that these dates go round, in more than one bin."""
    days = (dates.max() - dates.min()).days if len(dates) >= 50 else 0
    return [
        name
        for name, cycle in CYCLES.items()
        if days >= cycle.days and (is_daily or name == "season")
        if np.count_nonzero(np.bincount(_bins(name, dates)) > len(dates) / 100) > 1
    ]


def _bins(cycle: str, dates: pd.DatetimeIndex) -> np.ndarray:
    return np.asarray(getattr(dates, CYCLES[cycle].field))


def _bin_means(bins: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    groups = pd.DataFrame(values, copy=False).groupby(bins)
    return groups.mean().to_numpy(), groups.size().to_numpy()


def _critical(bins: float) -> float:
    """How many times its noise a root mean square over so many bins must be to count."""
    return 2 + 2 / np.sqrt(bins)
