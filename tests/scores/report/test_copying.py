import numpy as np
import pandas as pd
import pytest

import lab
from lab.scores.report.copying import closeness, private_values_measure
from lab.scores.samples import Samples, read_both
from tests.markets import stock, weather

SOURCES = {
    "bars": stock,
    "one price": lambda seed, rows: stock(seed, rows)[["Close"]],
    "weather": weather,
}


def jittered(frame, rng):
    return frame + 0.1 * frame.diff().abs().median().to_numpy() * rng.normal(size=frame.shape)


DISGUISES = {
    "exact": lambda frame, rng: frame,
    "shifted": lambda frame, rng: frame.iloc[7:],
    "rescaled": lambda frame, rng: 3.7 * frame,
    "jittered": jittered,
    "all three": lambda frame, rng: 0.5 * jittered(frame, rng).iloc[11:],
}


def check(real, synthetic):
    samples = Samples.of(*read_both(real, synthetic), None, np.random.default_rng(0))
    return closeness(samples, {})[1]["copying"]


@pytest.mark.parametrize("disguise", DISGUISES.values(), ids=DISGUISES)
@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_a_copy_is_found_however_it_is_disguised(source, disguise):
    real = source(0, 2000)
    measure = check(real, disguise(real, np.random.default_rng(1)))
    assert measure.status == "fails"
    assert measure.scores["synthetic"].value > 0.8


@pytest.mark.parametrize("seed", range(1, 4))
@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_fresh_data_is_no_copy(source, seed):
    assert check(source(0, 2000), source(seed, 6000)).status == "ok"


def test_one_copy_among_many_fresh_windows_is_found():
    real, sample = stock(0, 2000), stock(1, 6000).to_numpy().reshape(300, 20, 6).copy()
    sample[17] = real.iloc[333:353]
    assert check(real, sample).finding.startswith("1 of the 300")


def test_windows_rotated_in_time_are_found():
    real = np.random.default_rng(0).normal(size=(200, 20, 2))
    assert check(real, np.roll(real, 6, axis=1)).scores["synthetic"].value > 0.95


def test_a_copy_of_80_rows_is_found():
    assert check(stock(0, 80), stock(0, 80)).status == "fails"
    assert check(stock(0, 80), stock(1, 6000)).status == "ok"


@pytest.mark.parametrize("shape", ["sines", "coin tosses"])
def test_data_that_repeats_itself_raises_no_false_alarm(shape):
    rng = np.random.default_rng(0)
    sines = np.sin(rng.uniform(0.2, 0.6, (1000, 1)) * np.arange(20) + rng.uniform(0, 6, (1000, 1)))
    paths = (sines if shape == "sines" else rng.random((1000, 20)) < 0.1)[..., None].astype(float)
    assert check(paths[:500], paths[500:]).status == "ok"


def patients(seed, count=14, rows=80):
    """Each has a postcode, salary, age and sex of their own, and a dose that recurs."""
    rng = np.random.default_rng(seed)
    own = {
        "postcode": rng.integers(10_000, 99_999, count),
        "salary": 1000 * rng.integers(20, 200, count),
        "height": rng.normal(1.7, 0.1, count),
        "age": 5 * rng.integers(4, 17, count),
        "sex": rng.integers(2, size=count),
        "dose": rng.uniform(100, 900, count).round(2),
    }
    frame = pd.DataFrame(own).loc[np.repeat(range(count), rows)]
    frame.insert(0, "id", frame.index.map("P{}".format))
    frame["date"] = np.tile(pd.date_range("2021", periods=rows), count)
    frame["dose"] *= rng.random(len(frame)) < 0.3
    frame["weight"] = rng.normal(70, 9, len(frame)).round(3)
    return frame.reset_index(drop=True)


def leak(real, sample):
    samples = Samples.of(*read_both(real, sample), None, np.random.default_rng(0))
    return private_values_measure(samples).finding


@pytest.mark.parametrize("count", [14, 300])
@pytest.mark.parametrize("name", ["postcode", "salary", "height", "dose", "weight"])
def test_a_private_constant_recurring_value_or_first_row_is_found(name, count):
    real, sample = patients(0), patients(1, count)
    donors = np.random.default_rng(0).integers(14, size=count)
    taken = real[name].to_numpy().reshape(14, 80)[donors].astype(np.float32).ravel()
    sample[name] = np.where((sample.index % 80 == 0) | (name != "weight"), taken, sample[name])
    assert f"leaks values of “{name}” that" in leak(real, sample)


def test_one_leaked_patient_is_enough_and_the_report_repeats_no_value():
    real, sample = patients(0, rows=20), patients(1, 40, 20)
    sample.loc[: 6 * 20 - 1, "postcode"] = real["postcode"][0]
    report = lab.evaluate(real, sample, baselines=False)
    assert report.verdict == "copied"
    assert "“postcode”" in report.findings[0]
    assert str(real["postcode"][0]) not in str(report)


@pytest.mark.parametrize(("real", "synthetic"), [(3, 3), (6, 500), (14, 14), (14, 500), (200, 200)])
def test_other_patients_are_no_leak(real, synthetic):
    for seed in range(3):
        assert not leak(patients(seed, real), patients(seed + 10, synthetic, 20))


def test_a_sample_may_leave_out_an_identifier():
    tables = read_both(patients(0), patients(1).drop(columns="postcode"))
    samples = Samples.of(*tables, None, np.random.default_rng(0))
    assert samples.notes == ["Not scored, as the sample leaves them out: postcode."]


def test_a_label_of_a_few_series_is_private_and_a_common_one_is_not():
    real, sample = patients(0), patients(1)
    real["ward"] = np.repeat(["east"] * 6 + ["west"] * 6 + ["isolation"] * 2, 80)
    assert not leak(real, sample.assign(ward=np.repeat(["east", "west"] * 7, 80)))
    assert "“ward”" in leak(real, sample.assign(ward=real["ward"]))
