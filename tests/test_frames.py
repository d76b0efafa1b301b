"""A Polars frame or a pyarrow Table gives what the same pandas frame gives, at every door."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

import lab
from lab.gans.futures import fan_bands
from lab.tables.reading import read_table

ZONE = "Europe/Berlin"


@pytest.fixture(params=[pl.from_pandas, pa.Table.from_pandas], ids=["polars", "pyarrow"])
def foreign(request):
    return request.param


@pytest.fixture(scope="module")
def shops():
    """Two shops' hours, across the autumn night in which an hour comes twice."""
    rng, hours = (
        np.random.default_rng(0),
        pd.date_range("2024-10-22", periods=200, freq="h", tz=ZONE),
    )
    return pd.DataFrame(
        {
            "shop": pd.Categorical(["north"] * 200 + ["south"] * 200),
            "time": hours.append(hours),
            "load": rng.normal(50, 5, 400),
            "visits": rng.poisson(20, 400),
            "sky": pd.Categorical(rng.choice(["sun", "rain"], 400)),
        }
    )


@pytest.fixture(scope="module")
def model(shops):
    return lab.fit(shops.groupby("shop").head(160), steps=2, window=8)


def test_a_fit_keeps_the_zone_and_the_categories(shops, model, foreign):
    early = shops.groupby("shop").head(160)
    sample = lab.fit(foreign(early), steps=2, window=8).sample(3, seed=0)
    assert_frame_equal(sample, model.sample(3, seed=0))
    assert str(sample.time.dt.tz) == ZONE and set(sample.sky) == {"sun", "rain"}


def test_a_model_answers_the_same(shops, model, foreign):
    plan = shops.iloc[[199], :3].assign(time=shops.time.max() + pd.Timedelta(hours=2))
    sample = model.sample(10, seed=0)
    gapped = shops.assign(load=shops.load.mask(shops.index == 30))
    for ask in (
        lambda given: model.sample(2, seed=0, history=given(shops), known=given(plan)),
        lambda given: model.score(given(gapped)),
        lambda given: model.fill(given(gapped)),
        lambda given: lab.select(given(sample), 3).rows_of(given(sample)),
    ):  # Polars orders categories as it meets them
        assert_frame_equal(ask(foreign), ask(pd.DataFrame), check_categorical=False)


def test_a_report_and_a_backtest_are_the_same(shops, model):
    sample, real = model.sample(30, seed=0), pl.from_pandas(shops)
    report = lab.evaluate(real, pa.table(sample))
    assert_frame_equal(report.to_frame(), lab.evaluate(shops, sample).to_frame())
    tests = [lab.backtest(data, horizon=4, origins=2, model=model) for data in (real, shops)]
    assert_frame_equal(tests[0].to_frame(), tests[1].to_frame())


def test_points_are_matched_by_their_columns_names(shops, foreign):
    x, y = shops.loc[:49, ["load", "visits"]], shops.loc[:59, ["visits", "load"]]
    assert lab.mmd(foreign(x), foreign(y)) == lab.mmd(x, y)
    assert lab.two_sample_test(foreign(x), foreign(y)) == lab.two_sample_test(x, y)


def test_types_that_pandas_lacks_are_read():
    days = pd.date_range("2024-01-01", periods=6)
    frame = pl.DataFrame({"day": days, "x": [1, None, 3, 5, 2, 7], "state": ["on", "off"] * 3})
    frame = frame.cast({"day": pl.Date, "state": pl.Enum(["on", "off"])})
    frame = frame.with_columns(price=(pl.col("x") / 4).cast(pl.Decimal(6, 2)))
    for source in frame, [frame, frame], frame.to_arrow().to_reader():
        table = read_table(source)
        assert (table.channels, table.labels) == (("x", "price"), {"state": ("off", "on")})
        assert list(table.series[-1].times) == list(days)
        assert np.array_equal(
            table.series[-1].values[:2], [[1, 0.25], [np.nan] * 2], equal_nan=True
        )
    assert read_table(frame["x"]).channels == ("x",)


def test_futures_in_a_polars_frame_have_a_fan():
    futures = pl.DataFrame({"path": [0, 1, 2], "step": 7, "load": [1.0, 2.0, 3.0]})
    assert fan_bands(futures, "load").loc[7, 0.5] == 2
