"""Made-up tables with known effects of the calendar."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from dateutil.easter import easter
from pydantic import ValidationError

from lab.tables.space.seasons import Cycle, Seasons, days_since_monday
from lab.tables.space.spectral import shrunk_effects
from tests.markets import autoregression, table

DAYS = pd.date_range("2018", "2022-12-31")
LATER = pd.date_range("2023", "2025-12-31")


def seasons_of(values, times, holidays=None):
    data = replace(table(pd.DataFrame(np.asarray(values), times)), holidays=holidays)
    return Seasons.fit(data, data.stack.values)


def special(seasons):
    return {day for cycle in seasons.cycles for day in cycle.days}


def error(seasons, effect, times):
    """How far the first channel's fitted effects are from the true ones, apart from a constant."""
    days = days_since_monday(times.to_numpy())
    fitted = sum(c.terms(days) @ c.effects[0] for c in seasons.cycles if 0 in c.means)
    errors = np.asarray(fitted - effect(times))
    return np.abs(errors - np.median(errors))


def noise(times, memory=0.5, seed=0):
    return 0.1 * autoregression(np.random.default_rng(seed), memory, len(times))


def after_easter(times, days):
    sundays = pd.DatetimeIndex([easter(year) for year in set(times.year)])
    return times.normalize().isin(sundays + pd.Timedelta(days=days))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("times", "effect", "days"),
    [
        (DAYS[:1000], lambda t: 1.1 * (t.day == 1), {("day of the month", 1)}),
        (
            DAYS,
            lambda t: (t.month == 12) * (0.7 * t.day.isin([22, 23, 24]) - 3 * (t.day == 25)),
            {("date", 1222), ("date", 1223), ("date", 1224), ("date", 1225)},
        ),
        (
            DAYS[DAYS.day_of_week < 5],
            lambda t: 0.5 * t.map(pd.offsets.BMonthEnd().is_on_offset).to_numpy(float),
            {("working days to the month's end", 0)},
        ),
    ],
    ids=["pay day", "fixed dates", "month end"],
)
def test_the_true_days_are_found_and_no_others(times, effect, days, seed):
    def whole(t):
        return effect(t) + 0.3 * (t.day_of_week == 4)

    seasons = seasons_of(whole(times) + noise(times, seed=seed), times)
    assert special(seasons) == days
    assert error(seasons, whole, LATER[LATER.day_of_week < 5]).max() < 0.15


@pytest.mark.parametrize("step", ["D", "3h"])
def test_moving_holidays_and_their_neighbours_are_right_in_later_years(step):
    def effect(t):
        moves = {-3: 0.6, -2: -1, 1: -1, 39: -2, 40: -0.6}
        return sum(size * after_easter(t, days) for days, size in moves.items())

    times, later = (pd.date_range(t[0], t[-1], freq=step) for t in (DAYS, LATER))
    values = effect(times) + noise(times)
    assert error(seasons_of(values, times, "DE"), effect, later).max() < 0.2
    assert error(seasons_of(values, times), effect, later).max() > 1


def test_a_week_of_half_hours():
    def effect(t):
        friday_night = (t.day_of_week == 4) * np.exp(-(((t.hour + t.minute / 60 - 19) / 2) ** 2))
        return np.sin(2 * np.pi * (t.hour + t.minute / 60) / 24) + np.asarray(friday_night)

    times = pd.date_range("2024", periods=8 * 336, freq="30min")
    seasons = seasons_of(effect(times) + noise(times), times)
    assert error(seasons, effect, times[:336]).max() < 0.15


def test_a_yearly_season_shows_through_slow_weather_in_two_years_of_hours():
    def effect(t):
        return np.cos(2 * np.pi * np.asarray(t.day_of_year) / 365.25)

    times = pd.date_range("2020", "2022", freq="h")
    seasons = seasons_of(effect(times) + 5 * noise(times, 0.99), times)
    assert error(seasons, effect, times).mean() < 0.15


@pytest.mark.parametrize("days", [400, 800, 1500])
def test_a_trend_is_no_season(days):
    rng, line = np.random.default_rng(0), np.linspace(0, 1, days)
    trends = np.transpose([line, np.exp(2 * line), line > 0.6, rng.normal(0, 0.05, days).cumsum()])
    seasons = seasons_of(trends + rng.normal(0, 0.05, trends.shape), DAYS[:days])
    assert not any(cycle.means for cycle in seasons.cycles)


@pytest.mark.parametrize("days", [420, 800, 1800])
@pytest.mark.parametrize("kind", ["normal", "heavy", "sparse"])
def test_no_special_day_is_invented(kind, days):
    rng, shape = np.random.default_rng(0), (days, 20)
    values = rng.standard_t(3, shape) if kind == "heavy" else rng.normal(size=shape)
    if kind == "sparse":
        values[:, :10][np.arange(days) % 7 > 0] = np.nan
        values[days // 4 :, 10:15] = values[:, 15:][rng.random(days) < 0.9] = np.nan
    assert not special(seasons_of(values, DAYS[:days], "DE"))


def test_with_white_noise_a_clear_effect_is_that_of_least_squares_and_no_effect_is_zero():
    rng = np.random.default_rng(0)
    terms = rng.normal(size=(2000, 4))
    column = terms[:, :2] @ [1, -2] + rng.normal(size=2000)
    (effects,) = shrunk_effects(terms, np.array([0, 0, 1, 1]), column[:, None])
    np.testing.assert_allclose(effects[:2], np.linalg.lstsq(terms, column)[0][:2], atol=0.01)
    assert not effects[2:].any()


@pytest.mark.parametrize(
    "damage",
    [
        {"size": 2},
        {"name": "year"},
        {"length": 5},
        {"days": [["full moon", 1]]},
        {"days": [["holiday", 20241399]]},
        {"holidays": None},
        {"holidays": "XX"},
        {"means": [-1]},
        {"means": [0, 1]},
        {"effects": [[1, 2]]},
        {"effects": [[np.nan]]},
    ],
)
def test_an_impossible_cycle_is_refused(damage):
    sound = {"name": "dates", "size": 1, "days": [["holiday", 20240329]], "holidays": "DE"}
    sound |= {"means": [0], "effects": [[1]]}
    Cycle.model_validate(sound)
    with pytest.raises(ValidationError):
        Cycle.model_validate(sound | damage)
