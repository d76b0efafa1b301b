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
    """Maps a table to the (rows, width) numbers that a model learns, and back. `fit` makes one.

    It holds no row of the table.

    Attributes
    ----------
    channels, integer : tuple of str and tuple of bool
        The table's channels, and whether each holds only whole numbers.
    time_column, calendar
        The name of the column of times, if any, and the `Calendar` that dates new rows.
    short : bool
        Whether the series were separate draws of one short path, as in a (B, T, d) array.
    transform
        The fitted map itself, which depends on the scaling.
    time_labels : dict
        The columns of labels that restate the time, each as a function of it.

    Examples
    --------
    >>> from lab.tables.reading import read_table
    >>> from lab.tables.space import ModelSpace
    >>> table, rng = read_table(np.array([1.5, 3.5, 5.5])), np.random.default_rng(0)
    >>> space = ModelSpace.fit(table, scaling="minmax")
    >>> z = space.encode(table, rng)[0]
    >>> z.shape, space.decode(z[None], rng).ravel().round(4).tolist()
    ((3, 1), [1.5, 3.5, 5.5])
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
        """Return the model space that suits a table.

        Parameters
        ----------
        table : Table or Analysis
            The table, or the analysis that was made of it.
        scaling : {"auto", "smooth", "minmax", "none"}
            "auto" gives roughly standard normal channels. "smooth" is its like for the causal
            generator, and keeps each channel's shape. "minmax" scales to about [0, 1].
        kinds : dict of str to str, optional
            As for `lab.fit`. It needs "auto" or "smooth".
        joint : bool
            With "smooth", take the series as one system.
        seasons : bool
            With "auto", find the calendar's cycles too, as "smooth" always does.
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
        """Return a (rows, width) float32 array for each series, row for row.

        NaN stands where a cell is missing, or a change is needed and the row has no predecessor.

        Parameters
        ----------
        table : Table
            A table with this space's channels.
        rng : numpy Generator
            Spreads out tied values, such as counts.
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
        """Return paths from model space as (n, T, channels) in the data's units.

        Parameters
        ----------
        z : ndarray (n, T, width)
            Paths in model space, of any length.
        rng : numpy Generator
            Draws what `z` does not hold, such as starting levels.
        start : dict of str to float, optional
            Starting values of channels. A price moves on from its value in the first step; a
            stationary channel, or any channel of short series, has it in the first row.
        start_time : date, optional
            As for `frame`, with whose dates the columns that restate the time then agree.
        """
        z = self._checked(z)
        times = local_times(self.calendar.following(z.shape[1], start_time))
        return self.transform.decode(z, rng, self.starting_values(start), times)

    def starting_values(self, start: Mapping[str, float] | None) -> dict[int, float]:
        """Return a user's starting values, checked, by the number of each channel.

        Parameters
        ----------
        start : dict of str to float, or None
            The values by name. A whole row of the data will do.
        """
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
        """Return (n, T, channels) windows, decoded from real ones' levels. This undoes `encode`.

        Parameters
        ----------
        z : ndarray (n, T, width)
            Windows in model space.
        table, starts : Table and ndarray (n,)
            The real table, and the row at which each window begins, counted through all series.
        """
        return self.transform.restore(self._checked(z), table.stack_of(self.channels), starts)

    def frame(
        self, values: np.ndarray, start_time: Any = None, times: pd.Index | None = None
    ) -> pd.DataFrame:
        """Return paths as a long DataFrame: the path's number, the time, then the channels.

        Parameters
        ----------
        values : ndarray (n, T, channels)
            Paths in the data's units.
        start_time : date, optional
            The first date. By default it is just after the data's end.
        times : Index (n T,), optional
            The time of every row, in place of those dates.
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
