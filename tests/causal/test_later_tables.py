"""A history, or a table to fill, is read as the training data was, however short it is."""

import numpy as np
import pandas as pd
import pytest

import lab
from lab.errors import InputError


def fit(data, **options):
    return lab.fit(data, steps=5, progress=False, device="cpu", **options)


@pytest.fixture(scope="module")
def shops():
    rng, days = np.random.default_rng(0), pd.date_range("2022", periods=80, name="date")
    frames = [
        pd.DataFrame(
            {
                "shop": shop,
                "date": days,
                "region": ["north", "south"][shop % 2],
                "chain": shop <= 6,
                "promo": rng.random(80) < 0.3,
                "sky": rng.choice(["sun", "rain"], 80),
                "sales": rng.poisson(20 + 60 * (shop % 2), 80),
                "heat": rng.normal(15, 2, 80).round(1),
            }
        )
        for shop in range(1, 13)
    ]
    frame = pd.concat(frames, ignore_index=True)
    return frame, fit(frame)


@pytest.mark.parametrize(("count", "rows"), [(2, 80), (2, 1), (12, 1), (3, 2)])
def test_a_few_series_or_rows_keep_their_names_and_labels(shops, count, rows):
    frame, model = shops
    history = frame[frame.shop <= count].groupby("shop").tail(rows)
    first = model.sample(1, 1, seed=0, history=history)
    assert first.shop.tolist() == [str(shop) for shop in range(1, count + 1)]
    assert first.region.tolist() == history.groupby("shop").region.last().tolist()


def test_a_joint_model_knows_one_numbered_series(shops):
    frame = shops[0]
    model, one = fit(frame[frame.shop <= 3], joint=True), frame[frame.shop == 2]
    assert set(model.sample(2, 2, seed=0, history=one).shop) == {"2"}
    with pytest.raises(InputError, match="does not say which series"):
        model.sample(2, history=one.drop(columns="shop"))


def test_a_series_keeps_an_attribute_that_the_model_never_saw(shops):
    frame, model = shops
    assert set(model.sample(2, history=frame[:80].assign(region="west")).region) == {"west"}
    assert model.sample(2, history=frame[:80].drop(columns="region")).notna().all().all()


def test_names_match_in_any_letter_case(shops):
    frame, model = shops
    expected = model.sample(2, seed=0, history=frame)
    assert model.sample(2, seed=0, history=frame.rename(columns=str.upper)).equals(expected)


def test_a_sensor_may_be_off_throughout(shops):
    frame, model = shops
    off = frame[:80].assign(heat=np.nan)
    for heat in model.sample(20, seed=0, history=off).heat, model.fill(off).heat:
        assert heat.notna().all() and heat.mean() == pytest.approx(15, abs=1)


def test_a_flag_is_given_as_the_command_line_spells_it(shops):
    assert set(shops[1].sample(20, 2, seed=0, given={"chain": "True"}).chain) == {1}


def test_filling_keeps_the_types_of_a_frame_and_fills_its_attributes(shops):
    frame, model = shops
    types = {"sales": "Int64", "promo": "boolean", "heat": "float32", "sky": "category"}
    holed = frame[:160].astype(types).set_axis(range(500, 660))
    holed.loc[503:505, [*types, "region"]] = None
    filled = model.fill(holed)
    pd.testing.assert_frame_equal(filled.mask(holed.isna()), holed)
    assert filled.notna().all().all() and filled.region.tolist() == frame.region[:160].tolist()


@pytest.mark.parametrize("name", ["heat", None])
def test_a_series_is_filled_as_a_series(shops, name):
    heat = shops[0][:80].set_index("date").heat
    holed = heat.mask(np.arange(80) % 9 == 4).rename(name)
    filled = fit(heat).fill(holed)
    pd.testing.assert_series_equal(filled.mask(holed.isna()), holed)
    assert filled.notna().all()


def test_a_code_for_missing_is_known_from_the_training_data(shops):
    heat = shops[0][:80].set_index("date").heat
    coded = heat.mask(np.arange(80) % 20 == 19, -200)
    model = fit(coded)
    assert model.sample(100, 2, seed=0, history=coded[-10:]).heat.mean() == pytest.approx(15, abs=1)
    assert model.fill(coded[-10:]).min() > 5
