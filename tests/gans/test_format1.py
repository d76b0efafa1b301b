"""Model files of format 1, as release 0.1.0 wrote them, beside their data and their samples.

The files in `format1/` are never made again: they stand for what users have stored.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lab

FOLDER = Path(__file__).with_name("format1")
DATA = {
    "default": "bars.csv",
    "default-levels": "weather.csv",
    "default-array": "paths.npy",
    "default-minmax": "bars.csv",
    "default-none": "weather.csv",
    "paper": "bars.csv",
    "paper-auto": "bars.csv",
    "basic": "paths.npy",
    "rgan": "weather.csv",
    "timegan": "bars.csv",
    "cotgan": "bars.csv",
}


def assert_samples_as_released(model, name):
    expected, sample = pd.read_csv(FOLDER / f"{name}.sample.csv"), model.sample(3, 30, seed=1)
    if isinstance(sample, pd.DataFrame):
        assert list(sample) == list(expected)
        assert sample.iloc[:, 1].astype(str).tolist() == expected.iloc[:, 1].tolist()
        sample = sample.iloc[:, 2:].to_numpy(float)
    values = expected.iloc[:, 2:].to_numpy(float)
    # Processors round float32 differently, which can move a rounded value by one tick.
    close = np.isclose(sample.reshape(values.shape), values, rtol=1e-4, atol=1e-4)
    assert close.mean() > 0.98
    np.testing.assert_allclose(sample.reshape(values.shape), values, rtol=1e-3, atol=0.11)


@pytest.mark.parametrize("name", DATA)
def test_a_released_model_samples_as_it_did_also_after_saving_it_again(name, tmp_path):
    model = lab.load(FOLDER / f"{name}.safetensors", "cpu")
    assert len(model.history) == 4
    assert_samples_as_released(model, name)
    model.save(tmp_path / "again.safetensors")
    assert_samples_as_released(lab.load(tmp_path / "again.safetensors", "cpu"), name)


@pytest.mark.parametrize("name", DATA)
def test_a_released_run_resumes(name, tmp_path):
    out, data = shutil.copy(FOLDER / f"{name}.safetensors", tmp_path), FOLDER / DATA[name]
    data = np.load(data) if data.suffix == ".npy" else data
    before = lab.load(out, "cpu").history
    model = lab.fit(data, steps=5, out=out, resume=True, device="cpu", progress=False)
    assert len(model.history) == 5
    pd.testing.assert_frame_equal(model.history[:4], before)
