"""A pretended CUDA device on the CPU, as strict as a real one about where tensors are."""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CARD = torch.device("cuda:0")
Tensor = torch.Tensor
MAY_MIX = (Tensor.__getitem__, Tensor.__setitem__, Tensor.copy_)
MOVE_MODULES = (torch._has_compatible_shallow_copy_type, Tensor.data.__set__)


def on_card(thing):
    """The mark is on the storage, so views share it."""
    return isinstance(thing, Tensor) and hasattr(thing.untyped_storage(), "on_card")


def names_card(thing):
    return isinstance(thing, str | torch.device) and str(thing).startswith("cuda")


class StandInGPU(TorchFunctionMode):
    """Within this, in one thread, tensors can be sent to "cuda". `operations` counts work there."""

    def __init__(self, monkeypatch):
        super().__init__()
        self.operations, generator = 0, torch.Generator

        class Generator(generator):
            def __new__(cls, device="cpu"):
                made = super().__new__(cls)
                made.on_card = names_card(device)
                return made

            def __init__(self, device="cpu"):
                pass

        monkeypatch.setattr(torch, "Generator", Generator)
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Stand-in")
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (7, 0))  # so no Triton

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function in MOVE_MODULES:
            return function(*args)
        kwargs = kwargs or {}
        tensors = [one for one in tree_leaves((args, kwargs)) if isinstance(one, Tensor)]
        there = any(map(on_card, tensors))
        if there and function in (Tensor.numpy, Tensor.__array__):
            raise TypeError("can't convert cuda:0 device type tensor to numpy")
        answers = {Tensor.device.__get__: CARD, Tensor.is_cpu.__get__: False}
        if there and function in answers:
            return answers[function]

        places = [*(args[1:] if function is Tensor.to else ()), kwargs.get("device")]
        places = [one for one in places if isinstance(one, Tensor | str | torch.device)]
        moves = bool(places) or function is Tensor.cpu
        if moves:
            there = any(on_card(one) or names_card(one) for one in places)
            args = ["cpu" if names_card(one) else one for one in args]
            kwargs = {key: "cpu" if names_card(one) else one for key, one in kwargs.items()}
        elif there and not (function in MAY_MIX and on_card(args[0])):
            left_behind = [one for one in tensors if one.ndim and not on_card(one)]
            if left_behind:
                raise RuntimeError(f"{function.__name__} found tensors on cuda:0 and on cpu")
        if (source := kwargs.get("generator")) and source.on_card != there:
            raise RuntimeError(f"{function.__name__} was given another device's generator")

        result = function(*args, **kwargs)
        if moves and isinstance(result, Tensor) and on_card(result) != there:
            result = result.clone()
        for one in tree_leaves(tuple(result) if isinstance(result, tuple) else result):
            if there and isinstance(one, Tensor):
                one.untyped_storage().on_card = True
        self.operations += there
        return result
