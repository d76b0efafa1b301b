import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lab.errors import InputError


def column(cells, separator=","):
    rows = [f'2020-01-{day:02}{separator}"{cell}"' for day, cell in enumerate(cells, 1)]
    return "\n".join([f"Date{separator}x", *rows])


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "12"], [1234.5, 12]),
        (["1.234,5", "1.234"], [1234.5, 1234]),
        (["1\u00a0234,5", "1 234 567"], [1234.5, 1234567]),
        (["1'234.5", "-.5"], [1234.5, -0.5]),
        (["96,11,909", "1,000"], [9611909, 1000]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["$1,200.50", "($3.25)", "-$5", "$ - ", "US$ 7"], [1200.5, -3.25, -5, 0, 7]),
        (["12,5 €", "3 EUR", "4,5-"], [12.5, 3, -4.5]),
        (["1.21M", "980.5K", "2B", "17"], [1.21e6, 980.5e3, 2e9, 17]),
        (["12K", "3K"], [12e3, 3e3]),
        (["300 K", "301.5 K"], [300, 301.5]),
        (["+0.19%", "-0.65%"], [0.19, -0.65]),
        (["21.5 °C", "−1 °C"], [21.5, -1]),
        (["\uff11\uff12.5", " 1E+03 ", "'7"], [12.5, 1000, 7]),
        (["True", "false"], [1, 0]),
        (["1.5", ".", "N/A", "#DIV/0!", "null", "-", "", "2"], [1.5, *[np.nan] * 6, 2]),
        (["3.5", "-999", "-2"], [3.5, np.nan, -2]),
        (["-800", "-999", "5"], [-800, -999, 5]),
    ],
)
def test_spellings(read, cells, values):
    np.testing.assert_array_equal(read(column(cells)).series[0].values[:, 0], values)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.floats(-1e12, 1e12), min_size=2, max_size=9), st.sampled_from(".,"))
def test_grouped_floats_read_back_exactly(read, values, mark):
    values = [0.25, 2e12, -2e12, *values]
    swap = str.maketrans(".,", ",." if mark == "," else ".,")
    cells = [f"{value:,}".translate(swap) for value in values]
    assert read(column(cells, ";")).series[0].values[:, 0].tolist() == values


def test_neighbours_settle_the_mark(read):
    assert read("a;n\n1,5;1.234\n2,5;2.345\n").series[0].values[0].tolist() == [1.5, 1234]
    assert read('a,n\n1.5,"1,234"\n2.5,987\n').series[0].values[0].tolist() == [1.5, 1234]
    assert read("a;n\n-1.5;1.234\n-2.5;2.345\n").series[0].values[0].tolist() == [-1.5, 1.234]


@pytest.mark.parametrize(
    ("cells", "separator"),
    [(["7", "1,234"], ","), (["7", "1.234"], ";"), (["29,62", "29.625", "29,1"], ";")],
)
def test_an_ambiguous_mark_is_an_error_that_names_the_option(read, cells, separator):
    with pytest.raises(InputError, match=r"line 3.*--decimal '\.' \(decimal='\.' in Python\)"):
        read(column(cells, separator))


def test_the_option_settles_the_mark(read):
    assert read(column(["1,234"]), decimal=".").series[0].values[0, 0] == 1234
    assert read(column(["1,234"]), decimal=",").series[0].values[0, 0] == 1.234


@pytest.mark.parametrize("cell", ["about 3", "closed", "inf", "1.2.3", "12,5", "<0.1", "3 kg"])
@pytest.mark.parametrize("at", [0, 2, 5])
def test_a_stray_cell_is_named_wherever_it_is(read, cell, at):
    cells = ["1.5"] * 6
    cells[at] = cell
    with pytest.raises(InputError, match=f"line {at + 2}: '{cell}' in column 'x'.*--missing"):
        read(column(cells))


@pytest.mark.parametrize("cell", ["closed", "-200", "inf"])
def test_further_missing_cells(read, cell):
    table = read(column(["1", cell, "3"]), missing=[cell])
    np.testing.assert_array_equal(table.series[0].values[:, 0], [1, np.nan, 3])


def test_a_row_of_words_amid_the_data_is_no_header(read):
    with pytest.raises(InputError, match="line 3: 'x'"):
        read("a,b\n1,2\nx,y\n3,4\n5,6\n7,8\n")


def test_columns_that_are_left_out_are_named(read):
    rows = "".join(f"{at},{at * at},,calm {at},1.2.{at},{at}{'ACF'[at % 3]},7\n" for at in range(9))
    table = read("No,x,Empty,Remark,Version,Seat,Constant\n" + rows)
    assert table.channels == ("x", "Constant")
    assert table.notes == (
        "Left out (not numbers): Remark, Version, Seat.",
        "Left out (empty): Empty.",
        "Left out (row numbers): No.",
    )


def test_chosen_columns(read):
    text = 'a,"b, c",d\n1,2,oops\n3,4,5\n'
    assert read(text, columns=["B, c", "A"]).channels == ("b, c", "a")
    assert read("a,b,c\n1,2,3\n", columns="c, a").channels == ("c", "a")
    with pytest.raises(InputError, match="names 'e', but the columns are a"):
        read(text, columns="e")
