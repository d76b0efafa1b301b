"""Divergences between samples of paths, through the unitary development."""

from lab.paths.characteristic import CharacteristicCurves, characteristic_curves
from lab.paths.development import Development, develop
from lab.paths.epcfd import EPCFD
from lab.paths.kernel import PathKernel
from lab.paths.selection import Selection, select
from lab.paths.two_sample import two_sample_test

__all__ = [
    "EPCFD",
    "CharacteristicCurves",
    "Development",
    "PathKernel",
    "Selection",
    "characteristic_curves",
    "develop",
    "select",
    "two_sample_test",
]
