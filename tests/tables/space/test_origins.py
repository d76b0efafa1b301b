import numpy as np
import pandas as pd

import lab


def test_short_series_of_a_joint_model_begin_at_their_own_levels():
    rng, levels = np.random.default_rng(0), 2.0 ** np.arange(3, 13)
    closes = levels * np.exp(rng.normal(0, 0.01, (60, 10)).cumsum(0))
    wide = pd.DataFrame(closes, pd.bdate_range("2024-01-01", periods=60), list("ABCDEFGHIJ"))
    long = wide.rename_axis(index="Date", columns="Ticker").stack().rename("Close").reset_index()
    model = lab.fit(long, joint=True, steps=2, progress=False, device="cpu")
    firsts = model.sample(50, 1, seed=0).groupby("Ticker").Close.median()
    np.testing.assert_allclose(firsts, wide.iloc[-1], rtol=0.1)


def test_a_small_table_goes_on_from_near_its_end():
    growth = np.random.default_rng(0).normal(0.02, 0.01, 120)
    quarters = pd.date_range("1990-01-01", periods=120, freq="QS")
    frame = pd.DataFrame({"Date": quarters, "price": 100 * np.exp(growth.cumsum())})
    model = lab.fit(frame, steps=2, progress=False, device="cpu")
    first = model.sample(50, 1, seed=0).price.median()
    np.testing.assert_allclose(first, frame.price.iloc[-1], rtol=0.05)
