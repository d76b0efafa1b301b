"""Columns that restate the time are computed from a sample's own dates."""

import numpy as np
import pandas as pd
import pytest

from lab.tables.reading import read_table
from lab.tables.space import ModelSpace
from lab.tables.space.analysis import Analysis
from tests.markets import table

SEASONS = np.array(["winter", "spring", "summer", "autumn"])
COLUMNS = {
    "month": ("D", 100, lambda t: t.month),
    "month from 0": ("D", 100, lambda t: t.month - 1),
    "Sunday is 0": ("B", 30, lambda t: (t.day_of_week + 1) % 7),
    "Monday is 1": ("D", 30, lambda t: t.day_of_week + 1),
    "yr": ("D", 500, lambda t: t.year - 2021),
    "year": ("D", 40, lambda t: t.year),
    "day": ("D", 20, lambda t: t.day),
    "doy": ("D", 200, lambda t: t.day_of_year),
    "week": ("D", 100, lambda t: t.isocalendar().week.to_numpy(int)),
    "hour ending": ("h", 60, lambda t: (t.hour - 1) % 24 + 1),
    "weekend": ("D", 60, lambda t: 1 * (t.day_of_week > 4)),
    "office hours": ("h", 600, lambda t: 1 * ((t.day_of_week < 5) & (t.hour // 9 == 1))),
    "instant": ("D", 200, lambda t: (t - pd.Timestamp("2021-01-03")).days),
    "local hour": ("h", 3000, lambda t: t.tz_localize("UTC").tz_convert("Asia/Tokyo").hour),
    "month (January alone)": ("D", 20, lambda t: t.month),
    "unix": ("h", 50, lambda t: (t - pd.Timestamp(0)).total_seconds()),
    "month name": ("D", 100, lambda t: t.month_name()),
    "weekday name": ("D", 30, lambda t: t.day_name().str[:3].str.upper()),
    "season": ("D", 730, lambda t: SEASONS[t.month % 12 // 3]),
}


def dated(times, **columns):
    """A table with these columns as they are, whatever the reader would make of their names."""
    noise = np.random.default_rng(0).normal(size=len(times))
    frame = pd.DataFrame({"x": noise, **columns}, times.rename("time"))
    is_text = len(frame.select_dtypes("number").columns) < len(frame.columns)
    return read_table(frame, None) if is_text else table(frame)


def sample(data, length, start_time=None, **choices):
    space, rng = ModelSpace.fit(data, **choices), np.random.default_rng(0)
    space = ModelSpace.model_validate_json(space.model_dump_json())
    values = space.decode(rng.normal(size=(2, length, space.width)), rng, None, start_time)
    return space.frame(values, start_time)


@pytest.mark.parametrize("start_time", [None, "2031-11-17"])
@pytest.mark.parametrize("name", COLUMNS)
def test_a_time_column_agrees_with_the_samples_dates(name, start_time):
    step, rows, column = COLUMNS[name]
    times = pd.date_range("2021-01-04", periods=rows, freq=step)
    frame = sample(dated(times, **{name: np.asarray(column(times))}), 400, start_time)
    assert frame[name].tolist() == list(column(pd.DatetimeIndex(frame["time"])))


def test_a_row_counter_goes_on_counting():
    data = dated(pd.bdate_range("2021-01-04", periods=60), row=np.arange(1, 61))
    assert sample(data, 3)["row"].tolist() == [61, 62, 63] * 2


def test_columns_that_only_change_rarely_are_not_time():
    rng, times = np.random.default_rng(0), pd.date_range("2021-01-01", periods=730)
    data = dated(
        times,
        monthly=rng.normal(size=24)[12 * (times.year - 2021) + times.month - 1],
        switch=1 * (np.arange(730) > 400),
        event=1 * (rng.random(730) < 0.02),
        busy=rng.poisson(1 + 9 * (times.day_of_week > 4)),
    )
    assert "computed" not in " ".join(Analysis(data).describe())


def test_a_kind_makes_a_time_column_an_ordinary_channel():
    times = pd.date_range("2021-01-04", periods=100)
    data = dated(times, weekday=times.day_of_week)
    assert "weekday: computed from the weekday." in Analysis(data).describe()
    assert "x, weekday: levels." in Analysis(data, {"weekday": "level"}).describe()
