"""Figures 1, 4, 5 and 6 of the KKL paper: KKL between samples as they grow."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from numpy.random import Generator
from pydantic import Field, PositiveFloat, PositiveInt

from lab.clouds import kkl
from lab.devices import float64_device, resolve_device
from lab.experiments.kkl import Claim, Curve, Figures, averaged, cross_distance
from lab.experiments.notebook import Fraction, Parameters

Sampler = Callable[[Generator, int], tuple[np.ndarray, np.ndarray]]

ALPHAS = (1e-6, 1e-4, 1e-2, 0.1, 0.5)
DIMENSIONS = (2, 3, 4, 5, 10, 20)
SIZES = (5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000)


class ConcentrationParameters(Parameters):
    """None stands for the paper's setting, or for the profile's size."""

    alpha: Fraction = 0.01  # of Figure 4; the others compare several
    dimension: PositiveInt = 10  # of Figure 1
    bandwidth: PositiveFloat | None = None  # of every figure
    sample_size: int | None = Field(default=None, ge=50)  # the largest
    draws: int | None = Field(default=None, ge=2)
    large_draws: PositiveInt | None = None  # replaces `draws` from 500 points up

    def model_post_init(self, _: object) -> None:
        if self.large_draws and self.sizes[-1] < 500:
            raise ValueError(f"`large_draws` is for 500 points or more, not {self.sizes[-1]}")

    @property
    def sizes(self) -> list[int]:
        largest = self.sample_size or (1000 if self.profile == "paper" else 100)
        return [*(size for size in SIZES if size < largest), largest]

    def draws_at(self, size: int) -> int:
        usual = self.draws or (50 if self.profile == "paper" else 8)
        return self.large_draws if self.large_draws and size >= 500 else usual


def concentration(parameters: ConcentrationParameters) -> Figures:
    """Every curve of the four figures. Within a figure, each α sees the same samples."""
    rng, curve = np.random.default_rng(parameters.seed), partial(_curve, parameters)
    alpha, dimension = parameters.alpha, parameters.dimension
    one = _gaussians(0.4, 0.0, rng.normal(size=(2, dimension, dimension)))
    four = {d: _gaussians(0.0, 1.0, rng.normal(size=(2, d, d))) for d in DIMENSIONS}
    five = _gaussians(2.0, 0.0, np.array([[[1 / 2, 1 / 3], [1 / 4, -2]], [[0.2, -1], [0.5, 0.5]]]))
    return {
        f"Figure 1: Gaussians, d = {dimension}": [curve(f"α = {a:g}", one, a, 10) for a in ALPHAS],
        f"Figure 4: Gaussians, α = {alpha:g}": [curve(f"d = {d}", four[d], alpha) for d in four],
        "Figure 5: Gaussians, d = 2": [curve(f"α = {a:g}", five, a, 2) for a in ALPHAS],
        "Figure 6: Gaussian against exponential, d = 1": [
            curve(f"α = {a:g}", _normal_exponential, a, 2**0.5, most=200) for a in ALPHAS[1:4]
        ],
    }


def concentration_claims(figures: Figures) -> list[Claim]:
    """The paper's claims. They are judged up to 200 points, which every figure reaches."""
    numbered = dict(zip((1, 4, 5, 6), figures.values(), strict=True))
    count = len(numbered[6][0]["x"])
    means = {n: np.array([c["mean"][:count] for c in numbered[n]]) for n in numbered}
    spreads = {n: np.array([c["spread"][:count] for c in numbered[n]]) for n in numbered}
    rise = max(np.diff(means[n], axis=0).max() for n in (1, 5, 6))
    shrinkage = max((spread[:, -1] / spread[:, 0]).max() for spread in spreads.values())
    # How far the mean at 20 points still is from the mean at the last size, as a share of that.
    drift = {n: np.abs(mean[:, 2] / mean[:, -1] - 1) for n, mean in means.items()}
    five, six, four = means[5][1:4, -1], means[6][:, -1], means[4][:, -1]
    return [
        Claim("KKL falls as α grows (largest change)", rise, 0),
        Claim("Every spread shrinks with n (worst ratio)", shrinkage, 1),
        Claim("Figure 1: α = 0.5 settles sooner than 1e-6 (drift)", drift[1][-1], drift[1][0]),
        Claim("Figure 4: KKL is lower at d = 2 than at 20", four[0], four[-1]),
        Claim("Figure 4: it rises at every d (largest fall)", -np.diff(four).min(), 0),
        Claim("Figure 4: d = 20 varies less than d = 2", spreads[4][-1, -1], spreads[4][0, -1]),
        Claim("Figure 5 settles sooner than Figure 1 (drift)", drift[5].mean(), drift[1].mean()),
        Claim("Figure 6 lies below Figure 5 (α = 0.01)", six[1], five[1]),
        Claim("Figure 6 varies less with α than Figure 5", np.ptp(six), np.ptp(five)),
    ]


def _curve(
    parameters: ConcentrationParameters,
    label: str,
    sampler: Sampler,
    alpha: float,
    bandwidth: float | None = None,
    most: float = np.inf,
) -> Curve:
    device = float64_device(resolve_device(parameters.device), "KKL")
    bandwidth = parameters.bandwidth or bandwidth

    def value(size: int, draw: int) -> float:
        x, y = sampler(np.random.default_rng([parameters.seed, size, draw]), size)
        h = bandwidth or cross_distance(x, y) / 2 * (2 * size) ** (-1 / (x.shape[1] + 4))
        return float(kkl(torch.from_numpy(x).to(device), y, alpha, h))

    sizes = [size for size in parameters.sizes if size <= most]
    values = ([value(size, draw) for draw in range(parameters.draws_at(size))] for size in sizes)
    return averaged(label, sizes, values)


def _gaussians(p_mean: float, q_mean: float, roots: np.ndarray) -> Sampler:
    """Two Gaussians with covariances L L', for the two matrices L in `roots`."""

    def sample(rng: Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
        x, y = rng.normal(size=(2, size, roots.shape[1])) @ roots.transpose(0, 2, 1)
        return x + p_mean, y + q_mean

    return sample


def _normal_exponential(rng: Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
    return rng.normal(2, 1, (size, 1)), rng.exponential(1, (size, 1))
