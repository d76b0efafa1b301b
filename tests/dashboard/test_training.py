import asyncio
from dataclasses import replace

import numpy as np
import pandas as pd
import panel as pn
import pytest

import lab
from lab.dashboard.training.figures import channels
from lab.dashboard.training.run import (
    CURVE_POINTS,
    SAMPLE,
    TrainingFrame,
    TrainingJob,
    TrainingSettings,
    built_in,
    model_file,
    sample_file,
)
from lab.dashboard.training.tab import TrainingTab
from lab.dashboard.uploads import Upload
from lab.errors import DivergedError, InputError
from lab.scores.view import View
from lab.tables.reading import read_table
from lab.tables.windows import default_window

FRAME = pd.DataFrame({"=1+1": np.random.default_rng(0).normal(size=80)})
SMALL = TrainingSettings(lambda: read_table(FRAME), "rgan", window=5, steps=4, device="cpu")


def trained(settings=SMALL):
    run = TrainingJob()
    run.configure(settings)
    while run.advance():
        run.settle()
    run.settle()
    return run


def test_watching_a_run_does_not_change_it(tmp_path):
    frame = trained().frame
    (tmp_path / "model").write_bytes(model_file(frame.model).getvalue())
    plain = lab.fit(FRAME, 5, steps=4, recipe="rgan", device="cpu", progress=False)
    assert frame.finished and frame.loss_names == tuple(plain.history)
    np.testing.assert_array_equal(frame.losses, plain.history)
    assert lab.load(tmp_path / "model", "cpu").sample(3, seed=1).equals(plain.sample(3, seed=1))
    assert sample_file(frame.model).readline().strip() == "path,step,'=1+1"


def test_every_frame_holds_the_model_of_its_own_step(monkeypatch):
    monkeypatch.setattr("lab.dashboard.training.run._SECONDS_BETWEEN_FRAMES", 0)
    monkeypatch.setattr("lab.dashboard.training.run._SAMPLING_SHARE", np.inf)
    run = TrainingJob()
    run.configure(SMALL)
    for step in (1, 2, 3):
        run.advance()
        assert run.frame.model.header.step == run.frame.snapshot.step == step


def test_only_reset_discards_a_model():
    run = trained()
    run.configure(replace(SMALL, recipe="cotgan"))
    assert run.frame.model.header.step == 4
    run.reset()
    assert run.frame.model is None and "martingale" in run.frame.loss_names


@pytest.mark.parametrize(("change", "words"), [({"window": 501}, "500"), ({"window": 99}, "rows")])
def test_bad_settings_are_not_trained_with_the_old_ones(change, words):
    run = TrainingJob()
    run.configure(SMALL)
    for attempt in (lambda: run.configure(replace(SMALL, **change)), run.advance):
        with pytest.raises(InputError, match=words):
            attempt()


def test_a_model_that_cannot_be_sampled_can_still_be_downloaded(monkeypatch):
    run = TrainingJob()
    run.configure(SMALL)
    monkeypatch.setattr("lab.dashboard.training.run._SECONDS_BETWEEN_FRAMES", np.inf)
    while run.advance():
        pass
    monkeypatch.setattr("lab.dashboard.training.run.channels", None)
    with pytest.raises(TypeError):
        run.settle()
    assert run.frame.model.header.step == 4


def test_a_timegan_run_that_ends_before_its_generator_learns_says_so():
    assert "too short" in " ".join(trained(replace(SMALL, recipe="timegan")).frame.notes)


