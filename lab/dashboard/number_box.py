"""A box for a number. Bokeh's own shows NaN when emptied, and drops what it cannot read."""

import math

import panel as pn

from lab.dashboard.widgets import LOOK
from lab.errors import InputError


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
