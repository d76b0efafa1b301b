"""The cells of a real series that its model finds most unusual: finding and listing them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lab.dashboard.futures.components import Chips
from lab.dashboard.futures.forecast import Fan, only, written
from lab.dashboard.widgets import Text
from lab.dashboard.worker import Job, Worker
from lab.gans import Model
from lab.tables.space.rounding import significant
from lab.tables.table import Table

MOST_MARKED = 6
LEAST_CHANCE = 1e-9


class Surprise(NamedTuple):
    """A cell, and the model's `chance` of one that lies as far out on either side."""

    time: Any  # local
    channel: str
    value: float
    chance: float


@dataclass(frozen=True)
class Unusual:
    """The `surprises` of a series, greatest first, among so many `scored` cells."""

    surprises: list[Surprise]
    scored: int


class Scorer(Job):
    """It scores each series that is shown, once for each model and table."""

    frame: tuple[Model | None, Table | None, dict[str, Unusual]] = None, None, {}

    def configure(self, fan: Fan) -> None:
        if self.found(fan) is None:
            unusual = most_unusual(fan.model, only(fan.table, (fan.name,)))
            self.frame = fan.model, fan.table, self._scored(fan) | {fan.name: unusual}

    def found(self, fan: Fan) -> Unusual | None:
        return self._scored(fan).get(fan.name)

    def _scored(self, fan: Fan) -> dict[str, Unusual]:
        model, table, scored = self.frame
        return scored if model is fan.model and table is fan.table else {}


class UnusualPanel:
    """Scores have a worker of their own, so that a long history never holds up a fan.

    Each of `markers` is given the cells' times, and `pick` the one that the user clicks.
    """

    def __init__(
        self,
        markers: Sequence[Callable[[Fan | None, list[Any]], None]],
        pick: Callable[[Fan, Any, str], None],
    ) -> None:
        self._scorer, self._markers, self._pick = Scorer(), markers, pick
        self.worker, self.chips, self.note = Worker(self._scorer), Chips(), Text("note")
        self.chips.on_msg(lambda event: self.pick(event.data["key"]))
        self._fan: Fan | None = None
        self._unusual: Unusual | None = None
        self._refusal = ""

    def refresh(self, fan: Fan | None) -> bool:
        """Follow the `fan` on show, and return whether anything changed."""
        fan = fan if fan and fan.model.continues else None
        if fan and fan is not self._fan:
            self.worker.configure(fan)
        unusual, refusal = self._scorer.found(fan) if fan else None, self.worker.refusal
        if fan is self._fan and unusual is self._unusual and refusal == self._refusal:
            return False
        self._fan, self._unusual, self._refusal = fan, unusual, refusal
        surprises = unusual.surprises if unusual else []
        for mark in self._markers:
            mark(fan, [surprise.time for surprise in surprises])
        self.chips.items = [
            {"key": str(rank), "text": f"{rank}. {_in_words(surprise)}"}
            for rank, surprise in enumerate(surprises, 1)
        ]
        self.note.text = (refusal or "Looking for unusual cells…") if fan else ""
        if unusual:
            self.note.text = (
                f"Ringed: the most unusual of {unusual.scored:,} cells in all channels, given what "
                f"came before. Chance alone gives about one at 1 in {_odds(unusual.scored)}. "
                "Click one to see its forecast."
            )
        return True

    def pick(self, key: str) -> None:
        if self._fan and self._unusual:
            for surprise in self._unusual.surprises[int(key) - 1 : int(key)]:
                self._pick(self._fan, surprise.time, surprise.channel)


def _odds(count: float) -> str:
    return f"{significant(count, 2):,.0f}"


def _in_words(surprise: Surprise) -> str:
    time, channel, value, chance = surprise
    odds = f"1 in {_odds(1 / chance)}" if chance > LEAST_CHANCE else "under 1 in a billion"
    return f"{written(pd.Index([time]), 0)}: {channel} {value:,.10g} ({odds})"


def most_unusual(model: Model, table: Table) -> Unusual:
    """At most one cell of a row, by `Model.score`.

    The quantile of a repeated value, such as no rain, is drawn within that value's probability,
    and among thousands some are extreme by luck. So a cell counts by the milder of two draws.
    """
    table, channels = model.read(table, {}), model.header.space.channels
    first, second = (model.score(table, seed) for seed in (0, 1))
    centred = np.stack([first["quantile"], second["quantile"]]).reshape(2, table.rows, -1) - 0.5
    chances = np.nan_to_num(1 - 2 * np.abs(centred).min(0), nan=np.inf)
    rows, values = np.argsort(chances.min(1))[:MOST_MARKED], first.value.to_numpy()
    surprises = [
        Surprise(
            table.local_times[row],
            channels[at],
            values[row * len(channels) + at],
            max(chances[row, at], LEAST_CHANCE),
        )
        for row, at in zip(rows, chances[rows].argmin(1), strict=True)
        if np.isfinite(chances[row, at])
    ]
    return Unusual(surprises, int(np.isfinite(chances).sum()))
