"""A velocity field, as arrows on a grid."""

import numpy as np

from lab.clouds import Snapshot
from lab.dashboard.flows.scene import Scene, in_plane

_ACROSS = 17


def arrows(snapshot: Snapshot, scene: Scene) -> np.ndarray:
    """(k, 4): the x and y of each arrow's tail, then of its tip.

    Speeds span many powers of ten, so a length goes with the fourth root of the speed. Further
    coordinates are held at the particles' mean.
    """
    low, high = scene.corners()
    centre, side = (low + high) / 2, (high - low).max()
    offsets = np.linspace(-side / 2, side / 2, 2 * _ACROSS + 1)[1::2]
    tails = centre + np.stack(np.meshgrid(offsets, offsets), axis=-1).reshape(-1, 2)
    points = np.tile(snapshot.particles.mean(0).cpu().numpy(), (len(tails), 1))
    points[:, :2] = tails[:, : points.shape[1]]
    velocity = in_plane(snapshot.velocity(points))
    speed = np.linalg.norm(velocity, axis=1, keepdims=True)
    length = (speed / (speed.max() or 1.0)) ** 0.25
    shown = length[:, 0] > 0.1
    reach = 0.8 * side / _ACROSS * length[shown] * velocity[shown] / speed[shown]
    return np.hstack([tails[shown], tails[shown] + reach])


def strokes(arrows: np.ndarray) -> np.ndarray:
    """(6 k, 2): one line that draws every shaft and head, with NaN between arrows."""
    tail, tip = arrows[:, 0] + 1j * arrows[:, 1], arrows[:, 2] + 1j * arrows[:, 3]
    barb = 0.35 * (tail - tip)
    gap = np.full_like(tip, complex(np.nan, np.nan))
    line = np.stack([tail, tip, tip + barb * np.exp(0.5j), tip, tip + barb * np.exp(-0.5j), gap], 1)
    return np.column_stack([line.real.ravel(), line.imag.ravel()])
