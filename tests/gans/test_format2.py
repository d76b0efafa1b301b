"""Default models in files of format 2, as they were released, beside their data and samples.

The files in `format2/` are never made again: they stand for what users have stored.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import lab

FOLDER = Path(__file__).with_name("format2")
every_model = pytest.mark.parametrize("name", ["plain", "joint", "labelled"])


def assert_as_stored(sample, file):
    expected = pd.read_csv(FOLDER / file)
    assert list(sample) == list(expected)
    numbers = expected.select_dtypes("number").columns
    text = sample.drop(columns=numbers).astype(str)
    assert text.to_numpy().tolist() == expected.drop(columns=numbers).to_numpy().tolist()
    # Processors round float32 differently, which can move a rounded value by one tick.
    assert np.isclose(sample[numbers], expected[numbers]).mean() > 0.9
    np.testing.assert_allclose(sample[numbers], expected[numbers], atol=0.11)


@every_model
def test_a_released_model_samples_as_it_did_also_after_saving_it_again(name, tmp_path):
    released = lab.load(FOLDER / f"{name}.safetensors", "cpu")
    released.save(tmp_path / "again.safetensors")
    for model in released, lab.load(tmp_path / "again.safetensors", "cpu"):
        assert model.joint == (name == "joint")
        assert_as_stored(model.sample(3, 10, seed=1), f"{name}.sample.csv")
        future = model.sample(2, 5, seed=1, history=FOLDER / f"{name}.csv")
        assert_as_stored(future, f"{name}.future.csv")


@every_model
def test_a_released_run_resumes(name, tmp_path):
    out = shutil.copy(FOLDER / f"{name}.safetensors", tmp_path)
    before, data = lab.load(out, "cpu").history, FOLDER / f"{name}.csv"
    model = lab.fit(data, steps=421, out=out, resume=True, device="cpu", progress=False)
    assert len(model.history) == (400 if name == "labelled" else 421)  # that one had stopped
    pd.testing.assert_frame_equal(model.history[: len(before)], before)


@every_model
@pytest.mark.parametrize("factor", [0, -1])
def test_a_spoilt_state_tensor_is_refused_or_still_gives_varied_samples(name, factor, tmp_path):
    model = lab.load(FOLDER / f"{name}.safetensors", "cpu", resumable=False)
    refused, whole = set(), model.tensors
    for key in (f"kept.generator.{key}" for key, _ in model.objective.generator.named_buffers()):
        if key not in whole or whole[key].dtype == torch.bool:
            continue
        model.tensors = whole | {key: factor * whole[key]}
        model.save(tmp_path / "spoilt", overwrite=True)
        try:
            values = lab.load(tmp_path / "spoilt", "cpu").sample_array(8, 2, seed=0)
        except lab.InputError as error:
            assert "damaged" in str(error)
            refused.add(key.rpartition(".")[2])
        else:
            assert np.isfinite(values).all() and values.std(0).all(), key
    assert {"weights", "left", "limits", "degrees"} <= refused
    assert ("factors" in refused) == (name == "joint")  # no other model has any


def test_a_run_from_before_zones_resumes_at_the_commonest_offset():
    times = pd.date_range("2024-03-10", periods=900, freq="h", tz="Europe/Berlin")
    load = 3 * np.sin(2 * np.pi * times.hour / 24) + np.random.default_rng(0).normal(size=900)
    zoned = pd.DataFrame({"time": times, "load": load})
    as_released = zoned.assign(time=times.tz_convert("+01:00").tz_localize(None))
    early = lab.fit(as_released, steps=2, device="cpu", progress=False)
    resumed, expected = (
        lab.fit(data, steps=4, resume=early, device="cpu", progress=False)
        for data in (zoned, as_released)
    )
    pd.testing.assert_frame_equal(resumed.sample(2, seed=0), expected.sample(2, seed=0))
