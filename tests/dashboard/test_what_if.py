"""Pins, plans, unusual cells, chosen paths and the backtest, without a browser."""

import io

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import lab
from lab.cli import app
from lab.dashboard.futures.figures import positions
from lab.dashboard.futures.tab import FuturesTab
from lab.dashboard.futures.unusual import most_unusual
from lab.dashboard.training.run import model_file
from lab.dashboard.training.tab import TrainingTab
from lab.gans import Model
from tests.dashboard.harness import until
from tests.dashboard.tabs import cpu, settled, upload

DAYS = pd.date_range("2020-01-01", periods=300)
AHEAD = pd.date_range("2020-10-27", periods=10)
FRESH = {"origin": "2020-10-26", "length": 5, "n": 40}


def markets():
    """A and B move together, and C alone."""
    rng = np.random.default_rng(0)
    common, own = rng.normal(0, 0.01, 300), rng.normal(0, 0.002, (3, 300))
    steps = own + np.array([common, common, rng.normal(0, 0.01, 300)])
    prices = np.exp(steps.cumsum(1)) * [[10], [500], [70]]
    names = np.repeat(["A", "B", "C"], 300)
    return pd.DataFrame(
        {"day": np.tile(DAYS, 3), "ticker": names, "price": prices.round(2).ravel()}
    )


def shop():
    """A promotion doubles what is sold. It seldom rains, and on day 200 far too much is sold."""
    rng = np.random.default_rng(0)
    promo, rain = rng.random(300) < 0.3, rng.exponential(5, 300) * (rng.random(300) < 0.2)
    sold = rng.poisson(100 * (1 + promo)) + 300 * (np.arange(300) == 200)
    sky = rng.choice(["clear", "cloud", "fog"], 300)
    return pd.DataFrame(
        {"day": DAYS, "sold": sold, "promo": promo * 1, "rain": rain.round(1), "sky": sky}
    )


MARKETS, SHOP = markets(), shop()


@pytest.fixture(scope="module")
def joint():
    return lab.fit(MARKETS, steps=2, joint=True, progress=False)


@pytest.fixture(scope="module")
def labelled():
    return lab.fit(SHOP[:260], steps=2, progress=False)


def opened(model, table, **typed):
    tab = FuturesTab(cpu(), TrainingTab(cpu(), "100px"))
    tab.model.receive(upload(model_file(model), "model.safetensors"))
    tab.history.receive(upload(table.to_csv(index=False), "history.csv"))
    assert settled(tab, **FRESH | typed)[1] == ""
    return tab


def saved(download):
    return download.contents(download.ticket)


def frame_of(download):
    return pd.read_csv(io.BytesIO(saved(download)), parse_dates=["day"])


def pin(tab, step, value):
    tab.click(positions(AHEAD)[step] + 1e6, value)
    return settled(tab)[0]


def drawn(tab, name):
    return tab.fan.plot.select_one({"name": name}).data


def moves(tab):
    return {item["title"]: item["move"] for item in tab.sketches.items}


def by_command(tab, folder, known, *more):
    """What `lab sample --known` writes for the files that the tab was given."""
    for picker in tab.model, tab.history:
        (folder / picker.value.name).write_bytes(picker.value.content)
    (folder / "known.csv").write_bytes(known)
    files = [f"--{name}={folder / name}.csv" for name in ("history", "known", "out")]
    arguments = [str(folder / "model.safetensors"), *files, "--n=40", "--seed=0", "--device=cpu"]
    CliRunner().invoke(app, ["sample", *arguments, *more], catch_exceptions=False)
    return (folder / "out.csv").read_bytes()


