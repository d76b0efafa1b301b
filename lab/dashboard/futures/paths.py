"""One draw of futures, seen a column of a series at a time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from lab.gans import Model
from lab.tables.sample import Sample
from lab.tables.space import ModelSpace


def label_levels(model: Model) -> dict[str, tuple[str, ...]]:
    """The levels of each label that the model draws row by row."""
    smooth = model.header.space.smooth
    return dict(smooth.labels) if smooth else {}


def model_columns(model: Model) -> tuple[str, ...]:
    return (*model.header.space.channels, *label_levels(model))


@dataclass(frozen=True, eq=False)
class Futures:
    """A `sample` in which each path holds the series `names`."""

    sample: Sample
    names: tuple[str, ...]
    space: ModelSpace
    levels: dict[str, tuple[str, ...]]

    @property
    def length(self) -> int:
        return self.sample.values.shape[1]

    @property
    def timeline(self) -> pd.Index:
        """The stamps of each series in turn."""
        return self.sample.times[: len(self.names) * self.length]

    @cached_property
    def frame(self) -> pd.DataFrame:
        """What `lab sample` writes."""
        return self.sample.frame(self.space)

    def stamps(self, series: str) -> pd.Index:
        return self.timeline[self.names.index(series) * self.length :][: self.length]

    def paths(self, series: str, column: str) -> np.ndarray:
        """(n, T) values. A label gives the positions of its levels."""
        own = slice(self.names.index(series), None, len(self.names))
        if column not in self.levels:
            return self.sample.values[own, :, self.space.channels.index(column)]
        labels = self.sample.labels[column][own]
        return pd.Index(self.levels[column]).get_indexer(labels.ravel()).reshape(labels.shape)

    def shown_as(self, column: str, value: float | str) -> float:
        """A known `value` on the scale of `paths`."""
        return self.levels[column].index(value) if isinstance(value, str) else value
