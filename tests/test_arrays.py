import numpy as np
import pytest
import torch

from lab.arrays import as_tensor

GRID = np.arange(6.0).reshape(2, 3)


@pytest.mark.parametrize(
    "array",
    [
        GRID[::-1],
        GRID[:1][::-1],
        GRID.T,
        np.broadcast_to(GRID[0], (2, 3)),
        GRID.astype(int).tolist(),
    ],
)
def test_any_layout_of_numbers_is_accepted(array):
    torch.testing.assert_close(
        as_tensor(array, "x", ("n", "d")), torch.tensor(np.array(array, float))
    )


@pytest.mark.parametrize("array", [[[1, 2], [3]], [["a"]], None])
def test_what_is_not_an_array_of_numbers_is_named(array):
    with pytest.raises(ValueError, match="`x` must be a rectangular array"):
        as_tensor(array, "x", ("n", "d"))
