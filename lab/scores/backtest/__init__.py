"""`lab.backtest`: fit on the past, forecast from many later origins, and score what happened."""

from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Unpack

import numpy as np
import pandas as pd

from lab.checks import spelled_out, whole
from lab.devices import Device
from lab.errors import InputError, some
from lab.files import PathLike, check_output, write_atomically
from lab.gans import Model, Training, load
from lab.progress import progress_bar
from lab.scores.backtest.naive import LEVELS, seasonal_naive
from lab.scores.backtest.risk import FILTERED, MODEL, Portfolio, risk_frame, risk_scores, tails
from lab.scores.backtest.rolling import FEWEST_ROWS, Rolling, choose_origins
from lab.scores.backtest.verdict import FEWEST_PERIODS, judge, scored, scores_by
from lab.tables.reading import ReadKeywords, ReadOptions, read_table
from lab.tables.space.analysis import Analysis
from lab.tables.table import Series, Table

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

# By default: the most origins, and the paths drawn from each. A tail needs more of both.
USUAL, WITH_WEIGHTS = (100, 200), (1000, 1000)
SHOWN = {"q05": 0, "q25": 4, "q50": 9, "q75": 14, "q95": 18}  # places in LEVELS


@dataclass(frozen=True, repr=False, eq=False)
class Backtest:
    """What `lab.backtest` gives. Print it to see whether the futures can be trusted.

    Attributes
    ----------
    verdict : {"good", "fair", "poor", "unsure"}
        The judgement in a word. A fault counts only if chance cannot explain it.
    headline, findings : str and list of str
        The verdict in a sentence, with the gravest fault, and then any other faults.
    losses, risk : DataFrame or None
        With `weights`: the portfolio's loss, value at risk and expected shortfall from each origin,
        and their tests.
    model : Model
        The model that made the forecasts.
    cells, rolling
        The scored cells behind `to_frame` and `scores`, and the table with its origins.
    seasons : dict of str to int
        The season, in steps, that the seasonal naive forecast took in each channel.
    notes : list of str
        What was left out or assumed.
    """

    verdict: str
    headline: str
    findings: list[str]
    risk: pd.DataFrame | None
    losses: pd.DataFrame | None
    model: Model
    cells: pd.DataFrame
    rolling: Rolling
    seasons: dict[str, int]
    notes: list[str]

    def to_frame(self) -> pd.DataFrame:
        """A row for each origin, series, step and channel: what happened, and its forecasts.

        `actual` is what happened, `q05` to `q95` are quantiles of the futures, and `quantile` is
        the share of futures below `actual`. `loss` is twice the mean pinball loss, which is near
        the CRPS. `naive` and `naive_loss` are the median and the loss of seasonal naive.
        """
        return self.cells.loc[:, :"naive_loss"].copy()

    def scores(self, by: str | list[str] = "step") -> pd.DataFrame:
        """The mean scores of groups of forecasts.

        Parameters
        ----------
        by : str or list of str
            What to group by: any of "origin", "series", "step", "time" and "channel".

        Returns
        -------
        DataFrame
            For each group, the `loss`, the `naive_loss`, their `loss_ratio`, the `bias`, and the
            bands' `coverage_50` and `coverage_90`. The ratio counts small series as much as large.
        """
        keys, columns = [by] if isinstance(by, str) else list(by), self.cells.columns[:5]
        if not keys or not set(keys) <= set(columns):
            raise InputError(f"`by` must be among {some(columns)}, but it is {by!r}.")
        return scores_by(self.cells, keys).drop(columns=["scaled", "scaled_naive"])

    @cached_property
    def summary(self) -> str:
        cells, periods = self.cells, self.cells.period.nunique()
        text = (
            f"From {cells.origin.nunique():,} origins, the 90% band held "
            f"{cells.coverage_90.mean():.0%} of what happened, and the 50% band "
            f"{cells.coverage_50.mean():.0%}."
        )
        if np.isfinite(ratio := cells.scaled.mean()):
            side = "below" if ratio < 1 else "above"
            text += f" The loss was {abs(1 - ratio):.0%} {side} that of seasonal naive."
        if periods < FEWEST_PERIODS:
            text += (
                f" Trust needs {FEWEST_PERIODS} forecasts that do not overlap, and these hold "
                f"{periods}. Use more data, or a shorter horizon."
            )
        return text

    def to_html(self, path: PathLike | None = None, *, overwrite: bool = False) -> str:
        """Return the backtest as one HTML page that needs no network. It shows real rows.

        Parameters
        ----------
        path : str or Path, optional
            A file to write the page to as well.
        overwrite : bool
            Replace that file if it exists.
        """
        from lab.scores.backtest.page import page

        html = page(self)
        if path is not None:
            check_output(path, overwrite=overwrite)
            write_atomically(path, html)
        return html

    def figures(self) -> dict[str, "Figure"]:
        """The page's figures by title."""
        from lab.scores.backtest.page import charts_of
        from lab.scores.report.figures import combined

        return {title: combined(charts) for title, charts in charts_of(self).items()}

    def __str__(self) -> str:
        lines = [self.headline, *(f"- {text}" for text in self.findings), self.summary]
        worst = self.scores(["series", "channel"]).sort_values("loss_ratio", ascending=False)
        for frame in (worst, self.risk):
            if frame is not None:
                lines += ["", frame.to_string(float_format="{:.3g}".format, max_rows=20)]
        return "\n".join([*lines, *self.notes])

    def __repr__(self) -> str:
        return f"<Backtest: {self.headline}>"


