"""A score over repeats, with what real data gets against real data."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean, stdev

import pandas as pd


@dataclass(frozen=True)
class Score:
    """One value for each repeat; lower is better. A figure that had too few repeats is None."""

    values: tuple[float, ...]
    floor_values: tuple[float, ...] = ()

    @property
    def mean(self) -> float:
        return fmean(self.values)

    @property
    def spread(self) -> float | None:
        """The standard deviation over repeats."""
        return _spread(self.values)

    @property
    def floor(self) -> float | None:
        """The mean score of one random half of the real windows against the other."""
        return fmean(self.floor_values) if self.floor_values else None

    @property
    def floor_spread(self) -> float | None:
        return _spread(self.floor_values)


def as_metrics(scores: Mapping[str, Score], prefix: str = "") -> dict[str, float]:
    """Flat figures for a record: NAME, NAME_spread, NAME_floor and NAME_floor_spread, if known."""
    return {
        f"{prefix}{name}_{figure}".removesuffix("_mean"): value
        for name, score in scores.items()
        for figure, value in _figures(score).items()
        if value is not None
    }


def score_table(scores: Mapping[str, Score]) -> pd.DataFrame:
    """One row for each score."""
    rows = {name: _figures(score) for name, score in scores.items()}
    return pd.DataFrame.from_dict(rows, orient="index", dtype=float)


def _figures(score: Score) -> dict[str, float | None]:
    return {name: getattr(score, name) for name in ("mean", "spread", "floor", "floor_spread")}


def _spread(values: tuple[float, ...]) -> float | None:
    return stdev(values) if len(values) > 1 else None
