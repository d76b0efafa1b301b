"""Time zones: rows are ordered and aligned by the instant, and follow the day by local time."""

from datetime import timedelta, timezone, tzinfo
from typing import Annotated, Self
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field, NaiveDatetime, model_validator

_SHORTEST_SEASON = pd.Timedelta(days=7)  # no place changes its clocks twice within this
_CLOCK_CHANGE = pd.Timedelta(hours=1)


class Zone(BaseModel, frozen=True):
    """A table's zone: a `name` such as Europe/Berlin, or only the `offsets` that its stamps bore.

    Each offset is in seconds east of UTC, and holds `since` an instant; the last holds for ever.
    A table keeps its `times` without a zone, on the scale on which they are evenly spaced. That
    is local time, as for daily bars, unless they are `steady`: rows that run through a clock
    change, as hourly ones do, are all kept at the last offset. `instants` are in UTC.
    """

    name: ZoneInfo | None = None
    offsets: tuple[Annotated[int, Field(gt=-86_400, lt=86_400)], ...] = Field(min_length=1)
    since: tuple[NaiveDatetime, ...]
    steady: bool = False

    @model_validator(mode="after")
    def _is_in_order(self) -> Self:
        if len(self.since) != len(self.offsets) or list(self.since[1:]) != sorted(self.since[1:]):
            raise ValueError("each offset needs the instant at which it began, in order")
        return self

    @classmethod
    def fit(
        cls, local: pd.Index, instants: pd.Index, series: np.ndarray, name: str | None = None
    ) -> Self:
        """The zone of all the rows or, if they are of several places, that of the longest series.

        The instants in `since` are rounded, so that none is the time of some series' row.
        """
        offsets = (local - instants).total_seconds().to_numpy(int)
        order = instants.argsort(kind="stable")
        for rows in order, order[series[order] == np.bincount(series).argmax()], order[-1:]:
            changes = np.flatnonzero(np.diff(offsets[rows])) + 1
            before, after = instants[rows[changes - 1]], instants[rows[changes]]
            if (before < after).all() and (after[1:] - after[:-1] > _SHORTEST_SEASON).all():
                break
        middles = (after - (after - before) / 2).ceil("h")
        since = instants[rows[:1]].ceil("7D").append(middles.where(middles < after, after))
        own = offsets[rows[[0, *changes]]].tolist()
        zone = cls.model_validate({"name": name, "offsets": own, "since": list(since)})
        return zone.onward() if name else zone

    @property
    def tz(self) -> ZoneInfo | timezone:
        return self.name or timezone(timedelta(seconds=self.offsets[-1]))

    def instants(self, times: pd.Index) -> pd.Index:
        shifts = pd.to_timedelta(self.offsets, "s")
        if self.steady:
            return times - shifts[-1]
        if self.name:
            return times.tz_localize(self.name, True, "shift_forward").tz_convert(None)
        return (
            times - shifts[(pd.DatetimeIndex(self.since) + shifts)[1:].searchsorted(times, "right")]
        )

    def local_at(self, instants: pd.Index) -> pd.Index:
        if self.name:
            return instants.tz_localize("UTC").tz_convert(self.name).tz_localize(None)
        season = pd.DatetimeIndex(self.since)[1:].searchsorted(instants, "right")
        return instants + pd.to_timedelta(self.offsets, "s")[season]

    def times_at(self, instants: pd.Index) -> pd.Index:
        last = timedelta(seconds=self.offsets[-1])
        return instants + last if self.steady else self.local_at(instants)

    def local(self, times: pd.Index) -> pd.Index:
        return self.local_at(self.instants(times)) if self.steady else times

    def stamps(self, times: pd.Index, tz: tzinfo | None = None) -> pd.Index:
        """`times` as pandas holds them, in `tz` or in this zone. Dates stay at their midnights."""
        if not self.steady and times.is_normalized:
            return times.tz_localize(tz or self.tz, True, "shift_forward")
        return self.instants(times).tz_localize("UTC").tz_convert(tz or self.tz)

    def until(self, instant: pd.Timestamp) -> Self:
        """The zone without the offsets that came after `instant`."""
        count = 1 + sum(change <= instant for change in self.since[1:])
        return self.model_copy(
            update={"offsets": self.offsets[:count], "since": self.since[:count]}
        )

    def onward(self) -> Self:
        """The zone of samples: the named one, or else the last offset at all times."""
        return self.model_copy(update={"offsets": self.offsets[-1:], "since": self.since[-1:]})

    def for_rows(self, instants: pd.Index, *, steady: bool) -> Self:
        """The zone, made `steady` if asked or if local time could not tell these rows apart."""
        local = self.model_copy(update={"steady": False})
        steady = steady or not (local.instants(local.local_at(instants)) == instants).all()
        return self.model_copy(update={"steady": bool(steady)})

    def adopt(
        self, times: pd.Index, own: "Zone | None", end: pd.Timestamp
    ) -> tuple["Zone", pd.Index]:
        """The zone and the times that other rows, such as a history's, have in this place.

        They come as `times` in their `own` zone. This zone's offsets were seen until `end`.
        """
        if own is None:
            return self._adopt_local(times)
        instants, local = own.instants(times), own.local(times)
        zone = self if self.name else self.until(instants.max())
        is_dates = not self.steady and local.is_normalized
        if not self.name and (is_dates or self._is_same_place(own, instants, end)):
            zone = own.until(instants.max())
        if is_dates:
            return zone.model_copy(update={"steady": False}), local
        zone = zone.for_rows(instants, steady=self.steady)
        return zone, zone.times_at(instants)

    def _is_same_place(self, own: "Zone", instants: pd.Index, end: pd.Timestamp) -> bool:
        """Whether other offsets differ from these only by clock changes that were not seen."""
        apart = abs(own.local_at(instants) - self.local_at(instants))
        is_seen = (instants >= self.since[0]) & (instants <= end)
        is_utc = str(own.tz) == "UTC" and not any(own.offsets) and (own.name or all(self.offsets))
        return not is_utc and bool((apart <= np.where(is_seen, 0, 1) * _CLOCK_CHANGE).all())

    def _adopt_local(self, local: pd.Index) -> tuple["Zone", pd.Index]:
        """Times without a zone are taken for local ones."""
        if not self.name:
            return self.until(local.max()).onward(), local
        if not self.steady:
            return self, local
        stamps = local.tz_localize(self.name, True, "NaT")
        # Times that run through the hour which local clocks skip are all at one offset.
        return self, local if stamps.hasnans else self.times_at(stamps.tz_convert(None))


def local_times(stamps: pd.Index) -> np.ndarray:
    """What the local clock shows at each stamp. Anything without a zone stays as it is."""
    return (stamps.tz_localize(None) if isinstance(stamps, pd.DatetimeIndex) else stamps).to_numpy()
