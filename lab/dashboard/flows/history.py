"""The past of a race, for scrubbing and for the curves, in bounded memory."""

from bisect import bisect_right
from dataclasses import dataclass

from lab.dashboard.flows.lane import Position
from lab.dashboard.flows.scene import Scene, Settings

MOST_MOMENTS = 1_000
MOST_BYTES = 64_000_000


@dataclass(frozen=True)
class Moment:
    step: int
    settings: Settings
    scene: Scene
    positions: dict[str, Position]

    @property
    def nbytes(self) -> int:
        return sum(position.particles.nbytes for position in self.positions.values())


class History:
    """The first moment, the latest, and every `stride`-th between. `stride` doubles when full."""

    def __init__(self) -> None:
        self.moments: list[Moment] = []
        self.stride = 1

    def record(self, moment: Moment) -> None:
        """Make `moment` the latest. It replaces any at or after its step."""
        kept = self.moments
        while kept and (kept[-1].step >= moment.step or kept[-1].step % self.stride):
            kept.pop()
        while len(kept) >= max(2, min(MOST_MOMENTS, MOST_BYTES // moment.nbytes)):
            self.stride *= 2
            kept = [earlier for earlier in kept if earlier.step % self.stride == 0]
        self.moments = [*kept, moment]

    def index(self, step: int) -> int:
        """Where the last moment up to `step` is."""
        return bisect_right(self.moments, step, key=lambda moment: moment.step) - 1
