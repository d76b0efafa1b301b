"""What the default model draws: for a date, after a history, for a system, and for attributes."""

import re

import numpy as np
import pandas as pd
import pytest

import lab
from lab.gans import Training
from lab.gans.futures import fan_bands, fan_figure
from tests.markets import autoregression, stock, weather


def fit(data, steps=20, **options):
    return lab.fit(data, steps=steps, progress=False, device="cpu", **options)


def returns(frame, by):
    return np.log(frame.Close).groupby([frame[name] for name in by]).diff()


@pytest.fixture(scope="module")
def climate():
    """Every three hours for three years. Only the temperature follows the day and the year."""
    rng, times = np.random.default_rng(0), pd.date_range("2020", "2023", freq="3h", name="time")
    season = -12 * np.cos(2 * np.pi * (times.day_of_year - 15) / 365.25)
    day = 4 * np.cos(2 * np.pi * (times.hour - 15) / 24)
    weather, noise = autoregression(rng, 0.9, (2, len(times)))
    frame = pd.DataFrame(
        {"heat": (12 + season + day + 3 * weather).round(1), "noise": noise}, times
    )
    return frame, fit(frame)


@pytest.fixture(scope="module")
def market():
    """Three stocks with one mood and correlated returns. The third is twice as wild, and late."""
    rng, days = np.random.default_rng(0), pd.bdate_range("2010-01-04", periods=2500)
    mood = np.exp(0.5 * autoregression(rng, 0.97, 2500))
    shocks = np.sqrt(0.6) * rng.normal(size=2500) + np.sqrt(0.4) * rng.normal(size=(3, 2500))
    prices = [[20], [300], [5000]] * np.exp(np.cumsum([[0.01], [0.01], [0.02]] * mood * shocks, 1))
    frames = [
        pd.DataFrame({"Ticker": name, "Date": days, "Close": close}).iloc[first:]
        for name, close, first in zip("ABC", prices, (0, 0, 1200), strict=True)
    ]
    frame = pd.concat(frames, ignore_index=True)
    return frame, pd.Series(mood, days), fit(frame, 100, joint=True)


@pytest.fixture(scope="module")
def prices():
    return stock(0), fit(stock(0))


@pytest.mark.parametrize(
    ("start", "expected"), [("2025-07-15 15:00", 28), ("2025-01-15 03:00", -4)]
)
def test_a_sample_is_drawn_for_its_date(climate, start, expected):
    first = climate[1].sample(1000, 2, seed=0, start_time=start).groupby("path").first()
    assert (first.time == start).all()
    assert first.heat.mean() == pytest.approx(expected, abs=1)
    assert first.heat.std() == pytest.approx(3, rel=0.2)
    assert first.noise.mean() == pytest.approx(0, abs=0.2)


def test_paths_begin_after_the_data_unless_any_time_is_asked_for(climate):
    frame, model = climate
    assert set(model.sample(5, seed=0).groupby("path").time.first()) == {
        pd.Timestamp("2023-01-01 3:00")
    }
    spread = model.sample(2000, 2, seed=0, start_time="any")
    assert spread.time.min() > frame.index[-1] and spread.time.dt.month.nunique() == 12
    assert spread.heat.std() == pytest.approx(frame.heat.std(), rel=0.1)


def test_a_level_returns_from_a_brief_excursion_but_not_from_a_lasting_one(climate):
    frame, model = climate

    def following(rise):
        history = frame.iloc[-200:].assign(noise=frame.noise.iloc[-200:] + rise)
        futures = model.sample(500, 60, seed=0, history=history)
        return history.noise, futures.groupby("time").noise.mean()

    past, means = following(np.linspace(-38, 2, 200).clip(0))
    assert means.iloc[0] == pytest.approx(0.9 * past.iloc[-1], abs=0.3)
    assert abs(means.iloc[-1]) < 0.5
    past, means = following(7)
    assert means.iloc[-1] == pytest.approx(past.iloc[-20:].mean(), abs=1.5)


