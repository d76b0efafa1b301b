import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.stats import binom
from typer.testing import CliRunner

from lab.cli import app
from lab.errors import InputError
from lab.scores.same_law import compare_tables
from lab.tables.table import Series, Table

DAYS = pd.bdate_range("2015-01-01", periods=2400, name="Date")


def persistent(random, coefficient):
    return lfilter([1], [1, -coefficient], random.standard_normal(3000))[-len(DAYS) :]


def one_market(random):
    market = persistent(random, 0.8)
    return [market + 0.2 * persistent(random, 0.8) for _ in range(4)]


def halves(columns):
    return [
        Table(
            tuple(Series(str(i), x[half, None], DAYS[half]) for i, x in enumerate(columns)), ("v",)
        )
        for half in (slice(1200), slice(1200, None))
    ]


HISTORIES = {
    "persistent": lambda r: [persistent(r, 0.95)],
    "clustered": lambda r: [r.standard_normal(len(DAYS)) * np.exp(0.15 * persistent(r, 0.95))],
    "a trending price": lambda r: [100 * np.exp(r.normal(0.001, 0.01, len(DAYS)).cumsum())],
    "tickers of one market": one_market,
}


@pytest.mark.parametrize("case", HISTORIES)
def test_two_halves_of_one_history_give_false_alarms_at_the_stated_rate(case):
    random = np.random.default_rng(0)
    pvalues = np.array(
        [
            compare_tables(*halves(HISTORIES[case](random)), seed=s, permutations=99).result.pvalue
            for s in range(60)
        ]
    )
    for level in (0.05, 0.5):
        assert np.sum(pvalues <= level) <= binom.ppf(0.999, 60, level)


def test_a_history_against_many_separate_paths_of_its_law_keeps_the_level():
    random, alarms = np.random.default_rng(0), 0
    for seed in range(30):
        history = Table((Series("", persistent(random, 0.95)[:1600, None]),), ("v",))
        paths = lfilter([1], [1, -0.95], random.standard_normal((320, 120, 1)), axis=1)[:, -10:]
        sample = Table(tuple(Series(str(i), path) for i, path in enumerate(paths)), ("v",))
        alarms += compare_tables(history, sample, seed=seed, permutations=99).result.pvalue <= 0.05
    assert alarms <= binom.ppf(0.999, 30, 0.05)


def test_a_change_of_memory_between_halves_is_found():
    random = np.random.default_rng(0)
    changed = np.r_[persistent(random, 0.5)[:1200] * 0.75**0.5, persistent(random, 0)[:1200]]
    assert compare_tables(*halves([changed])).result.pvalue < 0.01


@pytest.mark.parametrize("rates", [(1.0, 2.0), (0.1, 0.3)])
def test_a_channel_that_is_constant_in_a_alone_is_tested(rates):
    noise = np.random.default_rng(0).standard_normal((2, 400))
    a, b = (
        Table((Series("", np.c_[x, np.full(400, rate)]),), ("x", "rate"))
        for x, rate in zip(noise, rates, strict=True)
    )
    test = compare_tables(a, b)
    assert test.columns == ("x", "rate") and test.result.pvalue < 0.01


def table(**columns):
    return Table((Series("", np.column_stack(list(columns.values()))),), tuple(columns))


@pytest.mark.parametrize("starts", [(100, 100), (100, 250)])
def test_additive_walks_that_stay_positive_keep_the_level(starts):
    random, alarms = np.random.default_rng(0), 0
    for seed in range(40):
        a, b = (table(x=start + random.standard_normal(1000).cumsum()) for start in starts)
        alarms += compare_tables(a, b, seed=seed, permutations=99).result.pvalue <= 0.05
    assert alarms <= binom.ppf(0.999, 40, 0.05)


def test_a_change_of_volatility_is_not_explained_away_by_the_levels():
    random = np.random.default_rng(0)
    a, b = (np.exp(random.normal(0, size, 2000).cumsum()) for size in (0.01, 0.02))
    test = compare_tables(table(x=a / a.mean()), table(x=0.5 * b / b.mean()))
    assert test.columns == ("x return",) and test.result.pvalue < 0.01


def test_swapping_the_tables_changes_nothing():
    steps = np.random.default_rng(0).standard_normal((5, 900))
    walks = 100 + steps.cumsum(1)
    a = table(x=walks[0], y=steps[1], only_a=steps[2])
    b = table(y=steps[3, :500], x=walks[4, :500] - 100)
    forth, back = compare_tables(a, b), compare_tables(b, a)
    assert forth.result == replace(back.result, sizes=back.result.sizes[::-1])
    assert forth.result.sizes[0] > forth.result.sizes[1]
    assert forth.columns == back.columns and set(forth.columns) == {"x change", "y"}
    assert forth.notes == ("Not tested, since B lacks them: only_a.",)


