from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import lab
from lab.dashboard.tables import SAMPLE, built_in
from lab.dashboard.training.figures import channels
from lab.dashboard.training.run import (
    CURVE_POINTS,
    TrainingFrame,
    TrainingJob,
    TrainingSettings,
    model_file,
    sample_file,
)
from lab.dashboard.training.tab import TrainingTab
from lab.errors import DivergedError
from lab.scores.view import View
from lab.tables.windows import default_window
from tests.dashboard.tabs import cpu, settled, upload
from tests.stand_in_gpu import StandInGPU

FRAME = pd.DataFrame({"=1+1": np.random.default_rng(0).normal(size=80)})
CSV = FRAME.to_csv(index=False)
SMALL = TrainingSettings(upload(CSV), "rgan", window=5, steps=4, device="cpu")


@pytest.fixture
def tab():
    tab = TrainingTab(cpu(), "100px")
    tab.data.receive(upload(CSV, "a.csv"))
    settled(tab, recipe="RGAN", steps=2, window=5)
    return tab


def started(tab):
    tab.start()
    return settled(tab)


def trained(settings=SMALL):
    run = TrainingJob()
    run.configure(settings)
    while run.advance():
        run.settle()
    run.settle()
    return run


def test_watching_a_run_does_not_change_it(tmp_path):
    frame = trained().frame
    (tmp_path / "model").write_bytes(model_file(frame.model))
    plain = lab.fit(FRAME, 5, steps=4, recipe="rgan", device="cpu", progress=False)
    assert frame.finished and frame.loss_names == tuple(plain.history)
    np.testing.assert_array_equal(frame.losses, plain.history)
    assert lab.load(tmp_path / "model", "cpu").sample(3, seed=1).equals(plain.sample(3, seed=1))
    assert sample_file(frame.model).splitlines()[0] == "path,step,'=1+1"


def test_the_critics_curves_are_shown_for_a_model_with_maps_and_only_then(tab):
    started(tab)
    assert not any(chart.view.visible for chart in tab.critics)
    tab.discard()
    settled(tab, recipe="KKL on paths")
    started(tab)
    frame = tab.job.frame
    assert tab.critics[0].title.text == "The critic of step 1, held still"
    for chart, curves in zip(tab.critics, (frame.held.curves, frame.curves), strict=True):
        drawn = chart.plot.renderers[-1].data_source.data
        np.testing.assert_array_equal([drawn["real"], drawn["generated"]], curves[1:3])
        assert chart.view.visible and f"gap {curves.gap:.2f}" in chart.caption.text


def test_the_critics_curves_close_as_the_generator_learns():
    noise = pd.DataFrame({"x": np.random.default_rng(0).normal(size=3000)})
    data = upload(noise.ewm(alpha=0.2).mean().to_csv(index=False))
    run = TrainingJob()
    run.configure(replace(SMALL, data=data, recipe="kkl", steps=40))
    run.advance()
    first = run.frame.curves.gap
    while run.advance():
        pass
    run.settle()
    held = run.frame.held
    assert run.frame.curves.gap < first / 2
    assert held.step == 4 and held.curves.gap < held.first_gap / 2


def test_training_goes_on_across_a_change_to_a_stand_in_device(monkeypatch):
    settings = replace(SMALL, recipe="kkl", steps=1)
    run = trained(settings)
    with StandInGPU(monkeypatch):
        for steps, device in ((2, "cuda"), (3, "cpu")):
            run.configure(replace(settings, steps=steps, device=device))
            while run.advance():
                pass
            run.settle()
            assert (run.frame.step, run.frame.model.device.type) == (steps, device)
    stayed = trained(replace(settings, steps=3)).frame
    np.testing.assert_allclose(run.frame.losses, stayed.losses, atol=1e-4)
    np.testing.assert_allclose(run.frame.held.curves.real, stayed.held.curves.real, atol=1e-4)


def test_every_frame_holds_the_model_of_its_own_step(monkeypatch):
    monkeypatch.setattr("lab.dashboard.training.run._SECONDS_BETWEEN_FRAMES", 0)
    monkeypatch.setattr("lab.dashboard.training.run._SAMPLING_SHARE", np.inf)
    run = TrainingJob()
    run.configure(SMALL)
    for step in (1, 2, 3):
        run.advance()
        assert run.frame.model.header.step == run.frame.snapshot.step == step


def test_the_download_changes_with_the_charts_and_not_with_the_slower_words(tab, tmp_path):
    started(tab)
    run = trained(replace(SMALL, steps=3))
    tab.draw(run.frame)
    (tmp_path / "model").write_bytes(tab.model_download.contents(tab.model_download.ticket))
    assert lab.load(tmp_path / "model", "cpu").header.step == 3


def test_a_download_is_of_the_step_that_was_on_show_at_the_click(tab, tmp_path):
    started(tab)
    ticket = tab.model_download.ticket
    started(tab)
    (tmp_path / "model").write_bytes(tab.model_download.contents(ticket))
    assert (lab.load(tmp_path / "model").header.step, tab.job.frame.step) == (2, 4)


def test_only_a_confirmed_reset_discards_a_model(tab):
    started(tab)
    assert "“Model” changed after training began" in settled(tab, recipe="COT-GAN")[1]
    tab.reset()
    settled(tab)
    assert tab.question.visible and tab.model_download.ticket and tab.job.frame.step == 2
    tab.discard()
    assert settled(tab) == ("Ready. Press Start.", "") and not tab.question.visible
    assert tab.job.frame.model is None and "martingale" in tab.job.frame.loss_names


