"""A model that works through many turns, with a window that holds only a few of them."""

import re

from tests.support.endpoint import python, status
from tests.support.provider import tokens_in

OPENAI_REFUSAL = "This model's maximum context length is {window} tokens. You sent {tokens}."
# An own team that works through a `LongTask`.
TEAM = """
from autogen_agentchat.agents import AssistantAgent
from autogen_agentchat.conditions import TextMentionTermination
from autogen_agentchat.teams import RoundRobinGroupChat

def build(context):
    coder = AssistantAgent("coder", context.model_client, system_message=context.instructions)
    done = TextMentionTermination("are done", sources=["coder"])
    return RoundRobinGroupChat([coder, context.runner], termination_condition=done)
"""


class LongTask:
    """Each turn prints its number and a filler. The model knows its turn only from what it is sent.

    The block appends the number to a file, so that the file shows any turn lost or repeated.
    """

    def __init__(self, turns, window, filler=800, prose=0, refusal=OPENAI_REFUSAL):
        self.turns, self.window, self.refusal = turns, window, refusal
        self.summary = "The steps so far went well."
        self.taken, self.refused, self.summaries = [], [], []  # the requests
        self._filler, self._prose = filler, prose

    def __call__(self, exchange):
        body = exchange.body
        if (tokens := tokens_in(body)) > self.window:
            self.refused.append(body)
            status(400, self.refusal.format(window=self.window, tokens=tokens))(exchange)
        else:
            self.answer(exchange)

    def answer(self, exchange):
        messages = exchange.body["messages"]
        if messages[0]["content"].startswith("You summarise"):
            self.summaries.append(exchange.body)
            exchange.reply(self.summary)
            return
        self.taken.append(exchange.body)
        replies = [m["content"] or "" for m in messages if m["role"] == "assistant"]
        step = max([0, *map(int, re.findall(r"step = (\d+)", "".join(replies)))]) + 1
        if step > self.turns:
            exchange.reply(f"All {self.turns} steps are done.")
            return
        code = (
            f"step = {step}\n"
            "print(step, file=open('steps', 'a'))\n"
            f"print(step, 'x' * {self._filler})"
        )
        exchange.reply(f"{'word ' * self._prose}\n{python(code)}")
