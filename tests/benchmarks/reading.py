"""Processor time to read a million bars in several spellings, beside the plain file."""

import tempfile
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from lab.tables.reading import read_table

ROWS, TICKERS = 1_000_000, 200


def seconds(work: Callable[[], object]) -> float:
    return min(timeit.repeat(work, timer=time.process_time, number=1, repeat=3))


def write_files(folder: Path) -> dict[str, Path]:
    rng = np.random.default_rng(0)
    bars = pd.DataFrame(
        rng.uniform(10, 500, (ROWS, 4)).round(2), columns=["Open", "High", "Low", "Close"]
    ).assign(Volume=rng.integers(0, 10**8, ROWS))
    minutes = pd.date_range("2020-01-01", periods=ROWS, freq="min", name="Date")
    days = pd.bdate_range("2000-01-01", periods=ROWS // TICKERS)
    tickers = [f"T{at}" for at in range(TICKERS)]
    by_minute = bars.set_axis(minutes)
    long = bars.set_axis(pd.MultiIndex.from_product([days, tickers], names=["Date", "Ticker"]))
    european = {"sep": ";", "decimal": ","}

    def with_thousands(path: Path) -> None:
        grouped = (100 * by_minute.iloc[:, :4]).map("{:,.2f}".format)
        text = grouped.assign(Volume=by_minute.Volume.map("{:,}".format)).to_csv(sep=";")
        path.write_text(text.translate(str.maketrans(",.", ".,")))

    writers = {
        "CSV, ISO times": by_minute.to_csv,
        f"CSV, {TICKERS} tickers, long": long.to_csv,
        "CSV, Unix milliseconds": bars.set_axis(minutes.as_unit("ms").astype("int64")).to_csv,
        "CSV, decimal commas": partial(by_minute.to_csv, **european),
        "CSV, decimal commas and points between thousands": with_thousands,
        "CSV, day first, decimal commas, newest first": partial(
            by_minute[::-1].to_csv, **european, date_format="%d.%m.%Y %H:%M"
        ),
        "Parquet": by_minute.to_parquet,
    }
    paths = {label: folder / str(at) for at, label in enumerate(writers)}
    for label, write in writers.items():
        write(paths[label])
    return paths


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        paths = write_files(Path(folder))
        plain = seconds(partial(pd.read_csv, paths["CSV, ISO times"]))
        dated = seconds(partial(pd.read_csv, paths["CSV, ISO times"], parse_dates=["Date"]))
        print(f"pandas takes {plain:.2f} s on the first file, or {dated:.2f} s with its dates.\n")
        took = {label: seconds(partial(read_table, path)) for label, path in paths.items()}
        print(f"| {ROWS:,} rows, 5 channels | MB | processor seconds | × the first file |")
        print("| --- | --- | --- | --- |")
        for label, path in paths.items():
            size, ratio = path.stat().st_size / 1e6, took[label] / took["CSV, ISO times"]
            print(f"| {label} | {size:.0f} | {took[label]:.2f} | {ratio:.1f} |")


if __name__ == "__main__":
    main()