def test_a_pin_moves_the_series_that_go_with_it_and_is_the_commands_scenario(joint, tmp_path):
    tab = opened(joint, MARKETS)
    plain, bands = frame_of(tab.sample_download), dict(drawn(tab, "bands"))
    target = 0.95 * MARKETS.price[299]
    assert "given 1 known cell," in pin(tab, 3, target) and tab.warning.text == ""

    assert saved(tab.known_download).decode().split() == [
        "ticker,day,price",
        f"A,2020-10-30,{target:.2f}",
    ]
    assert saved(tab.sample_download) == by_command(
        tab, tmp_path, saved(tab.known_download), "--length=5"
    )
    day = frame_of(tab.sample_download).query("day == @AHEAD[3]").groupby("ticker").price
    assert set(day.get_group("A")) == {round(target, 2)}
    assert day.mean()["B"] / MARKETS.price[599] == pytest.approx(0.95, abs=0.015)
    assert "→" in moves(tab)["B · price"] and moves(tab)["C · price"] == "No clear move"
    np.testing.assert_array_equal(drawn(tab, "plain bands")["0.95"], bands["0.95"])

    tab.drag(3, None)
    settled(tab)
    assert frame_of(tab.sample_download).equals(plain) and not tab.known_download.ticket
    assert not len(drawn(tab, "plain bands")["time"]) and not len(drawn(tab, "pins")["time"])


def test_a_pin_costs_one_draw_and_a_look_at_another_series_none(joint, monkeypatch):
    tab, draws, draw = opened(joint, MARKETS), [], Model.draw
    monkeypatch.setattr(Model, "draw", lambda *given: draws.append(1) or draw(*given))
    pin(tab, 0, MARKETS.price[299])
    tab.look_at("B", "price")
    assert "given 1 known cell" in settled(tab)[0] and tab.caption.text == "price of B"
    assert len(draws) == 1 and not len(drawn(tab, "pins")["time"])


def test_a_pin_is_dragged_typed_set_aside_and_removed(labelled):
    tab = opened(labelled, SHOP)
    pin(tab, 1, 104.4)
    tab.drag(1, [positions(AHEAD)[9], 96.7])  # past the fan's end
    settled(tab)
    assert frame_of(tab.known_download).to_numpy().tolist() == [[AHEAD[4], 97]]
    tab.use_chip(tab.chips.items[0]["key"], "set", 111)
    settled(tab)
    assert list(drawn(tab, "pins")["value"]) == [111] == [drawn(tab, "bands")["0.01"][-1]]

    assert "known cell" not in settled(tab, length=3)[0] and "Left out" in tab.warning.text
    assert "1 known cell" in settled(tab, length=5)[0] and tab.warning.text == ""
    tab.use_chip(tab.chips.items[0]["key"], "remove")
    assert "known cell" not in settled(tab)[0] and tab.chips.items == []
    tab.click(positions(DAYS)[295], 100)
    assert "from 2020-10-22, by" in settled(tab)[0]


def test_a_click_gives_a_value_that_the_column_can_have(labelled):
    tab = opened(labelled, SHOP)
    for step, (column, height) in enumerate([("promo", 1.7), ("rain", -2.0), ("sky", 1.8)]):
        settled(tab, channel=column)
        pin(tab, step, height)
    assert list(tab.pins.values()) == [1, 0, "fog"] and tab.warning.text == ""
    assert set(frame_of(tab.sample_download).query("day == @AHEAD[2]").sky) == {"fog"}
    boxes = pd.DataFrame(drawn(tab, "boxes")).set_index("x").loc[positions(AHEAD)[2]]
    assert boxes.height.tolist() == [0, 0, 1]
    assert moves(tab)["sky = fog"].endswith("→ 100%\n2020-10-29")


def test_a_plan_is_the_commands_and_its_cells_are_pins(labelled, tmp_path):
    tab = opened(labelled, SHOP, origin="", length="")
    plan = b"DAY,promo,sky\n2020-10-28,1,\n2020-10-29,0,fog\n2020-11-20,1,\n"
    tab.plan.receive(upload(plan, "plan.csv"))
    status = settled(tab, channel="promo")[0]
    assert status.startswith("40 futures of 25 steps from 2020-10-26, given 4 known cells")
    assert saved(tab.sample_download) == by_command(tab, tmp_path, plan)
    sold = frame_of(tab.sample_download).groupby("day").sold.mean()
    assert sold["2020-10-28"] > 1.6 * sold["2020-10-29"]

    tab.drag(1, None)
    tab.drag(2, [positions(AHEAD)[3], 1])
    assert "3 known cells" in settled(tab)[0] and sorted(drawn(tab, "pins")["step"]) == [3, 24]
    assert saved(tab.sample_download) == by_command(
        tab, tmp_path, saved(tab.known_download), "--overwrite"
    )
    tab.clear()
    assert "from 2020-10-06, by" in settled(tab)[0]
    tab.plan.receive(upload(SHOP[["day", "promo"]][270:].to_csv(index=False), "past.csv"))
    assert "30 steps from 2020-09-26, given 30" in settled(tab)[0]