class Stage(NamedTuple):
    """How far a backtest has come. A fit may stop by itself before its `total` of steps."""

    work: Literal["fit", "forecasts"]
    done: int
    total: int


@spelled_out
def backtest(
    data: Any,
    horizon: int = 24,
    seed: int = 0,
    *,
    origins: Any = None,
    joint: bool | None = None,
    weights: Any = None,
    model: Model | PathLike | None = None,
    n: int | None = None,
    steps: int | None = None,
    kinds: Mapping[str, str] | None = None,
    device: Device = "auto",
    progress: bool = True,
    **reading: Unpack[ReadKeywords],
) -> Backtest:
    """Fit a model on the earlier rows of `data`, and score its futures of the later ones.

    The model is fitted once, on the rows up to the first origin. Each forecast sees only the rows
    up to its own origin, and is scored beside a seasonal naive forecast.

    Parameters
    ----------
    data : str, Path, DataFrame or array
        The series, as for `lab.fit`.
    horizon : int
        The steps in each forecast.
    seed : int
        Fixes the fit and the forecasts.
    origins : int or list of times, optional
        The last known time of each forecast, or how many to spread over the last quarter of the
        data, or over more if they need it. By default, as many as do not overlap, from 10 up to
        100, or up to 1,000 with `weights`.
    weights : "equal", dict or sequence, optional
        Makes a portfolio of the prices, whose value at risk is tested. They are shares of its
        value, by name or in order. Several series are then modelled jointly.
    model : Model, str or Path, optional
        A model, or its file, in place of the fit. Origins then follow the last time that it has
        seen.
    n : int, optional
        The paths in each forecast, at least 20. By default 200, or 1,000 with `weights`.
    joint, steps, kinds, device, progress, **reading
        As for `lab.fit`.

    Returns
    -------
    Backtest
        The `verdict`, with the `scores` and every forecast.

    Examples
    --------
    >>> data = pd.DataFrame({"load": np.random.default_rng(0).normal(size=200)})
    >>> result = lab.backtest(data, horizon=3, origins=5, n=20, steps=2, progress=False)
    >>> list(result.scores("step").index), len(result.to_frame())
    ([1, 2, 3], 15)
    """
    *_, result = backtest_stages(
        data,
        horizon,
        seed,
        origins=origins,
        joint=joint,
        weights=weights,
        model=model,
        n=n,
        steps=steps,
        kinds=kinds,
        device=device,
        progress=progress,
        **reading,
    )
    assert isinstance(result, Backtest)
    return result


def first_unseen(model: Model, table: Table) -> Any:
    """The first time after the model's training data, or None if the table has no such times."""
    calendar = model.header.space.calendar
    is_alike = table.has_times and calendar.is_dated == (table.times.dtype.kind == "M")
    return calendar.ticks(1).to_numpy()[0] if is_alike and calendar.unit != "row" else None


