"""Recognises bars of several tickers side by side: "MSFT.Open", "Close IBM", "low_AAPL"."""

import re
from collections import Counter

from lab.tables.reading.vocabulary import BAR_FIELDS

GAP = r"[\s._:|/-]+"
FIELD = f"(?i:{BAR_FIELDS})"


def split_tickers(names: list[str]) -> dict[str, dict[str, str]]:
    """{ticker: {channel: column}} if every column belongs to some ticker's bars, else {}."""
    plain = [re.sub(r"^\('(.*)', '(.*)'\)$", r"\1 \2", name) for name in names]
    for layout in (
        rf"(?P<ticker>{{ticker}}){GAP}(?P<field>{{field}})",
        rf"(?P<field>{{field}}){GAP}(?P<ticker>{{ticker}})",
    ):
        bar = re.compile(layout.format(ticker=".+?", field=FIELD))
        fields = Counter(match["ticker"] for name in plain if (match := bar.fullmatch(name)))
        tickers = sorted((ticker for ticker in fields if fields[ticker] > 1), key=len, reverse=True)
        # Alone, "Open Price" and "Close Price" are plain names, not a ticker called Price.
        if not tickers or (len(tickers) == 1 and not _is_ticker(tickers[0])):
            continue
        column = re.compile(layout.format(ticker="|".join(map(re.escape, tickers)), field=".+?"))
        matches = [match for name in plain if (match := column.fullmatch(name))]
        if len(matches) == len(names):
            groups: dict[str, dict[str, str]] = {}
            for name, match in zip(names, matches, strict=True):
                groups.setdefault(match["ticker"], {})[match["field"]] = name
            return groups
    return {}


def _is_ticker(word: str) -> bool:
    return word == word.upper() and word not in ("PRICE", "PX", "ADJ", "BID", "ASK")
