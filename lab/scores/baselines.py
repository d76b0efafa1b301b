"""Generators that need no training. A model that cannot beat them has not earned its own."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy

from lab.scores.view import View
from lab.tables.table import Table
from lab.tables.windows import Windows

BOOTSTRAP, GARCH = "block bootstrap", "GARCH"
_FEWEST_RETURNS = 250  # for a GARCH fit


def resampled_rows(windows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` windows of rows drawn at random from (B, T, d) `windows`: all but time is right."""
    _, length, width = windows.shape
    return rng.choice(windows.reshape(-1, width), size=(count, length))


def gaussian_copula(windows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`count` windows with the marginals of (B, T, d) `windows` at each step, joined by one
    Gaussian copula over all T d values."""
    cells = windows.reshape(len(windows), -1).T
    size = cells.shape[1]
    levels = (np.arange(size) + 0.5) / size
    ranks = np.lexsort((rng.random(cells.shape), cells)).argsort()
    scores = scipy.special.ndtri(levels)[ranks]
    scores /= np.maximum(np.linalg.norm(scores, axis=1, keepdims=True), 1e-12)
    # With scores' = QR, the rows of R' noise have the scores' correlation, even if it is singular.
    root = np.asarray(np.linalg.qr(scores.T, mode="r"))
    drawn = scipy.special.ndtr(root.T @ rng.standard_normal((len(root), count)))
    values = [np.interp(u, levels, cell) for u, cell in zip(drawn, np.sort(cells), strict=True)]
    return np.transpose(values).reshape(count, *windows.shape[1:])


SIMPLE_BASELINES = {"resampled rows": resampled_rows, "Gaussian copula": gaussian_copula}


def block_rows(
    starts: np.ndarray,
    series: np.ndarray,
    shape: tuple[int, int],
    block: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """(paths, steps) row numbers by Politis and Romano's stationary bootstrap.

    A path keeps to one of the rows' `series`. After `block` steps on average it jumps to another of
    the `starts`, as many steps on from it as the path has gone, so that hours and seasons run on.
    """
    own, steps = series[starts], np.arange(shape[1])
    chosen = rng.choice(own, (shape[0], 1))
    drawn = starts[rng.integers(own.searchsorted(chosen), own.searchsorted(chosen, "right"), shape)]
    last_jump = np.maximum.accumulate(steps * (rng.random(shape) < 1 / block), axis=1)
    first, end = series.searchsorted(chosen), series.searchsorted(chosen, "right")
    return first + (np.take_along_axis(drawn, last_jump, axis=1) + steps - first) % (end - first)


@dataclass(frozen=True)
class Garch:
    """GJR-GARCH(1, 1): v' = omega + (alpha + gamma [r < 0]) r^2 + beta v.

    All series share the parameters, each in units of its own root mean square return.
    """

    parameters: np.ndarray
    returns: np.ndarray
    variances: np.ndarray

    @classmethod
    def fit(cls, returns: np.ndarray, series: np.ndarray) -> Self | None:
        """The quasi-likelihood fit, or None if the returns are too few."""
        from arch import arch_model

        if np.count_nonzero(returns) < _FEWEST_RETURNS:
            return None
        squares = pd.Series(returns**2).groupby(series).transform("mean").to_numpy()
        returns = returns / np.sqrt(squares + 1e-300)
        model = arch_model(returns, mean="zero", o=1, rescale=False)
        fitted = model.fit(disp="off", show_warning=False)
        return cls(fitted.params.to_numpy(), returns, np.square(fitted.conditional_volatility))

    def next_variance(self, variance: Any, move: Any) -> Any:
        omega, alpha, gamma, beta = self.parameters
        return omega + (alpha + gamma * (move < 0)) * move**2 + beta * variance

    def scales(self, rows: np.ndarray, first: float | None = None) -> np.ndarray:
        """Filtered historical simulation: the factors that take the returns at (paths, steps)
        `rows` from the volatility of their own day to that of the path, which may be given its
        `first` variance."""
        scales, variance = np.empty(rows.shape), first or self.variances[rows[:, 0]]
        for step, drawn in enumerate(rows.T):
            scales[:, step] = np.sqrt(variance / self.variances[drawn])
            variance = self.next_variance(variance, self.returns[drawn] * scales[:, step])
        return scales


def hard_baselines(
    view: View,
    table: Table,
    windows: Windows,
    prices: Collection[str],
    count: int,
    rng: np.random.Generator,
) -> dict[str, np.ndarray]:
    """`count` viewed windows from a block bootstrap of `windows`, and from GARCH if there are
    `prices`. The mean block is a window, or Politis and White's choice if that is longer."""
    from arch.bootstrap import optimal_block_length

    spent, walks = int(bool(view.where("return"))), view.where("walk")
    viewed = np.pad(view(windows.rows[None])[0], ((spent, 0), (0, 0)))
    # Only these rows hold a return from their own series' last row.
    usable = np.isfinite(windows.rows).all(axis=1)
    usable &= table.stack.follows & np.roll(usable, 1)
    series = table.stack.series * (not table.short)

    def draw(block: float) -> np.ndarray:
        return block_rows(windows.starts, series, (count, windows.length), block, rng)[:, spent:]

    def spliced(rows: np.ndarray) -> np.ndarray:
        made, changes = viewed[rows], viewed[rows[:, 1:]] - viewed[rows[:, 1:] - 1]
        made[:, 1:, walks] = made[:, :1, walks] + changes[..., walks].cumsum(axis=1)
        return view.centred(made)

    block, levels = float(windows.length), viewed[usable][:5000, view.where("level")]
    if levels.size and len(levels) >= 100 and not table.short:
        block = np.nanmax([block, *optimal_block_length(levels)["stationary"]])
    made = {BOOTSTRAP: spliced(draw(block))}
    if not spent or walks:
        return made

    # Rows are drawn one by one, unless they carry a volume or a level that needs its order.
    rows = draw(block if view.where("level", "volume") else 1)
    filtered, returns = spliced(rows), view.price_returns(viewed[None])[0]
    for name, moves in zip(view.price_names, returns.T, strict=True):
        own = [
            i
            for i in view.where("return", "wick")
            if view.channels[view.columns[i].part.channel] == name
        ]
        if (
            own
            and name in prices
            and (garch := Garch.fit(moves[usable], table.stack.series[usable]))
        ):
            filtered[..., own] *= garch.scales(np.cumsum(usable)[rows] - 1)[..., None]
            made[GARCH] = filtered
    return made
