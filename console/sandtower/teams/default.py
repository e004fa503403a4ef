"""The default team: a coder and the runner, taking turns until the coder answers."""

from collections.abc import Sequence

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.teams import RoundRobinGroupChat
from autogen_core.model_context import UnboundedChatCompletionContext
from autogen_core.models import ChatCompletionClient

from sandtower.core.fences import is_refusal, read_reply
from sandtower.models.faults import refusal
from sandtower.models.messages import as_seen_by
from sandtower.teams.autogen.messages import to_autogen
from sandtower.teams.briefing import HOW_TO_ANSWER, HOW_TO_RUN_CODE
from sandtower.teams.runner import Runner
from sandtower.teams.session import Session
from sandtower.teams.usercode.tools import HostTool

CODER = "coder"
_ROLE = "You solve the user's task by writing code that runs in a sandbox."


async def run_default_team(
    session: Session, client: ChatCompletionClient, tools: Sequence[HostTool]
) -> str:
    answer = _answer(session)
    if answer and not is_refusal(answer) and not await session.asked_for_more():
        return answer
    parts = (_ROLE, HOW_TO_RUN_CODE, HOW_TO_ANSWER, session.sandbox_description)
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
    team = RoundRobinGroupChat([coder, Runner(session, when_idle="")], max_turns=2)
    while True:
        await team.run()
        answer = _answer(session)
        if is_refusal(answer):
            raise refusal(answer)
        if answer:
            return answer


def _answer(session: Session) -> str:
    """The runner responds to everything but an answer."""
    last = session.conversation.messages[-1]
    if last.role != "agent":
        return ""
    return read_reply(last.text, session.api.spec.limits.blocks).answer
