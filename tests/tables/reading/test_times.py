import numpy as np
import pandas as pd
import pytest

from lab.errors import InputError
from lab.tables.reading import read_table


def times_of(table):
    return list(table.series[0].times)


def stamped(header, cells):
    return "\n".join([f"{header},x", *(f"{cell},{at}.5" for at, cell in enumerate(cells))])


@pytest.mark.parametrize(
    "spelling",
    [
        *("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m/%d/%y", "%y/%m/%d", "%d-%m-%Y", "%Y.%m.%d"),
        *("%Y%m%d", "%d-%b-%y", "%d%b%Y", "%b %d, %Y", "%A, %B %d, %Y", "%Y年%m月%d日"),
        *("%Y-%m-%dT00:00:00.000Z", "%m/%d/%Y 12:00:00 AM", "%a %b %d 00:00:00 %Y"),
        "%a %b %d %Y 00:00:00 GMT+0100 (Central European Time)",
    ],
)
def test_spellings_of_a_day(read, bars, assert_bars, spelling):
    assert_bars(read(bars[::-1].to_csv(date_format=spelling)))


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("Month", ["1949-12", "1950-01"], ["1949-12", "1950-01"]),
        ("Month", ["Dec-55", "Jan-20"], ["1955-12", "2020-01"]),
        ("Monat", ["12.2019", "01.2020"], ["2019-12", "2020-01"]),
        ("Period", ["2020M01", "2020M02"], ["2020-01", "2020-02"]),
        ("", ["192612", "192701"], ["1926-12", "1927-01"]),
        ("Period", ["2020Q4", "2021-Q1"], ["2020-10", "2021-01"]),
        ("Quarter", ["Q4 2020", "1Q21"], ["2020-10", "2021-01"]),
        ("Week", ["2020-W53", "2021-W01"], ["2020-12-28", "2021-01-04"]),
        ("date", ["991231", "103"], ["1999-12-31", "2000-01-03"]),
        ("Year", ["1871", "1872"], ["1871", "1872"]),
        ("Datum", ["3. März 2020", "1er août 2020"], ["2020-03-03", "2020-08-01"]),
        ("Date", ["41218", "41218.5"], ["2012-11-05", "2012-11-05 12:00"]),
        ("time", ["1704067200", "1704067260"], ["2024", "2024-01-01 00:01"]),
        ("open_time", ["1704067200000", "1704067200001"], ["2024", "2024-01-01 00:00:00.001"]),
        ("ts", ["20240131 153000", "20240131T153001"], ["2024-01-31 15:30", "2024-01-31 15:30:01"]),
        ("When", ["1/13/20 12:30 am", "1/13/20 1:00 PM"], ["2020-01-13 0:30", "2020-01-13 13:00"]),
        ("Date,Time", ["2020.01.02,23:00", "2020.01.02,24:00"], ["2020-01-02 23:00", "2020-01-03"]),
        ("Date,Time", ["13/03/2004,18.00.00"], ["2004-03-13 18:00"]),
        ("<DATE>,<TIME>", ["20200102,000000", "20200103,000000"], ["2020-01-02", "2020-01-03"]),
        (
            "<DATE>,<TIME>",
            ["20200102,93000", "20200102,153500"],
            ["2020-01-02 9:30", "2020-01-02 15:35"],
        ),
        ("day,hr", ["2011-01-01,0", "2011-01-01,1"], ["2011-01-01", "2011-01-01 1:00"]),
        ("Year,Month", ["2020,January", "2020,Feb"], ["2020-01", "2020-02"]),
        ("year,quarter", ["1959.0,1.0", "1959.0,2.0"], ["1959-01", "1959-04"]),
        ("year,month,day,hour", ["2013,3,1,23", "2013,3,2,0"], ["2013-03-01 23:00", "2013-03-02"]),
        ("YY,MM,DD,hh,mm", ["2020,01,02,03,04"], ["2020-01-02 03:04"]),
        ("unix,date", ["1704067200,2024-01-01"], ["2024"]),
    ],
)
def test_periods_codes_and_split_columns(read, header, cells, expected):
    table = read(stamped(header, cells))
    assert table.channels == ("x",)
    assert times_of(table) == [pd.Timestamp(text) for text in expected]


