import errno
import os
import random
import re
import subprocess
import sys
from inspect import signature
from unittest.mock import Mock

import numpy as np
import pytest
import torch

import lab
from lab.adam import Adam
from lab.causal import fitting
from lab.datasets import paper_windows
from lab.experiments.pcfgan.ou import marginal_table
from lab.experiments.pcfgan.training import TrainingParameters, profile_recipe, split
from lab.gans import RECIPES, Recipe, Training
from lab.gans.objectives import MODELS, OBJECTIVES, recurrent
from lab.gans.objectives.pcfgan import PaperEPCFD
from tests.markets import stock

SMALL = {"batch": 8, "width": 8, "n_maps": 1, "pretraining": 2, "average_from": 5}
each_recipe = pytest.mark.parametrize("recipe", RECIPES)


def small(recipe="default", **options):
    settings = {name: options.pop(name) for name in Recipe.model_fields if name in options}
    return {"recipe": RECIPES[recipe].with_(**SMALL | settings), "device": "cpu"} | options


def fit(data, **options):
    return lab.fit(data, progress=False, **small(**options))


def assert_same(first, second):
    torch.testing.assert_close(first.tensors, second.tensors, atol=0, rtol=0)
    np.testing.assert_array_equal(first.sample(3, seed=0), second.sample(3, seed=0))


def test_the_papers_autoencoder_learns_to_reconstruct_a_windows_level():
    levels = np.random.default_rng(0).uniform(size=(300, 1, 1)) * np.ones((1, 6, 1))
    options = {"recipe": "paper", "scaling": "none", "order": 3, "n_maps": 2, "device": "cpu"}
    model = lab.fit(levels, steps=300, progress=False, **options)
    # Ignoring the window gives an error of a quarter at best.
    assert np.abs(model.reconstruct(levels, steps=0) - levels).mean() < 0.15


@each_recipe
def test_every_model_trains_with_only_the_required_arguments(recipe, walks):
    snapshot = next(iter(training := Training(walks, recipe=recipe)))
    assert np.isfinite(list(snapshot.losses.values())).all()
    assert snapshot.seconds_left > 0
    assert training.model().sample(5).shape == (5, 8, 1)


@each_recipe
def test_every_network_learns(recipe, walks):
    training = Training(np.dstack([walks, walks[::-1]]), **small(recipe, steps=8))
    before, after = training.model().tensors, training.run(progress=False).tensors
    weights = [f"live.{name}" for name, _ in training.loop.live.named_parameters()]
    still = {name for name in weights if torch.equal(before[name], after[name])}
    assert not still


@each_recipe
def test_stopping_and_resuming_gives_exactly_the_unbroken_run(recipe, walks, tmp_path):
    out = tmp_path / "model"
    fit(walks, recipe=recipe, steps=3, seed=4, out=out)
    lab.fit(walks, steps=7, out=out, resume=True, progress=False, device="cpu")
    resumed = lab.fit(walks, steps=10, out=out, resume=True, progress=False, device="cpu")
    assert_same(resumed, fit(walks, recipe=recipe, steps=10, seed=4))
    assert_same(resumed, lab.load(out, "cpu"))


def test_resuming_across_reviews_and_the_last_stage_gives_the_unbroken_run(monkeypatch):
    monkeypatch.setattr(fitting, "REVIEW_EVERY", 2)
    monkeypatch.setattr(fitting, "PATIENCE", 4)
    for gain in ("FIRST_GAIN", "LEAST_GAIN"):  # so that it does not stop by itself
        monkeypatch.setattr(fitting, gain, -np.inf)
    prices = stock(0, 200)[["Close"]]
    early = fit(prices, steps=5)
    assert early.objective.generator.log_gain.any()
    resumed = lab.fit(prices, steps=9, resume=early, progress=False, device="cpu")
    assert resumed.header.step > 5
    assert_same(resumed, fit(prices, steps=9))


