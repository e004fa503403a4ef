"""Puts a newly built team where a checkpoint's messages left off.

AutoGen's saved state is never stored. It is written anew from the messages, so a checkpoint
outlives an edit to the factory, and can hold no code that is still waiting to run.
"""

from collections.abc import Sequence
from typing import Any, cast

from autogen_agentchat.base import Team
from autogen_agentchat.messages import TextMessage
from autogen_agentchat.teams import BaseGroupChat, GraphFlow, MagenticOneGroupChat
from autogen_core import AgentId

from sandtower.models.messages import Message, as_seen_by
from sandtower.teams.autogen.messages import TOOLS, to_autogen
from sandtower.teams.autogen.session import TeamSession


class AlreadyDone(Exception):
    """The team had met its termination condition, and nothing has been said since."""


async def restore(team: Team, session: TeamSession) -> list[TextMessage] | None:
    """Returns the task to run the team with, or None if it only has to go on."""
    conversation = session.conversation
    history = [message for message in conversation.messages if not message.private]
    spoken = [conversation.post(m) for m in history if m.role != "user" and m.source != TOOLS]
    if not spoken or not isinstance(team, BaseGroupChat) or isinstance(team, MagenticOneGroupChat):
        return [conversation.post(message) for message in history]

    thread = [conversation.post(history[0]), *spoken]
    await team.save_state()  # this makes the team create its manager
    turns = await _replay_termination(team, thread)
    graph_ended = isinstance(team, GraphFlow) and await _replay_graph(team, spoken)
    finished = turns is None or graph_ended
    if finished:
        if not await session.asked_for_more():
            raise AlreadyDone
        thread.append(conversation.post(conversation.messages[-1]))
        await team.reset()

    state = await team.save_state()
    *members, manager = state["agent_states"].values()
    names = list(state["agent_states"])[:-1]
    for name, member in zip(names, members, strict=True):
        _restore_member(name, member, session)
    manager["message_thread"] = [message.dump() for message in thread]
    if not finished:
        manager["current_turn"] = turns
        _restore_order(manager, names, history)
    await team.load_state(state)
    return None


async def _replay_termination(team: BaseGroupChat, thread: Sequence[TextMessage]) -> int | None:
    """The turns taken since the team last stopped, or None if its last message stopped it."""
    condition, most = team._termination_condition, team._max_turns
    turns, stopped = -1, False  # the first message is the task, which is no turn
    for message in thread:
        turns += 1
        condition_met = condition is not None and await condition([message]) is not None
        stopped = condition_met or turns == most
        if stopped:
            turns = 0
            if condition is not None:
                await condition.reset()
    return None if stopped else turns


async def _replay_graph(team: GraphFlow, spoken: Sequence[TextMessage]) -> bool:
    """Whether the graph has been walked to its end."""
    address = AgentId(team._group_chat_manager_topic_type, team._team_id)
    manager = cast(Any, await team._runtime.try_get_underlying_agent_instance(address))
    due: list[str] = []
    for message in spoken:
        if not due and not manager._ready:  # it ended here once, and was then told to go on
            manager._reset_execution_state()
        due = due or await manager.select_speaker([])
        if message.source in due:
            due.remove(message.source)
            await manager.update_message_thread([message])
    manager._ready.extendleft(due)
    return not manager._ready


def _restore_member(name: str, member: dict[str, Any], session: TeamSession) -> None:
    history = session.conversation.messages
    if context := member["agent_state"].get("llm_context"):
        context["messages"] += [m.model_dump() for m in to_autogen(as_seen_by(name, history))]
    else:
        own = [place for place, message in enumerate(history) if message.source == name]
        unheard = history[own[-1] + 1 :] if own else history
        member["message_buffer"] = [
            session.conversation.post(m).dump() for m in unheard if not m.private
        ]


def _restore_order(manager: dict[str, Any], names: list[str], history: Sequence[Message]) -> None:
    last = next((m.source for m in reversed(history) if m.source in names), None)
    if last is not None:
        order = {
            "next_speaker_index": (names.index(last) + 1) % len(names),
            "previous_speaker": last,
            "current_speaker": last,
        }
        manager.update({key: value for key, value in order.items() if key in manager})
