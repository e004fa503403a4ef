"""A user's own team, from the supervisor's side: it runs in a child, which asks for everything."""

from typing import Any

from autogen_core.tools import ToolSchema
from pydantic import TypeAdapter

from sandtower.core.blocks import Code
from sandtower.core.errors import SandtowerError
from sandtower.core.events import Noted, Replied, Retrying
from sandtower.core.spec import HostCode
from sandtower.teams.hostcode.child import Child, Died
from sandtower.teams.hostcode.link import Handlers
from sandtower.teams.hostcode.toolbox import Toolbox
from sandtower.teams.interface import Brief, Host, Message

_EVENTS: dict[str, type[Replied | Retrying | Noted]] = {
    "reply": Replied,
    "retry": Retrying,
    "note": Noted,
}


async def run_own_team(
    factory: HostCode, brief: Brief, host: Host, toolbox: Toolbox, schemas: list[ToolSchema]
) -> str:
    child = await Child.start(
        "sandtower.teams.hostcode.team_worker",
        factory.folder,
        brief.credentials,
        _handlers(host, toolbox),
    )
    try:
        sent = TypeAdapter(Brief).dump_python(brief, mode="json")
        return str(await child.call("run", factory.model_dump(), sent, schemas))
    except Died as error:
        raise SandtowerError(f"The process of team {factory.target} {error}.", "team") from None
    finally:
        await child.close()


def _handlers(host: Host, toolbox: Toolbox) -> Handlers:
    async def before_model_call() -> Any:
        messages = await host.before_model_call()
        return [message.model_dump() for message in messages], host.spec.model_dump(mode="json")

    async def run_blocks(blocks: list[Any]) -> Any:
        ran = await host.run_blocks([Code.model_validate(block) for block in blocks])
        return [block.model_dump() for block in ran]

    async def finish_turn(messages: list[Any]) -> None:
        await host.finish_turn([Message.model_validate(message) for message in messages])

    def record(event: dict[str, Any]) -> None:
        host.record(_EVENTS[event["type"]].model_validate(event))

    return {
        "before_model_call": before_model_call,
        "interruption": host.interruption,
        "stream": host.stream,
        "record": record,
        "run_blocks": run_blocks,
        "call_tool": toolbox.call,
        "finish_turn": finish_turn,
    }
