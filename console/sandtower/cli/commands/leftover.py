"""One leftover at a time, by name. Like `reap`, these commands start no supervisor."""

import asyncio
import json
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter

from sandtower.cli import output
from sandtower.cli.backend import open_reaper
from sandtower.cli.invocation import PLAIN, Invocation
from sandtower.core.errors import SandtowerError, UsageError
from sandtower.core.readings import Leftover
from sandtower.core.text import one_line
from sandtower.settings.home import Home

if TYPE_CHECKING:
    from sandtower.reaper.reaper import Action, Reaper

LeftoverName = Annotated[
    str, Parameter(name="NAME", help="A container or a volume that `reap --dry-run` lists.")
]
Yes = Annotated[bool, Parameter(alias="-y", help="Go ahead without asking.")]

# What the operator should know before saying yes. A leftover of any other status is refused.
_CAUTIONS = {
    "orphan": "It is an orphan, and any files of its workspace are rescued first.",
    "foreign": "It may belong to a script that is still running.",
}

leftover = App(name="leftover", help="Inspect, rescue, kill or remove one leftover.")


@leftover.command
async def inspect(name: LeftoverName, /, *, call: Invocation = PLAIN) -> None:
    """Print the engine's record of a leftover as JSON, without the values of its variables."""
    async with open_reaper(call.home) as reaper:
        found = await _find(reaper, name)
        output.show_json(json.loads(await reaper.inspect(found.id)))


@leftover.command
def rescue(name: LeftoverName, /, *, call: Invocation = PLAIN) -> None:
    """Save the files of a container's workspace. This changes nothing in the container."""
    call.require_writable()
    found = asyncio.run(_look_up(call.home, name))
    _carry_out(call, found, "rescue", "Rescued")


@leftover.command
def kill(name: LeftoverName, /, *, yes: Yes = False, call: Invocation = PLAIN) -> None:
    """Kill an orphan or one of AutoGen's containers. An orphan's files are rescued first."""
    _carry_out(call, _confirmed(call, name, "Kill", yes=yes), "kill", "Killed")


@leftover.command
def remove(name: LeftoverName, /, *, yes: Yes = False, call: Invocation = PLAIN) -> None:
    """Remove an orphan or one of AutoGen's containers. An orphan's files are rescued first."""
    _carry_out(call, _confirmed(call, name, "Remove", yes=yes), "remove", "Removed")


def _confirmed(call: Invocation, name: str, verb: str, *, yes: bool) -> Leftover:
    call.require_writable()
    found = asyncio.run(_look_up(call.home, name))
    if found.status not in _CAUTIONS:
        raise SandtowerError(f"{found.container} is {found.status}, so it stays: {found.reason}.")
    if not yes:
        output.confirm(f"{_CAUTIONS[found.status]}\n{verb} {found.container}?", "--yes")
    return found


def _carry_out(call: Invocation, found: Leftover, action: "Action", done: str) -> None:
    acted = asyncio.run(_act(call.home, found, action))
    if call.json:
        output.show_json(acted.model_dump(mode="json"))
    else:
        rescued = f" Its files are in {acted.rescued_to}" if acted.rescued_to else ""
        output.show(f"{done} {acted.container}.{rescued}")


async def _act(home: Home, found: Leftover, action: "Action") -> Leftover:
    async with open_reaper(home) as reaper:
        results = await reaper.act([found.id], action)
    if not results:
        raise SandtowerError(f"{found.container} has gone meanwhile, so nothing was done.")
    if results[0].error:
        raise SandtowerError(f"{found.container}: {results[0].error}")
    return results[0]


async def _look_up(home: Home, name: str) -> Leftover:
    async with open_reaper(home) as reaper:
        return await _find(reaper, name)


async def _find(reaper: "Reaper", name: str) -> Leftover:
    for found in await reaper.leftovers():
        if name in (found.container, found.id):
            return found
    raise UsageError(f"No leftover {one_line(name, 80)!r}. `sandtower reap --dry-run` lists them.")
