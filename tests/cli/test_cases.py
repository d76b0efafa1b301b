"""Awkward tables, from the file through `lab fit` and `lab sample`, with no option set."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from lab.cli import app
from lab.tables.reading import read_table

CASES = Path(__file__).parents[1] / "inputs" / "cases"


class Result(NamedTuple):
    real: pd.DataFrame
    sample: pd.DataFrame
    model_file: bytes

    def steps(self, column):
        return self.sample.groupby("path")[column].diff().dropna()

    def in_range(self, *channels):
        """Whether each channel fills some of its real range, and 99.6% of it stays within half
        that range of it. Nothing limits the rest, but it must not be wild."""
        real, sample = self.real[list(channels)], self.sample[list(channels)]
        width = real.max() - real.min()
        return bool(
            (sample.quantile(0.002) > real.min() - width / 2).all()
            and (sample.quantile(0.998) < real.max() + width / 2).all()
            and (sample.min() > real.min() - 2 * width).all()
            and (sample.max() < real.max() + 2 * width).all()
            and (sample.std() / real.std()).between(0.5, 2).all()
        )


def nobodys_values(result):
    for column in ("postcode", "salary"):
        private = result.real[column].astype(int).unique()
        assert not result.sample[column].isin(private).any()
        # A whole number in the header, and not a run of digits within a longer one.
        assert not {b"%d" % value for value in private} & {
            number.removesuffix(b".0") for number in re.findall(rb"[\d.]+", result.model_file)
        }


def each_clients_own_steps(result):
    real = result.real.groupby("client").weight.diff()
    assert result.steps("weight").std() == pytest.approx(real.std(), rel=0.2)


def dates_agree(result):
    assert (result.sample.mnth == result.sample.date.dt.month).all()
    assert (result.sample.weekday == (result.sample.date.dt.day_of_week + 1) % 7).all()
    assert (result.steps("instant") == 1).all()


def never_falls(result):
    steps, real = result.steps("kwh"), result.real.kwh.diff()
    assert steps.min() >= 0 and steps.quantile(0.995) < 2 * real.max()
    assert steps.mean() == pytest.approx(real.mean(), rel=0.25)


def rules_hold(result):
    assert result.sample.eval("casual + members == total and t_min <= t_max").all()


def no_sentinel(result):
    assert result.sample.no2.min() > 0


def working_days(result):
    assert (result.sample.DATE.dt.day_of_week < 5).all()
    assert result.steps("YIELD10").std() == pytest.approx(result.real.YIELD10.diff().std(), rel=0.3)


def hourly(result):
    assert (result.steps("time") == pd.Timedelta(hours=1)).all()


def monthly(result):
    assert set(result.steps(result.sample.columns[1]).dt.days) <= {28, 29, 30, 31}


# What `lab fit` must say, the sample's length and channels, and what else must hold of it.
# Without a check, every channel must stay in its own range.
ANSWERS = {
    "patients": ("16 series", 28, "postcode salary pulse", nobodys_values),
    "shop": ("1 series", 365, "orders visitors returns baskets", None),
    "visits": ("12 series", 25, "weight", each_clients_own_steps),
    "numbered-shops": ("5 series", 60, "sales", None),
    "trials": ("10 series", 30, "force strain", None),
    "engines": ("8 series", 40, "x2 x3", None),
    "calendar-columns": ("1 series", 60, "instant mnth weekday rentals", dates_agree),
    "meter": ("1 series", 365, "kwh", never_falls),
    "seasons": ("1 series", 3 * 365, "river_flow", None),
    "parts-and-total": ("1 series", 60, "casual members total t_min t_max", rules_hold),
    "sentinel": ("1 series", 100, "no2", no_sentinel),
    "holidays": ("1 series", 60, "YIELD10", working_days),
    "sparse-columns": ("1 series", 60, "level old_sensor lab_result", None),
    "stays": ("30 series", 24, "rate", hourly),
    "comments": ("60 rows in 1 series", 20, "stage flow", None),
    "parameter-value": ("1 series", 48, "pm25 temp o3", None),
    "year-by-month": ("360 rows in 1 series", 36, "value", monthly),
}


@pytest.mark.parametrize("path", sorted(CASES.glob("*.csv")), ids=lambda path: path.stem)
def test_a_case_gives_its_right_answer(path, tmp_path):
    def run(*arguments):
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout

    said, length, channels, check = ANSWERS[path.stem]
    # The mean of a meter's slow steps is set by the last stage of a fit, and varies between paths.
    steps, paths = ((), 600) if path.stem == "meter" else (("--steps", 2), 30)
    model, out = tmp_path / "model", tmp_path / "sample.parquet"
    assert f" {said}" in " " + run("fit", path, "--out", model, *steps)
    run("sample", model, "--n", paths, "--length", length, "--seed", 0, "--out", out)
    result = Result(read_table(path).frame(), pd.read_parquet(out), model.read_bytes())
    assert set(result.sample.columns[2:]) == set(channels.split())
    assert np.isfinite(result.sample.iloc[:, 2:]).all(axis=None)
    if check:
        check(result)
    else:
        assert result.in_range(*channels.split())
