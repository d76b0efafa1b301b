import json
import os
import pickle
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import save_file

import lab
from lab.causal.bank import MOST_FILTERS
from lab.draws import Draws
from lab.gans import Training
from lab.gans.objectives.features import Calibration, Oscillators


@pytest.fixture(scope="module", params=["default", "features"])
def bar_model(request, bar_model, bars):
    """The shared model of the `features` recipe, and beside it one of the default."""
    if request.param == "features":
        return bar_model
    return lab.fit(bars, progress=False, device="cpu")  # whole, as its last stage sets long paths


def fit(data, steps=2, recipe="default", **options):
    return lab.fit(
        data, steps=steps, recipe=recipe, batch=16, progress=False, device="cpu", **options
    )


def test_samples_are_dated_valid_bars_in_the_datas_units_also_after_a_reload(
    bar_model, bars, tmp_path
):
    bar_model.save(tmp_path / "model")
    sample = lab.load(tmp_path / "model", "cpu").sample(200, seed=3)
    pd.testing.assert_frame_equal(sample, bar_model.sample(200, seed=3))
    assert list(sample) == ["path", "Date", "Open", "High", "Low", "Close", "Volume"]
    assert bars.Close.min() < sample.Close.median() < bars.Close.max()
    assert bars.Volume.quantile(0.05) < sample.Volume.median() < bars.Volume.quantile(0.95)
    body = sample[["Open", "Close"]]
    assert ((sample.Low > 0) & (sample.Low <= body.min(axis=1))).all()
    assert ((sample.High >= body.max(axis=1)) & (sample.Volume >= 0)).all()
    assert (sample.Date > bars.Date.max()).all()
    assert (sample.Date.dt.day_of_week < 5).all()


def test_late_steps_of_a_long_path_behave_like_its_early_ones(bar_model, bars):
    returns = np.diff(np.log(bar_model.sample_array(2000, 252, seed=0)[..., 3]), axis=1)
    real = np.log(bars.Close).groupby(bars.Ticker).diff().std()
    by_step = returns.std(0)
    assert by_step.max() < 1.35 * by_step.min()  # no seam at any step
    assert by_step[-20:].mean() == pytest.approx(by_step[:20].mean(), rel=0.05)
    assert by_step.mean() == pytest.approx(real, rel=0.25)
    # Returns that remember each other beyond the window would misstate a year's risk.
    in_window = returns[:, :20].sum(1).std() / np.sqrt(20)
    assert returns.sum(1).std() / np.sqrt(251) == pytest.approx(in_window, rel=0.15)
    assert bar_model.header.space.changes == [0, 1]


def test_reconstruction_follows_each_window_and_keeps_its_labels(bar_model, bars):
    rebuilt = bar_model.reconstruct(bars, steps=0).merge(
        bars, on=["Ticker", "Date"], suffixes=("", "_real")
    )
    assert len(rebuilt) == 2 * 580
    bodies = np.log(rebuilt.Close / rebuilt.Open), np.log(rebuilt.Close_real / rebuilt.Open_real)
    assert np.corrcoef(*bodies)[0, 1] > 0.9


def test_the_search_gives_prices_back_to_the_cent(bar_model, bars):
    real = bars.tail(101)
    rebuilt = bar_model.reconstruct(real)
    assert np.abs(rebuilt.Close.to_numpy() - real.Close[1:]).max() <= 0.011


@pytest.mark.parametrize(
    "options",
    [
        {"recipe": "paper"},
        {"recipe": "paper", "first_state": "fresh"},
        {"recipe": "timegan", "steps": 60},
    ],
)
def test_the_search_beats_one_pass_and_a_flat_line_and_leaves_the_model_alone(options, walks):
    model, real = fit(walks, **options), walks[:8]
    before = model.sample(2, seed=0)
    with torch.inference_mode():
        once, short, searched = (
            np.abs(model.reconstruct(real, steps=steps) - real).mean((1, 2))
            for steps in (0, 1, 150)
        )
    assert (short <= once).all()
    assert searched.mean() < min(once.mean() / 4, np.abs(real - real.mean(1, keepdims=True)).mean())
    np.testing.assert_array_equal(model.sample(2, seed=0), before)


def test_no_steps_is_the_papers_single_pass(walks):
    model, real = fit(walks, recipe="paper", scaling="none"), torch.as_tensor(walks).float()
    once = model.objective.generator(model.objective.embedding(real), draws=None)
    torch.testing.assert_close(model.reconstruct(real, steps=0), once)


@pytest.mark.parametrize("recipe", ["default", "features", "paper"])
@pytest.mark.parametrize("kind", [np.asarray, np.float32, torch.as_tensor])
def test_arrays_come_back_as_the_same_kind(kind, recipe, walks):
    data = kind(1000 + 50 * walks)
    model = fit(data, recipe=recipe)
    sample, rebuilt = model.sample(50, length=11), model.reconstruct(data, steps=1)
    assert type(sample) is type(rebuilt) is type(data)
    assert (sample.shape, rebuilt.shape, rebuilt.dtype) == ((50, 11, 1), data.shape, data.dtype)
    assert sample.dtype == data.dtype
    assert 600 < sample.mean() < 1400


