"""A planner, a coder and a reviewer, who take turns until the reviewer accepts the result.

sandtower run "Which region had the highest total revenue in sales.csv?" \
    --input examples/sales.csv --team examples/teams/review.py:build
"""

from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.conditions import TextMentionTermination
from autogen_agentchat.teams import RoundRobinGroupChat

from sandtower import TeamContext


def build(context: TeamContext) -> RoundRobinGroupChat:
    planner = AssistantAgent(
        "planner",
        context.model_client,
        system_message="You are the planner. List the few steps that remain. Write no code.\n\n"
        + context.sandbox,
    )
    coder = AssistantAgent(
        "coder",
        context.model_client,
        system_message="You are the coder. Carry out the plan.\n\n" + context.instructions,
    )
    reviewer = AssistantAgent(
        "reviewer",
        context.model_client,
        system_message="You are the reviewer. If the output settles the task, give the final "
        "answer and end with TERMINATE. Otherwise say what is wrong.",
    )
    # The reviewer may quote code, which is not meant to run again.
    context.runner.sources = ["coder"]
    return RoundRobinGroupChat(
        [planner, coder, context.runner, reviewer],
        # With `sources`, the word ends nothing when it appears in the task, in code or in output.
        termination_condition=TextMentionTermination("TERMINATE", sources=["reviewer"]),
    )
