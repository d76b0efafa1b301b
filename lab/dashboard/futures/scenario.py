"""A scenario: the cells that are taken as known, from a plan and from pins set by hand."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lab.dashboard.futures.paths import Futures
from lab.dashboard.transfers import Upload, check_format
from lab.gans import Model
from lab.tables.known import known_cells, known_places
from lab.tables.options import ReadOptions
from lab.tables.space.rules import Bound, Grid
from lab.tables.table import Table

_DIGITS = 3  # of the fan's height, which is about what a pointer can choose


class Cell(NamedTuple):
    series: str
    time: Any  # as in a sample's time column
    column: str


Known = Mapping[Cell, float | str]
Pins = Mapping[Cell, float | str | None]  # None takes a cell out of the plan


def read_plan(upload: Upload, model: Model, history: Table) -> Table | None:
    """The upload as `lab sample --known` reads it."""

    def read(path: Path, options: ReadOptions) -> Table | None:
        check_format(path)
        return model.read_known(path, history, vars(options))

    keys = history.time_column, history.series_column, len(history.series) > 1
    roles = model.objective.expected_columns(), model.header.space.calendar
    return upload.read(read, key=repr((keys, roles)))


def planned_cells(plan: Table, history: Table, futures: Futures) -> Known:
    places = known_places(plan, history, futures.timeline)
    values, codes = known_cells(plan, futures.space.channels, futures.levels)
    rows = pd.DataFrame(values, places, futures.space.channels)
    for own, (name, levels) in zip(codes.T, futures.levels.items(), strict=True):
        rows[name] = np.array([*levels, None], object)[own]
    return {
        Cell(futures.names[place // futures.length], futures.timeline[place], column): value
        for (place, column), value in rows.stack().dropna().items()
    }


def is_within(futures: Futures, cell: Cell, value: float | str | None) -> bool:
    """Whether the futures have this cell, and a label there has this level."""
    if cell.series not in futures.names or cell.time not in futures.stamps(cell.series):
        return False
    if isinstance(value, str):
        return value in futures.levels.get(cell.column, ())
    return value is None or cell.column in futures.space.channels


def merged(planned: Known, pins: Pins, futures: Futures) -> Known:
    """The plan as the pins change it. A pin that lies outside the futures is left out."""
    within = {cell: value for cell, value in pins.items() if is_within(futures, cell, value)}
    return {cell: value for cell, value in {**planned, **within}.items() if value is not None}


def known_frame(known: Known, history: Table) -> pd.DataFrame:
    """The table that `lab sample --known` takes for these cells."""
    keys = [history.series_column or "series", history.time_column or "step"]
    frame = pd.Series(known, dtype=object).unstack().rename_axis(keys).infer_objects().reset_index()
    has_names = history.series_column or len(history.series) > 1
    return frame if has_names else frame.iloc[:, 1:]


def pointed_at(futures: Futures, series: str, column: str, height: float) -> float | str:
    """The level, or the round number within the data's grid and bounds, at a chart's `height`."""
    if levels := futures.levels.get(column):
        return levels[int(np.clip(round(height), 0, len(levels) - 1))]
    spread = np.ptp(futures.paths(series, column)) or abs(height) or 1.0
    value = round(height, _DIGITS - 1 - int(np.floor(np.log10(spread))))
    assert futures.space.smooth
    channel, space = futures.space.channels.index(column), futures.space.smooth
    for rule in (rule for rule in space.rules if rule.channel == channel):
        if isinstance(rule, Grid):
            value = round(value / rule.step) * rule.step
        elif isinstance(rule, Bound):
            value = np.clip(value, rule.low, rule.high)
    places = space.places[channel]
    return float(value if places is None else round(value, places)) + 0.0  # which makes -0.0 zero
