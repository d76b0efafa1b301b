import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from lab.errors import InputError
from lab.scores import strict_aucs
from lab.scores.strict import _auc, strict_auc
from tests.markets import autoregression, stock

CHANNELS = list(stock(0, 5))


def windows(frame):
    return frame.to_numpy(copy=True).reshape(-1, 20, frame.shape[1])


def test_the_auc_matches_scikit_learn():
    scores = np.random.default_rng(0).poisson([[3], [4]], (2, 200))
    expected = roc_auc_score(np.repeat([0, 1], 200), scores.ravel())
    assert _auc(*scores).value == pytest.approx(expected)


def test_100_against_1000_paths_of_one_law_is_chance():
    paths = autoregression(np.random.default_rng(0), 0.7, (1100, 12))[..., None]
    score = strict_auc(paths[:100], paths[100:])
    assert abs(score.value - 0.5) < 2.5 * score.spread < 0.16


def test_price_and_volume_levels_give_nothing_away_and_hide_nothing():
    real = np.concatenate([windows(stock(s, 1000, 5**s, 10 ** (4 + s))) for s in range(4)])
    same_law = windows(stock(9, 4000))
    assert strict_auc(real, same_law, CHANNELS).value < 0.6
    same_law[..., 5] = np.random.default_rng(0).permuted(same_law[..., 5], axis=1)
    assert strict_auc(real, same_law, CHANNELS).value > 0.85


def test_the_sample_is_scored_beside_real_data_and_both_baselines():
    scores = strict_aucs(stock(0, 4000), stock(1, 4000))
    assert max(scores["synthetic"].value, scores["real against real"].value) < 0.62
    assert min(scores["resampled rows"].value, scores["Gaussian copula"].value) > 0.85


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (np.ones((30, 8, 3)), "same T"),
        (np.full((30, 8, 2), np.nan), "NaN"),
        (np.ones((3, 8, 2)), "10 windows"),
    ],
)
def test_bad_windows_are_refused(other, message):
    with pytest.raises(InputError, match=message):
        strict_auc(np.random.default_rng(0).normal(size=(30, 8, 2)), other)
