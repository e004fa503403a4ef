"""Inspecting, rescuing, killing and removing leftovers."""

from collections.abc import Callable

from sandtower.core.errors import SandtowerError
from sandtower.core.readings import REAP_CAUTIONS, Leftover, ReapAction
from sandtower.protocol import commands as cmd
from sandtower.ui.draw.rows import Listing
from sandtower.ui.flows.context import FlowContext

_DONE = {"kill": "Killed", "remove": "Removed", "rescue": "Rescued"}


async def inspect_leftover(ui: FlowContext, leftover: Leftover) -> None:
    text = await ui.link.call(cmd.InspectLeftover(id=leftover.id))
    await ui.show(leftover.container, [Listing(text, language="json")])


async def reap(
    ui: FlowContext, action: ReapAction, chosen: list[Leftover], afterwards: Callable[[], None]
) -> None:
    going = chosen if action == "rescue" else await _confirmed(ui, action, chosen)
    if not going:
        return
    ui.tell("Working…")
    results = await ui.link.call(cmd.Reap(ids=tuple(one.id for one in going), action=action))
    errors = [one.error for one in results if one.error]
    told = [f"{_DONE[action]} {len(results) - len(errors)} of {len(going)}."]
    told += [f"Files are in {one.rescued_to}." for one in results if one.rescued_to][:2]
    ui.tell(" ".join(told + errors[:2]), "bad" if errors else "bold")
    afterwards()


async def _confirmed(ui: FlowContext, verb: str, chosen: list[Leftover]) -> list[Leftover]:
    """Those of the chosen that may go, if the operator agrees."""
    if not chosen:
        raise SandtowerError("Nothing is selected.")
    if not (going := [one for one in chosen if not one.refusal]):
        raise SandtowerError(f"{chosen[0].container}: {chosen[0].refusal}")
    parts = ["\n".join(f"  {one.status:<8} {one.kind:<9} {one.container}" for one in going), ""]
    statuses = {one.status for one in going}
    parts += [caution for status, caution in REAP_CAUTIONS.items() if status in statuses]
    if spared := len(chosen) - len(going):
        parts.append(f"{spared} more, owned or unknown, will be left alone.")
    question = f"{verb.capitalize()} {'this' if len(going) == 1 else f'these {len(going)}'}?"
    return going if await ui.confirm(question, parts, verb) else []
