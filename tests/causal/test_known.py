import numpy as np
import pandas as pd
import pytest

import lab
from tests import gaussian
from tests.markets import autoregression, stock

pytestmark = pytest.mark.filterwarnings("ignore:The model finds")


def fit(data, **options):
    return lab.fit(data, steps=20, progress=False, device="cpu", **options)


@pytest.fixture(scope="module")
def linear():
    table = gaussian.simulate(np.random.default_rng(0), 8020)
    return fit(table[:8000]), table


@pytest.fixture(scope="module")
def prices():
    """Two walks with steps of 1.5%, correlated at 0.9, and the ten days after them."""
    factor = 0.015 * np.linalg.cholesky([[1, 0.9], [0.9, 1]])
    steps = np.random.default_rng(0).normal(size=(3000, 2)) @ factor.T
    days = pd.bdate_range("2010", periods=3010, name="date")
    walks = 100 * np.exp((steps - steps.mean(0)).cumsum(0))
    return pd.DataFrame(walks, days[:3000], ["a", "b"]), days[3000:]


@pytest.fixture(scope="module")
def shop():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"date": pd.date_range("2021-01-04", periods=700)})
    promo, sky = (rng.random(140) < 0.2).repeat(5), rng.choice(["dry", "wet"], 700)
    table["sold"] = rng.poisson(100 * np.where(promo, 2.5, 1) * np.where(sky == "wet", 0.7, 1))
    table = table.assign(promo=promo.astype(int), sky=sky)
    return fit(table), table, pd.date_range(table.date.iloc[-1], periods=31)[1:]


@pytest.mark.parametrize("cells", [1, 10, 45])
def test_paths_have_the_conditional_law_of_a_gaussian_autoregression(linear, cells):
    means, spreads = gaussian.errors(*linear, 8000, cells, 2000, np.random.default_rng(1))
    assert means < 0.1 and spreads < 0.15


@pytest.mark.parametrize("joint", [False, True])
def test_one_price_falls_and_the_other_follows(prices, joint):
    wide, days = prices
    history, plan = wide, pd.DataFrame({"date": days[-1:], "a": 0.8 * wide.a.iloc[-1]})
    if joint:
        history = wide.reset_index().melt("date", var_name="ticker", value_name="close")
        plan = plan.melt("date", var_name="ticker", value_name="close")
    with pytest.warns(UserWarning, match="very unlikely.*chance of about"):
        paths = fit(history, joint=joint).sample_array(1000, 10, 0, history=history, known=plan)
    paths = paths.reshape(1000, 2, 10).swapaxes(1, 2) if joint else paths
    moves = np.log(paths / wide.iloc[-1].to_numpy())
    np.testing.assert_allclose(moves[:, -1, 0], np.log(0.8))
    assert moves[:, 4, 0].mean() == pytest.approx(np.log(0.8) / 2, rel=0.15)
    assert moves[:, -1, 1].mean() == pytest.approx(0.9 * np.log(0.8), abs=0.01)
    assert moves[:, -1, 1].std() == pytest.approx(0.015 * np.sqrt(10 * (1 - 0.9**2)), rel=0.3)


def test_a_history_that_ends_in_a_gap_has_a_fan_wider_by_that_gap(prices):
    wide = prices[0][["a"]]
    model, holed = fit(wide), wide.copy()
    holed[-8:] = np.nan
    late = model.sample_array(2000, 1, 0, history=holed)
    assert np.log(late).std() == pytest.approx(0.015 * np.sqrt(9), rel=0.15)


def test_a_series_that_ends_early_follows_the_others_and_has_a_wider_fan(prices):
    wide = prices[0]
    long = wide.reset_index().melt("date", var_name="ticker", value_name="close")
    paths = fit(long, joint=True).sample_array(1000, 1, 0, history=long[:-20])
    moves = np.log(paths[1::2] / wide.b.iloc[-21])
    spread = 0.015 * np.sqrt(20 * (1 - 0.9**2) + 1)
    assert moves.std() == pytest.approx(spread, rel=0.2)
    others = np.log(wide.a.iloc[-1] / wide.a.iloc[-21])
    assert moves.mean() == pytest.approx(0.9 * others, abs=spread / 3)


