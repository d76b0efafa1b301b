"""How the other channels and series answer a scenario: a sketch of each, and its clearest move."""

from typing import Any

import numpy as np
import scipy

from lab.dashboard.futures.forecast import Fan, written
from lab.dashboard.futures.paths import model_columns
from lab.tables.space.rounding import significant

MOST_SKETCHES, MOST_POINTS = 24, 120
FALSE_ALARMS = 0.01  # the chance that a sketch tells of a move where there is none
_LEVELS = (0.05, 0.5, 0.95)


def sketches(fan: Fan) -> list[dict[str, Any]]:
    """One for each column of the series on show, then for that column of each other series.

    If they are too many, those that moved most are kept.
    """
    pairs = [(fan.name, column) for column in model_columns(fan.model)]
    pairs += [(name, fan.column) for name in fan.plain.names if name != fan.name]
    if fan.futures is None or len(pairs) == 1:
        return []
    moves = {pair: _Move(fan, *pair) for pair in pairs}
    ranked = sorted(pairs, key=lambda pair: (pair != (fan.name, fan.column), -moves[pair].size))
    return [moves[pair].sketch() for pair in pairs if pair in ranked[:MOST_SKETCHES]]


class _Move:
    """Where a column's mean, or a level's share, differs most clearly from the plain futures'.

    `size` is that difference in standard errors, as in Welch's test.
    """

    def __init__(self, fan: Fan, series: str, column: str) -> None:
        assert fan.futures
        self.fan, self.series, self.column = fan, series, column
        paths = np.stack([own.paths(series, column) for own in (fan.plain, fan.futures)])
        self.paths, self.levels = paths, fan.plain.levels.get(column, ())
        # The means are (plain or not, T, levels), with one level for a channel.
        if self.levels:
            shares = [(paths == code).mean(1) for code in range(len(self.levels))]
            self.means = np.stack(shares, axis=-1)
            variances = self.means * (1 - self.means)
        else:
            self.means, variances = paths.mean(1)[..., None], paths.var(1)[..., None]
        shifts, degrees = self.means[1] - self.means[0], paths.shape[1] - 1
        errors = np.sqrt(variances.sum(0) / max(degrees, 1))
        sizes = np.abs(shifts) / errors.clip(np.finfo(np.float32).tiny)
        self.size = sizes.max()
        self.is_clear = self.size > scipy.stats.t.isf(FALSE_ALARMS / 2 / sizes.size, degrees)
        self.step, self.level = np.unravel_index(sizes.argmax(), sizes.shape)
        if not self.is_clear:
            self.level = self.means[0].sum(0).argmax()

    def sketch(self) -> dict[str, Any]:
        """The plain and the new curves, each as a band's foot, a middle and a top, from 0 to 1."""
        fan, title = self.fan, self.column
        if self.levels:
            title = f"{title} = {self.levels[self.level]}"
            shares = self.means[..., self.level]
            curves = np.stack([0 * shares, shares, shares], axis=1)
        else:
            curves = np.quantile(self.paths, _LEVELS, axis=1).swapaxes(0, 1)
        heights = (curves - curves.min()) / (np.ptp(curves) or 1)
        steps = np.linspace(0, curves.shape[2] - 1, np.clip(curves.shape[2], 2, MOST_POINTS))
        plain, given = heights[..., steps.round().astype(int)].round(3).tolist()
        return {
            "series": self.series,
            "column": self.column,
            "title": f"{self.series} · {title}" if self.series != fan.name else title,
            "chosen": (self.series, self.column) == (fan.name, fan.column),
            "pinned": any(cell[::2] == (self.series, self.column) for cell in fan.known),
            "plain": plain if fan.has_scenario else None,
            "given": given,
            "move": self._in_words() if fan.has_scenario else "",
        }

    def _in_words(self) -> str:
        if not self.is_clear:
            return "No clear move"
        means = self.means[:, self.step, self.level]
        numbers = [f"{significant(mean, 3, np.ptp(means) / 10):,.10g}" for mean in means]
        before, after = [f"{mean:.0%}" for mean in means] if self.levels else numbers
        time = written(self.fan.local(self.fan.plain.stamps(self.series)), int(self.step))
        return f"{before} → {after}\n{time}"
