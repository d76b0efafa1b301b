"""The development, EPCFD and the two-sample test on CUDA give the CPU's answers."""

import pytest
import torch

import lab
from tests.paths.oracle import problem, relative_errors

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("scale", [0.01, 0.5, 3e3])
@pytest.mark.parametrize("backend", ["auto", "torch"])
def test_each_back_end_matches_float64_autograd(scale, backend):
    case = problem(9, 21, 6, 10, scale)
    errors = relative_errors(*case, dtype=torch.float32, backend=backend, device="cuda")
    assert errors[0] < 2e-5
    assert max(errors[1:]) < 1e-4


def test_epcfd_stays_on_the_device():
    x, y = problem(32, 10, 2, 1, 0.3)[0].float().chunk(2)
    distance = lab.EPCFD(2, seed=0, first_point=0.1)
    expected = distance(x, y)
    torch.testing.assert_close(distance.cuda()(x.cuda(), y.cuda()), expected.cuda())


@pytest.mark.parametrize("options", [{}, {"blocks": 20}, {"maps": "optimised", "steps": 2}])
def test_the_two_sample_test_matches_the_cpu(options):
    x, y = problem(200, 20, 2, 1, 1.0)[0].chunk(2)
    on_cpu, on_gpu = (
        lab.two_sample_test(x.to(device), 1.5 * y.to(device), **options)
        for device in ("cpu", "cuda")
    )
    assert on_gpu.statistic == pytest.approx(on_cpu.statistic, rel=1e-2)
    assert on_gpu.pvalue <= 0.01