@pytest.mark.parametrize("sky", ["dry", "wet"])
def test_a_plan_sets_flags_and_labels_and_sales_follow(shop, sky):
    model, table, days = shop
    plan = pd.DataFrame({"date": days, "promo": np.arange(30) // 3 % 2, "sky": sky})
    paths = model.sample(200, seed=0, history=table, known=plan)
    assert paths.promo.tolist() == plan.promo.tolist() * 200 and set(paths.sky) == {sky}
    usual = 100 if sky == "dry" else 70
    assert paths.groupby("promo").sold.mean().tolist() == pytest.approx(
        [usual, 2.5 * usual], rel=0.08
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("has_history", [True, False])
def test_an_ordinary_plan_does_not_hide_one_unlikely_cell(shop, has_history):
    model, table, days = shop
    plan = pd.DataFrame({"date": days, "promo": 0, "sky": "dry", "sold": 100})
    history = table if has_history else None
    model.sample(20, seed=0, history=history, known=plan)
    plan.loc[20, "sold"] = 250
    with pytest.warns(UserWarning, match="very unlikely, above all 'sold' at 2022-12-25"):
        model.sample(20, seed=0, history=history, known=plan)


@pytest.mark.parametrize("method", ["sample", "sample_array"])
def test_the_warning_of_an_unlikely_cell_points_at_the_caller(shop, method):
    model, table, days = shop
    plan = pd.DataFrame({"date": days[:1], "promo": 0, "sky": "dry", "sold": 250})
    with pytest.warns(UserWarning, match="very unlikely") as caught:
        getattr(model, method)(20, seed=0, history=table, known=plan)
    assert caught[-1].filename == __file__


def test_a_label_alone_may_be_known(shop):
    model, table, days = shop
    paths = model.sample(
        50, 3, 0, history=table, known=pd.DataFrame({"date": days[1:2], "sky": "wet"})
    )
    assert paths.groupby("date").sky.nunique().tolist() == [2, 1, 2]


def test_bars_stay_valid_and_pass_through_a_close():
    bars = stock(0, 600).round(2)
    day, close = bars.index[-1] + pd.offsets.BDay(6), round(0.93 * bars.Close.iloc[-1], 2)
    paths = fit(bars).sample(100, 8, 0, history=bars, known=pd.DataFrame({"Close": close}, [day]))
    assert (paths.Close[paths.Date == day] == close).all()
    assert (paths.Low <= paths[["Open", "Close"]].min(axis=1)).all()
    assert (paths.High >= paths[["Open", "Close"]].max(axis=1)).all()
    assert paths.equals(paths.round(dict.fromkeys(bars, 2)))


def test_a_known_total_is_shared_out_and_only_its_own_series_moves():
    parts = 50 + 5 * autoregression(np.random.default_rng(0), 0.5, (2, 1200))
    table = pd.DataFrame({"site": np.repeat(["n", "s"], 600), "step": np.arange(1200) % 600})
    table = table.assign(x=parts[0].round(), y=parts[1].round(), total=parts.round().sum(0))
    plan = pd.DataFrame({"site": ["s"], "step": [608], "total": [116]})
    paths = fit(table).sample(300, 9, 0, history=table, known=plan)
    assert (paths.x + paths.y == paths.total).all()
    means = paths[paths.step == 608].groupby("site")[["x", "y"]].mean()
    np.testing.assert_allclose(means, [[50, 50], [58, 58]], atol=2)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"date": "2022-12-01", "sold": 5}, "2022-12-01, but the rows after the history begin"),
        ({"date": "2022-12-10 06:00", "sold": 5}, "not on the model's clock"),
        ({"date": "2023-12-10", "sold": 5}, "Ask for a greater length"),
        ({"date": "2022-12-10", "price": 5}, "the column 'price'"),
        ({"date": "2022-12-10", "sold": -5}, "impossible at 2022-12-10.*sold is never negative"),
        ({"date": "2022-12-10", "sold": 5.5}, "whole number"),
        ({"date": "2022-12-10", "promo": 2}, "promo stays between 0 and 1"),
        ({"date": "2022-12-10", "sky": "snow"}, "'snow' in 'sky'"),
        ({"date": "2022-12-10", "sold": "many"}, "'sold' must hold numbers"),
        ({"sold": 5}, "needs a column of times"),
    ],
)
def test_a_bad_plan_is_refused_by_name(shop, cells, message):
    with pytest.raises(lab.InputError, match=message):
        shop[0].sample(2, 10, history=shop[1], known=pd.DataFrame([cells]))


def test_a_day_off_just_after_the_history_is_not_said_to_be_in_it(prices):
    to_friday = prices[0][:"2011-12-30"]
    saturday = pd.DataFrame({"date": ["2011-12-31"], "a": 100.0})
    with pytest.raises(lab.InputError, match="rows after the history begin at 2012-01-02"):
        fit(to_friday).sample(2, history=to_friday, known=saturday)


def test_what_cannot_be_met_is_refused(prices):
    wide, days = prices
    model, plan = fit(wide), pd.DataFrame({"date": days[1:2], "a": 1e-3})
    with pytest.raises(lab.InputError, match="cannot bring 'a' to"):
        model.sample(20, history=wide, known=plan)
    with pytest.raises(lab.InputError, match='cannot be "any"'):
        model.sample(20, known=plan, start_time="any")


def test_the_stated_chance_falls_as_a_scenario_goes_further_out(linear):
    model, table = linear
    mean = (gaussian.TRANSITION @ table.iloc[7999, 1:].to_numpy())[0]
    chances = []
    for spreads in 4, 7, 10:
        plan = pd.DataFrame({"step": [8000], "a": mean + spreads})
        with pytest.warns(UserWarning, match="very unlikely") as caught:
            model.sample(20, seed=0, history=table[:8000], known=plan)
        chances.append(float(str(caught[0].message).split()[-1][:-1]))
    assert chances == sorted(set(chances), reverse=True) and chances[2] < 1e-8


@pytest.mark.parametrize("joint", [False, True])
def test_without_a_history_paths_end_at_the_scenario_and_meet_it(prices, joint):
    wide, days = prices
    data, plan = wide, pd.DataFrame({"date": days[-1:], "a": 90.0})
    if joint:
        data = wide.reset_index().melt("date", var_name="ticker", value_name="close")
        plan = plan.melt("date", var_name="ticker", value_name="close")
    model = fit(data, joint=joint)
    start = {"close": 100} if joint else {"a": 100, "b": 100}
    paths = model.sample_array(500, seed=0, known=plan, start=start)
    moves = np.log((paths.reshape(500, 2, 10).swapaxes(1, 2) if joint else paths) / 100)
    assert moves.shape == (500, 10, 2)
    np.testing.assert_allclose(moves[:, -1, 0], np.log(0.9))
    assert moves[:, 4, 0].mean() == pytest.approx(np.log(0.9) / 2, rel=0.15)
    assert moves[:, -1, 1].mean() == pytest.approx(0.9 * np.log(0.9), abs=0.01)
