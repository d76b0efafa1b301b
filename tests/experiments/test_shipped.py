"""The shipped checkpoints are what they claim to be."""

import pytest

from lab.datasets import is_cached
from lab.experiments.pcfgan.shipped import Shipped
from lab.experiments.pcfgan.training import paper_recipe
from lab.files import bundled

FILES = sorted(bundled("data/checkpoints").glob("*.safetensors"))


def test_they_are_small():
    assert 0 < sum(file.stat().st_size for file in FILES) < 5_000_000


@pytest.mark.parametrize("data", [file.stem for file in FILES])
def test_each_had_the_papers_whole_schedule_and_never_saw_the_held_out_windows(data):
    if not is_cached(data):
        pytest.skip(f"the {data} data is not in the cache: see docs/data.md")
    shipped, recipe = Shipped(data, "cpu"), paper_recipe(data, "pcfgan")
    header = shipped.model.header
    assert (header.recipe, header.step) == (recipe, recipe.steps)
    assert header.data == shipped.experiment.training.header.data
