"""Clouds of points: the kernel divergences MMD, KALE and KKL, and the flows that descend them."""

from lab.clouds.cloud import Cloud, default_bandwidth
from lab.clouds.distances import w2
from lab.clouds.divergences import ALPHA, DIVERGENCES, LAM
from lab.clouds.divergences.base import Comparison, Divergence
from lab.clouds.flows import flow, flow_steps
from lab.clouds.flows.result import FlowDivergedError, FlowResult, Snapshot
from lab.clouds.kernels import Kernel
from lab.clouds.losses import kale, kkl, mmd
from lab.clouds.shapes import PICTURE_SUFFIXES, SHAPES, picture_points, shape

__all__ = [
    "ALPHA",
    "DIVERGENCES",
    "LAM",
    "PICTURE_SUFFIXES",
    "SHAPES",
    "Cloud",
    "Comparison",
    "Divergence",
    "FlowDivergedError",
    "FlowResult",
    "Kernel",
    "Snapshot",
    "default_bandwidth",
    "flow",
    "flow_steps",
    "kale",
    "kkl",
    "mmd",
    "picture_points",
    "shape",
    "w2",
]
