"""Which columns are channels, and their values."""

import re

import numpy as np
import pandas as pd

from lab.errors import some
from lab.tables.options import ReadOptions, listed, option
from lab.tables.reading.dates import Times, decode_stamps, stamp_kind
from lab.tables.reading.names import COUNTER, PARTS, TIME_LIKE, clean_label, is_called
from lab.tables.reading.numbers import is_missing, is_numeric, read_numbers
from lab.tables.reading.sheet import TEXT, Sheet, as_text

# Numbers that loggers write for "no reading": nines, or the end of a binary type's range.
MISSING_CODE = r"-?(9{2,}(\.9+)?|9\.9+e\+\d+|3276[78]|6553[56]|214748364[78]|.*e\+[23]\d)"
# Codes of surveys, well logs and gas sensors. They are likelier to be readings, so they must recur.
RARER_CODE = r"-1|-200|-999\.25|-[789]|-(77|88)|-?(7{3,}|8{3,}|9{2,}[78])"
MAX_LEVELS = 64


def read_labels(sheet: Sheet, free: list[str], options: ReadOptions) -> dict[str, pd.Categorical]:
    """The columns of text among `free` that hold a few recurring categories, or are asked for."""
    asked = sheet.find(options.columns, "columns")
    labels = {}
    for name in [name for name in asked if name in free] if asked else free:
        if is_numeric(sheet.cells[name], options) or stamp_kind(sheet.cells[name]):
            continue
        codes, spellings = pd.factorize(sheet.cells[name].astype(TEXT).fillna(""))
        if len(spellings) <= 2 * MAX_LEVELS:
            levels = pd.Series([clean_label(spelling) for spelling in spellings], dtype=TEXT)
            missing = is_missing(levels, options) & ~levels.str.lower().isin(["none", "nil"])
            column = pd.Categorical(levels.mask(missing))[codes]
            most = np.clip((column.codes >= 0).sum() // 2, 1, MAX_LEVELS)
            most = MAX_LEVELS if asked or name in sheet.expected.labels else most
            if 0 < len(column.categories) <= most:
                labels[name] = column
        if asked and name not in labels:
            raise sheet.error(
                f"column {name!r} holds neither numbers nor at most {MAX_LEVELS} categories. "
                f"Take it out of {option('columns')}."
            )
    return labels


def read_channels(sheet: Sheet, free: list[str], options: ReadOptions) -> dict[str, np.ndarray]:
    """The numeric columns among `free`, or those asked for. The notes name what is left out."""
    if options.columns:
        names = [name for name in sheet.find(options.columns, "columns") if name in free]
    else:
        free = [name for name in free if name not in sheet.index_columns]
        names = [name for name in free if is_numeric(sheet.cells[name], options)]
        leave_out(sheet, [name for name in free if name not in names], "not numbers")
    channels = read_numbers(sheet, names, options)
    if options.guess_missing and not sheet.is_array:
        _blank_sentinels(sheet, channels)
    unsure = [name for name in names if name not in sheet.expected.channels]
    empty = [name for name in unsure if np.isnan(channels[name]).all()]
    counters = [] if options.columns else [n for n in unsure if _is_index(sheet, n, channels[n])]
    leave_out(sheet, empty, "empty")
    leave_out(sheet, counters, "row numbers")
    channels = {name: channels[name] for name in names if name not in empty + counters}
    if not channels:
        raise sheet.error(
            f"no column of numbers was found among {some(sheet.cells.columns)}. If the cells were "
            f"split wrongly, set {option('separator')} or {option('header_line')}."
        )
    return channels


def leave_out(sheet: Sheet, names: list[str], reason: str) -> None:
    if names:
        sheet.notes.append(f"Left out ({reason}): {some(names, 20)}.")


def _is_index(sheet: Sheet, name: str, values: np.ndarray) -> bool:
    """Whether the column is a saved index. Sorting or filtering may have broken its run."""
    if sheet.headerless:
        first = name == "x0" and sheet.cells.shape[1] > 1 and values[0] in (0, 1)
        return first and len(values) > 4 and bool((np.diff(values) == 1).all())
    if name == "column 1" or name.startswith("Unnamed: 0"):
        return bool((values % 1 == 0).all())
    if not is_called(name, COUNTER) or len(values) < 3 or (values % 1).any():
        return False
    shuffled = name == "index" and len(np.unique(values)) == len(values)
    return shuffled or bool((np.abs(np.diff(values)) == 1).mean() > 0.9)


def _blank_sentinels(sheet: Sheet, channels: dict[str, np.ndarray]) -> None:
    """Make a lowest or highest value missing, if it is a customary code and far from the rest."""
    found: dict[float, dict[str, int]] = {}
    for name, values in channels.items():
        known = sheet.expected.sentinels.get(name, ())
        for end in np.fmin, np.fmax:
            while (code := float(end.reduce(values))) in known or _is_sentinel(code, values):
                sheet.sentinels[name] = (*sheet.sentinels.get(name, ()), code)
                found.setdefault(code, {})[name] = int(np.count_nonzero(values == code))
                values[values == code] = np.nan
    for code, counts in found.items():
        sheet.notes.append(
            f"{code:.10g} in {some(counts)} was read as missing ({sum(counts.values()):,} cells). "
            f"To keep it, set {option('missing', 'none')}."
        )


def _is_sentinel(code: float, values: np.ndarray) -> bool:
    """The less `code` looks like a reading, the less far from the other values it need be."""
    usual = bool(re.fullmatch(MISSING_CODE, f"{code:.10g}"))
    if not (usual or re.fullmatch(RARER_CODE, f"{code:.10g}")):
        return False
    rest = values[(values != code) & ~np.isnan(values)]
    if not len(rest):
        return usual and code <= -99.9
    gap = max(rest.min() - code, code - rest.max())
    if usual and (code <= -99.9 or code >= 1e20) and gap >= abs(code) / 2:
        return True
    sample = rest[:: max(1, len(rest) // 1000)]
    levels = np.unique(sample)
    varied = len(levels) >= 10  # a few set levels, such as off, low and high, all stand apart
    if np.count_nonzero(values == code) < 3 or not (varied or (usual and len(levels) > 1)):
        return False
    below = levels[levels < 0]
    alone = gap >= (-code if code <= -9 else -2 * code)
    among_codes = gap >= 9 and 0 < len(below) < 3 and below[-1] <= -9
    if varied and code < 0 and (among_codes or (alone and not len(below))):
        return True  # no reading is negative, though other codes may be
    low, high = np.quantile(levels, [0.01, 0.99])
    suspect = usual or (code < 0 and np.mean(sample < 0) < 0.1)
    return bool(gap > (1 if varied and suspect else 10) * (high - low))


def days_off(
    sheet: Sheet, channels: dict[str, np.ndarray], times: Times, options: ReadOptions
) -> np.ndarray:
    """Which rows of a daily table hold no reading because their day was a holiday."""
    blank = np.logical_and.reduce([np.isnan(values) for values in channels.values()])
    if not (blank.any() and options.guess_missing and times.values.dtype.kind == "M"):
        return np.zeros_like(blank)
    days = pd.DatetimeIndex(times.values)
    usual_step = days.unique().sort_values().diff().median()
    if not days.is_normalized or usual_step != pd.Timedelta(days=1):
        return np.zeros_like(blank)
    marks = as_text(sheet.cells[next(iter(channels))][blank]).str.lower()
    holiday_marks = {"."} if (marks == ".").all() else set()
    if days[~blank].day_of_week.nunique() < 7 and days.nunique() > 14:  # a working week
        feasts = np.isin(100 * days.month + days.day, [101, 1225])
        closed = feasts.sum() > 1 and blank[feasts].all()
        holiday_marks = set(marks) if closed else {".", "-", "nd", "null", "#n/a"}
    off = blank.copy()
    off[blank] = marks.isin(holiday_marks - {mark.lower() for mark in listed(options.missing)})
    if off.any():
        sheet.notes.append(
            f"{off.sum():,} rows without a reading, such as {days[off][0].date()}, were read as "
            f"days off. To keep them as missing cells, set {option('missing', 'none')}."
        )
    return off


def repeats_time(sheet: Sheet, name: str, values: np.ndarray, times: Times) -> bool:
    """Whether a column is a second time stamp, such as the Unix time of each bar's end."""
    if times.values.dtype.kind != "M" or is_called(name, PARTS["year"]):
        return False
    if not (sheet.headerless or is_called(name, TIME_LIKE)):
        return False
    decoded = decode_stamps(pd.Series(values, index=times.values.index), name)
    return decoded is not None and bool(((decoded[0] - times.values).dt.days.abs() <= 31).all())
