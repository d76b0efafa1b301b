"""Which column of one table of points stands for which column of another."""

import re
import unicodedata
from collections.abc import Sequence


def match_columns(names: Sequence[str], others: Sequence[str]) -> tuple[list[int], str | None]:
    """The position in `others` of each of `names`, and a note if any was paired by position.

    Names match whatever their case and spacing. Those left over are paired in their order.
    """
    found: dict[int, int] = {}
    # The reader calls the columns of a file without a header x0, x1, ..., which says nothing.
    made_up = [f"x{at}" for at in range(len(names))]
    if made_up not in (list(names), list(others)) or sorted(names) == sorted(others):
        for key in (str, _folded):
            free = {key(name): at for at, name in enumerate(others) if at not in found.values()}
            for at, name in enumerate(names):
                if at not in found and key(name) in free:
                    found[at] = free.pop(key(name))
    rest = (at for at in range(len(others)) if at not in found.values())
    order = [found[at] if at in found else next(rest) for at in range(len(names))]
    pairs = [f"{names[at]} with {others[to]}" for at, to in enumerate(order) if at not in found]
    return order, f"Columns were paired by position: {', '.join(pairs)}." if pairs else None


def _folded(name: str) -> str:
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name).casefold())