def backtest_stages(
    data: Any,
    horizon: int,
    seed: int,
    *,
    origins: Any = None,
    joint: bool | None = None,
    weights: Any = None,
    model: Model | PathLike | None = None,
    n: int | None = None,
    steps: int | None = None,
    kinds: Mapping[str, str] | None = None,
    device: Device = "auto",
    progress: bool = False,
    like: Model | None = None,
    **reading: Unpack[ReadKeywords],
) -> Iterator[Stage | Backtest]:
    """`backtest`, a piece at a time. The last item is the result. To stop, stop iterating.

    A fit `like` another model has its settings, and is cut short at the same step if that was.
    """
    horizon, seed = whole(horizon, "horizon"), whole(seed, "seed", 0)
    most, usual = USUAL if weights is None else WITH_WEIGHTS
    n, notes, unseen = whole(usual if n is None else n, "n", 20), [], None
    fit: dict[str, Any] = {"seed": seed, "steps": steps}
    if like:
        fit = {"seed": like.header.seed, "recipe": like.header.recipe}
        joint, kinds = like.joint, like.header.kinds
    if model is None:
        table = read_table(data, ReadOptions(**reading))
    else:
        model = model if isinstance(model, Model) else load(model, device, resumable=False)
        if steps is not None or kinds or joint not in (None, model.joint):
            raise InputError("`joint`, `steps` and `kinds` are for a fit, and a `model` is given.")
        table, joint, space = model.read(data, reading), model.joint, model.header.space
        table = read_table(table, ReadOptions(columns=[*space.channels, *table.labels]))
        if (unseen := first_unseen(model, table)) is None:
            notes.append("Without shared times, nothing shows that the rows are new to the model.")
    times = choose_origins(table, horizon, origins, most, unseen)
    table, past = _with_a_past(table, times[0], notes)
    analysis = Analysis(past, kinds)
    prices = [c.name for c in analysis.levels if c.log and (c.is_price or weights is not None)]
    try:
        portfolio = None if weights is None else Portfolio.of(table, prices, weights)
    except InputError as error:  # the asset may be one that was left out
        raise InputError(" ".join([str(error), *notes])) from None
    if portfolio and np.count_nonzero(portfolio.weights.any(axis=1)) > 1:
        if joint is False:
            raise InputError("A portfolio of several series needs a `joint` model.")
        joint = True
    rolling = Rolling(table, past, times, horizon, has_prices=bool(prices or portfolio))
    if rolling.cases.empty:
        raise InputError(
            f"No series with {FEWEST_ROWS} rows up to the first origin has a row at any origin. "
            "A backtest needs series that run on from the past into the later times."
        )
    if model is None:
        training = Training(past, kinds=kinds, joint=joint, device=device, **fit)
        if progress:
            training.print_description()
        for snapshot in training.with_progress_bar(quiet=not progress):
            yield Stage("fit", snapshot.step, snapshot.steps)
            if like and snapshot.step >= like.header.step and not like.objective.finished():
                break
        model = training.model()

    forecasts, drawn_tails = yield from _forecasts(rolling, model, n, seed, portfolio, progress)
    cells, seasons = _cells(rolling, forecasts, analysis, prices)
    risk = losses = None
    if portfolio:
        notes.append(portfolio.description)
        cases = rolling.cases.to_numpy()
        ends = rolling.values(cases, np.array([horizon]))[None, :, 0]
        if (happened := portfolio.losses(rolling, cases, ends)[0]).empty:
            raise InputError("No forecast has a price for every asset at both of its ends.")
        if not (filtered := portfolio.filtered_losses(rolling, seed)):
            notes.append(f"The rows before the first origin are too few for {FILTERED}.")
        losses = risk_frame(happened, {MODEL: drawn_tails, FILTERED: filtered})
        risk = risk_scores(losses[losses.origin.isin(rolling.periods.drop_duplicates().index)])
        losses["origin"] = table.stamps[rolling.cases.groupby(level=0).first()[losses.origin]]
    yield Backtest(*judge(cells, risk), risk, losses, model, cells, rolling, seasons, notes)


def _with_a_past(table: Table, origin: Any, notes: list[str]) -> tuple[Table, Table]:
    """The series that have enough rows up to the first `origin`, and just those rows of them."""
    known = np.bincount(table.stack.series, table.times <= origin).astype(int)
    is_old = known >= min(FEWEST_ROWS, known.max())
    if late := [one.name for one, old in zip(table.series, is_old, strict=True) if not old]:
        notes.append(f"Left out, with too few rows before the first origin: {some(late)}.")
    table = replace(table, series=tuple(compress(table.series, is_old)))
    return table, replace(table, series=tuple(map(Series.head, table.series, known[is_old])))


