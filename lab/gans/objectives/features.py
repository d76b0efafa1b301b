"""The `features` recipe: EPCFD between paths of learnt features, against a stationary generator.

A small network turns each run of four steps, seen beside its window's mean, into the increments
of the path that EPCFD compares. One backward pass updates every part:

    generator loss       the unbiased EPCFD^2; the generator descends it, and the critic ascends it
    regularisation loss  the features' squared slope, which keeps the critic smooth
    recovery loss        mean (X - G(F(X)))^2, which trains the encoder F alone

The critic's input is blurred with noise, just enough to keep it from winning outright. That stops
it from learning a small data set by heart, and leaves the generator a gradient to follow.
"""

import math
from functools import cached_property

import numpy as np
import scipy
import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import mse_loss, pad, silu

from lab.adam import Adam
from lab.draws import Draws
from lab.gans.objectives.base import (
    COMMON_SETTINGS,
    MAP_SETTINGS,
    ROWS_AT_ONCE,
    Objective,
    Shape,
    Step,
)
from lab.gans.recipe import Recipe
from lab.paths import EPCFD

# The generator
CHUNK = 64  # steps that are filtered by one matrix product
CLOCK_FEATURES, SPARE_OSCILLATORS = 6, 4
TAPS = 4  # the filter's length, and so the steps of noise that precede a path
REACH, KNOTS = 3.0, 13  # the normal scores at which a calibration is pinned
SPAN = 16  # the slow filter's length, in windows
PILOT_ROWS, PILOT_PATHS = 2**17, 512  # samples that those two corrections are fitted to

# The critic
FEATURES = 8
LAGS = 4
INCREMENT = 0.15  # the largest step of a feature's path, in a window of 20
CRITIC_PACE = 6.0  # the critic's learning rate over the generator's
LEAST_BLUR, BLUR_PACE = 0.1, 0.003
FAIR_LOSS = 0.5  # above this the critic is winning outright, and the blur grows
NUDGE = 0.1  # the finite difference that measures the features' slope
SHARE = 8  # the two side losses see one window in so many
WHITENING_WINDOWS = 2048

FEATURE_SETTINGS = COMMON_SETTINGS | MAP_SETTINGS
FEATURE_SETTINGS["regularisation_weight"] = "of the penalty on the slope of the critic's features"


class Critic(nn.Module):
    """(B, T, d) windows to whitened views, one for each run of steps, and those to features.

    Whitening makes a slow channel's small changes as plain to see as its level.
    """

    centre: Tensor
    whitening: Tensor

    def __init__(self, shape: Shape, width: int) -> None:
        super().__init__()
        self.lags = min(LAGS, shape.length)
        inputs = (self.lags + 1) * shape.channels
        self.register_buffer("centre", torch.zeros(inputs))
        self.register_buffer("whitening", torch.eye(inputs))
        self.features = nn.Sequential(
            nn.Linear(inputs, width),
            nn.SiLU(),
            nn.Linear(width, width),
            nn.SiLU(),
            nn.Linear(width, FEATURES),
            nn.Tanh(),
        )

    def views(self, paths: Tensor) -> Tensor:
        runs, means = paths.unfold(1, self.lags, 1).flatten(2), paths.mean(1, keepdim=True)
        stacked = torch.cat([runs, means.expand(-1, runs.shape[1], -1)], dim=2)
        return (stacked - self.centre) @ self.whitening

    def whiten(self, real: Tensor) -> None:
        rows = self.views(real).flatten(0, 1).cpu().double()
        variances, axes = torch.linalg.eigh(rows.T.cov())
        self.centre.copy_(rows.mean(0).float())
        self.whitening.copy_((axes * (variances + 1e-3).rsqrt() @ axes.T).float())


