"""The supervisor, as a team in another process reaches it."""

from collections.abc import Sequence

from sandtower.core.blocks import Block, Code
from sandtower.core.events import Noted
from sandtower.core.spec import TaskSpec
from sandtower.models.api import ModelPrompt, Reply
from sandtower.models.messages import Message
from sandtower.teams.usercode.link import CallLink


class RemoteTask:
    """Implements `teams.api.TurnApi` by asking the supervisor's process."""

    def __init__(self, link: CallLink, spec: TaskSpec) -> None:
        self._link = link
        self.spec = spec

    async def before_model_call(self) -> list[Message]:
        messages, spec = await self._link.call("before_model_call")
        self.spec = TaskSpec.model_validate(spec)
        return [Message.model_validate(message) for message in messages]

    async def complete(self, prompt: ModelPrompt) -> Reply | None:
        reply = await self._link.call("complete", prompt.model_dump(mode="json"))
        return None if reply is None else Reply.model_validate(reply)

    def record(self, event: Noted) -> None:
        self._link.tell("record", event.model_dump())

    async def run_blocks(self, blocks: Sequence[Code]) -> list[Block]:
        ran = await self._link.call("run_blocks", [block.model_dump() for block in blocks])
        return [Block.model_validate(block) for block in ran]

    async def call_tool(self, name: str, arguments: str) -> str:
        """The supervisor makes the call itself, in the tools' own process."""
        return str(await self._link.call("call_tool", name, arguments))

    async def finish_turn(self, messages: Sequence[Message]) -> None:
        await self._link.call("finish_turn", [message.model_dump() for message in messages])
