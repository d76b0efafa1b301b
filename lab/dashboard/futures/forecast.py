"""Drawing futures from a model and a history, as a worker's job."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from lab.dashboard.tables import chosen_table
from lab.dashboard.training.run import MOST_VALUES, sample_count
from lab.dashboard.transfers import Upload
from lab.dashboard.worker import Job
from lab.errors import InputError
from lab.gans import Model, load
from lab.gans.futures import channel_paths
from lab.scores import evaluate
from lab.tables.options import ReadOptions
from lab.tables.table import Series, Table
from lab.tables.zones import local_times

DEFAULT_PATHS = 200


@dataclass(frozen=True)
class ForecastSettings:
    """`origin` is the last date, or step, that the model is shown. None leaves a choice open."""

    model: Model | Upload | None
    history: str | Upload
    series: str | None = None
    channel: str | None = None
    origin: str | None = None
    length: int | None = None
    n: int = DEFAULT_PATHS
    seed: int = 0
    device: str = "auto"


@dataclass(frozen=True)
class Fan:
    """`samples` is all that was drawn, and `paths` its part on show: a column for each path.

    `real` is that channel of the series `name`, or NaN if the table lacks it. Both are by local
    time. The paths go on from row `origin`, or are fresh samples if the model cannot go on.
    """

    model: Model
    table: Table
    name: str
    real: pd.Series
    origin: int | None
    samples: pd.DataFrame
    paths: pd.DataFrame

    def report(self) -> str:
        """The page that judges the model's fresh samples against the table."""
        samples = self.model.sample(sample_count(self.model), seed=0, start_time="any")
        return evaluate(self.table, samples).to_html()


class Forecaster(Job):
    frame: Fan | None = None

    def configure(self, settings: ForecastSettings) -> None:
        self.frame = None if settings.model is None else _forecast(settings.model, settings)


def written(times: pd.Index, row: int) -> str:
    """A row's time, as it is typed."""
    if isinstance(times, pd.DatetimeIndex):
        return str(times[row].date() if times.is_normalized else times[row])
    return f"{times[row]:.15g}"


def _forecast(chosen: Model | Upload, settings: ForecastSettings) -> Fan:
    saved = chosen.read(_read_model) if isinstance(chosen, Upload) else chosen
    model = Model(
        saved.header.model_copy(update={"returns": "table"}), saved.tensors, settings.device
    )
    table, channels = chosen_table(settings.history, model), model.header.space.channels
    at = next((at for at, one in enumerate(table.series) if one.name == settings.series), 0)
    series, own = table.series[at], table.stack.series == at
    channel = settings.channel if settings.channel in channels else _main_channel(channels)
    length = model.header.window if settings.length is None else settings.length
    group = table.series if model.joint else (series,)
    if (values := settings.n * length * len(channels) * len(group)) > 5 * MOST_VALUES:
        raise InputError(
            f"That is {values:,} numbers, and the limit here is {5 * MOST_VALUES:,}. "
            "Lower `n` or `length`."
        )
    cells = pd.DataFrame(series.values, table.local_times[own], table.channels)
    real = cells.reindex(columns=[channel])[channel]
    row = _row_at(real.index, settings.origin, length) if model.continues else None
    history = None if row is None else _until(replace(table, series=group), table.times[own][row])
    try:
        samples = model.sample(settings.n, length, settings.seed, history=history)
    except InputError as error:
        advice = "" if "`" in str(error) else " Choose another `history`, `origin` or `model`."
        raise InputError(f"{error}{advice}") from error
    paths, _ = channel_paths(samples, channel, series.name if model.joint else None)
    if table.zone and table.zone.steady and getattr(paths.index, "tz", None):
        paths.index = table.zone.local_at(paths.index.tz_convert(None))
    paths.index = local_times(paths.index)
    return Fan(model, table, series.name, real, row, samples, paths)


def _main_channel(channels: tuple[str, ...]) -> str:
    return next((name for name in channels if name.lower() == "close"), channels[0])


def _row_at(times: pd.Index, typed: str | None, length: int) -> int:
    """The last row up to the time that is `typed`. By default, `length` real rows follow it."""
    if typed is None:
        return int(max(len(times) - 1 - max(length, 0), len(times) // 2))
    dated = isinstance(times, pd.DatetimeIndex)
    with suppress(ValueError, TypeError):
        time = pd.Timestamp.fromisoformat(typed) if dated else float(typed)
        if times[0] <= time <= times[-1]:
            return int(np.sum(times <= time)) - 1
    span = f"from {written(times, 0)} to {written(times, -1)}"
    raise InputError(f"`origin` must be a time {span}, written in that way, not {typed!r}.")


def _until(table: Table, last: object) -> Table:
    """The rows up to the time `last`."""
    counts = np.bincount(table.stack.series, table.times <= last).astype(int)
    kept = map(Series.head, table.series, counts)
    return replace(table, series=tuple(series for series in kept if len(series.values)))


def _read_model(path: Path, _: ReadOptions) -> Model:
    return load(path, "cpu")
