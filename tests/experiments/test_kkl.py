"""The measuring that the KKL notebooks rest on. The notebooks themselves run the experiments."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import lab
from lab.clouds import flow_steps, shape, w2
from lab.errors import InputError
from lab.experiments.kkl import Claim, averaged, cross_distance, verdicts
from lab.experiments.kkl.parameters import ConcentrationParameters
from lab.experiments.kkl.race import measured, race_animation, steps_to

X, Y = shape("blob", 20), shape("rings", 30)


def test_cross_distance_is_the_rms_over_all_pairs():
    assert cross_distance(X, Y) == pytest.approx(np.sqrt(cdist(X, Y, "sqeuclidean").mean()))


def test_curves_hold_means_and_standard_deviations():
    curve = averaged("", [5, 10], [[1, 2, 3], [7]])
    assert (curve["mean"], curve["spread"]) == ([2, 7], [1, 0])


def test_a_failed_claim_is_said_to_fail():
    lines = verdicts([Claim("a", 1, 2), Claim("b", 2, 1), Claim("c", np.nan, 1)]).splitlines()
    assert [line.startswith("holds") for line in lines] == [True, False, False]


def test_a_race_measures_true_steps_and_reports_divergence():
    good = {"divergence": "mmd", "steps": 33, "bandwidth": 0.5}
    trace, bad = (
        measured(flow_steps(X, Y, **good, step_size=size, device="cpu"), Y, "mmd", "cpu")
        for size in (None, 1e4)
    )
    assert (trace["steps"][0], trace["steps"][-1]) == (0, 33)
    assert trace["w2"][-1] == pytest.approx(w2(lab.flow(X, Y, **good).particles, Y), rel=1e-3)
    assert 0 < steps_to(trace, 0.5) < 33
    assert [trace["diverged"], bad["diverged"]] == [False, True]


def test_an_animation_shows_each_flow_at_the_frames_step_or_at_its_end():
    results = {str(steps): lab.flow(X, Y, "mmd", steps, 0.5, step_size=0.1) for steps in (3, 40)}
    frames = race_animation(results, "").frames
    assert (frames[0].name, frames[-1].name) == ("0", "40")
    for frame in frames:
        for dots, result in zip(frame.data, results.values(), strict=True):
            expected = result.trajectory[min(int(frame.name), result.steps)]
            np.testing.assert_allclose(np.c_[dots.x, dots.y], expected, atol=1e-6)


@pytest.mark.parametrize("name", ["steps", "large_draws"])
def test_the_concentration_notebook_refuses_what_would_do_nothing(name):
    with pytest.raises(InputError, match=f"`{name}`"):
        ConcentrationParameters.from_notebook({name: 3, "In": [f"# Parameters\n{name} = 3"]})
