"""The page's building blocks, in one look.

Controls are Bokeh's own widgets, which report in the order in which they were used. Panel's hold a
new value back for a moment, so a click on Start could overtake the setting typed just before it.
"""

import html
import math
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import panel as pn
import param
from bokeh.models.widgets.buttons import Button
from bokeh.models.widgets.inputs import Select, TextInput
from panel.custom import JSComponent
from panel.viewable import Viewable

from lab.devices import available_devices, device_name, resolve_device
from lab.errors import InputError
from lab.tables.space.rounding import significant

ASSETS = Path(__file__).parent / "assets"
STYLE = (ASSETS / "style.css").read_text("utf-8")
FILL: dict[str, Any] = {"sizing_mode": "stretch_width", "margin": 0}
LOOK: dict[str, Any] = {**FILL, "stylesheets": [STYLE]}

_NO_SCROLL_BUTTON = ".scroll-button { display: none; }"  # unseen, it would still take a gap
_CARD = {"background": "white", "border": "1px solid #dde2e8", "border-radius": "8px"}


class Text(JSComponent):
    """Words that change. They are never read as markup, and cost the page no new layout."""

    text = param.String()
    role = param.String(doc="note, heading, key, reading, status or alert")

    _esm = ASSETS / "text.js"

    def __init__(self, role: str) -> None:
        super().__init__(role=role, **LOOK)


class Control:
    """A widget that holds one setting. `asked` is what the user last put in it."""

    def __init__(self, label: str, widget: Any) -> None:
        self.label, self.widget, self.asked = label, widget, widget.value
        self.listeners: list[Callable[[], object]] = []
        self._showing = False
        widget.on_change("value", self._changed)

    def show(self, value: object) -> None:
        """Display what the request came to, such as 50 particles for a file of 50 rows."""
        self._showing = True
        self.widget.value = value
        self._showing = False

    def set(self, value: object) -> None:
        """Change the setting without telling the listeners."""
        self.asked = value
        self.show(value)

    def lock(self, locked: bool) -> None:
        self.widget.disabled = locked

    def _changed(self, attribute: str, old: object, new: object) -> None:
        if not self._showing:
            self.asked = new
            self._notify()

    def _notify(self) -> None:
        for listener in self.listeners:
            listener()


class TextBox(Control):
    def __init__(self, label: str, text: str = "") -> None:
        box = TextInput(title=label, value=text, placeholder=text or "automatic", **LOOK)
        super().__init__(label, box)
        self._typing = False
        box.on_change("value_input", self._keyed)

    def show(self, value: object) -> None:
        if not self._typing:  # or it would replace what has not been entered yet
            super().show(value)

    def set(self, value: object) -> None:
        self._typing = False
        super().set(value)

    def _keyed(self, attribute: str, old: object, new: object) -> None:
        self._typing = new != self.widget.value

    def _changed(self, attribute: str, old: object, new: object) -> None:
        self._typing = False
        super()._changed(attribute, old, new)

    @property
    def value(self) -> Any:
        return self.asked.strip() or None


class NumberBox(TextBox):
    """Bokeh's own box for numbers shows NaN when emptied, and drops what it cannot read."""

    def __init__(self, label: str, value: float | None = None) -> None:
        super().__init__(label, "" if value is None else f"{value:g}")

    @property
    def value(self) -> float | None:
        if (text := super().value) is None:
            return None
        try:
            number = float(text)
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise InputError(f"{self.label}: write a number like 2000 or 0.5, not {text!r}.")
        return int(number) if number.is_integer() else number  # a count must be whole


class Menu(Control):
    """`choices` maps what is read in the menu to what it means."""

    def __init__(self, label: str, choices: Mapping[str, Any] | None = None) -> None:
        self.choices = dict(choices or {})
        names: Any = list(self.choices)
        menu = Select(title=label, options=names, value=next(iter(names), ""), **LOOK)
        super().__init__(label, menu)

    @property
    def value(self) -> Any:
        return self.choices.get(self.asked)

    def offer(self, choices: Mapping[str, Any] | Iterable[str], default: str | None = None) -> None:
        """Replace the choices. If the chosen one is gone, take `default`, or else the first."""
        self.choices = dict(choices) if isinstance(choices, Mapping) else {c: c for c in choices}
        self.widget.options = list(self.choices)
        if self.asked not in self.choices:
            self.set(default or next(iter(self.choices), ""))


def device_menu() -> Menu:
    """This machine's devices by name. Where a GPU could be chosen, the work's size decides."""
    choices = {f"{device_name(resolve_device(d))} ({d})": d for d in available_devices()}
    if (best := resolve_device()).type != "cpu":
        choices = {f"Automatic: {device_name(best)}, or the CPU if small": "auto"} | choices
    menu = Menu("Device", choices)
    menu.widget.stylesheets = [STYLE, "label { position: absolute; clip-path: inset(50%); }"]
    return menu


def button(label: str, press: Callable[[], None], kind: Any = "default") -> Button:
    widget = Button(label=label, button_type=kind, **LOOK)
    widget.on_click(lambda event: press())
    return widget


def rounded(number: float, digits: int = 3) -> str:
    """`number` for reading: 2,790 rather than 2.79e+03."""
    return f"{significant(number, digits):,g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def words(text: str, colour: str = "#5a6875", size: int = 12, weight: int = 400) -> pn.pane.HTML:
    """Words that do not change."""
    font = {"color": colour, "font-size": f"{size}px", "font-weight": str(weight)}
    return pn.pane.HTML(html.escape(text), styles={**font, "line-height": "1.3"}, **FILL)


def heading(text: str, colour: str = "#22303c") -> Viewable:
    return words(text, colour, size=14, weight=600)


def explained(control: Any, line: str, width: int = 135) -> pn.Column:
    """A control above the line that says what it does, at least `width` pixels wide."""
    widget = getattr(control, "widget", control)
    return column(widget, words(line, size=11), gap=3, flex=f"1 1 {width}px")


def row(*parts: Any, gap: int = 10, **styles: str) -> pn.Row:
    return pn.Row(*parts, styles={"gap": f"{gap}px", "min-width": "0", **styles}, **FILL)


def wrapped(*parts: Any, gap: int = 10, **styles: str) -> pn.Row:
    """A row that breaks into several when the window is narrow."""
    return row(*parts, gap=gap, **{"flex-wrap": "wrap", "align-content": "start"}, **styles)


def column(*parts: Any, gap: int = 10, **styles: str) -> pn.Column:
    styles = {"gap": f"{gap}px", "min-width": "0", **styles}
    return pn.Column(*parts, styles=styles, stylesheets=[_NO_SCROLL_BUTTON], **FILL)


def card(*parts: Any, gap: int = 2, width: int = 0, **styles: str) -> pn.Column:
    """A white box. In a wrapped row, it takes at least `width` pixels."""
    flex = {"flex": f"1 1 {width}px"} if width else {}
    return column(*parts, gap=gap, padding="10px 12px", **_CARD, **flex, **styles)
