"""Each command as a user runs it: on a tiny input, and as its input grows. Run on an idle machine:

python tests/benchmarks/commands.py [start_up] [rows] [channels] [questions] [compilation]
"""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd

STEPS = 100


def run(*arguments, **environment):
    """The wall-clock seconds and the peak megabytes of one Python process."""
    began, command = time.perf_counter(), [sys.executable, *arguments]
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | environment)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"{command} failed.")
    return time.perf_counter() - began, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def lab(line):
    return run("-m", "lab", *line.split())


def write_prices(name, rows, channels, seed=0):
    rng = np.random.default_rng(seed)
    returns = 0.001 * (rng.normal(size=(rows, channels)) + rng.normal(size=(rows, 1)))
    times = pd.date_range("2020", periods=rows, freq="h", name="time")
    pd.DataFrame(100 * np.exp(returns.cumsum(0)), times).add_prefix("price ").to_csv(name)


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def heading(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def start_up():
    for seed, name in enumerate("ab"):
        write_prices(f"{name}.csv", 200, 2, seed)
        pd.read_csv(f"{name}.csv", index_col=0, nrows=20).to_csv(f"{name}20.csv", index=False)
    lab("fit a.csv --steps 5 --out model --overwrite --quiet")
    heading("command, on a tiny input", "seconds", "over `import torch`")
    for line in (
        "inspect a.csv",
        "sample model --n 2 --out out.csv --overwrite",
        "test a.csv b.csv",
        "flow a20.csv b20.csv --steps 10 --out out.csv --overwrite --quiet",
    ):
        pairs = [(run("-c", "import torch")[0], lab(line)[0]) for _ in range(3)]
        importing, seconds = np.min(pairs, axis=0)
        row(f"`lab {line.split()[0]}`", f"{seconds:.2f}", f"{seconds / importing:.2f}")


def compare(unit, sizes, prepare, lines):
    heading("command", *(f"{size:,} {unit}" for size in sizes))
    results = []
    for size in sizes:
        prepare(size)
        results.append([lab(line.format(paths=size // 20)) for line in lines])
    for line, *cells in zip(lines, *results, strict=True):
        row(f"`lab {line.split()[0]}`", *(f"{time:.1f} s, {peak:,.0f} MB" for time, peak in cells))


def rows():
    def prepare(size):
        write_prices("a.csv", size, 5)
        write_prices("b.csv", size, 5, seed=1)

    lines = [
        "inspect a.csv",
        f"fit a.csv --steps {STEPS} --out model --overwrite --quiet",
        "sample model --n {paths} --out out.csv --overwrite",
        "evaluate a.csv out.csv --out out.html --overwrite",
        "test a.csv b.csv",
    ]
    compare("rows", (20_000, 200_000), prepare, lines)


def channels():
    lines = [
        f"fit a.csv --steps {STEPS} --out model --overwrite --quiet",
        "sample model --n 1 --out out.csv --overwrite",
    ]
    compare("channels", (5, 50, 500), lambda size: write_prices("a.csv", 1000, size), lines)


def questions():
    def prepare(size):
        write_prices("a.csv", size, 5)
        last = pd.read_csv("a.csv", index_col=0, parse_dates=True).iloc[-1:, :1]
        (0.99 * last).shift(20, "h").to_csv("known.csv")

    lines = [
        "fit a.csv --out model --overwrite --quiet",
        "sample model --history a.csv --known known.csv --n {paths} --out out.csv --overwrite",
        "select out.csv --out few.csv --overwrite",
        "score model a.csv --out scores.csv --overwrite",
        "backtest a.csv --out out.html --overwrite --quiet",
    ]
    compare("rows", (5_000, 50_000), prepare, lines)


def compilation():
    code = "import lab, torch; x = torch.randn(8, 5, 2); lab.EPCFD(2)(x, 2 * x).backward()"
    first, second = (run("-c", code, NUMBA_CACHE_DIR="cache")[0] for _ in range(2))
    print(f"\nThe first EPCFD with its gradient takes {first:.1f} s, and the next {second:.1f} s.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for part in (start_up, rows, channels, questions, compilation):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part()
