"""The download cache, and the two UCI data sets in it: Beijing air quality and EEG eye state.

A file is fetched once, and enters the cache only after it has been read successfully.
"""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import Generic, TypeVar
from urllib.request import urlopen
from zipfile import ZipFile

import pandas as pd
from platformdirs import user_cache_path
from scipy.io.arff import loadarff

from lab.errors import LabError
from lab.files import atomic_path
from lab.tables.table import Series, Table

AIR_CHANNELS = ["SO2", "NO2", "CO", "O3", "PM2.5", "PM10", "TEMP", "PRES", "DEWP", "WSPM"]
AIR_STATIONS, AIR_HOURS = 12, 35_064
EEG_CHANNELS, EEG_ROWS = 14, 14_980
_CLOCK = ["year", "month", "day", "hour"]

Content = TypeVar("Content")


def cache_folder() -> Path:
    """Where downloads are kept: `LAB_DATA_DIR`, or else the user's cache folder."""
    return Path(os.environ.get("LAB_DATA_DIR") or user_cache_path("divergence-lab")).expanduser()


@dataclass(frozen=True)
class CachedFile(Generic[Content]):
    """One file of the cache.

    `download` writes it to a given path. `read` parses it, and raises unless it is the whole of
    the expected data. `by_hand` tells a user how to get it when the download fails.
    """

    relative: str
    download: Callable[[Path], None]
    read: Callable[[Path], Content]
    by_hand: str

    @property
    def path(self) -> Path:
        return cache_folder() / self.relative

    def load(self) -> Content:
        present = self.path.exists()
        try:
            return self.read(self.path) if present else self._fetch()
        except Exception as error:  # networks, archives and parsers share no narrower type
            fault = "is damaged or holds other data" if present else "could not be downloaded"
            raise LabError(
                f"{self.relative} {fault} ({str(error) or type(error).__name__}).\n"
                f"To get it by hand, {self.by_hand}, and save it as {self.path}. "
                "LAB_DATA_DIR moves the cache."
            ) from error

    def _fetch(self) -> Content:
        with atomic_path(self.path) as scratch:
            self.download(scratch)
            return self.read(scratch)


def expect(what: str, found: int, expected: int) -> None:
    """Refuse a file that is not the paper's data, by a count that is known."""
    if found != expected:
        raise ValueError(f"it has {found:,} {what}, not {expected:,}")


def read_air(path: Path) -> Table:
    """Hourly readings, one series for each station."""
    with ZipFile(path) as archive:
        names = sorted(name for name in archive.namelist() if Path(name).match("PRSA_Data_*.csv"))
        expect("stations", len(names), AIR_STATIONS)
        columns = [*_CLOCK, *AIR_CHANNELS, "station"]
        stations = [pd.read_csv(archive.open(name), usecols=columns) for name in names]
    series = []
    for rows in stations:
        expect("hours for a station", len(rows), AIR_HOURS)
        times = pd.DatetimeIndex(pd.to_datetime(rows[_CLOCK]), name="time")
        series.append(Series(rows["station"].iloc[0], rows[AIR_CHANNELS].to_numpy(float), times))
    return Table(tuple(series), tuple(AIR_CHANNELS), time_column="time", series_column="station")


def read_eeg(path: Path) -> Table:
    """One recording of the electrodes, without the eye-state label."""
    electrodes = pd.DataFrame(loadarff(path)[0]).drop(columns="eyeDetection").dropna()
    expect("rows", len(electrodes), EEG_ROWS)
    expect("channels", electrodes.shape[1], EEG_CHANNELS)
    return Table((Series("eeg", electrodes.to_numpy(float)),), tuple(electrodes.columns))


def zipped_file(
    relative: str, url: str, read: Callable[[Path], Table], sha256: str | None = None
) -> CachedFile[Table]:
    """The cache's file `relative`, which comes under the same name in the zip archive at `url`."""
    member = Path(relative).name

    def download(path: Path) -> None:
        with urlopen(url, timeout=60) as response:
            content = response.read()
        if sha256 and hashlib.sha256(content).hexdigest() != sha256:
            raise ValueError(f"its SHA256 is not {sha256}")
        path.write_bytes(ZipFile(BytesIO(content)).read(member))

    return CachedFile(relative, download, read, f"download {url}, take {member!r} out of it")


AIR = zipped_file(
    "air/PRSA2017_Data_20130301-20170228.zip",
    "https://archive.ics.uci.edu/static/public/501/beijing+multi+site+air+quality+data.zip",
    read_air,
    sha256="b04da438b2f331ac0ffd45aebdfec0d20d2367feb5f6948c4b1f7ce1191e33c4",
)
EEG = zipped_file(
    "eeg/EEG Eye State.arff",
    "https://archive.ics.uci.edu/static/public/264/eeg+eye+state.zip",
    read_eeg,
)
