"""Divergences between samples of paths, through the unitary development."""

from lab.paths.development import develop
from lab.paths.epcfd import EPCFD
from lab.paths.two_sample import two_sample_test

__all__ = ["EPCFD", "develop", "two_sample_test"]
