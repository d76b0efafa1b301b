import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from lab.tables.space.marginal import Marginal

LAWS = {
    "normal": lambda rng, n: rng.normal(size=n),
    "heavy tails": lambda rng, n: rng.standard_t(3, n),
    "positive": lambda rng, n: rng.lognormal(size=n),
    "mostly zero": lambda rng, n: np.maximum(rng.normal(-1, 1, n), 0),
    "counts": lambda rng, n: rng.poisson(20, n).astype(float),
    "share": lambda rng, n: rng.beta(0.5, 0.5, n),
}


@pytest.mark.parametrize("law", LAWS.values(), ids=LAWS)
def test_scores_are_standard_normal_and_normal_scores_give_the_law(law):
    rng = np.random.default_rng(0)
    sample = law(rng, 5000)
    marginal = Marginal.fit(sample)
    assert stats.kstest(marginal.to_scores(sample, rng), "norm").statistic < 0.02
    drawn = marginal.from_scores(rng.normal(size=20_000))
    assert stats.ks_2samp(drawn, sample).statistic < 0.025


@settings(max_examples=150)
@given(st.lists(st.integers(-5, 5) | st.integers(-(10**6), 10**6), min_size=1, max_size=80))
def test_any_sample_gives_a_monotone_map_that_inverts(numbers):
    sample = np.array(numbers) / 8
    marginal = Marginal.fit(sample)
    assert np.all(np.diff(marginal.scores) >= 0)
    assert np.all(np.diff(marginal.values) >= 0)
    scores = marginal.to_scores(sample, np.random.default_rng(0))
    np.testing.assert_allclose(marginal.from_scores(scores), sample, atol=1e-6)


def test_tails_go_beyond_the_data_but_keep_its_bounds():
    rng = np.random.default_rng(0)
    positive, share = LAWS["positive"](rng, 500), LAWS["share"](rng, 500)
    least, most = Marginal.fit(positive).from_scores(np.array([-np.inf, np.inf]))
    assert 0 < least < positive.min() < positive.max() < most < 10 * positive.max()
    least, most = Marginal.fit(share).from_scores(np.array([-1e9, 1e9]))
    assert 0 <= least < most <= 1


def test_a_huge_outlier_inverts_but_is_not_sampled():
    rng = np.random.default_rng(0)
    sample = np.append(rng.normal(4000, 30, 5000), 700_000)
    marginal = Marginal.fit(sample)
    assert marginal.from_scores(marginal.to_scores(sample, rng))[-1] == pytest.approx(700_000)
    assert marginal.from_scores(np.array(5.0)) < 4400


def test_a_lone_zero_is_a_floor_and_not_an_outlier():
    rng = np.random.default_rng(0)
    sample = np.append(rng.exponential(size=79), 0)
    assert np.abs(Marginal.fit(sample).to_scores(sample, rng)).max() < 4


@pytest.mark.parametrize("size", [9, 30, 80, 1000])
def test_knots_are_not_the_data(size):
    sample = np.random.default_rng(0).normal(size=size)
    assert not np.isin(Marginal.fit(sample).values, sample).any()
