"""Checks on scalar settings, and signatures that name every setting."""

import inspect
import math
from collections.abc import Callable, Collection, Iterable
from difflib import get_close_matches
from functools import wraps
from numbers import Integral
from typing import Any, TypeVar, cast, get_args, get_type_hints

from lab.errors import InputError

Function = TypeVar("Function", bound=Callable[..., Any])


def positive(value: Any, name: str, *, below: float = math.inf, or_zero: bool = False) -> float:
    """Return `value` as a float in (0, below), or raise an error that names it."""
    if getattr(value, "requires_grad", False):
        raise InputError(f"`{name}` cannot be differentiated. Pass a plain number.")
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not (0 < number < below or (or_zero and number == 0)):
        wanted = "a positive number" if below == math.inf else f"strictly between 0 and {below:g}"
        raise InputError(f"`{name}` must be {'zero or ' * or_zero}{wanted}, but it is {value!r}.")
    return number


def whole(value: Any, name: str, least: int = 1) -> int:
    """Return `value` as an int no smaller than `least`."""
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"`{name}` must be a whole number from {least} up, but it is {value!r}.")
    return int(value)


def one_of(value: Any, name: str, choices: Collection[str]) -> str:
    """Return the choice that `value` names, in any case."""
    if not isinstance(value, str) or value.lower() not in choices:
        raise InputError(f"`{name}` must be one of {', '.join(choices)}, but it is {value!r}.")
    return value.lower()


def known_names(names: Iterable[str], known: Collection[str], what: str) -> None:
    """Refuse the first of `names` that is not `known`, and suggest the nearest that is."""
    for name in names:
        if name not in known:
            hint = "".join(f" Did you mean `{near}`?" for near in get_close_matches(name, known, 1))
            raise InputError(f"`{name}` is not {what}.{hint}")


def spelled_out(function: Function) -> Function:
    """Make each key of `**keywords: Unpack[SomeTypedDict]` a keyword, as mypy sees it.

    `help` and Jupyter show them, and any other is refused. One that is None is not passed on.
    """
    signature = inspect.signature(function)
    *named, rest = signature.parameters.values()
    keywords = [
        inspect.Parameter(name, rest.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in get_type_hints(*get_args(rest.annotation)).items()
    ]
    signature = signature.replace(parameters=[*named, *keywords])

    @wraps(function)
    def checked(*arguments: Any, **given: Any) -> Any:
        known_names(given, signature.parameters, f"a keyword of `{function.__name__}`")
        unset = {one.name for one in keywords if given.get(one.name) is None}
        return function(*arguments, **{name: given[name] for name in given if name not in unset})

    vars(checked)["__signature__"] = signature
    return cast(Function, checked)
