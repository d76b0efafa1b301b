import inspect
import json
import re
import shutil
from functools import partial

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import lab
from lab.cli import app
from lab.scores.report import RIVALS
from lab.scores.report.classifier import against_baselines
from lab.scores.report.gaps import GAPS
from lab.scores.report.rules import rules_measure
from lab.scores.samples import Samples, read_both
from lab.scores.strict import Score
from lab.tables.reading import ReadOptions
from lab.tables.space import ModelSpace
from tests.markets import autoregression, stock, table, weather

ROWS = 2400
STOCK, WEATHER = stock(0, ROWS), weather(0, ROWS)
MARKUP = "<img src=x onerror=alert(1)></script>"
judge = partial(lab.evaluate, baselines=False)


@pytest.fixture(scope="module")
def report():
    names = {"Volume": f"Volume {MARKUP}"}
    second = stock(1, ROWS, price=40).iloc[:, ::-1]
    return lab.evaluate(STOCK.rename(columns=names), second.rename(columns=names))


def faults(report):
    return {key for key, measure in report.measures.items() if measure.finding}


def with_shuffled_returns(frame):
    rng, data = np.random.default_rng(0), table(frame)
    space = ModelSpace.fit(data)
    z = rng.permutation(space.encode(data, rng)[0][1:])
    return space.frame(space.decode(z[None], rng))


def test_a_true_second_sample_passes(report):
    assert (report.verdict, report.findings) == ("good", [])
    assert judge(WEATHER, weather(1, ROWS)).verdict == "good"


def test_every_figure_stands_beside_its_references(report):
    result = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert set(result["measures"]) >= {
        *("auc", "forecast", "distribution", "autocorrelation", "cross_correlation"),
        *("tails", "clustering", "copying"),
    }
    for key, measure in result["measures"].items():
        is_of_windows = key in ("auc", "forecast", "copying", *GAPS)
        assert (
            set(measure["scores"]) >= set(RIVALS if is_of_windows else RIVALS[:2])
            or key == "private_values"
        )
        assert all(set(score) == {"value", "spread"} for score in measure["scores"].values())


def test_the_summary_places_the_sample_among_the_baselines(report):
    beaten, level = report.summary.split("beats")[1].split("is level with")
    assert "resampled rows" in beaten
    assert "block bootstrap" in level
    assert "GARCH" in level


@pytest.mark.parametrize("spread", [0.02, 0.15])
def test_the_summary_gives_the_margin_of_a_vague_auc(spread):
    scores = {"synthetic": Score(0.63, spread), "resampled rows": Score(0.66, spread)}
    summary = against_baselines(scores, dict.fromkeys(RIVALS, Score(0, 0)))
    assert ("off by 0.30" if spread > 0.1 else "(0.66).") in summary[-30:]


def test_the_summary_says_how_much_the_baselines_copy_that_the_sample_does_not_beat(report):
    copies = report.measures["copying"].scores
    for name in ("the block bootstrap", "GARCH"):
        share = copies[name.removeprefix("the ")].value
        assert share > 0.5
        assert f"{share:.0%} of the windows of {name}" in report.summary
    assert "windows of resampled rows" not in report.summary


def test_a_measures_figure_is_that_of_its_worst_channel_and_its_limit_explains_its_status(report):
    smoothed = judge(WEATHER, weather(1, ROWS).rolling(2).mean().dropna())
    for measure in [*report.measures.values(), *smoothed.measures.values()]:
        figure = measure.scores["synthetic"].value
        if measure.by_channel:
            figures = measure.by_channel.values()  # a smaller gap that counts outranks a larger one
            worst = [max(figures)] if measure.status == "ok" else figures
            assert figure in [pytest.approx(own) for own in worst]
        if measure.limit is not None:
            assert (figure <= measure.limit) == (measure.status == "ok")
    assert all(report.measures[key].limit for key in ("auc", "forecast", *GAPS))


def test_the_baselines_do_not_change_the_samples_scores(report):
    plain = judge(report.samples.real.table, report.samples.synthetic.table)
    assert plain.to_frame()["synthetic"].equals(report.to_frame()["synthetic"])


def test_noise_is_called_out():
    noise = np.random.default_rng(0).normal(WEATHER.mean(), WEATHER.std(), (120, 20, 4))
    report = judge(WEATHER, noise)
    assert report.verdict == "poor"
    assert faults(report) >= {"auc", "forecast", "distribution", "cross_correlation", "rules"}
    assert "noise" in str(report)


def test_shuffled_time_is_called_out():
    levels = judge(WEATHER, WEATHER.sample(frac=1, random_state=0).to_numpy())
    assert levels.verdict == "poor"
    assert "autocorrelation" in faults(levels)
    assert "distribution" not in faults(levels)
    prices = judge(STOCK, with_shuffled_returns(STOCK))
    assert prices.verdict == "poor"
    assert "shuffled" in prices.measures["clustering"].finding


@pytest.mark.parametrize("source", [stock, weather])
def test_oversmoothed_series_are_called_out(source):
    report = judge(source(0, ROWS), source(1, ROWS).rolling(4).mean().dropna())
    assert report.verdict == "poor"
    assert "oversmoothed" in str(report)