def test_a_keyword_never_switches_the_model_and_the_summary_names_it(walks):
    training = Training(walks, width=4, scaling="smooth")
    assert training.header.recipe == RECIPES["default"].with_(width=4)
    assert "the causal generator" in training.describe()[-1]
    assert "RGAN" in Training(walks, recipe="rgan").describe()[-1]


@pytest.mark.parametrize("recipe", ["default", "features", "timegan"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_callers_default_dtype_and_autocast_change_nothing_and_are_kept(
    recipe, dtype, tmp_path
):
    prices = stock(0, 80)[["Close", "Volume"]]

    def results(out):
        fit(prices, recipe=recipe, steps=2, out=tmp_path / out)
        model = lab.load(tmp_path / out, "cpu")
        found = [model.history, model.sample(2, 30, seed=0), model.reconstruct(prices, steps=1)]
        if model.continues:
            found += [model.sample(2, seed=0, history=prices), model.fill(prices.shift())]
        return found

    usual, casts = results("usual"), dtype == torch.float32
    torch.set_default_dtype(dtype)
    try:
        with torch.autocast("cpu", enabled=casts):
            assert all(a.equals(b) for a, b in zip(usual, results("other"), strict=True))
            for _ in Training(prices, **small(recipe, steps=1)):
                assert (torch.get_default_dtype(), torch.is_autocast_enabled("cpu")) == (
                    dtype,
                    casts,
                )
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("recipe", ["default", "features"])
def test_the_seed_decides_the_model_and_the_callers_random_state_is_untouched(recipe, walks):
    def states():
        legacy = np.random.get_state()  # noqa: NPY002
        return torch.get_rng_state().tolist(), legacy[1].tolist(), legacy[2], random.getstate()

    before = states()
    first, again, other = (fit(walks, recipe=recipe, steps=3, seed=seed) for seed in (1, 1, 2))
    assert_same(first, again)
    assert not np.array_equal(first.sample(3, seed=0), other.sample(3, seed=0))
    assert not np.array_equal(first.sample(3), first.sample(3))
    assert states() == before


def test_ctrl_c_in_mid_step_saves_the_last_whole_step(walks, tmp_path, monkeypatch):
    descend, out = Adam.descend, tmp_path / "model"

    def interrupted(adam, gradients, step):
        descend(adam, gradients, step)
        if step == 4:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Adam, "descend", interrupted)
        fit(walks, steps=9, out=out)
    assert_same(lab.load(out, "cpu"), fit(walks, steps=4))


def test_a_script_that_ends_with_paused_runs_saves_each_that_it_can(tmp_path):
    script = """
import os
from functools import partial
import numpy as np
from lab.gans import Training
walks = np.random.default_rng(0).normal(size=(64, 8, 2))
paused = partial(Training, walks, recipe="rgan", device="cpu")  # a GPU takes 25 steps at a time
plain, with_bar = iter(paused(out="plain")), paused(out="with_bar").with_progress_bar(quiet=True)
blocked = [iter(paused(out=f"blocked{n}")) for n in range(4)]
next(plain), next(with_bar), next(with_bar)
for n, run in enumerate(blocked):
    next(run), os.mkdir(f"blocked{n}")
os.chdir("blocked0")
"""
    ended = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert ended.returncode == 0, ended.stderr.decode()
    assert b"InputError" in ended.stderr
    assert [lab.load(tmp_path / name).header.step for name in ("plain", "with_bar")] == [1, 2]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_that_exits_leaves_its_parents_run_alone(tmp_path):
    script = """
import os, sys
import numpy as np
import lab
from lab.gans import Training
walks = np.random.default_rng(0).normal(size=(64, 8, 2))
first, second = (Training(walks, recipe="rgan", device="cpu", out="model") for _ in range(2))
next(paused := iter(first))
if not os.fork():
    sys.exit()
assert os.wait()[1] == 0 and not os.path.exists("model")
try:
    next(iter(second))
except lab.InputError as error:
    print(error)
"""
    command = [sys.executable, "-c", script]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert ended.returncode == 0, ended.stderr
    assert "Another run is writing" in ended.stdout
    assert lab.load(tmp_path / "model").header.step == 1


@pytest.mark.parametrize("spoil", [torch.zeros_like, torch.flatten])
def test_a_run_with_a_damaged_state_is_not_resumed(spoil, walks):
    early, name = fit(walks, steps=1), "live.generator.linear.left"
    early.tensors[name] = spoil(early.tensors[name])
    with pytest.raises(lab.InputError, match="is damaged"):
        fit(walks, steps=2, resume=early)


def test_overwrite_spares_a_model_that_was_saved_after_training_began(walks, tmp_path):
    paused = iter(Training(walks, recipe="rgan", out=tmp_path / "model", overwrite=True))
    next(paused)
    lab.fit(walks, recipe="rgan", seed=1, steps=2, progress=False).save(tmp_path / "model")
    with pytest.raises(lab.InputError, match="already exists"):
        paused.close()
    assert lab.load(tmp_path / "model").header.step == 2


def test_looking_at_the_model_does_not_disturb_training(walks):
    training = Training(walks, **small(steps=4))
    for _ in training:
        training.model().sample(2)
    assert_same(training.model(), fit(walks, steps=4))


@pytest.mark.parametrize("recipe", ["default", "features", "paper", "rgan"])
@pytest.mark.parametrize("rate", [3, 20, 1e12])
def test_a_blow_up_stops_names_the_step_and_keeps_the_last_good_model(
    recipe, rate, walks, tmp_path
):
    out = tmp_path / "model"
    with pytest.raises(lab.DivergedError, match=r"blew up at step \d+") as caught:
        fit(walks, recipe=recipe, steps=200, learning_rate=rate, out=out)
    kept = caught.value.model
    assert f"step {kept.header.step + 1};" in str(caught.value)
    assert np.isfinite(kept.sample(4)).all()
    if kept.header.step:
        assert_same(kept, lab.load(out, "cpu"))
    else:  # an untrained model is not worth a file
        assert not out.exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [({"seed": 1}, "seed 0, not 1"), ({"window": 4}, "window 8, not 4"), ({"batch": 9}, "batch 8")],
)
def test_only_the_same_run_can_be_resumed(change, message, walks, tmp_path):
    fit(walks, steps=1, out=(out := tmp_path / "model"))
    with pytest.raises(lab.InputError, match=message):
        fit(walks, steps=2, out=out, resume=True, **change)
    with pytest.raises(lab.InputError, match="other data"):
        fit(walks + 0.01, steps=2, out=out, resume=True)


