"""Windows of consecutive rows, held as start indices so that memory does not grow with length."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from lab import checks
from lab.errors import InputError, some
from lab.tables.stack import Stack
from lab.tables.table import Table

MIN_WINDOWS = 8
DEFAULT_WINDOW = 20


def default_window(*tables: Table) -> int:
    """The window for training on a table, and for scoring or testing one table against another.

    Short series of one length are taken whole. Anything else is cut into windows of 20 steps, or
    into windows as long as the typical series, if that is shorter.
    """
    windows = []
    for table in tables:
        typical, whole = int(np.median(table.lengths)), table.short and not np.ptp(table.lengths)
        windows.append(typical if whole else min(typical, DEFAULT_WINDOW))
    return min(windows)


@dataclass(frozen=True)
class Windows:
    """Windows of consecutive rows, held by their starts so that no row is copied.

    Parameters
    ----------
    rows : ndarray (rows, width)
        All series, laid end to end.
    starts, length : ndarray and int
        `rows[start : start + length]` is a window, for each of the increasing `starts`.
    notes : tuple of str
        What was left out, for the user.

    Examples
    --------
    >>> from lab.tables.reading import read_table
    >>> from lab.tables.windows import Windows
    >>> table = read_table(np.random.default_rng(0).normal(size=(12, 2)))
    >>> windows = Windows.cut([series.values for series in table.series], table, 4)
    >>> len(windows.starts), windows.take(windows.disjoint()).shape
    (9, (3, 4, 2))
    """

    rows: np.ndarray
    starts: np.ndarray
    length: int
    notes: tuple[str, ...] = ()

    @classmethod
    def cut(
        cls, encoded: list[np.ndarray], table: Table, length: int, *, at_least: int = MIN_WINDOWS
    ) -> Self:
        """Return every window that stays in one series and covers no missing cell or hole in time.

        Parameters
        ----------
        encoded, table : list of ndarray and Table
            A (rows, width) array for each series of the table, as `ModelSpace.encode` gives.
        length : int
            The steps in a window.
        at_least : int
            Fewer windows than this are an error.
        """
        checks.whole(length, "window", 2)
        stack, rows = table.stack, np.concatenate(encoded)
        usable = np.isfinite(rows).all(axis=1) & np.isfinite(stack.values).all(axis=1)
        continues = usable & stack.follows & np.roll(usable, 1)
        index = np.arange(len(rows))
        run = np.where(usable, index - np.maximum.accumulate(np.where(continues, 0, index)) + 1, 0)
        starts = (np.flatnonzero(run >= length) - length + 1).astype(np.int64)

        # A first row that only serves as the base of the first change is not a loss.
        spent = int(not usable[stack.step == 0].any())
        lost = int(np.maximum(stack.lengths - spent - length + 1, 0).sum()) - len(starts)
        if len(starts) < at_least:
            cause = " Missing cells or holes in time break up the rest." if lost > 0 else ""
            if (empty := np.isnan(stack.values).mean(axis=0)).max() > 0.2:
                name = table.channels[empty.argmax()]
                cause += f" {name} is {empty.max():.0%} empty: --columns can leave it out."
            advice = "use a shorter window or more data" if length > 2 else "use more data"
            raise InputError(
                f"Windows of {length} steps need at least {length + spent + at_least - 1} "
                f"consecutive complete rows, or {at_least} series of {length + spent}. The longest "
                f"run here has {run.max() + spent}: {advice}.{cause}"
            )
        notes = []
        if len(skipped := np.setdiff1d(stack.series, stack.series[starts])):
            names = some((f"{table.series[i].name} ({table.lengths[i]} rows)" for i in skipped), 10)
            notes.append(f"Skipped, for want of a complete window of {length} steps: {names}.")
        if lost > 0:
            notes.append(
                f"{lost:,} of {lost + len(starts):,} windows are left out, because they would "
                "cover a missing cell or a hole in time."
            )
        return cls(rows, starts, length, tuple(notes))

    @classmethod
    def with_gaps(cls, stack: Stack, length: int) -> Self:
        """Return every window that stays in one series, whatever it covers.

        Parameters
        ----------
        stack, length : Stack and int
            A table's `stack` of rows, and the steps in a window.
        """
        checks.whole(length, "window", 2)
        is_start = stack.step + length <= stack.lengths[stack.series]
        return cls(stack.values, np.flatnonzero(is_start), length)

    def take(self, starts: np.ndarray) -> np.ndarray:
        """Return the (n, length, width) windows that begin at some rows.

        Parameters
        ----------
        starts : ndarray (n,)
            Those rows.
        """
        return self.rows[starts[:, None] + np.arange(self.length)]

    def disjoint(self) -> np.ndarray:
        """The starts of as many windows as fit without sharing a row."""
        successor = np.searchsorted(self.starts, self.starts + self.length)
        chosen, index = [], 0
        while index < len(successor):
            chosen.append(index)
            index = successor[index]
        return self.starts[chosen]
