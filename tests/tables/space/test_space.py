import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from lab.errors import InputError
from lab.tables.reading import read_table
from lab.tables.space import ModelSpace
from lab.tables.windows import Windows
from tests.markets import autoregression, stock, table, weather

PRICES = ["Open", "High", "Low", "Close"]


def walk(seed, shape=1500):
    return np.random.default_rng(seed).normal(size=shape).cumsum(axis=-1)


def crypto():
    frame = stock(0).drop(columns="Adj Close").set_axis(pd.date_range("2018", periods=1500))
    frame["Open"] = frame["Close"].shift().bfill()
    return frame.assign(High=frame[PRICES].max(axis=1), Low=frame[PRICES].min(axis=1))


def quotes():
    bid = 50 * np.exp(0.01 * walk(0))
    spread = np.random.default_rng(1).uniform(1e-4, 1e-3, 1500)
    return pd.DataFrame({"bid": bid, "ask": bid * (1 + spread), "lots": 100.0, "cents": bid * 100})


TABLES = {
    "stocks": table(stock(0), stock(1, 400, price=3, volume=1e3)),
    "cents": table(stock(0).round(2)),
    "currency": table((stock(0, price=1.1)[PRICES]).round(5)),
    "crypto": table(crypto()),
    "yield bars": table(np.log(stock(0)[PRICES] / 110).round(3)),
    "weather": table(weather(0)),
    "quotes": table(quotes()),
    "walks": read_table(walk(0, (60, 2, 20)).transpose(0, 2, 1)),
    "bar windows": table(*(stock(seed, 20, price=10 + 7 * seed) for seed in range(40))),
}


def sample(data, count=200, length=30, spread=1.0, start=None, **choices):
    """What a generator of white noise would give."""
    rng = np.random.default_rng(0)
    space = ModelSpace.model_validate_json(ModelSpace.fit(data, **choices).model_dump_json())
    z = spread * rng.normal(size=(count, length, space.width))
    return space.frame(space.decode(z, rng, start))


def described(frame, **choices):
    return " ".join(ModelSpace.fit(table(frame), **choices).describe())


@pytest.mark.parametrize("scaling", ["auto", "minmax", "none"])
@pytest.mark.parametrize("data", TABLES.values(), ids=TABLES)
def test_decoding_undoes_encoding_after_a_reload(data, scaling):
    space = ModelSpace.fit(data, scaling)
    reloaded = ModelSpace.model_validate_json(space.model_dump_json())
    assert reloaded == space
    windows = Windows.cut(space.encode(data, np.random.default_rng(0)), data, 20)
    assert windows.rows.dtype == np.float32
    starts = windows.disjoint()
    real = np.concatenate([series.values for series in data.series])[starts[:, None] + range(20)]
    restored = reloaded.restore(windows.take(starts), data, starts)
    size = np.abs(real).max(axis=(0, 1))
    np.testing.assert_allclose(restored / size, real / size, atol=1e-6)


@pytest.mark.parametrize("data", TABLES.values(), ids=TABLES)
def test_model_channels_are_about_standard_normal(data):
    z = np.concatenate(ModelSpace.fit(data).encode(data, np.random.default_rng(0)))
    assert np.abs(np.nanmean(z, axis=0)).max() < 0.1
    assert np.abs(np.nanstd(z, axis=0) - 1).max() < 0.1


@pytest.mark.parametrize(
    "name", ["stocks", "cents", "currency", "crypto", "yield bars", "bar windows"]
)
@pytest.mark.parametrize(("spread", "length"), [(1, 30), (100, 5000)])
def test_bars_are_valid_whatever_the_generator_does(name, spread, length):
    bars = sample(TABLES[name], 5, length, spread)
    assert (bars["Low"] <= bars[["Open", "Close"]].min(axis=1)).all()
    assert (bars["High"] >= bars[["Open", "Close"]].max(axis=1)).all()
    assert np.isfinite(bars[PRICES]).all(axis=None)
    assert name == "yield bars" or (bars["Low"] > 0).all()
    assert "Volume" not in bars or (bars["Volume"] >= 0).all()


@pytest.mark.parametrize(
    "names",
    ["OPEN HIGH LOW CLOSE", "o h l c", "PX_OPEN PX_HIGH PX_LOW PX_LAST", "Open High Low Close/Last",
     "BidOpen BidHigh BidLow BidClose", "Open High Low Price", "x0 x1 x2 x3"],
)  # fmt: skip
def test_bars_are_found_under_usual_names(names):
    frame = stock(0)[PRICES].set_axis(names.split(), axis=1)
    assert "price bars" in described(frame if "x0" in names else frame.iloc[:, ::-1])


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("memory", [0, 0.95, 1])
def test_columns_that_are_merely_in_order_are_not_bars(seed, memory):
    rng = np.random.default_rng(seed)
    common = walk(seed, 200) / 14 if memory == 1 else autoregression(rng, memory, 200)
    noise = rng.normal(size=(4, 200)) * rng.uniform(0.02, 0.1)
    shop = np.exp(noise + 0.2 * common * (seed % 2)).T * [120, 2400, 9, 125]
    band = 20 + common[:, None] + 0.1 * noise.T + [0, 1, -1, 0]
    for values in (shop, band):
        assert "bars" not in described(pd.DataFrame(values, columns=list("wxyz")))


