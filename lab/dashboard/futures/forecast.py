"""Drawing futures from a model, a history and a scenario, as a worker's job."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from lab.checks import whole
from lab.dashboard.futures import scenario
from lab.dashboard.futures.paths import Futures, label_levels, model_columns
from lab.dashboard.futures.scenario import Known, Pins
from lab.dashboard.tables import chosen_table
from lab.dashboard.training.run import MOST_VALUES, sample_count
from lab.dashboard.transfers import Upload
from lab.dashboard.worker import Job
from lab.errors import InputError
from lab.gans import Model, load
from lab.paths.selection import select
from lab.scores import evaluate
from lab.tables.sample import Request
from lab.tables.table import Series, Table
from lab.tables.zones import local_times

DEFAULT_PATHS, DEFAULT_FEW = 200, 32
_DRAWS_KEPT = 3  # the plain futures, those of the scenario, and those of the scenario before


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
    known: Upload | None = None
    pins: Pins = field(default_factory=dict)
    few: int | None = None
    device: str = "auto"


@dataclass(frozen=True)
class Question:
    """All but the scenario that a draw depends on. The series `names` are seen up to `last`."""

    model: Model
    source: str | Upload
    names: tuple[str, ...]
    last: Any
    length: int
    n: int
    seed: int

    @cached_property
    def history(self) -> Table | None:
        if self.last is None:
            return None
        table = only(chosen_table(self.source, self.model), self.names)
        counts = np.bincount(table.stack.series, table.times <= self.last).astype(int)
        kept = map(Series.head, table.series, counts)
        return replace(table, series=tuple(series for series in kept if len(series.values)))

    def reaching(self, plan: Table) -> "Question":
        """With paths that end at the plan's last row, as `lab sample` makes them."""
        space, system = self.model.header.space, self.model.series
        request = Request(space, self.n, self.length, self.history, None, {}, None, system, plan)
        with suppress(InputError):  # it is reported beside the plain futures
            request = request.reaching_known()
        return replace(self, length=request.length)

    def draw(self, known: Known) -> Futures:
        model, history, space = self.model, self.history, self.model.header.space
        names = tuple(series.name for series in history.series) if history else self.names
        if (values := self.n * self.length * len(space.channels) * len(names)) > 5 * MOST_VALUES:
            raise InputError(
                f"That is {values:,} numbers, and the limit here is {5 * MOST_VALUES:,}. "
                "Lower `n` or `length`."
            )
        frame = scenario.known_frame(known, history) if known and history else None
        plan = model.read_known(frame, history, {})
        sample = model.draw(self.n, self.length, self.seed, history, None, None, None, plan)
        return Futures(sample, names, space, label_levels(model))


@dataclass(frozen=True)
class Fan:
    """The futures on show, of which the page draws one column of the series `name`.

    `real` is that column by local time, or NaN if the table lacks it. The paths go on from its row
    `origin`, or are fresh samples if the model cannot go on. `plain` futures know of no scenario.
    `futures` agree with the `known` cells, and are None if there is a `fault` in those.
    """

    question: Question
    table: Table
    name: str
    real: pd.Series
    origin: int | None
    few: int
    plain: Futures
    futures: Futures | None
    planned: Known = field(default_factory=dict)
    known: Known = field(default_factory=dict)
    fault: str = ""

    @property
    def model(self) -> Model:
        return self.question.model

    @property
    def column(self) -> str:
        return str(self.real.name)

    @property
    def has_scenario(self) -> bool:
        return self.futures is not self.plain

    @property
    def times(self) -> pd.Index:
        """The futures' local times."""
        return self.local(self.plain.stamps(self.name))

    def local(self, stamps: pd.Index) -> pd.Index:
        if self.table.zone and self.table.zone.steady and getattr(stamps, "tz", None):
            stamps = self.table.zone.local_at(stamps.tz_convert(None))
        return pd.Index(local_times(stamps))

    def known_frame(self) -> pd.DataFrame:
        assert self.question.history
        return scenario.known_frame(self.known, self.question.history)

    def chosen_paths(self) -> pd.DataFrame:
        """What `lab select` makes of the futures."""
        assert self.futures
        return select(self.futures.frame, self.few, self.question.seed).rows_of(self.futures.frame)

    def report(self) -> str:
        """The page that judges the model's fresh samples against the table."""
        samples = self.model.sample(sample_count(self.model), seed=0, start_time="any")
        return evaluate(self.table, samples).to_html()


