import numpy as np
import pandas as pd
import pytest

import lab


@pytest.fixture(scope="module")
def meter():
    use = np.random.default_rng(0).gamma(2, 3, 400).round(2)
    times = pd.date_range("2024-01-01", periods=400, freq="h")
    frame = pd.DataFrame({"time": times, "use": use, "meter": (5000 + use.cumsum()).round(2)})
    return frame, lab.fit(frame, steps=2, progress=False, device="cpu")


def test_a_running_total_and_its_steps_determine_each_other(meter):
    truth, model = meter
    holed = truth.copy()
    holed.loc[[20, 60, 105, 301], "use"] = np.nan
    holed.loc[[0, 1, 60, *range(100, 120), 200, 398, 399], "meter"] = np.nan
    pd.testing.assert_frame_equal(model.fill(holed), truth)


def test_drawn_steps_add_up_to_what_the_total_gained(meter):
    truth, model = meter
    holed = truth.copy()
    holed.loc[100:110, ["use", "meter"]] = np.nan
    filled = model.fill(holed)
    np.testing.assert_allclose(filled.meter.diff()[1:], filled.use[1:], atol=0.011)
    assert filled.use.min() >= 0


@pytest.mark.parametrize("event", ["reset", "hole"])
def test_no_step_is_deduced_across_a_reset_or_a_hole_in_time(meter, event):
    truth, model = meter
    holed = truth.drop(range(150, 200)) if event == "hole" else truth.copy()
    holed.loc[200:, "meter"] -= 5000 * (event == "reset")
    holed.loc[200, "use"] = np.nan
    assert 0 < model.fill(holed).use[200] < 2 * truth.use.max()
