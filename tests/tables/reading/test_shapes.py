"""Work done through the cells' shapes gives what work on each cell gives."""

import re

import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from lab.tables.reading.shapes import Shapes
from lab.tables.reading.sheet import TEXT

pieces = st.lists(st.text("0179,.: ’é", max_size=8), max_size=4)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(pieces, pieces, st.integers(0, 2))
def test_shapes_agree_with_each_cell(first, second, skipped):
    """The column is in two chunks and may be a slice, which moves Arrow's offsets."""
    text = pd.concat([pd.Series(part, dtype=TEXT) for part in (first, second)]).iloc[skipped:]
    cells, shapes = (first + second)[skipped:], Shapes(text)
    found = shapes.each(shapes.distinct.str.contains(r"[1-9]\d,"))
    assert list(found) == [bool(re.search(r"[1-9]\d,", cell)) for cell in cells]
    bare = shapes.translated(b",", b".", ".’".encode()).to_pylist()
    assert bare == [re.sub("[.’]", "", cell).replace(",", ".") for cell in cells]
    before, rest = shapes.cut_at(r"\d:")
    assert list(before) == [re.split(r"\d:", cell)[0] for cell in cells]
    assert list(before + rest) == cells
