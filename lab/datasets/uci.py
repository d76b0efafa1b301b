"""Beijing air quality and EEG eye state, from the UCI Machine Learning Repository."""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

import pandas as pd
from scipy.io.arff import loadarff

from lab.datasets.cache import CachedFile, expect
from lab.tables.table import Series, Table

AIR_CHANNELS = ["SO2", "NO2", "CO", "O3", "PM2.5", "PM10", "TEMP", "PRES", "DEWP", "WSPM"]
AIR_STATIONS, AIR_HOURS = 12, 35_064
EEG_CHANNELS, EEG_ROWS = 14, 14_980

_CLOCK = ["year", "month", "day", "hour"]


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
        import pooch

        with TemporaryDirectory() as folder:
            downloader = pooch.HTTPDownloader(timeout=60)
            fetched = pooch.retrieve(url, sha256, "download.zip", folder, downloader=downloader)
            with ZipFile(fetched) as archive:
                path.write_bytes(archive.read(member))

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
