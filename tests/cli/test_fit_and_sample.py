import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import lab
from lab.cli import app
from lab.gans.objectives.causal import Causal
from lab.paths import torch_backend
from lab.tables.reading import read_table, sources

INPUTS = Path(__file__).parents[1] / "inputs"


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_an_untidy_file_gives_the_samples_of_a_clean_one():
    for name in ("clean", "european-spreadsheet"):
        said = run("fit", INPUTS / f"{name}.csv", "--out", name, "--steps", 3).stdout
        assert "80 rows in 1 series" in said
        run("sample", name, "--n", 4, "--length", 30, "--seed", 1, "--out", f"{name}.csv")
    assert Path("clean.csv").read_text() == Path("european-spreadsheet.csv").read_text()
    sample = read_table("clean.csv")
    assert (len(sample.series), sample.rows) == (4, 120)


def test_starting_values_and_dates_are_honoured():
    run("fit", INPUTS / "clean.csv", "--steps", 2)
    options = "--start", "Close=500", "--start-time", "2030-01-07"
    run("sample", "model.safetensors", "--n", 20, "--out", "out.csv", *options)
    firsts = pd.read_csv("out.csv").groupby("path").first()
    assert (firsts.Date == "2030-01-07").all()
    assert firsts.Open.between(450, 550).all()


def test_a_joint_model_samples_its_series_together_and_goes_on_from_a_history():
    bars = pd.read_csv(path := INPUTS / "two-tickers-long.csv")
    assert "The 2 series are one system" in run("fit", path, "--joint", "--steps", 2).stdout
    assert "from step 2" in run("fit", path, "--steps", 3, "--resume").stdout
    sample = "sample", "model.safetensors", "--n", 30, "--length", 5, "--seed", 0
    assert "30 paths of 2 series and 5 steps" in run(*sample, "--out", "new.csv").stdout
    sizes = pd.read_csv("new.csv").groupby(["path", "Ticker"]).size()
    assert (set(sizes.index.levels[1]), sizes.tolist()) == (set(bars.Ticker), 60 * [5])

    history = bars[bars.Date <= "2013-02-08"].copy()  # a Friday
    history[["Open", "High", "Low", "Close"]] *= 10
    history.to_csv("history.csv", index=False)
    run(*sample, "--history", "history.csv", "--out", "futures.csv")
    futures = pd.read_csv("futures.csv")
    assert futures.Date.min() == "2013-02-11"
    opens = futures[futures.Date == "2013-02-11"].groupby("Ticker").Open.median()
    np.testing.assert_allclose(opens, history.groupby("Ticker").Close.last(), rtol=0.02)
    with pytest.raises(lab.InputError, match="one of the inputs"):
        run(*sample, "--history", "history.csv", "--out", "history.csv", "--overwrite")


def test_given_fixes_an_attribute_and_what_follows_from_it():
    shop, week = np.indices((20, 12)).reshape(2, -1)
    region = np.where(shop % 2, "north", "south")
    sales = np.where(shop % 2, 100, 200) + 5 * np.random.default_rng(0).normal(size=240)
    table = {"shop": shop, "week": week, "region": region, "sales": sales}
    pd.DataFrame(table).to_csv("shops.csv", index=False)
    run("fit", "shops.csv", "--steps", 2)
    sample = "sample", "model.safetensors", "--n", 50, "--seed", 0, "--given"
    for name, level in (("north", 100), ("south", 200)):
        run(*sample, f"region={name}", "--out", f"{name}.csv")
        drawn = pd.read_csv(f"{name}.csv")
        assert (set(drawn.region), drawn.sales.mean()) == ({name}, pytest.approx(level, abs=10))
    for given, message in (("region=east", "north"), ("size=2", "region"), ("north", "NAME=")):
        with pytest.raises(lab.InputError, match=message):
            run(*sample, given, "--out", "bad.csv")


def test_fill_draws_the_gaps_and_changes_nothing_else():
    holed = pd.read_csv(INPUTS / "clean.csv")
    holed.loc[30:32, "Close"] = holed.loc[50, "Volume"] = np.nan
    holed.to_csv("holed.csv", index=False)
    run("fit", "holed.csv", "--steps", 2)
    fill = "fill", "model.safetensors", "holed.csv", "--out"
    assert "Filled 4 of 4 missing cells" in run(*fill, "filled.csv").stdout
    filled = pd.read_csv("filled.csv")
    pd.testing.assert_frame_equal(filled.mask(holed.isna()), holed)
    assert filled.Volume.dtype.kind == "i"
    assert filled.Close.between(filled.Low, filled.High).all()
    assert filled.Volume[50] > 0
    run(*fill, "other.csv", "--seed", 1)
    assert not pd.read_csv("other.csv").equals(filled)
    with pytest.raises(lab.InputError, match="one of the inputs"):
        run(*fill, "holed.csv", "--overwrite")


