"""Keeps long samples from inventing a memory that training never saw.

The loss sees one window at a time, so it leaves correlations at longer lags free. They are tiny,
but summed over a year of returns they can change the spread of prices by a third. For channels that
are changes, a filter sets the spectrum below one cycle a window to what windows show of it.
"""

from typing import Self

import numpy as np
from scipy import fft

SPAN = 16  # the filter's length, in windows
PILOT_PATHS = 512


class SlowFilter:
    """A filter (taps, c, c) for the `channels` of model space that are changes."""

    def __init__(self, taps: np.ndarray, channels: list[int]) -> None:
        self.taps, self.channels = taps, channels

    @classmethod
    def fit(cls, pilot: np.ndarray, channels: list[int], window: int) -> Self:
        """From a long (B, SPAN window, d) sample: gain = target^(1/2) spectrum^(-1/2).

        The target is the spectrum's mean under Fejér's kernel, which is all that windows determine.
        """
        count, length, _ = pilot.shape
        fade = np.sqrt(2) * np.sin(np.pi * (np.arange(length) + 0.5) / length)  # against leakage
        waves = fft.rfft(pilot[..., channels] * fade[:, None], axis=1).transpose(1, 2, 0)
        spectrum = (waves @ waves.conj().mT).real / (count * length)
        lags = np.abs(fft.fftfreq(length, 1 / length))
        taper = np.maximum(1 - lags / window, 0)[:, None, None]
        target = fft.rfft(fft.irfft(spectrum, length, axis=0) * taper, axis=0).real
        gain = _power(target, 0.5) @ _power(spectrum, -0.5)
        gain[length // window :] = np.eye(len(channels))
        return cls(fft.fftshift(fft.irfft(gain, length, axis=0), axes=0), channels)

    def __call__(self, paths: np.ndarray) -> np.ndarray:
        """(B, T + taps, d) to (B, T, d): the spare steps are the filter's run-in and run-out."""
        total, span = paths.shape[1], len(self.taps)
        waves = fft.rfft(paths[..., self.channels], axis=1)
        filtered = np.einsum("fij,bfj->bfi", fft.rfft(self.taps, total, axis=0), waves)
        result = paths[:, span - span // 2 : total - span // 2].copy()
        result[..., self.channels] = fft.irfft(filtered, total, axis=1)[:, span:]
        return result


def _power(matrices: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrices)
    return vectors * (np.maximum(values, 0) + 1e-3)[..., None, :] ** exponent @ vectors.mT
