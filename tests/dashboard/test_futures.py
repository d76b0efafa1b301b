"""From a table to futures, without a browser."""

import io

import numpy as np
import pandas as pd
import pytest

from lab.dashboard.futures.figures import positions
from lab.dashboard.futures.tab import FuturesTab
from lab.dashboard.training.run import model_file
from lab.dashboard.training.tab import TrainingTab
from tests.dashboard.tabs import cpu, settled, upload

DAYS = pd.date_range("2020-01-01", periods=120)
STEPS = np.random.default_rng(0).normal(0, 0.01, (2, 120))
TABLE = pd.DataFrame(
    {
        "day": np.tile(DAYS, 2),
        "ticker": np.repeat(["A", "B"], 120),
        "price": (np.exp(STEPS.cumsum(1)) * [[10], [500]]).round(4).ravel(),
    }
)


def opened(table=TABLE, **settings):
    """The Futures tab, after a few steps of training on `table`."""
    training = TrainingTab(cpu(), "100px")
    training.data.receive(upload(table.to_csv(index=False), "prices.csv"))
    tab = FuturesTab(cpu(), training)
    assert settled(tab)[0].startswith("There is no model yet")
    settled(training, steps=3, **settings)
    training.start()
    assert settled(training)[1] == ""
    settled(tab, length=5, n=30)
    return tab


def downloaded(tab):
    return pd.read_csv(io.BytesIO(tab.sample_download.contents(tab.sample_download.ticket)))


@pytest.fixture(scope="module")
def tab():
    return opened()


def test_futures_are_the_librarys_from_the_rows_up_to_the_date(tab):
    status, alert = settled(tab, series="B", origin="2020-03-01")
    assert status.startswith("30 futures of 5 steps from 2020-03-01") and alert == ""
    history = TABLE.query("ticker == 'B' and day <= '2020-03-01'")
    expected = tab.job.frame.model.sample(30, 5, 0, history=history)
    np.testing.assert_allclose(downloaded(tab).price, expected.price)
    assert downloaded(tab).day[0] == "2020-03-02" and "went on past it" in tab.notes.text

    bands = tab.fan.plot.select_one({"name": "bands"}).data
    assert bands["0.5"][0] == history.price.iloc[-1]
    np.testing.assert_allclose(bands["0.95"][1:], expected.groupby("day").price.quantile(0.95))
    real = tab.fan.plot.select_one({"name": "around the origin"}).data
    assert real["value"][-1] == TABLE.price[len(DAYS) + DAYS.get_loc("2020-03-06")]


def test_a_click_chooses_the_nearest_date_and_a_late_one_is_the_last(tab):
    tab.choose(positions(DAYS)[40] + 1e6)
    assert "from 2020-02-10" in settled(tab)[0]
    tab.choose(positions(DAYS)[-1] + 1e10)
    settled(tab)
    assert tab.controls["origin"].widget.value == "2020-04-29"
    assert "went on past it" not in tab.notes.text


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *(("origin", text) for text in ("soon", "1999-01-01", "2031-01-01")),
        ("n", "0"),
        ("length", "1e7"),
    ],
)
def test_a_bad_setting_names_its_control_and_draws_nothing(tab, name, text):
    before = tab.controls[name].asked
    assert f"“{tab.controls[name].label}”" in settled(tab, **{name: text})[1]
    assert not tab.sample_download.ticket
    assert settled(tab, **{name: before})[1] == ""


def test_a_saved_model_is_used_the_same_way(tab):
    settled(tab, series="A", origin="")
    other = FuturesTab(cpu(), TrainingTab(cpu(), "100px"))
    other.model.receive(upload(b"not a model", "notes.safetensors"))
    assert settled(other, length=5, n=30)[1].startswith("notes.safetensors is not a model")
    other.model.receive(upload(model_file(tab.job.frame.model), "saved.safetensors"))
    status, alert = settled(other)
    assert "Not ready" in status and "'price'" in alert and "“History”" in alert
    assert not len(other.fan.plot.select_one({"name": "bands"}).data["time"])
    other.history.receive(upload(TABLE.to_csv(index=False), "prices.csv"))
    assert settled(other)[1] == "" and downloaded(other).equals(downloaded(tab))


@pytest.mark.parametrize(
    "history",
    [TABLE.rename(columns=str.upper)[:120], TABLE[:3], TABLE[:120].drop(columns="ticker")],
)
def test_a_history_is_read_as_the_library_reads_it(tab, tmp_path, history):
    history.to_csv(file := tmp_path / "later.csv", index=False)
    model, other = tab.job.frame.model, FuturesTab(cpu(), TrainingTab(cpu(), "100px"))
    other.model.receive(upload(model_file(model), "saved.safetensors"))
    other.history.receive(upload(file.read_bytes(), file.name))
    status, alert = settled(other, length=2, n=1, origin=DAYS[len(history) - 1].date())
    assert alert == "" and status.startswith("1 future of 2 steps")
    np.testing.assert_allclose(downloaded(other).price, model.sample(1, 2, 0, history=file).price)


def test_a_joint_model_continues_every_series():
    tab = opened(joint="Yes: all as one system")
    assert (
        settled(tab, series="B")[1] == "" and tab.job.frame.futures.paths("B", "price").min() > 100
    )
    assert downloaded(tab).groupby("ticker").size().to_dict() == {"A": 150, "B": 150}


def test_a_table_with_a_zone_is_shown_and_typed_in_local_time():
    hours = pd.date_range("2024-03-29", periods=120, freq="h", tz="Europe/Berlin")
    tab = opened(TABLE[:120].assign(day=hours))
    status, alert = settled(tab, origin="2024-03-30 23:00")
    assert alert == "" and "from 2024-03-30 23:00," in status
    assert pd.Timestamp(downloaded(tab).day[0]) == hours[48]
    bands = tab.fan.plot.select_one({"name": "bands"}).data
    assert list(pd.to_datetime(bands["time"], unit="ms").hour) == [23, 0, 1, 3, 4, 5]
    assert bands["0.5"][0] == TABLE.price[47]


def test_a_repeated_date_is_not_blamed_on_a_column_with_the_files_name():
    training = TrainingTab(cpu(), "100px")
    twice = TABLE[:120].drop(columns="ticker").replace({"day": {DAYS[5]: DAYS[4]}})
    training.data.receive(upload(twice.to_csv(index=False), "prices.csv"))
    assert "lines 6 and 7 give different values at 2020-01-05" in settled(training)[1]


def test_a_table_without_times_is_continued_by_its_steps():
    tab = opened(TABLE[["price"]][:120])
    assert settled(tab, origin=50)[1] == ""
    assert list(tab.job.frame.times) == [51, 52, 53, 54, 55]


def test_another_recipe_gives_fresh_samples_and_says_so():
    tab = opened(recipe="RGAN")
    status, alert = settled(tab)
    assert status.startswith("30 fresh samples") and "cannot go on from a history" in alert
    assert len(downloaded(tab)) == 150 and tab.caption.text == "price of fresh samples"
