"""Column names: how they are made from a header, and what common ones mean."""

import re
import unicodedata
from itertools import accumulate

# Each pattern is matched against a name that `words` has tidied.
DATE = "date|dates|datetime|datum|fecha|日期|日付|дата"
TIME_OF_DAY = "time|zeit|uhrzeit|heure|hora|时间|время"
TIME = f"{DATE}|{TIME_OF_DAY}|timestamp|ts|ds|epoch|unix|period|step|timestep"
PARTS = {
    "year": "year|yr|yyyy|yy|jahr",
    "quarter": "quarter|qtr",
    "month": "month|mon|mo|mnth|mm|monat",
    "day": "day|dy|dd|tag",
    "hour": "hour|hr|hh|stunde",
    "minute": "minute|min|mn|mm",
    "second": "second|sec|ss",
}
CYCLIC = "quarter|month|monat|week|day|hour"
# A name that may head a column of times: "Open time", "time (s)", "elapsed_ms", "Year".
TIME_LIKE = (
    r"(.* )?(date|time|datetime|timestamp|unix|elapsed)( .*)?"
    f"|{TIME}|{CYCLIC}|year|jahr|dt|seconds|millis|frame|cycle"
)
CALENDAR = (
    rf"(.* )?({'|'.join(PARTS.values())}|{CYCLIC}|weekday|dow|season|date)( (of|name|no|number).*)?"
)
SURELY_SERIES = "path|ticker|symbol|permno|.* (id|code|no|number)"
SERIES = (
    "(ticker|symbol|path|series|station|sensor|device|asset|instrument|stock|subject|site|permno)"
    "( (id|name|code|no|number|symbol))?|tic|isin|unique id|item id"
)
IDENTIFIER = r"(.* )?(id|code|key)|store|item|unit|run|trial|group|sample|entity|patient|machine"
PERSONAL_KEY = r"(.* )?(id|no|nr|number|account|acct|phone|ssn|mrn|serial|key)"
ENTITY = (
    "(country|state|region|city|station|site|location|firm|company|product|shop|client)( name)?"
)
PARAMETER = (
    "(param(eter)?|variable|indicator|metric|measure(ment)?|pollutant|element|analyte"
    "|datatype)( (name|code|type))?"
)
VALUE = "(.* )?(value|val|reading|result|observation|measurement|wert|valeur|valor)"
COUNTER = "|index|idx|no|nr|row|row (id|no|number)|id|record|level 0"  # "#" has no words
BAR_FIELDS = "open|high|low|close|volume"
TOTALS = r"(grand |sub)?totals?( .*)?|sum|summe|gesamt|average|avg|mean|median|min|max|count"


def words(name: str) -> str:
    """Lower-case words between single spaces: "<OpenTime>" gives "open time"."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return re.sub(r"[\W_]+", " ", name).strip().lower()


def is_called(name: str, pattern: str) -> bool:
    """Also without the spaces, so that "TimeStamp" is called "timestamp"."""
    tidy = words(name)
    return any(re.fullmatch(pattern, form) for form in (tidy, tidy.replace(" ", "")))


def clean_label(text: str) -> str:
    """Undo the apostrophe that keeps a spreadsheet from taking text for a formula."""
    return re.sub(r"^'(?='*\s*[=+\-@])", "", unicodedata.normalize("NFC", text).strip())


def distinct(names: list[str]) -> list[str]:
    taken: dict[str, None] = {}
    for name in names:
        unique, copy = name, 1
        while unique in taken:
            copy += 1
            unique = f"{name} ({copy})"
        taken[unique] = None
    return list(taken)


def column_names(rows: list[list[str]]) -> tuple[list[str], str | None]:
    """The names, and the ticker if a header row repeats one over a set of bars.

    A row that tells the columns apart is enough, and rows of units or groups are dropped.
    Failing that, the rows are joined: "Close" over "IBM" gives "Close IBM".
    """
    rows = [[clean_label(cell) for cell in row] for row in rows]
    # pandas puts the names of the index on a row of their own, below the other levels.
    index_names: list[str] = []
    if len(rows) > 1 and rows[-1][0] and not rows[-1][-1] and _only_leading(rows):
        index_names = [cell for cell in rows.pop() if cell]
    complete = [row for row in rows if all(row[1:]) and len(set(row)) == len(row)]
    ticker = None
    if complete or len(rows) == 1:
        names = max(complete or rows, key=_likeness_to_names)
        if sum(is_called(name, BAR_FIELDS) for name in names) > 1:
            repeated = [row for row in rows if row is not names and len(set(row[1:])) == 1]
            ticker = next((row[-1] for row in repeated if row[0] in ("Ticker", row[-1])), None)
    else:
        spanned = [list(accumulate(row, _or_left)) for row in rows[:-1]]
        names = [" ".join(filter(None, parts)) for parts in zip(*spanned, rows[-1], strict=True)]
    names = index_names + names[len(index_names) :]
    return distinct([name or f"column {at}" for at, name in enumerate(names, 1)]), ticker


def _or_left(left: str, cell: str) -> str:
    """A merged cell is written once, in its leftmost column."""
    return cell or left


def _likeness_to_names(row: list[str]) -> tuple[bool, int, bool]:
    return (
        any(is_called(cell, TIME) for cell in row),
        -sum(cell[:1].isdigit() for cell in row),
        any(is_called(cell, TIME_LIKE) for cell in row),
    )


def _only_leading(rows: list[list[str]]) -> bool:
    filled = sum(map(bool, rows[-1]))
    return all(rows[-1][:filled]) and (filled == 1 or not any(rows[0][: filled - 1]))
