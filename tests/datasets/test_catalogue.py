import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

from lab.datasets import is_cached, load_table, paper_windows, stock_sample_path
from lab.errors import InputError


def cached(name):
    if not is_cached(name):
        pytest.skip(f"the data set {name!r} is not in the cache; see docs/data.md")
    return name


@pytest.mark.parametrize(
    ("name", "shape", "bounds"),
    [
        ("ou", (10_000, 64, 1), None),
        ("rough_volatility", (20_000, 200, 2), None),
        ("sample", (605, 20, 5), (0, 1)),
        ("stocks", (1130, 20, 6), (0, 1)),
        ("air", (10_604, 24, 10), (0, 1)),
        ("eeg", (749, 20, 14), (-1, 1)),
    ],
)
def test_windows_have_the_papers_shape_and_scale(name, shape, bounds):
    windows, channels = paper_windows(cached(name))
    assert (windows.shape, windows.dtype, len(channels)) == (shape, np.float32, shape[2])
    assert np.isfinite(windows).all()
    if bounds:
        assert (windows.min(), windows.max()) == pytest.approx(bounds)


def test_each_ticker_is_scaled_alone_and_no_window_crosses_tickers():
    bars = pd.read_csv(stock_sample_path())
    close = bars.loc[bars.Ticker == "FB", "Close"].to_numpy()
    first = (bars.Ticker == "AAPL").sum() // 20
    windows, channels = paper_windows("sample")
    expected = (close[:20] - close.min()) / np.ptp(close)
    np.testing.assert_allclose(windows[first, :, channels.index("Close")], expected, rtol=1e-6)


def test_the_sample_holds_valid_bars_without_splits():
    bars = pd.read_csv(stock_sample_path())
    assert len(bars) == load_table("sample").rows == 12_154
    assert bars.eval("0 < Low <= Open <= High and Low <= Close <= High and Volume > 0").all()
    jumps = bars[bars.groupby("Ticker").Close.pct_change().abs() > 0.3]
    assert jumps[["Ticker", "Date"]].to_numpy().tolist() == [["AAPL", "2000-09-29"]]


def test_the_air_table_keeps_its_units_and_gaps():
    table = load_table(cached("air"))
    first = table.series[0]
    assert (first.name, str(first.times[1])) == ("Aotizhongxin", "2013-03-01 01:00:00")
    assert first.values[1, table.channels.index("PRES")] == 1023.2
    assert np.isnan(first.values).any()


@pytest.mark.parametrize("call", [is_cached, load_table, paper_windows])
def test_an_unknown_name_lists_the_known_ones(call):
    with pytest.raises(InputError, match=r"stocks, air, eeg, but it is 'stock'"):
        call("stock")


def test_simulated_windows_have_the_same_bits_for_any_number_of_threads():
    def windows(threads):
        with threadpool_limits(threads, "blas"):
            return paper_windows("rough_volatility")[0]

    assert np.array_equal(windows(1), windows(2))
