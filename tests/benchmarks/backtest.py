"""The processor time of 1,000 one-day forecasts of the ten stocks, beside that of their fit.

python -m tests.benchmarks.backtest
"""

import time

import lab
from lab.tables.reading import ReadOptions, read_table
from tests.benchmarks import fits
from tests.benchmarks.fits import print_heading, print_row
from tests.benchmarks.risk import wide

HELD_OUT_FROM = "2018-01-01"

if __name__ == "__main__":
    options = fits.parser(__doc__).parse_args()
    bars = fits.load("stocks", options)
    tables = {
        "a wide table of closes": wide(bars),
        "a joint model of closes": read_table(bars, ReadOptions(columns=["Close"])),
        "a joint model of bars": bars,
    }
    print_heading("", "the fit", "the forecasts", "with `weights`")
    for name, table in tables.items():
        training, _ = fits.split_at(table, HELD_OUT_FROM)
        model, *seconds = fits.fit(
            f"timed {name}", training, 0, options, joint=len(table.series) > 1
        )
        for weights in (None, "equal"):
            began = time.process_time()
            lab.backtest(table, 1, origins=1000, weights=weights, model=model, progress=False)
            seconds.append(time.process_time() - began)
        print_row(name, *(f"{each:.1f}" for each in seconds))