def test_the_file_holds_no_training_row(bar_model, bars, tmp_path):
    recipe = bar_model.header.recipe
    bar_model.save(tmp_path / "model")
    content = (tmp_path / "model").read_bytes()
    assert not any(str(volume).encode() in content for volume in bars.Volume)
    encoded = Training(bars, recipe=recipe).windows.rows
    for rows in (bars.iloc[:, 2:].to_numpy(float), encoded[np.isfinite(encoded).all(axis=1)]):
        for dtype in (np.float32, np.float64):
            assert not any(row.astype(dtype).tobytes() in content for row in rows[::10])
    undated = bars.drop(columns="Date")  # more years may show a season, which has weights
    few, many = (fit(data, recipe=recipe).tensors for data in (undated.head(100), undated))
    # Only the number of filters that the bank keeps depends on the data, and that is bounded.
    for name, tensor in many.items():
        is_bank = name.endswith(("bank.filters", "bank.prior"))
        assert len(tensor) <= 1 + MOST_FILTERS if is_bank else tensor.shape == few[name].shape


@pytest.mark.parametrize("recipe", ["default", "features"])
def test_each_series_own_constant_stays_out_of_the_samples(recipe, bars):
    model = fit(bars.assign(rate=bars.Ticker.map({"IBM": 0.25, "MSFT": 4.75})), recipe=recipe)
    rates = model.sample(200, seed=0).groupby("path").rate
    assert (rates.nunique() == 1).all()
    assert not rates.first().isin([0.25, 4.75]).any()


def test_a_model_replaces_only_an_earlier_state_of_its_own_run(walks, tmp_path):
    early, late, other = fit(walks, 1), fit(walks, 2), fit(walks, 3, seed=1)
    rekinded = fit(walks, 3, kinds={"x0": "level"})
    path, notes = tmp_path / "model", tmp_path / "notes.txt"
    notes.write_text("mine")
    for model in (early, late, late):
        model.save(path)
    for model, taken in ((early, path), (other, path), (rekinded, path), (late, notes)):
        with pytest.raises(lab.InputError, match="already exists"):
            model.save(taken)
    with pytest.raises(lab.InputError, match="already exists"):
        fit(walks, out=notes)
    assert (lab.load(path).header.step, notes.read_text()) == (2, "mine")
    other.save(path, overwrite=True)
    assert lab.load(path).header.seed == 1


def test_a_save_that_is_cut_off_leaves_the_last_checkpoint(walks, tmp_path, monkeypatch):
    fit(walks, 1).save(tmp_path / "model")

    def full_disk(_):
        raise OSError("no space")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        fit(walks, 2).save(tmp_path / "model")
    assert [path.name for path in tmp_path.iterdir()] == ["model"]
    assert lab.load(tmp_path / "model").header.step == 1


def rewritten(path, model, tensors=None, **changes):
    with safe_open(path, "pt") as file:
        ((key, text),) = file.metadata().items()
    save_file(tensors or model.tensors, path, {key: json.dumps(json.loads(text) | changes)})


def edited(path, model, part, **changes):
    rewritten(path, model, **{part: model.header.model_dump(mode="json")[part] | changes})


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path, _: path.write_bytes(path.read_bytes()[:-100]), "cut short"),
        (lambda path, _: path.write_bytes(b""), "not a model file"),
        (lambda path, _: path.write_bytes(pickle.dumps({"a": 1})), "not a model file"),
        (lambda path, _: path.unlink(), "no model file"),
        (lambda path, _: save_file({"a": torch.ones(1)}, path), "not a model from"),
        (lambda path, model: rewritten(path, model, version=99), "format version 99"),
        (lambda path, model: rewritten(path, model, recipe=None), "header cannot be read"),
        (lambda path, model: rewritten(path, model, window="x"), r"read \(window: input should"),
        (lambda path, model: rewritten(path, model, version="1"), "header cannot be read"),
        (lambda path, model: rewritten(path, model, step=7), "losses do not match"),
        (lambda path, model: edited(path, model, "space", channels=["a"]), "header"),
        (lambda path, model: edited(path, model, "space", integer=[]), "header"),
        (lambda path, model: edited(path, model, "recipe", width=3), "do not match"),
        (lambda path, model: edited(path, model, "recipe", objective="x"), "no objective 'x'"),
        (lambda path, model: rewritten(path, model, {"a": torch.ones(1)}), "do not match"),
        (lambda path, model: rewritten(path, model, {"a": torch.ones(1) / 0}), "infinite"),
    ],
)
def test_a_damaged_or_foreign_file_gets_a_clear_error(spoil, message, bar_model, tmp_path):
    bar_model.save(path := tmp_path / "model")
    spoil(path, bar_model)
    with pytest.raises(lab.InputError, match=message):
        lab.load(path)


