"""Data as people hand it over, which must be understood or refused by name."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import lab
from lab.tables.reading import read_table
from lab.tables.space import ModelSpace

NOISE = np.random.default_rng(0).normal(size=(60, 150))


@pytest.mark.parametrize(("memory", "seen_as"), [(0.9, "levels"), (1.0, "log returns")])
def test_many_series_together_show_whether_a_level_reverts(memory, seen_as):
    unit, cycle = np.indices(NOISE.shape).reshape(2, -1)
    level = 100 + lfilter([1], [1, -memory], NOISE).ravel()
    table = read_table(pd.DataFrame({"unit": unit, "cycle": cycle, "s": level}))
    assert ModelSpace.fit(table).describe()[0].startswith(f"s: {seen_as}")


def test_a_sample_saved_among_the_real_files_is_not_taken_for_one(tmp_path):
    real = pd.DataFrame({"step": range(150), "v": NOISE[0]})
    real.to_csv(tmp_path / "real.csv", index=False)
    pd.concat([real, real], keys=[0, 1], names=["path", None]).droplevel(1).to_csv(
        tmp_path / "s.csv"
    )
    with pytest.raises(lab.InputError, match=r"s\.csv has a `path` column"):
        read_table(tmp_path)


def test_hours_packed_into_ten_digits_are_not_unix_time():
    times = pd.date_range("2020-01-01", periods=150, freq="h")
    frame = pd.DataFrame({"datetime": times.strftime("%Y%m%d%H").astype(int), "v": NOISE[0]})
    assert (read_table(frame).series[0].times == times).all()


def test_masked_cells_are_missing_and_a_list_of_vectors_is_several_series():
    masked = read_table(np.ma.masked_greater(NOISE[0], 1)).series[0].values[:, 0]
    np.testing.assert_array_equal(np.isnan(masked), NOISE[0] > 1)
    assert len(read_table([NOISE[0], NOISE[1, :50]]).series) == 2


def test_frames_of_points_are_matched_by_column_name():
    points = pd.DataFrame(NOISE[:, :2] * [1, 5], columns=["a", "b"])
    assert lab.mmd(points, points[["b", "a"]]) == pytest.approx(0, abs=1e-12)


def test_a_few_long_series_in_an_array_are_cut_into_windows():
    assert lab.gans.Training(NOISE[:2, :, None]).header.window == 20


def test_a_start_can_be_a_row_of_the_data_and_must_name_its_channels():
    days = pd.date_range("2020-01-01", periods=150)
    prices = pd.DataFrame({"Date": days, "Close": 100 * np.exp(NOISE[0].cumsum() / 100)})
    model = lab.gans.Training(prices).model()
    starts = model.sample(50, start=prices.iloc[-1]).groupby("path").Close.first()
    assert starts.median() == pytest.approx(prices.Close.iloc[-1], rel=0.01)
    for start in (100, {"Close": [90, 100]}):
        with pytest.raises(lab.InputError, match="start"):
            model.sample(2, start=start)
