"""The parts of notebooks 02 and 03: their recipes, and what they set a model beside."""

import numpy as np
import pytest
from scipy.stats import norm

from lab.datasets import ornstein_uhlenbeck, paper_windows
from lab.experiments.pcfgan import ou
from lab.experiments.pcfgan.training import (
    GanParameters,
    describe_run,
    paper_recipe,
    profile_recipe,
    split,
)
from lab.gans import Training


@pytest.mark.parametrize("stretch", [1, 1.5])
def test_the_gap_to_the_exact_law_is_that_of_two_gaussians(stretch):
    process = {"mu": 0.05, "theta": 0.1, "sigma": 2.0}
    real = split(ornstein_uhlenbeck(10_000, seed=0, **process), seed=0)
    paths = ornstein_uhlenbeck(40_000, seed=1, **process)
    paths = paths.mean(0) + stretch * (paths - paths.mean(0))
    table = ou.marginal_table(*real, paths, **process)

    x = np.linspace(0, 4, 400)
    gap = (norm.cdf(x) - norm.cdf(x / stretch)).max()
    np.testing.assert_allclose(table["generated against exact"], gap, atol=0.01)
    assert table["real against exact"].max() < 1.95 / ou.JUDGED_PATHS**0.5  # p = 0.001


@pytest.mark.parametrize("loss", ["recovery", "regularisation"])
@pytest.mark.parametrize("data", ["stocks", "air"])
@pytest.mark.parametrize("profile", ["quick", "paper"])
def test_an_ablation_differs_from_the_whole_model_by_one_weight(data, loss, profile):
    whole, ablated = (
        profile_recipe(data, model, GanParameters(profile=profile))
        for model in ("pcfgan", f"no_{loss}")
    )
    assert ablated == whole.with_(**{f"{loss}_weight": 0}) != whole


def test_a_run_reports_the_steps_that_are_done():
    recipe = paper_recipe("ou", "rgan", steps=6, batch=4, width=4)
    training = Training(ornstein_uhlenbeck(20, length=5), recipe=recipe, device="cpu")
    next(iter(training))
    assert "1 steps are done, of the full schedule's 20,000" in describe_run("ou", "rgan", training)


@pytest.mark.parametrize("data", ["sample", "rough_volatility"])
def test_the_feature_recipe_is_the_one_that_its_name_gives(data):
    named = Training(paper_windows(data, count=200)[0], recipe="features", device="cpu")
    assert paper_recipe(data, "features") == named.header.recipe
