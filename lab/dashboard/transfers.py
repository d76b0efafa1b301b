"""Files to and from the browser: uploads with their reading options, and downloads."""

import asyncio
import base64
import mimetypes
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import pandas as pd
import param
from panel.custom import JSComponent

from lab.clouds import PICTURE_SUFFIXES
from lab.dashboard.widgets import ASSETS, LOOK, STYLE, Menu, row
from lab.dashboard.worker import plain_message
from lab.errors import InputError
from lab.tables.options import ReadOptions, option
from lab.tables.writing import csv_text

MAX_MEGABYTES = 15  # in base64, this still fits one of Bokeh's websocket messages
MAX_BYTES = MAX_MEGABYTES * 1_000_000
UPLOADS_KEPT = 5
_OFFERS_KEPT = 8  # more than there can be frames on their way to the browser

_LABELS = {"day_first": "Date order", "decimal": "Decimal mark", "missing": "Missing value"}
_LABELS |= {"absent": "Dates with no row"}
READING_LABELS = {
    option.name: _LABELS.get(option.name, option.name.replace("_", " ").capitalize())
    for option in fields(ReadOptions)
}
_MENUS: dict[str, dict[str, Any]] = {
    "day_first": {"Day first": True, "Month first": False},
    "decimal": {"Point": ".", "Comma": ","},
    "absent": {"Zero": "zero", "Missing": "missing", "Add no rows": "none"},
}

Contents = TypeVar("Contents")
Offer = Callable[[], bytes | str | pd.DataFrame]  # a frame is saved as CSV


@dataclass(frozen=True, eq=False)
class Upload:
    """A file and how to read it. `content` is empty if the browser held it back for its `size`."""

    name: str
    size: int
    content: bytes
    typed: dict[str, str] = field(default_factory=dict)  # in the form of reading options
    _contents: dict[object, Any] = field(default_factory=dict, init=False)

    def __str__(self) -> str:
        return self.name

    @property
    def is_picture(self) -> bool:
        return self.name.lower().endswith(PICTURE_SUFFIXES)

    @property
    def options(self) -> ReadOptions:
        given: dict[str, Any] = {name: text for name, text in self.typed.items() if text}
        if line := given.get("header_line"):
            given["header_line"] = int(line) if line.strip().isdecimal() else -1  # -1 is refused
        return ReadOptions(**given | {k: _MENUS[k][given[k]] for k in given.keys() & _MENUS})

    def read(self, reader: Callable[[Path, ReadOptions], Contents], key: str = "") -> Contents:
        """What `reader` makes of the file. Nothing of it stays on disk.

        It is worked out once for each reader, or for each `key` if readers come and go.
        """
        if self.size > MAX_BYTES:
            raise InputError(
                f"{self.name} is larger than {MAX_MEGABYTES} MB, the limit for an upload. "
                "The command line takes larger files."
            )
        if (job := key or reader) not in self._contents:
            with TemporaryDirectory() as folder:
                path = Path(folder) / re.sub(r"[\\/:\x00]", "_", self.name)[-60:]
                path.write_bytes(self.content)
                try:
                    self._contents[job] = reader(path, self.options)
                except InputError as error:
                    raise InputError(str(error).replace(folder + os.sep, "")) from error
        return self._contents[job]


def check_format(path: Path, pictures: bool = False) -> None:
    """Refuse a document, or a picture that cannot be used, by naming the formats that can."""
    kind = mimetypes.guess_type(path)[0] or ""
    if pictures and path.suffix.lower() in PICTURE_SUFFIXES:
        return
    if path.suffix.lower() == ".safetensors":
        raise InputError(f"{path.name} is a model. Upload it under Model, on the Futures tab.")
    if kind.startswith(("image/", "video/", "audio/", "application/pdf")):
        also = f", or a picture ({', '.join(PICTURE_SUFFIXES)})" if pictures else ""
        raise InputError(
            f"{path.name} cannot be used here. Upload a table (CSV or other text, Excel, Parquet "
            f"or .npy){also}."
        )


def check_columns(path: Path, columns: tuple[str, ...], most: int) -> None:
    if len(columns) > most:
        raise InputError(
            f"{path.name} has {len(columns):,} columns of numbers, and the limit here is {most}. "
            f"Pick fewer with {option('columns')}."
        )