@pytest.mark.parametrize(("first", "then"), [("features", "default"), ("default", "features")])
def test_another_recipe_cannot_resume_a_run(first, then, walks):
    with pytest.raises(lab.InputError, match=r"cannot be resumed: .*objective"):
        fit(walks, recipe=then, steps=2, resume=fit(walks, recipe=first, steps=1))


def test_a_longer_run_never_stands_in_for_a_shorter_one(walks, tmp_path):
    fit(walks, steps=3, out=(out := tmp_path / "model"))
    with pytest.raises(lab.InputError, match="already has 3 steps"):
        fit(walks, steps=2, out=out, resume=True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": 0}, "`steps`"),
        ({"stepz": 3}, "`stepz` is not a setting"),
        ({"recovery_weight": 5}, "no use for `recovery_weight`"),
        ({"recipe": "best"}, "no recipe 'best'"),
        ({"seed": -1}, "`seed`"),
        ({"window": 2.5}, "`window`"),
        ({"recipe": "features", "window": 50}, "Windows of 50 steps need"),
        ({"recipe": "features", "joint": True}, "Only the default recipe"),
        ({"recipe": "default", "order": 4}, "no use for `order`"),
        ({"recipe": RECIPES["default"].with_(scaling="none")}, "no use for `scaling='none'`"),
        ({"order": 4}, "no use for `order`.*recipe='features': features, stepwise, kkl, paper"),
        ({"scaling": "auto"}, "recipe='features'"),
        ({"recipe": "rgan", "scaling": "smooth"}, "recipe='default'"),
        ({"order": 4, "pretraining": 1}, "No one recipe"),
        ({"windwo": 3}, "Did you mean `window`"),
        ({"device": "cuda:99"}, "not available"),
        ({"resume": True}, "needs `out`"),
    ],
)
def test_bad_settings_are_named(options, message, walks):
    with pytest.raises(lab.InputError, match=message):
        Training(walks, **options)


