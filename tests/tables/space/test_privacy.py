"""No value that only a few series hold is stored in a model space, or comes back in its samples."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lab.tables.space import ModelSpace
from tests.markets import autoregression, table


def stored_numbers(space):
    numbers = []
    json.loads(space.model_dump_json(), parse_float=lambda text: numbers.append(float(text)))
    return np.array(numbers)


def assert_none_stored(space, private):
    stored = stored_numbers(space)
    assert not np.isclose(stored[:, None], np.unique(private), rtol=1e-9, atol=0).any()


def sample(space, count=2000):
    rng = np.random.default_rng(0)
    return space.frame(space.decode(rng.normal(size=(count, 2, space.width)), rng))


def patients(rng, rows, **columns):
    """One series for each entry of the columns, which is a constant or a whole column."""
    frames = []
    for index in range(len(next(iter(columns.values())))):
        own = {name: column[index] for name, column in columns.items()}
        frames.append(pd.DataFrame({"pulse": 70 + 5 * autoregression(rng, 0.5, rows), **own}))
    return table(*frames)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.integers(2, 40), st.sampled_from([20, 70]), st.booleans())
def test_a_constant_of_one_series_is_neither_stored_nor_sampled(seed, count, rows, evenly_spaced):
    rng = np.random.default_rng(seed)
    salary = 20_011 + 1237 * (np.arange(count) if evenly_spaced else rng.permutation(90)[:count])
    data = patients(rng, rows, salary=salary)
    for scaling in ("auto", "minmax"):
        assert_none_stored(ModelSpace.fit(data, scaling), salary)
    drawn = sample(ModelSpace.fit(data))["salary"]
    assert not drawn.isin(salary).any()
    assert salary.min() < drawn.median() < salary.max()
    assert drawn.min() > 0


@pytest.mark.parametrize("rows", [20, 70])
def test_a_constant_that_several_series_share_is_kept_and_a_rare_one_is_not(rows):
    plans = [1250] * 12 + [4990] * 8 + [3333] * 2 + [77_777]
    space = ModelSpace.fit(patients(np.random.default_rng(0), rows, plan=plans))
    assert_none_stored(space, [3333, 77_777])
    shares = sample(space)["plan"].value_counts(normalize=True)
    assert shares[[1250, 4990]].tolist() == pytest.approx([12 / 23, 8 / 23], abs=0.04)
    assert {3333, 77_777}.isdisjoint(shares.index)


@pytest.mark.parametrize("scaling", ["auto", "minmax"])
@pytest.mark.parametrize("rows", [20, 100])
@pytest.mark.parametrize("count", [2, 3, 9, 30])
def test_recurring_values_extremes_and_first_rows_are_not_stored(count, rows, scaling):
    rng = np.random.default_rng(count)
    doses = rng.integers(10_000, 99_999, (count, 2))
    hours = rng.uniform(20, 60, (count, rows)).round(2)
    rate = rng.integers(20_001, 99_999, (count, 1)) / 100
    weight = (rng.uniform(50, 120, (count, 1)) + rng.normal(size=(count, rows)).cumsum(1)).round(4)
    columns = {
        "dose": np.take_along_axis(doses, rng.integers(2, size=(count, rows)), axis=1),
        "salary": np.repeat(doses + 5000, rows // 2, axis=1),
        "hours": hours,
        "pay": hours * rate,
        "weight": weight,
    }
    space = ModelSpace.fit(patients(rng, rows, **columns), scaling)
    assert_none_stored(space, np.concatenate([doses, doses + 5000, rate, weight], axis=1))


def test_a_rare_event_keeps_its_share():
    rng = np.random.default_rng(0)
    alarms = (rng.random((10, 100)) < 0.2) * (np.arange(10) < 2)[:, None]
    drawn = sample(ModelSpace.fit(patients(rng, 100, alarm=alarms)))["alarm"]
    assert set(drawn) == {0, 1}
    assert drawn.mean() == pytest.approx(alarms.mean(), abs=0.01)


def test_the_last_time_of_one_stay_is_not_stored():
    def stays(last_start):
        rng = np.random.default_rng(0)
        starts = [*pd.date_range("2021-01-01", periods=9, freq="53h"), last_start]
        times = (pd.date_range(start, periods=30, freq="h") for start in starts)
        return table(*(pd.DataFrame({"pulse": rng.normal(size=30)}, index) for index in times))

    one, other = (
        ModelSpace.fit(stays(start)) for start in ("2021-03-02 07:00", "2021-03-04 19:00")
    )
    assert one.calendar.end == other.calendar.end
    assert one.calendar.following(1)[0].date().isoformat() == "2021-03-08"
