import numpy as np
import pytest
import scipy
import torch

from lab import EPCFD, InputError, PathKernel
from lab.paths import characteristic_curves


def walks(count, seed):
    return np.random.default_rng(seed).normal(size=(count, 5, 2)).cumsum(1)


def test_order_one_gives_the_gaussian_characteristic_function_along_the_telling_map():
    distance = EPCFD(2, n_maps=2, order=1, scale=1)
    with torch.no_grad():  # each map reads one channel, and neither reads time
        distance.weight.zero_()[[0, 1], [1, 2], 0, 0, 1] = 0.5
    curves = characteristic_curves(distance, walks(4000, 0), walks(4000, 1) * [1, 2])
    variance = 5 * (0.5 * curves.scales) ** 2
    assert curves.map_index == 1
    assert curves.real == pytest.approx(np.exp(-variance / 2), abs=0.05)
    assert curves.generated == pytest.approx(np.exp(-4 * variance / 2), abs=0.05)
    assert curves.gap == pytest.approx(4 ** (-1 / 3) - 4 ** (-4 / 3), abs=0.05)


def test_the_curves_are_an_entry_of_the_mean_product_of_exponentials():
    distance, real, fake = EPCFD(2, 3, 3, scale=4, seed=0), walks(8, 0), 2 * walks(6, 1)
    curves = characteristic_curves(distance, real, fake, [0, 0.7])
    matrices, v = distance.maps[curves.map_index].detach().numpy(), curves.direction

    def entry(path):
        steps = np.c_[np.full(5, 0.2), np.diff(path / 4, axis=0, prepend=0)]
        factors = scipy.linalg.expm(0.7 * np.tensordot(steps, matrices, 1))
        return (v.conj() @ np.linalg.multi_dot(factors) @ v).real

    for curve, paths in ((curves.real, real), (curves.generated, fake)):
        assert curve == pytest.approx([1, np.mean([entry(p) for p in paths[1::2]])], abs=1e-5)


def test_choosing_the_map_does_not_part_samples_of_one_law():
    kernel = PathKernel(2, 8, 3, step_sizes=True)
    draws = [characteristic_curves(kernel, walks(64, s), walks(64, s + 99), [1]) for s in range(60)]
    scores = np.array([(c.real - c.generated) / c.error for c in draws])
    assert 0.75 < np.sqrt(np.square(scores).mean()) < 1.25


def test_too_few_paths_are_refused():
    with pytest.raises(InputError, match="at least four paths"):
        characteristic_curves(EPCFD(2), walks(3, 0), walks(9, 1))
