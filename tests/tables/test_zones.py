"""Rows are ordered and aligned by the instant, and follow the day by local time."""

import numpy as np
import pandas as pd
import pytest

import lab
from lab.errors import InputError
from lab.gans.futures import fan_figure
from lab.tables.reading import Expected, read_table
from lab.tables.summary import summarize
from lab.tables.writing import write_table

BERLIN, NEW_YORK, HOUR = "Europe/Berlin", "America/New_York", pd.Timedelta(hours=1)


def load(times):
    """A peak at 08:00 local time."""
    noise = np.random.default_rng(0).normal(0, 2, len(times))
    return pd.DataFrame({"time": times, "load": (20 + 80 * (times.hour == 8) + noise).round(1)})


def hours(first, last, zone=BERLIN):
    return pd.date_range(first, last, freq="h", tz=zone, inclusive="left")


def spelt(frame, form="%Y-%m-%d %H:%M:%S%z"):
    """The frame with its stamps as text, as a CSV file has them."""
    return frame.assign(time=frame.time.dt.strftime(form))


FORMS = {
    "named": lambda frame: frame,
    "arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "bracketed": lambda frame: spelt(frame, f"%Y-%m-%dT%H:%M:%S%z[{frame.time.dt.tz}]"),
    "offsets": spelt,
    "abbreviated": lambda frame: spelt(frame, "%Y-%m-%d %H:%M %Z"),
    "objects": lambda frame: frame.assign(time=[pd.Timestamp(str(at)) for at in frame.time]),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("start", ["2024-03-09", "2024-11-02"])
@pytest.mark.parametrize("step", ["h", "15min"])
def test_rows_run_evenly_through_a_clock_change(form, start, step):
    times = pd.date_range(start, periods=200, freq=step, tz=NEW_YORK)
    table = read_table(FORMS[form](load(times[:-5]).sample(frac=1, random_state=0)))
    assert set(np.diff(table.times)) == {times[1] - times[0]}
    assert list(table.stamps) == list(times[:-5])
    assert list(table.local_times) == list(times[:-5].tz_localize(None))
    assert list(map(str, table.calendar.following(5))) == list(map(str, times[-5:]))
    assert (table.zone.name is not None) == (form in ("named", "arrow", "bracketed"))
    assert summarize(table)["start"] == times[0].isoformat()


def local_clock(freq, periods, first="2024-01-01"):
    return pd.date_range(first, periods=periods, freq=freq).tz_localize(NEW_YORK)


CLOCKS = {
    "hourly": hours("2024-01-01", "2024-12-01", NEW_YORK),
    "daily bars": local_clock("B", 250),
    "closes": local_clock("B", 250, "2024-01-01 16:00"),
    "trading hours": local_clock("bh", 2000),
    "months": local_clock("MS", 40),
}


@pytest.mark.parametrize("times", CLOCKS.values(), ids=CLOCKS)
def test_a_named_zone_carries_its_clock_across_changes_that_it_never_saw(times):
    seen = len(times) // 8
    following = read_table(load(times[:seen])).calendar.following(len(times) - seen)
    assert list(following) == list(times[seen:]) and str(following.tz) == NEW_YORK


@pytest.mark.parametrize("kept_in", [NEW_YORK, "UTC"])
def test_the_data_shows_whether_rows_keep_local_time_or_the_instant(kept_in):
    times = pd.date_range("2024-01-01", "2024-12-01", freq="6h").tz_localize(kept_in)
    table = read_table(load(times[:500].tz_convert(NEW_YORK)))
    assert list(table.calendar.following(len(times) - 500)) == list(times[500:])


def test_daily_bars_stay_on_their_dates_whatever_their_offsets():
    days = pd.bdate_range("2024-02-01", "2024-04-30")
    markets = {zone: spelt(load(days.tz_localize(zone))) for zone in (NEW_YORK, "Asia/Tokyo")}
    table = read_table(pd.concat(markets, names=["ticker"]).reset_index(0))
    assert [list(one.times) for one in table.series] == [list(days)] * 2
    assert list(table.stamps.tz_localize(None)) == [*days, *days]
    assert str(table.calendar.following(1)[0]) == "2024-05-01 00:00:00-04:00"
    assert str(table.calendar.following(1, "2025-01-06 00:00-05:00")[0].date()) == "2025-01-06"


@pytest.mark.parametrize("last", ["2024-04-26", "2024-05-10"])
def test_a_day_whose_midnight_is_skipped_is_still_a_date(last):
    days = pd.date_range("2024-04-01", last)
    table = read_table(spelt(load(days.tz_localize("Africa/Cairo", nonexistent="shift_forward"))))
    assert list(table.times) == list(days) and table.calendar.following(3).is_normalized


@pytest.mark.parametrize("apart", [False, True], ids=["one table", "two tables"])
@pytest.mark.parametrize("other", [NEW_YORK, "Europe/London"])
def test_the_same_instants_are_one_clock(other, apart):
    times = hours("2024-02-15", "2024-04-05", NEW_YORK)
    first, late = spelt(load(times)), spelt(load(times[500:].tz_convert(other)))
    frames = [first.assign(site="a"), late.assign(site="b")]
    table = read_table(frames if apart else pd.concat(frames))
    assert list(table.series[0].times[500:]) == list(table.series[1].times)
    assert (
        list(table.stamps) == [*times, *times[500:]] and table.stack.follows.sum() == table.rows - 2
    )


def test_the_repeated_hour_without_a_zone_is_named():
    frame = load(hours("2024-10-25", "2024-10-29").tz_localize(None))
    with pytest.raises(InputError, match=r"2024-10-27 02:00:00.*clock change"):
        read_table(frame)
    with pytest.raises(InputError, match="Remove one"):
        read_table(
            load(pd.date_range("2024-10-25", periods=90, freq="h").insert(9, "2024-10-25 09:00"))
        )


@pytest.mark.parametrize(
    ("first", "zone", "local"),
    [
        ("2024-12-01", BERLIN, BERLIN),  # after a change that the model never saw
        ("2024-03-28", "UTC", BERLIN),
        ("2024-03-28", "Europe/London", BERLIN),
        ("2024-05-01", NEW_YORK, BERLIN),
    ],
)
def test_offsets_alone_tell_a_later_season_from_another_place(first, zone, local):
    calendar = read_table(spelt(load(hours("2024-03-01", "2024-04-20")))).calendar
    times = pd.date_range(first, periods=200, freq="h", tz=zone)
    history = read_table(spelt(load(times)), expected=Expected(calendar=calendar))
    assert list(history.local_times) == list(times.tz_convert(local).tz_localize(None))
    assert list(history.stamps) == list(times)


@pytest.fixture(scope="module", params=["named", "offsets"])
def fitted(request, tmp_path_factory):
    frame = load(hours("2024-03-01", "2024-04-26")).assign(hour=lambda rows: rows.time.dt.hour)
    data, path = FORMS[request.param](frame), tmp_path_factory.mktemp("zones") / "model.st"
    lab.fit(data, steps=20, seed=0, progress=False).save(path)
    return lab.load(path), data, frame


def assert_peaks_at_eight(sample):
    profile = sample.groupby(sample.time.dt.hour).load.median()
    assert profile[8] > 1.5 * profile.drop(8).max()
    assert (sample.hour == sample.time.dt.hour).all()


def test_futures_go_on_from_the_last_instant_in_local_time(fitted):
    model, data, frame = fitted
    futures = model.sample(30, 48, 0, history=data)
    assert str(futures.time[0]) == str(model.sample(1, 2, 0).time[0]) == "2024-04-26 00:00:00+02:00"
    assert_peaks_at_eight(futures)
    for time in frame.time.dt.tz_convert("UTC"), frame.time.dt.tz_convert(NEW_YORK):
        pd.testing.assert_frame_equal(
            model.sample(30, 48, 0, history=frame.assign(time=time)), futures
        )
    zoneless = frame[-99:].assign(time=frame.time.dt.tz_localize(None))
    assert model.sample(1, 48, 0, history=zoneless).time.equals(futures.time[:48])
    winter = model.sample(30, 48, 0, history=data[:240])
    assert str(winter.time[0]) == "2024-03-11 00:00:00+01:00"
    assert_peaks_at_eight(winter)


def test_a_start_time_is_local_unless_it_has_a_zone(fitted):
    model, data, frame = fitted
    for start in "2024-10-26 06:00", "2024-10-26T04:00Z", pd.Timestamp("2024-10-26", tz=NEW_YORK):
        sample = model.sample(20, 72, 0, start_time=start)
        assert str(sample.time[0]) == "2024-10-26 06:00:00+02:00"
    assert (sample.time[:72].diff()[1:] == HOUR).all()
    assert sample.time[71].utcoffset() == (1 if data is frame else 2) * HOUR
    assert_peaks_at_eight(sample)
    assert_peaks_at_eight(model.sample(60, 48, 0, start_time="any"))


def test_a_gap_is_filled_for_its_local_hour(fitted):
    model, data, frame = fitted
    peaks = frame.index[frame.hour == 8][::4]
    holed = data.assign(load=data.load.drop(peaks))
    filled = model.fill(holed)
    assert filled.time.equals(data.time) and filled.load[peaks].median() > 70


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
def test_a_written_sample_keeps_its_instants(fitted, tmp_path, suffix):
    sample = fitted[0].sample(3, 48, 0, start_time="2024-10-26")
    write_table(sample, tmp_path / f"sample{suffix}")
    table = read_table(tmp_path / f"sample{suffix}")
    assert list(table.stamps) == list(sample.time)
    assert list(table.local_times) == list(sample.time.dt.tz_localize(None))


def test_the_fan_joins_a_history_in_any_zone(fitted):
    model, _, frame = fitted
    in_utc = frame.assign(time=frame.time.dt.tz_convert("UTC"))
    futures = model.sample(5, 24, 0, history=in_utc[:-48])
    lines = {
        one.name: one.x for one in fan_figure(in_utc[:-48], futures, "load", actual=in_utc).data
    }
    expected = list(frame.time[-49:-24].dt.tz_localize(None))
    assert list(lines["median"]) == list(lines["what happened"]) == expected


def test_the_report_compares_hours_in_local_time():
    real = load(hours("2024-03-01", "2024-05-01"))
    paths = {at: load(hours(f"2024-05-0{at}", "2024-05-20")) for at in range(1, 10)}
    sample = pd.concat(paths, names=["path"]).reset_index(0)
    sample["load"] += np.random.default_rng(1).normal(0, 0.1, len(sample))
    reports = [
        lab.evaluate(spelt(real), spelt(sample.assign(time=time)), baselines=False).to_frame()
        for time in (sample.time, sample.time.dt.tz_convert("UTC"))
    ]
    pd.testing.assert_frame_equal(*reports)


def test_a_model_without_a_zone_goes_on_in_the_history_s():
    frame = load(hours("2024-09-01", "2024-10-26"))
    model = lab.fit(frame.assign(time=frame.time.dt.tz_localize(None)), steps=2, progress=False)
    assert model.sample(1, 2, 0).time.dt.tz is None
    futures = model.sample(1, 72, 0, history=frame)
    assert list(futures.time) == list(hours("2024-10-26", "2024-10-30")[:72])


def test_a_gan_s_samples_have_the_zone_too():
    frame = load(hours("2024-10-10", "2024-10-27"))
    model = lab.fit(frame, recipe="rgan", steps=1, progress=False)
    assert list(model.sample(2, 9, 0).time) == 2 * list(hours("2024-10-27", "2024-10-28")[:9])


def test_closes_at_one_local_hour_share_their_days():
    closes = pd.bdate_range("2024-01-01", periods=200) + pd.Timedelta(hours=16)
    prices = 50 + np.random.default_rng(0).normal(size=200).cumsum()
    frame = pd.concat(
        pd.DataFrame({"time": closes.tz_localize(zone).map(str), "ticker": zone, "Close": prices})
        for zone in ("America/New_York", "Europe/London")
    )
    model = lab.fit(frame, joint=True, steps=1, progress=False)
    futures = model.sample(1, 1, seed=0, history=frame)
    assert list(futures.time.dt.tz_localize(None)) == [pd.Timestamp("2024-10-07 16:00")] * 2