class Stationary(Objective):
    """The stationary generator, and the corrections to its samples. A subclass adds the loss."""

    def __init__(self, recipe: Recipe, shape: Shape) -> None:
        super().__init__(recipe, shape)
        oscillators = shape.channels + SPARE_OSCILLATORS
        clock = shape.length if shape.aligned else None
        self.generator = StationaryGenerator(shape.channels, recipe.width, oscillators, clock)

    def generate(self, n: int, length: int, draws: Draws) -> Tensor:
        raw = self.uncorrected(n, length, draws)
        return self._calibration(raw) if self.recipe.scaling == "auto" else raw

    def sample(self, n: int, length: int, draws: Draws) -> np.ndarray:
        if length <= self.shape.length or self.shape.aligned or not self.shape.changes:
            return super().sample(n, length, draws)
        draw, longer = super().sample, length + SPAN * self.shape.length
        most = max(1, ROWS_AT_ONCE // longer)  # the run-in can be far longer than the path
        parts = (draw(min(most, n - done), longer, draws) for done in range(0, n, most))
        return np.concatenate([self._slow_filter(part) for part in parts])

    def uncorrected(self, n: int, length: int, draws: Draws) -> Tensor:
        return self.generator(self.generator.noise(n, length, draws))

    @cached_property
    def _calibration(self) -> "Calibration":
        """Fitted at the first sample, so only a model that has finished training may sample."""
        length = self.shape.length if self.shape.aligned else 2
        draws = Draws(self.generator.taps.device).seed(0)
        return Calibration(self.uncorrected(max(PILOT_ROWS // length, 1024), length, draws))

    @cached_property
    def _slow_filter(self) -> "SlowFilter":
        draws, window = Draws(self.generator.taps.device).seed(0), self.shape.length
        pilot = super().sample(PILOT_PATHS, SPAN * window, draws)
        return SlowFilter(pilot, list(self.shape.changes), window)


class FeatureGAN(Stationary):
    title = "PCF-GAN on learnt features"
    losses = ("generator", "recovery", "regularisation")
    defaults = Recipe(
        objective="features",
        scaling="auto",
        steps=5_000,
        batch=128,
        width=64,
        n_maps=4,
        order=3,
        regularisation_weight=0.005,
        learning_rate=2e-3,
        betas=(0.0, 0.99),
        decay=0.88,
        average_from=None,
    )
    settings = FEATURE_SETTINGS
    reconstructs = capturable = True
    blur: Tensor

    def __init__(self, recipe: Recipe, shape: Shape) -> None:
        super().__init__(recipe, shape)
        self.encoder = Encoder(shape.channels, recipe.width, self.generator.noise_channels)
        self.critic = Critic(shape, recipe.width)
        self.distance = EPCFD(FEATURES, recipe.n_maps, recipe.order, scale=1, unbiased=True)
        self.register_buffer("blur", torch.tensor(0.5))

    def prepare(self, step: Step) -> None:
        self.critic.whiten(step.real(WHITENING_WINDOWS))

    def optimisers(self) -> dict[str, Adam]:
        critic = self.adam(self.critic.parameters())
        critic.rate *= CRITIC_PACE
        return {
            "generator": self.adam(self.generator.parameters()),
            "encoder": self.adam(self.encoder.parameters()),
            "critic": critic,
            "maps": self.map_adam([self.distance.weight]),
        }

    def train_step(self, step: Step) -> tuple[Tensor, ...]:
        real, draws = step.real(), step.draws
        fake = self.uncorrected(len(real), self.shape.length, draws)
        views = self._blurred_views(torch.cat([real, fake]), draws)
        apart = self.distance.unchecked(*self._feature_paths(views).chunk(2))

        some = views[::SHARE].detach()
        both = torch.stack([some, some + NUDGE * draws.normal(*some.shape)])
        slope = self.critic.features(both).diff(dim=0).square().sum(-1).mean() / NUDGE**2

        frozen = {name: weight.detach() for name, weight in self.generator.named_parameters()}
        rebuilt = functional_call(self.generator, frozen, self.encoder(real[::SHARE]))
        recovery = mse_loss(rebuilt, real[::SHARE])

        total = apart - self.recipe.regularisation_weight * slope + recovery
        step.descend(total, "generator", "encoder", ascend=("critic", "maps"))
        with torch.no_grad():
            self.blur.mul_(1 + BLUR_PACE * (apart - FAIR_LOSS).sign()).clamp_(LEAST_BLUR, 10)
            maps = self.distance.weight  # maps that could grow would undo the limit on the slope
            maps.mul_(0.5 * maps.square().mean((1, 2, 3, 4), keepdim=True).rsqrt())
        return apart, recovery, slope

    def critic_paths(self, windows: Tensor, draws: Draws) -> Tensor:
        return self._feature_paths(self._blurred_views(windows, draws))

    def _blurred_views(self, windows: Tensor, draws: Draws) -> Tensor:
        views = self.critic.views(windows)
        return views + self.blur * draws.normal(*views.shape)

    def _feature_paths(self, views: Tensor) -> Tensor:
        increment = INCREMENT * (20 / self.shape.length) ** 0.75
        return increment * self.critic.features(views).cumsum(1)

    def encode(self, real: Tensor, draws: Draws) -> Tensor:
        return self.encoder(real)

    def decode(self, codes: Tensor) -> Tensor:
        return self.generator(codes)


class Oscillators(nn.Module):
    """s_t = a s_(t-1) + sqrt(1 - |a|^2) e_t, for complex a, so that s has the variance of e."""

    def __init__(self, count: int) -> None:
        super().__init__()
        turning = torch.arange(count) % 3 == 2
        self.log_damping = nn.Parameter(torch.linspace(math.log(0.5), math.log(0.005), count))
        self.frequency = nn.Parameter(turning * torch.linspace(1.0, 0.1, count))

    def forward(self, white: Tensor) -> Tensor:
        """(B, T, 2 count) to the same. The first step of `white` is the first state."""
        damping = self.log_damping.exp()
        rate = torch.complex(-damping, self.frequency)[:, None, None]
        gain = (-torch.expm1(-2 * damping)).sqrt()[:, None, None]
        steps = torch.arange(min(CHUNK, white.shape[1] - 1) + 1, device=white.device)
        lags = steps[:, None] - steps
        response = (
            (rate * lags.clamp(min=0)).exp() * (lags >= 0) * torch.where(steps > 0, gain, 1.0)
        )
        drive = torch.view_as_complex(white.unflatten(2, (-1, 2))).permute(2, 1, 0)
        states = [drive[:, :1]]
        for chunk in drive[:, 1:].split(CHUNK, dim=1):
            size = chunk.shape[1] + 1
            states.append(response[:, 1:size, :size] @ torch.cat([states[-1][:, -1:], chunk], 1))
        return torch.view_as_real(torch.cat(states, dim=1).permute(2, 1, 0)).flatten(2)


class StationaryGenerator(nn.Module):
    """White noise drives damped oscillators with learnt rates, each started in its stationary law.

    A network with a memory of two steps reads both, and a short filter shapes each channel's
    spectrum. Nothing depends on how far a path has come, so step 1,000 has the law of step 1.
    With `clock`, the length of windows that all start together, it also sees the time.
    """

    def __init__(self, channels: int, width: int, oscillators: int, clock: int | None) -> None:
        super().__init__()
        self.clock, self.noise_channels = clock, 4 * oscillators
        self.oscillators = Oscillators(oscillators)
        inputs = self.noise_channels + (CLOCK_FEATURES if clock else 0)
        self.first = nn.Linear(inputs, width)
        self.second = nn.Linear(2 * width, width)
        self.last = nn.Linear(width, 2 * channels)
        self.skip = nn.Linear(inputs, 2 * channels, bias=False)
        self.taps = nn.Parameter(torch.zeros(TAPS - 1, channels))

    def noise(self, n: int, length: int, draws: Draws) -> Tensor:
        """(n, length + TAPS, noise_channels): white noise beside the oscillators that it drives."""
        white = draws.normal(n, length + TAPS + 1, self.noise_channels // 2)
        return torch.cat([white, self.oscillators(white)], dim=2)[:, 1:]

    def forward(self, noise: Tensor) -> Tensor:
        if self.clock:
            noise = torch.cat([noise, clock_features(noise, self.clock)], dim=2)
        first = silu(self.first(noise))
        second = silu(self.second(torch.cat([first[:, 1:], first[:, :-1]], dim=2)))
        level, scale = self.last(first[:, 1:] + second).chunk(2, dim=2)
        drift, shock = self.skip(noise[:, 1:]).chunk(2, dim=2)
        rough = level + drift + 2 * scale.sigmoid() * shock
        # The filter weighs past changes, so it leaves a slow channel's level alone.
        changes, length = rough.diff(dim=1), rough.shape[1] - TAPS + 1
        echoes = (tap * changes[:, i : i + length] for i, tap in enumerate(self.taps))
        return sum(echoes, rough[:, TAPS - 1 :])


def clock_features(like: Tensor, window: int) -> Tensor:
    """(B, T, CLOCK_FEATURES) for the steps of `like`. The clock stops at the window's end."""
    step = (torch.arange(like.shape[1], device=like.device) - TAPS + 1).clamp(0, window)[:, None]
    waves = torch.arange(1, CLOCK_FEATURES, device=like.device) * (math.pi / window)
    return torch.cat([(step * waves).cos(), (1.0 - step).exp()], dim=1).expand(len(like), -1, -1)


class Encoder(nn.Module):
    """Finds the noise that makes a given path: (B, T, d) to (B, T + TAPS, noise)."""

    def __init__(self, channels: int, width: int, noise_channels: int) -> None:
        super().__init__()
        self.first = nn.Linear(5 * channels, width)
        self.last = nn.Linear(width, noise_channels)
        self.skip = nn.Linear(5 * channels, noise_channels)

    def forward(self, paths: Tensor) -> Tensor:
        around = pad(paths, (0, 0, TAPS + 2, 2)).unfold(1, 5, 1).flatten(2)
        return self.last(silu(self.first(around))) + self.skip(around)


class Calibration:
    """Sends the quantiles of a (B, T, d) pilot sample to the normal's, with linear tails.

    In the "auto" model space every channel is standard normal, but averaging a generator's weights
    narrows its output by a few percent. This rising map takes that out, and keeps the ranks.
    """

    def __init__(self, pilot: Tensor) -> None:
        scores = torch.linspace(-REACH, REACH, KNOTS)
        ordered = pilot.flatten(0, 1).T.cpu().sort().values
        ranks = (torch.special.ndtr(scores) * (ordered.shape[1] - 1)).long()
        self.knots = ordered[:, ranks].to(pilot.device)

    def __call__(self, paths: Tensor) -> Tensor:
        values = paths.flatten(0, 1).T.contiguous()
        above = torch.searchsorted(self.knots, values).clamp(1, KNOTS - 1)
        low, high = self.knots.gather(1, above - 1), self.knots.gather(1, above)
        position = above - 1 + (values - low) / (high - low).clamp(min=1e-6)
        return (REACH * (2 * position / (KNOTS - 1) - 1)).T.reshape(paths.shape)


class SlowFilter:
    """A filter (taps, c, c) for the `channels` of model space that are changes.

    The loss sees one window at a time, so it leaves correlations at longer lags free. They are
    tiny, but summed over a year of returns they can change the spread of prices by a third. The
    filter sets the spectrum below one cycle a window to what windows show of it.
    """

    def __init__(self, pilot: np.ndarray, channels: list[int], window: int) -> None:
        """From a long (B, SPAN window, d) sample: gain = target^(1/2) spectrum^(-1/2).

        The target is the spectrum's mean under Fejér's kernel, which is all that windows determine.
        """
        count, length, _ = pilot.shape
        fade = np.sqrt(2) * np.sin(np.pi * (np.arange(length) + 0.5) / length)  # against leakage
        waves = scipy.fft.rfft(pilot[..., channels] * fade[:, None], axis=1).transpose(1, 2, 0)
        spectrum = (waves @ waves.conj().mT).real / (count * length)
        lags = np.abs(scipy.fft.fftfreq(length, 1 / length))
        taper = np.maximum(1 - lags / window, 0)[:, None, None]
        target = scipy.fft.rfft(scipy.fft.irfft(spectrum, length, axis=0) * taper, axis=0).real
        gain = _power(target, 0.5) @ _power(spectrum, -0.5)
        gain[length // window :] = np.eye(len(channels))
        self.taps = scipy.fft.fftshift(scipy.fft.irfft(gain, length, axis=0), axes=0)
        self.channels = channels

    def __call__(self, paths: np.ndarray) -> np.ndarray:
        """(B, T + taps, d) to (B, T, d): the spare steps are the filter's run-in and run-out."""
        total, span = paths.shape[1], len(self.taps)
        waves = scipy.fft.rfft(paths[..., self.channels], axis=1)
        filtered = np.einsum("fij,bfj->bfi", scipy.fft.rfft(self.taps, total, axis=0), waves)
        result = paths[:, span - span // 2 : total - span // 2].copy()
        result[..., self.channels] = scipy.fft.irfft(filtered, total, axis=1)[:, span:]
        return result


def _power(matrices: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrices)
    return vectors * (np.maximum(values, 0) + 1e-3)[..., None, :] ** exponent @ vectors.mT