def test_a_device_that_fails_is_blamed_and_not_the_file(bar_model, tmp_path, monkeypatch):
    bar_model.save(path := tmp_path / "model")
    monkeypatch.setattr(torch.nn.Module, "to", Mock(side_effect=torch.OutOfMemoryError("no room")))
    with pytest.raises(lab.LabError, match=r"^The model is sound.*no room.*--device cpu"):
        lab.load(path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((0,), "`n`"), ((2.5,), "`n`"), ((1, 0), "`length`"), ((10**9,), "the limit is")],
)
def test_bad_sizes_are_refused(arguments, message, bar_model):
    with pytest.raises(lab.InputError, match=message):
        bar_model.sample(*arguments)


def test_a_model_without_an_encoder_says_so(walks):
    with pytest.raises(lab.InputError, match="cannot reconstruct"):
        fit(walks, recipe="rgan").reconstruct(walks)


def test_the_oscillators_follow_their_recurrence_across_chunks():
    bank, white = (
        Oscillators(6),
        torch.randn(3, 150, 12, generator=torch.Generator().manual_seed(0)),
    )
    a = torch.complex(-bank.log_damping.exp(), bank.frequency).exp()
    first, *drive = torch.view_as_complex(white.unflatten(2, (6, 2))).unbind(1)
    states = [first]
    for noise in drive:
        states.append(a * states[-1] + (1 - a.abs() ** 2).sqrt() * noise)
    expected = torch.view_as_real(torch.stack(states, 1)).flatten(2)
    torch.testing.assert_close(bank(white), expected, atol=1e-4, rtol=0)


def test_calibration_undoes_a_rising_distortion():
    normal = torch.randn(2, 40_000, 4, 2, generator=torch.Generator().manual_seed(0))
    pilot, fresh = 3 + 0.5 * (normal / 2).sinh()
    assert (Calibration(pilot)(fresh) - normal[1]).abs().mean() < 0.01


def test_a_model_without_its_training_state_samples_alike_and_spares_its_file(walks, tmp_path):
    whole = fit(walks, recipe="paper", out=(path := tmp_path / "whole"))
    light = lab.load(path, "cpu", resumable=False)
    with pytest.raises(lab.InputError, match="already exists"):
        light.save(path)
    light.save(small := tmp_path / "small")
    assert small.stat().st_size < path.stat().st_size / 3
    np.testing.assert_array_equal(lab.load(small, "cpu").sample(5, seed=0), whole.sample(5, seed=0))
    with pytest.raises(lab.InputError, match="lacks the state that resuming needs"):
        fit(walks, 3, "paper", out=small, resume=True)


def test_other_recipes_say_that_they_cannot_continue(bars):
    with pytest.raises(lab.InputError, match="cannot go on from a history"):
        fit(bars, recipe="rgan").sample(1, history=bars)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [({"lenght": 63}, "`lenght`.*Did you mean `length`"), ({"decimal": ","}, "none is given")],
)
def test_a_keyword_that_would_do_nothing_is_refused(keywords, message, walks):
    with pytest.raises(lab.InputError, match=message):
        fit(walks).sample(2, **keywords)


def test_a_list_of_arrays_takes_the_models_channels_in_order():
    rows = np.random.default_rng(0).normal(size=(120, 2))
    model = lab.fit(pd.DataFrame(rows, columns=["a", "b"]), recipe="rgan", steps=1, progress=False)
    table = model.read([rows[:50], rows[50:]], {})
    assert table.channels == ("a", "b")
    np.testing.assert_array_equal(table.stack.values, rows)


@pytest.mark.parametrize("recipe", ["features", "paper", "basic", "kkl"])
def test_a_model_with_maps_has_curves_and_they_meet_for_a_perfect_generator(recipe, walks):
    model = lab.fit(walks, recipe=recipe, steps=1, batch=8, order=3, progress=False, device="cpu")
    curves = model.characteristic_curves(walks)
    assert curves.real[0] == pytest.approx(1)
    assert curves.gap > 0.01
    assert list(curves.figure().data[-1].y) == list(curves.generated)

    real = torch.rand(16, *walks.shape[1:])
    model.objective.generate = lambda *_: real
    getattr(model.objective, "blur", torch.zeros(())).zero_()
    assert model.objective.characteristic_curves(real, Draws(real.device)).gap < 1e-5


def test_an_earlier_critic_judges_the_later_generator_by_its_own_maps(walks):
    early, late, other = (
        lab.fit(data, recipe="basic", steps=steps, batch=8, n_maps=1, order=3, progress=False)
        for data, steps in ((walks, 1), (walks, 5), (2 * walks, 1))
    )
    held = late.characteristic_curves(walks, critic=early)
    assert not np.allclose(held.generated, early.characteristic_curves(walks).generated)
    late.objective.distance = early.objective.distance
    np.testing.assert_array_equal(held.generated, late.characteristic_curves(walks).generated)
    with pytest.raises(lab.InputError, match="same data"):
        late.characteristic_curves(walks, critic=other)


def test_a_model_without_maps_says_that_it_has_no_curves(walks):
    model = lab.fit(walks, recipe="rgan", steps=1, batch=4, progress=False, device="cpu")
    with pytest.raises(lab.InputError, match="has no maps"):
        model.characteristic_curves(walks)
