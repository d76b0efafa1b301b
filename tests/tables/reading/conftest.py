from pathlib import Path

import pandas as pd
import pytest

from lab.tables.reading import ReadOptions, read_table


@pytest.fixture(scope="session")
def inputs():
    return Path(__file__).parents[2] / "inputs"


@pytest.fixture
def bars(inputs):
    """The clean file's 80 bars, as pandas reads them."""
    return pd.read_csv(inputs / "clean.csv", index_col="Date", parse_dates=True)


@pytest.fixture
def read(tmp_path):
    """Save text or bytes to a file and read it."""

    def read(content, name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, ReadOptions(**options))

    return read


@pytest.fixture
def assert_bars(bars):
    """Check that a table's last series is exactly the clean bars."""

    def check(table):
        series = table.series[-1]
        assert list(series.times) == list(bars.index)
        columns = [table.channels.index(name) for name in bars]
        assert series.values[:, columns].tolist() == bars.to_numpy().tolist()

    return check
