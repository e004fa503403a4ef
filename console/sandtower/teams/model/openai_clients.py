"""AutoGen's OpenAI clients, with a stream reader of our own.

The stock reader takes a cut stream for a whole one, loses a finish reason that arrives together
with the usage, warns on stderr, and builds a pydantic model and a task for every chunk.
"""

from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import Any, Literal

import openai
import openai.resources.chat  # the SDK would load this on first use, and stall the event loop
from autogen_core import CancellationToken
from autogen_core.models import CreateResult, LLMMessage
from autogen_core.tools import Tool, ToolSchema
from autogen_ext.models.openai import (
    AzureOpenAIChatCompletionClient,
    BaseOpenAIChatCompletionClient,
    OpenAIChatCompletionClient,
)
from pydantic import BaseModel

from sandtower.teams.model.stream import Assembler

ToolChoice = Tool | Literal["auto", "required", "none"]


class _Streaming(BaseOpenAIChatCompletionClient):
    _ask_for_usage = True

    def bill_to(self, organization: str | None, project: str | None) -> None:
        """Replaces what the SDK took from this process's environment."""
        self._client.organization, self._client.project = organization, project

    async def create_stream(
        self,
        messages: Sequence[LLMMessage],
        *,
        tools: Sequence[Tool | ToolSchema] = (),
        tool_choice: ToolChoice = "auto",
        json_output: bool | type[BaseModel] | None = None,
        extra_create_args: Mapping[str, Any] = {},
        cancellation_token: CancellationToken | None = None,
        max_consecutive_empty_chunk_tolerance: int = 0,
        include_usage: bool | None = None,
    ) -> AsyncGenerator[str | CreateResult, None]:
        """An empty piece is a sign of life, such as a part of a tool call."""
        call = self._process_create_args(
            messages, tools, tool_choice, json_output, extra_create_args
        )
        request = {**call.create_args, "messages": call.messages, "stream": True}
        if call.tools:
            request["tools"] = call.tools
        if shape := call.response_format:
            schema = {"name": shape.__name__, "schema": shape.model_json_schema()}
            request["response_format"] = {"type": "json_schema", "json_schema": schema}
        reply = Assembler()
        while True:
            request["stream_options"] = (
                {"include_usage": True} if self._ask_for_usage else openai.omit
            )
            try:
                chat = self._client.chat.completions.with_streaming_response
                async with chat.create(**request) as response:
                    async for data in response.iter_bytes():
                        if (piece := reply.feed(data)) is not None:
                            yield piece
                        # Reading a chunked body to its end lets the connection be used again.
                        if reply.done and "transfer-encoding" not in response.headers:
                            break
                break
            except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
                if not self._ask_for_usage or "stream_options" not in str(error):
                    raise
                self._ask_for_usage = False
        yield reply.finish()


class OpenAIClient(_Streaming, OpenAIChatCompletionClient):
    pass


class AzureClient(_Streaming, AzureOpenAIChatCompletionClient):
    pass
