"""Divergence Lab: measure how far two samples are apart, and move one toward the other."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lab.clouds import flow, kale, kkl, mmd
    from lab.errors import DivergedError, InputError, LabError
    from lab.gans import fit, load
    from lab.paths import EPCFD, Development, PathKernel, develop, two_sample_test
    from lab.scores import evaluate

# Names load on first use, so that `lab --help` and `lab inspect` do not wait for torch.
_HOMES = {
    "develop": "lab.paths",
    "Development": "lab.paths",
    "EPCFD": "lab.paths",
    "PathKernel": "lab.paths",
    "two_sample_test": "lab.paths",
    "mmd": "lab.clouds",
    "kale": "lab.clouds",
    "kkl": "lab.clouds",
    "flow": "lab.clouds",
    "fit": "lab.gans",
    "load": "lab.gans",
    "evaluate": "lab.scores",
    "LabError": "lab.errors",
    "InputError": "lab.errors",
    "DivergedError": "lab.errors",
}
_PACKAGES = ("clouds", "datasets", "experiments", "gans", "paths", "scores", "tables")
__all__ = [
    "EPCFD",
    "Development",
    "DivergedError",
    "InputError",
    "LabError",
    "PathKernel",
    "develop",
    "evaluate",
    "fit",
    "flow",
    "kale",
    "kkl",
    "load",
    "mmd",
    "two_sample_test",
]


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"lab.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'lab' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted(__all__)
