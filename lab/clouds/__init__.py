"""Clouds of points: the kernel divergences MMD, KALE and KKL, and the flows that descend them."""

from lab.clouds.bandwidth import default_bandwidth
from lab.clouds.divergences.choice import ALPHA, DIVERGENCES, LAM
from lab.clouds.flows.api import flow, flow_steps
from lab.clouds.flows.result import FlowDivergedError, FlowResult
from lab.clouds.flows.settings import OPTIMIZERS
from lab.clouds.flows.snapshot import Snapshot
from lab.clouds.kernel import Kernel
from lab.clouds.kernels import KERNELS
from lab.clouds.losses import kale, kkl, mmd
from lab.clouds.pictures import MAX_PIXELS, PICTURE_SUFFIXES, picture_points
from lab.clouds.shapes import SHAPES, shape
from lab.clouds.transport import w2

__all__ = [
    "ALPHA",
    "DIVERGENCES",
    "KERNELS",
    "LAM",
    "MAX_PIXELS",
    "OPTIMIZERS",
    "PICTURE_SUFFIXES",
    "SHAPES",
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
