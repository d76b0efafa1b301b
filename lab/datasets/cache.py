"""The data cache: a file is fetched once, and enters the cache only after it has been read."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from platformdirs import user_cache_path

from lab.errors import LabError
from lab.files import atomic_path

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
