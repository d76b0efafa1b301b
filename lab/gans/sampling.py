"""Sampling from the causal generator: what each path is drawn for, and the table that comes out."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lab.errors import InputError
from lab.gans.draws import Draws
from lab.gans.objectives.causal import rollout
from lab.gans.objectives.causal.generator import Generator
from lab.gans.objectives.causal.rollout import BURN_IN, Conditions
from lab.tables.calendar import DAY, Calendar
from lab.tables.space import ModelSpace
from lab.tables.space.coordinates import Start
from lab.tables.space.smooth import Smooth
from lab.tables.table import Table


class Request(NamedTuple):
    """The arguments of `Model.sample`, checked. `start` goes by the numbers of channels."""

    n: int
    length: int
    history: Table | None
    given: Mapping[str, Any] | None
    start: Mapping[int, float]
    start_time: Any


@dataclass(frozen=True)
class Sample:
    """(paths, T, channels) `values`, with the (paths, T) `times` and `labels` of their rows.

    With `series`, each run of len(series) paths is one draw of all those series.
    """

    values: np.ndarray
    times: np.ndarray
    labels: Mapping[str, np.ndarray]
    series_column: str = "series"
    series: tuple[str, ...] = ()

    def frame(self, space: ModelSpace) -> pd.DataFrame:
        """The long table: the path, the series if there are any, the time, channels and labels."""
        count, length, _ = self.values.shape
        frame = space.frame(self.values, times=self.times)
        for name, labels in self.labels.items():
            frame[name] = np.broadcast_to(labels, (count, length)).ravel()
        if self.series:
            path, member = np.divmod(np.arange(count).repeat(length), len(self.series))
            frame.isetitem(0, path)
            name = self.series_column + "_" * (self.series_column in frame)
            frame.insert(1, name, pd.Index(self.series).take(member))
        return frame


def is_any_time(start_time: Any) -> bool:
    return isinstance(start_time, str) and start_time == "any"


def series_drawn(space: ModelSpace, history: Table | None) -> tuple[str, ...]:
    """The series that each path holds, or nothing if a path is one nameless series."""
    system = space.smooth.system if space.smooth else None
    if history is not None and (system or len(history.series) > 1):
        return tuple(series.name for series in history.series)
    return system.names if system else ()


def draw_sample(
    generator: Generator,
    space: ModelSpace,
    request: Request,
    draws: Draws,
    rng: np.random.Generator,
) -> Sample:
    """`n` draws, each of all the series that `series_drawn` names."""
    n, length, history, given, start, start_time = request
    smooth, names = generator.space, series_drawn(space, history)
    per_draw = len(names) or 1
    member = np.tile(np.arange(per_draw), n)
    if history is None:
        members = np.arange(len(names)) if smooth.system else None
        attributes, beginning = _new_series(smooth, member, start, given, rng)
        timeline, offsets = _timeline(space.calendar, smooth, length, start_time, n, rng)
        offsets, rows, ends = offsets.repeat(per_draw), None, None
    else:
        if start or given:
            raise InputError(
                "A history sets where paths begin and what they are, so "
                f"`{'start' if start else 'given'}` cannot be used with it."
            )
        members = smooth.system.members(history) if smooth.system else None
        rows, stack = smooth.rows(history), history.stack_of(space.channels, may_be_empty=True)
        ends = (np.cumsum(stack.lengths) - 1)[member]
        attributes = smooth.attributes.of(history)[member]
        beginning = smooth.start_after(stack, member)
        timelines = _times_after(space.calendar, history, length, start_time, joint=space.joint)
        timeline, offsets = np.concatenate(timelines), length * member

    fixed = smooth.series_context(attributes, None if members is None else members[member])
    terms = smooth.seasons.along(timeline)

    def context(time: int, paths: np.ndarray) -> np.ndarray:
        return np.hstack([terms(offsets[paths] + time, beginning.step[paths] + time), fixed[paths]])

    first = smooth.first_values(start)
    conditions = Conditions(len(member), context, rows, ends, first, members)
    z, codes = rollout.draw(generator, conditions, length, draws)
    times = timeline[offsets[:, None] + np.arange(length)]
    values = smooth.to_values(smooth.from_model_space(z), replace(beginning, times=times), rng)
    labels = {name: text[:, None] for name, text in smooth.attributes.labels(attributes).items()}
    if history is not None:  # a series keeps its own label, even one that the model never saw
        labels = {n: history.last_labels(n)[member, None] for n in labels if n in history.labels}
    for index, (name, levels) in enumerate(smooth.labels.items()):
        labels[name] = np.array(levels, object)[codes[..., index]]
    column = smooth.system.column if smooth.system else history and history.series_column
    return Sample(values, times, labels, column or "series", names)


def _new_series(
    smooth: Smooth,
    member: np.ndarray,
    start: Mapping[int, float],
    given: Mapping[str, Any] | None,
    rng: np.random.Generator,
) -> tuple[np.ndarray, Start]:
    """The attributes and the origins of paths that have no history."""
    if given and smooth.system:
        raise InputError(
            "In a joint model each series has its own attributes, so none can be given."
        )
    attributes = smooth.attributes.draw(len(member), rng, given)
    if not smooth.system:
        origins = smooth.attributes.origins(attributes)
        return attributes, smooth.draw_start(len(member), rng, start, origins)
    own = np.array(smooth.system.categories, float)[member]
    attributes[:, : own.shape[1]] = np.where(np.isnan(own), attributes[:, : own.shape[1]], own)
    origins = smooth.attributes.origins(attributes)
    for part, ends in enumerate(np.array(smooth.system.origins, float)[member].T):
        if np.isfinite(ends).any():
            origins[part] = np.where(np.isnan(ends), np.nanmedian(ends), ends)
    return attributes, smooth.draw_start(len(member), rng, start, origins)


def _timeline(
    calendar: Calendar,
    smooth: Smooth,
    length: int,
    start_time: Any,
    n: int,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Consecutive times, and the place among them where each of `n` draws begins.

    The first BURN_IN of them are for the rows that a path runs before it begins.
    """
    anywhere, days = is_any_time(start_time), smooth.seasons.days
    if not days:
        timeline = calendar.following(length, None if anywhere else start_time).to_numpy()
        return np.concatenate([timeline[:1].repeat(BURN_IN), timeline]), np.full(n, BURN_IN)
    step = pd.Timedelta(days=calendar.step / DAY if calendar.unit == "time" else 31 * calendar.step)
    cycle = int(np.ceil(pd.Timedelta(days=days) / step)) if anywhere else 0
    times = calendar.following(length + cycle, None if anywhere else start_time)
    # Look far enough back to find BURN_IN times, even if the market is shut for most of a week.
    reach = 7 * BURN_IN * step + pd.Timedelta(days=7 * bool(calendar.sessions))
    earlier = calendar.following(int(reach / step) + BURN_IN, times[0] - reach)
    timeline = np.concatenate([earlier[earlier < times[0]][-BURN_IN:], times])
    choices = max(1, np.sum(times < times[0] + pd.Timedelta(days=days))) if anywhere else 1
    return timeline, BURN_IN + rng.integers(min(choices, cycle + 1), size=n)


