"""Times that have no row."""

import numpy as np
import pandas as pd
import pytest
from pandas.tseries.holiday import USFederalHolidayCalendar

import lab
from lab.errors import InputError
from lab.tables.reading import Expected, ReadOptions, read_table

DAYS = pd.date_range("2021-01-04", periods=700)


def sales(times=DAYS, share=0.3, seed=0):
    """Every time's sales, with some at the first and at the last."""
    rng = np.random.default_rng(seed)
    sold = (1 + rng.poisson(2, len(times))) * (rng.random(len(times)) < share)
    sold[[0, -1]] = 2
    return pd.DataFrame({"date": times, "sold": sold})


def export(frame):
    return frame[frame.sold > 0]


def read(frame, absent=None):
    return read_table(frame, ReadOptions(absent=absent))


GRIDS = {
    freq: pd.date_range("1990", periods=300, freq=freq)
    for freq in ("D", "h", "W", "MS", "ME", "QS")
}
GRIDS["zoned days"] = DAYS.tz_localize("Europe/Berlin")
GRIDS["zoned hours"] = pd.date_range("2024-10-20", periods=300, freq="h", tz="Europe/Berlin")


@pytest.mark.parametrize("share", [0.15, 0.4, 0.75])
@pytest.mark.parametrize("times", GRIDS.values(), ids=GRIDS)
def test_an_export_is_refused_until_it_is_told_and_then_comes_back_whole(times, share):
    whole = sales(times, share)
    with pytest.raises(InputError, match=r"0 in sold.*absent='zero'.*absent='missing'"):
        read(export(whole))
    for meaning, expected in (
        ("zero", whole.sold),
        ("missing", export(whole).sold.reindex(whole.index)),
    ):
        table = read(export(whole), meaning)
        assert list(table.stamps) == list(times) and table.stack.follows[1:].all()
        np.testing.assert_array_equal(table.stack.values[:, 0], expected)
    assert read(export(whole), "none").rows == len(export(whole))


@pytest.mark.parametrize("kind", ["refunds", "one price", "a price and a flag"])
def test_an_export_is_refused_whatever_else_it_holds(kind):
    rows, rng = export(sales()), np.random.default_rng(0)
    count = len(rows)
    columns = {
        "refunds": {"sold": rows.sold * np.where(np.arange(count) % 50, 1, -1)},
        "one price": {"sold": (19.99 * (1 + rng.poisson(0.3, count))).round(2)},
        "a price and a flag": {
            "price": rng.normal(10, 1, count),
            "sale": rng.integers(0, 2, count),
        },
    }
    with pytest.raises(InputError, match="0 in sold"):
        read(rows.assign(**columns[kind]))


def test_items_begin_at_their_first_sale_and_all_end_with_the_table():
    items = {"fast": sales(share=1), "late": sales(DAYS[300:], seed=1), "old": sales(DAYS[:600])}
    long = export(pd.concat(items, names=["item"]).reset_index(0))
    long = long.assign(price=np.where(long.date < "2022", 9.99, 7.99), revenue=long.sold * 9.99)
    with pytest.raises(InputError, match="0 in sold, revenue"):
        read(long)
    frame = read(long, "zero").frame()
    assert frame.groupby("item").size().to_dict() == {"fast": 700, "late": 400, "old": 700}
    assert frame.sold.sum() == long.sold.sum() and set(frame.price) == {9.99, 7.99}
    assert ((frame.revenue == 0) == (frame.sold == 0)).all()


def test_weekends_are_zero_but_are_not_missing():
    whole = sales(pd.bdate_range("2021-01-04", "2022-12-30"))
    with pytest.raises(InputError, match="on Mon, Tue, Wed, Thu, Fri"):
        read(export(whole))
    assert list(read(export(whole), "missing").stamps) == list(whole.date)
    assert read(export(whole), "zero").rows == 726
    complete = Expected(calendar=read(whole).calendar)  # a model's data, with its zeros written
    history = read_table(export(whole), ReadOptions(absent="zero"), complete)
    assert list(history.stamps) == list(whole.date)


def ordinary_tables():
    rng = np.random.default_rng(0)
    working = DAYS[(DAYS.day_of_week < 5) & ~DAYS.isin(USFederalHolidayCalendar().holidays())]
    scattered = DAYS[rng.random(len(DAYS)) < 0.4]
    visits = DAYS[0] + pd.to_timedelta(rng.integers(5, 60, 100).cumsum(), "D")
    trades = DAYS[0] + pd.to_timedelta(rng.geometric(0.3, 300).cumsum(), "s")
    count = len(scattered)
    return {
        "holidays": sales(working, 1),
        "outages": sales(DAYS.delete([*range(50, 200), *range(300, 340), 400, 500]), 1),
        "three days a week": sales(DAYS[DAYS.day_of_week.isin([0, 2, 4])], 1),
        "zeros are written": sales(scattered),
        "visits": sales(visits, 1),
        "trades": sales(trades, 1),
        "weights": pd.DataFrame({"date": scattered, "kg": rng.normal(70, 2, count)}),
        "a level": pd.DataFrame({"date": scattered, "m": 1.1 + np.sin(np.arange(count) / 9)}),
        "changes": pd.DataFrame({"date": scattered, "change": rng.normal(0, 1, count)}),
    }


@pytest.mark.parametrize("name", ordinary_tables())
def test_ordinary_gaps_need_no_option(name):
    frame = ordinary_tables()[name]
    assert list(read(frame).stamps) == list(frame.date)


def test_bad_requests_are_named():
    stamps = DAYS + pd.to_timedelta(np.random.default_rng(0).integers(86_400, size=700), "s")
    with pytest.raises(InputError, match="grid of times"):
        read(sales(stamps), "zero")
    with pytest.raises(InputError, match="needs a time column"):
        read(sales()[["sold"]], "zero")
    with pytest.raises(InputError, match="must be 'zero', 'missing' or 'none'"):
        read(sales(), "0")


@pytest.mark.parametrize("absent", ["zero", "missing", "none"])
def test_a_resumed_run_reads_its_data_as_it_did(absent):
    early = lab.fit(export(sales()), absent=absent, steps=1, progress=False)
    assert lab.fit(export(sales()), resume=early, steps=2, progress=False).header.step == 2


def test_a_model_reads_a_history_as_it_read_its_data(tmp_path):
    whole = sales()
    lab.fit(export(whole), absent="zero", steps=30, seed=0, progress=False).save(tmp_path / "m.st")
    model = lab.load(tmp_path / "m.st")
    futures = model.sample(100, 28, 0, history=export(whole))
    pd.testing.assert_frame_equal(futures, model.sample(100, 28, 0, history=whole))
    assert futures.sold.mean() == pytest.approx(0.9, abs=0.2)
    weekly = whole[:15].assign(sold=[3, 0, 0, 0, 0, 0, 0] * 2 + [1])  # three rows, a week apart
    few, every = (model.sample(2, 5, 0, history=rows) for rows in (export(weekly), weekly))
    pd.testing.assert_frame_equal(few, every)
    sample = model.sample(20, 60, 0, start_time="any")
    reports = (
        lab.evaluate(export(whole), sample, absent="zero", baselines=False),
        lab.evaluate(whole, sample, baselines=False),
    )
    pd.testing.assert_frame_equal(*(report.to_frame() for report in reports))
