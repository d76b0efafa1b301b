"""Comments, one row for each parameter, and years down with months across."""

import calendar

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from lab.errors import InputError
from lab.tables.reading import ReadOptions, read_table

few = settings(
    max_examples=15,
    deadline=None,
    derandomize=True,
    phases=[Phase.generate],
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
REMARKS = [
    "#",
    '"# saved again, by a spreadsheet",,,,,',
    "# moved, again, 2 m",
    '# a 5" pipe; new',
    "#2012-11-05,1,2,3,4,5",
    "  # a,b,c,d,e,f",
]


def test_the_comments_case(inputs):
    table = read_table(inputs / "cases" / "comments.csv")
    assert (table.rows, table.channels) == (60, ("stage", "flow"))
    assert table.notes == ("Skipped as comments: lines 1, 2, 3, 34.",)


@few
@given(st.lists(st.tuples(st.integers(0, 81), st.sampled_from(REMARKS)), min_size=1, max_size=9))
def test_comments_anywhere(inputs, read, assert_bars, comments):
    lines = (inputs / "clean.csv").read_text().splitlines()
    for at, remark in comments:
        lines.insert(at, remark)
    assert_bars(read("\n".join(lines)))


@pytest.mark.parametrize(
    ("text", "channels", "rows"),
    [
        ("# made by a logger\n# date,a\n2020-01-01,1\n2020-01-02,2\n", ("a",), 2),
        ("#YY MM DD WSPD\n#yr mo dy m/s\n2020 01 01 5.5\n2020 01 02 6.5\n", ("WSPD",), 2),
        ("#,a,b\n1,5,6\n2,7,8\n3,9,9\n", ("a", "b"), 3),
        ("ticket,a\n#11,5\n#12,6\n#13,7\n", ("a",), 3),
        ("a,b\n1,2\n#N/A,3\n#DIV/0!,4\n5,6\n7,8\n", ("a", "b"), 5),
        ("# remark\n" * 400 + "a;b\n1;2\n3;4\n", ("a", "b"), 2),
    ],
)
def test_not_every_hash_starts_a_comment(read, text, channels, rows):
    table = read(text)
    assert (table.channels, table.rows) == (channels, rows)


def test_the_parameter_case(inputs):
    path = inputs / "cases" / "parameter-value.csv"
    table, wide = read_table(path), pd.read_csv(path).pivot(index="time", columns="parameter")
    assert table.channels == ("pm25", "temp", "o3")
    np.testing.assert_allclose(table.stack.values, wide["value"][list(table.channels)])
    assert read_table(path, ReadOptions(columns="o3")).channels == ("o3",)
    for options in ReadOptions(channel_column="none"), ReadOptions(series_column="parameter"):
        assert [one.name for one in read_table(path, options).series] == ["o3", "pm25", "temp"]


def stations(rng, count):
    days = pd.date_range("2020", periods=30)
    index = pd.MultiIndex.from_product([[*"ABC"][:count], days], names=["station", "date"])
    values = rng.normal([20, 1000, 0.5], [3, 5, 0.1], (len(index), 3))
    wide = pd.DataFrame(values, index, ["heat", "pressure", "ozone"])
    return wide.mask(rng.random(wide.shape) < [0, 0.2, 0.5])


@few
@given(
    st.integers(0, 2**32), st.integers(1, 3), st.sampled_from(["variable", "what"]), st.booleans()
)
def test_melted_tables_come_back_whole(seed, count, name, with_units):
    wide = stations(np.random.default_rng(seed), count)
    long = wide.melt(var_name=name, ignore_index=False).dropna().reset_index()
    if with_units:
        long = long.assign(unit=long[name].str[0], height=long["station"].map(ord) + 0.5)
    table = read_table(long.sample(frac=1, random_state=0))
    assert (len(table.series), table.labels) == (count, {})
    assert set(table.channels) == {*wide, *["height"] * with_units}
    np.testing.assert_array_equal(table.stack_of(list(wide)).values, wide)


def test_values_of_one_kind_are_series_unless_the_option_says_otherwise(bars):
    long = bars[["Open", "Close"]].melt(var_name="which", ignore_index=False)
    assert len(read_table(long).series) == 2
    assert read_table(long, ReadOptions(channel_column="which")).channels == ("Open", "Close")


def test_a_label_with_a_parameter_like_name_stays_a_label(bars):
    table = read_table(bars[["Close"]].assign(indicator=["buy", "sell", "sell", "buy"] * 20))
    assert (table.channels, list(table.labels)) == (("Close",), ["indicator"])


def test_two_values_for_one_parameter_and_time(read):
    rows = "".join(f"2020-01-0{day},{name},{day}\n" for day in range(1, 9) for name in "ab")
    with pytest.raises(InputError, match="line 2: 'a' has a second, different value"):
        read(f"date,metric,value\n{rows}2020-01-01,a,7\n")


def test_the_year_by_month_case(inputs):
    path = inputs / "cases" / "year-by-month.csv"
    (series,) = read_table(path).series
    assert list(series.times) == list(pd.date_range("1990", periods=360, freq="MS"))
    assert series.values.ravel().tolist() == pd.read_csv(path, index_col=0).stack().tolist()
    assert read_table(path, ReadOptions(time_column="Year")).stack.values.shape == (30, 12)


ACROSS = [
    calendar.month_abbr[1:],
    [name.upper() for name in calendar.month_name[1:]],
    ["Jan", "Feb", "Mrz", "Apr", "Mai", "Jun", "Jul", "Aug", "Sep", "Okt", "Nov", "Dez"],
    list(range(1, 13)),
    ["Q1", "Q2", "Q3", "Q4"],
]


@few
@given(st.sampled_from(ACROSS), st.integers(5, 30), st.booleans(), st.sampled_from(["***", "-999"]))
def test_years_down_and_periods_across(read, names, years, with_total, mark):
    values = np.sin(np.arange(years * len(names))).round(3)
    values[-2:] = np.nan
    frame = pd.DataFrame(values.reshape(years, -1), pd.RangeIndex(years, name="Year") + 1950, names)
    frame = frame.assign(Annual=frame.sum(axis=1)) if with_total else frame
    (series,) = read(frame.to_csv(na_rep=mark)).series
    assert series.values[: len(values) - 2, 0].tolist() == values[:-2].tolist()
    assert np.isnan(series.values[len(values) - 2 :]).all()
    dates = pd.date_range("1950", periods=len(series.times), freq=f"{12 // len(names)}MS")
    assert list(series.times) == list(dates)


def test_years_and_months_of_several_stations():
    index = pd.MultiIndex.from_product([["A", "B"], [2000, 2001]], names=["gauge", "year"])
    frame = pd.DataFrame(np.arange(48.0).reshape(4, 12) ** 2, index, calendar.month_abbr[1:])
    table = read_table(frame)
    assert [(one.name, len(one.values)) for one in table.series] == [("A", 24), ("B", 24)]
