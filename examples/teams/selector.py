"""An analyst and a writer. The model picks who speaks, but code always goes to the runner.

sandtower run "How did revenue change from July to August in sales.csv?" \
    --input examples/sales.csv --team examples/teams/selector.py:build
"""

from collections.abc import Sequence

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.conditions import SourceMatchTermination
from autogen_agentchat.messages import BaseAgentEvent, BaseChatMessage
from autogen_agentchat.teams import SelectorGroupChat

from sandtower import TeamContext


def build(context: TeamContext) -> SelectorGroupChat:
    analyst = AssistantAgent(
        "analyst",
        context.model_client,
        description="Writes code to get the figures that are still missing.",
        system_message="You are the analyst. Compute what the task needs.\n\n"
        + context.instructions,
    )
    writer = AssistantAgent(
        "writer",
        context.model_client,
        description="Writes the final answer, once all figures are known.",
        system_message="You are the writer. Answer in two plain sentences, from the figures found.",
    )

    def after_analyst(thread: Sequence[BaseAgentEvent | BaseChatMessage]) -> str | None:
        return context.runner.name if thread[-1].source == analyst.name else None

    return SelectorGroupChat(
        [analyst, context.runner, writer],
        context.model_client,
        selector_func=after_analyst,
        candidate_func=lambda _: [analyst.name, writer.name],
        termination_condition=SourceMatchTermination([writer.name]),
    )
