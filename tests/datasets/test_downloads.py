"""Downloads, from a server on the loopback address and a stand-in for yfinance."""

import io
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

from lab.datasets import downloads, is_cached, load_table, stocks
from lab.errors import LabError

EEG_NAME = "EEG Eye State.arff"


def zipped(files):
    buffer = io.BytesIO()
    with ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def arff(rows=14_980):
    header = "".join(f"@ATTRIBUTE E{i} NUMERIC\n" for i in range(14))
    row = "4000.5," * 14 + "1\n"
    return f"@RELATION EEG\n{header}@ATTRIBUTE eyeDetection {{0,1}}\n@DATA\n{row * rows}"


def files_in(folder):
    return sorted(path.name for path in folder.rglob("*") if path.is_file())


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LAB_DATA_DIR", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setitem(sys.modules, "yfinance", None)
    return tmp_path


@pytest.fixture
def site():
    site = SimpleNamespace(status=200, body=b"", withheld=0, requests=0)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            site.requests += 1
            self.send_response(site.status)
            self.send_header("Content-Length", str(len(site.body) + site.withheld))
            self.end_headers()
            self.wfile.write(site.body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        site.url = f"http://127.0.0.1:{server.server_port}/data.zip"
        site.eeg = downloads.zipped_file(downloads.EEG.relative, site.url, downloads.read_eeg)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield site
        server.shutdown()


def test_a_download_happens_once_and_the_cache_is_then_only_read(site, cache):
    site.body = zipped({EEG_NAME: arff()})
    assert not is_cached("eeg")
    assert site.eeg.load().series[0].values.shape == (14_980, 14)
    changed = [path.stat().st_mtime_ns for path in (cache, *cache.rglob("*"))]
    assert is_cached("eeg") and site.eeg.load().rows == 14_980
    assert changed == [path.stat().st_mtime_ns for path in (cache, *cache.rglob("*"))]
    assert (site.requests, files_in(cache)) == (1, [EEG_NAME])


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ({"status": 404}, "404"),
        ({}, "not a zip file"),
        ({"body": b"<html>Sign in to this network</html>"}, "not a zip file"),
        ({"body": zipped({EEG_NAME: arff()})[:5000], "withheld": 999}, "IncompleteRead"),
        ({"body": zipped({"other.csv": "1,2"})}, "no item named"),
        ({"body": zipped({EEG_NAME: arff(100)})}, "100 rows, not 14,980"),
        ({"body": zipped({EEG_NAME: ""})}, "could not be downloaded"),
    ],
)
def test_a_bad_download_says_what_to_fetch_and_leaves_nothing(site, cache, reply, cause):
    vars(site).update(reply)
    with pytest.raises(LabError, match=cause) as error:
        site.eeg.load()
    assert site.url in str(error.value) and str(cache / "eeg" / EEG_NAME) in str(error.value)
    assert files_in(cache) == []


def test_a_wrong_checksum_is_refused(site, cache):
    site.body = zipped({EEG_NAME: arff()})
    with pytest.raises(LabError, match="SHA256"):
        downloads.zipped_file(downloads.EEG.relative, site.url, downloads.read_eeg, "0" * 64).load()
    assert files_in(cache) == []


def test_a_damaged_cached_file_is_named_and_kept(site, cache):
    site.eeg.path.parent.mkdir()
    site.eeg.path.write_text(arff(7))
    with pytest.raises(LabError, match="damaged or holds other data"):
        site.eeg.load()
    assert (site.requests, site.eeg.path.read_text()) == (0, arff(7))


def test_air_comes_out_of_a_nested_archive_with_every_station(site, monkeypatch):
    monkeypatch.setattr(downloads, "AIR_HOURS", 1)
    header = ",".join(["year", "month", "day", "hour", *downloads.AIR_CHANNELS, "station"])
    files = {f"a/PRSA_Data_{i}.csv": f"{header}\n2013,3,1,0,NA,{'1,' * 9}s{i}" for i in range(12)}
    air = downloads.zipped_file(downloads.AIR.relative, site.url, downloads.read_air)
    site.body = zipped({air.path.name: zipped(dict(list(files.items())[1:]))})
    with pytest.raises(LabError, match="11 stations, not 12"):
        air.load()
    site.body = zipped({air.path.name: zipped(files)})
    np.testing.assert_equal(air.load().series[0].values, [[np.nan, *[1] * 9]])


def yahoo(monkeypatch, days):
    """Install a yfinance that has `days[ticker]` days, and return the tickers it was asked for."""
    calendar = pd.bdate_range(end=stocks.LAST_DAY, periods=stocks.DAYS)  # unnamed, as in 1.4.0
    asked = []

    def download(ticker, *, end, auto_adjust=True, multi_level_index=True, **_):
        assert not auto_adjust and not multi_level_index
        asked.append(ticker)
        bars = pd.DataFrame({name: len(name) for name in sorted(stocks.CHANNELS)}, calendar)
        return bars[bars.index < end].head(days.get(ticker, stocks.DAYS))

    monkeypatch.setitem(sys.modules, "yfinance", SimpleNamespace(download=download))
    return asked


@pytest.mark.parametrize(("days", "cause"), [(0, "no rows"), (2000, "2,000 complete days")])
def test_stocks_stop_at_a_bad_ticker_and_go_on_from_there(cache, monkeypatch, days, cause):
    yahoo(monkeypatch, {"GOOG": days})
    with pytest.raises(LabError, match=rf"(?s){cause}.*by hand.*GOOG\.csv"):
        load_table("stocks")
    assert files_in(cache) == ["AAPL.csv", "AMZN.csv"] and not is_cached("stocks")

    asked = yahoo(monkeypatch, {})
    table = load_table("stocks")
    assert asked == list(stocks.TICKERS[2:]) and is_cached("stocks")
    assert table.rows == 22_600
    assert table.series[-1].values[0].tolist() == [len(name) for name in table.channels]


def test_stocks_without_yfinance_say_how_to_install_it():
    with pytest.raises(LabError, match="pip install yfinance"):
        load_table("stocks")
