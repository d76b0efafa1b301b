"""The parts of the Futures tab that the browser draws by itself, at no cost in layout."""

import param
from panel.custom import JSComponent

from lab.dashboard.widgets import ASSETS, FILL, STYLE

_STYLES = [STYLE, (ASSETS / "futures.css").read_text("utf-8")]


class _Styled(JSComponent):
    def __init__(self) -> None:
        super().__init__(stylesheets=_STYLES, **FILL)


class Chips(_Styled):
    """A row of short `items` that wraps. Each has a `text`, and may have more:

    `swatch` is a CSS background to show before it. With a `key`, a click sends the message
    {key, action: "pick"}. With a `value` too, it has a box for that, or a menu of `choices`, which
    sends "set", and a cross, which sends "remove". An `idle` one is struck out.
    """

    items = param.List()

    _esm = ASSETS / "chips.js"


class Sketches(_Styled):
    """A grid of the `items` of `answers.sketches`. A click sends one's series and column."""

    items = param.List()

    _esm = ASSETS / "sketches.js"


class ProgressBar(_Styled):
    share = param.Number(
        None, doc="of the work that is done; at 0 it only pulses, and None hides it"
    )

    _esm = ASSETS / "progress.js"
