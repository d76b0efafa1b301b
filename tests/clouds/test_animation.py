import numpy as np
import pytest
import torch

import lab
from lab.clouds import path_shape


@pytest.mark.parametrize("d", [1, 2, 4])
def test_frames_run_from_the_source_to_the_result(d):
    source, target = torch.randn(2, 10, d, generator=torch.Generator().manual_seed(0))
    result = lab.flow(source + 2, target, "mmd", steps=12)
    first, *middle, last = result.animate(frames=5).frames
    assert (first.name, len(middle), last.name) == ("0", 3, "12")
    np.testing.assert_allclose(first.data[0].x, source[:, 0] + 2)
    np.testing.assert_allclose(last.data[0].x, result.particles[:, 0])


@pytest.mark.parametrize("d", [1, 2, 3])
def test_paths_are_drawn_as_separate_curves(d):
    source, target = (path_shape(name, 3, 4, d) for name in ("brownian", "waves"))
    result = lab.flow(source, target, "mmd", steps=2)
    drawn = result.animate().frames[-1].data[0].y.reshape(3, 5)
    assert np.isnan(drawn[:, -1]).all()
    np.testing.assert_allclose(drawn[:, :-1], result.particles[..., int(d == 2)], atol=1e-6)
