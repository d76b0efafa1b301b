"""What the cells of a row do to its later ones: a price to sales, or the weather to demand.

A channel is the sum of its calendar, the effects of its *drivers*, and an anomaly that the
generator follows through time. This is regression with autocorrelated errors, so an effect lasts
only as long as its cause. Each effect is a broken line.

A *gate* holds a channel at one value while a switch is set, as sales are 0 while a shop is shut.
A *grade* is a label or a switch that a channel settles, as a low price makes a deal.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from pydantic import NonNegativeInt

from lab.tables.space.stored import Ascending, Stored
from lab.tables.space.warp import CELL


class Gate(NamedTuple):
    """The model `channel` is at its warp's atom whenever the `column` is at this `level`.

    If the gate is `exclusive`, it is never there otherwise.
    """

    channel: NonNegativeInt
    column: NonNegativeInt
    level: float
    exclusive: bool

    def holds(self, columns: np.ndarray) -> np.ndarray:
        return np.abs(columns[:, self.column] - self.level) < CELL


class Grade(NamedTuple):
    """Between its `cuts`, the model `channel` gives a `cell` these `values`.

    The cells of a row are its model channels and then its labels' codes.
    """

    cell: NonNegativeInt
    channel: NonNegativeInt
    cuts: Ascending
    values: tuple[float, ...]


class Drivers(Stored, frozen=True):
    """The effects on a row are `offsets` + `weights` @ max(x[column], knot), over the `terms`.

    The columns x are the row's one-hot labels and then its model channels.
    """

    terms: tuple[tuple[NonNegativeInt, float], ...] = ()
    weights: tuple[tuple[float, ...], ...] = ()
    offsets: tuple[float, ...] = ()
    gates: tuple[Gate, ...] = ()
    grades: tuple[Grade, ...] = ()

    def suit(self, channels: int, labels: int) -> bool:
        """Whether they fit a row of this size, in which each precedes all that it acts on."""
        count = channels if self.terms else 0
        if [len(self.offsets), *map(len, self.weights)] != [count, *[len(self.terms)] * count]:
            return False
        pairs = [(self.terms[term][0], channel) for channel, term in np.argwhere(self.weights)]
        pairs += [(column, channels - 1) for column, _ in self.terms]
        pairs += [(gate.column, gate.channel) for gate in self.gates]
        return all(column - labels < channel < channels for column, channel in pairs)

    def effects(self, columns: np.ndarray) -> np.ndarray | float:
        """(rows, channels), from (rows, columns). A missing driver is at its mean."""
        if not self.terms:
            return 0.0
        index, knots = zip(*self.terms, strict=True)
        terms = np.maximum(np.nan_to_num(columns[:, index]), knots)
        return terms @ np.transpose(self.weights) + self.offsets

    def opened(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """(rows, channels) `rows`, with NaN for each cell that a gate holds."""
        rows = rows.copy()
        for gate in self.gates:
            rows[gate.holds(columns), gate.channel] = np.nan
        return rows

    def graded(self, cells: np.ndarray) -> np.ndarray:
        """(..., cells), with each unknown grade that a known channel settles."""
        cells = cells.copy()
        for cell, channel, cuts, values in self.grades:
            settled = np.take(values, np.searchsorted(cuts, cells[..., channel]))
            is_told = np.isnan(cells[..., cell]) & np.isfinite(cells[..., channel])
            np.copyto(cells[..., cell], settled, where=is_told)
        return cells

    def reordered(self, order: Sequence[int], labels: int) -> Self:
        """These drivers, for rows whose channels are taken in this `order`."""
        place = np.argsort(order).tolist()
        moved = [*range(labels), *(labels + own for own in place)]
        return type(self)(
            terms=tuple((moved[column], knot) for column, knot in self.terms),
            weights=tuple(self.weights[channel] for channel in order if self.terms),
            offsets=tuple(self.offsets[channel] for channel in order if self.terms),
            gates=tuple(
                g._replace(channel=place[g.channel], column=moved[g.column]) for g in self.gates
            ),
        )
