"""Looking further into a request before deciding it."""

from sandtower.core.errors import SandtowerError
from sandtower.core.requests import Request
from sandtower.protocol import commands as cmd
from sandtower.ui.draw.request_parts import whole
from sandtower.ui.flows.context import FlowContext


async def rehearse(ui: FlowContext, request: Request) -> None:
    """The result reaches this console as it reaches any other, on the request."""
    queue = ui.state.approvals
    if not await queue.guard.admits():  # It runs code, so no stray key may start it.
        return
    if request.id in queue.rehearsing:
        ui.tell(f"Request {request.id} is being rehearsed already.")
        return
    queue.rehearsing.add(request.id)
    ui.state.changed(0)
    try:
        await ui.link.call(cmd.Rehearse(request=cmd.Seen(id=request.id, sha256=request.sha256)))
    except SandtowerError as error:
        if error.code != "decided":  # The console has told of the decision already.
            raise
        return
    finally:
        queue.rehearsing.discard(request.id)
    if not (queue.selected and queue.selected.request.id == request.id):
        ui.tell(f"Request {request.id} of {request.task_name} has been rehearsed.")


async def show_context(ui: FlowContext, request: Request) -> None:
    await ui.show(f"Request {request.id} of {request.task_name}", whole(request))
