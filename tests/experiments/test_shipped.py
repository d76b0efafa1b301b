"""The shipped checkpoints are what they claim to be."""

import pytest

from lab.datasets import is_cached, paper_windows
from lab.experiments.pcfgan.training import paper_recipe, split
from lab.files import bundled
from lab.gans import Training, load

FILES = sorted(bundled("data/checkpoints").glob("*.safetensors"))


def test_all_are_there_and_small():
    assert [file.stem for file in FILES] == ["air", "eeg", "ou", "rough_volatility", "sample"]
    assert 0 < sum(file.stat().st_size for file in FILES) < 5_000_000


@pytest.mark.parametrize("data", [file.stem for file in FILES])
def test_each_had_the_papers_whole_schedule_and_never_saw_the_held_out_windows(data):
    if not is_cached(data):
        pytest.skip(f"the {data} data is not in the cache: see docs/data.md")
    recipe = paper_recipe(data, "no_embedding" if data == "ou" else "pcfgan")
    header = load(bundled(f"data/checkpoints/{data}.safetensors"), "cpu").header
    assert (header.recipe, header.step) == (recipe, recipe.steps)
    if data != "rough_volatility":  # a few of its 8 million values round by processor
        seen, _ = split(paper_windows(data)[0], seed=0)
        assert header.data == Training(seen, recipe=recipe, device="cpu").header.data
