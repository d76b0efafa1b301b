"""A text file's bytes as a grid of cells."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from itertools import islice, takewhile

import chardetng_py
import numpy as np
import pandas as pd
import pyarrow as pa
import webencodings
from pyarrow import csv as arrow_csv

from lab.errors import InputError
from lab.tables.options import ReadOptions, option
from lab.tables.reading.sheet import TEXT, Sheet, check_shape

SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}
SAMPLE_SIZE = 500_000
COMMENT = re.compile(r'"# |\s*#(?!N/?A\b|NV\b|[A-Z/0]+[!?])')  # but not #N/A or #DIV/0!


def text_cells(raw: bytes, source: str, name: str, options: ReadOptions) -> Sheet:
    """Every cell as text, indexed by line number."""
    try:
        content, encoding = _in_utf8(raw, options.encoding)
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{source} is not text in {options.encoding or 'a usual encoding'}, nor a workbook, "
            f"Parquet or .npy file. If it is text, set {option('encoding')}."
        ) from error
    content = content.replace(b"\0", b"") if b"\0" in content else content
    if not content or content.isspace():
        raise InputError(f"{source} is empty.")
    if re.match(rb'\s*(<\?xml|<!doctype|<html|<table|\{\s*"|\[\s*[\[{])', content[:100], re.I):
        raise InputError(f"{source} holds HTML, XML or JSON, not a table. Save it as CSV.")
    given = SEPARATORS.get(options.separator or "", options.separator)
    content, comments = _without_comments(content, given, options.header_line)
    lines = list(islice(filter(str.strip, _lines(content[:SAMPLE_SIZE])), 300)) or [""]
    separator = given or _separator(lines)
    widths = _widths(lines + _lines(content[-SAMPLE_SIZE:])[-100:], separator)
    check_shape(content.count(b"\n") or content.count(b"\r"), max(widths), source)
    try:
        grid = _split(content, separator, widths)
    except pd.errors.ParserError as error:
        cause = str(error).rpartition("error: ")[2].strip()
        raise InputError(
            f"{source} cannot be split into cells at {separator!r} ({cause}). Look for a stray "
            f"quote or separator there, or set {option('separator')}."
        ) from error
    sheet = Sheet(
        grid.set_axis(range(1, len(grid) + 1)), source, name, separator=separator, comments=comments
    )
    if not (options.encoding or encoding.startswith("utf")):
        sheet.notes.append(f"Read as {encoding}. If names look wrong, set {option('encoding')}.")
    return sheet


def _in_utf8(raw: bytes, encoding: str | None) -> tuple[bytes, str]:
    """The text in UTF-8, and its own encoding. If none is given, it is read as a browser would."""
    if encoding:
        return raw.decode(encoding).lstrip("\ufeff").encode(), encoding
    stream = io.BytesIO(raw)  # the detector is slow, so it starts where ASCII ends
    if not (is_ascii := raw.isascii()):
        stream.seek(max(0, int((np.frombuffer(raw, np.int8) < 0).argmax()) - 100))
    words = dict.fromkeys(re.findall(rb"[^\s\d,;]+", b"".join(stream.readlines(50_000))))
    # With each word shown once and a Western domain, a lone £ or ° is taken for Windows-1252.
    guess = chardetng_py.detect(b" ".join(words) + b" ", allow_utf8=True, tld=b"uk")
    if is_ascii and guess == "UTF-8":  # two copies of a large file take as long as splitting it
        return raw, "utf-8"
    text, used = webencodings.decode(raw, guess.replace("cp874", "windows-874"), errors="strict")
    return text.lstrip("\ufeff").encode(), used.codec_info.name


def _split(raw: bytes, separator: str, widths: list[int]) -> pd.DataFrame:
    """Arrow splits a tidy file much faster than pandas, but cannot pad short lines."""
    names = [str(at) for at in range(max(widths))]
    padded = separator == " " or f"{separator} ".encode() in raw[:SAMPLE_SIZE]
    if len(raw) > SAMPLE_SIZE and len(set(widths)) == 1 and separator.isascii() and not padded:
        with suppress(pa.ArrowInvalid):
            cells = arrow_csv.read_csv(
                pa.BufferReader(raw),
                arrow_csv.ReadOptions(column_names=names),
                arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
                arrow_csv.ConvertOptions(
                    check_utf8=False, column_types=dict.fromkeys(names, pa.large_string())
                ),
            )
            return cells.combine_chunks().to_pandas(types_mapper=lambda _: TEXT).rename(columns=int)
    return pd.read_csv(
        io.BytesIO(raw),
        sep=r"\s+" if separator == " " else separator,
        names=range(len(names)),
        dtype=TEXT,
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
    )


def _lines(stretch: bytes) -> list[str]:
    return stretch.decode(errors="ignore").splitlines()  # the cut may fall within a character


def _without_comments(
    content: bytes, separator: str | None, header: int | None
) -> tuple[bytes, list[int]]:
    """Blank the lines that start with #, and give their numbers. A header may be among them."""
    if b"#" not in content:
        return content, []
    lines = re.split(r"\r\n?|\n", content.decode())
    marked = {at: line for at, line in enumerate(lines) if "#" in line and COMMENT.match(line)}
    kept = ["" if at in marked else line for at, line in enumerate(lines)]
    data = list(islice((at for at, line in enumerate(kept) if line.strip()), 300))
    if len(data) < 2:
        return content, []  # the rows themselves start so, as in #1, #2, #3
    separator = separator or _separator([kept[at] for at in data])
    first, second = (re.findall(r"(?:^|[,;|\s\"])[^\W\d]", kept[at]) for at in data[:2])
    named = [] if header is None else [header - 1]
    if header is None and len(first) <= len(second):
        # The first row is no wordier than the next, so the comments above it may hold its names.
        width = _widths([kept[data[0]]], separator)
        above = takewhile(marked.__contains__, range(data[0] - 1, -1, -1))
        bare = {at: marked[at].lstrip().removeprefix("#") for at in above}
        named = list(takewhile(lambda at: _widths([bare[at]], separator) == width, bare))
    for at in named:
        if at in marked:
            kept[at] = marked.pop(at).lstrip().removeprefix("#")
    return "\n".join(kept).encode(), [at + 1 for at in marked]


def _widths(lines: list[str], separator: str) -> list[int]:
    if separator == " ":
        lines = [" ".join(line.split()) for line in lines]
    lines = [line[: csv.field_size_limit()] for line in lines]
    return [
        len(next(csv.reader([line], delimiter=separator, skipinitialspace=True))) for line in lines
    ]


def _separator(lines: list[str]) -> str:
    """The mark that gives the most lines one width. Commas lose ties: numbers hold them too."""
    one_name = not re.search(r"[,;\t|]", lines[0])
    if one_name and all(re.fullmatch(r"-?\d+(,\d+)?", line) for line in lines[1:]):
        return ";"  # one column with decimal commas

    def agreeing(separator: str) -> int:
        widths = Counter(width for width in _widths(lines, separator) if width > 1)
        return max(widths.values(), default=0)

    best = max("\t;|,", key=agreeing)
    if agreeing(best) * 3 < len(lines) < agreeing(" ") * 2:
        return " "
    return best if agreeing(best) else ","
