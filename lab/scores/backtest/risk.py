"""A portfolio's value at risk and expected shortfall, and the tests of their exceptions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy

from lab.checks import known_names
from lab.errors import InputError, some
from lab.scores.backtest.rolling import Rolling
from lab.scores.baselines import Garch
from lab.tables.space.attributes import as_number
from lab.tables.table import Table

LEVELS = (0.95, 0.975, 0.99)
MODEL, FILTERED = "model", "filtered historical simulation"
FILTERED_PATHS = 10_000


@dataclass(frozen=True)
class Portfolio:
    """It buys at each origin and holds. `weights` is (series, channels), in shares of its value."""

    weights: np.ndarray
    description: str

    @classmethod
    def of(cls, table: Table, prices: list[str], weights: Any) -> Self:
        """The assets are the table's series, or its channels if it has only one series."""
        names, series = list(table.channels), [one.name for one in table.series]
        places = {name: (0, names.index(name)) for name in names}
        if len(series) > 1:
            if len(prices := names if len(names) == 1 else prices) != 1:
                raise InputError(
                    f"`weights` needs one price in each series, but the channels are "
                    f"{some(names)}. Choose it with `columns`."
                )
            places = {name: (at, names.index(prices[0])) for at, name in enumerate(series)}
        if isinstance(weights, str) and weights == "equal":
            held = prices if len(series) == 1 and prices else list(places)
            weights = dict.fromkeys(held, 1 / len(held))
        elif not isinstance(weights, Mapping | pd.Series):
            if np.shape(weights) != (len(places),):
                raise InputError(
                    f"`weights` must be 'equal', a mapping from names to shares, or "
                    f"a share for each of {some(places)}."
                )
            weights = dict(zip(places, weights, strict=True))
        known_names(map(str, weights.keys()), places, f"an asset; those are {some(places, 20)}")
        shares = np.zeros((len(series), len(names)))
        for name, share in weights.items():
            at, channel = places[str(name)]
            shares[at, channel] = as_number(share, f"The weight of {name!r}")
            if shares[at, channel] and (table.series[at].values[:, channel] <= 0).any():
                raise InputError(f"`weights` needs prices, but {name!r} is not always positive.")
        if not shares.any():
            raise InputError("`weights` holds nothing: every share is 0.")
        held = [f"{name} {float(share):.1%}" for name, share in weights.items()]
        price = f", at their {prices[0]}" if len(series) > 1 else ""
        return cls(shares, f"The portfolio holds {some(held, 20)}{price}.")

    def losses(self, rolling: Rolling, cases: np.ndarray, ends: np.ndarray) -> pd.DataFrame:
        """A row for each origin: the share of value lost if its cases end at (k, cases, channels)
        `ends`. An origin is left out unless every asset has a price at it."""
        table = rolling.table
        weights = self.weights[table.stack.series[cases]]
        case, channel = weights.nonzero()
        growth = ends[:, case, channel] / table.stack.values[cases[case], channel]
        parts = pd.DataFrame(((1 - growth) * weights[case, channel]).T, table.times[cases[case]])
        return parts.groupby(level=0).sum(min_count=np.count_nonzero(self.weights)).dropna()

    def filtered_losses(self, rolling: Rolling, seed: int) -> dict[Any, np.ndarray]:
        """`tails` by filtered historical simulation, from a GJR-GARCH of the portfolio's own
        returns before the first origin. It is empty if those are too few."""
        rows = np.arange(rolling.table.rows)
        losses = self.losses(rolling, rows, rolling.values(rows, np.ones(1, int))[None, :, 0])[0]
        returns, count = -losses.to_numpy(), losses.index.searchsorted(rolling.origins[0])
        if not (garch := Garch.fit(returns[:count], np.zeros(count, int))):
            return {}
        unit, variances = np.sqrt(np.mean(returns[:count] ** 2)), [garch.variances[0]]
        for move in returns / unit:
            variances.append(garch.next_variance(variances[-1], move))
        shape = FILTERED_PATHS, rolling.horizon
        days, found = np.random.default_rng(seed).integers(count, size=shape), {}
        for origin in rolling.origins:
            scales = garch.scales(days, variances[losses.index.searchsorted(origin)])
            found[origin] = tails(1 - (1 + returns[days] * scales).prod(axis=1))
        return found


def tails(losses: np.ndarray) -> np.ndarray:
    """(LEVELS, 2): the loss that a new draw exceeds so seldom, and the mean loss beyond it."""
    at_risk = np.quantile(losses, LEVELS, method="weibull")
    return np.array([(least, losses[losses >= least].mean()) for least in at_risk])


def risk_frame(happened: pd.Series, methods: Mapping[str, Mapping[Any, Any]]) -> pd.DataFrame:
    """A row for each method, level and origin, from each method's `tails` by origin."""
    rows = [
        (method, level, origin, loss, *found[origin][at])
        for method, found in methods.items()
        for at, level in enumerate(LEVELS if found else ())
        for origin, loss in happened.items()
    ]
    return pd.DataFrame(rows, columns=["method", "level", "origin", "loss", "var", "es"])


def risk_scores(forecasts: pd.DataFrame) -> pd.DataFrame:
    """A row for each level and method, from a `risk_frame` whose periods do not overlap."""
    rows = {}
    for (level, method), own in forecasts.groupby(["level", "method"], sort=False):
        margin = own["loss"] - own["var"]
        exceeded = (margin > 0).to_numpy()
        rows[level, method] = {
            "var": own["var"].mean(),
            "es": own["es"].mean(),
            "forecasts": len(own),
            "expected": (1 - level) * len(own),
            "exceptions": exceeded.sum(),
            "kupiec_p": kupiec(exceeded, 1 - level),
            "christoffersen_p": christoffersen(exceeded),
            "loss_over_es": own["loss"][exceeded].mean() / own["es"][exceeded].mean(),
            "quantile_loss": (margin * (exceeded - 1 + level)).mean(),
        }
    frame = pd.DataFrame.from_dict(rows, "index").rename_axis(["level", "method"])
    return frame.sort_index(ascending=[True, False])


def kupiec(exceeded: np.ndarray, rate: float) -> float:
    """The p-value of the likelihood ratio test that this share of the flags is true."""
    counts = np.bincount(exceeded, minlength=2)
    return _likelihood_ratio(counts, len(exceeded) * np.array([1 - rate, rate]))


def christoffersen(exceeded: np.ndarray) -> float:
    """The same for independence: a flag is as likely after a true one as after a false one."""
    pairs = np.bincount(2 * exceeded[:-1] + exceeded[1:], minlength=4).reshape(2, 2)
    return _likelihood_ratio(pairs, np.outer(pairs.sum(1), pairs.sum(0)) / max(pairs.sum(), 1))


def _likelihood_ratio(counts: np.ndarray, expected: np.ndarray) -> float:
    return float(scipy.stats.chi2.sf(2 * scipy.special.rel_entr(counts, expected).sum(), 1))