@pytest.mark.parametrize("seed", range(10))
def test_real_bars_are_found_without_names(seed):
    bars = stock(seed, 100 + 100 * seed)[PRICES].round(2).set_axis(list("wxyz"), axis=1)
    assert "w, x, y, z: price bars" in described(
        bars.assign(a=walk(seed, len(bars)))[list("awxyz")]
    )


def test_a_few_invalid_bars_are_tolerated_but_names_alone_make_no_bars():
    frame = stock(0)
    frame.iloc[::100, 1] = frame["Low"].iloc[::100]
    frame.iloc[7, 0] = 0
    assert re.search("price bars.* in logs.*Impossible bars.*: 16", described(frame))
    assert "bars" not in described(weather(0).set_axis(PRICES, axis=1))


def test_samples_have_the_users_units_columns_and_dates():
    real = stock(0).round(2)
    frame = sample(table(real))
    assert list(frame) == ["path", "Date", *real]
    assert frame["Close"].median() == pytest.approx(real["Close"].iloc[-20:].median(), rel=0.05)
    assert frame["Volume"].median() == pytest.approx(real["Volume"].median(), rel=0.1)
    assert frame["Volume"].dtype == np.int64
    assert frame[PRICES].equals(frame[PRICES].round(2))
    assert list(frame["Date"][:30]) == list(pd.bdate_range(real.index[-1], periods=31)[1:])


def test_ties_are_kept():
    real, bars = stock(0), sample(table(stock(0)))
    flat = [(f["High"] == f[["Open", "Close"]].max(axis=1)).mean() for f in (real, bars)]
    assert flat[1] == pytest.approx(flat[0], abs=0.015)
    coins = sample(TABLES["crypto"], 1, 500)
    assert np.array_equal(coins["Open"][1:], coins["Close"][:-1])


def test_an_adjusted_close_follows_the_close_and_jumps_as_rarely():
    frame = sample(table(stock(0)))
    ratios = (frame["Adj Close"] / frame["Close"]).to_numpy().reshape(200, 30)
    assert ratios.max() <= 1
    assert np.mean(np.abs(np.diff(ratios)) > 1e-9) == pytest.approx(1 / 63, rel=0.3)
    copied = sample(table(stock(0).assign(**{"Adj Close": lambda f: f["Close"]}).round(2)))
    assert copied["Adj Close"].equals(copied["Close"])


def test_spreads_multiples_and_constants_hold_on_a_long_path():
    frame = sample(TABLES["quotes"], 3, 3000)
    assert (frame["ask"] / frame["bid"]).between(1, 1.002).all()
    np.testing.assert_allclose(frame["cents"], 100 * frame["bid"])
    assert (frame["lots"] == 100).all()
    assert ModelSpace.fit(TABLES["quotes"]).width == 2


def test_positive_bounded_integer_and_discrete_channels_stay_so():
    real = weather(0).assign(gear=np.random.default_rng(0).choice([-1, 0.5, 7], 3000))
    wild = sample(table(real), spread=10)
    assert wild["humidity"].between(0, 100).all()
    assert wild["rain"].min() == wild["visitors"].min() == 0
    assert wild["visitors"].dtype == np.int64
    assert set(wild["gear"]) == {-1, 0.5, 7}
    dry = (sample(table(real))["rain"] == 0).mean()
    assert dry == pytest.approx((real["rain"] == 0).mean(), abs=0.02)


def test_quantised_readings_stay_on_their_grid():
    readings = ((4000 + 20 * autoregression(np.random.default_rng(0), 0.9, 9000)) * 1.95).round()
    real = (readings / 1.95).round(2)
    assert sample(table(pd.DataFrame({"x": real})))["x"].isin(real).mean() > 0.97


def test_a_value_fixed_within_each_series_is_fixed_within_each_path():
    frame = sample(table(*(weather(seed, 200).assign(site=seed % 2) for seed in range(10))))
    assert (frame.groupby("path")["site"].nunique() == 1).all()
    assert set(frame["site"]) == {0, 1}


@pytest.mark.parametrize("rows", [80, 3000])
@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda seed, n: 40 * np.exp(0.02 * walk(seed, n)), "log returns"),
        (lambda seed, n: walk(seed, n) - walk(seed, n).mean(), "differences"),
        (lambda seed, n: 10 + autoregression(np.random.default_rng(seed), 0.5, n), "levels"),
    ],
)
def test_the_kind_is_chosen_from_the_data(make, expected, rows):
    right = [expected in described(pd.DataFrame({"x": make(seed, rows)})) for seed in range(20)]
    assert sum(right) >= 18