def test_a_level_starts_where_it_is_told_to(climate):
    paths = climate[1].sample_array(300, 2, seed=0, start={"noise": 2.5})[..., 1]
    np.testing.assert_allclose(paths[:, 0], 2.5, atol=1e-4)
    assert paths[:, 1].mean() == pytest.approx(0.9 * 2.5, abs=0.25)


def test_futures_go_on_from_the_last_price_and_date_of_a_newer_history(prices):
    history = stock(1, rows=300, price=7.0).set_axis(
        pd.bdate_range("2030", periods=300, name="Date")
    )
    futures = prices[1].sample(500, 5, seed=0, history=history)
    assert list(futures) == ["path", "Date", *history]
    first = futures.groupby("path").first()
    assert (first.Date == history.index[-1] + pd.offsets.BDay()).all()
    assert first.Open.median() == pytest.approx(history.Close.iloc[-1], rel=0.005)
    assert (futures.Low <= futures[["Open", "Close"]].min(axis=1)).all()


def test_futures_are_wilder_after_a_storm_than_after_a_calm(market):
    frame, mood, model = market
    recent, spreads = mood.iloc[1500:].rolling(20).mean(), []
    for day in (recent.idxmin(), recent.idxmax()):
        futures = model.sample(300, 5, seed=0, history=frame[frame.Date <= day])
        spreads.append(returns(futures, ["path", "Ticker"]).std())
    assert spreads[1] > 0.5 * recent.max() / recent.min() * spreads[0]


def test_a_joint_sample_keeps_each_series_name_level_size_and_correlation(market):
    frame, _, model = market
    sample = model.sample(400, 30, seed=0)
    assert list(sample) == ["path", "Ticker", "Date", "Close"]
    assert sample.groupby(["path", "Ticker"]).size().tolist() == [30] * 1200
    starts, ends = (
        sample.groupby(["Ticker", "Date"]).Close.median(),
        frame.groupby("Ticker").Close.last(),
    )
    np.testing.assert_allclose(starts.groupby("Ticker").first(), ends, rtol=0.15)
    wide = sample.assign(r=returns(sample, ["path", "Ticker"])).pivot(
        index=["path", "Date"], columns="Ticker", values="r"
    )
    assert wide.corr().to_numpy()[np.triu_indices(3, 1)] == pytest.approx([0.6] * 3, abs=0.1)
    assert wide.C.std() / wide.A.std() == pytest.approx(2, rel=0.2)


def test_a_joint_model_continues_some_of_its_series_and_refuses_a_stranger(market):
    frame, _, model = market
    futures = model.sample(2, 3, seed=0, history=frame[frame.Ticker == "B"])
    assert set(futures.Ticker) == {"B"} and len(futures) == 6
    with pytest.raises(lab.InputError, match=r"no series 'Z'.*A, B, C"):
        model.sample(1, history=frame.replace("C", "Z"))


def test_only_a_joint_model_stores_names_but_any_continues_each_series(market, tmp_path):
    frame = market[0].replace({"A": "Acme", "B": "Bolt", "C": "Crux"})
    fit(frame, 1).save(tmp_path / "m")
    assert b"Acme" not in (tmp_path / "m").read_bytes()
    history = frame[(frame.Ticker != "Acme") | (frame.Date < "2015")]
    first = lab.load(tmp_path / "m").sample(50, 1, seed=0, history=history).groupby("Ticker")
    last = history.groupby("Ticker").last()
    assert (first.Date.first() == last.Date + pd.offsets.BDay()).all()
    np.testing.assert_allclose(first.Close.median(), last.Close, rtol=0.03)


def test_series_without_a_common_clock_cannot_be_joint(market):
    frame = market[0].query("Ticker == 'A'")
    apart = frame.assign(Ticker=np.where(frame.Date < "2015", "early", "late"))
    with pytest.raises(lab.InputError, match="share a clock"):
        Training(apart, joint=True, series_column="Ticker")


def test_the_spread_of_a_price_grows_as_a_random_walks_does(prices):
    model = fit(prices[0], steps=None)  # whole, as its last stage sets long paths
    closes = np.log(model.sample_array(400, 250, seed=0)[..., 3])
    daily, real = np.diff(closes), np.diff(np.log(prices[0].Close))
    assert daily.std() == pytest.approx(real.std(), rel=0.15)
    assert daily.sum(1).std() == pytest.approx(daily.std() * 249**0.5, rel=0.2)


