"""A form's field for a value that is one of a few."""

from collections.abc import Iterable
from typing import ClassVar

from rich.text import Text
from textual import events
from textual.binding import Binding
from textual.widgets import Select

from sandtower.core.text import one_line

YES, NO = "yes", "no"


class ChoiceField(Select[str]):
    """Its value is empty until the operator chooses, and it shows its hint meanwhile.

    Space or a click opens the list, Left and Right step through it, and typing the start of a
    choice takes that one.
    """

    BINDINGS: ClassVar = [
        Binding("right", "step(1)"),
        Binding("left", "step(-1)"),
        Binding("backspace,delete,ctrl+u", "unset"),
    ]

    def __init__(self, choices: Iterable[str], hint: str = "") -> None:
        self._choices = ["", *choices]
        self._typed = ""
        super().__init__(self._labelled(hint), allow_blank=False, compact=True)

    def set_hint(self, hint: str) -> None:
        chosen = self.value
        self.set_options(self._labelled(hint))
        self.value = chosen
        # An unchanged value would keep its old label.
        self.mutate_reactive(Select.value)  # type: ignore[misc]

    def check_consume_key(self, key: str, character: str | None) -> bool:
        return character is not None and character.isprintable()

    def on_key(self, event: events.Key) -> None:
        if event.key == "space":
            self.action_show_overlay()
        elif event.is_printable and event.character:
            self._take(event.character.lower())

    def watch_value(self, value: object) -> None:
        self.set_class(bool(value), "chosen")

    def on_blur(self) -> None:
        self._typed = ""

    def action_step(self, step: int) -> None:
        place = self._choices.index(self.selection or "")
        self.value, self._typed = self._choices[(place + step) % len(self._choices)], ""

    def action_unset(self) -> None:
        self.value = self._typed = ""

    def _take(self, letter: str) -> None:
        """A letter that continues no choice begins anew."""
        for start in (self._typed + letter, letter):
            if found := [one for one in self._choices if one.lower().startswith(start)]:
                self.value, self._typed = min(found, key=lambda one: one.lower() != start), start
                return

    def _labelled(self, hint: str) -> list[tuple[Text, str]]:
        """As Rich text, since a plain string would be read as markup."""
        choices = [(Text(one_line(choice)), choice) for choice in self._choices[1:]]
        return [(Text(one_line(hint), "dim"), ""), *choices]
