import pandas as pd
import pytest

import lab
from lab.datasets import ornstein_uhlenbeck, stock_sample_path


@pytest.fixture(scope="session")
def walks():
    return ornstein_uhlenbeck(64, seed=0)[:, :8]


@pytest.fixture(scope="session")
def bars():
    prices = pd.read_csv(stock_sample_path(), parse_dates=["Date"])
    return prices[prices.Ticker.isin(["IBM", "MSFT"])].groupby("Ticker").tail(600)


@pytest.fixture(scope="session")
def bar_model(bars):
    return lab.fit(bars, recipe="features", steps=300, batch=64, progress=False, device="cpu")
