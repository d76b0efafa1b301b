"""Who the series are, when no column's name says so."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from lab.errors import InputError
from lab.tables.reading import ReadOptions, read_table

few = settings(max_examples=12, deadline=None, derandomize=True, phases=[Phase.generate])
seeds, counts = st.integers(0, 2**32), st.integers(5, 12)
START = pd.Timestamp("2021-03-01")


@pytest.mark.parametrize(
    ("name", "count", "column", "channels"),
    [
        ("visits", 12, "client", ("weight",)),
        ("numbered-shops", 5, "shop", ("sales",)),
        ("trials", 10, "specimen", ("force", "strain")),
        ("engines", 8, "x0", ("x2", "x3")),
        ("stays", 30, "stay", ("rate",)),
    ],
)
def test_cases(inputs, name, count, column, channels):
    table = read_table(inputs / "cases" / f"{name}.csv")
    assert (len(table.series), table.series_column, table.channels) == (count, column, channels)
    assert f"Each value of {column} was read as a series" in table.notes[0]


def test_each_guess_can_be_overridden(inputs):
    engines = inputs / "cases" / "engines.csv"
    assert list(read_table(engines).series[3].times[:3]) == [1, 2, 3]
    assert read_table(engines, ReadOptions(time_column="none")).channels == ("x1", "x2", "x3")
    whole = read_table(engines, ReadOptions(series_column="none"))
    assert (len(whole.series), len(whole.channels)) == (1, 4)


def panel(rng, count, numbered, times):
    """Walks at levels of their own, under a name that says nothing. `times` dates each."""
    ids = rng.choice(900, count, replace=False) + 100
    parts = []
    for at, level in enumerate(rng.permutation(count)):
        rows = int(rng.integers(15, 40))
        walk = (50 + 10 * level + rng.normal(size=rows).cumsum()).round(2)
        part = pd.DataFrame({"who": ids[at] if numbered else f"k{ids[at]}", "x": walk})
        part["n"] = rng.poisson(20, rows)
        parts.append(part.assign(date=times(at, rows)) if times else part)
    return pd.concat(parts, ignore_index=True)


def assert_split(frame):
    table = read_table(frame)
    assert (table.series_column, table.channels) == ("who", ("x", "n"))
    ordered = frame.sort_values("date") if "date" in frame else frame
    expected = {str(who): rows["x"].tolist() for who, rows in ordered.groupby("who")}
    assert {one.name: one.values[:, 0].tolist() for one in table.series} == expected
    return table


@few
@given(seeds, counts, st.booleans(), st.sampled_from(["who", "date", "x"]))
def test_series_that_share_their_dates(seed, count, numbered, order):
    def days(at, rows):
        return pd.bdate_range(START, periods=rows + at)[at:]

    assert_split(panel(np.random.default_rng(seed), count, numbered, days).sort_values(order))


@few
@given(seeds, counts, st.booleans(), st.booleans())
def test_visits_on_few_shared_dates(seed, count, numbered, by_date):
    rng = np.random.default_rng(seed)

    def visits(at, rows):
        return START + pd.to_timedelta(rng.integers(25, 36, rows).cumsum() + 11 * at, "D")

    frame = panel(rng, count, numbered, visits)
    assert_split(frame.sort_values("date") if by_date else frame)


@few
@given(seeds, counts, st.booleans(), st.sampled_from([30, 300, 3000]), st.booleans())
def test_episodes_are_sampled_on_their_own_clock(seed, count, numbered, apart, on_the_hour):
    rng = np.random.default_rng(seed)

    def stay(at, rows):
        hours = at * apart + rng.uniform(0, apart / 2)
        start = (START + pd.Timedelta(hours=hours)).round("h" if on_the_hour else "min")
        return pd.date_range(start, periods=rows, freq="h")

    table = assert_split(panel(rng, count, numbered, stay))
    assert set(np.diff(table.calendar.following(200))) == {np.timedelta64(1, "h")}
    assert table.stack.follows.sum() == table.rows - count


@few
@given(seeds, counts, st.booleans(), st.booleans())
def test_runs_without_a_time_column(seed, count, numbered, counted):
    frame = panel(np.random.default_rng(seed), count, numbered, None)
    if counted:
        frame["k"] = frame.groupby("who").cumcount() + 1
    assert assert_split(frame).time_column == ("k" if counted else None)


@few
@given(seeds, st.sampled_from(["D", "B", "h", "MS", "irregular", None]))
def test_the_states_and_counts_of_one_history_make_no_series(seed, clock):
    rng, rows = np.random.default_rng(seed), 240
    regime = (rng.random(rows) < 0.05).cumsum() % 2
    frame = pd.DataFrame(
        {
            "wind": rng.choice(["N", "E", "S", "W"], rows),
            "mood": np.array(["calm", "wild"])[(regime + np.arange(rows) // 60) % 2],
            "failures": (rng.random(rows) < 0.03).cumsum(),
            "celsius": (whole := rng.integers(0, 25, rows)),
            "fahrenheit": 32 + 1.8 * whole + rng.normal(0, 0.1, rows),
            "x": rng.normal(size=rows).cumsum() + 5 * regime,
        }
    )
    if clock == "irregular":
        frame.index = START + pd.to_timedelta(rng.exponential(60, rows).cumsum(), "s")
    elif clock:
        frame.index = pd.date_range(START, periods=rows, freq=clock)
    if clock:
        frame["era"] = np.repeat(["before", "during", "after"], [70, 90, 80])
    table = read_table(frame)
    assert (len(table.series), len(table.channels)) == (1, 4)


def test_a_count_does_not_explain_repeated_dates():
    rng = np.random.default_rng(0)
    days = pd.date_range(START, periods=100).repeat(2)
    with pytest.raises(InputError, match="--series-column"):
        read_table(pd.DataFrame({"sold": rng.integers(0, 60, 200)}, days))


def test_two_numbered_columns_together():
    index = pd.MultiIndex.from_product([[1, 2, 3], [7, 8], pd.date_range(START, periods=9)])
    frame = pd.DataFrame({"sold": np.arange(54) ** 2}, index.set_names(["a", "b", "date"]))
    table = read_table(frame.reset_index().sort_values("date"))
    assert (table.series_column, len(table.series), table.channels) == ("a b", 6, ("sold",))


def test_trials_within_subjects():
    frame = pd.DataFrame({"who": np.repeat([*"ABC"], 20), "take": np.repeat([*"xy"] * 3, 10)})
    table = read_table(frame.assign(x=np.sin(np.arange(60))))
    assert [one.name for one in table.series][:3] == ["A x", "A y", "B x"]


@pytest.mark.parametrize("paths", [1, 3])
@pytest.mark.parametrize("ids", [["A", "B"], [1, 2]])
@pytest.mark.parametrize("apart", [0, 100])
def test_a_sample_of_several_series_in_each_path(paths, ids, apart):
    index = pd.MultiIndex.from_product([range(paths), ids, range(6)], names=["path", "who", "date"])
    frame = index.to_frame(index=False).assign(x=np.sin(np.arange(len(index))))
    frame["date"] = START + pd.to_timedelta(frame["date"] + apart * (frame["who"] == ids[1]), "D")
    for columns in ["path", "who", "date", "x"], ["who", "path", "date", "x"]:
        table = read_table(frame[columns])
        assert (table.series_column, table.series[0].name) == ("path who", f"0 {ids[0]}")


def test_numbers_that_only_identify_a_series_are_left_out(bars):
    parts = [
        bars[["Close"]].assign(account_no=70 + at, card=41_000_000 + 7 * at, salary=50_000 + at)
        for at in range(3)
    ]
    table = read_table(parts)
    assert table.channels == ("Close", "salary")
    assert "Left out (identifier): account_no, card." in table.notes
    assert read_table(parts, ReadOptions(columns="Close,card")).channels == ("Close", "card")