@pytest.mark.parametrize("unlike", ["another factor", "no multiple", "not constant"])
def test_a_channel_that_one_table_could_derive_is_still_tested(unlike):
    x, x2, noise = np.random.default_rng(0).standard_normal((3, 800))
    first, second = {
        "another factor": (2 * x, 4 * x2),
        "no multiple": (2 * x, 2 * noise),
        "not constant": (np.ones(800), 1 + noise),
    }[unlike]
    test = compare_tables(table(x=x, y=first), table(x=x2, y=second))
    assert test.columns == ("x", "y") and test.result.pvalue < 0.01


def test_a_total_of_walks_and_a_counter_are_tested_by_their_steps():
    def books(seed):
        x, y = np.random.default_rng(seed).standard_normal((2, 600)).cumsum(1).round(2)
        return table(x=x, y=y, total=x + y, row=600.0 * seed + np.arange(600))

    test = compare_tables(books(0), books(1))
    assert set(test.columns) == {"x change", "y change", "total change", "row change"}
    assert test.result.pvalue > 0.05


def cohort(random, name, noise=1.0):
    """Seven patients, each with a baseline of their own."""
    values = random.standard_normal((7, 1, 1)) + noise * random.standard_normal((7, 160, 1))
    return Table(tuple(Series(f"{name}{i}", one) for i, one in enumerate(values)), ("pulse",))


def test_two_cohorts_of_one_population_keep_the_level_and_a_difference_is_found():
    random = np.random.default_rng(0)
    tests = [compare_tables(cohort(random, "a"), cohort(random, "b")) for _ in range(15)]
    assert sum(test.result.pvalue <= 0.05 for test in tests) <= binom.ppf(0.999, 15, 0.05)
    assert "as whole series" in tests[0].notes[0]
    assert compare_tables(cohort(random, "a"), cohort(random, "b", 1.5)).result.pvalue < 0.05


@pytest.fixture
def lab_test(tmp_path):
    def run(a, b, *options):
        a.to_csv(tmp_path / "a.csv")
        b.to_csv(tmp_path / "b.csv")
        files = [str(tmp_path / name) for name in ("a.csv", "b.csv")]
        return CliRunner().invoke(app, ["test", *files, *options], catch_exceptions=False).output

    return run


def prices(seed, volatility=0.01, rows=800):
    returns = np.random.default_rng(seed).normal(0, volatility, (rows, 2))
    return pd.DataFrame(100 * np.exp(returns.cumsum(0)), DAYS[:rows], ["oil", "gold"])


def test_the_command_compares_returns_of_channels_by_name(lab_test):
    same = lab_test(prices(0), 50 * prices(0)[["gold", "oil"]].assign(tin=1.0)[::-1])
    assert "32 windows of A against 32 of B, of 20 steps each, permuted in 8 blocks a side" in same
    assert "oil return, gold return" in same and "A lacks them: tin" in same
    assert "No difference was found at level 0.05" in same
    assert "differ at level 0.05. It shows in: " in lab_test(prices(0), prices(1, 0.02))


def test_the_command_takes_whole_paths_and_optimised_maps(lab_test):
    def sample(seed, scale):
        steps = np.random.default_rng(seed).normal(0, scale, (40, 12))
        index = pd.MultiIndex.from_product([range(40), range(12)], names=["path", "step"])
        return pd.DataFrame({"x": steps.cumsum(1).ravel()}, index)

    report = json.loads(lab_test(sample(0, 1), sample(1, 2), "--json", "--maps", "optimised"))
    assert report["differ"] and report["pvalue"] == 0.001
    assert (report["window"], report["blocks"], report["sizes"]) == (12, None, [20, 20])


@pytest.mark.parametrize(
    ("b", "options", "message"),
    [
        (prices(1, rows=70), [], "B has 3 separate window.*80 complete rows"),
        (prices(1).add_prefix("old "), [], "A and B share no channel"),
        (prices(1), ["--permutations", "9"], "at least 0.1"),
    ],
)
def test_the_command_names_what_is_wrong(lab_test, b, options, message):
    with pytest.raises(InputError, match=message):
        lab_test(prices(0), b, *options)
