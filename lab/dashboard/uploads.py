"""A file from the browser, handed to the readers that the command line uses."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

from lab.errors import InputError

MAX_MEGABYTES = 15  # in base64, this still fits one of Bokeh's websocket messages
MAX_BYTES = MAX_MEGABYTES * 1_000_000

Contents = TypeVar("Contents")


@dataclass(frozen=True)
class Upload:
    """`content` is empty if the browser held the file back for its `size`."""

    name: str
    size: int
    content: bytes

    def read(self, reader: Callable[[Path], Contents]) -> Contents:
        """What `reader` makes of the file. Nothing of it stays on disk."""
        if self.size > MAX_BYTES:
            raise InputError(
                f"{self.name} is larger than {MAX_MEGABYTES} MB, the limit for an upload. "
                "The command line takes larger files."
            )
        with TemporaryDirectory() as folder:
            path = Path(folder) / re.sub(r"[\\/:\x00]", "_", self.name)[-60:]
            path.write_bytes(self.content)
            try:
                return reader(path)
            except InputError as error:
                raise InputError(str(error).replace(folder + os.sep, "")) from error
