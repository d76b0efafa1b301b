"""How finely a column's numbers are written, and rounding of what a model stores."""

import numpy as np

from lab.tables.stack import finite

PRECISION = 1e-6  # relative; values may have passed through float32


def significant(value: float, digits: int, span: float = 0.0) -> float:
    """`value` to so many significant digits, or to more if the last would be worth over `span`."""
    if 0 < span < abs(value):
        digits = max(digits, int(np.log10(abs(value)) // 1 - np.log10(span) // 1) + 1)
    return float(f"{value:.{digits}g}")


def decimals(column: np.ndarray) -> int | None:
    """The fewest decimal places that spell every value, if there is a clear number."""
    values = finite(column)
    for places in range(9):
        if np.abs(values).max(initial=0) * 10**places > (2**53 if places == 0 else 1e13):
            return None
        if all(np.array_equal(part, part.round(places)) for part in (values[:100], values)):
            return places
    return None


def half_tick(column: np.ndarray) -> float:
    """The most by which rounding to its decimals may have moved a value."""
    places = decimals(column) if np.isfinite(column).any() else None
    return 0.0 if places is None else 0.5 * 10.0**-places


def float_error(values: np.ndarray) -> np.ndarray:
    """The most by which floating point may have moved each of (rows,) or (rows, channels) values.

    A channel whose usual step is too fine for float32, as one about a large offset is, has not
    been through it. So the error is never more than a hundredth of that step.
    """
    if values.ndim > 1:
        return np.column_stack([float_error(column) for column in values.T])
    steps, sizes = np.abs(np.diff(finite(values))), np.abs(values)
    usual = np.median(steps[steps > 0]) if steps.any() else np.inf
    return np.minimum(PRECISION * sizes, 0.01 * usual + 4 * np.spacing(sizes))
