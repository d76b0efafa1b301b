import numpy as np
import pandas as pd
import pytest

from lab.tables.reading import ReadOptions, read_table
from lab.tables.space.analysis import Analysis
from lab.tables.space.support import Support


@pytest.mark.parametrize("sites", [1, 2, 4])
@pytest.mark.parametrize("typos", [1, 3])
def test_a_mistyped_series_name_costs_no_level_and_its_own_stays_private(sites, typos):
    rng, rows = np.random.default_rng(0), 200 * sites
    frame = pd.DataFrame(
        {
            "site": np.repeat(list("abcd"[:sites]), 200),
            "date": np.tile(pd.date_range("2021", periods=200), sites),
            "temp": rng.normal(size=rows),
            "sky": rng.choice(["cloud", "rain", "sun"], rows),
        }
    )
    frame.loc[: typos - 1, "site"] = [f"a{typo}" for typo in range(typos)]
    frame.loc[0, "sky"] = "hail"
    analysis = Analysis(read_table(frame, ReadOptions(series_column="site")))
    assert analysis.varying_labels == {"sky": ("cloud", "rain", "sun")}


def test_many_short_series_beside_a_long_one_keep_their_values_private():
    series = np.repeat(np.arange(21), [10_000] + [5] * 20)
    support = Support.of(series.astype(float), series)
    assert not support.shared[1:].any()


@pytest.mark.parametrize(
    ("values", "bounds"),
    [
        ([0.1, 0.9], (0, 1)),
        ([-0.5, 0.9], (-1, 1)),
        ([0.1, 0.5], (0, np.inf)),
        ([20, 95], (0, 100)),
        ([-3, -2], (-np.inf, 0)),
        ([-3, 95], (-np.inf, np.inf)),
    ],
)
def test_natural_bounds(values, bounds):
    assert Support.of(np.array(values, float)).natural_bounds() == bounds
