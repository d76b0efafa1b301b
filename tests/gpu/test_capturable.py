"""What a CUDA graph asks of a training step, checked without a GPU.

The step runs on the meta device, whose tensors hold no values: reading one back raises. Only the
launches of the Triton kernels are left out.
"""

from functools import partial
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from lab import draws, gans
from lab.gans import objectives
from lab.gans.training import loop
from lab.tables.windows import Windows

pytest.importorskip("triton")

from lab.paths import gpu as backend

META = torch.device("meta")
CAPTURABLE = {
    recipe.objective: name
    for name, recipe in gans.RECIPES.items()
    if objectives.OBJECTIVES[recipe.objective].capturable
}


class Operations(TorchDispatchMode):
    """Lists each operation with its shapes and constants, and refuses tensors on the host."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        for tensor in tree_leaves((args, kwargs)):
            if isinstance(tensor, torch.Tensor) and not tensor.is_meta:
                raise RuntimeError(f"{operation} takes a tensor from the host")
        kwargs = kwargs or {}
        if operation.__name__.startswith("rand") and kwargs.get("generator") is None:
            raise RuntimeError(f"{operation} draws from the global generator")
        constants = args, kwargs | {"generator": None}
        self.seen.append((operation, tree_map_only(torch.Tensor, torch.Tensor.size, constants)))
        return operation(*args, **kwargs)


class NoUploads(TorchFunctionMode):
    """These copy their data to the device below the dispatcher's sight."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        lists = function is torch.Tensor.__getitem__ and any(
            isinstance(index, list | np.ndarray)
            for index in (args[1] if isinstance(args[1], tuple) else args[1:])
        )
        if lists or function in (torch.tensor, torch.as_tensor, torch.Tensor.new_tensor):
            raise RuntimeError(f"{function.__name__} copies from the host")
        return function(*args, **(kwargs or {}))


def operations_of(step):
    with NoUploads(), Operations() as operations:
        step()
    return operations.seen


@pytest.fixture
def meta_loop(monkeypatch):
    def meta_draws(device):
        source = draws.Draws(torch.device("cpu"))
        source.device = device
        return source

    def build(recipe, backend="triton"):
        recipe = gans.RECIPES[recipe].with_(batch=2, pretraining=2, critic_steps=1)
        monkeypatch.setattr(objectives.OBJECTIVES[recipe.objective], "prepare", MagicMock())
        windows = Windows(np.zeros((9, 2)), np.arange(8), 2)
        make = partial(objectives.build_objective, recipe, objectives.Shape(2, 2, True), 0)
        return loop.Loop(make(), make(), windows, 0, META, backend)

    monkeypatch.setattr(backend, "triton", MagicMock())  # admits tensors that are not on CUDA
    for kernel in ("forward", "backward"):
        monkeypatch.setattr(backend.kernels, kernel, MagicMock())
    monkeypatch.setattr(loop, "Draws", meta_draws)
    monkeypatch.setattr(objectives.Objective, "load_state_dict", MagicMock())
    # Weights keep their identity on the way to meta, as they do on the way to CUDA.
    monkeypatch.setattr(torch.__future__, "_swap_module_params_on_conversion", True)
    for dtype in (torch.float32, torch.float64):  # uploaded once, during the warm-up
        backend.kernels.rule_table(dtype, META)
    return build


@pytest.mark.parametrize("recipe", CAPTURABLE.values())
def test_every_step_of_a_phase_is_the_same_work_and_stays_on_the_device(recipe, meta_loop):
    model = meta_loop(recipe)
    state = [*model.parameters(), *model.buffers()]
    phases = {}
    for step in (0, 1, 2, 3, 4, 29_999):
        phases.setdefault(model.live.phase(step), []).append(step)
    for steps in phases.values():
        work = []
        for model._step.index in (steps[0], steps[-1]):
            work.append(operations_of(model._update))
        assert work[0] == work[1]
    now = [*model.parameters(), *model.buffers()]
    assert all(old is new for old, new in zip(state, now, strict=True))


def test_a_subclass_is_captured_only_if_it_says_so_itself():
    parent = objectives.OBJECTIVES["rgan"]
    assert parent.capturable and not type("Varied", (parent,), {}).capturable
    assert type("Checked", (parent,), {"capturable": True}).capturable
    assert {"features", "paper", "basic", "rgan", "timegan", "cotgan"} <= {
        name for name, recipe in gans.RECIPES.items() if recipe.objective in CAPTURABLE
    }


def test_the_torch_back_end_reads_back_and_so_cannot_be_captured(meta_loop):
    with pytest.raises(RuntimeError, match="meta tensors"):
        operations_of(meta_loop("basic", "torch")._update)


@pytest.mark.parametrize(
    "fault",
    [
        lambda x: bool(x.sum() > 0),
        lambda x: x.tolist(),
        lambda x: x[x > 0],
        lambda x: x[[0, 1]],
        lambda x: x[torch.arange(2)],
        lambda x: x + torch.ones(3).to(x.device),
        lambda x: x + torch.tensor(1.0, device=x.device),
        lambda x: torch.randn_like(x),
    ],
)
def test_the_check_catches_what_would_break_a_capture(fault):
    x = torch.ones(3, device=META)
    with pytest.raises(RuntimeError):
        operations_of(lambda: fault(x))
