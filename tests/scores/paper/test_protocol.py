import numpy as np
import pytest
import torch

from lab.errors import InputError
from lab.scores.paper import NAMES, Effort, RepeatedScore, as_metrics, paper_scores, score_table

TINY = Effort(draws=40, repeats=2, floor_repeats=2, classifier_epochs=1, predictor_epochs=1)
WALKS = 0.2 * np.random.default_rng(0).standard_normal((1200, 8, 2)).cumsum(1)


def test_a_wrong_law_scores_far_above_the_floor_and_the_right_one_does_not():
    wrong = 0.4 * np.random.default_rng(1).standard_normal((600, 8, 2)) + [0.8, 0]
    wrong[..., 1] = wrong[..., 0]
    sizes = {"repeats": 1, "classifier_epochs": 6, "predictor_epochs": 30, "device": "cpu"}
    bad = paper_scores(WALKS[:600], wrong, floor_repeats=1, **sizes)
    good = paper_scores(WALKS[:600], WALKS[600:], floor_repeats=0, **sizes)
    assert tuple(bad) == NAMES
    for name in NAMES:
        assert bad[name].mean > 1.3 * max(bad[name].floor, good[name].mean), name


def test_a_repeat_depends_on_the_seed_alone_and_leaves_global_state():
    state = torch.get_rng_state(), np.random.get_state()[1].copy()  # noqa: NPY002
    with torch.no_grad():
        every = paper_scores(WALKS, torch.tensor(WALKS + 0.1), effort=TINY, device="cpu")
    options = {"effort": TINY, "names": ["predictive"], "repeats": 1, "device": "cpu"}
    alone = paper_scores(WALKS, WALKS + 0.1, **options)["predictive"]
    assert alone == RepeatedScore(every["predictive"].values[:1], every["predictive"].floor_values)
    assert alone != paper_scores(WALKS, WALKS + 0.1, seed=1, **options)["predictive"]
    assert torch.equal(state[0], torch.get_rng_state())
    assert np.array_equal(state[1], np.random.get_state()[1])  # noqa: NPY002


def test_a_perfect_reconstruction_has_no_gap_when_paired():
    scores = paper_scores(WALKS, WALKS, effort=TINY, names=NAMES[3:], paired=True)
    assert all(score.mean == 0 < score.floor for score in scores.values())


def test_constant_channels_and_a_common_start_give_finite_scores():
    windows = WALKS - WALKS[:, :1]
    windows[..., 1] = 0.1
    assert np.isfinite(score_table(paper_scores(windows, windows, effort=TINY))).all(axis=None)


def test_unknown_figures_are_left_out_of_a_record():
    scores = {"a": RepeatedScore((1.0, 3.0), (0.5,)), "b": RepeatedScore((2.0,))}
    assert as_metrics(scores, "x_") == {"x_a": 2, "x_a_spread": 2**0.5, "x_a_floor": 0.5, "x_b": 2}


@pytest.mark.parametrize(
    ("synthetic", "options", "message"),
    [
        (WALKS[..., :1], {}, "as many steps and channels"),
        (WALKS[:50], {"paired": True}, "as many windows"),
        (WALKS[:9], {}, "need 10 windows"),
        (WALKS * np.nan, {}, "`synthetic` holds NaN"),
        (WALKS, {"effort": "slow"}, "paper, quick"),
        (WALKS, {"names": ["fid"]}, "no score 'fid'"),
        (WALKS, {"repeats": 0}, "`repeats` must be at least 1"),
    ],
)
def test_bad_input_is_named(synthetic, options, message):
    with pytest.raises(InputError, match=message):
        paper_scores(WALKS, synthetic, **options)


@pytest.mark.gpu
def test_a_gpu_gives_the_cpus_scores():
    cpu, gpu = (paper_scores(WALKS, WALKS + 1, effort=TINY, device=d) for d in ("cpu", "cuda"))
    assert as_metrics(gpu) == pytest.approx(as_metrics(cpu), rel=0.02, abs=0.07)
