"""Times that have no row: in an export of sales they mean 0, and in a log they mean missing."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lab.errors import InputError, some
from lab.tables.calendar import DAY, Absence, Calendar
from lab.tables.options import option
from lab.tables.reading.names import CALENDAR, is_called
from lab.tables.reading.sheet import check_shape
from lab.tables.table import Series, Table

_MOST_HOLIDAYS = 0.15  # the share of a series' steps that holidays and outages may lengthen
_FEWEST_GAPS = 8  # in a series, for that share to tell anything
_FEWEST_NEIGHBOURS = 0.05  # the share of steps that are one tick long, below which rows are visits
_MOST_REFUNDS = 0.05  # the share of an amount's rows that may be negative
_MOST_TICKS = 1000  # for each row, beyond which the times are on no grid


def with_absent_rows(table: Table, meaning: str | None, known: Calendar | None) -> Table:
    """Give a row to every tick that lacks one, as `meaning` says or else the `known` calendar."""
    if table.absence or meaning == "none":
        return table
    if known and not (table.has_times and (table.times.dtype.kind == "M") == known.is_dated):
        known = None
    if known and known.absence and meaning in (None, known.absence.meaning):
        return _filled(table, known, known.absence)
    if meaning is None:
        return table
    if not table.has_times or (table.times.dtype.kind == "f" and (table.times % 1).any()):
        raise InputError(f"{option('absent')} needs a time column of dates or of whole numbers.")
    grid = table.calendar.finest(table.times, table.stack.step > 0)
    if known and known.is_dated and not known.tolerance:
        grid = known
    elif grid.sessions and (meaning == "zero" or not grid.ticks_at(table.times)):
        grid = grid.model_copy(update={"sessions": ()})
    carried = _standing(table) if meaning == "zero" else []
    return _filled(table, grid, Absence.model_validate({"meaning": meaning, "carried": carried}))


def _standing(table: Table) -> list[str]:
    """The channels that stand at a level, as a price does: they seldom change, and never halve."""
    stack, names = table.stack, []
    for name, column in zip(table.channels, stack.values.T, strict=True):
        steps = np.diff(column)[stack.step[1:] > 0]
        low, high = (stack.per_series(np.abs(column), end) for end in ("min", "max"))
        if 2 * np.sum(steps == 0) >= np.isfinite(steps).sum() and not (high > 1.99 * low).any():
            names.append(name)
    return names if len(names) < len(table.channels) else []


def _filled(table: Table, grid: Calendar, absence: Absence) -> Table:
    """A series runs from its first row to its last. With zeros it runs to the table's last."""
    is_zero = absence.meaning == "zero"
    times = [series.times for series in table.series if series.times is not None]
    last = max(own[-1] for own in times) if is_zero and not table.is_sample else None
    spans = [(own[0], own[-1] if last is None else last) for own in times]
    size = sum(grid.ticks_within(*span) for span in spans)
    if size > _MOST_TICKS * table.rows:
        raise InputError(
            f"{option('absent')} needs rows on a grid of times, such as days, but these are only "
            f"on one {grid.describe()}. Add up the rows of each day or hour first."
        )
    check_shape(size, len(table.channels), "With a row for every absent time, the table")
    carried = np.isin(table.channels, absence.carried)

    def whole(series: Series, own: pd.Index, ticks: pd.Index) -> Series:
        if not grid.sessions and not own.isin(ticks).all():
            raise InputError(
                f"The row at {own[~own.isin(ticks)][0]} lies between the times of a clock that "
                f"ticks {grid.describe()}, so {option('absent')} cannot tell which rows are absent."
            )
        if len(ticks := ticks.union(own)) == len(own):
            return series
        before, is_absent = own.searchsorted(ticks, "right") - 1, ~ticks.isin(own)[:, None]
        values = np.where(is_absent & ~carried, 0 if is_zero else np.nan, series.values[before])
        labels = None if series.labels is None else np.where(is_absent, -1, series.labels[before])
        return Series(series.name, values, ticks, labels)

    series = tuple(map(whole, table.series, times, (grid.between(*span) for span in spans)))
    notes = table.notes
    if added := sum(len(one.values) for one in series) - table.rows:
        held = f", with {some(absence.carried)} as in the row before" if carried.any() else ""
        notes += (f"{added:,} times without a row were read as {absence.meaning}{held}.",)
    return replace(table, series=series, notes=notes, absence=absence)


def checked_for_absences(table: Table) -> Table:
    """Refuse a table of amounts that lacks many scattered ticks. Of any other, only say so."""
    calendar = table.calendar
    if table.absence or not calendar.is_dated or not (calendar.tolerance or calendar.sessions):
        return table
    stack = table.stack
    grid = calendar.finest(table.times, stack.step > 0)
    skipped = np.r_[0, grid.skipped(table.times)] * (stack.step > 0)
    gaps = np.bincount(stack.series, skipped > 0)
    rows = (gaps >= np.maximum(_FEWEST_GAPS, _MOST_HOLIDAYS * stack.lengths))[stack.series]
    is_log = grid.unit == "time" and grid.step < DAY / 24
    if (
        is_log
        or not rows.any()
        or np.mean(skipped[rows & (stack.step > 0)] == 0) < _FEWEST_NEIGHBOURS
    ):
        return table
    absent = skipped[rows].clip(0).sum()
    fact = f"Rows come {grid.describe()}, but {absent / (absent + rows.sum()):.0%} are absent"
    standing = _standing(table)
    frame = pd.DataFrame(stack.values[rows], columns=table.channels)
    flags = frame.columns[(frame.min() == 0) & (frame.nunique() <= 2)]
    moving = [n for n in frame if n not in (*standing, *flags) and not is_called(n, CALENDAR)]
    amounts = [name for name in moving if _is_amount(frame[name], stack.series[rows])]
    if not amounts or 2 * len(amounts) < len(moving):
        note = f"{fact}. If they stand for 0, set {option('absent', 'zero')}."
        return replace(table, notes=tuple(dict.fromkeys((*table.notes, note))))
    raise InputError(
        f"{fact}, and no row has 0 in {some(amounts)}. If a time without a row means 0, as in an "
        f"export of sales, set {option('absent', 'zero')}. If it was not recorded, set "
        f"{option('absent', 'missing')}. To take the rows as they come, set it to 'none'."
    )


def _is_amount(column: pd.Series, series: np.ndarray) -> bool:
    """Whether a channel comes near 0 but is never 0, and hardly remembers the row before."""
    if (column < 0).mean() < _MOST_REFUNDS:
        column = column.abs()
    centred = column - column.groupby(series).transform("mean")
    memory = (centred * centred.groupby(series).shift()).sum()
    least = column.min()
    if not least > 0 or memory > 0.5 * (centred**2).sum():
        return False
    units = (column / least).round(6)  # whole, if the least is one item or its price
    is_counted = not (units % 1).any() and (least == 1 or units.max() > 1)
    return bool(is_counted or least <= centred.std())
