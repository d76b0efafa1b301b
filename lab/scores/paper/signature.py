"""Sig-MMD: the squared MMD of the Gaussian kernel lifted to signatures of depth 5.

With k(a, b) = exp(-|a - b|^2 / 2), and D[s, t] the second difference of k(x_s, y_t), the kernel is

    K(x, y) = 1 + sum over m <= 5, s_1 < ... < s_m, t_1 < ... < t_m of D[s_1, t_1] ... D[s_m, t_m]

(Király and Oberhauser, 2019). Each factor is replaced by its own random Fourier feature, which
estimates K without bias at a cost linear in both the number of windows and their length.
"""

import math
from itertools import pairwise

import torch
from torch import Tensor

DEPTH = 5
_CHUNK_ENTRIES = 2**16  # the running sums of one chunk of windows stay in cache
_GPU_CHUNK_ENTRIES = 2**22  # enough work to be worth a launch


def signature_features(windows: Tensor, frequencies: Tensor, phases: Tensor) -> Tensor:
    """Features (B, depth x F) whose inner products estimate K - 1.

    `windows` is (B, T, d), `frequencies` (depth, d, F) and `phases` (depth, 1, F).
    """
    depth, _, count = frequencies.shape
    levels = windows.new_zeros(depth + 1, len(windows), count)
    levels[0] = count**-0.5
    lifted = (
        torch.baddbmm(phases, point.expand(depth, -1, -1), frequencies).cos_()
        for point in windows.unbind(1)
    )
    for before, after in pairwise(lifted):
        levels[1:].add_((after - before).mul_(levels[:-1]), alpha=math.sqrt(2))
    return levels[1:].transpose(0, 1).flatten(1)


def signature_mmd(
    real: Tensor, synthetic: Tensor, features: int, generator: torch.Generator
) -> Tensor:
    """The unbiased estimate, which can fall below zero, after adding a zero point and time."""
    frequencies = torch.randn(DEPTH, real.shape[2] + 1, features, generator=generator).to(real)
    phases = 2 * math.pi * torch.rand(DEPTH, 1, features, generator=generator).to(real)

    def mean_and_its_variance(windows: Tensor) -> tuple[Tensor, Tensor]:
        entries = _CHUNK_ENTRIES if windows.is_cpu else _GPU_CHUNK_ENTRIES
        chunks = _from_zero_with_time(windows).split(max(1, entries // DEPTH // features))
        lifted = torch.cat([signature_features(chunk, frequencies, phases) for chunk in chunks])
        mean = lifted.mean(0)
        return mean, (lifted - mean).square().sum() / (len(lifted) * (len(lifted) - 1))

    (first, first_noise), (second, second_noise) = map(mean_and_its_variance, (real, synthetic))
    return (first - second).square().sum() - first_noise - second_noise


def _from_zero_with_time(windows: Tensor) -> Tensor:
    padded = torch.nn.functional.pad(windows, (1, 0, 1, 0))
    padded[..., 0] = torch.linspace(0, 1, padded.shape[1], device=windows.device)
    return padded