def test_fill_keeps_the_stamps_and_the_other_columns_of_a_file():
    stamps = pd.date_range("2024-03-30", periods=96, freq="h", tz="Europe/Berlin")
    heat = np.random.default_rng(0).normal(20, 2, 96).round(1)
    notes = [f"note {row}" if row % 30 else row for row in range(96)]
    holed = pd.DataFrame({"note": notes, "Heat": heat, "time": stamps, "site": "north"})[::-1]
    holed.loc[[5, 40], "Heat"] = np.nan
    holed.to_csv("holed.csv", index=False)
    lab.fit(pd.DataFrame({"time": stamps, "heat": heat}), steps=2, progress=False).save("m.st")
    run("fill", "m.st", "holed.csv", "--out", "filled.csv")
    given, filled = pd.read_csv("holed.csv"), pd.read_csv("filled.csv")
    assert filled.Heat.notna().all()
    pd.testing.assert_frame_equal(filled.mask(given.isna()), given)

    holed.drop(columns="note").to_parquet("zoned.parquet", index=False)
    run("fill", "m.st", "zoned.parquet", "--out", "filled.xlsx")
    assert list(pd.to_datetime(pd.read_excel("filled.xlsx").time, utc=True)) == list(holed.time)
    holed.assign(time=stamps.tz_convert(None)).to_excel("mixed.xlsx", index=False)
    run("fill", "m.st", "mixed.xlsx", "--out", "filled.parquet")
    assert list(pd.read_parquet("filled.parquet").note) == list(map(str, holed.note))


def test_sample_says_what_it_made_of_a_history():
    run("fit", INPUTS / "clean.csv", "--steps", 2)
    coded = pd.read_csv(INPUTS / "clean.csv")
    coded.loc[len(coded) - 1, "Close"] = -9999
    coded.to_csv("coded.csv", index=False)
    result = run("sample", "model.safetensors", "--history", "coded.csv", "--out", "futures.csv")
    assert "In the history: -9999 in Close was read as missing" in result.stdout


def test_fill_names_the_channels_that_it_cannot_draw():
    run("fit", INPUTS / "clean.csv", "--steps", 2)
    wider = pd.read_csv(INPUTS / "clean.csv")
    wider.assign(Yield=wider.Close.shift() / 50).to_csv("wider.csv", index=False)
    result = run("fill", "model.safetensors", "wider.csv", "--out", "filled.parquet")
    assert "The model left gaps in Yield." in result.stdout
    assert pd.read_parquet("filled.parquet").Date.dtype.kind == "M"


def test_fill_opens_its_file_once(monkeypatch):
    run("fit", INPUTS / "clean.csv", "--steps", 2)
    monkeypatch.setattr(sources, "_contents", opened := Mock(wraps=sources._contents))
    run("fill", "model.safetensors", INPUTS / "clean.csv", "--out", "filled.csv")
    assert opened.call_count == 1
    filled, given = pd.read_csv("filled.csv"), pd.read_csv(INPUTS / "clean.csv")
    pd.testing.assert_frame_equal(filled, given, check_dtype=False)


def test_fill_gives_an_array_file_the_models_channels():
    run("fit", INPUTS / "clean.csv", "--steps", 2, "--columns", "Open,Close")
    np.save("rows.npy", pd.read_csv(INPUTS / "clean.csv")[["Open", "Close"]].shift().to_numpy())
    assert "Filled 2 of 2" in run("fill", "model.safetensors", "rows.npy", "--out", "a.csv").stdout


def test_fit_hands_its_back_end_to_the_development(monkeypatch):
    monkeypatch.setattr(torch_backend, "forward", used := Mock(wraps=torch_backend.forward))
    run("fit", INPUTS / "clean.csv", "--recipe", "basic", "--steps", 1, "--backend", "torch")
    assert used.called
    with pytest.raises(lab.InputError, match="`backend` must be"):
        run("fit", INPUTS / "clean.csv", "--backend", "fast", "--overwrite")


def test_a_run_that_stops_by_itself_says_so_and_its_progress_ends_full(monkeypatch):
    monkeypatch.setattr(Causal, "review", lambda one, _, step: setattr(one, "index", step.index))
    monkeypatch.setattr(Causal, "finished", lambda one: getattr(one, "index", 0) == 2)
    result = run("fit", INPUTS / "clean.csv")
    assert result.stdout.splitlines()[-1].startswith("Training stopped by itself")
    assert result.stderr.splitlines()[-1].startswith("step 3 of 3 ")
    limited = run("fit", INPUTS / "clean.csv", "--steps", 2, "--overwrite")
    assert "by itself" not in limited.stdout


