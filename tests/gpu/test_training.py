"""Training, sampling and testing on CUDA, and model files between devices."""

import numpy as np
import pytest
import torch

import lab
from lab import gans

pytestmark = pytest.mark.gpu

WALKS = np.random.default_rng(0).standard_normal((64, 8, 2)).cumsum(1)
CAPTURABLE = [
    name
    for name, recipe in gans.RECIPES.items()
    if gans.objectives.OBJECTIVES[recipe.objective].capturable
]
each_recipe = pytest.mark.parametrize("recipe", gans.RECIPES)


@pytest.mark.parametrize("recipe", CAPTURABLE)
def test_replaying_a_graph_equals_running_the_step(recipe):
    pytest.importorskip("triton")
    settings = {"recipe": gans.RECIPES[recipe].with_(pretraining=6), "steps": 18, "device": "cuda"}
    graphed, eager = (gans.Training(WALKS, backend=name, **settings) for name in ("auto", "triton"))
    eager.loop._advance = eager.loop._update
    first, second = (training.run(progress=False) for training in (graphed, eager))
    assert graphed.loop._advance.captured
    torch.testing.assert_close(first.tensors, second.tensors, atol=1e-4, rtol=1e-3)


@each_recipe
def test_both_back_ends_take_the_same_first_step(recipe):
    pytest.importorskip("triton")
    batched, fused = (
        lab.fit(WALKS, recipe=recipe, steps=1, device="cuda", backend=backend, progress=False)
        for backend in ("torch", "triton")
    )
    np.testing.assert_allclose(fused.history, batched.history, atol=1e-4, rtol=1e-2)


@each_recipe
@pytest.mark.parametrize(("trained", "opened"), [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_model_opens_and_resumes_on_the_other_device(recipe, trained, opened, tmp_path):
    path = tmp_path / "walks.model"
    model = lab.fit(WALKS, recipe=recipe, steps=2, device=trained, out=path, progress=False)
    moved = lab.load(path, opened)
    assert {weight.device.type for weight in moved.objective.parameters()} == {opened}
    torch.testing.assert_close(
        moved.objective.state_dict(), model.objective.state_dict(), check_device=False
    )
    assert np.isfinite(moved.sample(5, seed=0)).all()
    if moved.objective.reconstructs:
        assert moved.reconstruct(WALKS).shape == WALKS.shape
    resumed = lab.fit(WALKS, steps=4, device=opened, out=path, resume=True, progress=False)
    np.testing.assert_array_equal(resumed.history[:2], model.history)
    assert len(resumed.history) == 4
