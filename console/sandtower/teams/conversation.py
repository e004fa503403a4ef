"""A team's conversation in Sandtower's own format, which is what checkpoints hold."""

from collections.abc import Iterable, Sequence

from autogen_agentchat.messages import BaseChatMessage, TextMessage, ToolCallSummaryMessage
from autogen_core import FunctionCall
from autogen_core.models import AssistantMessage, LLMMessage, UserMessage

from sandtower.core.fences import abridge_cut
from sandtower.core.text import well_formed
from sandtower.teams.interface import Message

USER = "user"
RUNNER = "runner"
TOOLS = "tools"
SANDTOWER = "sandtower"


class Conversation:
    def __init__(self, prompt: str, history: Sequence[Message]) -> None:
        self.messages = list(history)
        # A task that is forked or spoken to before its first turn has a history with no prompt.
        if not history or not history[0].text.startswith(prompt):
            self.messages.insert(0, Message(role="user", source=USER, text=prompt))
        self.cut_short: set[str] = set()  # replies that ended at a length limit
        self._seen: set[str] = set()
        self._posted: set[str] = set()

    def post(self, message: Message) -> TextMessage:
        """One of `messages`, in the form in which a team takes it."""
        posted = TextMessage(source=message.source, content=message.text)
        self._seen.add(posted.id)
        self._posted.add(posted.id)
        return posted

    def is_fresh_reply(self, message: BaseChatMessage) -> bool:
        """False for the task's text, for output, and for all that a checkpoint held."""
        return message.id not in self._posted

    def as_kept(self, text: str) -> str:
        """A message's text as models, the runner and checkpoints get it."""
        return abridge_cut(text) if text in self.cut_short else text

    def hear(self, message: BaseChatMessage) -> None:
        """Take in what an agent said, once however often it is heard."""
        if message.id in self._seen:
            return
        self._seen.add(message.id)
        said = self.as_kept(well_formed(message.to_model_text()))
        if isinstance(message, ToolCallSummaryMessage):
            new = [
                Message(
                    role="agent", source=message.source, text=describe_calls(message.tool_calls)
                ),
                Message(role="runner", source=TOOLS, text=said),
            ]
        else:
            new = [Message(role="agent", source=message.source, text=said)]
        self.messages += new


def describe_calls(calls: Iterable[FunctionCall]) -> str:
    return "\n".join(
        " ".join(f"Calling the tool {call.name} with {call.arguments}".split()) for call in calls
    )


def as_seen_by(agent: str, messages: Iterable[Message]) -> list[LLMMessage]:
    return [
        AssistantMessage(content=message.text, source=agent)
        if message.role == "agent" and message.source == agent
        else UserMessage(content=message.text, source=message.source)
        for message in messages
    ]
