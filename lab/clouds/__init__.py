"""Clouds of points: the kernel divergences MMD, KALE and KKL, and the flows that descend them."""

from lab.clouds.cloud import Cloud, default_bandwidth
from lab.clouds.distances import estimated_w2, w2
from lab.clouds.divergences import ALPHA, DIVERGENCES, LAM
from lab.clouds.divergences.base import Comparison, Divergence
from lab.clouds.flows import flow, flow_steps
from lab.clouds.flows.geometry import column_scale
from lab.clouds.flows.result import FlowDivergedError, FlowResult, Snapshot
from lab.clouds.kernels import Kernel
from lab.clouds.losses import kale, kkl, mmd
from lab.clouds.shapes import (
    PATH_SHAPES,
    PICTURE_SUFFIXES,
    SHAPES,
    path_shape,
    picture_points,
    shape,
)

__all__ = [
    "ALPHA",
    "DIVERGENCES",
    "LAM",
    "PATH_SHAPES",
    "PICTURE_SUFFIXES",
    "SHAPES",
    "Cloud",
    "Comparison",
    "Divergence",
    "FlowDivergedError",
    "FlowResult",
    "Kernel",
    "Snapshot",
    "column_scale",
    "default_bandwidth",
    "estimated_w2",
    "flow",
    "flow_steps",
    "kale",
    "kkl",
    "mmd",
    "path_shape",
    "picture_points",
    "shape",
    "w2",
]
