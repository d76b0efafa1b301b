"""A text file's bytes as a grid of cells."""

import csv
import io
import re
from collections import Counter

import charset_normalizer
import pandas as pd

from lab.errors import InputError
from lab.tables.reading.limits import check_shape
from lab.tables.reading.options import ReadOptions, option
from lab.tables.reading.sheet import TEXT

# What spreadsheets and shells save in. A short file cannot tell rarer code pages from these.
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252", "cp1251"]
ENCODINGS += ["gb18030", "cp932", "cp949"]
SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}
SAMPLE_CHARACTERS = 500_000


def text_grid(raw: bytes, source: str, options: ReadOptions) -> tuple[pd.DataFrame, str]:
    """Every cell as text, indexed by line number, and the separator."""
    text = _decode(raw, source, options.encoding).replace("\0", "").lstrip("\ufeff")
    if not text or text.isspace():
        raise InputError(f"{source} is empty.")
    if re.match(r'\s*(<\?xml|<!doctype|<html|<table|\{\s*"|\[\s*[\[{])', text[:100], re.I):
        raise InputError(f"{source} holds HTML, XML or JSON, not a table. Save it as CSV.")
    lines = text[:SAMPLE_CHARACTERS].splitlines()[:300]
    given = options.separator
    separator = SEPARATORS.get(given, given) if given else _separator(lines)
    if separator == " ":
        text = re.sub(r"(?m)^#", "", text)  # numpy.savetxt marks its header so
    lines += text[-SAMPLE_CHARACTERS:].splitlines()[-100:]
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
    return grid.set_axis(range(1, len(grid) + 1)), separator


def _decode(raw: bytes, source: str, encoding: str | None) -> str:
    match = charset_normalizer.from_bytes(
        raw, cp_isolation=[encoding] if encoding else ENCODINGS, threshold=1.0 if encoding else 0.5
    ).best()
    if match is None:
        raise InputError(
            f"{source} is not text in {encoding or 'a usual encoding'}, nor a workbook, Parquet "
            f"or .npy file. If it is text, set {option('encoding')}."
        )
    return str(match)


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
