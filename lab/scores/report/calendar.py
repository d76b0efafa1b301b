"""Patterns by hour, weekday and season, and whether a sample follows them at its own dates.

Each quantity is regressed on the calendar of the real data. The fit, read at the sample's dates, is
what the sample should show.
"""

import calendar
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from lab.scores.report.measures import Gaps, Measure, Panel, rounded
from lab.scores.report.rows import Channel, Rows, followed_channels
from lab.scores.samples import Samples, Side
from lab.tables.stack import log_if

_MATTERS, _FAILS = 0.1, 0.2  # in standard deviations of the quantity
_SEASON_DAYS = 15  # dates this near each other in the year are of one season


class Cycle(NamedTuple):
    """`field` of a date picks one of `labels`. Seeing the cycle takes data of so many `days`, and
    a pattern in it counts from `least` standard deviations."""

    field: str
    labels: list[str]
    days: int
    least: float = _MATTERS


CYCLES = {
    "hour": Cycle("hour", [f"{hour:02}:00" for hour in range(24)], 7),
    "weekday": Cycle("day_of_week", list(calendar.day_name), 27),
    "season": Cycle("month", list(calendar.month_name), 360, _FAILS),
}


class Profiles:
    """The calendar patterns of the real data. There are none unless both sides have dates."""

    def __init__(self, samples: Samples) -> None:
        real, sample = (
            Rows(side.table, samples.view) for side in (samples.real, samples.synthetic)
        )
        self.real, self.sample, self.sample_starts = real, sample, samples.synthetic.starts
        self.channels = followed_channels(samples.view, real.stack)
        self.cycles: list[str] = []
        self.patterned: dict[str, np.ndarray] = {}
        quantities = self._quantities(real)
        if real.dates is None or sample.dates is None or not quantities:
            return
        self.names = list(quantities)
        values = np.column_stack(list(quantities.values()))
        complete = np.isfinite(values).all(axis=1)
        rows, values = real.picked[complete], values[complete]
        dates = real.dates[rows]
        days = (dates.max() - dates.min()).days if len(rows) >= 50 else 0
        clock = real.table.calendar
        is_daily = clock.unit == "time" and clock.step < 7 * 86_400e6
        self.cycles = [
            name
            for name, cycle in CYCLES.items()
            if days >= cycle.days and (is_daily or name == "season")
            if np.count_nonzero(np.bincount(getattr(dates, cycle.field)) > len(rows) / 100) > 1
        ]
        if not self.cycles:
            return
        self.has_two_years = days >= 720
        self.mean, self.scale = values.mean(axis=0), values.std(axis=0) + 1e-300
        values = (values - self.mean) / self.scale
        design, needs = self._design(dates)
        gram, moments = design.T @ design + 0.1 * np.eye(len(needs)), design.T @ values
        self.inverse = np.linalg.inv(gram)
        self.weights = self.inverse @ moments
        residuals = values - design @ self.weights
        self.noise = {
            name: self._noise(name, dates, real.blocks[rows], residuals, design)
            for name in self.cycles
        }
        for name, (_, variance, leverage) in self.noise.items():
            # The other cycles are taken out, since months differ in their numbers of Mondays.
            others = np.array([name not in need for need in needs])
            rest = np.linalg.solve(gram[np.ix_(others, others)], moments[others])
            profile, _ = _bin_means(_bins(name, dates), values - design[:, others] @ rest)
            least = np.maximum(
                _critical(len(profile)) * np.sqrt(variance * leverage), CYCLES[name].least
            )
            self.patterned[name] = (profile.std(axis=0) > least) & self._applies(name)
        self.clear_weights = np.zeros_like(self.weights)
        for index in range(len(self.names)):
            clear = {name for name, has in self.patterned.items() if has[index]}
            kept = np.array([need <= clear for need in needs])
            solved = np.linalg.solve(gram[np.ix_(kept, kept)], moments[kept, index])
            self.clear_weights[kept, index] = solved
        real.in_season = self._in_season(real)

    def has(self, cycle: str) -> bool:
        return cycle in self.patterned and bool(self.patterned[cycle].any())

    def anomalies(self, rows: Rows, channel: Channel) -> np.ndarray:
        """A channel's level, less any clear pattern. A sample that ignores the calendar keeps its
        level, since taking a pattern out of it would put one in."""
        level = rows.level(channel)
        if channel.wanders or channel.is_constant or not any(map(self.has, self.cycles)):
            return level
        if rows.dates is None or any(measure.finding for measure in self.measures.values()):
            return level
        index, (codes, hours) = self.names.index(channel.name), rows.dates.floor("h").factorize()
        pattern = self._design(hours)[0] @ self.clear_weights[:, index]
        return level - self.scale[index] * pattern[codes]

    def independent_rows(self) -> np.ndarray:
        """For each scored column, how many independent values its real rows in season are worth."""
        real, sizes = self.real, np.full(len(self.real.view.columns), np.inf)
        share = 1 if real.in_season is None else real.in_season.mean()
        channels = {channel.column: channel for channel in self.channels}
        for index in real.view.where("level"):
            if channel := channels.get(real.view.columns[index].part.channel):
                sizes[index] = share * real.independent_rows(self.anomalies(real, channel))
        return sizes

    def _in_season(self, rows: Rows) -> np.ndarray | None:
        """Which of `rows` are of a season that the sample covers, if that matters."""
        if not self.has("season") or rows.dates is None or self.sample.dates is None:
            return None
        apart = np.abs(
            np.arange(367)[:, None] - self.sample.dates.unique().day_of_year.unique().values
        )
        is_near = np.minimum(apart, 366 - apart).min(axis=1) <= _SEASON_DAYS
        return None if is_near.all() else is_near[rows.dates.day_of_year]

    def at_like_dates(self, side: Side, rng: np.random.Generator) -> Side:
        """The windows of real data that begin at an hour, weekday and season at which one of the
        sample's does, as far as the data has patterns in those."""
        rows, starts = Rows(side.table, self.real.view), side.every.starts
        if not self.cycles or rows.dates is None or self.sample.dates is None:
            return side
        own, drawn = (
            self.has("hour") * dates.hour + self.has("weekday") * 24 * dates.day_of_week
            for dates in (rows.dates[starts], self.sample.dates[self.sample_starts])
        )
        kept, in_season = np.isin(own, drawn), self._in_season(rows)
        if in_season is not None:
            kept &= in_season[starts]
        if kept.all() or not kept.any():
            return side
        return Side.of(side.table, replace(side.every, starts=starts[kept]), rows.view, rng)

    @cached_property
    def measures(self) -> dict[str, Measure]:
        """The root mean square gap between profiles, for the worst quantity and cycle."""
        if not self.cycles or self.sample.dates is None:
            return {}
        dates = self.sample.dates[self.sample.picked]
        values = np.column_stack(list(self._quantities(self.sample).values()))
        complete = np.isfinite(values).all(axis=1)
        if not complete.any():
            return {}
        values, dates = (values[complete] - self.mean) / self.scale, dates[complete]
        design = self._design(dates)[0]
        found, panels = [], {}
        for column, name in enumerate(self.cycles):
            bins, (per_row, variance, _) = _bins(name, dates), self.noise[name]
            (own, counts), (rows, _) = _bin_means(bins, values), _bin_means(bins, design)
            expected, shares = rows @ self.weights, counts / counts.sum()
            gaps = own - expected
            if name != "season" or len(counts) > 6:  # a gap that all bins share is one of level
                gaps, rows = gaps - shares @ gaps, rows - shares @ rows
            noise = np.outer(self._leverage(rows), variance) + np.outer(1 / counts, per_row)
            size, error = np.sqrt(shares @ gaps**2) * self._applies(name), np.sqrt(shares @ noise)
            found.append((size, error, np.full_like(size, _critical(1 / (shares @ shares)))))
            labels = [CYCLES[name].labels[at] for at in np.unique(bins)]
            band = expected + 2 * np.sqrt(noise) * np.array([-1, 1])[:, None, None]
            real, own, band = (self.mean + self.scale * curve for curve in (expected, own, band))
            for row, quantity in enumerate(self.names):
                curves = real[:, row], own[:, row], band[..., row]
                panels[row, column] = Panel(f"{quantity}, by {name}", labels, *curves)
        sizes, errors, critical = np.transpose(found, (1, 2, 0))
        judged = Gaps(self.names, sizes, errors, _MATTERS, _FAILS, critical)
        grades, patterned = judged.grades(), np.column_stack(list(self.patterned.values()))
        shown = sorted(
            (at for at in panels if patterned[at] or grades[at] >= 1), key=lambda at: -grades[at]
        )
        if not shown:
            return {}

        def finding(row: int, column: int) -> str:
            _, labels, real, own, _ = panels[row, column]
            at, extent, cycle = (
                int(np.abs(own - real).argmax()),
                self.scale[row],
                self.cycles[column],
            )
            when = {"hour": "At", "weekday": "On", "season": "In"}[cycle]
            return (
                f"“{self.names[row]}” does not follow the calendar of the real data, by {cycle}. "
                f"{when} {labels[at]} it averages {rounded(own[at], extent)}, where the real data "
                f"has {rounded(real[at], extent)}."
            )

        meaning = "Whether hours, weekdays and seasons look as they do in the real data."
        return {
            "calendar": judged.measure("Calendar", meaning, finding, [panels[at] for at in shown])
        }

    def _quantities(self, rows: Rows) -> dict[str, np.ndarray]:
        """At the picked rows: levels, the moves of what wanders, and log volumes."""
        found = {}
        for channel in self.channels:
            if channel.wanders:
                changes = rows.changes(channel)[rows.picked]
                found[f"size of the moves of {channel.name}"] = np.abs(changes)
                if not channel.is_price and np.nanmin(self.real.changes(channel)) < 0:
                    found[f"change of {channel.name}"] = changes
            elif not channel.is_constant:
                found[channel.name] = rows.level(channel)[rows.picked]
        for index in rows.view.where("volume"):
            column = rows.view.columns[index]
            relative = column.part.coordinates(rows.stack)[0][rows.picked]
            found[column.name] = log_if(True, relative.clip(1e-3))
        return found

    def _applies(self, cycle: str) -> np.ndarray:
        """A volume is relative to its own path's usual level, which hides the season."""
        volumes = [self.real.view.columns[index].name for index in self.real.view.where("volume")]
        return ~np.isin(self.names, volumes) | (cycle != "season")

    def _design(self, dates: pd.DatetimeIndex) -> tuple[np.ndarray, list[set[str]]]:
        """The (dates, terms) regressors, and the cycles that each term involves."""
        day, year = (
            2 * np.pi * dates.hour.values / 24,
            2 * np.pi * dates.day_of_year.values / 365.25,
        )
        hours, weekdays, months = (
            np.eye(len(cycle.labels))[_bins(name, dates)] for name, cycle in CYCLES.items()
        )
        seasons, daily = _harmonics(year), _harmonics(day)
        terms = {
            (): np.ones((len(dates), 1)),
            ("hour",): hours,
            ("weekday",): weekdays,
            ("season",): np.hstack([seasons, months]) if self.has_two_years else seasons,
            ("hour", "weekday"): hours * (dates.day_of_week.values >= 5)[:, None],
            ("hour", "season"): np.hstack([daily * seasons[:, [0]], daily * seasons[:, [2]]]),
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
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """How much the mean of a bin varies from one year, or block of time, to the next.

        The results are that variance times the bin's rows, the variance of the fit for each unit
        of leverage, and the leverage of a usual bin.
        """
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
        return per_row, caution * per_row * terms / len(dates) / leverage, leverage

    def _leverage(self, rows: np.ndarray) -> np.ndarray:
        return np.sum(rows @ self.inverse * rows, axis=1)


def _bins(cycle: str, dates: pd.DatetimeIndex) -> np.ndarray:
    return np.asarray(getattr(dates, CYCLES[cycle].field))


def _bin_means(bins: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    groups = pd.DataFrame(values, copy=False).groupby(bins)
    return groups.mean().to_numpy(), groups.size().to_numpy()


def _harmonics(angle: np.ndarray) -> np.ndarray:
    angles = np.outer(angle, [1, 2])
    return np.hstack([np.cos(angles), np.sin(angles)])


def _critical(bins: float) -> float:
    """How many times its noise a root mean square over so many bins must be to count."""
    return 2 + 2 / np.sqrt(bins)
