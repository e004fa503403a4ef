"""What an agent's context looks like by the time that it reaches the model."""

from collections import defaultdict
from collections.abc import Sequence

from autogen_core.models import (
    AssistantMessage,
    FunctionExecutionResultMessage,
    LLMMessage,
    SystemMessage,
    UserMessage,
)

from sandtower.core.text import well_formed
from sandtower.teams.conversation import RUNNER, USER
from sandtower.teams.interface import Message


class Asides:
    """Messages that arrive while a team runs. Every agent gets each, and keeps it in its place.

    They are not posted to the team, where they would reach the runner and shift the turns.
    """

    def __init__(self) -> None:
        self._messages: list[UserMessage] = []
        self._anchors: dict[str, list[LLMMessage]] = defaultdict(list)  # what each one follows

    def add(self, message: Message) -> None:
        self._messages.append(UserMessage(content=message.text, source=message.source))

    def weave(self, agent: str, context: Sequence[LLMMessage]) -> list[LLMMessage]:
        if not context or not self._messages:
            return list(context)
        anchors = self._anchors[agent]
        anchors += [context[-1]] * (len(self._messages) - len(anchors))
        places = {id(message): place for place, message in enumerate(context)}
        # A context that forgets old messages, or is built anew for each call, has lost the anchor.
        early = next((n for n, m in enumerate(context) if isinstance(m, UserMessage)), None)
        following = defaultdict(list)
        for anchor, aside in zip(anchors, self._messages, strict=True):
            place = places.get(id(anchor), len(context) - 1 if early is None else early)
            following[place].append(aside)
        return [m for place, own in enumerate(context) for m in (own, *following[place])]


def alternate(messages: Sequence[LLMMessage]) -> list[LLMMessage]:
    """One system message, then user and assistant in turn, as strict chat templates demand."""
    system = "\n\n".join(m.content for m in messages if isinstance(m, SystemMessage))
    turns: list[LLMMessage] = []
    for message in messages:
        last = turns[-1] if turns else None
        if isinstance(message, FunctionExecutionResultMessage):
            turns.append(message)
        elif isinstance(message, UserMessage) and message.content:
            if isinstance(last, UserMessage):
                turns[-1] = _join(last, _signed(message))
            else:
                turns.append(message if message.source == RUNNER else _signed(message))
        elif isinstance(message, AssistantMessage):
            if isinstance(last, AssistantMessage) or last is None:
                turns.append(_GO_ON)
            if isinstance(message.content, str):
                text = message.content if message.content.strip() else "(no reply)"
                message = AssistantMessage(content=text, source=message.source)
            turns.append(message)
    if not turns or isinstance(turns[-1], AssistantMessage):
        turns.append(_GO_ON)
    return [SystemMessage(content=well_formed(system)), *turns] if system else turns


_GO_ON = UserMessage(content="Go on.", source=USER)


def _signed(message: UserMessage) -> UserMessage:
    """Several speakers share the user's role, so the text says who speaks."""
    if message.source == USER:
        return message
    name, content = f"{message.source}:", message.content
    return UserMessage(
        content=well_formed(f"{name} {content}") if isinstance(content, str) else [name, *content],
        source=message.source,
    )


def _join(first: UserMessage, second: UserMessage) -> UserMessage:
    a, b = first.content, second.content
    if isinstance(a, str) and isinstance(b, str):
        return UserMessage(content=f"{a.rstrip()}\n\n{b}", source=first.source)
    parts = [*([a] if isinstance(a, str) else a), *([b] if isinstance(b, str) else b)]
    return UserMessage(content=parts, source=first.source)
