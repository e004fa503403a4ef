"""Making a rule from a request, with a preview of the past requests that it would have matched."""

import asyncio

from textual.worker import Worker

from sandtower.core.errors import SandtowerError
from sandtower.core.requests import Request
from sandtower.core.rules import suggest
from sandtower.core.text import one_line
from sandtower.core.units import plural
from sandtower.protocol import commands as cmd
from sandtower.settings.config import format_rule, parse_rule
from sandtower.ui.dialogs.form import Editor
from sandtower.ui.draw.line import Span, fit
from sandtower.ui.flows.context import FlowContext
from sandtower.ui.state.console import ConsoleState

_SHOWN = 6
_PAUSE = 0.2


class RuleEditor(Editor):
    """Edits a rule, above the past requests that it would have matched."""

    def __init__(self, state: ConsoleState, text: str) -> None:
        super().__init__(state, "Make a rule", text, self._save, "add to config.toml")
        self._previewing: Worker[None] | None = None

    def on_mount(self) -> None:
        self.on_text_area_changed()

    def on_text_area_changed(self) -> None:
        if self._previewing:
            self._previewing.cancel()
        self._previewing = self.state.spawn(self._look_back)

    async def _look_back(self) -> None:
        await asyncio.sleep(_PAUSE)
        try:
            found = await self.state.link.call(cmd.PreviewRule(rule=parse_rule(self.area.text)))
        except SandtowerError as error:
            self.notes = [[], [Span(one_line(str(error), 300), "bad")]]
            return
        denied = sum(entry.decision == "denied" for entry in found)
        heading = f"It would have matched {plural(len(found), 'past request')}"
        self.notes = [
            [],
            [Span(f"{heading}, {denied} of them denied" if denied else heading, "bold")],
        ]
        for entry in found[:_SHOWN]:
            ink = "bad" if entry.decision == "denied" else "dim"
            name = fit([Span(one_line(entry.task_name))], 17)
            content = Span(f" {one_line(entry.content, 44)}", "dim")
            self.notes.append([Span(f"  {entry.decision:<10}", ink), *name, content])

    async def _save(self, text: str) -> str:
        rule = parse_rule(text)
        await self.state.link.call(cmd.AddRule(rule=rule))
        return f"Added the rule “{rule.name}”. It decides later requests."


async def make_rule(ui: FlowContext, request: Request) -> None:
    await RuleEditor(ui.state, format_rule(suggest(request))).ask(ui.app)