def test_kinds_override_the_choice():
    assert "Close, Volume: levels" in described(
        stock(0)[["Close", "Volume"]], kinds={"Close": "level", "Volume": "level"}
    )
    assert "temperature: differences" in described(weather(0), kinds={"temperature": "difference"})


@pytest.mark.parametrize(
    ("frame", "choices", "message"),
    [
        (weather(0), {"kinds": {"snow": "level"}}, "no channel 'snow'"),
        (weather(0), {"kinds": {"rain": "wet"}}, "one of level"),
        (weather(0), {"kinds": {"rain": "log_return"}}, "no log returns"),
        (weather(0), {"kinds": {"rain": "level"}, "scaling": "none"}, "need the scaling"),
        (weather(0), {"scaling": "zscore"}, "one of auto"),
        (weather(0).assign(snow=np.nan), {}, "'snow'"),
    ],
)
def test_bad_input_is_refused_by_name(frame, choices, message):
    with pytest.raises(InputError, match=message):
        ModelSpace.fit(table(frame), **choices)


def test_short_series_come_back_with_the_right_marginal_at_every_step():
    rng = np.random.default_rng(0)
    paths = [rng.normal(size=3000)]
    for t in range(63):
        paths.append(0.98 * paths[-1] + 0.01 * t + 0.4 * rng.normal(size=3000))
    real = np.transpose(paths)
    made = sample(read_table(real[..., None]), 3000, 64)["x0"].to_numpy().reshape(3000, 64)
    np.testing.assert_allclose(made.mean(axis=0), real.mean(axis=0), atol=0.15)
    np.testing.assert_allclose(made.std(axis=0), real.std(axis=0), rtol=0.06)


def test_short_series_keep_the_joint_law_of_their_starts():
    firsts = sample(TABLES["bar windows"], 500, 1)
    assert firsts["Open"].std() == pytest.approx(np.std(10 + 7 * np.arange(40)), rel=0.2)
    steps = 0.1 * walk(1, (300, 2, 30)).transpose(0, 2, 1)
    firsts = sample(read_table(steps + np.linspace(-9, 9, 300)[:, None, None]), 500, 1)
    assert firsts["x0"].corr(firsts["x1"]) > 0.98


def test_paths_begin_from_given_values():
    bars = sample(TABLES["cents"], start={"Close": 1, "Volume": 500})
    assert bars.groupby("path")["Open"].first().between(0.9, 1.1).all()
    assert bars["Close"].nunique() > 1000
    assert bars["Volume"].median() == pytest.approx(500, rel=0.1)
    hot = sample(TABLES["weather"], start={"temperature": 25}).groupby("time")["temperature"]
    assert (hot.min().iloc[0], hot.max().iloc[0]) == (25, 25)
    assert hot.mean().iloc[1] > 18 > 7 > hot.mean().iloc[-1]


@pytest.mark.parametrize(
    ("name", "start", "message"),
    [
        ("cents", {"close": 1}, "no channel 'close'"),
        ("cents", {"Close": -1}, "must be positive"),
        ("cents", {"Close": "high"}, "must be a number"),
        ("weather", {"humidity": 150}, "cannot start at 150"),
        ("quotes", {"ask": 10}, "follows 'bid'"),
    ],
)
def test_an_impossible_start_is_refused(name, start, message):
    with pytest.raises(InputError, match=message):
        sample(TABLES[name], start=start)


def test_minmax_scales_each_history_but_all_short_series_together():
    rng, stocks, walks = np.random.default_rng(0), TABLES["stocks"], TABLES["walks"]
    space = ModelSpace.fit(stocks, "minmax")
    for z in space.encode(stocks, rng):
        assert (z.min(axis=0).tolist(), z.max(axis=0).tolist()) == ([0] * 6, [1] * 6)
    top = space.decode(np.ones((1, 1, 6)), rng)[0, 0, 3]
    low_top, high_top = sorted(s.values[:, 3].max() for s in stocks.series)
    assert 1.1 * low_top < top < 0.9 * high_top
    z = np.array(ModelSpace.fit(walks, "minmax").encode(walks, rng))
    np.testing.assert_allclose(z.min(axis=(0, 1)), 0.05, atol=0.05)
    np.testing.assert_allclose(z.max(axis=(0, 1)), 0.95, atol=0.05)


def test_clashing_names_are_kept_apart():
    frame = sample(
        table(weather(0).reset_index(drop=True).set_axis(["path", "step", "a", "b"], axis=1))
    )
    assert list(frame) == ["path_", "step_", "path", "step", "a", "b"]


@pytest.mark.parametrize("rows", [30, 1500])
def test_the_space_holds_no_training_value(rows):
    real, numbers = stock(0, rows), []
    json.loads(
        ModelSpace.fit(table(real)).model_dump_json(),
        parse_float=lambda n: numbers.append(float(n)),
    )
    returns = np.log(real["Close"] / real["Open"])
    assert not np.isclose(
        np.array(numbers)[:, None], np.append(real, returns), rtol=1e-9, atol=0
    ).any()


def test_tables_do_not_load_torch():
    code = "import sys, lab.tables.space, lab.tables.windows; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
