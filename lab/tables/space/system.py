"""The series of a joint model: their names, where they ended, and what tells them apart."""

from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd
from pydantic import model_validator

from lab.errors import InputError
from lab.tables.space.analysis import Analysis
from lab.tables.space.attributes import Attributes
from lab.tables.space.parts import Fixed
from lab.tables.space.stored import Stored, require
from lab.tables.stack import Stack
from lab.tables.table import Table

MOST_JOINT_SERIES = 1000
_MOST_NAMED = 32  # series that get a term of the context each
_LEAST_SHARED_TIMES = 10


class System(Stored, frozen=True):
    """The series of a joint model, which are named in `column`.

    For each series, `origins` gives about where each part ended, and `categories` gives those of
    its attributes that several series share. None stands for what is drawn instead.

    The generator is told which of a few series it is drawing. Of many, it is told their `traits`:
    the mean of each model channel, and the logarithm of its mean step. Their number does not grow.
    """

    column: str
    names: tuple[str, ...]
    origins: tuple[tuple[float | None, ...], ...]
    categories: tuple[tuple[float | None, ...], ...]
    traits: tuple[tuple[float, ...], ...] = ()

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        sizes = {len({*self.names}), len(self.names), len(self.origins), len(self.categories)}
        require(len(sizes) == 1, "each series needs a name, origins and categories of its own")
        require(len(self.terms) in sizes, "each series needs traits of its own")
        return self

    @property
    def terms(self) -> np.ndarray:
        """(series, terms): how the context tells the series apart."""
        return np.array(self.traits or np.eye(len(self.names)), np.float32)

    @classmethod
    def fit(cls, analysis: Analysis, attributes: Attributes, rows: np.ndarray) -> Self:
        """`rows` is the table in model space."""
        table = analysis.table
        if len(table.series) > MOST_JOINT_SERIES:
            raise InputError(
                f"A joint model holds up to {MOST_JOINT_SERIES:,} series, and the data has "
                f"{len(table.series):,}. Leave out `joint` to learn them as draws of one process."
            )
        ticks = np.unique(table.times, return_inverse=True)[1]
        shared = np.bincount(table.stack.series, np.bincount(ticks)[ticks] > 1)
        if shared.min() < _LEAST_SHARED_TIMES:
            raise InputError(
                f"A joint model needs series that share a clock, but the series "
                f"{table.series[shared.argmin()].name!r} shares {shared.min():.0f} of its times "
                "with the others. Leave out `joint` to learn the series as draws of one process."
            )
        stacks = (replace(table, series=(series,)).stack for series in table.series)
        codes = attributes.of(table)[:, : len(attributes.categories)]
        return cls(
            column=table.series_column or "series",
            names=tuple(series.name for series in table.series),
            origins=tuple(_last_levels(analysis, stack) for stack in stacks),
            categories=tuple(tuple(None if np.isnan(c) else c for c in row) for row in codes),
            traits=_traits(rows, analysis.stack) if len(table.series) > _MOST_NAMED else (),
        )

    def members(self, table: Table) -> np.ndarray:
        """The number in this system of each series of `table`."""
        members = pd.Index(self.names).get_indexer([series.name for series in table.series])
        if (members < 0).any():
            cause = f"This joint model has no series {table.series[members.argmin()].name!r}."
            if table.series_column is None and len(table.series) == 1:
                cause = "The data does not say which series of this joint model it is."
            raise InputError(
                f"{cause} The model's series, from the column {self.column!r}, are "
                f"{', '.join(self.names[:20])}"
                f"{', and more' if len(self.names) > 20 else ''}."
            )
        return members


def _traits(rows: np.ndarray, stack: Stack) -> tuple[tuple[float, ...], ...]:
    means = [stack.per_series(column, "mean") for column in rows.T]
    steps = [stack.per_series(np.abs(stack.changes(column)), "mean") for column in rows.T]
    traits = np.nan_to_num([*means, *np.log(np.add(steps, 0.01))])
    return tuple(map(tuple, traits.T.round(2).tolist()))


def _last_levels(analysis: Analysis, stack: Stack) -> tuple[float | None, ...]:
    """About where each part ended in the one series of `stack`, or None where that is drawn."""
    levels: list[float | None] = []
    for part in analysis.parts:
        is_known = np.isfinite(stack.values[:, (*part.channels, *part.needs)]).all(axis=1).any()
        has_end = is_known and not isinstance(part, Fixed)
        law = part.origin_law(stack, short=False) if has_end else None
        levels.append(law.values[0] if law and law.is_constant else None)
    return tuple(levels)