class Forecaster(Job):
    """It keeps its last draws, so a pin costs one draw, and a look at another channel none."""

    frame: Fan | None = None

    def __init__(self) -> None:
        self._on_device = lru_cache(1)(_on_device)
        self._answer = lru_cache(_DRAWS_KEPT)(_answer)

    def configure(self, settings: ForecastSettings) -> None:
        if settings.model is None:
            self.frame = None
            return
        model = self._on_device(settings.model, settings.device)
        table = chosen_table(settings.history, model)
        series = next((one for one in table.series if one.name == settings.series), table.series[0])
        own, columns = only(table, (series.name,)), model_columns(model)
        column = settings.channel if settings.channel in columns else _main_channel(columns)
        real, group = _real(own, model, column), table if model.joint else own
        names, plan = {one.name for one in group.series}, None
        if settings.known and model.continues:
            plan = scenario.read_plan(settings.known, model, group)
        if plan and plan.series_column:
            names |= {one.name for one in plan.series}

        length = model.header.window if settings.length is None else settings.length
        row = _row_at(real.index, settings.origin, length, plan) if model.continues else None
        last = None if row is None else own.times[row]
        counts = whole(length, "length"), whole(settings.n, "n")
        question = Question(
            model, settings.history, tuple(sorted(names)), last, *counts, settings.seed
        )
        if plan and settings.length is None:
            question = question.reaching(plan)
        few = min(DEFAULT_FEW, question.n) if settings.few is None else whole(settings.few, "few")
        if few > question.n:
            raise InputError(f"`few` is {few:,}, which is more than `n`.")

        if isinstance(plain := self._answer(question, frozenset()), str):
            advice = "" if "`" in plain else " Choose another `history`, `origin` or `model`."
            raise InputError(plain + advice)
        fan = Fan(question, table, series.name, real, row, few, plain, plain)
        self.frame = self._with_scenario(fan, plan, settings.pins)

    def _with_scenario(self, fan: Fan, plan: Table | None, pins: Pins) -> Fan:
        """A scenario that cannot be met is no refusal, since its pins must stay within reach."""
        if (history := fan.question.history) is None:
            return fan
        try:
            planned = scenario.planned_cells(plan, history, fan.plain) if plan else {}
        except InputError as error:
            return replace(fan, futures=None, fault=str(error))
        known = scenario.merged(planned, pins, fan.plain)
        fan = replace(fan, planned=planned, known=known)
        if isinstance(answer := self._answer(fan.question, frozenset(known.items())), str):
            return replace(fan, futures=None, fault=answer)
        return replace(fan, futures=answer)


def written(times: pd.Index, row: int) -> str:
    """A row's time, as it is typed."""
    if isinstance(times, pd.DatetimeIndex):
        if times.is_normalized:
            return str(times[row].date())
        return str(times[row]).removesuffix(":00")  # seconds are left out where there are none
    return f"{times[row]:.15g}"


def _answer(question: Question, known: frozenset) -> Futures | str:
    """The futures, or why there are none. To find that out may take as long as to draw them."""
    try:
        return question.draw(dict(known))
    except InputError as error:
        return str(error)


def _on_device(chosen: Model | Upload, device: str) -> Model:
    if isinstance(chosen, Upload):
        chosen = chosen.read(lambda path, _: load(path, "cpu"), key="model")
    return Model(chosen.header.model_copy(update={"returns": "table"}), chosen.tensors, device)


def only(table: Table, names: tuple[str, ...]) -> Table:
    return replace(table, series=tuple(one for one in table.series if one.name in names))


def _real(own: Table, model: Model, column: str) -> pd.Series:
    """A column of a table of one series. A label gives the positions of the model's levels."""
    levels = label_levels(model)
    cells = pd.DataFrame(own.series[0].values, own.local_times, own.channels)
    if (codes := own.codes(own.series[0].labels, levels)) is not None:
        cells[list(levels)] = np.where(codes < 0, np.nan, codes)
    return cells.reindex(columns=[column])[column]


def _main_channel(channels: tuple[str, ...]) -> str:
    return next((name for name in channels if name.lower() == "close"), channels[0])


def _row_at(times: pd.Index, typed: str | None, length: int, plan: Table | None) -> int:
    """The last row up to the time that is `typed`.

    By default `length` real rows follow it. But it comes before a plan, and is the last row of all
    if the plan begins after that.
    """
    if typed is None:
        row = int(max(len(times) - 1 - max(length, 0), len(times) // 2))
        if plan and (plan.local_times.dtype.kind == "M") == (times.dtype.kind == "M"):
            before = int(np.sum(times < plan.local_times.min()))
            return before - 1 if before == len(times) or 0 < before <= row else row
        return row
    dated = isinstance(times, pd.DatetimeIndex)
    with suppress(ValueError, TypeError):
        time = pd.Timestamp.fromisoformat(typed) if dated else float(typed)
        if times[0] <= time <= times[-1]:
            return int(np.sum(times <= time)) - 1
    span = f"from {written(times, 0)} to {written(times, -1)}"
    raise InputError(f"`origin` must be a time {span}, written in that way, not {typed!r}.")
