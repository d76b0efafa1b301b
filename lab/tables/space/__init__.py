"""The invertible step between a user's table and the numbers that a model learns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import Field

from lab.errors import InputError
from lab.tables.calendar import WEEK, Calendar
from lab.tables.space.analysis import Analysis
from lab.tables.space.attributes import as_number
from lab.tables.space.clock import TimeFunction
from lab.tables.space.normalising import Normalising
from lab.tables.space.ranges import Ranges
from lab.tables.space.rounding import decimals
from lab.tables.space.smooth import WarpTransform
from lab.tables.space.stored import Stored
from lab.tables.space.support import MIN_HOLDERS
from lab.tables.table import Table
from lab.tables.zones import local_times

SCALINGS = ("auto", "smooth", "minmax", "none")


class ModelSpace(Stored, frozen=True, extra="forbid"):
    """Maps a table to (rows, width) model channels and back. It holds no row of the table.

    `short` says that the series were separate draws of one short path, as in a (B, T, d) array.
    """

    channels: tuple[str, ...]
    integer: tuple[bool, ...]
    time_column: str | None
    calendar: Calendar
    short: bool
    transform: Normalising | WarpTransform | Ranges = Field(discriminator="kind")
    time_labels: dict[str, TimeFunction] = Field(default_factory=dict)

    @classmethod
    def fit(
        cls,
        table: Table | Analysis,
        scaling: str = "auto",
        kinds: Mapping[str, str] | None = None,
        joint: bool = False,
        seasons: bool = False,
    ) -> Self:
        """Choose the step for a table, or for the `Analysis` that was made of one.

        "auto" gives roughly standard normal channels, and `kinds` overrides its choice for a
        channel with one of `kinds.KINDS`. "smooth" is the same but for the causal generator: it
        keeps each channel's shape, and can take the series as one `joint` system. "minmax" scales
        to [0, 1]. With `seasons`, "auto" finds the calendar's cycles too, as "smooth" always does.
        """
        if scaling not in SCALINGS:
            raise InputError(f"The scaling must be one of {', '.join(SCALINGS)}, not {scaling!r}.")
        analysis = table if isinstance(table, Analysis) else Analysis(table)
        if kinds:
            analysis = replace(analysis, kinds=kinds)
        if joint and analysis.table.short:
            analysis = replace(analysis, table=replace(analysis.table, is_system=True))
        if analysis.kinds and scaling in ("minmax", "none"):
            raise InputError(f'Kinds of channel need the scaling "auto", not "{scaling}".')
        table, stack, short = analysis.table, analysis.stack, analysis.table.short
        transform: Normalising | WarpTransform | Ranges
        if scaling == "auto":
            transform = Normalising.fit(analysis, seasons)
        elif scaling == "smooth":
            transform = WarpTransform.fit(analysis, joint)
        elif scaling == "minmax":
            transform = Ranges.fit(stack, short)
        else:
            transform = Ranges.identity(len(table.channels))
        return cls(
            channels=table.channels,
            integer=tuple(decimals(column) == 0 for column in stack.values.T),
            time_column=table.time_column,
            calendar=_without_private_end(table).with_market_of(table.times),
            short=short,
            transform=transform,
            time_labels=analysis.time_labels,
        )

    @property
    def width(self) -> int:
        """The number of model channels."""
        return self.transform.width

    @property
    def changes(self) -> list[int]:
        """The model channels that decoding sums over time, such as returns."""
        return self.transform.changes

    @property
    def smooth(self) -> WarpTransform | None:
        """The transform, if it is the causal generator's."""
        return self.transform if isinstance(self.transform, WarpTransform) else None

    @property
    def joint(self) -> bool:
        return bool(self.smooth and self.smooth.system)

    def describe(self) -> list[str]:
        """What the model sees of each channel, and how samples are dated, a line each."""
        dates = [f"Dates: {self.calendar.describe()}."] if self.calendar.is_dated else []
        labels = [f"{name}: {of.describe()}." for name, of in self.time_labels.items()]
        return self.transform.describe() + labels + dates

    def encode(self, table: Table, rng: np.random.Generator) -> list[np.ndarray]:
        """One (rows, width) float32 array per series, row for row.

        NaN stands where a cell is missing, or a change is needed and the row has no predecessor.
        """
        stack = table.stack_of(self.channels)
        return stack.split(self.transform.encode(stack, rng))

    def decode(
        self,
        z: np.ndarray,
        rng: np.random.Generator,
        start: Mapping[str, float] | None = None,
        start_time: Any = None,
    ) -> np.ndarray:
        """(n, T, width) in model space to (n, T, channels) in the data's units, for any T.

        `start` gives channels their starting values. A price moves on from its value in the first
        step; a stationary channel, or any channel of short series, has it in the first row.
        Columns that restate the time agree with the dates that `frame` gives for `start_time`.
        """
        z = self._checked(z)
        times = local_times(self.calendar.following(z.shape[1], start_time))
        return self.transform.decode(z, rng, self.starting_values(start), times)

    def starting_values(self, start: Mapping[str, float] | None) -> dict[int, float]:
        """A user's `start`, checked, by the number of each channel."""
        given = {}
        if start is not None and not hasattr(start, "items"):
            raise InputError(
                f"`start` must name its channels, as in {{{self.channels[0]!r}: 100}}."
            )
        for name, value in () if start is None else start.items():
            if name == self.time_column:  # a whole row of the data may be given
                continue
            if name not in self.channels:
                raise InputError(
                    f"There is no channel {name!r} to start. "
                    f"The channels are {', '.join(self.channels)}."
                )
            given[self.channels.index(name)] = as_number(value, f"The starting value of {name!r}")
        return given

    def restore(self, z: np.ndarray, table: Table, starts: np.ndarray) -> np.ndarray:
        """Decode each z[i] from the levels of the real window of `table` that begins at starts[i].

        `starts` count through all series, as those of `Windows` do. This undoes `encode`.
        """
        return self.transform.restore(self._checked(z), table.stack_of(self.channels), starts)

    def frame(
        self, values: np.ndarray, start_time: Any = None, times: pd.Index | None = None
    ) -> pd.DataFrame:
        """(n, T, channels) as a long table: the path's number, the time, then the channels.

        Dates begin at `start_time`, or else just after the data's end, unless the `times` of all
        n * T rows are given.
        """
        count, length, _ = values.shape
        if times is None:
            times = self.calendar.following(length, start_time)[np.tile(range(length), count)]
        time_name = _unused(self.time_column or "step", self.channels)
        columns = {
            _unused("path", (*self.channels, time_name)): np.repeat(np.arange(count), length),
            time_name: times,
        }
        for index, name in enumerate(self.channels):
            column = values[..., index].ravel()
            whole = self.integer[index] and np.all(np.abs(column) < 2**63)
            columns[name] = column.round().astype(np.int64) if whole else column
        labels = {name: of(local_times(times)) for name, of in self.time_labels.items()}
        return pd.DataFrame(columns | labels)

    def _checked(self, z: np.ndarray) -> np.ndarray:
        z = np.asarray(z, dtype=np.float64)
        if z.ndim != 3 or z.shape[2] != self.width or not z.size:
            raise InputError(f"Expected a non-empty (n, T, {self.width}) array, not {z.shape}.")
        return z


def _without_private_end(table: Table) -> Calendar:
    """The table's calendar. If only a few of many series reach its last time, that is rounded up:
    a date to the end of its week, and a number to two digits."""
    calendar, step = table.calendar, table.calendar.step
    ends = [series.times[-1] for series in table.series if series.times is not None]
    if len(ends) < MIN_HOLDERS or ends.count(max(ends)) >= MIN_HOLDERS or calendar.unit == "month":
        return calendar
    unit = WEEK if calendar.unit == "time" else 10 ** np.floor(np.log10(abs(calendar.end) or 1) - 1)
    ticks = np.ceil(((calendar.end // unit + 1) * unit - calendar.end) / step) - 1
    return calendar.model_copy(update={"end": float(calendar.end + ticks * step)})


def _unused(name: str, taken: Sequence[str]) -> str:
    while name in taken:
        name += "_"
    return name
