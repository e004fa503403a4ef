"""Takes keys and clicks strictly in order, past the key guard, to Textual's bindings.

Left to itself, Textual looks up a key's binding only after the key has bubbled through several
queues. A later key can overtake it, and a key typed ahead of a dialog reaches the page under it.
Here each input has had its whole effect before the next is looked at.
"""

import asyncio
import contextlib
import re
import unicodedata
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from textual import events
from textual._keyboard_protocol import MODIFIER_FUNCTIONAL_KEYS
from textual.app import App
from textual.dom import DOMNode

from sandtower.core.text import visible
from sandtower.ui.actions import ACTIONS
from sandtower.ui.keymap import offered

if TYPE_CHECKING:
    from sandtower.ui.state.console import ConsoleState

_PATIENCE = 2.0  # seconds to wait for a widget, which may be closing and never answer
_MODIFIER_KEYS = {*MODIFIER_FUNCTIONAL_KEYS, "caps_lock", "num_lock", "scroll_lock"}


class InputRouter:
    """Works through `inputs`. `forward` gives one to Textual, and `update` paints its effect."""

    def __init__(
        self,
        app: App[Any],
        forward: Callable[[events.Event], Awaitable[None]],
        update: Callable[[], None],
    ) -> None:
        self.inputs: asyncio.Queue[events.Event] = asyncio.Queue()
        self._app, self._forward, self._update = app, forward, update

    async def run(self, state: "ConsoleState") -> None:
        self._state = state
        while True:
            event = await self.inputs.get()
            while not self._app.screen.is_mounted:
                await _drain(self._app.screen)
            if isinstance(event, events.Key):
                await self._take_key(event)
            elif isinstance(event, events.Paste):
                await self._take_paste(event)
            else:
                await self._take_mouse(event)
            self.inputs.task_done()

    async def perform(self, name: str, clicked: DOMNode) -> None:
        """Carry out an action at the clicked node, or else at the nearest that offers it."""
        await self._run_nearest([name], [clicked, *self._chain()])

    async def _take_key(self, event: events.Key) -> None:
        if event.key.rpartition("+")[2] in _MODIFIER_KEYS:
            return  # It is only the first half of a key such as `A`.
        if event.character and unicodedata.category(event.character[0]) == "Zs":
            event.character = " "  # An input method's wide space would be dropped.
        self._app.app_focus = True
        self._state.keyboard.press(_spelling(event), event.time)
        self._state.message.dismiss()
        screen, focused = self._app.screen, self._app.focused
        typing = focused is not None and focused.check_consume_key("a", "a")
        if typing and event.is_printable:
            await self._forward(event)
            return
        if typing:
            await self._settle()  # The field first takes in the characters that are on their way.
        if not await self._dispatch(event):
            if typing:
                await self._forward(event)
            else:
                self._state.keyboard.stray()
        posted = any(node.message_queue_size for node in self._chain())
        await asyncio.sleep(0)  # A worker that the key started or woke gets to its next dialog.
        if posted or self._app.screen is not screen:
            await self._settle()
        self._update()

    async def _take_paste(self, event: events.Paste) -> None:
        self._app.app_focus = True
        # Text fields pass whatever they hold to the terminal.
        event.text = visible(re.sub(r"\r\n?", "\n", event.text).replace("\xa0", " "))
        self._state.keyboard.stray()
        await self._forward(event)
        self._update()

    async def _take_mouse(self, event: events.Event) -> None:
        if isinstance(event, events.MouseDown):
            self._state.keyboard.press("mouse", event.time)
        await self._forward(event)
        if isinstance(event, events.MouseUp):
            await self._settle()

    async def _dispatch(self, event: events.Key) -> bool:
        # Textual lets the nearest binding win, but a key that the operator chose beats any default.
        chosen = self._state.keymap.remapped_to(_spelling(event))
        if chosen and await self._run_nearest(chosen, self._chain()):
            return True
        bound = self._app.screen.active_bindings.get(event.key)
        if bound is None:
            return False
        if bound.binding.id in ACTIONS:
            if self._state.keymap.has_given_up(bound.binding.action, _spelling(event)):
                return False
            return await self._run(bound.binding.action, bound.node)
        return await self._app.run_action(bound.binding.action, bound.node)  # a text field's own

    async def _run_nearest(self, names: list[str], nodes: list[DOMNode]) -> bool:
        for node, action in offered(nodes):
            if action.name in names:
                return await self._run(action.name, node)
        return False

    async def _run(self, name: str, node: DOMNode) -> bool:
        if refusal := self._state.keymap.refusal(ACTIONS[name]):
            self._state.tell(refusal, "dim")
            return True
        return await self._app.run_action(name, node)

    def _chain(self) -> list[DOMNode]:
        """The focused widget, and all that its messages bubble through."""
        return (self._app.focused or self._app.screen).ancestors_with_self

    async def _settle(self) -> None:
        """Wait until every message that has been posted on the chain is answered."""
        for node in self._chain():
            await _drain(node)


async def _drain(node: DOMNode) -> None:
    reached = asyncio.Event()
    if node.call_later(reached.set):
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE):
                await reached.wait()
    else:
        await asyncio.sleep(0)


def _spelling(event: events.Key) -> str:
    """The key as config.toml spells it: `!`, where Textual says `exclamation_mark`."""
    printable = event.is_printable and event.key != "space" and "+" not in event.key
    return event.character if printable and event.character else event.key