def test_a_plain_model_draws_every_series_that_a_plan_names(tmp_path):
    tab = opened(lab.fit(MARKETS, steps=1, progress=False), MARKETS[:600], series="B")
    plan = f"ticker,day,price\nA,2020-10-28,{MARKETS.price[299]}\n".encode()
    tab.plan.receive(upload(plan, "plan.csv"))
    assert "given 1 known cell" in settled(tab)[0]
    assert saved(tab.sample_download) == by_command(tab, tmp_path, plan, "--length=5")


@pytest.mark.parametrize(
    "times",
    [None, np.arange(300) / 2, pd.date_range("2024-10-15", periods=300, freq="h", tz="CET")],
    ids=["steps", "numbers", "an hour that comes twice"],
)
def test_pins_work_on_any_clock(times, tmp_path):
    table = MARKETS[["price"]][:300].assign(**({} if times is None else {"time": times}))[:289]
    tab = opened(lab.fit(table, steps=1, progress=False), table, origin="")
    tab.choose(1e15)
    settled(tab)
    for step in 1, 4:
        tab.click(positions(tab.job.frame.times)[step], table.price[288])
    assert "2 known cells" in settled(tab)[0] and list(drawn(tab, "pins")["step"]) == [1, 4]
    assert saved(tab.sample_download) == by_command(
        tab, tmp_path, saved(tab.known_download), "--length=5"
    )


def test_an_impossible_or_unlikely_scenario_says_so_and_keeps_its_pins(joint):
    tab = opened(joint, MARKETS)
    assert pin(tab, 2, -3).startswith("No futures meet") and "always positive" in tab.warning.text
    assert not (tab.sample_download.ticket or tab.few_download.ticket)
    assert not len(drawn(tab, "bands")["time"]) and len(drawn(tab, "plain bands")["time"])
    assert list(drawn(tab, "pins")["value"]) == [-3]
    assert "1 known cell" in pin(tab, 2, 0.9 * MARKETS.price[299])
    assert "very unlikely" in tab.warning.text and tab.sample_download.ticket


@pytest.mark.parametrize(
    ("plan", "words"),
    [
        ("ticker,day,cost\nA,2020-10-28,1", "“Plan” has the column 'cost'"),
        ("day,price\n2020-10-28,1", "“Plan” needs the column 'ticker'"),
        ("ticker,day,price\nZ,2020-10-28,1", "“Plan” has the series 'Z'"),
        ("ticker,day,price\nA,2020-10-01,9", "“Plan” has a row at 2020-10-01"),
        ("ticker,day,price\nA,2020-12-01,9", "Ask for a greater length"),
    ],
)
def test_a_bad_plan_is_named_and_gives_no_futures(joint, plan, words):
    tab = opened(joint, MARKETS)
    tab.plan.receive(upload(plan, "plan.csv"))
    assert words in settled(tab)[1] + tab.warning.text and not tab.sample_download.ticket


def test_a_few_paths_are_those_that_lab_select_chooses(labelled):
    tab = opened(labelled, SHOP, few=6)
    pin(tab, 1, 120)
    futures = frame_of(tab.sample_download)
    expected = lab.select(futures, 6, seed=0).rows_of(futures)
    pd.testing.assert_frame_equal(frame_of(tab.few_download), expected)
    assert "“Paths to choose” is 41" in settled(tab, few=41)[1]


