"""Repeatable options of the form NAME=VALUE."""

from lab.errors import InputError


def named_values(pairs: list[str] | None, option: str) -> dict[str, str]:
    split = [pair.rpartition("=") for pair in pairs or []]
    for name, _, value in split:
        if not name:
            raise InputError(f"{option} takes NAME=VALUE, but got {value!r}.")
    return {name: value for name, _, value in split}
