"""Each score against a closed form or an independent computation."""

from itertools import combinations

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist

from lab.scores.paper.moments import (
    autocorrelation_gap,
    cross_correlation_gap,
    lagged_correlations,
    marginal_gap,
)
from lab.scores.paper.networks import discriminative_score, last_state, predictive_score
from lab.scores.paper.signature import signature_mmd


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


def noise(*shape, seed=0):
    return torch.randn(*shape, generator=seeded(seed))


def autoregression(coefficient, seed):
    x = noise(4000, 12, 2, seed=seed)
    for t in range(1, 12):
        x[:, t] = coefficient * x[:, t - 1] + (1 - coefficient**2) ** 0.5 * x[:, t]
    return x


@pytest.mark.parametrize("steps", [1, 7])
def test_the_written_out_gru_is_torchs(steps):
    gru = torch.nn.GRU(3, 5, num_layers=2, batch_first=True).double()
    windows = noise(4, steps, 3).double().requires_grad_()
    ours, theirs = last_state(gru, windows), gru(windows)[0][:, -1]
    inputs = [windows, *gru.parameters()]
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(
        torch.autograd.grad(ours.sin().sum(), inputs),
        torch.autograd.grad(theirs.sin().sum(), inputs),
    )


def test_the_classifier_reaches_the_bayes_accuracy():
    # Six steps shifted by 2 / sqrt(6) are two standard deviations apart: accuracy Phi(1).
    real, shifted = noise(4000, 6, 1), noise(4000, 6, 1, seed=1) + 2 / 6**0.5
    assert discriminative_score(real, shifted, 4, seeded()) == pytest.approx(0.3413, abs=0.03)
    assert discriminative_score(real, noise(4000, 6, 1, seed=1), 2, seeded()) < 0.04


def test_the_forecaster_reaches_the_innovations_error_only_on_the_right_law():
    real, best = autoregression(0.8, 0)[:1000], 0.6 * (2 / np.pi) ** 0.5
    assert predictive_score(real, autoregression(0.8, 1), 8, seeded()) == pytest.approx(best, 0.08)
    assert predictive_score(real, autoregression(0.0, 1), 3, seeded()) > 1.4 * best


@pytest.mark.parametrize("lag", [1, 5])
def test_correlation_gaps_of_autoregressions(lag):
    x, y, gap = autoregression(0.8, 0), autoregression(0.3, 1), 2 * (0.8**lag - 0.3**lag)
    assert autocorrelation_gap(x, 50 * y + 7, lag) == pytest.approx(gap, abs=0.04)
    assert cross_correlation_gap(x, y, lag) == pytest.approx(gap, abs=0.05)


def test_cross_correlation_knows_which_channel_leads():
    x = noise(2000, 12, 2)
    x[:, 5:, 1] = x[:, :-5, 0]
    expected = torch.tensor([[0.0, 0.0], [1.0, 0.0]])
    torch.testing.assert_close(lagged_correlations(x, 5), expected, atol=0.04, rtol=0)


def test_the_marginal_gap_is_numpys():
    real, synthetic = noise(500, 3, 2).double(), 1.5 * noise(300, 3, 2, seed=1).double()
    gaps = []
    for x, y in zip(real.flatten(1).T.numpy(), synthetic.flatten(1).T.numpy(), strict=True):
        density, edges = np.histogram(x, 80, density=True)
        gaps.append(abs(density - np.histogram(y, edges)[0] / len(y) / np.diff(edges)))
    assert marginal_gap(real, synthetic) == pytest.approx(np.mean(gaps))


def signature_kernel(x, y):
    """The definition, term by term."""
    x, y = (np.c_[np.linspace(0, 1, len(p) + 1), np.r_[0, p[:, 0]]] for p in (x, y))
    second = np.diff(np.diff(np.exp(-cdist(x, y, "sqeuclidean") / 2), axis=0), axis=1)
    total = 1.0
    for level in range(1, 6):
        words = np.array(list(combinations(range(len(second)), level)))
        total += second[words[:, None], words[None]].prod(-1).sum()
    return total


def test_sig_mmd_estimates_the_unbiased_mmd_of_the_exact_kernel():
    x, y = 0.3 * noise(4, 6, 1).double(), 1 + 0.5 * noise(3, 6, 1, seed=1).double()
    pooled = torch.cat([x, y]).numpy()
    gram = np.array([[signature_kernel(a, b) for b in pooled] for a in pooled])
    np.fill_diagonal(gram, np.nan)
    exact = np.nanmean(gram[:4, :4]) + np.nanmean(gram[4:, 4:]) - 2 * gram[:4, 4:].mean()
    assert signature_mmd(x, y, 200_000, seeded()) == pytest.approx(exact, rel=0.03)
