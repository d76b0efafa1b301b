"""The 99% losses of the ten stocks, beside GARCH, a block bootstrap and what happened.

python -m tests.benchmarks.risk [ten-day] [one-year] [one-day] [--seeds 0 1 2] [--cache FOLDER]
python -m tests.benchmarks.risk one-day --data LONG.csv --held-out-from DATE    (other stocks)

The portfolio buys equal amounts of the stocks at one close, and holds them.
"""

from argparse import Namespace
from collections.abc import Iterator

import numpy as np
import pandas as pd
from arch import arch_model

from lab.gans import Model
from lab.scores.backtest.risk import kupiec
from lab.scores.backtest.rolling import Rolling
from lab.scores.baselines import block_rows
from lab.tables.reading import ReadOptions, read_table
from lab.tables.table import Series, Table
from tests.benchmarks import fits
from tests.benchmarks.fits import by_seed, print_heading, print_row

TAIL = 0.01
DATES = ("2020-03-31", "2017-10-31")  # a storm and a calm
YEAR, BLOCK = 252, 20  # days; the bootstrap's mean block is a trading month
BASELINE_PATHS = 50_000


def tail_loss(returns: np.ndarray) -> np.ndarray:
    """The 99% loss along the last axis, by the quantile that a new draw exceeds 1% of the time."""
    return -np.quantile(returns, TAIL, axis=-1, method="weibull")


def wide(stocks: Table) -> Table:
    """One series, with a channel for each stock's close."""
    close = stocks.channels.index("Close")
    values = np.column_stack([one.values[:, close] for one in stocks.series])
    names = tuple(one.name for one in stocks.series)
    return Table((Series("closes", values, stocks.series[0].times),), names, stocks.time_column)


def closes_of(stocks: Table) -> pd.DataFrame:
    return wide(stocks).frame().set_index(stocks.time_column)


def portfolio_models(stocks: Table, options: Namespace) -> Iterator[tuple[str, Table, list[Model]]]:
    """Both ways to model the stocks together, each with its table and a model for each seed."""
    for name, table in (("joint model of bars", stocks), ("wide table of closes", wide(stocks))):
        joint = table is stocks
        models = [fits.fit(name, table, seed, options, joint=joint).model for seed in options.seeds]
        yield name, table, models


def drawn_closes(model: Model, n: int, days: int, history: Table | None = None) -> np.ndarray:
    """(n, days, stocks) from either kind of model."""
    values = model.sample_array(n, days, model.header.seed, history=history)
    if not model.joint:
        return values
    close = model.header.space.channels.index("Close")
    return values[..., close].reshape(n, -1, days).transpose(0, 2, 1)


def growth_at_large(model: Model, n: int, days: int) -> np.ndarray:
    """(n, stocks): the last close over the first, in paths that have no history."""
    closes = drawn_closes(model, n, days + 1)
    return closes[:, -1] / closes[:, 0]


def garch_futures(daily: pd.Series, days: int) -> np.ndarray:
    """(DATES, paths) returns over `days` from GARCH(1, 1), which resamples its own residuals.

    Every call draws the same days' residuals, so stocks move together as they did.
    """
    parameters, returns = arch_model(100 * daily, dist="t").fit(disp="off").params, []
    for date in DATES:
        garch = arch_model(100 * daily[:date], dist="t").fix(parameters)
        rng = np.random.RandomState(0)
        futures = garch.forecast(
            horizon=days, method="bootstrap", simulations=BASELINE_PATHS, random_state=rng
        )
        returns.append((1 + futures.simulations.values[-1] / 100).prod(axis=1) - 1)
    return np.array(returns)


def bootstrap_growth(closes: pd.DataFrame, block: int) -> np.ndarray:
    """(paths, stocks): the growth in a year by the stationary bootstrap, of whole days."""
    moves, rng = np.diff(np.log(closes.to_numpy()), axis=0), np.random.default_rng(0)
    days = np.arange(len(moves))
    rows = block_rows(days, np.zeros_like(days), (BASELINE_PATHS, YEAR), block, rng)
    return np.exp([own[rows].sum(axis=1) for own in moves.T]).T


def ten_day(stocks: Table, options: Namespace) -> None:
    """Every model is fitted on all the years."""
    closes, draws = closes_of(stocks), 5 * options.draws
    print_heading("10-day 99% loss", *(f"after {date}" for date in DATES), "over all history")
    for name, table, models in portfolio_models(stocks, options):
        losses = []
        for date in DATES:
            history, _ = fits.split_at(table, pd.Timestamp(date) + pd.Timedelta(days=1))
            ends = [drawn_closes(model, draws, 10, history)[:, -1] for model in models]
            losses.append(tail_loss((ends / closes.loc[date].to_numpy()).mean(axis=-1) - 1))
        growth = np.array([growth_at_large(model, draws, 10) for model in models])
        losses.append(tail_loss(growth.mean(axis=-1) - 1))
        print_row(name, *(by_seed(each, ".1%") for each in losses))

    daily = closes.pct_change().dropna()
    for name, held in (("each stock", daily), ("the portfolio", daily.mean(axis=1).to_frame())):
        returns = np.mean([garch_futures(held[column], 10) for column in held], axis=0)
        print_row(f"GARCH of {name}", *(f"{loss:.1%}" for loss in tail_loss(returns)), "")
    print_row("the data", "", "", f"{tail_loss(closes.pct_change(10).dropna().mean(axis=1)):.1%}")


