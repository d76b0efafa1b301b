import numpy as np
import pandas as pd
import pytest

from lab.errors import InputError
from lab.tables.points import read_points

CLOUD = np.random.default_rng(0).normal(size=(12, 2))
FRAME = pd.DataFrame(CLOUD, columns=["t", "y"])
WRITERS = {
    "plain.csv": lambda path: FRAME.to_csv(path, index=False),
    "indexed.csv": FRAME.to_csv,
    "filtered.csv": FRAME.set_axis(range(36, 0, -3)).to_csv,
    "unnamed.csv": pd.DataFrame(CLOUD).to_csv,
    "numbered.csv": lambda path: pd.DataFrame(CLOUD).to_csv(path, index=False),
    "headerless-indexed.csv": lambda path: FRAME.to_csv(path, header=False),
    "european.csv": lambda path: FRAME.to_csv(path, sep=";", decimal=",", header=False),
    "labelled.csv": FRAME.assign(kind="ring").to_csv,
    "savetxt.txt": lambda path: np.savetxt(path, CLOUD),
    "cloud.npy": lambda path: np.save(path, CLOUD),
    "cloud.parquet": FRAME.to_parquet,
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_form_gives_the_same_points_in_order(tmp_path, name):
    WRITERS[name](tmp_path / name)
    points = read_points(tmp_path / name)
    assert points.values.tolist() == CLOUD.tolist()
    assert len(points.columns) == 2


@pytest.mark.parametrize(
    ("text", "values"),
    [("0,1\n1,0\n1,1\n", [[0, 1], [1, 0], [1, 1]]), ("1,2\n", [[1, 2]]), ("3\n4\n", [[3], [4]])],
)
def test_whole_numbers_without_a_header(tmp_path, text, values):
    (tmp_path / "points.csv").write_text(text)
    assert read_points(tmp_path / "points.csv").values.tolist() == values


def test_a_missing_coordinate_is_named(tmp_path):
    (tmp_path / "points.csv").write_text("x,y\n1,2\n3,\n")
    with pytest.raises(InputError, match="line 3: column 'y' has no value"):
        read_points(tmp_path / "points.csv")


def test_paths_are_not_points(tmp_path):
    np.save(tmp_path / "paths.npy", np.ones((2, 3, 2)))
    with pytest.raises(InputError, match=r"shape \(n, d\)"):
        read_points(tmp_path / "paths.npy")