@pytest.mark.parametrize(
    ("header", "cells", "expected"),
    [
        ("Time (s)", ["0.02", "0.01", "0"], [0, 0.01, 0.02]),
        ("timestamp", ["5000", "5100", "5200"], [5000, 5100, 5200]),
        ("step", ["2", "0", "1"], [0, 1, 2]),
        ("Time", ["23:59:59", "00:00:00", "00:00:01"], [86399, 86400, 86401]),
    ],
)
def test_times_without_dates_are_numbers(read, header, cells, expected):
    assert times_of(read(stamped(header, cells))) == expected


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("time", [3.1, 0.2, 5.5, 1.7, 2.0]),
        ("T", [1, 2, 3, 4, 5]),
        ("data", [41218, 41219, 41220]),
        ("hour", [*range(24)] * 2),
    ],
)
def test_a_channel_is_not_taken_for_the_time(read, header, cells):
    table = read(stamped(header, cells))
    assert table.channels == (header, "x")
    assert table.series[0].times is None


def test_a_duration_beside_daily_dates_stays_a_channel(read):
    assert read(stamped("Date,Time", ["2020-01-01,12", "2020-01-02,7"])).channels == ("Time", "x")


@pytest.mark.parametrize("spelling", ["%d/%m/%y", "%y/%m/%d"])
def test_two_digit_years_in_shuffled_rows(read, bars, assert_bars, spelling):
    assert_bars(read(bars.sample(frac=1, random_state=0).to_csv(date_format=spelling)))


def test_day_or_month_first(read):
    text = stamped("Date", ["01/01/2024", "01/02/2024", "01/03/2024"])
    with pytest.raises(InputError, match=r"line 3: '01/02/2024'.*--day-first.*day_first="):
        read(text)
    assert times_of(read(text, day_first=True))[1] == pd.Timestamp("2024-02-01")
    assert times_of(read(text, day_first=False))[1] == pd.Timestamp("2024-01-02")


@pytest.mark.parametrize("spelling", ["%d/%m/%Y", "%m/%d/%Y"])
def test_years_of_months_settle_the_order(read, spelling):
    months = pd.date_range("2020", periods=30, freq="MS")
    assert times_of(read(stamped("Date", months.strftime(spelling)))) == list(months)


@pytest.mark.parametrize("cell", ["2020-02-30", "2020-01-03 25:00", "soon", ""])
def test_a_bad_date_is_named(read, cell):
    cells = ["2020-01-01", "2020-01-02", cell, "2020-01-04", "2020-01-05"]
    with pytest.raises(InputError, match=f"line 4: .*{cell}.*--time-column"):
        read(stamped("Date", cells))


def test_a_date_column_that_cannot_be_read_is_not_ignored(read):
    text = stamped("Date", ["Mar 3", "Mar 2", "Mar 1"])
    with pytest.raises(InputError, match="'Mar 3'"):
        read(text)
    assert read(text, time_column="none").series[0].values[:, 0].tolist() == [0.5, 1.5, 2.5]


def test_repeated_times(read):
    assert read("Date,x,y\n2020-01-01,1,\n2020-01-02,2,3\n2020-01-01,1,\n").rows == 2
    with pytest.raises(InputError, match=r"lines 2 and 4 .* at 2020-01-01\."):
        read("Date,x\n2020-01-01,1\n2020-01-02,2\n2020-01-01,3\n")


@pytest.mark.parametrize("usual", [50, 70, 130])
@pytest.mark.parametrize("in_parts", [False, True])
def test_a_heart_rate_is_not_an_hour(usual, in_parts):
    days = pd.DatetimeIndex(np.tile(pd.date_range("2021", periods=30), 3))
    when = {"year": days.year, "month": days.month, "day": days.day} if in_parts else {"date": days}
    pulse = usual + np.random.default_rng(0).integers(-8, 8, 90)
    table = read_table(pd.DataFrame({"patient": np.repeat(list("abc"), 30), **when, "hr": pulse}))
    assert table.channels == ("hr",) and times_of(table) == list(days[:30])
