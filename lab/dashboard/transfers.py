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

import param
from bokeh.models import Toggle
from panel.custom import JSComponent

from lab.clouds import PICTURE_SUFFIXES
from lab.dashboard.widgets import (
    ASSETS,
    LOOK,
    STYLE,
    Menu,
    NumberBox,
    TextBox,
    column,
    explained,
    row,
    wrapped,
)
from lab.dashboard.worker import plain_message
from lab.errors import InputError
from lab.tables.options import ReadOptions

MAX_MEGABYTES = 15  # in base64, this still fits one of Bokeh's websocket messages
MAX_BYTES = MAX_MEGABYTES * 1_000_000
UPLOADS_KEPT = 5
_OFFERS_KEPT = 8  # more than there can be frames on their way to the browser

_LABELS = {"day_first": "Date order", "decimal": "Decimal mark", "missing": "Missing value"}
READING_LABELS = {
    option.name: _LABELS.get(option.name, option.name.replace("_", " ").capitalize())
    for option in fields(ReadOptions)
}
_MENUS: dict[str, dict[str, Any]] = {
    "day_first": {"automatic": None, "Day first": True, "Month first": False},
    "decimal": {"automatic": None, "Point": ".", "Comma": ","},
}

Contents = TypeVar("Contents")


@dataclass(frozen=True, eq=False)
class Upload:
    """A file and how to read it. `content` is empty if the browser held it back for its `size`."""

    name: str
    size: int
    content: bytes
    options: ReadOptions = field(default_factory=ReadOptions)
    _contents: dict[object, Any] = field(default_factory=dict, init=False)

    def __str__(self) -> str:
        return self.name

    def read(self, reader: Callable[[Path, ReadOptions], Contents]) -> Contents:
        """What `reader` makes of the file, worked out once. Nothing of it stays on disk."""
        if self.size > MAX_BYTES:
            raise InputError(
                f"{self.name} is larger than {MAX_MEGABYTES} MB, the limit for an upload. "
                "The command line takes larger files."
            )
        if reader not in self._contents:
            with TemporaryDirectory() as folder:
                path = Path(folder) / re.sub(r"[\\/:\x00]", "_", self.name)[-60:]
                path.write_bytes(self.content)
                try:
                    self._contents[reader] = reader(path, self.options)
                except InputError as error:
                    raise InputError(str(error).replace(folder + os.sep, "")) from error
        return self._contents[reader]


def check_format(path: Path, pictures: bool = False) -> None:
    """Refuse a document, or a picture that cannot be used, by naming the formats that can."""
    kind = mimetypes.guess_type(path)[0] or ""
    if pictures and path.suffix.lower() in PICTURE_SUFFIXES:
        return
    if kind.startswith(("image/", "video/", "audio/", "application/pdf")):
        also = f", or a picture ({', '.join(PICTURE_SUFFIXES)})" if pictures else ""
        raise InputError(
            f"{path.name} cannot be used here. Upload a table (CSV or other text, Excel, Parquet "
            f"or .npy){also}."
        )


class UploadButton(JSComponent):
    purpose = param.String()
    disabled = param.Boolean()
    max_bytes = param.Integer(MAX_BYTES)

    _esm = ASSETS / "upload.js"


class ReadingForm:
    """A control for each of the `ReadOptions`, folded away until it is needed."""

    def __init__(self, name: str, on_change: Callable[[], object]) -> None:
        self.controls = {option: _reading_control(option) for option in READING_LABELS}
        for control in self.controls.values():
            control.listeners.append(on_change)
        hints = {option.name: option.metadata["help"] for option in fields(ReadOptions)}
        hints = {name: hint.removesuffix(" Repeatable.") for name, hint in hints.items()}
        form = wrapped(*(explained(self.controls[name], hints[name], 170) for name in hints))
        form.visible = False
        self.toggle = Toggle(label=f"Reading options for {name}", margin=0, stylesheets=[STYLE])
        self.toggle.on_change("active", lambda attr, old, new: form.param.update(visible=new))
        self.view = column(self.toggle, form, gap=8, padding="4px 0")

    @property
    def options(self) -> ReadOptions:
        return ReadOptions(**{name: control.value for name, control in self.controls.items()})