OTHER_VALUES = {
    "scaling": "none",
    "batch": 16,
    "width": 4,
    "noise_channels": 2,
    "noise_scale": 0.2,
    "squash": False,
    "n_maps": 5,
    "order": 5,
    "recovery_weight": 1,
    "regularisation_weight": 7,
    "embedding_gradient": "carried",
    "noise_maps": "descend",
    "critic_steps": 3,
    "pretraining": 0,
    "learning_rate": 0.01,
    "map_learning_rate": 0.1,
    "betas": (0.9, 0.5),
    "average_from": 0,
}


@each_recipe
def test_a_recipe_takes_just_the_settings_that_change_its_model(recipe, walks):
    def weights(**change):
        model = fit(walks, recipe=recipe, steps=3, **{"pretraining": 1} | change)
        return torch.cat([weight.flatten() for weight in model.objective.parameters()])

    usual, others = weights(), dict(OTHER_VALUES)
    if recipe == "default":  # it takes no other scaling
        del others["scaling"]
    changing = {k for k, v in others.items() if not torch.equal(usual, weights(**{k: v}))}
    assert changing == OBJECTIVES[RECIPES[recipe].objective].settings & others.keys()


def test_short_series_are_learnt_whole_whatever_holds_them(walks, tmp_path):
    np.save(tmp_path / "walks.npy", walks)
    assert {Training(data).header.window for data in (walks, tmp_path / "walks.npy")} == {8}


def test_the_kept_weights_are_the_plain_mean_of_the_last_steps(walks):
    training = Training(walks, **small("basic", steps=9))
    trail = [training.loop.live.generator.last.weight.detach().clone() for _ in training]
    kept = training.model().objective.generator.last.weight
    torch.testing.assert_close(kept, torch.stack(trail[5:]).mean(0))