def test_copied_training_data_is_called_out_first():
    report = judge(STOCK[["Close"]], 2 * STOCK[["Close"]].iloc[5:])
    assert report.verdict == "copied"
    assert "copies of real data" in report.findings[0]


def test_thin_tails_are_called_out():
    rng = np.random.default_rng(0)
    steps = rng.standard_t(3, (300, 20, 1)), rng.normal(0, 1.4, (300, 20, 1))
    report = judge(*(np.cumsum(step, axis=1) for step in steps))
    assert "understates tail risk" in report.measures["tails"].finding


def test_one_bad_channel_among_many_is_named():
    real, sample = autoregression(np.random.default_rng(0), 0.5, (2, 60, 6, 20)).swapaxes(2, 3)
    sample[..., 4] += 1
    assert "“x4”" in judge(real, sample).measures["distribution"].finding


@pytest.mark.parametrize("rows", [20, 45, 80, 400])
def test_little_real_data_gets_no_pass(rows):
    report = judge(stock(0, rows), stock(1, 1200))
    assert report.verdict == "unsure"
    assert f"the real data has {rows // 20}" in report.summary
    assert "Too little data to tell" in report.to_html()


@pytest.mark.parametrize(
    ("change", "finding"),
    [
        ({"High": lambda f: f["High"].mask(f.index.day == 1, f["Low"])}, "impossible price bars"),
        ({"Volume": lambda f: f["Volume"] - 3e6}, "negative “Volume”"),
        ({"Volume": lambda f: f["Volume"] / f["Volume"].max()}, "units of “Volume”"),
        ({"Adj Close": lambda f: f["Open"]}, "tie of “Adj Close”"),
        ({"lot": 99}, "constant “lot”"),
        ({"Open": lambda f: f["Open"].mask(f.index.day_of_year == 5)}, "missing values"),
    ],
)
def test_a_broken_rule_is_named(change, finding):
    tables = table(STOCK.assign(lot=100)), table(stock(1).assign(lot=100).assign(**change))
    samples = Samples.of(*read_both(*tables), None, np.random.default_rng(0))
    assert finding in rules_measure(samples).finding


def test_kinds_say_how_a_channel_is_scored():
    real, sample = STOCK[["Close"]][:200], stock(1, 200)[["Close"]]
    assert "volatility" in judge(real, sample).measures
    assert "volatility" not in judge(real, sample, kinds={"Close": "level"}).measures


def test_what_cannot_be_compared_is_refused():
    with pytest.raises(lab.InputError, match="synthetic data.*lacks 'rain'"):  # noqa: RUF043
        judge(WEATHER, WEATHER.drop(columns="rain"))
    with pytest.raises(lab.InputError, match="Windows of 50 steps"):
        judge(WEATHER, WEATHER.iloc[:30], window=50)


def test_the_notebook_view_is_light_and_names_stay_text(report):
    assert len(report._repr_html_()) < 20_000
    assert MARKUP not in report.to_html(real_rows=True)


def test_the_page_defines_its_channels_and_its_baselines(report):
    terms = " ".join(re.findall("<dt>(.*?)</dt>", report.to_html()))
    assert all(word in terms for word in ("gap", "body", "wick", "log volume", *RIVALS[1:]))


@pytest.mark.browser
def test_the_page_draws_every_figure_offline(report, tmp_path):
    from playwright.sync_api import sync_playwright

    path, events = tmp_path / "report.html", []
    report.to_html(path)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 390, "height": 800})
        page.on("pageerror", events.append)
        page.on("request", lambda request: events.append(request.url))
        page.goto(path.as_uri())
        page.wait_for_selector("#copying .main-svg")
        assert page.inner_text("body").startswith("Is the synthetic data like the real data?")
        assert page.inner_text(".verdict").startswith("Good: ")
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert MARKUP in page.text_content("#marginals")
    assert [event for event in events if not str(event).startswith("data:")] == [path.as_uri()]


def test_the_command_writes_a_report_and_destroys_nothing(tmp_path):
    real, sample, out = (tmp_path / name for name in ("real.csv", "sample.csv", "report.html"))
    STOCK.iloc[:150].to_csv(real)
    pd.concat({n: stock(n, 45) for n in range(1, 6)}, names=["path"]).to_csv(sample)

    def run(*arguments):
        return CliRunner().invoke(app, ["evaluate", *map(str, (real, sample, *arguments))])

    assert run("--out", out).output.startswith("Too little data")
    assert out.read_text(encoding="utf-8").startswith("<!doctype html>")
    assert "already exists" in str(run("--out", out).exception)
    assert "one of the inputs" in str(run("--out", real, "--overwrite").exception)
    assert (
        "closeness"
        in json.loads(run("--json", "--no-baselines", "--holdout", sample).output)["measures"]
    )
    assert json.loads(run("--json").output)["windows"] == {"real": 7, "synthetic": 10}


def test_help_shows_the_reading_options_with_a_default_that_can_be_passed():
    assert inspect.signature(lab.evaluate).parameters["columns"].default is None
    real = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 2)), columns=["a", "b"])
    options = ReadOptions(columns="a")
    report = lab.evaluate(real, real, baselines=False, options=options, columns=None)
    assert report.samples.view.channels == ("a",)
