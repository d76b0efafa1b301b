from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.signal import lfilter
from scipy.stats import binom

import lab
from lab.datasets import fractional_brownian
from lab.paths import permutations
from lab.paths.permutations import Relabelling, labellings
from lab.paths.two_sample import ascend, features


def autoregression(random, coefficient, shape=(100, 30, 1)):
    """Stationary, with standard normal marginals."""
    shocks = random.standard_normal(shape)
    shocks[:, 1:] *= np.sqrt(1 - coefficient**2)
    return lfilter([1], [1, -coefficient], shocks, axis=1)


def walks(random, shape=(100, 30, 1), correlation=0.0):
    steps = random.standard_normal(shape)
    steps[..., 1:] = correlation * steps[..., :1] + np.sqrt(1 - correlation**2) * steps[..., 1:]
    return steps.cumsum(1)


def rejections(pair, trials, **options):
    random = np.random.default_rng(0)
    results = (lab.two_sample_test(*pair(random), seed, **options) for seed in range(trials))
    return sum(result.pvalue <= 0.05 for result in results)


def ragged(random, count=100, lengths=(5, 30), size=1.0):
    return [size * walks(random, (1, n, 2))[0] for n in random.integers(*lengths, count)]


def ring(random, count=100):
    """It has the mean and covariance of a standard normal cloud."""
    angles = random.uniform(0, 2 * np.pi, count)
    return 1.35 * np.c_[np.cos(angles), np.sin(angles)] + random.normal(0, 0.3, (count, 2))


ONE_LAW = {
    "clouds": lambda r: (r.standard_t(3, (20, 3)), r.standard_t(3, (30, 3))),
    "unequal lengths": lambda r: (ragged(r, 20, (1, 9)), ragged(r, 12, (1, 9))),
    "walks": lambda r: (walks(r, (20, 8, 2)), walks(r, (20, 8, 2))),
    "unequal sizes": lambda r: [autoregression(r, 0.5, (n, 8, 1)) for n in (6, 60)],
    "heavy tails": lambda r: r.standard_cauchy((2, 20, 8, 1)),
    "counts": lambda r: r.poisson(0.3, (2, 20, 8, 1)),
}
TWO_LAWS = {
    "clouds in 50 dimensions": lambda r: (r.normal(0, 1, (100, 50)), r.normal(0, 1.1, (100, 50))),
    "the shape of a cloud": lambda r: (ring(r), r.normal(0, 1, (100, 2))),
    "numbers": lambda r: (r.normal(0, 1, 100), r.normal(0, 2, 100).tolist()),
    "volatility at unequal lengths": lambda r: (ragged(r), ragged(r, size=1.15)),
    "memory": lambda r: (autoregression(r, 0.5), autoregression(r, 0.2)),
    "level": lambda r: (autoregression(r, 0.5), autoregression(r, 0.5) + 0.3),
    "tails": lambda r: (autoregression(r, 0), r.standard_t(4, (100, 30, 1)) / 2**0.5),
    "roughness": lambda r: [fractional_brownian(100, hurst, seed=r) for hurst in (0.5, 0.55)],
    "drift": lambda r: (walks(r), walks(r) + 0.15 * np.arange(30)[:, None]),
    "volatility": lambda r: (walks(r), 1.15 * walks(r)),
    "correlation": lambda r: (walks(r, (100, 30, 2)), walks(r, (100, 30, 2), 0.2)),
    "one point": lambda r: (walks(r, (100, 1, 1)), walks(r, (100, 1, 1)) + 1),
}


@pytest.mark.parametrize("case", ONE_LAW)
def test_it_holds_its_level(case):
    assert 1 <= rejections(ONE_LAW[case], 120, permutations=99) <= binom.ppf(0.999, 120, 0.05)


@pytest.mark.parametrize("case", TWO_LAWS)
def test_it_has_power_with_default_settings(case):
    assert rejections(TWO_LAWS[case], 8) >= 7


def test_optimised_maps_hold_the_level_and_have_power():
    options = {"maps": "optimised", "steps": 6, "permutations": 99}
    assert rejections(ONE_LAW["heavy tails"], 30, **options) <= binom.ppf(0.999, 30, 0.05)
    result = lab.two_sample_test(*TWO_LAWS["memory"](np.random.default_rng(0)), **options)
    assert (result.pvalue, result.sizes) == (0.01, (50, 50))


def test_ascent_separates_fresh_paths_better_than_the_random_maps_did():
    random, distance = np.random.default_rng(0), lab.EPCFD(1, 2, 5, scale=1, seed=0)
    x, y = (torch.tensor(s * walks(random, (2000, 6, 1))).float() for s in (0.02, 0.05))
    before = distance(x[1000:], y[1000:])
    ascend(distance, x[:1000], y[:1000], 40, random, rate=0.1)
    assert distance(x[1000:], y[1000:]) > 3 * before


def test_units_and_array_types_change_nothing():
    random = np.random.default_rng(0)
    x, y = walks(random, (40, 10, 2)), 1.1 * walks(random, (40, 10, 2))
    plain = lab.two_sample_test(x, y)
    rescaled = lab.two_sample_test(*(z * [1e-9, 1e7] + [0, 1e12] for z in (x, y)))
    assert rescaled.statistic == pytest.approx(plain.statistic, rel=1e-3)
    state = torch.get_rng_state()
    assert lab.two_sample_test(torch.tensor(x, requires_grad=True), y.tolist()) == plain
    assert torch.equal(state, torch.get_rng_state())


