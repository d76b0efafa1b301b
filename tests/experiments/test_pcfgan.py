"""The parts of notebooks 02 and 03: their recipes, and what they set a model beside."""

import numpy as np
import pytest
from scipy.stats import norm

from lab.datasets import ornstein_uhlenbeck
from lab.experiments.pcfgan import ou
from lab.experiments.pcfgan.training import Experiment, paper_recipe


@pytest.mark.parametrize("stretch", [1, 1.5])
def test_the_gap_to_the_exact_law_is_that_of_two_gaussians(stretch):
    process = {"mu": 0.05, "theta": 0.1, "sigma": 2.0}
    experiment = Experiment("ou", "no_embedding", ou.OuParameters(device="cpu", **process))
    paths = ornstein_uhlenbeck(40_000, seed=1, **process)
    paths = paths.mean(0) + stretch * (paths - paths.mean(0))
    table = ou.marginal_table(experiment, paths)

    x = np.linspace(0, 4, 400)
    gap = (norm.cdf(x) - norm.cdf(x / stretch)).max()
    np.testing.assert_allclose(table["generated against exact"], gap, atol=0.01)
    assert table["real against exact"].max() < 1.95 / ou.JUDGED_PATHS**0.5  # p = 0.001


@pytest.mark.parametrize("loss", ["recovery", "regularisation"])
@pytest.mark.parametrize("data", ["stocks", "air"])
def test_an_ablation_differs_from_the_whole_model_by_one_weight(data, loss):
    whole = paper_recipe(data, "pcfgan")
    assert paper_recipe(data, f"no_{loss}") == whole.with_(**{f"{loss}_weight": 0}) != whole
