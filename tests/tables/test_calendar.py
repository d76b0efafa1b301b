import numpy as np
import pandas as pd
import pytest

from lab.errors import InputError
from lab.tables.calendar import Calendar


def fitted(times):
    return Calendar.fit([times])


def sessions(days, first, last, step, *lunch):
    times = pd.date_range("2024-01-01", periods=days * 96, freq="15min")[:: step // 15]
    times = times[times.indexer_between_time(first, last)]
    return times[(times.day_of_week < 5) & ~times.hour.isin(lunch)]


def currency_hours():
    times = pd.date_range("2024-01-01", periods=24 * 70, freq="h")
    return times[(times + pd.Timedelta(hours=2)).day_of_week < 5]


def dates(freq, periods=200):
    return pd.date_range("1990-01-01", periods=periods, freq=freq)


CLOCKS = {
    **{freq: dates(freq) for freq in "B D h 5min 250ms W-FRI MS ME BME BMS QE QS YE YS".split()},  # noqa: SIM905
    "20 weekdays": dates("B", 32),
    "Sunday to Thursday": pd.bdate_range("2020", "2021", freq="C", weekmask="Sun Mon Tue Wed Thu"),
    "three days a week": pd.bdate_range("2020", "2021", freq="C", weekmask="Mon Wed Fri"),
    "the 15th": dates("MS") + pd.Timedelta(days=14),
    "exchange hours": sessions(60, "09:30", "15:45", 15),
    "three days of exchange hours": sessions(3, "09:30", "15:45", 15),
    "a lunch break": sessions(60, "09:00", "15:00", 30, 12),
    "currency hours": currency_hours(),
    "years": pd.Index(np.arange(1950, 2020)),
    "tenths": pd.Index((np.arange(100) / 10).round(1)),
}


@pytest.mark.parametrize("times", CLOCKS.values(), ids=CLOCKS)
def test_a_clock_has_no_holes_and_is_continued_exactly(times):
    calendar = fitted(times[:-12])
    assert not calendar.holes(times).any()
    assert list(calendar.following(12)) == list(times[-12:])
    assert list(calendar.following(5, times[7])) == list(times[7:12])


@pytest.mark.parametrize("name", ["B", "D", "h", "ME", "exchange hours", "currency hours", "years"])
def test_a_long_hole_is_found(name):
    times = CLOCKS[name]
    holed = times.delete(range(20, 20 + len(times) // 4))
    assert np.flatnonzero(fitted(holed).holes(holed)).tolist() == [19]


def test_holidays_and_early_closes_are_not_holes():
    daily = dates("B").delete([12, 50, 51, 52, 53, 54])
    intraday = sessions(60, "09:30", "15:45", 15).delete([*range(40, 78), *range(260, 286)])
    for times in (daily, intraday):
        assert not fitted(times).holes(times).any()


def test_an_outage_within_a_session_is_a_hole():
    times = sessions(60, "09:30", "15:45", 15).delete(range(30, 40))
    assert fitted(times).holes(times).sum() == 1


def test_scattered_missing_minutes_do_not_become_opening_hours():
    times = dates("min", 30 * 1440)
    calendar = fitted(times[np.random.default_rng(0).random(len(times)) > 0.05])
    assert not calendar.sessions


def test_irregular_times_break_only_at_an_unusual_gap():
    gaps = np.random.default_rng(0).uniform(0.2, 3, 500)
    gaps[100] = 200
    times = pd.Index(np.cumsum(gaps))
    assert np.flatnonzero(fitted(times).holes(times)).tolist() == [99]


def test_a_start_on_a_weekend_moves_to_monday_and_nonsense_is_refused():
    calendar = fitted(dates("B"))
    assert calendar.following(1, "2030-01-05")[0] == pd.Timestamp("2030-01-07")
    with pytest.raises(InputError, match="must be a date"):
        calendar.following(3, "soon")


def test_episodes_keep_opening_hours_only_if_they_share_them():
    times = sessions(60, "09:30", "15:45", 15)
    days = [times[start : start + 26] for start in range(0, len(times), 26)]
    assert Calendar.fit(days).sessions == fitted(times).sessions != ()
    starts = pd.Timestamp("2024") + pd.to_timedelta([0, 205, 530, 777, 1003], "h")
    assert not Calendar.fit([pd.date_range(at, periods=20, freq="h") for at in starts]).sessions
