"""A user's own team, from the supervisor's side: it runs in a child, which asks for everything."""

import contextlib
from typing import Any

from autogen_core.tools import ToolSchema
from pydantic import TypeAdapter

from sandtower.core.blocks import Code
from sandtower.core.errors import SandtowerError
from sandtower.core.events import Noted
from sandtower.core.spec import HostCode
from sandtower.models.address import address_of
from sandtower.models.api import Endpoint, ModelPrompt
from sandtower.models.calls import Caller
from sandtower.models.messages import Message
from sandtower.models.secrets import Secrets
from sandtower.teams.api import Brief, TaskApi
from sandtower.teams.autogen.connect import connect
from sandtower.teams.usercode.child import ChildDied, ChildProcess
from sandtower.teams.usercode.link import Handlers
from sandtower.teams.usercode.remote_endpoint import RemoteEndpoint
from sandtower.teams.usercode.toolbox import Toolbox


async def run_own_team(
    factory: HostCode, brief: Brief, api: TaskApi, toolbox: Toolbox, schemas: list[ToolSchema]
) -> str:
    model, credentials = brief.spec.model, brief.credentials
    secrets, address = Secrets(model, credentials), address_of(model, credentials)
    # Only the child makes model calls, so it exists by the time that this is first called.
    remote = RemoteEndpoint(address, lambda *arguments: child.call(*arguments))
    endpoint: Endpoint = remote
    if address.speaks_openai:
        endpoint = await connect(model, credentials, secrets)
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(endpoint.close)
        caller = await Caller.open(endpoint, api, secrets)
        child: ChildProcess = await ChildProcess.start(
            "sandtower.teams.usercode.team_worker",
            factory.folder,
            credentials,
            {**_handlers(api, caller, toolbox), "piece": remote.on_piece},
        )
        stack.push_async_callback(child.close)
        sent = TypeAdapter(Brief).dump_python(brief, mode="json")
        try:
            return str(await child.call("run", factory.model_dump(), sent, schemas))
        except ChildDied as error:
            raise SandtowerError(f"The process of team {factory.target} {error}.", "team") from None


def _handlers(api: TaskApi, caller: Caller, toolbox: Toolbox) -> Handlers:
    async def before_model_call() -> Any:
        messages = await api.before_model_call()
        return [message.model_dump() for message in messages], api.spec.model_dump(mode="json")

    async def complete(prompt: Any) -> Any:
        reply = await caller.complete(ModelPrompt.model_validate(prompt))
        return None if reply is None else reply.model_dump(mode="json")

    async def run_blocks(blocks: list[Any]) -> Any:
        ran = await api.run_blocks([Code.model_validate(block) for block in blocks])
        return [block.model_dump() for block in ran]

    async def finish_turn(messages: list[Any]) -> None:
        await api.finish_turn([Message.model_validate(message) for message in messages])

    return {
        "before_model_call": before_model_call,
        "complete": complete,
        "record": lambda note: api.record(Noted.model_validate(note)),
        "run_blocks": run_blocks,
        "call_tool": toolbox.call,
        "finish_turn": finish_turn,
    }
