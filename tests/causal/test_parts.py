"""The causal generator's formulas, each against an independent oracle."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from lab.causal import sampling
from lab.causal.autoregression import MEANS
from lab.causal.copula import DEGREES, Copula, student_cdf
from lab.causal.filtering import Filter, spin_up
from lab.causal.mixture import POINT, Mixture, Tail
from lab.draws import Draws
from lab.gans import Training
from tests.markets import autoregression, stock, table, weather

WEIGHTS, LOCATIONS, SCALES = [0.5, 0.3, 0.2], [-1.0, 2.0, 0.5], [0.5, 1.5, POINT]


def mixture(count, dtype=torch.float64, knee=100):
    columns = (np.log(WEIGHTS), LOCATIONS, SCALES)
    tail = Tail(*torch.tensor([-knee, knee, 0.5], dtype=dtype))
    columns = (torch.tensor(c, dtype=dtype)[:, None].expand(-1, count) for c in columns)
    return Mixture(*columns, tail)


def cdf(y):
    return stats.logistic.cdf(np.array(y)[..., None], LOCATIONS, SCALES) @ WEIGHTS


@given(st.floats(-8, 8), st.floats(1e-4, 5))
def test_the_mass_of_a_cell_is_the_rise_of_the_distribution_function(lower, width):
    ends = torch.tensor([[lower], [lower + width]], dtype=torch.float64)
    expected = cdf(lower + width) - cdf(lower)
    assert mixture(1).log_mass(*ends).exp().item() == pytest.approx(expected, rel=1e-5)


def test_quantiles_invert_the_distribution_function_and_land_on_a_point_mass():
    levels = torch.linspace(0.001, 0.999, 999)
    found = mixture(999, torch.float32).quantile(levels).numpy()
    on_point = found == 0.5
    assert on_point.mean() == pytest.approx(0.2, abs=0.003)
    np.testing.assert_allclose(cdf(found[~on_point]), levels[~on_point], atol=1e-4)


def test_a_thinned_tail_is_exponential_in_the_datas_units_and_still_invertible():
    law, y = mixture(50, knee=1), torch.linspace(1, 6, 50, dtype=torch.float64)
    np.testing.assert_allclose(law.cdf(y), cdf(1 + 2 * np.expm1((y.numpy() - 1) / 2)))
    np.testing.assert_allclose(law.quantile(law.cdf(y)), y, atol=1e-6)
    np.testing.assert_allclose(law.log_mass(-y, y).exp(), law.cdf(y) - law.cdf(-y))


def test_draws_follow_the_mixture():
    uniform = Draws(torch.device("cpu")).seed(0).uniform(2, 20_000).double()
    assert stats.kstest(mixture(20_000).draw(uniform), cdf).pvalue > 0.01


@pytest.mark.parametrize("degrees", DEGREES)
def test_students_distribution_function(degrees):
    x = torch.linspace(-9, 9, 50, dtype=torch.float64)
    np.testing.assert_allclose(student_cdf(x, degrees), stats.t.cdf(x, degrees), atol=1e-12)


@pytest.mark.parametrize("degrees", [4, 40])
def test_the_copula_finds_correlation_and_tails_though_a_series_starts_late(degrees):
    shape = np.array([[1, 0.7, 0.2], [0.7, 1, -0.3], [0.2, -0.3, 1]])
    errors = stats.multivariate_t(shape=shape, df=degrees, seed=0).rvs(4000)
    errors[:2000, 2] = np.nan
    copula = Copula(1, 3)
    copula.fit(errors.reshape(1, -1), *np.divmod(np.arange(errors.size), 3), [False])
    assert copula.degrees.item() in ((4, 6) if degrees == 4 else (20, 40))
    ties = copula.among(np.arange(3), torch.tensor([[False]]))
    drawn = ties.uniforms(ties.normals(20_000, Draws(torch.device("cpu")).seed(0))).view(-1, 3)
    assert stats.kstest(drawn[:, 2], "uniform").pvalue > 0.01
    expected = pd.DataFrame(errors).corr("spearman")
    np.testing.assert_allclose(np.corrcoef(drawn.T), expected, atol=0.04)


def test_the_linear_core_recovers_a_vector_autoregression():
    rng = np.random.default_rng(0)
    leader = autoregression(rng, 0.8, 6000)
    follower = 0.6 * np.roll(leader, 1) + 0.8 * rng.normal(size=6000)
    linear = Training(np.column_stack([leader, follower]), device="cpu").loop.live.generator.linear
    assert linear.own[:, 0, 0].sum() == pytest.approx(0.8, abs=0.03)
    assert linear.cross[1].view(-1, 2)[MEANS, 0] == pytest.approx(0.6, abs=0.04)
    assert linear.persistence[1:].sum(0).max() < 0.35  # the errors' sizes do not cluster


def test_training_and_sampling_give_a_row_the_same_likelihood():
    """One computes all cells at once from stored examples, and the other cell by cell."""
    training = Training(weather(0, 400), steps=30, device="cpu")
    generator = training.run(progress=False).objective.generator
    rows = generator.space.training_rows(training.table)
    cases = Filter(generator.linear, rows, []).cases(np.array([300]), np.array([350]))
    masses = []

    def observe(channel, law):
        value, cell = cases.values[channel, None], slice(channel, channel + 1)
        masses.append(law.log_mass(*generator.cells.edges(value, cell)).sum())
        return value

    generator.pick_row(cases.state, cases.inputs, generator.network.weights(), observe)
    at_once = generator.log_likelihood(
        generator.examples(cases, torch.empty(0, 50, dtype=int), None)
    )
    assert at_once.item() == pytest.approx(sum(masses).item(), rel=1e-4)


def test_the_inverse_turns_real_paths_into_uniform_noise_and_back():
    series = autoregression(np.random.default_rng(1), 0.7, (2, 4000)).T
    training = Training(series, steps=150, device="cpu")
    generator = training.run(progress=False).objective.generator.double()
    paths = torch.from_numpy(training.windows.take(np.arange(0, 3960, 40))).double()
    noise = sampling.encode(generator, paths)
    assert stats.kstest(noise[:, 3:].flatten(), "uniform").statistic < 0.03
    torch.testing.assert_close(
        sampling.decode(generator, noise, paths[:, 0]), paths, atol=2e-4, rtol=0
    )


def test_the_end_of_a_long_history_gives_the_state_that_all_of_it_does():
    training = Training(table(stock(0, 400), stock(1, 350)), steps=1, device="cpu")
    generator, states = training.loop.live.generator, []
    for last in (None, spin_up(generator.linear) + 2):
        rows = generator.space.rows(training.table, last)
        states.append(Filter(generator.linear, rows, []).after(rows.stack.lengths.cumsum() - 1))
    torch.testing.assert_close(*states, rtol=0, atol=0)
