"""Leftover containers. These commands start no supervisor, since a starting one sweeps."""

import json
import time
from typing import Annotated

from cyclopts import App, Parameter

from sandtower.cli import output
from sandtower.cli.backend import open_reaper
from sandtower.cli.invocation import PLAIN, Invocation
from sandtower.cli.table import Row, or_dash
from sandtower.core.errors import SandtowerError, UsageError
from sandtower.core.readings import REAP_CAUTIONS, Leftover, ReapAction
from sandtower.core.text import one_line
from sandtower.core.units import (
    format_duration,
    format_percent,
    format_size,
    parse_duration,
    plural,
)
from sandtower.reaper.reaper import Reaper, choose

LeftoverName = Annotated[
    str, Parameter(name="NAME", help="A container or a volume that `reap --dry-run` lists.")
]
Yes = Annotated[bool, Parameter(alias="-y", help="Go ahead without asking.")]

_HEADER = ("CONTAINER", "STATUS", "STATE", ">AGE", ">CPU", ">MEM", "OWNER", "REASON")

leftover = App(name="leftover", help="Inspect, rescue, kill or remove one leftover.")


async def reap(
    *,
    dry_run: bool = False,
    yes: Annotated[bool, Parameter(alias="-y")] = False,
    foreign: bool = False,
    older_than: Annotated[str | None, Parameter(metavar="DURATION")] = None,
    call: Invocation = PLAIN,
) -> int:
    """List leftover containers and volumes, and remove the orphans.

    An orphan's files are rescued first. What is `owned` or `unknown` is never removed.

    Args:
        dry_run: Only list, and mark what would go.
        yes: Remove without asking. With neither this nor a terminal, `reap` only lists.
        foreign: Also remove AutoGen's own leftovers, which may belong to a live script.
            Unattended, this needs --older-than.
        older_than: Remove only what is at least this old.
    """
    age = None if older_than is None else parse_duration(older_than)
    if yes and not dry_run:
        call.require_writable()
    if foreign and age is None and not dry_run and (yes or not output.can_ask()):
        raise UsageError(
            "A foreign container may belong to a live script, so unattended --foreign needs "
            "--older-than, such as --older-than 1d."
        )
    async with open_reaper(call.home) as reaper:
        leftovers = await reaper.leftovers(usage=not yes)
        doomed = choose(leftovers, foreign=foreign, older_than=age, now=time.time())
        chosen = [found.id for found in doomed]
        if not call.json:
            call.show_list(leftovers, _HEADER, _row, "Nothing is left behind.")

        acted: list[Leftover] = []
        names = "".join(f"\n  {found.container}" for found in doomed)
        if chosen and (dry_run or call.read_only or not (yes or output.can_ask())):
            output.note(f"Nothing was removed. With --yes, and no --dry-run, these go:{names}")
        elif chosen:
            if not yes:
                count = plural(len(chosen), "item")
                output.confirm(f"These will go:{names}\nRemove {count}?", "--yes")
            acted = await reaper.act(chosen, "remove")

    if call.json:
        latest = {found.id: found for found in [*leftovers, *acted]}.values()
        output.show_json([{**found.model_dump(), "chosen": found.id in chosen} for found in latest])
    else:
        for found in acted:
            if found.removed:
                output.show(_describe_done(found, "Removed"))
    return output.complain(f"{found.container}: {found.error}" for found in acted if found.error)


def _row(found: Leftover) -> Row:
    name = f"{found.container} (volume)" if found.kind == "volume" else found.container
    age = format_duration(time.time() - found.created)
    cpu, memory = or_dash(found.cpu, format_percent), or_dash(found.memory, format_size)
    owner = one_line(found.owner, 40) or "-"
    return (name, found.status, found.state, age, cpu, memory, owner, found.reason)


@leftover.command
async def inspect(name: LeftoverName, /, *, call: Invocation = PLAIN) -> None:
    """Print the back end's record of a leftover as JSON, without the values of its variables."""
    async with open_reaper(call.home) as reaper:
        found = await _find(reaper, name)
        output.show_json(json.loads(await reaper.inspect(found.id)))


@leftover.command
async def rescue(name: LeftoverName, /, *, call: Invocation = PLAIN) -> None:
    """Save the files of a container's workspace. This changes nothing in the container."""
    await _act_on(call, name, "rescue", "Rescued", yes=True)


@leftover.command
async def kill(name: LeftoverName, /, *, yes: Yes = False, call: Invocation = PLAIN) -> None:
    """Kill an orphan or one of AutoGen's containers. An orphan's files are rescued first."""
    await _act_on(call, name, "kill", "Killed", yes=yes)


@leftover.command
async def remove(name: LeftoverName, /, *, yes: Yes = False, call: Invocation = PLAIN) -> None:
    """Remove an orphan or one of AutoGen's containers. An orphan's files are rescued first."""
    await _act_on(call, name, "remove", "Removed", yes=yes)


async def _act_on(call: Invocation, name: str, action: ReapAction, done: str, *, yes: bool) -> None:
    call.require_writable()
    async with open_reaper(call.home) as reaper:
        found = await _find(reaper, name)
        name = found.container
        if action != "rescue" and found.refusal:
            raise SandtowerError(f"{name}: {found.refusal}")
        if not yes:
            output.confirm(f"{REAP_CAUTIONS[found.status]}\n{action.capitalize()} {name}?", "--yes")
        results = await reaper.act([found.id], action)
    if not results:
        raise SandtowerError(f"{name} has gone meanwhile, so nothing was done.")
    if results[0].error:
        raise SandtowerError(f"{name}: {results[0].error}")
    call.show(results[0], _describe_done(results[0], done))


def _describe_done(found: Leftover, done: str) -> str:
    rescued = f" Its files are in {found.rescued_to}" if found.rescued_to else ""
    return f"{done} {found.container}.{rescued}"


async def _find(reaper: Reaper, name: str) -> Leftover:
    for found in await reaper.leftovers():
        if name in (found.container, found.id):
            return found
    raise UsageError(f"No leftover {one_line(name, 80)!r}. `sandtower reap --dry-run` lists them.")
