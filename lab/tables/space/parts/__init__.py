"""The parts of a table: one class for each kind of channel.

A part turns its channels into coordinates, and restores them from coordinates and an origin. The
origin is the one number that a path needs besides: the price it moves from, or its usual volume.
If a path is `pinned`, the origin of a wandering channel is its value in the first row. Otherwise
it is the value in the row before.
"""

from typing import Annotated

from pydantic import Field

from lab.tables.space.parts.angle import Angle
from lab.tables.space.parts.bars import Bars
from lab.tables.space.parts.computed import Change, Dated, Total
from lab.tables.space.parts.fixed import Fixed
from lab.tables.space.parts.gap import Gap
from lab.tables.space.parts.multiple import Multiple
from lab.tables.space.parts.running_total import RunningTotal
from lab.tables.space.parts.track import Track
from lab.tables.space.parts.volume import Volume

Part = Annotated[
    Fixed | Track | Gap | RunningTotal | Angle | Volume | Multiple | Total | Change | Dated | Bars,
    Field(discriminator="kind"),
]
