import numpy as np
import pytest

from lab.scores.report.copying import closeness, copying_measure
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
    rng = np.random.default_rng(0)
    samples = Samples.of(*read_both(real, synthetic), None, rng)
    return copying_measure(closeness(samples, samples.pairs(rng), rng))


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