def test_the_most_unusual_cell_is_marked_and_can_be_revisited(labelled):
    tab = opened(labelled, SHOP)
    tab.unusual.worker.join()
    tab.refresh()
    assert tab.unusual.chips.items[0]["text"].startswith(
        f"1. 2020-07-19: sold {SHOP.sold[200]} (1 in"
    )
    rings = tab.whole.plot.select_one({"name": "unusual in whole series"}).data
    assert [rings[name][-1] for name in rings] == [positions(DAYS)[200], SHOP.sold[200], "1"]
    settled(tab, channel="rain")
    tab.unusual.pick("1")
    assert "from 2020-07-18" in settled(tab)[0] and tab.caption.text.startswith("sold")


def test_a_common_value_is_not_unusual_by_the_luck_of_its_draw(labelled):
    surprises = most_unusual(labelled, labelled.read(SHOP, {})).surprises
    assert len(surprises) == 6 and all(surprise.value != 0 for surprise in surprises)


def backtested(tab):
    tab.backtest.run()
    tab.backtest.worker.join()
    tab.refresh()
    return tab.backtest.status.text


def test_the_backtest_tests_the_model_itself_if_it_has_left_rows_unseen(labelled):
    tab = opened(labelled, SHOP, seed=3)
    expected = lab.backtest(SHOP, 5, 3, model=labelled, progress=False)
    assert expected.summary in backtested(tab) and "by this model" in tab.backtest.status.text
    assert tab.backtest.verdict.text == expected.headline
    assert expected.headline in saved(tab.backtest.page).decode()
    settled(tab, length=6)
    assert "5 steps ahead" in tab.backtest.status.text
    tab.history.receive(upload(SHOP[:280].to_csv(index=False), "shorter.csv"))
    settled(tab)
    assert tab.backtest.verdict.text == "" and not tab.backtest.page.ticket


def test_else_the_backtest_fits_one_like_it_or_says_why_not(joint):
    tab = opened(joint, MARKETS)
    assert "fitted afresh" in backtested(tab)
    model = tab.backtest.worker.job.frame.model
    assert model.joint and model.header.space.calendar.end < joint.header.space.calendar.end
    settled(tab, length=290, n=1)
    assert "a shorter horizon" in backtested(tab) and not tab.backtest.page.ticket


def test_the_backtest_is_of_a_model_with_the_same_settings_and_training():
    table = SHOP[["day", "sold"]]
    run = lab.gans.Training(table, seed=4, kinds={"sold": "difference"}, learning_rate=0.05)
    next(snapshot for snapshot in run if snapshot.step == 2)
    paused = lab.gans.Training(table, resume=run.model()).model()
    tab = opened(paused, table)
    assert "like this model at step 2" in backtested(tab)
    fitted = tab.backtest.worker.job.frame.model.header
    assert (fitted.recipe, fitted.seed, fitted.step) == (paused.header.recipe, 4, 2)
    assert fitted.space.changes == paused.header.space.changes == [0]

    other = lab.fit(table, seed=4, kinds={"sold": "difference"}, steps=1, progress=False)
    tab.model.receive(upload(model_file(other), "slower.safetensors"))
    settled(tab)
    assert tab.backtest.verdict.text == ""


@pytest.mark.parametrize("end", ["Stop", "closing the page"])
def test_a_backtest_shows_its_progress_and_stops(joint, monkeypatch, end):
    def endless(*_, **__):
        while True:
            yield lab.scores.backtest.Stage("forecasts", 30, 120)

    monkeypatch.setattr("lab.dashboard.futures.backtest.backtest_stages", endless)
    tab = opened(joint, MARKETS)
    tab.backtest.run()
    until(lambda: tab.refresh() and "30 of 120" in tab.backtest.status.text)
    assert tab.backtest.bar.share == 0.25 and tab.backtest.run_button.disabled
    tab.backtest.stop() if end == "Stop" else tab.abandon()
    tab.backtest.worker.join()
    tab.refresh()
    assert tab.backtest.status.text.startswith("Stopped") and not tab.backtest.run_button.disabled