def test_a_list_of_paths_is_the_same_as_padded_ones_with_their_lengths():
    random = np.random.default_rng(0)
    x, y = ragged(random, 30), ragged(random, 20, (5, 12))
    padded = np.stack(
        [np.pad(path, ((0, 40 - len(path)), (0, 0)), constant_values=7) for path in x]
    )
    result = lab.two_sample_test(x, y)
    assert result == lab.two_sample_test(padded, y, x_lengths=[len(path) for path in x])
    assert result.views["lengths"] < 0.01
    assert lab.two_sample_test(x, y, maps="optimised", steps=2).sizes == (15, 10)


def test_samples_of_two_lengths_are_compared_on_the_steps_that_both_have():
    random = np.random.default_rng(0)
    x, y = walks(random, (30, 8, 1)), walks(random, (30, 20, 1))
    result = lab.two_sample_test(x, y)
    assert result.views == lab.two_sample_test(x, y[:, :8]).views
    assert result.notes == ("Only the first 8 steps were compared.",)


def test_data_frames_are_matched_by_name():
    frame = pd.DataFrame(np.random.default_rng(0).normal([0, 5], 1, (50, 2)), columns=["a", "b"])
    assert lab.two_sample_test(frame, frame[["b", "a"]]).pvalue == 1


def test_separated_samples_give_the_least_pvalue_and_never_zero():
    x = walks(np.random.default_rng(0))
    assert lab.two_sample_test(x, x + 100, permutations=99).pvalue == 0.01


def test_a_split_that_repeats_the_observed_one_is_a_tie():
    x = np.ones((3, 10, 1))  # 2 of the 20 splits separate the samples
    assert lab.two_sample_test(x, x + 100, permutations=9999).pvalue == pytest.approx(0.1, abs=0.01)


def test_equal_samples_and_constants_show_no_difference():
    x, constant = walks(np.random.default_rng(0)), np.full((30, 5, 2), 0.1)
    assert lab.two_sample_test(x, x).pvalue == 1
    assert lab.two_sample_test(constant, constant.astype(np.float32)).pvalue == 1
    assert lab.two_sample_test(constant + x[0, :5], constant + x[0, :5]).pvalue == 1
    assert lab.two_sample_test(constant, 2 * constant).pvalue == 0.001


def test_blocks_keep_the_level_when_neighbours_are_copies():
    def copies(random):
        return [np.repeat(walks(random, (10, 6, 1)), 5, axis=0) for _ in "xy"]

    assert rejections(copies, 10, permutations=99) >= 8
    assert rejections(copies, 60, permutations=99, blocks=10) <= binom.ppf(0.999, 60, 0.05)


@pytest.mark.parametrize("size", [10, 40])  # below and above the 50 features
def test_reweighted_features_give_the_epcfd_of_the_relabelled_paths(size, monkeypatch):
    monkeypatch.setattr(permutations, "_CHUNK_ENTRIES", 4 * size)
    random, distance = np.random.default_rng(0), lab.EPCFD(2, 1, 5, scale=1, seed=0)
    pooled = torch.tensor(0.2 * walks(random, (2 * size, 6, 2))).float()
    weights = torch.cat(list(labellings(size - 3, size + 3, 4, random, pooled.device)))
    assert len(weights.unique(dim=0)) == 5 and (weights[0, : size - 3] > 0).all()
    expected = torch.stack([distance(pooled[row > 0], pooled[row < 0]) for row in weights])
    found = Relabelling(features(distance, pooled), size - 3).distances(weights)
    torch.testing.assert_close(found, expected)


def test_the_mean_and_spread_are_those_of_all_relabellings():
    test = Relabelling(torch.tensor(np.random.default_rng(0).standard_normal((16, 3))), 7)
    chosen = torch.tensor(list(combinations(range(16), 7)))
    every = test.distances(torch.full((len(chosen), 16), -1 / 9).double().scatter(1, chosen, 1 / 7))
    assert test.mean.item() == pytest.approx(every.mean().item(), rel=1e-6)
    assert test.spread.item() == pytest.approx(every.std().item(), rel=0.1)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (np.ones((9, 4, 2)), {}, "as many channels"),
        (np.ones((9, 4)), {}, "`x` holds paths and `y` holds points"),
        (np.ones((2, 9, 4, 1)), {}, r"`y` must be a non-empty array of shape \(B, T, d\)"),
        ([np.ones((4, 1)), np.ones((3, 2))], {}, "paths of `y` must all have as many channels"),
        ([np.ones((4, 1)), np.ones((0, 1))], {}, r"`y\[1\]` must be a non-empty"),
        (np.ones((9, 4, 1)), {"y_lengths": [5] * 9}, "whole numbers from 1 to 4"),
        (np.full((9, 4, 1), np.nan), {}, "`y` holds NaN"),
        (np.ones((1, 4, 1)), {}, "at least 2 paths"),
        (np.ones((9, 4, 1)), {"blocks": 10}, "at least 10 paths"),
        (
            np.ones((9, 4, 1)),
            {"permutations": 0},
            "`permutations` must be a whole number from 1 up",
        ),
        (np.ones((9, 4, 1)), {"maps": "best"}, "'random' or 'optimised'"),
    ],
)
def test_bad_input_is_named(y, options, message):
    with pytest.raises(lab.InputError, match=message):
        lab.two_sample_test(np.ones((9, 4, 1)), y, **options)


@pytest.mark.gpu
def test_a_gpu_gives_the_cpus_statistic():
    x, y = map(torch.tensor, TWO_LAWS["memory"](np.random.default_rng(0)))
    expected = lab.two_sample_test(x, y).statistic
    assert lab.two_sample_test(x.cuda(), y.cuda()).statistic == pytest.approx(expected, rel=1e-2)
