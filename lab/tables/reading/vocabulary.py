"""What columns are commonly called. Patterns match a name after `words` has tidied it."""

import re
import unicodedata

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
SURELY_SERIES = "path|ticker|symbol|permno|.* (id|code|no|number)"
SERIES = (
    "(ticker|symbol|path|series|station|sensor|device|asset|instrument|stock|subject|site|permno)"
    "( (id|name|code|no|number|symbol))?|tic|isin|unique id|item id"
)
IDENTIFIER = r"(.* )?(id|code|key)|store|item|unit|run|trial|group|sample|entity|patient|machine"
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
