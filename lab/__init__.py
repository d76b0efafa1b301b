"""Divergence Lab: measure how far two samples are apart, and move one toward the other."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lab.clouds import flow, kale, kkl, mmd
    from lab.errors import DivergedError, InputError, LabError
    from lab.gans import fit, load
    from lab.paths import EPCFD, Development, PathKernel, develop, select, two_sample_test
    from lab.scores import evaluate
    from lab.scores.backtest import backtest

# Names load on first use, so that `lab --help` and `lab inspect` do not wait for torch.
_MODULES = {
    "clouds": ("flow", "kale", "kkl", "mmd"),
    "datasets": (),
    "errors": ("DivergedError", "InputError", "LabError"),
    "experiments": (),
    "gans": ("fit", "load"),
    "paths": ("EPCFD", "Development", "PathKernel", "develop", "select", "two_sample_test"),
    "scores": ("evaluate",),
    "scores.backtest": ("backtest",),
    "tables": (),
}
__all__ = [
    "EPCFD",
    "Development",
    "DivergedError",
    "InputError",
    "LabError",
    "PathKernel",
    "backtest",
    "develop",
    "evaluate",
    "fit",
    "flow",
    "kale",
    "kkl",
    "load",
    "mmd",
    "select",
    "two_sample_test",
]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"lab.{name}")
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"lab.{module}"), name)
    raise AttributeError(f"module 'lab' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
