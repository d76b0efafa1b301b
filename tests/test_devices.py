import warnings

import numpy as np
import pytest
import torch

import lab
from lab.devices import available_devices, device_name, float64_device, resolve_device
from tests.stand_in_gpu import StandInGPU


@pytest.fixture
def machine(monkeypatch):
    def equip(cuda=0, mps=False, driver=True):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda > 0 and driver)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: cuda)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)

    return equip


@pytest.mark.parametrize(
    ("hardware", "asked", "given"),
    [
        ({}, "auto", "cpu"),
        ({"cuda": 1, "driver": False}, "auto", "cpu"),
        ({"mps": True}, "auto", "cpu"),
        ({"mps": True}, torch.device("mps", 0), "mps"),
        ({"cuda": 2}, "auto", "cuda:0"),
        ({"cuda": 2}, "cuda", "cuda:0"),
        ({"cuda": 2}, torch.device("cuda", 1), "cuda:1"),
        ({"cuda": 2}, "cpu", "cpu"),
    ],
)
def test_a_device_that_is_present_is_given(machine, hardware, asked, given):
    machine(**hardware)
    assert resolve_device(asked) == torch.device(given)
    assert given in available_devices()


@pytest.mark.parametrize("asked", ["cuda:1", "mps", "gpu", ""])
def test_an_absent_device_is_named_beside_those_present(machine, asked):
    machine(cuda=1)
    with pytest.raises(lab.InputError, match=f"'{asked}' is not available.*cuda:0, cpu"):
        resolve_device(asked)


def test_small_work_stays_on_the_cpu_unless_a_device_is_named(machine):
    machine(cuda=1)
    assert resolve_device("auto", small=True) == torch.device("cpu")
    assert resolve_device("cuda", small=True) == torch.device("cuda:0")


def test_the_stand_in_gpu_refuses_what_a_real_one_does(monkeypatch):
    with StandInGPU(monkeypatch):
        here = torch.ones(2)
        there = here.to("cuda")
        assert (here.device.type, (2 * there)[:1].device.type) == ("cpu", "cuda")
        assert (there.cpu() + here).numpy().tolist() == [2, 2]
        for slip in (
            there.numpy,
            lambda: there + here,
            lambda: there.normal_(generator=torch.Generator()),
        ):
            with pytest.raises((TypeError, RuntimeError), match=r"cuda:0|another device"):
                slip()


PATHS = np.random.default_rng(0).standard_normal((12, 6, 2))


@pytest.mark.parametrize(
    "call",
    [
        lambda device: lab.fit(PATHS, device=device),
        lambda device: lab.two_sample_test(PATHS, PATHS, device=device),
        lambda device: lab.flow(PATHS[0], PATHS[1], device=device),
    ],
)
def test_no_entry_point_falls_back_to_the_cpu(machine, call):
    machine()
    with pytest.raises(lab.InputError, match="'cuda' is not available"):
        call("cuda")


def test_float64_work_leaves_an_apple_gpu_and_says_so():
    with pytest.warns(UserWarning, match="KKL needs float64.*CPU"):
        assert float64_device(torch.device("mps"), "KKL") == torch.device("cpu")
    with warnings.catch_warnings(action="error"):
        assert float64_device(torch.device("cuda:1"), "KKL") == torch.device("cuda:1")


def test_every_device_has_a_name():
    assert all(device_name(resolve_device(device)) for device in available_devices())