def _times_after(
    calendar: Calendar, history: Table, length: int, start_time: Any, *, joint: bool
) -> list[np.ndarray]:
    """The times that follow each series. Those of a system follow the last of them all."""
    lasts = [series.times[-1] for series in history.series if series.times is not None]
    if lasts:
        if start_time is not None:
            raise InputError("Paths go on from the history's last time, so leave out `start_time`.")
        calendar = _calendar_after(calendar, history, isinstance(lasts[0], pd.Timestamp))
    elif start_time is not None:
        return [calendar.following(length, start_time).to_numpy()] * len(history.series)
    elif calendar.is_dated:
        raise InputError(
            "The model's samples have dates, but the history has no time column. Add one, or "
            "give the first date to draw as `start_time`."
        )
    else:
        lasts = list(history.stack.lengths - 1)
    if joint:
        lasts = [max(lasts)] * len(lasts)
    following = {}
    for last in set(lasts):
        times = calendar.following(length + 1, last)
        following[last] = times[times > last][:length].to_numpy()
    return [following[last] for last in lasts]


def _calendar_after(calendar: Calendar, history: Table, has_dates: bool) -> Calendar:
    """The model's calendar if the history's times suit it, or else the history's own."""
    is_dated, own = calendar.is_dated, history.calendar
    if own.unit != "row" and not is_dated and (has_dates or calendar.unit == "row"):
        return own
    if is_dated != has_dates:
        ours, theirs = ("dates", "numbers") if is_dated else ("numbers", "dates")
        raise InputError(f"The model's times are {ours}, but the history's are {theirs}.")
    if history.rows > 4 * len(history.series) and not 0.6 < _pace(own) / _pace(calendar) < 1.6:
        raise InputError(
            f"The model learnt from rows {calendar.describe()}, but the history's are "
            f"{own.describe()}."
        )
    return calendar


def _pace(calendar: Calendar) -> float:
    return calendar.step * (30.44 * DAY if calendar.unit == "month" else 1)
