"""Fast work on a long column of text, through the few shapes that its cells have."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa

from lab.tables.reading.sheet import TEXT


class Shapes:
    """Cells with every digit but 0 written as 1, so that 29,62 and 31,75 are both 11,11.

    A pattern that tells no other digits apart need only be tried on the `distinct` shapes, of
    which a million numbers or dates have a few thousand. The `text` has no nulls.
    """

    def __init__(self, text: pd.Series) -> None:
        cells = pa.chunked_array(pa.array(text, pa.large_string())).combine_chunks()
        _, offsets, content = cells.buffers()
        # Arrow keeps all the cells' bytes in one run, with the offset at which each starts.
        offsets = np.frombuffer(offsets, np.int64, len(cells) + 1, 8 * cells.offset)
        self._offsets, self._bytes = offsets - offsets[0], bytes(content[offsets[0] : offsets[-1]])
        ones = self._bytes.translate(bytes.maketrans(b"23456789", b"11111111"))
        shapes = _cells(self._offsets, ones).dictionary_encode()
        self.text, self.distinct = text, pd.Series(shapes.dictionary, dtype=TEXT)
        self._codes = shapes.indices.to_numpy().astype(np.intp)

    def each(self, found: pd.Series) -> np.ndarray:
        """For each cell, what was `found` of its shape."""
        return np.asarray(found).take(self._codes)

    def translated(self, old: bytes, new: bytes, delete: bytes) -> pa.Array:
        """`bytes.translate` on all cells at once. No digit may be deleted."""
        shapes = self.distinct.tolist()
        sizes = self._sizes(shape.encode().translate(None, delete) for shape in shapes)
        content = self._bytes.translate(bytes.maketrans(old, new), delete)
        return _cells(np.append(0, sizes.cumsum()), content)

    def cut_at(self, pattern: str) -> tuple[pd.Series, pd.Series]:
        """What comes before the `pattern` in each cell, and all the rest."""
        starts = self.distinct.str.replace(f"(?s){pattern}.*", "", regex=True)
        offsets = self._offsets.repeat(2)[:-1]
        offsets[1::2] += self._sizes(map(str.encode, starts.tolist()))
        parts, text = _cells(offsets, self._bytes), self.text
        first, rest = (pd.array(parts.take(np.arange(at, len(parts), 2)), TEXT) for at in (0, 1))
        return pd.Series(first, text.index, name=text.name), pd.Series(rest, text.index)

    def _sizes(self, parts: Iterable[bytes]) -> np.ndarray:
        return self.each(pd.Series(map(len, parts), dtype=np.int64))


def _cells(offsets: np.ndarray, content: bytes) -> pa.Array:
    buffers = pa.py_buffer(offsets), pa.py_buffer(content)
    return pa.LargeStringArray.from_buffers(len(offsets) - 1, *buffers)
