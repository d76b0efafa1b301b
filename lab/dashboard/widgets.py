"""The page's building blocks, in one look."""

import base64
import html
import math
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from functools import partial
from pathlib import Path
from typing import Any, Generic, TypeVar

import panel as pn
import param
from panel.custom import JSComponent
from panel.viewable import Viewable

from lab.dashboard.uploads import MAX_BYTES, Upload
from lab.devices import available_devices, device_name, resolve_device
from lab.errors import InputError

_ASSETS = Path(__file__).parent / "assets"
STYLE = (_ASSETS / "style.css").read_text("utf-8")
FILL: dict[str, Any] = {"sizing_mode": "stretch_width", "margin": 0}
LOOK: dict[str, Any] = {**FILL, "stylesheets": [STYLE]}

_CARD = {"background": "white", "border": "1px solid #dde2e8", "border-radius": "8px"}


class Text(JSComponent):
    """Words that change. They are never read as markup, and cost the page no new layout."""

    text = param.String()
    role = param.String(doc="note, heading, reading, status or alert")

    _esm = _ASSETS / "text.js"


class UploadButton(JSComponent):
    purpose = param.String()
    disabled = param.Boolean()
    max_bytes = param.Integer(MAX_BYTES)

    _esm = _ASSETS / "upload.js"

    def __init__(
        self, purpose: str, receive: Callable[[Upload], Coroutine[Any, Any, None]]
    ) -> None:
        super().__init__(purpose=purpose, margin=0, align="end", stylesheets=[STYLE])

        def arrived(event: Any) -> None:
            name, size, content = (event.data[key] for key in ("name", "size", "base64"))
            pn.state.execute(partial(receive, Upload(name, size, base64.b64decode(content))))

        self.on_msg(arrived)


def device_select() -> pn.widgets.Select:
    """This machine's devices by name, with the best one chosen."""
    names = {f"{device_name(resolve_device(d))} ({d})": d for d in available_devices()}
    return pn.widgets.Select(options=names, width=320, margin=0, stylesheets=[STYLE])


def button(label: str, press: Callable[[], object], color: str = "default") -> pn.widgets.Button:
    return pn.widgets.Button(label=label, color=color, on_click=lambda _: press(), **LOOK)


def words(text: str, colour: str = "#5a6875", size: int = 12, weight: int = 400) -> pn.pane.HTML:
    """Words that do not change."""
    font = {"color": colour, "font-size": f"{size}px", "font-weight": str(weight)}
    return pn.pane.HTML(html.escape(text), styles={**font, "line-height": "1.3"}, **FILL)


def banner(title: str, line: str, control: Viewable) -> pn.Row:
    """The bar across the top, with `control` at its right, after the line that explains it."""
    name, hint = words(title, "white", size=18, weight=600), words(line, "#c9d3dc")
    hint.styles = hint.styles | {"text-align": "right"}
    name.align = hint.align = "center"
    return row(name, hint, control, background="#22303c", padding="8px 16px")


def heading(text: str, colour: str = "#22303c") -> Viewable:
    return words(text, colour, size=14, weight=600)


def explained(control: Viewable, line: str) -> Viewable:
    """A control above the line that says what it does."""
    return column(control, words(line, size=11), gap=3)


def row(*parts: Any, gap: int = 10, **styles: str) -> pn.Row:
    return pn.Row(*parts, styles={"gap": f"{gap}px", **styles}, **FILL)


def column(*parts: Any, gap: int = 10, **styles: str) -> pn.Column:
    return pn.Column(*parts, styles={"gap": f"{gap}px", "min-width": "0", **styles}, **FILL)


def card(*parts: Any, gap: int = 2, **styles: str) -> pn.Column:
    return column(*parts, gap=gap, padding="10px 12px", **_CARD, **styles)


class NumberBox(pn.widgets.TextInput):
    @property
    def number(self) -> float | None:
        """What is typed, or None if nothing is."""
        if not (text := (self.value or "").strip()):
            return None
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise InputError(f"{self.label}: write a number like 2000 or 0.5, not {text!r}.")
        return int(number) if number.is_integer() else number  # a count must be whole


def number_box(label: str, value: float | None = None) -> NumberBox:
    """When it is empty, it shows what will be used instead."""
    text = "" if value is None else f"{value:g}"
    return NumberBox(label=label, value=text, placeholder=text or "automatic", **LOOK)


Choice = TypeVar("Choice")


class Picker(Generic[Choice]):
    """`read` turns an upload into a choice, or into None to refuse it."""

    def __init__(
        self,
        label: str,
        choices: Mapping[str, Choice],
        first: str,
        read: Callable[[Upload], Awaitable[Choice | None]],
        on_change: Callable[[], None],
    ) -> None:
        self._built_in, self._choices = choices, choices
        self._read, self._on_change = read, on_change
        self.menu = pn.widgets.Select(label=label, options=list(choices), value=first, **LOOK)
        self.menu.param.watch(lambda _: on_change(), "value")
        self.button = UploadButton(f"Upload the {label.lower()}", self.receive)
        self.view = row(self.menu, self.button, gap=6)

    @property
    def value(self) -> Choice:
        return self._choices[self.menu.value]

    @property
    def shows_upload(self) -> bool:
        return self.menu.value not in self._built_in

    async def receive(self, upload: Upload) -> None:
        if (choice := await self._read(upload)) is None:
            return
        label = f"{upload.name} (uploaded)"
        self._choices = {**self._built_in, label: choice}
        if self.menu.value == label:
            self._on_change()
        self.menu.param.update(options=list(self._choices), value=label)
