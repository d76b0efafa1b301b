"""Numbers as people write them: 1,234.5, 1.234,5, $12, (3.5), 4%, 1.2M, 21 °C."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from lab.tables.options import ReadOptions, listed
from lab.tables.reading.sheet import matches

MISSING = {"", ".", "..", "...", "-", "--", "---", "–", "—", "?", "na", "n/a", "n.a.", "n/d", "nd"}
MISSING |= {"nan", "-nan", "nat", "<na>", "null", "none", "nil", "missing", "\\n", "#n/a n/a"}
MISSING |= {"#n/a", "#na", "#nv", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
CURRENCY = r"(?:[A-Z]{0,2}[$€£¥₹₩₽₺₿]|USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR|SEK|PLN|kr\.?|zł)"
MAGNITUDES = {"k": "e3", "K": "e3", "M": "e6", "B": "e9", "bn": "e9", "T": "e12"}
UNIT = r" ?(?:[%‰°]|[°μ]?[A-Za-z]+(?:/[a-z]+)?)"


def _grammar(point: str, group: str) -> str:
    """Digits in groups of three, or of two before the last three, as in India."""
    grouped = rf"[1-9]\d{{0,2}}(?:(?:{group}\d\d)*{group}\d{{3}}|[ '’]\d{{3}})+"
    return rf"[-+]?(?:(?:\d+|{grouped})(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?"


GRAMMARS = {".": _grammar(r"\.", ","), ",": _grammar(",", r"\.")}  # by decimal mark
NUMBER = (
    rf"(?i:true|false|[-+]?inf(?:inity)?)|[-+−–(' ]*(?:{CURRENCY})?[−( ]*"
    rf"(?:{'|'.join(GRAMMARS.values())})(?:{UNIT}| ?{CURRENCY})?[-)]?"
)
RESPELLINGS = (
    (r"(?i)^true$", "1"),
    (r"(?i)^false$", "0"),
    (rf"^'| ?{CURRENCY} ?", ""),
    (r"^-$", "0"),  # accounts write a zero as "$ -"
    (r"^[−–] ?|^- ", "-"),
    (r"^\((.+)\)$", r"-\1"),
    (r"^(.+\d)-$", r"-\1"),
)


def is_missing(text: pd.Series, options: ReadOptions) -> pd.Series:
    return text.str.lower().isin(MISSING | {word.lower() for word in listed(options.missing)})


def looks_numeric(text: pd.Series) -> pd.Series:
    return matches(text, NUMBER)


def endings(text: pd.Series) -> set[str]:
    """What follows the last digit of each cell."""
    worded = text[text.str.contains(r"[^\d.]$")]
    plain = {""} if len(worded) < len(text) else set()
    return plain | set(worded.str.replace(r"^.*\d\.?", "", regex=True).unique())


def bare(text: pd.Series) -> tuple[pd.Series, str | None]:
    """Only a sign, digits, marks and an exponent; and the unit, if every cell had the same one."""
    for pattern, plain in RESPELLINGS:
        if not text.str.contains(r"[^-+\d.,eE]|-$").any():
            return text, None
        text = text.str.replace(pattern, plain, regex=True)
    suffixes = endings(text)
    unit = min(suffixes)
    if len(suffixes) == 1 and unit not in MAGNITUDES and re.fullmatch(UNIT, unit):
        return text.str.removesuffix(unit), unit.strip()
    for suffix, exponent in MAGNITUDES.items():
        if {suffix, f" {suffix}"} & suffixes:
            text = text.str.replace(rf" ?{suffix}$", exponent, regex=True)
    return text, None


def parse(text: pd.Series, mark: str) -> pd.Series:
    """Bare cells that fit the grammar of the decimal `mark`, as float64."""
    groups = r"[, '’]" if mark == "." else r"[. '’]"
    if text.str.contains(groups).any():
        text = text.str.replace(groups, "", regex=True)
    if mark == ",":
        text = text.str.replace(",", ".", regex=False)
    values = pc.cast(pa.array(text), pa.float64())
    return pd.Series(np.asarray(values), index=text.index)
