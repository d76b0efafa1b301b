"""A user's data once read: one or more series over the same numeric channels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from lab.errors import InputError
from lab.tables.calendar import Absence, Calendar
from lab.tables.stack import Stack
from lab.tables.zones import Zone

MANY_SERIES = 8
LONGEST_SHORT_SERIES = 64


@dataclass(frozen=True)
class Series:
    """One series, oldest row first.

    `values` is (rows, channels) float64, with NaN for a missing cell. `times` is strictly
    increasing: a DatetimeIndex without a zone, a numeric Index, or None if the data had no time.
    `labels` is (rows, label columns): each cell is the position of its level in `Table.labels`,
    or -1 if it is missing. `source_rows` gives each row's position among the data rows of the file
    or frame that it was read from.
    """

    name: str
    values: np.ndarray
    times: pd.Index | None = None
    labels: np.ndarray | None = None
    source_rows: np.ndarray | None = None

    def head(self, rows: int, skip: int = 0) -> Self:
        """The first `rows` rows, or all but the last so many if negative, less the first `skip`."""
        by_row: dict[str, Any] = {k: v for k, v in vars(self).items() if hasattr(v, "shape")}
        return replace(self, **{name: column[skip:rows] for name, column in by_row.items()})


@dataclass(frozen=True)
class Table:
    """Series over common channels. `notes` tell the user how the source was understood.

    `labels` maps each column of categories, such as a wind direction, to its sorted levels.
    `sentinels` has the customary codes, such as -200, that stood for a channel's missing cells.
    With `is_system`, the series are named histories side by side, however short. `zone` says what
    the times mean, if they came with one, and `absence` how times without a row were given one.
    `holidays` names the country or market whose holidays may be unusual days.
    What follows from the rows, such as the calendar, is worked out once, on first use.
    """

    series: tuple[Series, ...]
    channels: tuple[str, ...]
    time_column: str | None = None
    series_column: str | None = None
    notes: tuple[str, ...] = ()
    labels: dict[str, tuple[str, ...]] = field(default_factory=dict)
    sentinels: dict[str, tuple[float, ...]] = field(default_factory=dict)
    is_system: bool = False
    zone: Zone | None = None
    absence: Absence | None = None
    holidays: str | None = None

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.array([len(series.values) for series in self.series], int)

    @property
    def rows(self) -> int:
        return int(self.lengths.sum())

    @property
    def has_times(self) -> bool:
        return all(series.times is not None for series in self.series)

    @cached_property
    def calendar(self) -> Calendar:
        calendar = Calendar.fit([one.times for one in self.series if one.times is not None])
        zone = self.zone if calendar.is_dated else None
        own = {"zone": zone, "absence": self.absence, "holidays": self.holidays}
        return calendar.model_copy(update=own)

    @cached_property
    def times(self) -> np.ndarray:
        """The time of every row, with the series laid end to end, or else its step.

        These order and align the rows. For the hour or the date, see `local_times`.
        """
        return np.concatenate([s.times for s in self.series]) if self.has_times else self.stack.step

    @cached_property
    def local_times(self) -> np.ndarray:
        """`times` as the local clock showed them, on which an autumn hour may come twice."""
        return self.zone.local(pd.Index(self.times)).to_numpy() if self.zone else self.times

    @property
    def stamps(self) -> pd.Index:
        """`times` as they are given back to the user, with their zone."""
        return self.zone.stamps(pd.Index(self.times)) if self.zone else pd.Index(self.times)

    @property
    def source_rows(self) -> np.ndarray | None:
        """Those of all series, end to end, unless reading has reshaped or added any rows."""
        places = [one.source_rows for one in self.series if one.source_rows is not None]
        return np.concatenate(places) if len(places) == len(self.series) else None

    @property
    def is_sample(self) -> bool:
        return (self.series_column or "").partition(" ")[0] == "path"

    @property
    def short(self) -> bool:
        """Whether the series are separate draws of one short path, rather than a few histories."""
        return self.has_short_series and not self.is_system

    @cached_property
    def has_short_series(self) -> bool:
        lengths, undated = self.lengths, not self.has_times or self.series_column == "path"
        return len(lengths) >= MANY_SERIES and bool(
            np.median(lengths) <= LONGEST_SHORT_SERIES or (undated and len(set(lengths)) == 1)
        )

    @cached_property
    def stack(self) -> Stack:
        """All rows in one array, in which an infinite cell counts as missing."""
        lengths = self.lengths
        step = np.arange(self.rows) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        follows = step > 0
        if self.has_times and follows.any():
            follows[1:] &= ~self.calendar.holes(self.times)
        values = np.concatenate([series.values for series in self.series], dtype=np.float64)
        values[np.isinf(values)] = np.nan
        codes = [series.labels for series in self.series if series.labels is not None]
        labels = np.concatenate(codes) if codes else None
        return Stack(values, np.repeat(np.arange(len(lengths)), lengths), step, follows, labels)

    def codes(
        self, labels: np.ndarray | None, levels: Mapping[str, Sequence[str]]
    ) -> np.ndarray | None:
        """Rows of this table's label codes, recoded for other `levels`, such as a model's.

        A level or a column that the other side lacks becomes -1.
        """
        if labels is None or not levels:
            return None
        recoded = np.full((len(labels), len(levels)), -1)
        for column, (name, own) in zip(labels.T, self.labels.items(), strict=True):
            if name in levels:
                positions = np.append(pd.Index(levels[name]).get_indexer(own), -1)
                recoded[:, list(levels).index(name)] = positions[column]
        return recoded

    def last_labels(self, name: str) -> np.ndarray:
        """The last known level of a label in each series, or None."""
        codes = np.asarray(self.stack.labels)[:, list(self.labels).index(name)]
        last = self.stack.per_series(np.where(codes < 0, np.nan, codes), "last")
        return np.array([*self.labels[name], None], object)[np.nan_to_num(last, nan=-1).astype(int)]

    def frame(self) -> pd.DataFrame:
        """The table in long form: any series column, the time, the channels and the labels."""
        stack, columns = self.stack, {}
        if self.series_column or len(self.series) > 1:
            names = pd.Index([series.name for series in self.series])
            columns[self.series_column or "series"] = names.take(stack.series)
        if self.has_times:
            columns[self.time_column or "time"] = self.stamps
        columns |= zip(self.channels, stack.values.T, strict=True)
        labels = () if stack.labels is None else stack.labels.T
        for codes, (name, levels) in zip(labels, self.labels.items(), strict=True):
            columns[name] = np.array([*levels, None], object)[codes]
        return pd.DataFrame(columns)

    def cells(self, channels: Sequence[str], **columns: np.ndarray) -> pd.DataFrame:
        """A row for each cell: any series, the time, `channel`, and (rows, channels) `columns`."""
        keys = self.frame().drop(columns=[*self.channels, *self.labels])
        keys = keys if self.has_times else keys.assign(step=self.stack.step)
        keys = keys.rename(columns={name: f"{name}_" for name in ("channel", *columns)})
        keys = keys.loc[keys.index.repeat(len(channels))].reset_index(drop=True)
        flat = {name: column.ravel() for name, column in columns.items()}
        return keys.assign(channel=list(channels) * self.rows, **flat)

    def stack_of(self, channels: Sequence[str], *, may_be_empty: bool = False) -> Stack:
        """The rows with just these channels, in this order. By default each must hold a number."""
        if absent := [name for name in channels if name not in self.channels]:
            raise InputError(
                f"The data lacks {', '.join(map(repr, absent))}. "
                f"Its channels are {', '.join(self.channels)}."
            )
        values = self.stack.values[:, [self.channels.index(name) for name in channels]]
        is_empty = np.isnan(values).all(axis=0) & (not may_be_empty)
        if empty := [name for name, blank in zip(channels, is_empty, strict=True) if blank]:
            raise InputError(f"No numbers stand in {', '.join(map(repr, empty))}. Leave it out.")
        return replace(self.stack, values=values)
