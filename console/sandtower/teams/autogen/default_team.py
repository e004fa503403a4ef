"""The default team: a coder and the runner, taking turns until the coder answers."""

from collections.abc import Sequence

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_core.model_context import UnboundedChatCompletionContext
from autogen_core.models import ChatCompletionClient

from sandtower.core.fences import is_refusal
from sandtower.models.faults import refusal
from sandtower.models.messages import as_seen_by
from sandtower.teams.autogen.messages import to_autogen
from sandtower.teams.autogen.reading import read_beside_loop
from sandtower.teams.autogen.runner import RunnerAgent
from sandtower.teams.autogen.session import TeamSession
from sandtower.teams.autogen.tools import HostTool
from sandtower.teams.briefing import HOW_TO_ANSWER, how_to_run_code

CODER = "coder"
_ROLE = "You solve the user's task by writing code that runs in a sandbox."


async def run_default_team(
    session: TeamSession, client: ChatCompletionClient, tools: Sequence[HostTool]
) -> str:
    answer = await _answer(session)
    if answer and not is_refusal(answer) and not await session.asked_for_more():
        return answer
    parts = (_ROLE, how_to_run_code(session.brief.spec), HOW_TO_ANSWER, session.sandbox_description)
    history = to_autogen(as_seen_by(CODER, session.conversation.messages))
    coder = AssistantAgent(
        CODER,
        client,
        tools=list(tools) or None,
        system_message="\n\n".join(parts),
        model_context=UnboundedChatCompletionContext(history),
        model_client_stream=True,
    )
    # Each run is one whole turn. No stop word or message count can end it on code that never ran.
    team = RoundRobinGroupChat([coder, RunnerAgent(session, when_idle="")], max_turns=2)
    while True:
        await team.run()
        answer = await _answer(session)
        if is_refusal(answer):
            raise refusal(answer)
        if answer:
            return answer


async def _answer(session: TeamSession) -> str:
    """The coder's answer, if it has given one. Any other reply has the runner's after it."""
    last = session.conversation.messages[-1]
    if last.role != "agent":
        return ""
    reading = await read_beside_loop(last.text, session.api.spec.limits.blocks)
    return reading.answer
