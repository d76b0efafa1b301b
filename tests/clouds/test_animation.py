import numpy as np
import pytest
import torch

import lab


@pytest.mark.parametrize("d", [1, 2, 4])
def test_frames_run_from_the_source_to_the_result(d):
    source, target = torch.randn(2, 10, d, generator=torch.Generator().manual_seed(0))
    result = lab.flow(source + 2, target, "mmd", steps=12)
    first, *middle, last = result.animate(frames=5).frames
    assert (first.name, len(middle), last.name) == ("0", 3, "12")
    np.testing.assert_allclose(first.data[0].x, source[:, 0] + 2)
    np.testing.assert_allclose(last.data[0].x, result.particles[:, 0])
