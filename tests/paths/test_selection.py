"""A few weighted paths stand for many."""

import numpy as np
import pandas as pd
import pytest
import scipy
import torch

import lab
from lab.paths import selection
from tests.benchmarks.selection import error, functionals, garch


def walks(count, channels=1):
    return np.random.default_rng(0).normal(size=(count, 16, channels)).cumsum(1)


def test_chosen_walks_have_the_moments_of_a_brownian_motion():
    paths = walks(20_000)  # more than may be chosen, so that the mean comes from the rest too
    chosen = lab.select(paths, 32)
    assert len(set(chosen.index)) == 32
    assert (np.diff(chosen.index) > 0).all()
    assert chosen.weights.min() > 0
    assert chosen.weights.sum() == pytest.approx(1)
    ends = paths[chosen.index, -1, 0]
    # 32 random walks miss these by about 0.7, 4 and 0.4.
    assert chosen.weights @ ends == pytest.approx(0, abs=0.15)
    assert chosen.weights @ ends**2 == pytest.approx(16, abs=1.3)
    assert chosen.weights @ ends.clip(0) == pytest.approx(4 / np.sqrt(2 * np.pi), abs=0.13)


def test_the_error_is_under_a_third_of_that_of_random_paths():
    paths = garch(np.random.default_rng(0), 1500)
    chosen = lab.select(paths, 32)
    assert error(functionals(paths), chosen.index, chosen.weights) < 32**-0.5 / 3


def test_a_rare_kind_of_path_gets_its_share_of_the_weight():
    paths = walks(1000)
    paths[:30] -= np.linspace(0, 60, 16)[:, None]
    chosen = lab.select(paths, 16)
    assert chosen.weights[chosen.index < 30].sum() == pytest.approx(0.03, abs=0.01)


def test_the_weights_solve_their_quadratic_programme(monkeypatch):
    monkeypatch.setattr(selection, "EVEN_SHARE", 0)
    features = np.random.default_rng(0).normal(1, size=(8, 3))
    gram = features @ features.T + 0.01 * np.eye(8)
    best = scipy.optimize.minimize(
        lambda w: w @ gram @ w,
        np.full(8, 1 / 8),
        bounds=[(0, 1)] * 8,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-14,
    )
    assert best.x.min() < 1e-9
    np.testing.assert_allclose(selection._weights(gram), best.x, atol=1e-5)


def test_units_constants_and_a_shared_season_change_nothing():
    paths = np.dstack([walks(200, 2), np.zeros((200, 16))])
    other = paths * [1e6, 1e-3, 1] + 50 * np.sin(np.arange(16))[:, None]
    first, second = lab.select(paths, 8), lab.select(torch.from_numpy(other), 8)
    assert first.index.tolist() == second.index.tolist()
    np.testing.assert_allclose(first.weights, second.weights, atol=1e-5)


@pytest.mark.parametrize("paths", [walks(5), np.ones((5, 4, 2)), walks(5)[:, :1]])
def test_all_of_the_paths_weigh_the_same(paths):
    chosen = lab.select(paths, 5)
    assert chosen.index.tolist() == [0, 1, 2, 3, 4]
    np.testing.assert_allclose(chosen.weights, 0.2)


def sample_of(paths):
    keys = [10 * np.arange(len(paths)), ["a", "b"], pd.date_range("2024-01-01", periods=16)]
    index = pd.MultiIndex.from_product(keys, names=["path", "shop", "day"])
    return pd.DataFrame({"y": paths.swapaxes(1, 2).ravel(), "sky": "clear"}, index).reset_index()


def test_a_frames_series_are_chosen_together_in_any_order_of_rows():
    sample = sample_of(paths := walks(100, 2))
    chosen, expected = lab.select(sample.sample(frac=1, random_state=0), 6), lab.select(paths, 6)
    assert chosen.index.tolist() == (10 * expected.index).tolist()
    rows = chosen.rows_of(sample)
    assert list(rows) == [*sample, "weight"]
    assert len(rows) == 6 * 32
    np.testing.assert_allclose(rows.groupby("path").weight.first(), expected.weights)


@pytest.mark.parametrize(
    ("paths", "n", "words"),
    [
        (walks(5), 6, "only 5 paths"),
        (walks(5), 0, "`n` must be"),
        (walks(5)[0], 2, r"shape \(B, T, d\)"),
        (walks(5) * np.nan, 2, "NaN"),
        (sample_of(walks(5, 2)).iloc[:, 1:], 2, "begins with"),
        (sample_of(walks(5, 2)).iloc[1:], 2, "same series and steps"),
        (sample_of(walks(5, 2)).assign(y=np.nan), 2, "empty cells in 'y'"),
        (sample_of(walks(5, 2)).drop(columns="y"), 2, "no column of numbers"),
    ],
)
def test_bad_input_is_named(paths, n, words):
    with pytest.raises(lab.InputError, match=words):
        lab.select(paths, n)
