import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import lab
from lab.cli import app
from tests.markets import stock


@pytest.fixture(autouse=True)
def prices(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frames = {name: stock(seed, 400)[["Close"]] for seed, name in enumerate(["007", "B"])}
    frame = pd.concat(frames, names=["Ticker"]).reset_index()
    frame.to_csv("prices.csv", index=False)
    return frame


def run(arguments):
    return CliRunner().invoke(app, arguments.split(), catch_exceptions=False).output


def test_a_backtest_writes_a_page_or_its_forecasts(tmp_path):
    command = "backtest prices.csv --horizon 2 --origins 8 --steps 2 --n 50 --quiet"
    output = run(f"{command} --weights 007=0.7 --weights B=0.3 --out page.html")
    assert "futures" in output.splitlines()[0]
    assert "007 70.0%, B 30.0%" in (tmp_path / "page.html").read_text(encoding="utf-8")
    run(f"{command} --out cells.csv")
    assert len(pd.read_csv("cells.csv")) == 8 * 2 * 2
    with pytest.raises(lab.InputError, match="already exists"):
        run(f"{command} --out page.html")


@pytest.mark.parametrize("joint", [False, True])
def test_select_writes_the_samples_own_rows_with_their_weights(prices, joint):
    sample = lab.fit(prices, joint=joint, steps=2, progress=False).sample(60, 5, seed=0)
    sample.to_csv("sample.csv", index=False)
    assert "6 of 60 paths" in run("select sample.csv --n 6 --out few.csv")
    few, expected = pd.read_csv("few.csv"), lab.select(sample, 6).rows_of(sample)
    assert list(few) == list(expected)
    np.testing.assert_allclose(
        few[["path", "Close", "weight"]], expected[["path", "Close", "weight"]]
    )


def test_select_keeps_counts_as_whole_numbers():
    rows = [(path, step, (7 * path + step**2) % 11) for path in range(9) for step in range(4)]
    pd.DataFrame(rows, columns=["path", "step", "sold"]).to_csv("sample.csv", index=False)
    run("select sample.csv --n 3 --out few.csv")
    assert pd.read_csv("few.csv").sold.dtype.kind == "i"
