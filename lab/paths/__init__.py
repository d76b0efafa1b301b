"""Divergences between samples of paths, through the unitary development."""

from lab.paths.development import develop
from lab.paths.epcfd import EPCFD

__all__ = ["EPCFD", "develop"]
