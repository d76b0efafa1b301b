"""Daily bars: the shipped public-domain sample, and the paper's ten stocks from Yahoo Finance."""

from functools import partial
from pathlib import Path

import pandas as pd

from lab.datasets.downloads import CachedFile, expect
from lab.files import bundled
from lab.tables.table import Series, Table

TICKERS = ("AAPL", "AMZN", "GOOG", "JPM", "META", "MSFT", "NVDA", "PG", "TSLA", "V")
CHANNELS = ["Open", "High", "Low", "Close", "Adj Close", "Volume"]
DAYS = 2260
FIRST_DAY, LAST_DAY = "2013-01-03", "2021-12-22"

# yfinance leaves out its `end`, and by default drops "Adj Close" and nests the column names.
_REQUEST = {
    "start": FIRST_DAY,
    "end": "2021-12-23",
    "auto_adjust": False,
    "multi_level_index": False,
}


def stock_sample_path() -> Path:
    """Return the path of the CSV file of stocks that ships with the lab.

    It holds split-adjusted daily bars of five stocks, from 2000 to 2013, in the public domain.

    Examples
    --------
    >>> list(pd.read_csv(lab.datasets.stock_sample_path()))
    ['Ticker', 'Date', 'Open', 'High', 'Low', 'Close', 'Volume']
    """
    return bundled("data/stocks.csv")


def load_sample() -> Table:
    """Return the shipped stock sample as a `Table`, with a series for each ticker.

    Examples
    --------
    >>> from lab.datasets.stocks import load_sample
    >>> len(load_sample().series)
    5
    """
    bars = pd.read_csv(stock_sample_path(), index_col="Date", parse_dates=True)
    return _table({str(name): rows.drop(columns="Ticker") for name, rows in bars.groupby("Ticker")})


def load_stocks() -> Table:
    return _table({ticker: file.load() for ticker, file in FILES.items()})


def _table(bars: dict[str, pd.DataFrame]) -> Table:
    series = tuple(Series(name, rows.to_numpy(float), rows.index) for name, rows in bars.items())
    channels = tuple(bars[series[0].name].columns)
    return Table(series, channels, time_column="Date", series_column="Ticker")


def _download(ticker: str, path: Path) -> None:
    try:
        import yfinance
    except ImportError:
        raise ImportError("it needs yfinance: pip install yfinance") from None

    bars = yfinance.download(ticker, progress=False, **_REQUEST)
    if bars is None or bars.empty:  # yfinance logs a failure and does not raise
        raise ValueError("Yahoo Finance returned no rows")
    bars.to_csv(path, index_label="Date")  # yfinance 1.4.0 leaves the index unnamed


def _read(path: Path) -> pd.DataFrame:
    bars = pd.read_csv(path, usecols=["Date", *CHANNELS], index_col="Date", parse_dates=True)
    bars = bars.sort_index().loc[FIRST_DAY:LAST_DAY, CHANNELS].astype(float).dropna()
    bars = bars[~bars.index.duplicated()]
    expect(f"complete days from {FIRST_DAY} to {LAST_DAY}", len(bars), DAYS)
    return bars


def _by_hand(ticker: str) -> str:
    options = ", ".join(f"{name}={value!r}" for name, value in _REQUEST.items())
    return (
        f"make a CSV of {ticker}'s daily bars from {FIRST_DAY} to {LAST_DAY} with the columns "
        f"Date, {', '.join(CHANNELS)}, as yfinance.download({ticker!r}, {options}) gives them"
    )


FILES = {
    ticker: CachedFile(f"stocks/{ticker}.csv", partial(_download, ticker), _read, _by_hand(ticker))
    for ticker in TICKERS
}
