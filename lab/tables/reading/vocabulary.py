"""What columns are commonly called. Patterns match a name after `words` has tidied it."""

import re
import unicodedata

DATE = "date|dates|datetime|timestamp|datum|fecha|data|日期|日付|дата"
TIME = f"{DATE}|time|zeit|uhrzeit|heure|hora|时间|время|ts|ds|dt|epoch|unix|period|step|timestep"
PARTS = {
    "year": "year|yr|yyyy|jahr",
    "quarter": "quarter|qtr",
    "month": "month|mon|mo|mnth|mm|monat",
    "day": "day|dy|dd|tag",
    "hour": "hour|hr|hh|stunde",
    "minute": "minute|min|mn",
    "second": "second|sec|ss",
}
# A name that may head a column of times: "Open time", "time (s)", "elapsed_ms", "Year".
TIME_LIKE = (
    rf"(.* )?(date|time|datetime|timestamp|unix|elapsed)( .*)?|{TIME}"
    "|year|quarter|month|week|day|hour|seconds|millis|frame|cycle"
)
SERIES = (
    "(ticker|symbol|path|series|station|sensor|device|asset|instrument|stock|subject|site|permno)"
    "( (id|name|code|no|number|symbol))?|tic|isin|unique id|item id"
)
IDENTIFIER = r"(.* )?(id|code|key)|store|item|unit|run|trial|group|sample|entity|patient|machine"
COUNTER = r"index|idx|no|nr|n|row|row (id|no|number)|id|record|x|unnamed 0|level 0|"
BAR_FIELDS = "open|high|low|close|volume"
TOTALS = r"(grand |sub)?totals?( .*)?|sum|summe|gesamt|average|avg|mean|median|min|max|count"


def words(name: str) -> str:
    """Lower-case words between single spaces: "<OpenTime>" gives "open time"."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name))
    return re.sub(r"[\W_]+", " ", name).strip().lower()


def is_called(name: str, pattern: str) -> bool:
    return re.fullmatch(pattern, words(name)) is not None
