"""A model is the same whatever one outlying series holds, and still continues that series."""

import numpy as np
import pandas as pd
import pytest
import torch

import lab
from lab.tables.space.outliers import without_outliers
from tests.markets import autoregression, stock, table


def panel(**columns):
    """A long table from (series, rows) arrays."""
    count, rows = next(iter(columns.values())).shape
    keys = {
        "patient": np.repeat([f"p{number:02}" for number in range(count)], rows),
        "date": np.tile(pd.date_range("2021-01-04", periods=rows), count),
    }
    return pd.DataFrame(keys | {name: column.ravel() for name, column in columns.items()})


def patients(kind, rows, added, count=24):
    rng = np.random.default_rng(0)
    noise, pulse = autoregression(rng, 0.5, (2, count, rows))
    own = {"attribute": 0 * noise, "walk": 0.2 * noise.cumsum(1)}.get(kind, noise)
    weight = rng.normal(75, 12, (count, 1)) + own
    if kind == "meter":
        weight = 9000 * rng.random((count, 1)) + np.abs(noise).cumsum(1)
    changed = {"spike": slice(9, 10), "meter": slice(9, None)}.get(kind, slice(None))
    weight[3, changed] += added
    return weight.round(2), (70 + 5 * pulse).round(1)


def fit(data, **choices):
    return lab.fit(data, steps=2, progress=False, **choices)


@pytest.mark.parametrize(
    "choices", [{}, {"recipe": "features"}, {"recipe": "rgan", "scaling": "minmax"}]
)
@pytest.mark.parametrize("rows", [24, 80])
@pytest.mark.parametrize("kind", ["level", "walk", "attribute"])
def test_the_file_is_the_same_whatever_the_outlier_weighs(kind, rows, choices):
    def model(added):
        weight, pulse = patients(kind, rows, added)
        return fit(panel(weight=weight, pulse=pulse), batch=16, **choices)

    one, other = model(300), model(3000)
    timings = {"seconds", "cpu_seconds"}
    assert one.header.model_dump(exclude=timings) == other.header.model_dump(exclude=timings)
    torch.testing.assert_close(one.tensors, other.tensors, rtol=0, atol=0)
    assert one.sample(50, seed=0)["weight"].max() < 300


def test_no_limit_of_a_feature_is_one_series_exact_extreme():
    weight, _ = patients("level", 80, 0)
    model = fit(panel(weight=weight))
    extremes = model.header.space.transform.warps[0].encode(weight[:, :-1]).ravel()
    limits = next(tensor for name, tensor in model.tensors.items() if name.endswith(".limits"))
    for extreme in (extremes.min(), extremes.max()):
        assert not np.isclose(limits, extreme, rtol=1e-5).any()


@pytest.mark.parametrize("count", [8, 24, 200])
@pytest.mark.parametrize("kind", ["level", "walk", "attribute", "spike"])
def test_only_the_outlying_values_are_withheld(kind, count):
    def stack(added):
        return table(*map(pd.DataFrame, patients(kind, 40, added, count)[0]))

    for added in (300, 600, 3000, -300):
        real, kept = stack(added), without_outliers(stack(added))
        is_changed = real.stack.values != stack(0).stack.values
        is_withheld = np.isnan(kept.stack.values)
        assert is_withheld[is_changed].all()
        by_chance = np.isnan(without_outliers(stack(0)).stack.values)
        assert not is_withheld[(real.stack.series != 3) & ~by_chance[:, 0]].any()
        assert "not learnt from" in kept.notes[0]


def test_an_outlying_step_is_withheld_though_its_level_is_ordinary():
    kept = without_outliers(table(*map(pd.DataFrame, patients("meter", 40, 300)[0]))).stack
    assert np.isnan(kept.values).sum() == 1
    assert np.nanmax(kept.changes(kept.values[:, 0])) < 5


def test_one_outlier_does_not_hide_another():
    weight, _ = patients("level", 40, 3000)
    weight[5] += 300
    weight[6] -= 900
    kept = without_outliers(table(*map(pd.DataFrame, weight))).stack.values
    assert 30 < np.nanmin(kept) < np.nanmax(kept) < 120


@pytest.mark.parametrize("count", [8, 24, 100])
def test_series_of_very_different_sizes_are_seldom_taken_for_outliers(count):
    def loses(seed):
        rng = np.random.default_rng(seed)
        sold = rng.poisson(rng.lognormal(3, 1.5, (count, 1)), (count, 30))
        return bool(without_outliers(table(*map(pd.DataFrame, sold))).notes)

    assert np.mean([loses(seed) for seed in range(60)]) < 0.2
    stocks = table(*(stock(seed, 200, 5 * 2**seed) for seed in range(10)))
    assert without_outliers(stocks) is stocks


@pytest.mark.parametrize("size", [0.02, 30])
def test_a_far_smaller_or_larger_shop_keeps_its_level_and_its_week(size):
    rng, week = np.random.default_rng(0), np.where(np.arange(154) % 7 == 5, 1.3, 1.0)
    means = rng.uniform(4500, 5500, (12, 1)) * week
    means[0] *= size
    sold = (means * rng.normal(1, 0.05, means.shape)).round()
    past = panel(sold=sold[:, :140])
    model = fit(past)
    drawn = model.sample(60, 14, 0, history=past)["sold"].to_numpy().reshape(60, 12, 14)
    np.testing.assert_allclose(drawn.mean(axis=0), means[:, 140:], rtol=0.1)
    assert (drawn.std(axis=0) / means[:, 140:])[0].mean() == pytest.approx(0.05, rel=0.5)
    past.loc[[50, 51], "sold"] = np.nan
    np.testing.assert_allclose(model.fill(past)["sold"][50:52], means[0, 50:52], rtol=0.25)


def test_a_joint_model_learns_from_every_series():
    weight, pulse = patients("level", 80, 300)
    drawn = fit(panel(weight=weight, pulse=pulse), joint=True).sample(20, 5, 0)
    assert drawn.groupby("patient")["weight"].mean()["p03"] > 300
