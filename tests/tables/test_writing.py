import csv

import numpy as np
import openpyxl
import pandas as pd
import pytest

from lab.errors import InputError
from lab.tables.reading import read_table
from lab.tables.writing import FORMATS, csv_text, write_table

CHANNELS = ("=1+1", "<b>x</b>", "-5", "@a, b", "+c", "0")
TIMES = {
    "step": pd.RangeIndex(5),
    "depth": pd.Index(np.arange(5) / 4),
    "Date": pd.bdate_range("2024-01-04", periods=5),
    "=when": pd.date_range("2024-01-04 23:59:59", periods=5, freq="500ms"),
}


def sample(time, paths=11):
    values = np.random.default_rng(0).normal(size=(paths * 5, 6)) * np.logspace(-9, 12, 6)
    index = pd.MultiIndex.from_product([range(paths), TIMES[time]], names=["path", time])
    return pd.DataFrame(values, index, CHANNELS).reset_index()


@pytest.mark.parametrize(
    ("suffix", "time", "paths"),
    [
        *((suffix, "=when", 11) for suffix in FORMATS),
        *((".csv", time, paths) for time in ("step", "depth", "Date") for paths in (1, 11)),
    ],
)
def test_a_sample_reads_back_exactly(tmp_path, suffix, time, paths):
    frame = sample(time, paths)
    write_table(frame, tmp_path / f"sample{suffix}")
    table = read_table(tmp_path / f"sample{suffix}")
    assert (table.channels, table.time_column, table.series_column) == (CHANNELS, time, "path")
    assert [series.name for series in table.series] == [str(at) for at in range(paths)]
    assert all(list(series.times) == list(TIMES[time]) for series in table.series)
    values = np.concatenate([series.values for series in table.series])
    assert values.tolist() == frame[list(CHANNELS)].to_numpy().tolist()


def test_text_is_never_a_formula(tmp_path):
    frame = pd.DataFrame({"=1+1": [-1.5, 2], "label": ["@SUM(A1)", "\t=2"], "gap": [np.nan, 1]})
    assert list(csv.reader(csv_text(frame).splitlines())) == [
        ["'=1+1", "label", "gap"],
        ["-1.5", "'@SUM(A1)", ""],
        ["2.0", "'\t=2", "1.0"],
    ]
    write_table(frame, tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert (sheet["A1"].value, sheet["A1"].data_type) == ("=1+1", "s")
    assert (sheet["A2"].value, sheet["C2"].value) == (-1.5, None)
    assert frame.loc[0, "label"] == "@SUM(A1)"


def test_a_refused_write_leaves_the_old_file(tmp_path):
    with pytest.raises(InputError, match=r"must end in \.csv"):
        write_table(sample("step"), tmp_path / "out.json")
    (tmp_path / "out.xlsx").write_text("old")
    with pytest.raises(InputError, match="do not fit"):
        write_table(pd.DataFrame({"x": np.zeros(2**20)}), tmp_path / "out.xlsx")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
