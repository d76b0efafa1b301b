"""A text file's bytes as a grid of cells."""

import csv
import io
import re
from collections import Counter

import chardetng_py
import numpy as np
import pandas as pd
import webencodings

from lab.errors import InputError
from lab.tables.options import ReadOptions, option
from lab.tables.reading.sheet import TEXT, Sheet, check_shape

SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}
SAMPLE_SIZE = 500_000


def text_cells(raw: bytes, source: str, name: str, options: ReadOptions) -> Sheet:
    """Every cell as text, indexed by line number."""
    try:
        text, encoding = _decoded(raw, options.encoding)
    except (UnicodeError, LookupError) as error:
        raise InputError(
            f"{source} is not text in {options.encoding or 'a usual encoding'}, nor a workbook, "
            f"Parquet or .npy file. If it is text, set {option('encoding')}."
        ) from error
    text = text.replace("\0", "").lstrip("\ufeff")
    if not text or text.isspace():
        raise InputError(f"{source} is empty.")
    if re.match(r'\s*(<\?xml|<!doctype|<html|<table|\{\s*"|\[\s*[\[{])', text[:100], re.I):
        raise InputError(f"{source} holds HTML, XML or JSON, not a table. Save it as CSV.")
    lines = text[:SAMPLE_SIZE].splitlines()[:300]
    given = options.separator
    separator = SEPARATORS.get(given, given) if given else _separator(lines)
    if separator == " ":
        text = re.sub(r"(?m)^#", "", text)  # numpy.savetxt marks its header so
    lines += text[-SAMPLE_SIZE:].splitlines()[-100:]
    width = max(_widths(lines, separator))
    check_shape(max(text.count("\n"), text.count("\r")), width, source)
    try:
        grid = pd.read_csv(
            io.BytesIO(text.encode()),
            sep=r"\s+" if separator == " " else separator,
            names=range(width),
            dtype=TEXT,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError as error:
        cause = str(error).rpartition("error: ")[2].strip()
        raise InputError(
            f"{source} cannot be split into cells at {separator!r} ({cause}). Look for a stray "
            f"quote or separator there, or set {option('separator')}."
        ) from error
    sheet = Sheet(grid.set_axis(range(1, len(grid) + 1)), source, name, separator=separator)
    if not (options.encoding or encoding.startswith("utf")):
        sheet.notes.append(f"Read as {encoding}. If names look wrong, set {option('encoding')}.")
    return sheet


def _decoded(raw: bytes, encoding: str | None) -> tuple[str, str]:
    """The text and its encoding. Unless that is given, bytes are read as a browser reads them."""
    if encoding:
        return raw.decode(encoding), encoding
    stream = io.BytesIO(raw)  # the detector is slow, so it starts where ASCII ends
    stream.seek(max(0, int((np.frombuffer(raw, np.int8) < 0).argmax()) - 100) if raw else 0)
    words = dict.fromkeys(re.findall(rb"[^\s\d,;]+", b"".join(stream.readlines(SAMPLE_SIZE))))
    # With each word shown once and a Western domain, a lone £ or ° is taken for Windows-1252.
    guess = chardetng_py.detect(b" ".join(words) + b" ", allow_utf8=True, tld=b"uk")
    text, used = webencodings.decode(raw, guess.replace("cp874", "windows-874"), errors="strict")
    return text, used.codec_info.name


def _widths(lines: list[str], separator: str) -> list[int]:
    if separator == " ":
        lines = [" ".join(line.split()) for line in lines]
    lines = [line[: csv.field_size_limit()] for line in lines]
    return [
        len(next(csv.reader([line], delimiter=separator, skipinitialspace=True))) for line in lines
    ]


def _separator(lines: list[str]) -> str:
    """The mark that gives the most lines one width. Commas lose ties: numbers hold them too."""
    lines = [line for line in lines if line.strip()] or [""]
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
