"""The two-sample test: the cost of 1,000 permutations, and with `rates` its level and power.

python tests/benchmarks/two_sample.py [rates]
"""

import sys
import timeit
from functools import partial

import numpy as np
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


def rates():
    random = np.random.default_rng(0)

    def series(memory, shape=(100, 30, 1)):
        shocks = random.standard_normal(shape)
        shocks[:, 1:] *= np.sqrt(1 - memory**2)
        return lfilter([1], [1, -memory], shocks, axis=1)

    def walks(drift=0.0, volatility=1.0):
        return (drift + volatility * series(0)).cumsum(1)

    def paths(x, y):
        return lab.two_sample_test(x, y, seed=random.integers(2**32)).pvalue

    def halves(history):
        tables = (Table((Series("", half),), ("x",)) for half in np.split(history[0], 2))
        return compare_tables(*tables, seed=random.integers(2**32)).result.pvalue

    long = (1, 4000, 1)
    cases = [
        ("random walks of one law", 1000, lambda: paths(walks(), walks())),
        ("AR(1) series of one law", 200, lambda: paths(series(0.5), series(0.5))),
        ("halves of one AR(1) history, 0.95", 200, lambda: halves(series(0.95, long))),
        (
            "halves of one history with clustered volatility",
            200,
            lambda: halves(series(0, long) * np.exp(series(0.98, long) / 2)),
        ),
        ("random walks, volatility 1 and 1.1", 50, lambda: paths(walks(), walks(0, 1.1))),
        ("random walks, drift 0 and 0.1", 50, lambda: paths(walks(), walks(0.1))),
        ("AR(1) series, 0.5 and 0.2", 50, lambda: paths(series(0.5), series(0.2))),
        ("AR(1) series, 0.5 and 0.4", 50, lambda: paths(series(0.5), series(0.4))),
    ]
    print("| samples | trials | rejected at 5% |\n| --- | --- | --- |")
    for name, trials, pvalue in cases:
        print(f"| {name} | {trials} | {np.mean([pvalue() <= 0.05 for _ in range(trials)]):.1%} |")


if __name__ == "__main__":
    rates() if sys.argv[1:] == ["rates"] else costs()
