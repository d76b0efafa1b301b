"""A backtest never sees the future, and its figures are those of closed forms."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from arch import arch_model
from scipy import stats

import lab
from lab.gans import Model
from lab.scores.backtest import risk, verdict
from lab.tables.reading import read_table
from tests.markets import autoregression

FORECASTS = ["q05", "q25", "q50", "q75", "q95", "naive"]


def run(data, horizon, **keywords):
    fitting = {} if "model" in keywords else {"steps": 2}
    return lab.backtest(data, horizon, progress=False, **fitting | keywords)


def shops(rows=400, seed=0):
    days, rng = pd.date_range("2022-01-03", periods=rows), np.random.default_rng(seed)
    means = np.where(days.day_of_week == 5, 60, 20)
    frames = [pd.DataFrame({"shop": s, "day": days, "sold": rng.poisson(means)}) for s in "ab"]
    return pd.concat(frames, ignore_index=True)


def closes(rows=800, seed=0):
    """Two prices whose daily log returns have a spread of 1% and a correlation of 0.8."""
    moves = np.random.default_rng(seed).multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], rows)
    days = pd.bdate_range("2015-01-05", periods=rows, name="day")
    return pd.DataFrame([100, 20] * np.exp(0.01 * moves.cumsum(0)), days, ["a_close", "b_close"])


def long(prices):
    return prices.reset_index().melt("day", var_name="ticker", value_name="close")


@pytest.mark.parametrize(
    ("data", "keywords"),
    [(shops(), {}), (long(closes(400).round(2)), {"weights": "equal", "n": 100})],
)
def test_changing_the_future_never_changes_a_forecast(data, keywords):
    before, name = run(data, 5, **keywords), data.columns[-1]
    origins = before.to_frame().origin.unique()
    for cut in origins[[0, len(origins) // 2]]:
        changed = data.assign(**{name: data[name].where(data.day <= cut, np.pi * data[name])})
        after = run(changed, 5, **keywords)
        pairs = [(before.to_frame(), after.to_frame(), FORECASTS)]
        if keywords:
            pairs.append((before.losses, after.losses, ["var", "es"]))
            assert after.losses.method.nunique() == 2
        for old, new, columns in pairs:
            known = old.origin <= cut
            pd.testing.assert_frame_equal(old[known][columns], new[known][columns], rtol=1e-9)
            assert not np.allclose(old[~known][columns], new[~known][columns])


@pytest.fixture(scope="module")
def memory():
    """An autoregression with the coefficient 0.8, and a model of its first rows."""
    data = pd.DataFrame({"step": range(4000)})
    data["y"] = autoregression(np.random.default_rng(0), 0.8, 4000)
    return data, lab.fit(data[:1000], steps=1, progress=False)


def with_true_law(monkeypatch, spread=1.0, shift=0.0):
    def sample_array(self, n, length, seed, history):
        rng, now = np.random.default_rng(seed), np.array([s.values[-1] for s in history.series])
        rows = [now := 0.8 * now + 0.6 * spread * rng.normal(size=(n, len(history.series), 1))
                for _ in range(length)]  # fmt: skip
        return np.stack(rows, axis=2).reshape(-1, length, 1) + shift

    monkeypatch.setattr(Model, "sample_array", sample_array)


def test_the_true_law_gets_its_closed_form_scores(memory, monkeypatch):
    with_true_law(monkeypatch)
    result = run(memory[0], 3, model=memory[1], origins=2900)
    scores, memories, levels = result.scores(), 0.8 ** np.arange(1, 4), np.arange(1, 20) / 20
    # At its level, a normal quantile's mean pinball loss is the density there times the spread.
    unit = 2 * stats.norm.pdf(stats.norm.ppf(levels)).mean()
    np.testing.assert_allclose(scores.loss, unit * np.sqrt(1 - memories**2), rtol=0.04)
    np.testing.assert_allclose(scores.naive_loss, unit * np.sqrt(2 - 2 * memories), rtol=0.04)
    np.testing.assert_allclose(scores.coverage_90, 0.9, atol=0.02)
    np.testing.assert_allclose(scores.coverage_50, 0.5, atol=0.03)
    assert result.verdict == "good"
    assert result.to_frame().origin.min() == 999


@pytest.mark.parametrize(
    ("fault", "expected", "words"),
    [
        ({"spread": 0.5}, "poor", "too narrow"),
        ({"spread": 0.8}, "fair", "too narrow"),
        ({"spread": 1.5}, "fair", "too wide"),
        ({"spread": 2, "shift": 1.5}, "poor", "above seasonal naive"),
    ],
)
def test_the_first_line_names_a_fault(memory, monkeypatch, fault, expected, words):
    with_true_law(monkeypatch, **fault)
    result = run(memory[0], 3, model=memory[1], origins=500)
    assert result.verdict == expected
    assert words in str(result).splitlines()[0]


def test_right_forecasts_are_seldom_faulted_though_their_cells_move_together():
    rng, verdicts = np.random.default_rng(0), []
    keys = pd.MultiIndex.from_product(
        [range(12), list("abc"), range(7)], names=["period", "name", "_"]
    )
    for _ in range(100):
        cells = keys.to_frame(index=False).assign(scaled=1.0, scaled_naive=1.0)
        scores = 0.8 * rng.normal(size=12)[cells.period] + 0.6 * rng.normal(size=len(cells))
        cells["coverage_90"] = np.abs(scores) < stats.norm.ppf(0.95)
        cells["quantile"] = stats.norm.cdf(scores)
        verdicts.append(verdict.judge(cells, None)[0])
    assert verdicts.count("good") >= 88


def test_too_few_forecasts_give_no_trust(memory, monkeypatch):
    with_true_law(monkeypatch)
    assert run(memory[0][:1060], 24, model=memory[1]).verdict == "unsure"


def test_cells_are_matched_by_date_across_holes_and_empty_cells():
    data = shops().drop(index=range(330, 334)).astype({"sold": float})
    data.loc[[345, 750], "sold"] = np.nan
    result = run(data, 10, origins=60)
    frame, sold = result.to_frame(), data.set_index(["shop", "day"]).sold.dropna()
    assert (frame.time - frame.origin == pd.to_timedelta(frame.step, "D")).all()
    assert frame.actual.tolist() == sold[list(zip(frame.series, frame.time, strict=True))].tolist()
    for row in frame.iloc[::7].itertuples():
        known = sold[row.series][: row.origin]
        assert row.naive == known[known.index.day_of_week == row.time.day_of_week].iloc[-1]
    saturdays = frame.time.dt.day_of_week == 5
    assert frame.q50[saturdays].min() > frame.q50[~saturdays].max()
    assert result.seasons == {"sold": 7}


def test_counts_that_are_mostly_zero_are_not_overcovered():
    counts = np.random.default_rng(0).poisson(0.2, 3000)
    scores = run(pd.DataFrame({"sold": counts}), 7).scores("channel")
    assert scores.coverage_50.item() == pytest.approx(0.5, abs=0.07)


def test_each_origin_is_a_system_of_its_own():
    table = read_table(long(prices := closes()))
    model = lab.fit(table, joint=True, steps=2, progress=False)
    cut = [
        replace(s, values=s.values[:k], times=s.times[:k]) for k in (500, 700) for s in table.series
    ]
    drawn = model.sample(2000, 1, 0, history=replace(table, series=tuple(cut)))
    assert drawn.day[:4].tolist() == prices.index[[500, 500, 700, 700]].tolist()
    ends = drawn.close.to_numpy().reshape(-1, 4)
    np.testing.assert_allclose(ends.mean(0), prices.iloc[[499, 699]].to_numpy().ravel(), rtol=0.005)
    expected = np.kron(np.eye(2), [[1, 0.8], [0.8, 1]])
    np.testing.assert_allclose(np.corrcoef(ends.T), expected, atol=0.1)


@pytest.mark.parametrize("layout", [long, pd.DataFrame])
def test_value_at_risk_and_shortfall_are_those_of_normal_returns(layout):
    prices = closes(2000).drop(index=pd.Timestamp("2022-07-04"))  # a holiday takes no step
    weights = {"b_close": -0.5, "a_close": 1.5}
    result = run(layout(prices), 2, weights=weights, origins=60, steps=100)
    own = result.losses.query("method == 'model' and level == 0.95").set_index("origin")
    happened = -(prices.shift(-2) / prices - 1) @ pd.Series(weights)
    np.testing.assert_allclose(own.loss, happened[own.index])
    spread = 0.01 * np.sqrt(2 * (1.5**2 + 0.5**2 - 2 * 0.8 * 0.75))
    levels = result.risk.index.get_level_values("level").to_numpy()
    at_risk = stats.norm.ppf(levels)
    np.testing.assert_allclose(result.risk["var"], spread * at_risk, rtol=0.12)
    shortfall = spread * stats.norm.pdf(at_risk) / (1 - levels)
    np.testing.assert_allclose(result.risk["es"], shortfall, rtol=0.15)
    assert "Kupiec" in result.to_html()


def test_filtered_simulation_follows_the_volatility_that_arch_finds():
    rng, variance, moves = np.random.default_rng(0), 1.0, []
    for _ in range(1200):
        moves.append(np.sqrt(variance) * rng.normal())
        variance = 0.05 + 0.15 * moves[-1] ** 2 + 0.8 * variance
    prices = pd.DataFrame({"close": 100 * np.cumprod(1 + 0.01 * np.array([0, *moves]))})
    losses = run(prices, 1, weights=[1], origins=range(900, 1200, 3), n=20).losses
    own = losses[(losses.method == risk.FILTERED) & (losses.level == 0.95)]
    garch = arch_model(np.array(moves), mean="zero", o=1)
    fitted = garch.fit(last_obs=900, disp="off")
    volatility = garch.fix(fitted.params).conditional_volatility[own.origin]
    expected = -0.01 * np.nanquantile(fitted.std_resid, 0.05) * volatility
    np.testing.assert_allclose(own["var"], expected, rtol=0.05)


def test_overlapping_forecasts_are_left_out_of_the_tests():
    result = run(closes(400), 10, weights="equal", origins=range_of_days(300, 350), n=20)
    assert result.losses.origin.nunique() == 50
    assert set(result.risk.forecasts) == {5}


def range_of_days(first, last):
    return closes().index[first:last]


def test_kupiecs_and_christoffersens_tests_agree_with_scipy():
    flags = autoregression(np.random.default_rng(0), 0.5, 500) > 1.6
    count = flags.sum()
    ratio = stats.binom.logpmf(count, 500, count / 500) - stats.binom.logpmf(count, 500, 0.03)
    assert risk.kupiec(flags, 0.03) == pytest.approx(stats.chi2.sf(2 * ratio, 1))
    table = pd.crosstab(flags[:-1], flags[1:])
    g_test = stats.chi2_contingency(table, correction=False, lambda_="log-likelihood")
    assert risk.christoffersen(flags) == pytest.approx(g_test.pvalue)
    none = np.zeros(250, bool)
    assert risk.kupiec(none, 0.01) == pytest.approx(stats.chi2.sf(-500 * np.log(0.99), 1))
    assert risk.christoffersen(none) == 1


def test_what_happened_is_not_drawn_across_the_rows_between_two_forecasts():
    fans = run(shops(), 5, origins=3).figures()["Futures beside what happened"]
    lines = [pd.to_datetime(trace.x) for trace in fans.data if trace.name == "what happened"]
    assert {np.diff(days).max() for days in lines} == {np.timedelta64(1, "D")}


def test_the_page_is_offline_and_keeps_a_users_text_as_text(tmp_path):
    data = shops().replace({"shop": {"a": "<b>a</b>"}})
    late = data[data.shop == "b"].tail(30).assign(shop="new")
    result = run(pd.concat([data, late]), 7)
    page = result.to_html(tmp_path / "page.html")
    assert "<b>a</b>" not in page
    assert "&lt;b&gt;a&lt;/b&gt;" in page
    assert "<script src" not in page
    assert "before the first origin: new." in page
    assert list(result.figures()) == ["Futures beside what happened", "Loss and coverage"]
    with pytest.raises(lab.InputError, match="already exists"):
        result.to_html(tmp_path / "page.html")


@pytest.mark.parametrize(
    ("data", "keywords", "words"),
    [
        (shops(), {"horizon": 0}, "`horizon` must be"),
        (shops(), {"horizon": 390}, "room for 0 origins"),
        (shops(), {"origins": 1000}, "room for 372 origins"),
        (shops(), {"origins": ["2031-01-01"]}, "times at which the data has rows"),
        (shops(), {"origins": ["soon"]}, "times at which the data has rows"),
        (shops(), {"origins": ["2023-02-05"]}, "last of `origins`"),
        (
            shops().assign(shop=np.arange(800) // 96).iloc[:400],
            {"origins": 1, "horizon": 70, "series_column": "shop"},
            "run on from the past",
        ),
        (shops(), {"origin": 3}, "Did you mean `origins`"),
        (closes(), {"weights": {"a_clos": 1}}, "Did you mean `a_close`"),
        (closes(), {"weights": [1, 2, 3]}, "a share for each of a_close, b_close"),
        (long(closes())[700:], {"weights": {"a_close": 1}}, "before the first origin: a_close"),
        (closes(), {"weights": [0, 0]}, "every share is 0"),
        (closes(), {"weights": [1, np.nan]}, "weight of 'b_close'"),
        (closes().diff().dropna(), {"weights": "equal"}, "not always positive"),
        (long(closes()), {"weights": "equal", "joint": False}, "needs a `joint` model"),
    ],
)
def test_bad_input_is_named_before_any_fit(data, keywords, words, monkeypatch):
    monkeypatch.setattr("lab.scores.backtest.Training", None)
    with pytest.raises(lab.InputError, match=words):
        lab.backtest(data, **{"horizon": 5} | keywords)


def test_a_model_is_not_tested_on_rows_that_it_has_seen(memory):
    data, model = memory
    for rows, origins in ((1000, None), (2000, [998])):
        with pytest.raises(lab.InputError, match="the model has seen"):
            run(data[:rows], 3, model=model, origins=origins)
    with pytest.raises(lab.InputError, match="are for a fit"):
        run(data, 3, model=model, joint=True)


def test_a_model_is_told_apart_from_data_on_another_kind_of_clock(memory):
    numbered, model = memory[0][:1100], memory[1]
    dated = numbered[["y"]].assign(day=pd.date_range("2020-01-01", periods=len(numbered)))
    assert "Without shared times" in str(run(dated, 3, model=model, n=20))
    of_dates = lab.fit(dated[:1000], steps=1, progress=False)
    with pytest.raises(lab.InputError, match="times are dates, but the history's are numbers"):
        run(numbered, 3, model=of_dates, n=20)


@pytest.mark.parametrize("by", [[], "day"])
def test_scores_are_grouped_only_by_a_key_of_the_cells(memory, by):
    with pytest.raises(lab.InputError, match="`by` must be among origin"):
        run(memory[0][:1100], 3, model=memory[1], n=20).scores(by)
