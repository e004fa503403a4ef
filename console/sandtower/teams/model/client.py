"""The model client that agents are given. Every call through it is supervised."""

import re
from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import Any

from autogen_core import CancellationToken, MessageHandlerContext
from autogen_core.models import (
    ChatCompletionClient,
    CreateResult,
    LLMMessage,
    ModelInfo,
    RequestUsage,
    SystemMessage,
)
from autogen_core.tools import Tool, ToolSchema
from pydantic import BaseModel

from sandtower.teams.briefing import describe_sandbox
from sandtower.teams.model.calls import Caller
from sandtower.teams.model.connect import Endpoint
from sandtower.teams.model.openai_clients import ToolChoice
from sandtower.teams.model.shaping import Asides, alternate
from sandtower.teams.session import Session

_TEAM_ID = re.compile(r"_[0-9a-f-]{36}$")
_ASSUMED_WINDOW = 128_000


class SupervisedClient(ChatCompletionClient):
    def __init__(self, session: Session, endpoint: Endpoint) -> None:
        self._session = session
        self._inner = endpoint.client
        self._caller = Caller(endpoint, session.host, session.secrets)
        self._asides = Asides()
        self._usage = RequestUsage(0, 0)

    async def create(
        self,
        messages: Sequence[LLMMessage],
        *,
        tools: Sequence[Tool | ToolSchema] = (),
        tool_choice: ToolChoice = "auto",
        json_output: bool | type[BaseModel] | None = None,
        extra_create_args: Mapping[str, Any] = {},
        cancellation_token: CancellationToken | None = None,
    ) -> CreateResult:
        options = {
            "tools": tools,
            "tool_choice": tool_choice,
            "json_output": json_output,
            "extra_create_args": extra_create_args,
        }
        call = self._call(_calling_agent(), messages, options)
        return await self._session.guard(call, cancellation_token)

    async def create_stream(
        self, messages: Sequence[LLMMessage], **options: Any
    ) -> AsyncGenerator[str | CreateResult, None]:
        """Pieces go straight to the console. A team could not take back those of a failed try."""
        yield await self.create(messages, **options)

    async def _call(
        self, agent: str, context: Sequence[LLMMessage], options: dict[str, Any]
    ) -> CreateResult:
        session = self._session
        result = await self._caller.call(agent, lambda: self._prepare(agent, context), options)
        if result.finish_reason == "length":
            session.conversation.cut_short.add(str(result.content))
        else:
            session.conversation.cut_short.discard(str(result.content))
        self._usage = RequestUsage(
            self._usage.prompt_tokens + result.usage.prompt_tokens,
            self._usage.completion_tokens + result.usage.completion_tokens,
        )
        return result

    async def _prepare(self, agent: str, context: Sequence[LLMMessage]) -> list[LLMMessage]:
        session = self._session
        for message in await session.listen():
            self._asides.add(message)
        return alternate([self._revise(message) for message in self._asides.weave(agent, context)])

    def _revise(self, message: LLMMessage) -> LLMMessage:
        session = self._session
        if isinstance(message, SystemMessage):
            now = describe_sandbox(session.brief, session.host.spec)
            return SystemMessage(content=message.content.replace(session.sandbox_description, now))
        if not isinstance(message.content, str):
            return message
        return message.model_copy(update={"content": session.conversation.as_kept(message.content)})

    async def close(self) -> None:
        """Does nothing: the connection is closed when the task ends."""

    def actual_usage(self) -> RequestUsage:
        return self._usage

    def total_usage(self) -> RequestUsage:
        return self._usage

    def count_tokens(
        self, messages: Sequence[LLMMessage], *, tools: Sequence[Tool | ToolSchema] = ()
    ) -> int:
        """An estimate, since an exact count needs a tokenizer that would have to be downloaded."""
        schemas = [tool.schema if isinstance(tool, Tool) else tool for tool in tools]
        return sum(len(str(part)) // 4 + 4 for part in (*(m.content for m in messages), *schemas))

    def remaining_tokens(
        self, messages: Sequence[LLMMessage], *, tools: Sequence[Tool | ToolSchema] = ()
    ) -> int:
        return _ASSUMED_WINDOW - self.count_tokens(messages, tools=tools)

    @property
    def capabilities(self) -> Any:
        return self.model_info

    @property
    def model_info(self) -> ModelInfo:
        return self._inner.model_info


def _calling_agent() -> str:
    try:
        name = _TEAM_ID.sub("", MessageHandlerContext.agent_id().type)
    except RuntimeError:  # called outside any agent, as by a factory
        return "team"
    return "selector" if name == "SelectorGroupChatManager" else name
