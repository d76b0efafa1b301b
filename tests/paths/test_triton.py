"""The Triton back end without a GPU: interpreted, and compiled ahead of time."""

import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path
from unittest.mock import MagicMock

import pytest
import torch

import lab
from lab.paths import backends
from tests.paths.oracle import problem

triton = pytest.importorskip("triton")

ROOT = Path(__file__).parents[2]


def interpreted(*arguments):
    """Triton chooses its interpreter on import, so that takes a process of its own."""
    environment = os.environ | {"TRITON_INTERPRET": "1", "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(
        [sys.executable, *arguments], cwd=ROOT, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_kernels_pass_their_tests_in_the_interpreter():
    report = interpreted("-m", "pytest", "-q", "-m", "not gpu", "tests/gpu/test_kernel.py")
    assert " passed" in report
    assert "skipped" not in report


def test_the_benchmark_runs():
    report = interpreted("-m", "tests.benchmarks.gpu", "--smoke")
    for row in ("matrix_exp", "triton", "paper", "kkl"):
        assert re.search(rf"^\|.*{row}.* ms", report, re.MULTILINE)


def compiled_for(capability, monkeypatch):
    """Every kernel that the back end launches, compiled from its real arguments and options."""
    from triton.backends.compiler import GPUTarget

    from lab.paths import gpu as backend

    driver, kernels = MagicMock(), {}
    driver.get_current_device.return_value = f"sm_{capability}"
    driver.get_current_target.return_value = GPUTarget("cuda", capability, 32)
    monkeypatch.setattr(triton.runtime.driver, "_active", driver)
    monkeypatch.setattr(backend, "triton", MagicMock())  # admits tensors that are not on CUDA
    run = triton.JITFunction.run

    def compile_only(kernel, *arguments, **options):
        binary = run(kernel, *arguments, **options | {"warmup": True})
        kernels[binary.hash] = binary

    monkeypatch.setattr(type(backend.kernels.forward), "run", compile_only)
    for dtype in (torch.float32, torch.float64):
        for size in (1, 16):  # the sizes for which Triton would otherwise compile anew
            paths, maps = problem(size, size + 1, size, size, 1.0, n_maps=size)
            u, saved = backend.forward(paths.to(dtype), maps.to(dtype.to_complex()), True)
            backend.backward(saved, u, size == 1, True)
    return list(kernels.values())


@pytest.mark.parametrize("capability", [80, 90])
def test_compiles_without_tf32_and_spills_two_matrices_at_most(
    capability, monkeypatch, tmp_path, capsys
):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    with monkeypatch.context() as first_process:
        kernels = compiled_for(capability, first_process)
    assert len(kernels) == 6  # forward and backward, in float32, its float64 redo, and float64
    assert capsys.readouterr().err.count("Compiling the GPU's") == 6
    for kernel in kernels:
        assert f".target sm_{capability}" in kernel.asm["ptx"]
        assert not re.search(r"mma\S*tf32", kernel.asm["ptx"])
        binary = tmp_path / "kernel.cubin"
        binary.write_bytes(kernel.asm["cubin"])
        command = [triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", binary]
        usage = re.search(r"REG:\d+ STACK:(\d+)", subprocess.check_output(command, text=True))
        print(f"sm_{capability}", kernel.name, *list(kernel.src.signature.values())[:2], usage[0])
        itemsize = 4 if kernel.src.signature["rules"] == "*fp32" else 8
        assert int(usage[1]) <= 2 * 16 * itemsize  # each thread holds 16 numbers of a matrix

    from lab.paths.gpu.kernels import backward, forward

    for kernel in forward, backward:  # as in a new process, which finds them on disk
        kernel.device_caches.clear()
    assert len(compiled_for(capability, monkeypatch)) == 6
    assert not capsys.readouterr().err


def test_paths_on_the_cpu_are_refused():
    with pytest.raises(lab.InputError, match="'triton' runs on CUDA, but `paths` is on cpu"):
        lab.develop(*problem(2, 3, 2, 3, 1.0), backend="triton")


@pytest.mark.parametrize(
    ("missing", "reason"),
    [
        (None, None),
        ("compiler", r"a C compiler.*apt install gcc"),
        ("headers", r"a C compiler.*apt install gcc"),
        ("release", r"triton 3\.6"),
        ("package", r"a working triton"),
        ("cache", r"TRITON_CACHE_DIR"),
        ("driver", r"libcuda\.so\.1.*TRITON_LIBCUDA_PATH"),
        ("ldconfig", r"libcuda\.so\.1.*TRITON_LIBCUDA_PATH"),
        ("card", r"compute capability 8\.0"),
    ],
)
def test_cuda_gets_the_kernels_unless_something_is_missing(missing, reason, monkeypatch, tmp_path):
    from triton.backends.nvidia import driver

    listing = FileNotFoundError() if missing == "ldconfig" else [b""] * 3
    monkeypatch.setattr(subprocess, "check_output", MagicMock(side_effect=listing))
    monkeypatch.setattr(driver, "libcuda_dirs", driver.libcuda_dirs.__wrapped__)
    monkeypatch.delenv("TRITON_LIBCUDA_PATH", raising=False)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    if missing != "driver":
        (tmp_path / "libcuda.so.1").touch()
    (tmp_path / "Python.h").touch()
    headers = tmp_path / "none" if missing == "headers" else tmp_path
    monkeypatch.setitem(sysconfig.get_config_vars(), "INCLUDEPY", str(headers))
    monkeypatch.setenv("CC", "no-such-compiler" if missing == "compiler" else sys.executable)
    monkeypatch.setattr(triton, "__version__", "3.5.1" if missing == "release" else "3.10.0")
    cache = tmp_path / ("Python.h" if missing == "cache" else "new") / "kernels"
    monkeypatch.setenv("TRITON_CACHE_DIR", str(cache))
    monkeypatch.setitem(sys.modules, "triton", None if missing == "package" else triton)
    card = (7, 5) if missing == "card" else (8, 6)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: card)
    monkeypatch.setattr(backends, "triton_obstacle", backends.triton_obstacle.__wrapped__)
    cuda = torch.device("cuda:0")
    assert backends.resolve_backend("auto", cuda) == ("torch" if missing else "triton")
    if missing:
        with pytest.raises(lab.LabError, match=reason):
            backends.resolve_backend("triton", cuda)


def test_without_triton_the_error_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr(backends, "triton_obstacle", backends.triton_obstacle.__wrapped__)
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.raises(lab.LabError, match="pip install triton"):
        lab.develop(*problem(2, 3, 2, 3, 1.0), backend="triton")
