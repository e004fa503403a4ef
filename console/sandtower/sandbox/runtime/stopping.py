"""Ending all of one block's processes, and no other."""

import asyncio
import collections
import contextlib
from dataclasses import dataclass

from sandtower.core.blocks import Execution
from sandtower.core.errors import SandboxLost
from sandtower.core.masking import Masker
from sandtower.core.racing import first_of
from sandtower.core.spec import SandboxSpec
from sandtower.core.units import MIB
from sandtower.sandbox.api import Paused
from sandtower.sandbox.runtime import inspection
from sandtower.sandbox.runtime.handle import ContainerHandle
from sandtower.sandbox.runtime.keeper import KeeperClient, KeeperReading
from sandtower.sandbox.runtime.programs import ProgramFailed
from sandtower.sandbox.runtime.wardens import WardenClient, Wardens

# For the block's own warden, which it may have stopped, and then for each fresh one.
_STOP_SECONDS = (4.0, 20.0, 20.0, 20.0)
_MEMORY_TO_START = 16 * MIB


@dataclass(frozen=True)
class SandboxParts:
    """The pieces of one sandbox that running and stopping a block take."""

    handle: ContainerHandle
    keeper: KeeperClient
    wardens: Wardens
    masker: Masker


async def stop_group(
    parts: SandboxParts, group: int, warden: WardenClient | None = None
) -> KeeperReading:
    """Only the keeper, which no block can reach, is believed that the processes are gone."""

    async def attempt(own: WardenClient | None) -> KeeperReading:
        # With none left, no warden is needed, and one may be a long time coming.
        if not own and not (reading := await parts.keeper.after(group, [])).survivors:
            return reading
        hand = own or await parts.wardens.open(group)
        try:
            await hand.program.ask(type(None), "stop")
            return await parts.keeper.after(group, [hand.pid])
        finally:
            if not own:
                hand.close()

    for seconds in _STOP_SECONDS:
        with contextlib.suppress(ProgramFailed, TimeoutError, Paused):
            async with parts.handle.thawed(), asyncio.timeout(seconds):
                reading = await first_of(parts.handle.failure(), attempt(warden))
                if set(reading.survivors) <= {"Z"}:
                    return reading
        warden = None
    fault = SandboxLost("A block's processes could not be ended, so its sandbox was.")
    return await parts.handle.give_up(fault)


async def make_room(parts: SandboxParts, spec: SandboxSpec) -> Execution | None:
    """The result of a block that could not start, if what earlier blocks left explains that.

    A fork bomb that goes off after its block has ended would otherwise stop every later one.
    """
    reading = await parts.handle.if_awake(parts.keeper.reading())
    if reading and (reading.counters.memory or 0) > spec.memory - _MEMORY_TO_START:
        output = "This block did not run: files and earlier processes fill the memory.\n"
        return Execution(outcome="oom", exit_code=None, output=output)
    entries = await parts.handle.if_awake(parts.keeper.processes()) or []
    left = [entry.group for entry in entries if inspection.role(entry, None) == "background"]
    if not left:
        return None
    await stop_group(parts, collections.Counter(left).most_common(1)[0][0])
    output = "This block did not run: an earlier block's processes left no room. They were ended.\n"
    return Execution(outcome="pids", exit_code=None, output=output)
