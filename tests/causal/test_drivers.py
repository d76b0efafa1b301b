"""Plans of prices, openings and weather, on shops whose true sales are known."""

import numpy as np
import pandas as pd
import pytest

import lab
from tests.markets import autoregression

DAYS, PAST = pd.date_range("2021-01-04", periods=420, name="date"), 399
WEEK = np.array([0.8, 0.9, 0.9, 1, 1.2, 1.4, 0.8])[DAYS.day_of_week]


def fit(table):
    return lab.fit(table[:PAST], steps=1, progress=False, device="cpu")


def planned(model, table, columns, n=100):
    return model.sample(n, 21, 0, history=table[:PAST], known=table[PAST:][columns])


@pytest.fixture(scope="module")
def shop():
    """It is shut on one day in eight, holds each price for a week, and calls low ones a deal."""
    rng = np.random.default_rng(0)
    is_open, price = rng.random(420) > 0.12, rng.choice([8.0, 9, 10, 11, 12], 60).repeat(7)
    is_open[PAST + 3], price[PAST:] = False, np.repeat([12, 8, 10], 7)
    means = 100 * WEEK * (price / 10) ** -2.5 * is_open
    table = pd.DataFrame({"sales": rng.poisson(means), "price": price, "open": 1 * is_open}, DAYS)
    table["offer"] = np.where(price < 9.5, "deal", "none")
    return fit(table), table, means[PAST:]


def test_sales_follow_a_plan_of_prices_and_are_zero_while_the_shop_is_shut(shop):
    model, table, means = shop
    paths = planned(model, table, ["price", "open"])  # an ordinary plan gets no warning
    sales = paths.sales.to_numpy().reshape(100, 21)
    assert (sales[:, means == 0] == 0).all()
    by_week = sales.mean(0).reshape(3, 7).sum(1)
    assert by_week == pytest.approx(means.reshape(3, 7).sum(1), rel=0.04)
    assert (np.abs(sales - means) <= 8 * np.sqrt(means)).all()
    assert ((paths.offer == "deal") == (paths.price < 9.5)).all()


def test_a_gate_holds_in_plain_paths_and_known_sales_tell_whether_it_was_open(shop):
    model, table, _ = shop
    for paths in model.sample(100, 21, 0), planned(model, table, ["sales"], 20):
        assert (paths.open == (paths.sales > 0)).all() and paths.open.nunique() == 2


def test_sales_on_a_shut_day_are_refused(shop):
    model, table, _ = shop
    with pytest.raises(lab.InputError, match=r"2022-02-07: .* sales is 0 whenever open is 0"):
        model.sample(2, history=table[:PAST], known=table[PAST:].assign(open=0, sales=5))


def test_a_plan_needs_no_history(shop):
    model, table, means = shop
    paths = model.sample(100, seed=0, known=table[PAST:][["price", "open"]])
    by_week = paths.sales.to_numpy().reshape(100, 3, 7).mean(0).sum(1)
    assert by_week == pytest.approx(means.reshape(3, 7).sum(1), rel=0.04)


def test_demand_rises_with_both_heat_and_cold_and_a_label_can_hold_it():
    rng = np.random.default_rng(0)
    heat, is_on = 15 + 6 * autoregression(rng, 0.7, 420), rng.random(420) > 0.1
    heat[PAST:], is_on[PAST:] = np.repeat([7, 15, 23], 7), np.arange(21) != 10
    means = (100 + 4 * np.abs(heat - 15)) * is_on
    table = pd.DataFrame({"demand": means + rng.normal(0, 3, 420) * is_on, "heat": heat}, DAYS)
    table["plant"] = np.where(is_on, "on", "off")
    paths = planned(fit(table), table, ["heat", "plant"])
    assert paths.groupby("date").demand.mean().tolist() == pytest.approx(means[PAST:], rel=0.05)


def test_known_sales_tell_of_a_label_by_bayes_rule():
    rng = np.random.default_rng(0)
    is_wet = rng.random(420) < 0.3
    table = pd.DataFrame({"sales": rng.normal(100 - 20 * is_wet, 10)}, DAYS)
    table["sky"] = np.where(is_wet, "wet", "dry")
    paths = planned(fit(table), table, ["sales"], 200)
    chances = 1 / (1 + 7 / 3 * np.exp((paths.sales - 90) / 5))
    assert ((paths.sky == "wet") - chances).groupby(paths.date).mean().abs().mean() < 0.06


def test_unrelated_columns_get_no_effect_and_no_gate():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(50 + 5 * autoregression(rng, 0.97, (3, 420)).T, DAYS, list("abc"))
    table = table.assign(flag=(rng.random(60) < 0.1).repeat(7) * 1, rare=rng.poisson(0.1, 420))
    drivers = fit(table).objective.space.drivers
    assert not (drivers.terms or drivers.gates or drivers.grades)


def test_series_that_only_grow_together_get_no_effect():
    rng, days = np.random.default_rng(0), np.arange(200)
    courses = np.column_stack([days, 0.5 * days, 100 * np.exp(days / 150)])
    table = pd.DataFrame(100 + courses + rng.normal(0, 5, (200, 3)), DAYS[:200], list("abc"))
    assert not fit(table).objective.space.drivers.terms


def test_a_level_that_is_mostly_a_trend_drives_nothing():
    rng, days = np.random.default_rng(0), np.arange(300)
    shared, own = rng.normal(0, 5, 300), rng.normal(0, 2, (300, 2))
    table = pd.DataFrame(100 + np.outer(days, [1, 0.3]) + shared[:, None] + own, DAYS[:300])
    assert not fit(table.set_axis(["a", "b"], axis=1)).objective.space.drivers.terms


def test_the_promotions_of_large_shops_do_not_swamp_a_small_one():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"shop": np.repeat(list("abcd"), 420), "date": np.tile(DAYS, 4)})
    table["promo"] = 1 * (rng.random(336) < 0.2).repeat(5)
    table["sales"] = rng.poisson(np.repeat([3, 40, 100, 400], 420) * (1 + table.promo))
    past, plan = table[table.date < DAYS[PAST]], table[table.date >= DAYS[PAST]]
    model = lab.fit(past, steps=1, progress=False, device="cpu")
    paths = model.sample(100, seed=0, history=past, known=plan[["shop", "date"]].assign(promo=1))
    small, *large = paths.groupby("shop").sales.mean()
    assert large == pytest.approx([80, 200, 800], rel=0.1)
    assert 5 < small < 12  # the truth is 6; near 0 the warp is a line, which overstates the lift


def test_prices_in_scaled_windows_neither_drive_nor_are_driven():
    model = lab.fit(lab.datasets.paper_windows("sample")[0], steps=1, progress=False, device="cpu")
    assert not model.objective.space.drivers.terms