def _forecasts(
    rolling: Rolling, model: Model, n: int, seed: int, portfolio: Portfolio | None, progress: bool
) -> Generator[Stage, None, tuple[np.ndarray, dict[Any, np.ndarray]]]:
    """(cases, horizon, channels, LEVELS + 1): the model's quantiles, then the quantile of what
    happened, with ties broken at random. Also the portfolio's `tails` by origin."""
    places, steps = pd.Index(rolling.cases), np.arange(1, rolling.horizon + 1)
    found = np.empty((len(places), len(steps), len(rolling.table.channels), len(LEVELS) + 1))
    rng, done = np.random.default_rng([seed, 1]), 0
    by_origin: dict[Any, np.ndarray] = {}
    with progress_bar(len(places), quiet=not progress) as show:
        yield Stage("forecasts", done, len(places))
        for cases, paths in rolling.draws(model, n, seed):
            if portfolio:
                losses = portfolio.losses(rolling, cases, paths[:, :, -1])
                by_origin |= zip(losses.index, map(tails, losses.to_numpy()), strict=True)
            at, actual = places.get_indexer(cases), rolling.values(cases, steps)
            ties = rng.random(actual.shape) * (1 + (paths == actual).sum(axis=0))
            found[at, ..., -1] = ((paths < actual).sum(axis=0) + ties) / (n + 1)
            quantiles = np.quantile(np.sort(paths, axis=0), LEVELS, axis=0, method="weibull")
            found[at, ..., :-1] = np.moveaxis(quantiles, 0, -1)
            show(done := done + len(cases), len(places))
            yield Stage("forecasts", done, len(places))
    return found, by_origin


def _cells(
    rolling: Rolling, forecasts: np.ndarray, analysis: Analysis, prices: list[str]
) -> tuple[pd.DataFrame, dict[str, int]]:
    """The `scored` cells that have a real value, and the season that naive took in each channel."""
    table, cases, steps = rolling.table, rolling.cases.to_numpy(), np.arange(1, rolling.horizon + 1)
    rows, actual = rolling.rows(cases, steps), rolling.values(cases, steps)
    names, stamps = np.array([one.name for one in table.series]), table.stamps
    fixed = {part.channel for part in analysis.parts if part.kind in ("dated", "fixed")}
    frames, seasons = [], {}
    for at in sorted(set(range(len(table.channels))) - fixed or fixed):
        channel = table.channels[at]
        bars = (part.channels for part in analysis.parts if table.channels[part.channel] in prices)
        seasons[channel], naive = seasonal_naive(rolling, at, any(at in own for own in bars))
        case, step = np.isfinite(actual[..., at] + naive[..., 0]).nonzero()
        happened, own, naive = actual[case, step, at], forecasts[case, step, at], naive[case, step]
        columns = {
            "origin": stamps[cases[case]],
            "series": names[table.stack.series[cases[case]]],
            "step": steps[step],
            "time": stamps[rows[case, step]],
            "channel": channel,
            "actual": happened,
            **{name: own[:, place] for name, place in SHOWN.items()},
            "quantile": own[:, -1],
            "loss": quantile_loss(own[:, :-1], happened),
            "naive": naive[:, SHOWN["q50"]],
            "naive_loss": quantile_loss(naive, happened),
            "period": rolling.periods[table.times[cases[case]]].to_numpy(),
        }
        frames.append(pd.DataFrame(columns))
    cells = pd.concat(frames).sort_values(["origin", "step"], kind="stable", ignore_index=True)
    if cells.empty:
        raise InputError("Nothing can be scored: every cell after the origins is empty.")
    parts = [key for key in ("series", "channel") if cells[key].nunique() > 1] or ["channel"]
    cells["name"] = cells.series + " " + cells.channel if len(parts) == 2 else cells[parts[0]]
    return scored(cells), seasons


def quantile_loss(quantiles: np.ndarray, actual: np.ndarray) -> np.ndarray:
    """Twice the pinball loss, averaged over the (..., LEVELS) quantiles. It is near the CRPS."""
    errors = actual[..., None] - quantiles
    return 2 * np.mean(errors * (LEVELS - (errors < 0)), axis=-1)
