"""Numbers and rows that stand for no reading, and columns that restate the time."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.tseries.holiday import USFederalHolidayCalendar

from lab.tables.reading import ReadOptions, read_table

LAWS = {
    "counts": lambda rng: rng.poisson(25, 300).astype(float),
    "skewed": lambda rng: rng.lognormal(2.5, 0.4, 300).round(1),
    "centred": lambda rng: rng.normal(0, 0.5, 300),
}


def column(values, **options):
    return read_table(pd.DataFrame({"x": values}), ReadOptions(**options)).stack.values[:, 0]


def test_the_sentinel_case(inputs):
    path = inputs / "cases" / "sentinel.csv"
    written = pd.read_csv(path)["no2"]
    table = read_table(path)
    np.testing.assert_array_equal(table.stack.values[:, 0], written.mask(written == -200))
    assert table.notes[0].startswith("-200 in no2 was read as missing (30 cells).")
    assert read_table(path, ReadOptions(missing="none")).stack.values.min() == -200


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.integers(0, 2**32),
    st.sampled_from(list(LAWS)),
    st.sampled_from([-200, -77, -99, -999.25, -32768, 999, 9999, 65535, 9.96921e36, 8888]),
    st.integers(3, 250),
)
def test_a_customary_code_far_from_the_rest_is_missing(seed, law, code, count):
    rng = np.random.default_rng(seed)
    values, at = LAWS[law](rng), rng.choice(300, count, replace=False)
    values[at] = np.nan
    np.testing.assert_array_equal(column(np.nan_to_num(values, nan=code)), values)


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize("value", [-500, -1000, -50, -250, -199, -49.99, 5000, 1999, 100_000])
def test_any_other_number_is_a_value_however_far_it_lies(law, value):
    values = LAWS[law](np.random.default_rng(0))
    values[::40] = value
    np.testing.assert_array_equal(column(values), values)


def test_several_codes_in_one_column():
    values = np.r_[np.arange(20.0), [-999, -888, 9999] * 3]
    assert np.isnan(column(values)).tolist() == [False] * 20 + [True] * 9


@pytest.mark.parametrize(
    "values",
    [
        pytest.param([0] * 9 + [*range(900, 940)], id="closed days"),
        pytest.param([-1] * 5 + [*range(30)], id="frost"),
        pytest.param([*range(60, 100)] + [99] * 9, id="a ceiling"),
        pytest.param([19, 29, 99] * 9, id="three prices"),
        pytest.param([0, 1, 500] * 9, id="three settings"),
        pytest.param([-1200] * 6 + [*range(-100, 100, 7)], id="rent"),
        pytest.param([-1] * 20 + [*np.arange(0.2, 9, 0.3)], id="lost bets"),
        pytest.param(np.repeat([-70.25, *range(1, 12)], 5).tolist(), id="longitudes"),
        pytest.param([*range(40), -200, 4000], id="single outliers"),
    ],
)
def test_real_extremes_stay(values):
    assert column(values).tolist() == values


def test_the_holidays_case(inputs):
    path = inputs / "cases" / "holidays.csv"
    table = read_table(path)
    assert table.rows == 282
    assert table.stack.follows[1:].all()
    assert not np.isnan(table.stack.values).any()
    for missing in ".", "none":
        assert np.isnan(read_table(path, ReadOptions(missing=missing)).stack.values).sum() == 18


@pytest.mark.parametrize("mark", [".", "", "ND", "null", "#N/A"])
def test_holidays_however_they_are_marked(read, mark):
    days = pd.bdate_range("2018-06-01", "2020-06-01", name="date")
    frame = pd.DataFrame({"a": np.sin(np.arange(len(days))), "b": 2.5}, days)
    frame.loc[days.isin(USFederalHolidayCalendar().holidays())] = np.nan
    frame.iloc[7, 0] = np.nan
    table = read(frame.to_csv(na_rep=mark))
    assert list(table.series[0].times) == list(frame.dropna(how="all").index)
    assert table.stack.follows[1:].all()


def test_empty_rows_on_ordinary_days_stay_missing(bars, read):
    gappy = bars.astype(float)
    gappy.iloc[[5, 30, 31]] = np.nan
    assert read_table(gappy).rows == 80
    hourly = gappy.set_axis(pd.date_range("2020", periods=80, freq="h"))
    assert read(hourly.to_csv(na_rep=".")).rows == 80


def test_calendar_and_sparse_columns_stay_channels(inputs):
    calendar = read_table(inputs / "cases" / "calendar-columns.csv")
    assert calendar.channels == ("instant", "mnth", "weekday", "rentals")
    sparse = read_table(inputs / "cases" / "sparse-columns.csv")
    assert (sparse.rows, sparse.channels) == (420, ("level", "old_sensor", "lab_result"))


def test_a_year_beside_the_date_stays_but_a_second_stamp_does_not(read):
    assert read("unix,date,year,x\n1704067200,2024-01-01,2024,1.5\n").channels == ("year", "x")