class UploadButton(JSComponent):
    purpose = param.String()
    disabled = param.Boolean()
    max_bytes = param.Integer(MAX_BYTES)

    _esm = ASSETS / "upload.js"


class ReadingForm(JSComponent):
    """A control for each of the `ReadOptions` of one file, folded away until it is `needed`."""

    filename = param.String(doc="empty while no table is uploaded")
    typed = param.Dict({})
    needed, disabled = param.Boolean(), param.Boolean()
    fields = param.List(
        [
            {
                "name": option.name,
                "label": READING_LABELS[option.name],
                "hint": option.metadata["help"].removesuffix(" Repeatable."),
                "choices": ["", *_MENUS[option.name]] if option.name in _MENUS else None,
            }
            for option in fields(ReadOptions)
        ]
    )

    _esm = ASSETS / "reading.js"


class Picker(Menu):
    """A menu of built-in choices and the latest uploads, each with its own reading options."""

    def __init__(self, label: str, choices: Iterable[str]) -> None:
        super().__init__(label, {name: name for name in choices})
        purpose = f"Upload the {label.lower()}"
        self.button = UploadButton(purpose=purpose, margin=0, align="end", stylesheets=[STYLE])
        self.button.on_msg(self._arrived)
        self.form = ReadingForm(**LOOK)
        self.form.on_msg(lambda event: self.reread(**event.data))
        self.view = row(self.widget, self.button, gap=6)

    def offer(self, choices: Mapping[str, Any] | Iterable[str], default: str | None = None) -> None:
        """Replace the built-in choices, and keep the uploads."""
        super().offer({name: name for name in choices} | self._uploads(), default)

    def receive(self, upload: Upload) -> None:
        label = f"{upload.name} (uploaded)"
        self.choices.pop(label, None)
        self.choices[label] = upload
        for old in list(self._uploads())[:-UPLOADS_KEPT]:
            del self.choices[old]
        self.widget.options = list(self.choices)
        self.set(label)
        self._notify()

    def reread(self, **typed: str) -> None:
        """Change reading options of the chosen upload."""
        if isinstance(upload := self.value, Upload):
            self.choices[self.asked] = replace(upload, typed=upload.typed | typed)
            self._notify()

    def lock(self, locked: bool) -> None:
        self.widget.disabled = self.button.disabled = self.form.disabled = locked

    def _uploads(self) -> dict[str, Upload]:
        return {label: one for label, one in self.choices.items() if isinstance(one, Upload)}

    def _arrived(self, event: Any) -> None:
        name, size, content = (event.data[key] for key in ("name", "size", "base64"))
        self.receive(Upload(name, size, base64.b64decode(content)))

    def _notify(self) -> None:
        chosen = self.value
        if isinstance(chosen, Upload) and not chosen.is_picture:
            self.form.param.update(filename=chosen.name, typed=chosen.typed)
        else:
            self.form.filename = ""
        super()._notify()


class Download(JSComponent):
    """A button that saves a file, or opens it in a new tab if it is a page.

    A click quotes the `ticket` that the browser had, so the file is of what was on show then,
    however far the work has gone since.
    """

    label = param.String()
    filename = param.String()
    ticket = param.Integer(0, doc="0 while there is nothing to download")

    _esm = ASSETS / "download.js"

    def __init__(self, label: str, filename: str, reword: Callable[[str], str]) -> None:
        super().__init__(label=label, filename=filename, **LOOK)
        self._offers: dict[int, Offer] = {}
        self._reword = reword
        self.on_msg(self._clicked)

    def offer(self, contents: Offer | None) -> None:
        ticket = max(self._offers, default=0) + 1
        if contents:
            self._offers[ticket] = contents
            self._offers.pop(ticket - _OFFERS_KEPT, None)
        self.ticket = ticket if contents else 0

    def contents(self, ticket: int) -> bytes:
        if ticket not in self._offers:
            raise InputError("The page had fallen behind the work. Click again.")
        made = self._offers[ticket]()
        made = csv_text(made) if isinstance(made, pd.DataFrame) else made
        return made.encode() if isinstance(made, str) else made

    async def _clicked(self, event: Any) -> None:
        try:
            contents = await asyncio.to_thread(self.contents, event.data["ticket"])
            self._send_msg({"base64": base64.b64encode(contents).decode()})
        except Exception as error:
            self._send_msg({"error": self._reword(plain_message(error))})
