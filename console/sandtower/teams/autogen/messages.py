"""AutoGen's messages as Sandtower's, and back."""

from collections.abc import Iterable, Iterator

from autogen_core import FunctionCall, Image
from autogen_core.models import (
    AssistantMessage,
    FunctionExecutionResult,
    FunctionExecutionResultMessage,
    LLMMessage,
    SystemMessage,
    UserMessage,
)

from sandtower.core.text import well_formed
from sandtower.models.messages import (
    IMAGE,
    OPERATOR,
    RUNNER,
    SANDTOWER,
    USER,
    Message,
    Role,
    ToolCall,
)
from sandtower.models.shaping import parts_of

# The source of a tool's result in the checkpoints of format 1, which held no calls.
TOOLS = "tools"
_ROLES: dict[str, Role] = {
    **dict.fromkeys((USER, OPERATOR, SANDTOWER), "user"),
    **dict.fromkeys((RUNNER, TOOLS), "runner"),
}


def from_autogen(context: Iterable[LLMMessage]) -> Iterator[Message]:
    caller = ""
    for message in context:
        if isinstance(message, SystemMessage):
            yield Message(role="system", source=SANDTOWER, text=well_formed(message.content))
        elif isinstance(message, UserMessage):
            yield _heard(message)
        elif isinstance(message, AssistantMessage):
            caller = message.source
            yield said_by(caller, message.content, message.thought)
        else:
            yield from (result_for(caller, result) for result in message.content)


def said_by(agent: str, content: str | list[FunctionCall], thought: str | None) -> Message:
    """Beside tool calls, AutoGen's `thought` is the reply's text."""
    if isinstance(content, str):
        return Message(role="agent", source=agent, text=well_formed(content))
    calls = (ToolCall(id=c.id, name=c.name, arguments=well_formed(c.arguments)) for c in content)
    return Message(role="agent", source=agent, text=well_formed(thought or ""), calls=tuple(calls))


def result_for(agent: str, result: FunctionExecutionResult) -> Message:
    text, is_error = well_formed(result.content), bool(result.is_error)
    return Message(role="tool", source=agent, text=text, call_id=result.call_id, is_error=is_error)


def to_autogen(messages: Iterable[Message]) -> list[LLMMessage]:
    """`messages` are one agent's view, in which the role "agent" is its own."""
    context: list[LLMMessage] = []
    names: dict[str, str] = {}
    for message in messages:
        if message.role == "system":
            context.append(SystemMessage(content=message.text))
        elif message.role == "agent":
            names = {call.id: call.name for call in message.calls}
            thought = message.text if message.calls and message.text else None
            content = content_of(message)
            context.append(
                AssistantMessage(content=content, thought=thought, source=message.source)
            )
        elif message.role == "tool":
            result = FunctionExecutionResult(
                content=message.text,
                name=names.get(message.call_id, ""),
                call_id=message.call_id,
                is_error=message.is_error,
            )
            if context and isinstance(context[-1], FunctionExecutionResultMessage):
                context[-1].content.append(result)
            else:
                context.append(FunctionExecutionResultMessage(content=[result]))
        else:
            context.append(UserMessage(content=_parts(message), source=message.source))
    return context


def content_of(reply: Message) -> str | list[FunctionCall]:
    return [FunctionCall(call.id, call.arguments, call.name) for call in reply.calls] or reply.text


def _heard(message: UserMessage) -> Message:
    parts = [message.content] if isinstance(message.content, str) else message.content
    return Message(
        role=_ROLES.get(message.source, "report"),
        source=message.source,
        text=well_formed("\n".join(part if isinstance(part, str) else IMAGE for part in parts)),
        images=tuple(part.data_uri for part in parts if isinstance(part, Image)),
    )


def _parts(message: Message) -> str | list[str | Image]:
    if not message.images:
        return message.text
    return [Image.from_uri(part) if is_image else part for is_image, part in parts_of(message)]
