"""The law of the generator's state, from which a path without a history begins."""

import warnings

import numpy as np
import scipy
import torch
from torch import Tensor, nn

from lab.causal.autoregression import LAGS, MEANS, SIZES, State
from lab.draws import Draws
from lab.tables.space.support import MIN_HOLDERS

CLUSTERS, RANK = 32, 64
_ROWS_PER_CLUSTER, _ROWS_PER_AXIS = 150, 20  # so that nothing stored describes a single row
_MOST_ROWS = 1500  # for the axes
_POPULATION = 20  # with so many series, no cluster may belong to just a few
_GLITCH = 10  # standard deviations
_SLOTS = (MEANS + LAGS, SIZES, 1)  # memory, log sizes, and the rate of repeats


class Starts(nn.Module):
    """A mixture of Gaussians: a state is centres[k] + radii[k] * axes @ noise.

    The clusters are regimes, such as calm and stormy markets. Being a linear mix of real states,
    a drawn state keeps the ties between a channel's lags and its running means.
    """

    weights: Tensor
    centres: Tensor
    radii: Tensor
    axes: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("weights", torch.eye(CLUSTERS)[0].clone())
        self.register_buffer("centres", torch.zeros(sum(_SLOTS) * channels, CLUSTERS))
        self.register_buffer("radii", torch.ones(CLUSTERS))
        self.register_buffer("axes", torch.zeros(sum(_SLOTS) * channels, RANK))

    def fit(self, state: State, series: np.ndarray, rng: np.random.Generator) -> None:
        """From real states, and the series that each belongs to."""
        stacked = torch.cat([state.memory, (state.sizes + 0.05).log(), state.repeats[1:]])
        spread = stacked.std(-1, keepdim=True, correction=0).clamp(min=0.05)
        scores = (stacked - stacked.mean(-1, keepdim=True)) / spread
        usual = scores[:-1].abs().flatten(0, 1).amax(0) < _GLITCH
        usual |= usual.float().mean() < 0.9
        stacked, scores = stacked[..., usual].flatten(0, 1), scores[..., usual]
        slow = torch.cat([scores[:MEANS], scores[MEANS + LAGS :]]).flatten(0, 1)
        cluster = torch.from_numpy(_clusters(slow.T.double().numpy(), series[usual.numpy()], rng))

        members = (cluster[:, None] == torch.arange(CLUSTERS)).float()
        counts = members.sum(0).clamp(min=1)
        self.weights.copy_(members.mean(0))
        self.centres.copy_(stacked @ members / counts)
        deviations = (stacked - self.centres[:, cluster]) / spread.flatten(0, 1)
        radii = (deviations.square().mean(0) @ members / counts).sqrt()
        self.radii.copy_(radii.clamp(min=1e-6))
        some = rng.permutation(len(cluster))[:_MOST_ROWS]
        deviations = (deviations / self.radii[cluster])[:, some] / len(some) ** 0.5
        axes, sizes, _ = torch.linalg.svd(deviations, full_matrices=False)
        rank = min(RANK, len(some) // _ROWS_PER_AXIS, len(sizes))
        self.axes[:, :rank] = (axes * sizes)[:, :rank] * spread.flatten(0, 1)

    def regimes(self, count: int, draws: Draws) -> Tensor:
        return torch.multinomial(self.weights, count, replacement=True, generator=draws.generator)

    def draw(self, blank: State, regimes: Tensor, draws: Draws) -> State:
        """A state in each of these clusters. Its `last` is the anomaly, without the profile."""
        noise = self.axes @ draws.normal(RANK, len(regimes)) * self.radii[regimes]
        drawn = (self.centres[:, regimes] + noise).unflatten(0, (sum(_SLOTS), -1))
        memory, log_sizes, repeats = drawn.split(_SLOTS)
        return blank._replace(
            memory=memory,
            sizes=(log_sizes.exp() - 0.05).clamp(min=0),
            repeats=torch.cat([blank.repeats[:1], repeats.clamp(0, 1)]),
            last=memory[MEANS],
            age=blank.age + 1000,
        )


def _clusters(points: np.ndarray, series: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The cluster of each point. One that is too small, or too few series', joins its nearest."""
    count = int(np.clip(len(points) // (2 * _ROWS_PER_CLUSTER), 1, CLUSTERS))
    seeds = points[rng.permutation(len(points))[:count]]
    with warnings.catch_warnings(action="ignore"):  # about an empty cluster
        centres, cluster = scipy.cluster.vq.kmeans2(points, seeds)
    least_series = MIN_HOLDERS if len(np.unique(series)) >= _POPULATION else 1
    is_kept = [
        np.sum(cluster == k) >= _ROWS_PER_CLUSTER / 3
        and len(np.unique(series[cluster == k])) >= least_series
        for k in range(count)
    ]
    if not any(is_kept):
        return np.zeros_like(series)
    return scipy.cluster.vq.vq(points, centres[is_kept])[0].astype(np.int64)