def one_year(stocks: Table, options: Namespace) -> None:
    """The reference is the bootstrap with `BLOCK`. Other blocks show how much that matters.

    The spread is the standard deviation of a stock's log return, averaged over the stocks.
    """
    closes, rng = closes_of(stocks), np.random.default_rng(0)
    bootstraps = {block: bootstrap_growth(closes, block) for block in (BLOCK, 5, 60)}
    reference = tail_loss(bootstraps[BLOCK].mean(axis=-1) - 1)

    def print_losses(name: str, growth: np.ndarray) -> None:
        returns, spreads = growth.mean(axis=-1) - 1, np.log(growth).std(axis=1).mean(axis=-1)
        losses = tail_loss(returns)
        error = tail_loss(rng.choice(returns[0], (200, returns.shape[1]))).std()
        shares = by_seed(losses / reference, ".2f")
        print_row(name, by_seed(losses, ".1%"), shares, f"{error:.1%}", by_seed(spreads))

    print_heading("one year", "99% loss", "over the bootstrap's", "sampling error", "spread")
    for name, _, models in portfolio_models(stocks, options):
        print_losses(name, np.array([growth_at_large(m, 2 * options.draws, YEAR) for m in models]))
    for block, growth in bootstraps.items():
        print_losses(f"bootstrap, mean block of {block} days", growth[None])


def rolled_losses(model: Model, table: Table, training: Table, draws: int) -> np.ndarray:
    """(1 + stocks, days): the 99% loss of each day after `training`. The portfolio comes first."""
    origins, returns = table.series[0].times[len(training.series[0].times) - 1 : -1], []
    rolling = Rolling(table, training, origins.to_numpy(), horizon=1, has_prices=True)
    for cases, paths in rolling.draws(model, draws, model.header.seed):
        growth = paths[:, :, 0] / table.stack.values[cases]
        returns.append(growth.reshape(draws, len(cases) // len(table.series), -1).T - 1)
    each = np.concatenate(returns, axis=1)
    return tail_loss(np.vstack([each.mean(axis=0)[None], each]))


def garch_losses(returns: pd.Series, first: str, *, filtered: bool) -> np.ndarray:
    """The same from GARCH(1, 1) with Student's errors, fitted on the days before `first`.

    If `filtered`, it is GJR-GARCH, and the quantile is that of its training residuals.
    """
    model = arch_model(100 * returns, o=int(filtered), dist="t")
    fitted = model.fit(last_obs=first, disp="off")
    volatility = model.fix(fitted.params).conditional_volatility[first:].to_numpy()
    if filtered:
        quantile = -tail_loss(fitted.std_resid.dropna())
    else:
        quantile = model.distribution.ppf(TAIL, [fitted.params["nu"]])
    return -(fitted.params["mu"] + quantile * volatility) / 100


def print_backtest(name: str, returns: np.ndarray, losses: np.ndarray) -> None:
    """Score the (seeds, series, days) `losses` against the (series, days) `returns`."""
    margins = returns + losses
    exceeded, pinball = margins < 0, margins * (TAIL - (margins < 0))
    p_values = np.apply_along_axis(kupiec, -1, exceeded, TAIL)
    if len(returns) == 1:
        test = "p = " + ", ".join(f"{p:.2f}" for p in p_values[:, 0])
    else:
        test = ", ".join(map(str, (p_values > 0.05).sum(axis=1))) + f" of {len(returns)} pass"
    shares, scores = exceeded.mean(axis=(1, 2)), 1e4 * pinball.mean(axis=(1, 2))
    print_row(name, by_seed(shares, ".2%"), test, by_seed(scores, ".2f"))


def one_day(stocks: Table, options: Namespace) -> None:
    """Every model is fitted once, on the years before those held out."""
    daily, date = closes_of(stocks).pct_change().dropna(), options.held_out_from
    each = read_table(stocks, ReadOptions(columns=["Close"]))
    returns = pd.concat([daily.mean(axis=1), daily], axis=1)
    happened, losses = returns[date:].to_numpy().T, {}
    for name, table in (("joint model of closes", each), ("wide table of closes", wide(stocks))):
        training, _ = fits.split_at(table, date)
        joint = table is each
        made = [fits.fit(f"early {name}", training, s, options, joint=joint) for s in options.seeds]
        losses[name] = np.array([rolled_losses(m, table, training, options.draws) for m, _ in made])
    for name, filtered in (("GARCH, Student's t", False), ("GJR-GARCH, filtered", True)):
        each_one = [garch_losses(own, date, filtered=filtered) for _, own in returns.items()]
        losses[name] = np.array([each_one])
    for title, held in (("the portfolio", slice(1)), ("each stock", slice(1, None))):
        heading = f"one-day 99% loss of {title}, {happened.shape[1]:,} days"
        print_heading(heading, "exceeded", "Kupiec's test at 5%", "pinball loss, basis points")
        for name, own in losses.items():
            print_backtest(name, happened[held], own[:, held])


if __name__ == "__main__":
    parts = {"ten-day": ten_day, "one-year": one_year, "one-day": one_day}
    parser = fits.parser(__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--draws", type=int, default=2000, help="x5 for ten days, x2 for a year")
    parser.add_argument("--data", help="a table of series with a Close, in place of the ten stocks")
    parser.add_argument("--held-out-from", default="2018-01-01", help="the first day of one-day")
    options = parser.parse_args()
    stocks = read_table(options.data) if options.data else fits.load("stocks", options)
    for part in options.parts:
        parts[part](stocks, options)
