"""Leftover containers. This starts no supervisor, since a starting one sweeps by itself."""

import asyncio
import time
from collections.abc import Sequence
from typing import Annotated

from cyclopts import Parameter

from sandtower.cli import output
from sandtower.cli.backend import open_reaper
from sandtower.cli.invocation import PLAIN, Invocation
from sandtower.cli.table import show_table
from sandtower.core.errors import UsageError
from sandtower.core.readings import Leftover
from sandtower.core.text import one_line
from sandtower.core.units import format_duration, format_size, parse_duration, plural
from sandtower.settings.home import Home


def reap(
    *,
    dry_run: bool = False,
    yes: Annotated[bool, Parameter(alias="-y")] = False,
    foreign: bool = False,
    older_than: Annotated[str | None, Parameter(metavar="DURATION")] = None,
    call: Invocation = PLAIN,
) -> int:
    """List leftover containers and volumes, and remove the orphans.

    An orphan's files are rescued first. What is `owned` or `unknown` is never removed.

    Parameters
    ----------
    dry_run
        Only list, and mark what would go.
    yes
        Remove without asking. With neither this nor a terminal, `reap` only lists.
    foreign
        Also remove AutoGen's own leftovers, which may belong to a live script.
        Unattended, this needs --older-than.
    older_than
        Remove only what is at least this old.
    """
    age = None if older_than is None else parse_duration(older_than)
    if yes and not dry_run:
        call.require_writable()
    if foreign and age is None and not dry_run and (yes or not output.can_ask()):
        raise UsageError(
            "A foreign container may belong to a live script, so unattended --foreign needs "
            "--older-than, such as --older-than 1d."
        )
    from sandtower.reaper.reaper import choose

    leftovers = asyncio.run(_list(call.home, usage=not yes))
    doomed = choose(leftovers, foreign=foreign, older_than=age, now=time.time())
    chosen = {found.id: found for found in doomed}
    if not call.json:
        _show(leftovers)

    acted: list[Leftover] = []
    names = "".join(f"\n  {found.container}" for found in chosen.values())
    if chosen and (dry_run or call.read_only or not (yes or output.can_ask())):
        output.note(f"Nothing was removed. With --yes, and no --dry-run, these go:{names}")
    elif chosen:
        if not yes:
            output.confirm(f"These will go:{names}\nRemove {plural(len(chosen), 'item')}?", "--yes")
        acted = asyncio.run(_remove(call.home, list(chosen)))

    if call.json:
        latest = {found.id: found for found in [*leftovers, *acted]}.values()
        output.show_json([{**found.model_dump(), "chosen": found.id in chosen} for found in latest])
    else:
        for found in acted:
            if found.removed:
                rescued = f" Its files are in {found.rescued_to}" if found.rescued_to else ""
                output.show(f"Removed {found.container}.{rescued}")
    return output.complain(f"{found.container}: {found.error}" for found in acted if found.error)


async def _list(home: Home, *, usage: bool) -> list[Leftover]:
    async with open_reaper(home) as reaper:
        return await reaper.leftovers(usage=usage)


async def _remove(home: Home, ids: list[str]) -> list[Leftover]:
    async with open_reaper(home) as reaper:
        return await reaper.act(ids, "remove")


def _show(leftovers: Sequence[Leftover]) -> None:
    if not leftovers:
        output.note("Nothing is left behind.")
        return
    rows = [
        (
            found.container + (" (volume)" if found.kind == "volume" else ""),
            *(found.status, found.state, format_duration(time.time() - found.created)),
            "-" if found.cpu is None else f"{found.cpu:.0f}%",
            "-" if found.memory is None else format_size(found.memory),
            *(one_line(found.owner, 40) or "-", found.reason),
        )
        for found in leftovers
    ]
    show_table(("CONTAINER", "STATUS", "STATE", ">AGE", ">CPU", ">MEM", "OWNER", "REASON"), rows)
