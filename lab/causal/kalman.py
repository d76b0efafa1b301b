"""Structural time-series models (Harvey, 1989), and the gains of their Kalman filters.

    u = level + rest + season           level' = level + slope + noise
    rest' = persistence * rest + noise  slope' = damping * slope + noise

The season has one state for each phase. They turn by one place a step, and sum to zero. A state is
(level, slope, rest, season now, season next, ...), along the first axis. Variances are shares of
one unknown scale, so the gains do not depend on the data, and serve every series.
"""

from functools import lru_cache
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

SEASON = 3  # the place in a state where the season begins
_DIFFUSE = 1e6


class Structure(NamedTuple):
    """The variances of one model's noises and first states. The rest has what the level leaves."""

    level: float
    persistence: float
    slope: float
    first_slope: float
    damping: float
    season: float
    first_season: float


def structures(period: int) -> list[Structure]:
    """Models from a fixed level to a random walk, with every kind of slope and season."""
    first = 0.03 if period > 1 else 0.3
    levels = [*product((0.001, 0.03, 0.15, 0.5), (0, 0.7)), (0.999, 0), (0.001, 0.95), (0.03, 0.95)]
    slopes = [(0, 0, 0), (0, first, 1), (0, first, 0.97), (0.03, first, 0.85)]
    # The last season begins near the table's own, and drifts away from it.
    seasons = [(0, 0), (0, 3), (0.02, 3), (0.15, 20), (0.2, 0.6)] if period > 1 else [(0, 0)]
    # In a smooth series the slope moves as much as the level does.
    smooth = [(0.999, 0, slope, 3, damping) for slope, damping in ((0.3, 0.97), (2, 0.87))]
    trends = [level + slope for level, slope in product(levels, slopes)] + smooth
    return [Structure._make(trend + season) for trend, season in product(trends, seasons)]


def observed(states: Tensor) -> Tensor:
    """The value that (states, ...) foretell."""
    return states[0] + states[2] + states[SEASON]


def moved_on(states: Tensor, damping: Tensor, persistence: Tensor) -> Tensor:
    """(states, ...) one step later, without noise."""
    trend = trend_on(states[:SEASON], damping, persistence)
    return torch.cat([trend, states[SEASON + 1 :], states[SEASON, None]])


def trend_on(trend: Tensor, damping: Tensor, persistence: Tensor) -> Tensor:
    """The same for the level, the slope and the rest alone."""
    level, slope, rest = trend
    return torch.stack([level + slope, damping * slope, persistence * rest])


@lru_cache(maxsize=4)
def gains(models: tuple[Structure, ...], period: int, steps: int) -> tuple[Tensor, Tensor]:
    """The Riccati recursion, for the first rows of a series.

    Returns the (states, models, steps) gains, and the (models, steps) standard deviations of the
    errors that they act on.
    """
    level, persistence, slope, first_slope, damping, season, first_season = (
        torch.tensor(models, dtype=torch.float64).reshape(-1, len(Structure._fields)).T
    )
    # The season changes as smoothly as the rest does, and in proportion to it.
    apart = (torch.arange(period) - torch.arange(period)[:, None]).abs()[..., None]
    alike = persistence ** apart.minimum(period - apart) / (1 - persistence**2)
    centred = alike - alike.mean(0)

    def covariance(*variances: Tensor) -> Tensor:
        matrix = level.new_zeros(SEASON + period, SEASON + period, len(models))
        matrix[range(SEASON), range(SEASON)] = torch.stack(variances[:SEASON])
        matrix[SEASON:, SEASON:] = centred * variances[SEASON]
        return matrix

    noise = covariance(level, slope, 1 - level, 2 * season / period)
    rest = (1 - level) / (1 - persistence**2)
    state, found = covariance(level * 0 + _DIFFUSE, first_slope, rest, first_season), []
    for _ in range(steps):
        with_value = observed(state)
        variance = observed(with_value)
        gain = with_value / variance
        found.append(torch.cat([gain, variance.sqrt()[None]]))
        state = moved_on(state.addcmul_(gain[:, None], with_value, value=-1), damping, persistence)
        state = moved_on(state.transpose(0, 1), damping, persistence).add_(noise)
    table = torch.stack(found, dim=-1).float()
    return table[:-1], table[-1]
