"""Columns of categories are carried beside the channels."""

import pandas as pd
import pytest

from lab.errors import InputError
from lab.tables.reading import ReadOptions, read_table


def spelled(table, name):
    codes = table.stack.labels[:, list(table.labels).index(name)]
    return [table.labels[name][code] if code >= 0 else None for code in codes]


def test_labels_follow_their_rows_into_time_order(bars, read):
    wind = ["N", "SW", None, "none"] * 20
    frame = bars.assign(Wind=wind, Rain=["yes", "no"] * 40, Remark=[f"r{at}" for at in range(80)])
    shuffled = frame.sample(frac=1, random_state=0)
    for table in read_table(shuffled), read(shuffled.to_csv(na_rep="NA")):
        assert table.channels == tuple(bars)
        assert table.labels == {"Wind": ("N", "SW", "none"), "Rain": ("no", "yes")}
        assert spelled(table, "Wind") == wind
        assert "Left out (not numbers): Remark." in table.notes
        assert list(shuffled.index[table.series[0].source_rows]) == list(bars.index)


def test_files_share_one_list_of_levels(bars):
    table = read_table([bars[:2].assign(region="south", a="x"), bars[:3].assign(region="north")])
    assert table.labels == {"region": ("north", "south")}
    assert spelled(table, "region") == ["south"] * 2 + ["north"] * 3
    assert "Left out (not in every file): a." in table.notes


def test_columns_choose_among_labels(bars):
    frame = bars.assign(a="x", b="y", key=[f"k{at}" for at in range(80)])
    table = read_table(frame, ReadOptions(columns="Close,b"))
    assert (table.channels, table.labels) == (("Close",), {"b": ("y",)})
    assert read_table(frame, ReadOptions(columns="Close")).stack.labels is None
    with pytest.raises(InputError, match="'key' holds neither numbers nor at most 64"):
        read_table(frame, ReadOptions(columns="Close,key"))


def test_the_series_column_is_no_label(bars):
    table = read_table(pd.concat({"A": bars, "B": bars * 2}, names=["Firm"]).reset_index())
    assert (table.series_column, table.labels) == ("Firm", {})
