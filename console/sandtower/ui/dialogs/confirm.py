"""Questions whose dangerous answer a key typed ahead cannot give."""

from collections.abc import Sequence
from typing import Literal

from sandtower.core.units import plural
from sandtower.ui.dialogs.text import GuardedDialog
from sandtower.ui.draw.line import Line, join
from sandtower.ui.draw.rows import Listing, Row, Section
from sandtower.ui.keymap import bindings
from sandtower.ui.state.console import ConsoleState


class ConfirmDialog(GuardedDialog[bool]):
    """A question with a yes, which `verb` names, and a no."""

    BINDINGS = bindings("Confirmations", "Dialogs")

    def __init__(
        self, state: ConsoleState, question: str, parts: Sequence[str | Section], verb: str
    ) -> None:
        super().__init__(state, question, _padded(parts))
        self._verb = verb

    def keys(self) -> Line:
        cancel = self.keymap.hint("decline", "cancel")
        return join([self.guarded_hint("confirm", self._verb), cancel], "   ")

    def action_confirm(self) -> None:
        self.finish_if_armed(True)

    action_decline = GuardedDialog.action_close


class QuitDialog(GuardedDialog[Literal["leave", "stop"]]):
    """Asks what is to become of the live tasks."""

    BINDINGS = bindings("Quitting", "Dialogs")

    def __init__(self, state: ConsoleState, live: int) -> None:
        text = (
            f"{plural(live, 'task is', 'tasks are')} still live. Left running, tasks go on "
            "without a console, and `sandtower` opens it again. Stopped, they are killed."
        )
        super().__init__(state, "Quit", _padded([text]))

    def keys(self) -> Line:
        hint = self.keymap.hint
        return join([hint("leave"), self.guarded_hint("stop_all"), hint("close", "stay")], "   ")

    def action_leave(self) -> None:
        self.finish("leave")

    def action_stop_all(self) -> None:
        self.finish_if_armed("stop")


def _padded(parts: Sequence[str | Section]) -> list[Section]:
    sections = [Listing(part, words=True) if isinstance(part, str) else part for part in parts]
    return [[Row()], *sections, [Row()]]
