import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lab.errors import InputError
from lab.tables.space import ModelSpace
from lab.tables.windows import Windows
from tests.markets import stock, table, weather


def cut(data, length=20):
    encoded = ModelSpace.fit(data).encode(data, np.random.default_rng(0))
    return Windows.cut(encoded, data, length)


@given(st.lists(st.lists(st.sampled_from([1.0] * 5 + [np.nan]), min_size=1), max_size=4))
def test_starts_match_a_plain_search(columns):
    columns = [[1.0] * 4, *columns]
    data = table(*(pd.DataFrame({"x": column}) for column in columns))
    expected, offset = [], 0
    for column in columns:
        whole = [i for i in range(len(column) - 2) if np.isfinite(column[i : i + 3]).all()]
        expected += [offset + i for i in whole]
        offset += len(column)
    windows = Windows.cut([series.values for series in data.series], data, 3, at_least=1)
    assert windows.starts.tolist() == expected


def test_no_window_crosses_tickers_and_the_skipped_one_is_named():
    windows = cut(table(stock(0, 500), stock(1, 90), stock(2, 10)))
    assert windows.starts.tolist() == [*range(1, 481), *range(501, 571)]
    assert windows.rows.shape == (600, 5)
    (note,) = windows.notes
    assert "s2 (10 rows)" in note


def test_no_window_hides_a_missing_cell_or_a_hole_and_the_loss_is_counted():
    frame = weather(0, 400)
    frame.iloc[100, 0] = np.nan
    windows = cut(table(frame.drop(frame.index[200:300])))
    assert windows.starts.tolist() == [*range(81), *range(101, 181), *range(200, 281)]
    assert windows.notes[0].startswith("39 of 281 windows")


def test_a_return_never_spans_a_hole():
    frame = stock(0, 300)
    windows = cut(table(frame.drop(frame.index[100:160])))
    assert np.isnan(windows.rows[100, 0])
    assert windows.starts.tolist() == [*range(1, 81), *range(101, 221)]


def test_80_rows_are_enough_and_9_say_how_many_are_needed():
    assert cut(table(stock(0, 80))).disjoint().tolist() == [1, 21, 41]
    with pytest.raises(InputError, match="at least 28 consecutive .* has 9"):  # noqa: RUF043
        cut(table(stock(0, 9)))
    assert len(cut(table(stock(0, 28))).starts) == 8