def _reading_control(option: str) -> TextBox | Menu:
    label = READING_LABELS[option]
    if option in _MENUS:
        return Menu(label, _MENUS[option])
    return NumberBox(label) if option == "header_line" else TextBox(label)


class Picker(Menu):
    """A menu of built-in choices and the latest uploads. Each upload has its own reading options.

    `reading` is where the chosen upload's options appear.
    """

    def __init__(self, label: str, choices: Iterable[str], reads_tables: bool = True) -> None:
        super().__init__(label, {name: name for name in choices})
        self._reads_tables = reads_tables
        self._uploads: dict[str, Upload] = {}
        self._forms: dict[str, ReadingForm] = {}
        purpose = f"Upload the {label.lower()}"
        self.button = UploadButton(purpose=purpose, margin=0, align="end", stylesheets=[STYLE])
        self.button.on_msg(self._arrived)
        self.view, self.reading = row(self.widget, self.button, gap=6), column()
        self.reading.visible = False
        self.listeners.append(self._show_form)

    @property
    def form(self) -> ReadingForm | None:
        return self._forms.get(self.asked)

    @property
    def value(self) -> str | Upload:
        if (upload := self._uploads.get(self.asked)) is None:
            return self.asked
        if self.form and (options := self.form.options) != upload.options:
            upload = self._uploads[self.asked] = replace(upload, options=options)
        return upload

    def offer(self, choices: Mapping[str, Any] | Iterable[str], default: str | None = None) -> None:
        """Replace the built-in choices, and keep the uploads."""
        super().offer([*choices, *self._uploads], default)

    def receive(self, upload: Upload) -> None:
        built_in = [name for name in self.choices if name not in self._uploads]
        label = f"{upload.name} (uploaded)"
        self._uploads.pop(label, None)
        self._uploads[label] = upload
        if self._reads_tables and upload.size <= MAX_BYTES and not _is_picture(upload):
            self._forms[label] = ReadingForm(upload.name, self._notify)
        for old in list(self._uploads)[:-UPLOADS_KEPT]:
            del self._uploads[old]
            self._forms.pop(old, None)
        self.offer(built_in)
        self.set(label)
        self._notify()

    def lock(self, locked: bool) -> None:
        controls = self.form.controls.values() if self.form else ()
        for part in (self.widget, self.button, *(control.widget for control in controls)):
            part.disabled = locked

    def _arrived(self, event: Any) -> None:
        name, size, content = (event.data[key] for key in ("name", "size", "base64"))
        self.receive(Upload(name, size, base64.b64decode(content)))

    def _show_form(self) -> None:
        views = [self.form.view] if self.form else []
        if views != self.reading.objects:
            self.reading.param.update(objects=views, visible=bool(views))


def _is_picture(upload: Upload) -> bool:
    return upload.name.lower().endswith(PICTURE_SUFFIXES)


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
        self._offers: dict[int, Callable[[], bytes | str]] = {}
        self._reword = reword
        self.on_msg(self._clicked)

    def offer(self, contents: Callable[[], bytes | str] | None) -> None:
        ticket = max(self._offers, default=0) + 1
        if contents:
            self._offers[ticket] = contents
            self._offers.pop(ticket - _OFFERS_KEPT, None)
        self.ticket = ticket if contents else 0

    def contents(self, ticket: int) -> bytes:
        if ticket not in self._offers:
            raise InputError("The page had fallen behind the work. Click again.")
        made = self._offers[ticket]()
        return made.encode() if isinstance(made, str) else made

    async def _clicked(self, event: Any) -> None:
        try:
            contents = await asyncio.to_thread(self.contents, event.data["ticket"])
            self._send_msg({"base64": base64.b64encode(contents).decode()})
        except Exception as error:
            self._send_msg({"error": self._reword(plain_message(error))})
