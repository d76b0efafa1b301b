"""A user's own table, from file to results: what its notebook and the demo share."""

from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import plotly.graph_objects as go
from pydantic import Field, PositiveInt

from lab.datasets import stock_sample_path
from lab.experiments.notebook import StepParameters
from lab.files import PathLike, check_output, write_atomically
from lab.gans import Model
from lab.gans.futures import channel_of, fan_bands, fan_figure
from lab.scores import Report
from lab.tables.table import Table
from lab.tables.writing import write_table

QUICK_STEPS = 1_000
HORIZON = 63  # rows; three months of trading days
MOST_FANS = 6
RESULTS = ("model.safetensors", "synthetic.csv", "report.html", "futures.html")
_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>Futures</title>
<meta name="viewport" content="width=device-width, initial-scale=1">
<body style="max-width: 60rem; margin: 2rem auto; font-family: system-ui; color: #22303C">
<h1>Futures, and what happened</h1>
<p>Each fan goes on from the last row of its history. The black line was held back from the model.
Over many histories, it should lie inside the 90% band nine times in ten.</p>
{}
</body></html>
"""


class OwnDataParameters(StepParameters):
    data: str | None = None
    channel: str | None = None
    horizon: PositiveInt = HORIZON
    window: int = Field(20, ge=4)
    out: str | None = None

    def model_post_init(self, _: object) -> None:
        if self.out:  # a folder that cannot be written is refused now, and not after training
            check_output(free_folder(self.out) / RESULTS[0], overwrite=False)

    @property
    def source(self) -> PathLike:
        return self.data or stock_sample_path()

    @property
    def training_steps(self) -> int | None:
        return self.steps or (QUICK_STEPS if self.profile == "quick" else None)


@dataclass(frozen=True)
class HeldBack:
    """A table with its last `horizon` rows held back, to set futures beside what happened.

    A model learns from `training`, and goes on from `history`: a few of the series in `actual`.
    """

    training: Table
    history: Table
    actual: Table
    channel: str
    horizon: int

    @classmethod
    def of(
        cls, table: Table, channel: str | None = None, horizon: int = HORIZON, fans: int = MOST_FANS
    ) -> Self:
        """Hold back at most a quarter of a usual series. `channel` is the close, or the last."""
        closes = [name for name in table.channels if name.lower() == "close"]
        channel = channel or (closes or table.channels)[-1]
        observed = np.isfinite(table.stack_of([channel]).values[:, 0])
        lengths = table.stack.lengths
        horizon = max(1, min(horizon, int(np.median(lengths)) // 4))
        is_cut = lengths > 2 * horizon
        pasts = [
            series.head(-horizon) if cut else series
            for series, cut in zip(table.series, is_cut, strict=True)
        ]
        has_past = [own[:-horizon].any() for own in table.stack.split(observed)]
        shown = np.flatnonzero(is_cut & has_past)[:fans]
        training = tuple(pasts)
        if table.short:  # cutting them all would hide how such series end
            shown = shown[: len(pasts) // 8]
            training = tuple(one for index, one in enumerate(table.series) if index not in shown)
        history = replace(table, series=tuple(pasts[index] for index in shown))
        return cls(replace(table, series=training), history, table, channel, horizon)

    def fans(self, futures: pd.DataFrame) -> list[go.Figure]:
        """A figure for each series of the history."""
        names = [series.name for series in self.history.series]
        return [
            fan_figure(self.history, futures, self.channel, name, self.actual)
            for name in (names if len(self.actual.series) > 1 else [None])
        ]

    def first_series(self, futures: pd.DataFrame) -> pd.DataFrame:
        """The futures of the first fan alone: the path, any series, the time and the channel."""
        path, second, third = futures.columns[:3]
        if not pd.api.types.is_string_dtype(futures[second]):
            return futures[[path, second, self.channel]]
        is_first = futures[second] == self.history.series[0].name
        return futures.loc[is_first, [path, second, third, self.channel]]

    def scenario(self, futures: pd.DataFrame) -> pd.DataFrame:
        """One known cell: halfway along the first fan, the value that 5% of futures fall below."""
        halfway = self.first_series(futures).groupby(futures.columns[0]).nth(self.horizon // 2)
        return halfway.sort_values(self.channel).iloc[[len(halfway) // 20], 1:]

    def outcomes(self, futures: pd.DataFrame) -> pd.DataFrame:
        """For each series, its last known value, the end of its fan, and what happened there."""
        rows = {}
        for name in (series.name for series in self.history.series):
            bands = fan_bands(futures, self.channel, name)
            past, whole = (channel_of(t, self.channel, name) for t in (self.history, self.actual))
            later = whole.loc[bands.index[0] : bands.index[-1]]
            end = bands.asof(later.index[-1]) if len(later) else bands.iloc[-1]
            happened = later.iloc[-1] if len(later) else np.nan
            rows[name] = past.iloc[-1], *end[[0.05, 0.5, 0.95]], happened
        columns = ["last known", "5%", "median", "95%", "what happened"]
        return pd.DataFrame.from_dict(rows, "index", columns=columns).rename_axis(
            columns=self.channel
        )


def free_folder(folder: PathLike) -> Path:
    """`folder`, or if it holds earlier `RESULTS`, a folder in it that is named for this moment."""
    folder = Path(folder).expanduser()
    is_taken = any((folder / name).exists() for name in RESULTS)
    return folder / f"{datetime.now():%Y-%m-%d-%H%M%S}" if is_taken else folder


def save_results(
    folder: PathLike,
    model: Model,
    synthetic: pd.DataFrame,
    report: Report,
    fans: list[go.Figure],
    *,
    real_rows: bool = False,
) -> None:
    """Write the `RESULTS` into `folder`, replacing nothing but this run's own model."""
    model_file, samples, page, futures = (Path(folder) / name for name in RESULTS)
    model.save(model_file)
    for path in (samples, futures):
        check_output(path, overwrite=False)
    report.to_html(page, real_rows=real_rows)
    write_table(synthetic, samples)
    figures = (
        fan.to_html(full_html=False, include_plotlyjs=number == 0, config={"displaylogo": False})
        for number, fan in enumerate(fans)
    )
    write_atomically(futures, _PAGE.format("\n".join(figures)))
