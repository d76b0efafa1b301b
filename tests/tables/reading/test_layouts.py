"""Long and wide tables, frames and arrays."""

import numpy as np
import pandas as pd
import pytest

from lab.errors import InputError
from lab.tables.reading import ReadOptions, read_table


def names(table):
    return [series.name for series in table.series]


FRAMES = {
    "indexed": lambda bars: bars,
    "unnamed index": lambda bars: bars.rename_axis(None),
    "shuffled": lambda bars: bars.reset_index().sample(frac=1, random_state=0),
    "holes in the index": lambda bars: bars.reset_index().set_axis(range(0, 240, 3)),
    "index kept as a column": lambda bars: bars.reset_index().set_index("Date", drop=False),
    "periods": lambda bars: bars.to_period("D"),
    "date objects": lambda bars: bars.set_axis(bars.index.date),
    "text": lambda bars: bars.reset_index().astype(str),
    "objects": lambda bars: bars.reset_index().astype(object),
    "nullable": lambda bars: bars.convert_dtypes(),
    "arrow": lambda bars: bars.reset_index().convert_dtypes(dtype_backend="pyarrow"),
    "one ticker level": lambda bars: pd.concat({"MSFT": bars}, axis=1).swaplevel(axis=1),
}


@pytest.mark.parametrize("form", FRAMES)
def test_frames_and_their_files(bars, assert_bars, read, form):
    frame = FRAMES[form](bars)
    before = frame.copy()
    table = read_table(frame)
    assert table.channels == tuple(bars)
    assert_bars(table)
    pd.testing.assert_frame_equal(frame, before)
    saved = read(frame.to_csv())
    assert saved.channels == tuple(bars)
    assert_bars(saved)


def _flat(template):
    return lambda both: pd.concat(both, axis=1, sort=True).pipe(
        lambda wide: wide.set_axis([template.format(*pair) for pair in wide], axis=1)
    )


