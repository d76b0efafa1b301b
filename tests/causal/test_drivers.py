"""Plans of prices, openings and weather, on shops whose true sales are known."""

import numpy as np
import pandas as pd
import pytest

import lab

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
    assert ((paths.offer == "deal") == (paths.price < 9.5)).mean() > 0.97


def test_a_gate_holds_in_plain_paths_and_known_sales_tell_whether_it_was_open(shop):
    model, table, _ = shop
    for paths in model.sample(100, 21, 0), planned(model, table, ["sales"], 20):
        assert (paths.open == (paths.sales > 0)).all() and paths.open.nunique() == 2