def test_training_never_runs_on_other_data_than_the_menu_shows():
    tab = TrainingTab(pn.widgets.Select(options=["cpu"]), "100px")
    tab.recipe.value, tab.steps.value = "rgan", "1"
    content = FRAME.to_csv(index=False).encode()

    async def press_start_while_it_is_read():
        reading = asyncio.create_task(tab.data.receive(Upload("a.csv", len(content), content)))
        await asyncio.sleep(0)
        tab._start()
        assert not tab.worker.running
        await reading

    asyncio.run(press_start_while_it_is_read())
    tab._start()
    tab.worker.join()
    tab.refresh()
    asyncio.run(tab.data.receive(Upload("b.csv", len(content), content)))
    tab.refresh()
    tab.worker.join()
    assert tab.data.menu.value == "a.csv (uploaded)" and list(tab.job.frame.real) == ["=1+1"]
    assert "b.csv came after training began" in tab.alert.text


@pytest.mark.parametrize(
    ("box", "text", "fault"),
    [
        ("steps", "1,000", "Steps: write a number"),
        ("learning_rate", "nan", "Learning rate: write a number"),
        ("steps", "2.5", "steps"),
        ("window", "2.5", "window"),
        ("seed", "2.5", "seed"),
    ],
)
def test_a_number_that_is_not_understood_trains_nothing(box, text, fault):
    tab = TrainingTab(pn.widgets.Select(options=["cpu"]), "100px")
    tab.recipe.value, tab.steps.value = "rgan", "1"
    getattr(tab, box).value = text
    tab.refresh()
    tab._start()
    tab.worker.join()
    tab.refresh()
    assert fault in tab.alert.text and not (tab.job.frame and tab.job.frame.snapshot)

    getattr(tab, box).value = ""
    tab.worker.join()
    tab.refresh()
    assert (tab.alert.text, tab.status.text) == ("", "Ready. Press Start.")


def test_a_reading_option_does_not_bring_back_an_earlier_upload():
    tab = TrainingTab(pn.widgets.Select(options=["cpu"]), "100px")
    content = FRAME.to_csv(index=False).encode()
    asyncio.run(tab.data.receive(Upload("a.csv", len(content), content)))
    tab.data.menu.value = SAMPLE
    asyncio.run(tab._read_again(None))
    tab.worker.join()
    assert tab.data.menu.value == SAMPLE


def test_a_blow_up_is_reported_each_time():
    run = TrainingJob()
    run.configure(replace(SMALL, learning_rate=1e5))
    for _ in range(2):
        with pytest.raises(DivergedError, match="learning rate below"):
            run.advance()


@pytest.mark.parametrize("count", [0, 1, 249, 250, 10_007])
def test_loss_curves_are_short_and_keep_the_mean(count):
    losses = np.arange(1.0, count + 1)[:, None] * [1, -1]
    steps, means = TrainingFrame((), {}, ("a", "b"), losses).loss_curves()
    assert len(steps) <= CURVE_POINTS and list(steps[-1:]) == [count][:count]
    np.testing.assert_allclose(np.diff(steps, prepend=0) @ means, losses.sum(0))


def test_prices_are_shown_as_returns():
    table = built_in()[SAMPLE]()
    windows = table.series[0].values[:200].reshape(10, 20, -1)
    close = np.log(windows[..., table.channels.index("Close")])
    shown = channels(View.fit(table), windows)["Close"]
    np.testing.assert_allclose(shown.paths, close - close[:, :1], atol=1e-12)
    np.testing.assert_allclose(shown.values, np.diff(close), atol=1e-12)
    assert default_window(table) == 20


@pytest.mark.parametrize(
    ("name", "length"), [("Ornstein–Uhlenbeck", 64), ("Rough volatility", 200)]
)
def test_simulated_paths_are_learnt_whole(name, length):
    run = TrainingJob()
    run.configure(TrainingSettings(built_in()[name], device="cpu"))
    assert {channel.paths.shape[1] for channel in run.frame.real.values()} == {length}


def test_nothing_that_needs_a_download_is_offered(monkeypatch):
    monkeypatch.setattr("lab.dashboard.training.run.is_cached", lambda name: name == "eeg")
    assert list(built_in()) == [SAMPLE, "Ornstein–Uhlenbeck", "Rough volatility", "EEG eye state"]
