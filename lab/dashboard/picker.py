"""A menu of built-in choices, to which the latest upload is added."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Generic, TypeVar

import panel as pn

from lab.dashboard.uploads import Upload
from lab.dashboard.widgets import LOOK, UploadButton, row

Choice = TypeVar("Choice")


class Picker(Generic[Choice]):
    """`read` turns an upload into a choice, or into None to refuse it."""

    def __init__(
        self,
        label: str,
        choices: Mapping[str, Choice],
        first: str,
        read: Callable[[Upload], Awaitable[Choice | None]],
        on_change: Callable[[], None],
    ) -> None:
        self._built_in, self._choices = choices, choices
        self._read, self._on_change = read, on_change
        self.menu = pn.widgets.Select(label=label, options=list(choices), value=first, **LOOK)
        self.menu.param.watch(lambda _: on_change(), "value")
        self.button = UploadButton(f"Upload the {label.lower()}", self.receive)
        self.view = row(self.menu, self.button, gap=6)

    @property
    def value(self) -> Choice:
        return self._choices[self.menu.value]

    @property
    def shows_upload(self) -> bool:
        return self.menu.value not in self._built_in

    async def receive(self, upload: Upload) -> None:
        if (choice := await self._read(upload)) is None:
            return
        label = f"{upload.name} (uploaded)"
        self._choices = {**self._built_in, label: choice}
        if self.menu.value == label:
            self._on_change()
        self.menu.param.update(options=list(self._choices), value=label)
