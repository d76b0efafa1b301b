"""Rules are found where they hold, are not found by chance, and are kept by any sample."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from lab.tables.space import ModelSpace
from lab.tables.space.analysis import Analysis
from lab.tables.windows import Windows
from tests.markets import autoregression, stock, table, weather


def bikes(rng, n):
    casual, members = rng.poisson([[200], [900]] * np.exp(0.2 * autoregression(rng, 0.7, (2, n))))
    columns = {"casual": casual, "total": casual + members, "members": members}
    return columns, ["total = casual + members"]


def jobs(rng, n):
    a, b, c, d = (np.array([[300], [200], [900], [50]]) + rng.normal(size=(4, n)).cumsum(1)).round()
    columns = {"all": a + b + c + d, "goods": a + b, "a": a, "b": b, "c": c, "d": d}
    return columns, ["goods = a + b", "all = goods + c + d"]


def shares(rng, n):
    coal, gas, _ = (100 * rng.dirichlet([0.5, 1, 2], n).T * 0.999).round(1)
    columns = {"coal": coal, "gas": gas, "wind": (100 - coal - gas).round(1)}
    return columns, ["wind = 100 - coal - gas", "coal is never negative"]


def balance(rng, n):
    inflow, outflow = rng.exponential(50, (2, n)).round(2)
    columns = {"net": (inflow - outflow).round(2), "in": inflow, "out": outflow}
    return columns, ["net = in - out", "in is never negative"]


def air(rng, n):
    warmth, damp = autoregression(rng, 0.8, (2, n))
    columns = {
        "dew": (10 + 8 * warmth - 4 * np.maximum(1 - damp, 0)).round(1),
        "air": (10 + 8 * warmth).round(1),
        "wet": np.minimum(75 + 15 * damp, 100).round(),
    }
    return columns, ["dew never exceeds air", "wet never exceeds 100"]


def extremes(rng, n):
    mean, (below, above) = 5 * autoregression(rng, 0.9, n), rng.gamma(2, size=(2, n))
    columns = {"a": (mean + above).round(), "b": (mean - below).round(), "c": mean.round()}
    return columns, ["b never exceeds c", "c never exceeds a"]


def meter(rng, n):
    used = rng.poisson(3, n)
    columns = {"used": used, "sum": used.cumsum(), "km": rng.exponential(30, n).cumsum().round(1)}
    return columns, ["sum is the running total of used", "km never falls", "used is never negative"]


def ticks(rng, n):
    price = (4 * 3000 * np.exp(0.01 * rng.normal(size=n).cumsum())).round() / 4
    columns = {"price": price, "move": np.diff(price, prepend=3000), "lot": 50 * rng.poisson(9, n)}
    return columns, ["price is a multiple of 0.25", "price is the running total of move"]


def usage(rng, n):
    columns = {
        "cpu": 100 * expit(2 * autoregression(rng, 0.5, n)),
        "disk_pct": rng.uniform(40, 70, n),
    }
    return columns, ["cpu stays between 0 and 100"]


RULED = [bikes, jobs, shares, balance, air, extremes, meter, ticks, usage]


def drawn(process, seed, n=600):
    columns, expected = process(np.random.default_rng(seed), n)
    return table(pd.DataFrame(columns)), expected


def said(analysis):
    return [rule.describe(analysis.table.channels) for rule in analysis.rules]


def sample(space, spread=1.0, length=200, start=None):
    rng = np.random.default_rng(0)
    z = spread * rng.normal(size=(10, length, space.width))
    return table(*(pd.DataFrame(x, columns=space.channels) for x in space.decode(z, rng, start)))


@pytest.mark.parametrize("process", RULED)
@settings(max_examples=3, deadline=None, derandomize=True)
@given(seed=st.integers(0, 999), spread=st.sampled_from([1, 5]))
def test_rules_are_found_and_then_kept_whatever_the_generator_does(process, seed, spread):
    data, expected = drawn(process, seed)
    analysis = Analysis(data)
    assert set(expected) <= set(said(analysis))
    space = ModelSpace.model_validate_json(ModelSpace.fit(analysis).model_dump_json())
    made = sample(space, spread).stack
    for rule in analysis.rules:
        assert not rule.broken(data.stack).any()
        assert not rule.broken(made).any(), rule


@pytest.mark.parametrize("process", RULED)
def test_the_parts_that_keep_rules_invert(process):
    data, _ = drawn(process, 0)
    space = ModelSpace.fit(data)
    windows = Windows.cut(space.encode(data, np.random.default_rng(0)), data, 20)
    starts = windows.disjoint()[1:]
    real = data.stack.values[starts[:, None] + np.arange(20)]
    np.testing.assert_allclose(space.restore(windows.take(starts), data, starts), real, rtol=1e-5)


@pytest.mark.parametrize("process", RULED)
def test_each_rule_notices_noise_and_passes_over_missing_cells(process):
    data, _ = drawn(process, 0)
    values = data.stack.values
    noise = 3 * values.std(axis=0) * np.random.default_rng(0).normal(size=values.shape)
    noisy, empty = (table(pd.DataFrame(values + added)).stack for added in (noise, np.nan))
    for rule in Analysis(data).rules:
        assert rule.broken(noisy).mean() > rule.slack, rule
        assert not rule.broken(empty).any()


def lawless(rng, n):
    """Channels that often look ruled: they stay positive, or apart, or rise, by luck alone."""
    walks = rng.normal(size=(3, n)).cumsum(axis=1)
    near, far = autoregression(rng, 0.9, (2, n))
    columns = {"a": 30 + walks[0], "b": 45 + walks[1], "near": 3.5 + near, "far": 70 + 5 * far}
    return columns | {"trend": walks[2] + 1.5 * np.arange(n)}, []


def test_no_rule_is_learnt_from_luck():
    assert [said(Analysis(drawn(lawless, seed, 200)[0])) for seed in range(20)] == [[]] * 20


def test_an_independent_draw_keeps_the_rules():
    def pairs():
        for seed in range(5):
            yield from ((drawn(p, seed, 200)[0], drawn(p, seed + 99, 200)[0]) for p in RULED)
            yield from ((table(f(seed, 400)), table(f(seed + 99, 400))) for f in (weather, stock))

    for real, other in pairs():
        for rule in Analysis(real).rules:
            assert rule.broken(other.stack).mean() <= rule.slack, rule


def test_a_few_dirty_rows_and_a_replaced_meter_do_not_hide_a_rule():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(bikes(rng, 2000)[0] | air(rng, 2000)[0] | meter(rng, 2000)[0])
    frame.loc[[5, 900], ["total", "dew"]] += 40
    frame.loc[1500:, "km"] -= frame.loc[1500, "km"]
    expected = {"total = casual + members", "dew never exceeds air", "km never falls"}
    assert expected <= set(said(Analysis(table(frame))))


def test_totals_and_gaps_need_no_clipping():
    assert ModelSpace.fit(drawn(bikes, 0)[0]).width == 2
    data, _ = drawn(air, 0, 3000)
    real, made = data.stack.values, sample(ModelSpace.fit(data), length=1000).stack.values
    touching = [np.mean(values[:, 0] == values[:, 1]) for values in (real, made)]
    assert touching[1] == pytest.approx(touching[0], abs=0.02)


def test_a_meter_goes_on_from_its_end_by_steps_like_its_own():
    steps = np.random.default_rng(0).exponential(np.linspace(0.1, 6, 400)).round(1)
    space = ModelSpace.fit(table(pd.DataFrame({"kwh": (1 + steps.cumsum()).round(1)})))
    made = sample(space, length=365).stack
    assert 1 + steps.sum() <= made.values.min() < steps.sum() + 20
    assert np.nanmean(made.changes(made.values[:, 0])) == pytest.approx(steps.mean(), rel=0.1)


def test_either_channel_of_an_ordered_pair_can_be_started():
    space = ModelSpace.fit(drawn(air, 0)[0])
    for start in ({"air": 20}, {"dew": 15}, {"dew": 15, "air": 17.5}):
        firsts = pd.DataFrame(
            sample(space, length=1, start=start).stack.values, columns=space.channels
        )
        assert (firsts[list(start)] == pd.Series(start)).all(axis=None)
    with pytest.raises(ValueError, match="distance above dew"):
        sample(space, start={"dew": 15, "air": 10})


@pytest.mark.parametrize(
    ("process", "kinds", "gone"),
    [
        (air, {"dew": "free"}, "dew"),
        (bikes, {"total": "free"}, "total"),
        (meter, {"km": "difference"}, "km never falls"),
    ],
)
def test_kinds_set_a_rule_aside(process, kinds, gone):
    data, _ = drawn(process, 0)
    assert gone in " ".join(said(Analysis(data)))
    assert gone not in " ".join(said(Analysis(data, kinds)))


@pytest.mark.parametrize("offset", [1e6, 1e9, 1e12])
@pytest.mark.parametrize("process", ["levels", "walks", "meter"])
def test_a_large_offset_invents_no_tie(process, offset):
    rng = np.random.default_rng(0)
    a, b = autoregression(rng, 0.6, (2, 600))
    pair = {"levels": (a, b), "walks": (a.cumsum(), b.cumsum()), "meter": (abs(a).cumsum(), b)}
    offsets = np.array([offset, 0 if process == "meter" else offset + 100])
    columns = np.transpose(pair[process]) + offsets
    analysis = Analysis(table(pd.DataFrame(columns, columns=["a", "b"])))
    assert not any(part.needs for part in analysis.parts)
    assert all(len(rule.channels) == 1 for rule in analysis.rules)


@pytest.mark.parametrize(
    ("process", "moved"),
    [
        (bikes, ["casual", "total"]),
        (jobs, ["a", "goods", "all"]),
        (extremes, ["a", "b", "c"]),
        (meter, ["sum", "km"]),
        (ticks, ["price"]),
    ],
)
def test_rules_about_a_large_offset_are_still_found_and_checked(process, moved):
    columns, expected = process(np.random.default_rng(0), 600)
    frame = pd.DataFrame(columns)
    frame[moved] += 1e9
    analysis = Analysis(table(frame))
    assert set(expected) <= set(said(analysis))
    noise = frame.std().to_numpy() * np.random.default_rng(0).normal(size=frame.shape)
    for rule in analysis.rules:
        assert not rule.broken(analysis.stack).any(), rule
        assert rule.kind == "grid" or rule.broken(table(frame + noise).stack).any(), rule


def test_a_walk_about_a_large_offset_begins_where_it_ended():
    walk = 1_234_567_890 + np.random.default_rng(0).normal(size=600).cumsum()
    space = ModelSpace.fit(table(pd.DataFrame({"x": walk})), kinds={"x": "difference"})
    assert np.abs(sample(space, length=1).stack.values - walk[-1]).max() < np.ptp(walk)
