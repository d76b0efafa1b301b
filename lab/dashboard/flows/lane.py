"""One divergence's part in the race."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lab.clouds import Snapshot, flow_steps
from lab.errors import DivergedError


@dataclass(frozen=True)
class Position:
    """Where a lane stood. It holds none of the divergence's features, so it is cheap to keep."""

    particles: np.ndarray
    value: float
    bandwidth: float | None
    status: str
    message: str
    w2: float | None = None

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Position":
        particles = snapshot.particles.cpu().numpy()
        return cls(particles, snapshot.value, snapshot.bandwidth, snapshot.status, snapshot.message)


class Lane:
    """A flow from `particles` onto `target`. If it diverges, it stops and the others go on."""

    def __init__(
        self, name: str, particles: np.ndarray, target: np.ndarray, options: dict[str, Any]
    ) -> None:
        self.options = options
        self._flow = flow_steps(particles, target, name, **options)
        self.snapshot = next(self._flow)
        self.position = Position.of(self.snapshot)

    @property
    def moving(self) -> bool:
        return self.position.status == "running"

    def advance(self) -> None:
        if not self.moving:
            return
        try:
            self.snapshot = next(self._flow)
            self.position = Position.of(self.snapshot)
        except DivergedError as error:
            self.position = replace(self.position, status="diverged", message=str(error))