LAYOUTS = {
    "ticker, date": lambda both: pd.concat(both),
    "date, ticker": lambda both: pd.concat(both, names=["Symbol"]).swaplevel().sort_index(),
    "any label": lambda both: pd.concat(both, names=["Firm"]).reset_index()[::-1],
    "categories": lambda both: pd.concat(both, names=["A"]).reset_index().astype({"A": "category"}),
    "ticker over field": lambda both: pd.concat(both, axis=1, sort=True),
    "field over ticker": lambda both: (
        pd.concat(both, axis=1, sort=True).swaplevel(axis=1).sort_index(axis=1)
    ),
    "prefix": _flat("{}.{}"),
    "suffix": _flat("{1}_{0}"),
    "tuples": _flat("({1!r}, {0!r})"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_two_tickers(bars, assert_bars, read, layout):
    frame = LAYOUTS[layout]({"BRK.B": bars[30:] * 2, "MSFT": bars})
    for table in read_table(frame), read(frame.to_csv()):
        assert names(table) == ["BRK.B", "MSFT"]
        assert table.rows == 130
        assert sorted(table.channels) == sorted(bars)
        assert_bars(table)


def test_one_price_for_each_ticker_is_one_series(bars, read):
    closes = pd.concat({"IBM": bars[["Close"]], "MSFT": bars[["Close"]]}, axis=1).swaplevel(axis=1)
    for table in read_table(closes), read(closes.to_csv()):
        assert (len(table.series), table.channels) == (1, ("IBM", "MSFT"))


def test_a_field_stands_for_every_ticker(inputs):
    table = read_table(inputs / "two-tickers-yfinance.csv", ReadOptions(columns="Open,Close"))
    assert (names(table), table.channels) == (["IBM", "MSFT"], ("Open", "Close"))
    table = read_table(inputs / "two-tickers-yfinance.csv", ReadOptions(columns="Close"))
    assert (names(table), table.channels) == (["IBM", "MSFT"], ("Close",))


@pytest.mark.parametrize(
    "header", ["Open Price,Close Price,High Price", "Close,Adj. Open,Adj. Close"]
)
def test_plain_names_are_not_tickers(read, header):
    assert read(f"{header}\n1,2,3\n4,5,6\n").channels == tuple(header.split(","))


@pytest.mark.parametrize(
    ("header", "labels", "expected"),
    [
        ("Ticker", ["NA", "NULL"], ["NA", "NULL"]),
        ("Symbol", ["7203.T", "0700.HK"], ["0700.HK", "7203.T"]),
        ("code", ["000001", "600519"], ["000001", "600519"]),
        ("sensor_id", ["10", "2"], ["2", "10"]),
        ("Tenor", ["3M", "10Y"], ["10Y", "3M"]),
        ("Variant", ["a", "A"], ["A", "a"]),
        ("store,item", ["1,1", "1,2", "2,1"], ["1 1", "1 2", "2 1"]),
    ],
)
def test_labels(read, header, labels, expected):
    rows = [f"2020-01-0{day},{label},{day}.5" for day in (1, 2, 3) for label in labels]
    table = read("\n".join([f"Date,{header},x", *rows]))
    assert (names(table), table.channels) == (expected, ("x",))


def test_tickers_that_never_overlap_are_still_two_series(read):
    table = read("Date,Ticker,x\n2020-01-01,A,1\n2020-01-02,A,2\n2020-01-03,B,3\n2020-01-04,B,4\n")
    assert names(table) == ["A", "B"]


def test_a_slip_in_a_label_makes_no_series(inputs, read):
    text = (inputs / "two-tickers-long.csv").read_text()
    assert names(read(text.replace("IBM", "ibm.", 1))) == ["IBM", "MSFT"]
    with pytest.raises(InputError, match="line 2: column 'Ticker'"):
        read(text.replace("IBM", "", 1))


def test_one_repeated_time_does_not_make_a_text_column_the_series(bars):
    frame = bars.assign(Wind=["N", "S"] * 40).reset_index()
    frame.loc[1, "Date"] = frame.loc[0, "Date"]
    with pytest.raises(InputError, match=r"rows 1 and 2.*--series-column \(series_column="):
        read_table(frame)
    assert names(read_table(frame, ReadOptions(series_column="wind"))) == ["N", "S"]


def test_readings_under_a_label_like_name_stay_channels(read):
    assert read("stock,sensor\n5,1\n3,2\n5,1\n4,2\n").channels == ("stock", "sensor")


@pytest.mark.parametrize(
    ("shape", "count", "width"), [((7,), 1, 1), ((7, 2), 1, 2), ((12, 7, 2), 12, 2)]
)
def test_arrays(tmp_path, shape, count, width):
    array = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    np.save(tmp_path / "array.npy", array)
    for source in array, array.tolist(), tmp_path / "array.npy":
        table = read_table(source)
        values = np.stack([series.values for series in table.series])
        assert values.dtype == np.float64
        assert values.tolist() == array.reshape(count, 7, width).tolist()
        assert table.series[0].times is None


def test_a_pandas_series_and_a_table(bars):
    table = read_table(bars["Close"])
    assert (table.channels, table.time_column, table.rows) == (("Close",), "Date", 80)
    assert read_table(table) is table


def test_columns_are_chosen_from_a_table_that_is_already_read(bars):
    table = read_table(bars.assign(Venue="X"))
    chosen = read_table(table, ReadOptions(columns=["date", "close", "Open"]))
    assert (chosen.channels, chosen.labels) == (("Close", "Open"), {})
    assert chosen.stack.values.tolist() == bars[["Close", "Open"]].to_numpy().tolist()
    for source in table, bars, bars.to_numpy(), [bars, bars]:
        with pytest.raises(InputError, match=r"--columns.* names '(Close|Clsoe)'"):
            read_table(source, ReadOptions(columns=["Close", "Clsoe"]))


@pytest.mark.parametrize(
    "source",
    [
        *(np.zeros((2, 2, 2, 2)), np.zeros(0), np.ones(3) * 1j, [[[1], [1, 2]]], [], None),
        *(pd.DataFrame(), pd.DataFrame({"a": ["x", "y"]}), np.array([1, np.inf]), "nowhere.csv"),
    ],
)
def test_unusable_sources(source):
    with pytest.raises(InputError):
        read_table(source)


@pytest.mark.parametrize(
    "options", [{"decimal": ";"}, {"encoding": "nope"}, {"separator": "ab"}, {"header_line": -1}]
)
def test_unusable_options(options):
    with pytest.raises(InputError, match=f"{next(iter(options))}= in Python"):
        ReadOptions(**options)