def test_an_extended_run_equals_a_longer_one(tab):
    assert started(tab)[0].startswith("Finished 2 steps") and tab.start_button.label == "Extend"
    assert started(tab)[0].startswith("Finished 4 steps")
    assert tab.controls["steps"].widget.value == "4"
    np.testing.assert_array_equal(tab.job.frame.losses, trained().frame.losses)
    assert "4 are done already" in settled(tab, steps=3)[1]
    assert settled(tab, steps=5) == ("Paused at step 4 of 5.", "")


@pytest.mark.gpu
def test_training_goes_on_across_a_change_of_device():
    run = trained()
    for steps, device in ((6, "cuda"), (8, "cpu")):
        before = run.frame.losses
        run.configure(replace(SMALL, steps=steps, device=device))
        while run.advance():
            pass
        run.settle()
        assert (run.frame.step, run.frame.model.device.type) == (steps, device)
        np.testing.assert_array_equal(run.frame.losses[: len(before)], before)


@pytest.mark.parametrize(("window", "words"), [(501, "500"), (99, "rows")])
def test_bad_settings_are_not_trained_with_the_old_ones(tab, window, words):
    assert words in settled(tab, window=window)[1]
    assert words in started(tab)[1] and not tab.unsaved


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


def test_training_never_runs_on_other_data_than_the_menu_shows(tab):
    tab.data.receive(upload(CSV.replace("=1+1", "other"), "b.csv"))
    started(tab)
    assert list(tab.job.frame.real) == ["other"]
    tab.data.receive(upload(CSV, "late.csv"))
    assert "“Data” changed after training began" in started(tab)[1]
    assert tab.job.frame.step == 2 and not tab.data.widget.disabled
    assert settled(tab, data="b.csv (uploaded)")[1] == ""


@pytest.mark.parametrize(
    ("box", "text", "fault"),
    [
        ("steps", "1,000", "Steps: write a number"),
        ("learning_rate", "nan", "Learning rate: write a number"),
        ("steps", "2.5", "“Steps”"),
        ("window", "2.5", "“Window”"),
        ("seed", "2.5", "“Seed”"),
    ],
)
def test_a_number_that_is_not_understood_trains_nothing(tab, box, text, fault):
    settled(tab, **{box: text})
    assert fault in started(tab)[1] and not tab.unsaved and not tab.start_button.disabled
    assert settled(tab, **{box: ""}) == ("Ready. Press Start.", "")


def test_date_order_belongs_to_one_upload(tab):
    days = [f"{day:02}/{month:02}/2020" for month in range(1, 8) for day in range(1, 13)]
    tab.data.receive(upload(FRAME.assign(date=days[:80]).to_csv(index=False), "days.csv"))
    tab.data.reread(day_first="Day first")
    settled(tab)
    assert "to 2020-07-08" in tab.notes.text
    tab.data.receive(upload("date,x\n01/02/2020,1.5\n03/04/2020,2.5\n", "next.csv"))
    assert "Set “Date order”." in settled(tab)[1]
    settled(tab, data=SAMPLE)
    tab.data.reread(day_first="Month first")
    assert tab.data.widget.value == SAMPLE and tab.data.form.filename == ""


def test_the_form_settles_what_a_date_with_no_row_means(tab):
    rng = np.random.default_rng(0)
    rows = (
        f"2021-{month:02}-{day:02},{rng.integers(1, 6)}"
        for month in range(1, 13)
        for day in (1, 2, 9, 20)
    )
    tab.data.receive(upload("\n".join(["date,sold", *rows]), "sales.csv"))
    assert "“Dates with no row”" in settled(tab)[1]
    tab.data.reread(absent="Zero")
    assert settled(tab)[1] == "" and "306 times without a row were read as zero" in tab.notes.text
    settled(tab, data=SAMPLE)


def test_the_reconstruction_follows_the_real_paths():
    frame = trained(TrainingSettings(steps=1, device="cpu")).frame
    rebuilt = frame.reconstructed["Close"].paths
    np.testing.assert_allclose(rebuilt, frame.real["Close"].paths[: len(rebuilt)], atol=1e-3)


def test_a_table_with_no_complete_window_trains_and_says_how_it_is_drawn():
    sparse = FRAME.assign(seldom=FRAME["=1+1"].cumsum().where(FRAME.index % 3 == 0))
    frame = trained(TrainingSettings(upload(sparse.to_csv(index=False)), steps=1)).frame
    assert frame.step == 1 and "carry the last value" in frame.notes[0]
    assert np.isfinite(frame.real["seldom"].paths).all()


def test_a_run_that_stops_by_itself_says_so_and_offers_no_more(tab, monkeypatch):
    training = tab.job._training
    monkeypatch.setattr(type(training.loop.live), "finished", lambda _: training.step >= 1)
    assert "more would not help" in started(tab)[0] and tab.start_button.disabled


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
    run.configure(TrainingSettings(name, device="cpu"))
    assert {channel.paths.shape[1] for channel in run.frame.real.values()} == {length}


def test_nothing_that_needs_a_download_is_offered(monkeypatch):
    monkeypatch.setattr("lab.dashboard.tables.is_cached", lambda name: name == "eeg")
    assert list(built_in()) == [SAMPLE, "Ornstein–Uhlenbeck", "Rough volatility", "EEG eye state"]
