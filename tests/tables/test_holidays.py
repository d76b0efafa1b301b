import holidays
import numpy as np
import pandas as pd
import pytest
from dateutil.easter import easter
from typer.testing import CliRunner

import lab
from lab.cli import app
from lab.errors import InputError
from lab.tables import holidays as lookup
from lab.tables.reading import ReadOptions, read_table
from lab.tables.space import ModelSpace, special_days

DAYS = pd.date_range("2019", "2024-03-15")
WEEK = np.array([100, 90, 90, 100, 120, 150, 60])


def shut(code, times):
    return times.normalize().isin(
        pd.DatetimeIndex(holidays.country_holidays(code, None, range(2018, 2026)))
    )


def takings(times):
    """A shop is shut on German holidays, and busy on the Thursday before Easter."""
    thursdays = pd.DatetimeIndex([easter(year) for year in set(times.year)]) - pd.Timedelta(days=3)
    usual = WEEK[times.day_of_week] * (1 + 0.5 * np.sin(2 * np.pi * np.asarray(times.hour) / 24))
    return usual * (1 + 0.8 * times.normalize().isin(thursdays)) * ~shut("DE", times)


def rows(times, mean=100):
    noise = np.random.default_rng(0).normal(0, 0.05, len(times))
    return pd.DataFrame({"date": times, "y": (mean * np.exp(noise)).round()})


def trading(code, first="2021", last="2024-03-15"):
    days = pd.bdate_range(first, last)
    return days[~shut(code, days)]


def clock(times):
    return ModelSpace.fit(read_table(rows(times)), "minmax").calendar


@pytest.mark.parametrize("step", ["D", "4h"])
def test_a_stored_model_draws_next_easter(step, tmp_path):
    times = pd.date_range(DAYS[0], DAYS[-1], freq=step)
    shop = rows(times, takings(times))
    lab.fit(shop, holidays="de", steps=200, seed=0, progress=False).save(tmp_path / "m.st")
    futures = lab.load(tmp_path / "m.st").sample(50, len(times) // 90, 0, history=shop)
    medians = futures.groupby("date").y.median()
    assert medians.index[-1] > pd.Timestamp("2024-04-02")
    np.testing.assert_allclose(medians, takings(medians.index), rtol=0.15, atol=4)


def test_a_resumed_run_keeps_its_holidays_and_takes_no_others():
    shop = rows(DAYS, takings(DAYS))
    early = lab.fit(shop, holidays="DE-BY", steps=1, progress=False)
    later = lab.fit(shop, resume=early, steps=2, progress=False)
    assert later.header.space.calendar.holidays == "DE-BY"
    with pytest.raises(InputError, match="holidays DE-BY, not FR"):
        lab.fit(shop, resume=early, holidays="FR", steps=2, progress=False)
    with pytest.raises(InputError, match="not fitted with --holidays 'FR'"):
        early.sample(1, history=shop, holidays="FR")


@pytest.mark.parametrize(
    ("data", "code", "message"),
    [
        (rows(DAYS), "Germany", "ISO code"),
        (rows(DAYS), "DE-XX", "subdivisions of DE are: BB, BE"),
        (np.arange(50.0), "DE", "have no dates"),
        (rows(DAYS[::7]), "DE", "come every week"),
    ],
)
def test_holidays_that_cannot_apply_are_refused(data, code, message):
    with pytest.raises(InputError, match=message):
        read_table(data, ReadOptions(holidays=code))


def test_a_holiday_outlasts_its_name(monkeypatch):
    named = lookup._of_year
    monkeypatch.setattr(lookup, "_of_year", lambda *at: [(d, n[::-1]) for d, n in named(*at)])
    flags = special_days.flags(DAYS, (("day before a holiday", 20240329),), "DE")[:, 0]
    assert list(DAYS[flags].date) == [easter(y) - pd.Timedelta(days=3) for y in range(2019, 2024)]


def test_a_lunar_holiday_is_itself_in_years_whose_dates_are_estimated():
    days = pd.date_range("2060", "2060-12-31")
    assert special_days.flags(days, (("holiday", 20220502),), "TR").any()


@pytest.mark.parametrize("code", ["XNYS", "XLON", "XJPX"])
def test_a_markets_futures_fall_on_its_trading_days(code):
    calendar, later = clock(trading(code)), trading(code, "2024-03-16", "2025-06-30")
    assert list(calendar.following(len(later))) == list(later)
    assert list(calendar.following(5, "2025-01-01", lead=9)) == [
        *later[later.year == 2024][-9:],
        *later[later.year == 2025][:5],
    ]


def test_intraday_bars_skip_whole_days():
    def bars(days):
        return days.repeat(7) + pd.to_timedelta(np.tile(9.5 + np.arange(7), len(days)), "h")

    later = bars(trading("XNYS", "2024-03-16", "2024-07-31"))
    assert list(clock(bars(trading("XNYS", "2023"))).following(len(later))) == list(later)


def test_no_day_is_skipped_for_data_that_has_rows_on_it():
    weekdays = pd.bdate_range("2021", "2024")
    scattered = weekdays[np.random.default_rng(0).random(len(weekdays)) > 0.04]
    assert [clock(times).market for times in (DAYS, weekdays, scattered)] == [None] * 3
    open_in_july = trading("XNYS").union(pd.DatetimeIndex(["2022-07-04"]))
    assert clock(open_in_july).following(1, "2024-07-04")[0].day == 4


def test_a_history_goes_on_by_its_own_market_and_keeps_its_weekdays():
    days = trading("XNYS")
    week = np.where(days.year < 2023, WEEK[days.day_of_week], WEEK[4 - days.day_of_week % 5])
    data = rows(days, week)
    model = lab.fit(data, steps=50, seed=0, progress=False)
    medians = model.sample(200, 25, 0, history=data).groupby("date").y.median()
    assert list(medians.index) == list(trading("XNYS", "2024-03-16", "2024-12-31")[:25])
    np.testing.assert_allclose(medians, WEEK[4 - medians.index.day_of_week], rtol=0.07)
    london = model.sample(1, 25, 0, history=rows(trading("XLON")))
    assert list(london.date) == list(trading("XLON", "2024-03-16", "2024-12-31")[:25])


def test_the_commands_take_holidays(tmp_path):
    shop, out = tmp_path / "shop.csv", tmp_path / "m.st"
    rows(DAYS, takings(DAYS)).to_csv(shop, index=False)
    for command in (["inspect"], ["fit", "--steps", "1", "--out", str(out)]):
        result = CliRunner().invoke(app, [*command, str(shop), "--holidays", "de-by"])
        assert "Holidays: DE-BY" in result.output
    assert lab.load(out).header.space.calendar.holidays == "DE-BY"
