import numpy as np
import pytest
from scipy.signal import lfilter

from lab.gans.objectives.features import SPAN, SlowFilter

WINDOW = 20


def with_hidden_memory(length, echo, seed):
    """Two channels of white noise, each with an echo of both from beyond the window."""
    noise = np.random.default_rng(seed).normal(size=(1500, length + 60, 2))
    late = lfilter([0] * 25 + [echo / 20] * 20, 1, noise.sum(axis=2, keepdims=True), axis=1)
    return (noise + late)[:, 60:]


@pytest.mark.parametrize("echo", [-0.3, 0.0, 0.4])
def test_long_sums_spread_as_those_within_a_window_imply(echo):
    slow = SlowFilter(with_hidden_memory(SPAN * WINDOW, echo, 0), [0, 1], WINDOW)
    raw = with_hidden_memory(252 + len(slow.taps), echo, 1)

    def variance_ratio(paths):
        return paths[:, :252].sum((1, 2)).var() / 252 / (raw[:, :WINDOW].sum((1, 2)).var() / WINDOW)

    filtered = slow(raw)
    assert filtered.shape == (1500, 252, 2)
    assert (abs(variance_ratio(raw) - 1) > 0.4) == (echo != 0)
    assert variance_ratio(filtered) == pytest.approx(1, abs=0.2)


def test_other_channels_pass_unchanged_and_in_step():
    slow = SlowFilter(with_hidden_memory(SPAN * WINDOW, 0, 0), [0], WINDOW)
    raw = with_hidden_memory(30 + len(slow.taps), 0, 1)
    middle, filtered = raw[:, SPAN * WINDOW // 2 :][:, :30], slow(raw)
    np.testing.assert_array_equal(filtered[..., 1], middle[..., 1])
    assert np.abs(filtered - middle).mean() < 0.01
