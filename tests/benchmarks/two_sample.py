"""The two-sample test: the cost of 1,000 permutations, and with `rates` its level and power.

python tests/benchmarks/two_sample.py [rates [TEXT in the names of the rows wanted]]
"""

import sys
import timeit
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter

import lab
from lab.scores.same_law import compare_tables
from lab.tables.table import Series, Table

SHAPES = [(100, 30, 1), (200, 50, 3), (500, 20, 6), (2000, 20, 1)]


def costs():
    print("| paths a side x steps x channels | 1 permutation | 1,000 permutations | ratio |")
    print("| --- | --- | --- | --- |")
    for shape in SHAPES:
        x, y = np.random.default_rng(0).standard_normal((2, *shape)).cumsum(2)
        tests = (partial(lab.two_sample_test, x, y, permutations=count) for count in (1, 1000))
        one, thousand = (1000 * min(timeit.repeat(test, number=1, repeat=4)) for test in tests)
        size = " x ".join(f"{count:,}" for count in shape)
        print(f"| {size} | {one:.0f} ms | {thousand:.0f} ms | {thousand / one:.2f} |")


def rates(wanted=""):
    def series(memory, shape=(100, 30, 1)):
        shocks = random.standard_normal(shape)
        shocks[:, 1:] *= np.sqrt(1 - memory**2)
        return lfilter([1], [1, -memory], shocks, axis=1)

    def walks(drift=0.0, volatility=1.0):
        return (drift + volatility * series(0)).cumsum(1)

    def ragged(volatility=1.0):
        return [path[: random.integers(5, 31)] for path in walks(0, volatility)]

    def cloud():
        return random.standard_normal((100, 10))

    def paths(x, y):
        return lab.two_sample_test(x, y, seed=random.integers(2**32)).pvalue

    def tables(*histories):
        pair = (Table((Series("", history),), ("x",)) for history in histories)
        return compare_tables(*pair, seed=random.integers(2**32)).result.pvalue

    def cohorts():
        def cohort(name):
            values = series(0.5, (7, 300, 1)) + random.standard_normal((7, 1, 1))
            return Table(tuple(Series(f"{name}{i}", one) for i, one in enumerate(values)), ("x",))

        return compare_tables(cohort("a"), cohort("b"), seed=random.integers(2**32)).result.pvalue

    def halves(history):
        return tables(*np.split(history[0], 2))

    def overlapping(*histories):
        return paths(*(sliding_window_view(h[:, 0], 20)[..., None] for h in histories))

    def history(memory):
        return series(memory, (1, 2000, 1))[0]

    def positive_walk(start):
        walk = start + history(0).cumsum(0)
        return walk if walk.min() > 0 else positive_walk(start)

    def price(volatility=0.01):
        return 100 * np.exp(volatility * history(0).cumsum(0))

    def clustered():
        return series(0, long) * np.exp(series(0.98, long) / 2)

    long = (1, 4000, 1)
    cases = [
        ("paths: random walks of one law", 1000, lambda: paths(walks(), walks())),
        ("paths: AR(1) series of one law", 200, lambda: paths(series(0.5), series(0.5))),
        ("tables: halves of one AR(1) history, 0.95", 200, lambda: halves(series(0.95, long))),
        (
            "tables: halves of one history with clustered volatility",
            200,
            lambda: halves(clustered()),
        ),
        (
            "tables: halves of one price with clustered volatility",
            200,
            lambda: halves(np.exp(clustered().cumsum(1) / 100)),
        ),
        (
            "tables: two positive additive walks from 100",
            200,
            lambda: tables(positive_walk(100), positive_walk(100)),
        ),
        (
            "tables: two positive additive walks from 1,000",
            200,
            lambda: tables(positive_walk(1000), positive_walk(1000)),
        ),
        ("tables: two cohorts of 7 series with their own baselines", 200, cohorts),
        ("tables: two geometric walks", 200, lambda: tables(price(), price())),
        (
            "windows: halves of one AR(1) history, 0.95",
            200,
            lambda: overlapping(*np.split(series(0.95, long)[0], 2)),
        ),
        (
            "windows: two positive additive walks from 100",
            200,
            lambda: overlapping(positive_walk(100), positive_walk(100)),
        ),
        (
            "windows: halves of one price with clustered volatility",
            200,
            lambda: overlapping(*np.split(np.exp(clustered()[0].cumsum(0) / 100), 2)),
        ),
        (
            "ragged: random walks of one law, of 5 to 30 steps",
            200,
            lambda: paths(ragged(), ragged()),
        ),
        ("clouds: one normal law in 10 dimensions", 200, lambda: paths(cloud(), cloud())),
        ("ragged: volatility 1 and 1.1", 50, lambda: paths(ragged(), ragged(1.1))),
        ("clouds: spread 1 and 1.15", 50, lambda: paths(cloud(), 1.15 * cloud())),
        ("paths: random walks, volatility 1 and 1.1", 50, lambda: paths(walks(), walks(0, 1.1))),
        ("paths: random walks, drift 0 and 0.1", 50, lambda: paths(walks(), walks(0.1))),
        ("paths: AR(1) series, 0.5 and 0.2", 50, lambda: paths(series(0.5), series(0.2))),
        ("paths: AR(1) series, 0.5 and 0.4", 50, lambda: paths(series(0.5), series(0.4))),
        (
            "tables: geometric walks, volatility 1% and 1.2%",
            50,
            lambda: tables(price(), price(0.012)),
        ),
        (
            "windows: AR(1) histories, 0.5 and 0.3",
            50,
            lambda: overlapping(history(0.5), history(0.3)),
        ),
    ]
    print("| samples | trials | rejected at 5% |\n| --- | --- | --- |")
    for name, trials, pvalue in cases:
        if wanted in name:
            random = np.random.default_rng(list(name.encode()))
            rate = np.mean([pvalue() <= 0.05 for _ in range(trials)])
            print(f"| {name} | {trials} | {rate:.1%} |", flush=True)


if __name__ == "__main__":
    rates(*sys.argv[2:]) if sys.argv[1:2] == ["rates"] else costs()
