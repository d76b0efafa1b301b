"""A saved page holds the real data only in aggregate. These tests read every number in it."""

import base64
import json
import re

import numpy as np
import pandas as pd
import pytest
from plotly.offline import get_plotlyjs
from typer.testing import CliRunner

import lab
from lab.cli import app
from lab.scores.report.aggregates import shared_edges, shared_range

PATIENTS, DAYS = 24, 60


def patients(seed, extra=0.0):
    """The first of them weighs `extra` more."""
    rng = np.random.default_rng(seed)
    weights = rng.normal(70, 4, (PATIENTS, 1)) + rng.normal(0, 3, (PATIENTS, DAYS))
    weights[0] += extra
    keys = [f"patient-{seed}-{n}" for n in range(PATIENTS)], pd.date_range("2021", periods=DAYS)
    index = pd.MultiIndex.from_product(keys, names=["id", "date"])
    return pd.DataFrame({"weight": weights.ravel()}, index).reset_index()


def save(real, sample, **options):
    return lab.evaluate(real, sample, baselines=False, window=20).to_html(**options)


def charts(page):
    """The traces and the layout of each chart, by its name."""
    calls = r'Plotly\.newPlot\(\s*"([^"]+)",\s*(\[.*?\]),\s{4,}(\{.*?\}),\s{4,}'
    found = re.findall(calls, page.replace(get_plotlyjs(), ""))
    return {name: [json.loads(traces), json.loads(layout)] for name, traces, layout in found}


def numbers(data):
    if isinstance(data, dict) and "bdata" in data:
        return np.frombuffer(base64.b64decode(data["bdata"]), data["dtype"]).astype(float)
    if isinstance(data, dict):
        return numbers([v for key, v in data.items() if key not in ("template", "height")])
    if isinstance(data, list):
        return np.concatenate([[], *map(numbers, data)])
    return np.array([data] if isinstance(data, int | float) else [], float)


def shown(page):
    """Every number in the page's charts and in its text."""
    text = re.sub(r"<script.*?</script>|<style.*?</style>|<[^>]+>", " ", page, flags=re.DOTALL)
    written = [float(n.replace(",", "")) for n in re.findall(r"\d[\d,]*\.?\d*", text)]
    return np.r_[numbers(charts(page)), written]


@pytest.mark.parametrize("is_copy", [False, True])
def test_no_real_value_is_in_the_page_unless_asked_for(is_copy):
    real = patients(0)
    report = lab.evaluate(real, real if is_copy else patients(1), baselines=False, window=20)

    def held(page):
        return np.isclose(real["weight"].to_numpy()[:, None], shown(page), 1e-7, 0).any(1).sum()

    assert held(report.to_html()) == 0
    assert held(report.to_html(real_rows=True)) >= 8 * 20
    assert "Example windows" in report.figures().keys() - report.figures(real_rows=False).keys()


def test_an_outlying_series_leaves_no_trace_in_the_histogram_or_the_level():
    sample = patients(1).assign(weight=lambda frame: frame["weight"] + 100)
    reports = [lab.evaluate(patients(0, extra), sample, window=20) for extra in (300, 500)]
    first, second = (report.to_html() for report in reports)
    assert charts(first)["Marginals 1"] == charts(second)["Marginals 1"]
    assert "and the real ones from 6" in first
    one, other = (report.measures["level"] for report in reports)
    assert (one.finding, one.by_channel) == (other.finding, pytest.approx(other.by_channel))
    assert "level of “weight” is too high" in first

    def near_the_outlier(page):
        return np.any(np.abs(shown(page) - 370) < 30)

    assert not near_the_outlier(first)
    assert near_the_outlier(reports[0].to_html(real_rows=True))


def test_series_with_no_values_in_common_give_no_histogram_and_the_page_says_why():
    real, sample = (patients(seed, 300)[: 2 * DAYS] for seed in (0, 1))
    page = save(real, sample)
    assert "Marginals 1" not in charts(page)
    assert "too few series share any range" in page


def test_a_few_extreme_moves_are_not_in_the_tails():
    moves = np.random.default_rng(0).normal(0, 0.01, (2, 1200))
    moves[0, [105, 410, 707, 1009]] = 0.31, -0.32, 0.33, -0.34
    page = save(*(pd.DataFrame({"Close": 100 * np.exp(side.cumsum())}) for side in moves))
    (real, _), _ = charts(page)["Tails and volatility clustering 1"]
    assert 0.02 < numbers(real["x"]).max() < 0.05
    assert "Seen in the history" not in page


def test_a_month_that_one_series_holds_is_not_in_the_calendar():
    def shops(seed, last_day):
        dates, rng = pd.date_range("2021", "2022-12-31"), np.random.default_rng(seed)
        frame = pd.MultiIndex.from_product([list("ABCDEF"), dates], names=["shop", "date"])
        frame = frame.to_frame(index=False)
        frame["sales"] = 50 + 9 * np.sin(frame["date"].dt.month / 2) + rng.normal(size=len(frame))
        return frame[(frame["shop"] == "A") | (frame["date"].dt.day_of_year <= last_day)]

    page = save(shops(0, 334), shops(1, 365))
    (months,) = (traces[1]["x"] for traces, _ in charts(page).values() if "Jan" in str(traces))
    assert (months[0], months[-1]) == ("Jan", "Nov")


def test_the_command_names_no_real_series_unless_asked_to(tmp_path):
    real, sample, out = (str(tmp_path / name) for name in ("real.csv", "sample.csv", "page.html"))
    patients(0)[DAYS - 5 :].to_csv(real, index=False)  # the first patient is too short to score
    patients(1).to_csv(sample, index=False)
    for options in ([], ["--real-rows", "--overwrite"]):
        CliRunner().invoke(
            app, ["evaluate", real, sample, "--out", out, "--no-baselines", *options]
        )
        page = (tmp_path / "page.html").read_text(encoding="utf-8")
        assert ("patient-0-" in page, "Example windows" in page) == (bool(options),) * 2


@pytest.mark.parametrize("count", [1, 3, 30])
def test_every_bin_holds_five_rows_of_five_series_or_of_all(count):
    rng = np.random.default_rng(count)
    series = np.repeat(np.arange(count), 200)
    values = np.linspace(-1, 1, count)[series] + rng.standard_t(3, len(series))
    edges = shared_edges(values, series, np.linspace(-20, 20, 201))
    bins = pd.Series(series).groupby(pd.cut(values, edges, right=False), observed=False)
    assert len(bins) > 5
    assert bins.size().min() >= 5
    assert bins.nunique().min() >= min(5, count)


def test_the_shared_range_ends_at_the_fifth_row_or_series():
    values = np.arange(100.0)
    assert shared_range(values, np.zeros(100, int)) == (4, 95)
    assert shared_range(values, np.zeros(100, int), tail=0.1) == (10, 89)
    assert shared_range(values, np.arange(100) // 5) == (20, 79)
