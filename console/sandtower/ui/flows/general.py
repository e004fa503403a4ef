"""Help, the command palette, the theme, the slots, and quitting."""

import asyncio
from typing import TYPE_CHECKING

from sandtower.core.errors import UsageError
from sandtower.core.units import plural
from sandtower.protocol import commands as cmd
from sandtower.settings.config import save_theme
from sandtower.ui.actions import SCOPES, Actor, Is
from sandtower.ui.dialogs.confirm import Quit
from sandtower.ui.dialogs.form import Form
from sandtower.ui.dialogs.picker import Choice, Picker
from sandtower.ui.dialogs.prompt import Field
from sandtower.ui.dialogs.sheet import Sheet
from sandtower.ui.draw.line import Span, fit, join
from sandtower.ui.draw.rows import Row, Section, subheading
from sandtower.ui.draw.tasks import LOOKS
from sandtower.ui.flows.operations import Operations
from sandtower.ui.keymap import offered

if TYPE_CHECKING:
    from sandtower.ui.app import Console

_LATE = {"Everywhere": 1, "Lists": 2, "Tabs": 2, "Panes": 2, "Moving": 3}


class Help(Sheet[None]):
    WIDTH = 86


async def show_help(ui: "Console", actors: list[Actor]) -> None:
    """The keys of the focused pane come first, and the familiar ones last."""
    scopes = [scope for actor in actors for scope in actor.SCOPES]
    sections: list[Section] = []
    ordered = sorted([*scopes, *Operations.SCOPES, "Approvals"], key=lambda s: _LATE.get(s, 0))
    for scope in dict.fromkeys(ordered):
        here = scope in (*scopes, *Operations.SCOPES)
        rows = subheading(scope if here else f"{scope} (in its pane)")
        for action in filter(ui.keymap.allows, SCOPES[scope]):
            keys = fit([Span(f"  {ui.keymap.keys(action.name)}", "accent bold")], 16)
            danger = [Span("  dangerous", "bad")] if Is.DANGER in action.traits else []
            rows.append(Row([Span(action.help), *danger], keys))
        sections.append(rows if len(rows) > 2 else [])
    looks = {**LOOKS, "stuck": ("?", "warn bold"), "alarm": ("▲", "bad bold")}
    legend = join([Span(*look), Span(f" {state}")] for state, look in looks.items())
    sections.append([*subheading("States"), Row(legend, [Span("  ")]), Row()])
    await ui.ask(Help("Keys", sections))


async def run_command(ui: "Console", actors: list[Actor]) -> None:
    choices = [
        Choice(
            (action.name, actor),
            action.help,
            ui.keymap.key(action.name),
            "bad" if Is.DANGER in action.traits else "",
            action.label,
        )
        for actor, action in offered(actors)
        if Is.KEY_ONLY not in action.traits and ui.keymap.allows(action)
    ]
    if chosen := await ui.ask(Picker("Commands", choices)):
        ui.perform(*chosen)


async def choose_theme(ui: "Console") -> None:
    if ui.no_color:
        raise UsageError("NO_COLOR is set, so themes have no effect. Unset it to choose one.")
    before = ui.theme
    themes = sorted(
        ui.available_themes.values(),
        key=lambda theme: (theme.name != before, not theme.name.startswith("sandtower")),
    )
    choices = [
        Choice(theme.name, theme.name, "dark" if theme.dark else "light") for theme in themes
    ]
    name = await ui.ask(Picker("Theme", choices, ui.wear))
    ui.wear(name or before)
    if name and not ui.read_only:
        await asyncio.to_thread(save_theme, ui.home, name)


async def change_slots(ui: "Console") -> None:
    async def apply(values: dict[str, str]) -> str:
        text = values.get("slots", "")
        if not (text.isascii() and text.isdigit() and len(text) < 10):
            raise UsageError("Write how many tasks may run at once, such as 16.")
        status = await ui.session.call(cmd.SetSlots(slots=int(text)))
        return f"There {'is' if status.slots == 1 else 'are'} now {plural(status.slots, 'slot')}."

    now = f"now {ui.session.fleet.status.slots}" if ui.session.fleet else ""
    await ui.ask(Form("Tasks at once", {"slots": Field(hint=now)}, apply, "set"))


async def leave(ui: "Console") -> None:
    live = ui.session.summary.live if ui.session.connected and not ui.read_only else []
    if not live:
        ui.exit()
    elif (choice := await ui.ask(Quit(len(live)))) == "leave":
        ui.exit(f"{plural(len(live), 'task')} left running. `sandtower` opens the console again.")
    elif choice == "stop":
        ui.tell(f"Stopping {plural(len(live), 'task')}…")
        await ui.session.call(cmd.Kill(select=cmd.Selection(tasks=tuple(t.id for t in live))))
        ui.exit()