def test_ten_years_of_a_slow_level_stay_in_its_range():
    days = pd.bdate_range("2010", periods=2500, name="Date")
    index = pd.DataFrame(
        {"VIX": 18 * np.exp(0.35 * autoregression(np.random.default_rng(0), 0.97, 2500))}, days
    )
    late = fit(index).sample_array(40, 2500, seed=0)[:, -500:]
    rare = 18 * np.exp(0.35 * 3.09 * np.array([-1, 1]))  # the true law's, once in a thousand
    assert np.quantile(late, [0.001, 0.999]) == pytest.approx(rare, rel=0.25)
    assert np.quantile(late, [0.1, 0.5, 0.9]) == pytest.approx(
        index.VIX.quantile([0.1, 0.5, 0.9]), rel=0.15
    )


def test_floors_ceilings_and_grids_are_kept():
    real = weather(0)
    sample = fit(real, 200).sample(300, seed=0)
    assert (sample.rain == 0).mean() == pytest.approx((real.rain == 0).mean(), abs=0.05)
    assert (sample.humidity == 100).mean() == pytest.approx(
        (real.humidity == 100).mean(), abs=0.025
    )
    assert sample.temperature.equals(sample.temperature.round(1))
    assert sample.visitors.dtype == np.int64 and sample.visitors.min() == 0


def test_a_label_keeps_its_persistence_and_its_effect():
    rng = np.random.default_rng(0)
    state = np.cumsum(rng.random(3000) < 0.1) % 3
    modes = np.array(["idle", "warm", "run"])
    frame = pd.DataFrame({"power": np.array([0, 10, 50])[state] + rng.normal(size=3000)})
    frame = frame.assign(mode=modes[state], time=pd.date_range("2020", periods=3000, freq="min"))
    sample = fit(frame, 50).sample(300, 20, seed=0)
    after = sample.groupby("path")["mode"].shift(-1)
    assert (after == sample["mode"])[after.notna()].mean() == pytest.approx(0.9, abs=0.03)
    assert ((sample["mode"] == "idle") & (after == "run")).mean() < 0.002
    assert sample.groupby("mode").power.mean()[modes].tolist() == pytest.approx(
        [0, 10, 50], abs=1.5
    )


def test_attributes_are_drawn_with_their_series_or_given_and_none_leaks(tmp_path):
    rng, frames = np.random.default_rng(0), []
    for shop in range(24):
        region = "atoll" if shop == 0 else ("north", "south")[shop % 2]
        sales = (60 if region == "south" else 30) + 3 * autoregression(rng, 0.5, 100)
        columns = {"shop": f"s{shop}", "day": pd.date_range("2020", periods=100), "sales": sales}
        frames.append(
            pd.DataFrame(columns | {"region": region, "rent": int(rng.integers(2e4, 9e4))})
        )
    real = pd.concat(frames)
    model = fit(real)
    model.save(tmp_path / "m")
    sample, stored = model.sample(200, seed=0), (tmp_path / "m").read_bytes()
    assert sample.groupby("path")[["region", "rent"]].nunique().eq(1).all().all()
    assert sample.groupby("region").sales.mean().to_dict() == pytest.approx(
        {"north": 30, "south": 60}, abs=3
    )
    numbers = {float(number) for number in re.findall(rb"\d+(?:\.\d+)?", stored)}
    assert b"atoll" not in stored and numbers.isdisjoint(real.rent)
    assert not set(sample.rent) & set(real.rent)
    south = model.sample(50, seed=0, given={"region": "south"})
    assert set(south.region) == {"south"} and south.sales.mean() == pytest.approx(60, abs=3)


