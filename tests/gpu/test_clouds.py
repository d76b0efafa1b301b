"""The divergences and flows on CUDA give the CPU's answers, and leave their tensors there."""

import pytest
import torch

import lab
from lab.clouds import flow_steps, path_shape, shape

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize(
    ("name", "options"), [("mmd", {}), ("kale", {}), ("kkl", {}), ("kkl", {"features": 128})]
)
@pytest.mark.parametrize("d", [2, 6])
def test_values_and_gradients_match_the_cpu(name, options, d):
    points = torch.randn(700, d, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    answers = []
    for device in ("cpu", "cuda"):
        x, y = (part.to(device).clone().requires_grad_() for part in points.split([300, 400]))
        value = getattr(lab, name)(x + 0.3, y, **options)
        answers.append([value, *torch.autograd.grad(value, (x, y))])
    for on_cpu, on_gpu in zip(*answers, strict=True):
        assert on_gpu.is_cuda
        torch.testing.assert_close(on_gpu.cpu(), on_cpu, atol=1e-7, rtol=1e-7)


@pytest.mark.parametrize("name", ["mmd", "kale", "kkl"])
@pytest.mark.parametrize("options", [{}, {"noise": 0.02}])
def test_flows_stay_on_the_device(name, options):
    clouds = shape("blob", 90), shape("rings", 90)
    snapshots = list(flow_steps(*clouds, name, 20, 0.4, device="cuda", **options))
    assert all(snapshot.particles.is_cuda for snapshot in snapshots)
    assert snapshots[-1].velocity(snapshots[0].particles).is_cuda
    assert snapshots[-1].value < snapshots[0].value


@pytest.mark.parametrize("name", ["mmd", "kale", "kkl"])
def test_losses_and_flows_of_paths_match_the_cpu(name):
    x, y = (torch.tensor(path_shape(law, 16, 8)) for law in ("brownian", "circles"))
    gradient = torch.func.grad(lambda x, y: getattr(lab, name)(x, y, reference=2 * y))
    torch.testing.assert_close(
        gradient(x.cuda(), y.cuda()).cpu(), gradient(x, y), atol=1e-6, rtol=1e-6
    )
    on_cpu, on_gpu = (lab.flow(x.to(d), y.to(d), name, 3, 4.0).particles for d in ("cpu", "cuda"))
    assert on_gpu.is_cuda
    torch.testing.assert_close(on_gpu.cpu(), on_cpu, atol=1e-4, rtol=1e-4)
