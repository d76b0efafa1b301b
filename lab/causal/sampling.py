"""Sampling from the causal generator: what each path is drawn for, and the table that comes out."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lab.causal import rollout
from lab.causal.generator import Generator
from lab.causal.rollout import BURN_IN, Conditions
from lab.draws import Draws
from lab.errors import InputError
from lab.tables.space import ModelSpace
from lab.tables.space.coordinates import Start
from lab.tables.space.smooth import WarpTransform
from lab.tables.table import Table
from lab.tables.timelines import new_timeline, times_after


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
        timeline, offsets = new_timeline(
            space.calendar, length, start_time, n, rng, days=smooth.seasons.days, lead=BURN_IN
        )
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
        timelines = times_after(space.calendar, history, length, start_time, joint=space.joint)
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
    smooth: WarpTransform,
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