@pytest.mark.parametrize("carry", [False, True])
def test_adam_is_torchs_with_clipping_and_decay(carry):
    generator = torch.Generator().manual_seed(0)
    ours, theirs = (torch.nn.Parameter(torch.ones(3, 2)) for _ in range(2))
    adam = Adam([ours], 0.1, (0.5, 0.9), decay=0.5, carry=carry)
    reference = torch.optim.Adam([theirs], 0.1, (0.5, 0.9))
    for step in (0, 499, 500, 1200):
        gradient = 6 * torch.randn(3, 2, generator=generator)
        adam.descend([gradient.clone()], torch.tensor(float(step)))
        if not carry:
            reference.zero_grad()
        theirs.backward(gradient)
        torch.nn.utils.clip_grad_norm_(theirs, 10)
        reference.param_groups[0]["lr"] = 0.1 * 0.5 ** (step // 500)
        reference.step()
        torch.testing.assert_close(ours, theirs)


def test_a_short_run_of_the_basic_model_learns_the_ou_marginals():
    seen, held_out = split(paper_windows("ou")[0], seed=0)
    recipe = profile_recipe("ou", "no_embedding", TrainingParameters())
    training = Training(seen, recipe=recipe, device="cpu")

    def gaps(model):
        return marginal_table(seen, held_out, model.sample_array(4000, seed=0))["CDF gap"]

    assert gaps(training.model()).max() > 0.8
    assert gaps(training.run(progress=False)).max() < 0.2


@pytest.mark.parametrize("recipe", ["rgan", "timegan", "cotgan", "paper"])
def test_each_rival_learns_a_level_and_a_trend(recipe):
    noise = np.random.default_rng(0).normal(size=(256, 6, 1))
    real = np.linspace(1, 2, 6)[:, None] + 0.2 * noise
    options = {"batch": 32, "width": 16, "pretraining": 60, "average_from": None, "order": 3}
    model = fit(real, recipe=recipe, steps=300, learning_rate=0.005, **options)
    assert np.abs(model.sample(500, seed=0).mean(0) - real.mean(0)).mean() < 0.12


def test_a_model_in_memory_resumes_and_is_left_as_it_was(walks):
    early = fit(walks, steps=2, seed=4)
    resumed = lab.fit(walks, steps=4, resume=early, progress=False, device="cpu")
    assert_same(resumed, fit(walks, steps=4, seed=4))
    assert_same(early, fit(walks, steps=2, seed=4))


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_second_run_to_one_file_is_refused_before_it_trains(overwrite, walks, tmp_path):
    options = small(steps=2, out=tmp_path / "model", overwrite=overwrite)
    first, second, third = (Training(walks, seed=seed, **options) for seed in (1, 2, 3))
    for _ in first:
        with pytest.raises(lab.InputError, match="Another run is writing"):
            second.run()
    if not overwrite:
        with pytest.raises(lab.InputError, match="already exists"):
            third.run()
    assert (second.step, third.step) == (0, 0)
    assert_same(lab.load(tmp_path / "model", "cpu"), first.model())
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_a_full_disk_ends_the_run_and_hands_back_the_model(walks, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", Mock(side_effect=OSError(errno.ENOSPC, "")))
    with pytest.raises(lab.LabError, match="No space left") as caught:
        fit(walks, steps=2, out=tmp_path / "model")
    assert_same(caught.value.model, fit(walks, steps=2))
    assert not list(tmp_path.iterdir())


@each_recipe
def test_help_shows_just_a_models_own_settings_with_their_defaults(recipe):
    shown = dict(re.findall(r"(?m)^    (\w+)=(.+?): [^\d]", MODELS[recipe].__doc__))
    assert shown == {name: repr(getattr(RECIPES[recipe], name)) for name in MODELS[recipe].settings}


def test_fit_has_the_arguments_of_training_and_shows_the_defaults_settings():
    of_fit, of_training = (dict(signature(one).parameters) for one in (lab.fit, Training))
    assert of_fit == of_training | {"progress": of_fit["progress"]}
    assert "width=128: " in lab.fit.__doc__


def test_a_long_path_goes_through_the_lstm_in_stretches_that_cudnn_takes(monkeypatch):
    monkeypatch.setattr(recurrent, "LONGEST_SEQUENCE", 4)
    lstm, paths = torch.nn.LSTM(2, 3, 2, batch_first=True), torch.randn(2, 11, 2)
    watched = Mock(wraps=lstm)
    torch.testing.assert_close(recurrent.lstm_states(watched, paths), lstm(paths)[0])
    assert [call.args[0].shape[1] for call in watched.call_args_list] == [4, 4, 3]


def test_the_papers_first_point_term_keeps_the_first_points_own_time():
    x, y = torch.randn(2, 4, 5, 2, generator=torch.Generator().manual_seed(0))
    paper, plain = PaperEPCFD(Recipe(n_maps=2, order=3), 2), lab.EPCFD(2, 2, 3, scale=1)
    plain.load_state_dict(paper.state_dict())
    firsts = plain(x[:, :1], y[:, :1], x_times=[1 / 5], y_times=[1 / 5])
    torch.testing.assert_close(paper.unchecked(x, y), plain(x, y) + 0.1 * firsts)