def test_no_file_is_replaced_unasked():
    fit = "fit", INPUTS / "clean.csv", "--out", "model.csv", "--steps"
    run(*fit, 2)
    with pytest.raises(lab.InputError, match="--resume"):
        run(*fit, 2)
    Path("mine.csv").write_text("mine")
    with pytest.raises(lab.InputError, match="already exists"):
        run("sample", "model.csv", "--out", "mine.csv")
    with pytest.raises(lab.InputError, match="one of the inputs"):
        run("sample", "model.csv", "--out", "model.csv", "--overwrite")
    for command in (["fit", "mine.csv"], ["flow", "mine.csv", "rings"]):
        with pytest.raises(lab.InputError, match="one of the inputs"):
            run(*command, "--out", "mine.html" if "flow" in command else "mine.csv", "--overwrite")
    assert "from step 2" in run(*fit, 3, "--resume").stdout
    assert (lab.load("model.csv").header.step, Path("mine.csv").read_text()) == (3, "mine")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_process_saves_a_model_that_another_opens(stop):
    command = [sys.executable, "-m", "lab", "fit", INPUTS / "clean.csv", "--steps", "1000000"]
    with subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        said = b""
        while b" of 1,000,000" not in said and (more := process.stderr.read1()):
            said += more
        process.send_signal(stop)
        said += process.stderr.read()
    assert process.returncode == 130, said.decode()
    model = lab.load("model.safetensors")
    assert f"Saved step {model.header.step:,}".encode() in said
    assert len(model.sample(2)) == 40


def test_the_demo_leaves_a_csv_and_two_pages_and_keeps_an_earlier_one():
    Path("demo").mkdir()
    Path("demo/synthetic.csv").write_text("mine")
    said = run("demo", "--steps", 3).stdout
    (page,) = Path("demo").glob("*/report.html")
    assert "Example windows" in page.read_text(encoding="utf-8")
    assert pd.read_csv(page.with_name("synthetic.csv")).path.nunique() == 1000
    fans = page.with_name("futures.html").read_text(encoding="utf-8")
    assert fans.count('"name":"what happened"') == 5
    assert re.search(r"^MSFT +27\.36 .* 27\.95$", said, re.MULTILINE)  # 28 November, 1 March
    assert Path("demo/synthetic.csv").read_text() == "mine"


@pytest.mark.parametrize(("presses", "message"), [(1, "Saved step 2 in"), (2, "No model was")])
def test_ctrl_c_during_the_last_save_is_reported_truly(presses, message, monkeypatch):
    monkeypatch.setattr(os, "fsync", Mock(side_effect=[*presses * [KeyboardInterrupt], None]))
    result = run("fit", INPUTS / "clean.csv", "--steps", 2, "--out", "model")
    assert (result.exit_code, message in result.stderr) == (130, True)
    assert [path.name for path in Path().iterdir()] == ["model"] * (presses == 1)


def test_quiet_leaves_only_the_result():
    result = run("fit", INPUTS / "clean.csv", "--steps", 2, "--quiet")
    assert (result.stdout.count("\n"), result.stderr) == (1, "")


@pytest.mark.parametrize(
    "command",
    [
        ("fit", "absent.csv"),
        ("sample", "absent.safetensors"),
        ("fill", "absent.safetensors", "absent.csv"),
        ("evaluate", "absent.csv", "absent.csv"),
        ("flow", "absent.csv", "rings"),
        ("demo",),
    ],
    ids=lambda command: command[0],
)
def test_a_bad_output_is_refused_before_any_input_is_read(command):
    Path("file").touch()
    with pytest.raises(lab.InputError, match="cannot be written: Not a directory"):
        run(*command, "--out", "file/out.html" if "evaluate" in command else "file/out.csv")


def test_fill_returns_every_row_that_it_was_given():
    run("fit", INPUTS / "clean.csv", "--steps", 2)
    given = pd.read_csv(INPUTS / "clean.csv")
    given.loc[30, "Close"] = np.nan
    given = pd.concat([given, given[5:6]], ignore_index=True)  # reading drops a repeated row
    given.to_csv("repeats.csv", index=False)
    run("fill", "model.safetensors", "repeats.csv", "--out", "filled.csv")
    filled = pd.read_csv("filled.csv")
    assert filled.notna().all().all()
    pd.testing.assert_frame_equal(filled.mask(given.isna()), given, check_dtype=False)


def test_a_scenario_is_sampled_and_a_table_is_scored():
    run("fit", INPUTS / "clean.csv", "--steps", 2)
    past = pd.read_csv(INPUTS / "clean.csv", parse_dates=["Date"])
    day, close = past.Date.iloc[-1] + pd.offsets.BDay(5), round(0.8 * past.Close.iloc[-1], 2)
    pd.DataFrame({"Date": [day], "Close": [close]}).to_csv("plan.csv", index=False)
    asked = "model.safetensors", "--history", INPUTS / "clean.csv", "--known", "plan.csv"
    assert "very unlikely" in run("sample", *asked, "--n", 20, "--out", "paths.csv").stdout
    paths = pd.read_csv("paths.csv", parse_dates=["Date"])
    assert paths.Close[paths.Date == day].tolist() == [close] * 20

    result = run("score", "model.safetensors", INPUTS / "clean.csv", "--out", "scores.csv")
    assert "mean log density" in result.stdout and "(p = " in result.stdout
    assert list(pd.read_csv("scores.csv")) == [
        "Date",
        "channel",
        "value",
        "quantile",
        "log_density",
    ]
