"""The default recipe's generator, which is stationary by construction, and its encoder.

White noise drives a bank of damped oscillators with learnt rates, each started in its stationary
law. A network with a memory of two steps reads both, and a short filter shapes each channel's
spectrum. Nothing depends on how far a path has come, so step 1,000 has the law of step 1,
whatever the length of the training windows.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, silu

from lab.gans.draws import Draws

CHUNK = 64  # steps that are filtered by one matrix product
CLOCK_FEATURES = 6
TAPS = 4  # the filter's length, and so the steps of noise that precede a path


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
    """With `clock`, the length of windows that all start together, it also sees the time."""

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
