"""Runs a user's own team until its termination condition stops it, and finds its answer."""

import itertools
from collections.abc import Sequence

from autogen_agentchat.base import TaskResult, Team
from autogen_agentchat.messages import BaseChatMessage

from sandtower.core.events import Noted
from sandtower.core.fences import read_reply
from sandtower.models.messages import RUNNER, Message
from sandtower.teams.autogen.session import TeamSession
from sandtower.teams.usercode.restore import AlreadyDone, restore


async def converse(team: Team, session: TeamSession) -> str:
    conversation = session.conversation
    try:
        task = await restore(team, session)
    except AlreadyDone:
        return _answer(conversation.messages, None)
    reason = None
    async for event in team.run_stream(task=task):
        if isinstance(event, BaseChatMessage):
            conversation.hear(event)
        elif isinstance(event, TaskResult):
            reason = event.stop_reason
    last = conversation.messages[-1]
    if last.role == "agent" and read_reply(last.text).blocks:
        ending = session.secrets.line(f"The team stopped before its last code ran: {reason}")
        session.api.record(Noted(text=ending, level="warning"))
    if session.unsaved:
        await session.guard(session.finish_turn(), None)
    return _answer(conversation.messages, reason)


def _answer(messages: Sequence[Message], reason: str | None) -> str:
    """The last thing said that is neither code nor a bare stop word."""
    for place, message in reversed(list(enumerate(messages))):
        if message.role == "runner" and _has_output(message, messages[:place]):
            return message.text.strip()
        if message.role == "report":
            return message.text.strip()
        if message.role == "agent" and not message.calls:
            reading = read_reply(message.text)
            if reading.flaw == "length":
                raise RuntimeError(f"it stopped on a reply of {message.source} that was cut off")
            if reading.answer:
                return reading.answer
    raise RuntimeError(f"it stopped with no answer ({reason})")


def _has_output(message: Message, earlier: Sequence[Message]) -> bool:
    if message.has_output is not None:
        return message.has_output
    # In an older checkpoint it is a tool's result, or it is output if its turn had code to run.
    turn = itertools.takewhile(lambda other: other.source != RUNNER, reversed(earlier))
    replies = [other.text for other in turn if other.role == "agent"]
    return message.source != RUNNER or any(read_reply(reply).blocks for reply in replies)