def test_short_series_keep_their_course_in_time():
    rng, steps = np.random.default_rng(0), np.arange(24)
    curves = 5 * np.sin(steps / 4) + rng.normal(size=(300, 24)) * (0.2 + steps / 20)
    sample = fit(curves[..., None]).sample(1000, seed=0)[..., 0]
    np.testing.assert_allclose(sample.mean(0), 5 * np.sin(steps / 4), atol=0.35)
    np.testing.assert_allclose(sample.std(0), 0.2 + steps / 20, rtol=0.3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": {"Close": 1}}, "`start` cannot be used"),
        ({"start_time": "2031-01-01"}, "leave out `start_time`"),
        ({"history": stock(0).iloc[::5]}, "but the history's are every week"),
        ({"history": stock(0).replace(stock(0).Close.iloc[-1], -1)}, "ends at -1"),
        ({"history": stock(0).drop(columns="Volume")}, "lacks 'Volume'"),
        ({"history": stock(0).reset_index(drop=True)}, "no time column|column of dates"),
    ],
)
def test_a_history_that_does_not_fit_is_refused(prices, options, message):
    with pytest.raises(lab.InputError, match=message):
        prices[1].sample(1, **{"history": prices[0]} | options)


def test_the_fan_holds_the_quantiles_of_one_series(market):
    frame, _, model = market
    futures = model.sample(50, 4, seed=0, history=frame)
    last = futures[(futures.Ticker == "B") & (futures.Date == futures.Date.max())].Close
    assert fan_bands(futures, "Close", "B")[0.95].iloc[-1] == pytest.approx(last.quantile(0.95))
    lines = {trace.name: trace for trace in fan_figure(frame, futures, "Close", "B").data}
    assert lines["history"].y[-1] == frame[frame.Ticker == "B"].Close.iloc[-1]
    assert lines["median"].y[-1] == pytest.approx(last.median())


def test_training_stops_by_itself_at_its_best_and_resuming_changes_nothing(tmp_path):
    noise = np.random.default_rng(0).normal(size=(300, 2))
    model = fit(noise, None, out=tmp_path / "m", batch=32)
    assert model.header.step < 2000
    training = Training(noise, out=tmp_path / "m", resume=True, device="cpu")
    assert training.finished and not list(training)
    kept = training.loop.live._held_out_loss(model.objective.generator).item()
    assert kept == pytest.approx(model.history["held out"].min(), abs=1e-3)


def test_a_close_is_unchanged_about_as_often_as_in_the_data():
    rng = np.random.default_rng(0)
    close = 50 * np.exp(np.cumsum(0.01 * rng.normal(size=1500) * (rng.random(1500) > 0.2)))
    open_ = np.roll(close, 1) * np.exp(0.005 * rng.normal(size=1500))
    high, low = np.fmax(open_, close) + rng.random(1500), np.fmin(open_, close) - rng.random(1500)
    bars = pd.DataFrame({"Open": open_, "High": high, "Low": low, "Close": close}).iloc[1:]
    moves = np.diff(fit(bars, 200).sample_array(200, seed=0)[..., 3])
    assert np.mean(np.abs(moves) < 1e-12) == pytest.approx(0.2, abs=0.04)


def test_a_column_that_starts_late_does_not_make_its_neighbour_noisier():
    rng = np.random.default_rng(0)
    pair = rng.normal(size=(2000, 1)) + 0.3 * rng.normal(size=(2000, 2))
    holed = pair.copy()
    holed[:1400, 0] = np.nan
    sample = fit(holed, 150).sample(300, seed=0)
    assert sample[..., 1].std() == pytest.approx(pair[:, 1].std(), rel=0.1)
    assert np.diff(sample).std() == pytest.approx(np.diff(pair).std(), rel=0.15)


@pytest.mark.parametrize("seed", range(3))
def test_a_short_accelerating_level_rises_on_but_does_not_explode(seed):
    rising = np.exp(np.arange(60) / 15) + np.random.default_rng(seed).normal(0, 0.3, 60)
    table = pd.DataFrame({"x": rising}, pd.date_range("2020", periods=60, name="day"))
    model = lab.fit(table, kinds={"x": "level"}, steps=1, progress=False, device="cpu")
    ends = model.sample_array(200, 30, seed=0, history=table[:45])[:, -1]
    assert rising[44] < np.median(ends) < np.exp(74 / 15)  # which is where it truly goes
