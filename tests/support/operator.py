"""A person at the real console, through Textual's pilot."""

import asyncio
from contextlib import asynccontextmanager

from textual import events
from textual._context import visible_screen_stack
from textual.keys import _character_to_key

from sandtower.ui.app import Console
from tests.support.waiting import eventually


class Operator:
    def __init__(self, pilot):
        self.pilot = pilot
        self.app = pilot.app

    @property
    def screen(self):
        """What is on the screen, as the compositor would send it to a terminal."""
        # Or else the page behind a dialog shows only if the app's own render came first.
        visible_screen_stack.set(self.app._background_screens)
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    @property
    def main(self):
        return self.app.navigator.main

    @property
    def queue(self):
        return self.app.state.approvals

    @property
    def link(self):
        return self.app.state.link

    async def until(self, condition, what):
        def met():
            assert self.app.crash is None, repr(self.app.crash)
            return condition()

        try:
            return await eventually(met, what)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.screen}") from self.app.crash

    async def sees(self, *texts):
        await self.until(lambda: all(map(self.screen.__contains__, texts)), texts)

    async def misses(self, text):
        await self.until(lambda: text not in self.screen, f"{text!r} to go")

    def hit(self, *keys):
        """Put keys in the queue at once, as typing ahead does."""
        for key in keys:
            character = " " if key == "space" else key if len(key) == 1 else None
            name = _character_to_key(key) if len(key) == 1 else key
            self.app.post_message(events.Key(name, character))

    async def press(self, *keys):
        for key in keys:
            self.hit(key)
            await self.handled()

    async def type(self, text):
        self.hit(*text)
        await self.handled()

    async def handled(self):
        queued = asyncio.Event()
        self.app.call_later(queued.set)
        await self.until(queued.is_set, "the keys to be queued")
        routed = asyncio.ensure_future(self.app.router.inputs.join())
        try:
            await self.until(routed.done, "the keys to be handled")
        finally:
            routed.cancel()

    async def armed(self):
        await self.sees("● armed")

    async def confirm(self, *texts, key="y"):
        """Read a confirmation, wait for it to arm, and agree."""
        await self.sees(*texts)
        dialog = await self.until(
            lambda: hasattr(self.app.screen, "guard") and self.app.screen, "a confirmation"
        )
        await self.until(lambda: dialog.guard.armed, "the confirmation to arm")
        await self.press(key)
        await self.until(lambda: dialog.finished, "the confirmation to close")

    async def click(self, text):
        await self.sees(text)
        y, line = next((y, line) for y, line in enumerate(self.screen.split("\n")) if text in line)
        x = line.index(text)
        for event in (events.MouseDown, events.MouseUp):
            self.app.post_message(event(None, x, y, 0, 0, 1, False, False, False, x, y))
        await self.handled()


@asynccontextmanager
async def console(home, size=(120, 36), **options):
    async with Console(home, **options).run_test(size=size) as pilot:
        operator = Operator(pilot)
        await operator.until(lambda: pilot.app.focused and operator.link.connected, "a link")
        yield operator
