"""A supervisor's side of the team interface that records what it is asked, and runs nothing."""

import asyncio
import contextlib
import json
import math
from types import SimpleNamespace

import psutil
import pytest

from sandtower.core.blocks import RanBlock
from sandtower.core.errors import SandtowerError
from sandtower.core.readings import Image
from sandtower.core.spec import Credentials, ModelSpec, TaskSpec
from sandtower.core.tools import ToolResult
from sandtower.models.address import address_of
from sandtower.models.memory import Memory
from sandtower.models.messages import Message
from sandtower.models.pace import health
from sandtower.models.pace.pace import Pace
from sandtower.models.shaping import RESULTS_SEEN
from sandtower.teams.api import Brief
from sandtower.teams.toolbox import Toolbox
from tests.support.waiting import eventually

IMAGE = Image(reference="image", digest="sha256:0", python="3.12.1", packages=("pandas 2.2.3",))


class Bench:
    id = "t1"

    def __init__(self, endpoint):
        self.endpoint = endpoint
        self.spec = None
        self.pace = None  # kept from run to run, as by a supervisor. None stands for a new one
        self.memory = Memory()
        self.inbox = []
        self.events = []
        self.pieces = []
        self.thoughts = []
        self.ran = []
        self.tool_calls = []
        self.checkpoints = []
        self.memories = []  # one for each checkpoint
        self.interrupted = asyncio.Event()
        self.questions = []
        self.answers = asyncio.Queue()
        self._one_call = asyncio.Lock()

    async def run(
        self,
        *steps,
        prompt="the task",
        history=(),
        memory=None,
        inputs=(),
        credentials=None,
        model=None,
        **spec,
    ):
        from sandtower.teams.run import run_team

        model = ModelSpec(**{"base_url": self.endpoint.url, **(model or {})})
        self.spec = TaskSpec(prompt=self.endpoint.script(prompt, *steps), model=model, **spec)
        credentials = credentials or Credentials()
        self.prepare(self.spec, credentials, memory)
        self.toolbox = Toolbox(self.spec, credentials)
        try:
            tools = await self.toolbox.open()
            return await run_team(
                Brief(self.id, "name", self.spec, credentials, IMAGE, inputs, history, tools), self
            )
        finally:
            await self.toolbox.close()
            self.pace.leave(self.id)

    async def converse(self, factory, history=(), prompt="the task", tools=(), **spec):
        """Run an own team in this process. `tools` are the names of host tools that echo."""
        from sandtower.models.calls import ModelCaller
        from sandtower.teams.autogen.client import SupervisedClient
        from sandtower.teams.autogen.connect import connect
        from sandtower.teams.autogen.runner import RunnerAgent, SupervisedExecutor
        from sandtower.teams.autogen.session import TeamSession
        from sandtower.teams.autogen.tools import HostTool
        from sandtower.teams.usercode.converse import converse

        async def echo(name, arguments):
            return ToolResult(outcome="ok", text=f"{name} got {arguments}")

        spec = TaskSpec(prompt=prompt, model=ModelSpec(base_url=self.endpoint.url), **spec)
        self.prepare(spec, Credentials())
        self.toolbox = SimpleNamespace(run=echo)
        history = [Message.model_validate_json(m.model_dump_json()) for m in history]
        session = TeamSession(Brief(self.id, "n", spec, Credentials(), IMAGE, (), history), self)
        endpoint = await connect(spec.model, Credentials(), session.secrets)
        try:
            caller = await ModelCaller.open(endpoint, self, session.secrets)
            context = SimpleNamespace(
                model_client=SupervisedClient(session, caller.complete, endpoint),
                runner=RunnerAgent(session, "idle"),
                executor=SupervisedExecutor(session),
                tools=[HostTool({"name": name}, session) for name in tools],
                sandbox=session.sandbox_description,
                instructions=session.sandbox_description,
            )
            return await session.drive(converse(factory(context), session))
        finally:
            await endpoint.close()

    def prepare(self, spec, credentials, memory=None):
        self.spec, self.memory = spec, memory or Memory()
        address = address_of(spec.model, credentials)
        if self.pace is None or self.pace.address != address:
            self.pace = Pace(address)
        self.pace.reopen(has_answered=False)
        self.pace.join(self.id, spec.model)

    async def resume(self, turn, *steps, **options):
        """Go on after a turn as a new supervisor would, from what its journal holds."""
        self.pace = None
        history = [
            Message.model_validate_json(m.model_dump_json()) for m in self.checkpoints[turn - 1]
        ]
        memory = Memory.model_validate_json(self.memories[turn - 1].model_dump_json())
        del self.checkpoints[turn:], self.memories[turn:]
        return await self.run(*steps, history=history, memory=memory, **options)

    async def failure(self, *steps, **options):
        try:
            answer = await self.run(*steps, **options)
        except SandtowerError as error:
            failure = error
        else:
            raise AssertionError(f"the team answered {answer!r}")
        assert "\n" not in str(failure)
        assert "Traceback" not in str(failure)
        return failure

    def say(self, text):
        self.inbox.append(Message(role="user", source="operator", text=text))

    def recorded(self, kind):
        return [event for event in self.events if event.type == kind]

    def sent(self, call=-1):
        """The role and the text of each message in a model call."""
        return [(m["role"], m.get("content")) for m in self.endpoint.calls[call]["messages"]]

    async def decide(self, code):
        return RanBlock(**code.model_dump(), outcome="ok", exit_code=0, output=f"ran {code.code}")

    # The TaskApi protocol

    async def before_model_call(self):
        if len(self.checkpoints) >= self.spec.budget.max_turns:
            raise SandtowerError("Out of turns.", "turns")
        return await self.before_own_work("")

    async def before_own_work(self, agent):
        """Its budgets are tested on a real supervisor."""
        messages, self.inbox = self.inbox, []
        return messages

    async def interruption(self):
        await self.interrupted.wait()
        self.interrupted.clear()

    async def call_outdated(self):
        await asyncio.Event().wait()

    def require_budget(self):
        spent = sum(getattr(event, "tokens", None) or 0 for event in self.events)
        if spent >= (self.spec.budget.token_budget or math.inf):
            raise SandtowerError("Out of tokens.", "token_budget")

    def waiting_for_pace(self):
        return contextlib.nullcontext()

    is_watched = False

    def stream(self, agent, text, reasoning):
        if text:
            (self.thoughts if reasoning else self.pieces).append((agent, text))

    def record(self, event):
        event.model_dump_json()  # as the journal does
        self.events.append(event)

    async def run_blocks(self, blocks):
        results = []
        for code in blocks:
            results.append(await self.decide(code))
            self.ran.append(code.code.strip())
            if results[-1].outcome != "ok":
                break
        return results

    async def call_tool(self, name, arguments):
        async with self._one_call:
            self.tool_calls.append((name, json.loads(arguments)))
            return await self.toolbox.run(name, arguments)

    async def ask(self, agent, question):
        self.questions.append((agent, question))
        return await self.answers.get()

    async def finish_turn(self, messages):
        self.checkpoints.append(list(messages))
        self.memories.append(self.memory)


@pytest.fixture
def bench(endpoint, monkeypatch):
    monkeypatch.setattr(health, "FIRST_WAIT", 0.01)
    return Bench(endpoint)


def by_agent(**scripts):
    """A step for a team whose system messages begin with their agents' names.

    Each agent's nth step answers a context that holds n of its own replies.
    """

    def step(exchange):
        messages = exchange.body["messages"]
        name = messages[0]["content"].split()[0]
        script = scripts.get(name) or scripts["other"]
        replies = sum(
            m["role"] == "assistant" and m["content"] != RESULTS_SEEN.text for m in messages
        )
        own = script[min(replies, len(script) - 1)]
        if callable(own):
            own(exchange)
        else:
            exchange.reply(own)

    return step


def calls(*wanted, saying=""):
    """A step that calls tools, each given as its name and its arguments."""

    def step(exchange):
        exchange.begin()
        if saying:
            exchange.send_delta({"content": saying})
        for index, (name, arguments) in enumerate(wanted):
            text = json.dumps(arguments)
            head = {"id": f"call{index}", "function": {"name": name, "arguments": text[:3]}}
            for part in (head, {"function": {"arguments": text[3:]}}):
                exchange.send_delta({"tool_calls": [{"index": index, **part}]})
        exchange.send_delta({}, "tool_calls")
        exchange.send_usage("")
        exchange.end()

    return step


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def started(folder):
    """Wait for host code to write its process id."""
    file = folder / "pid"
    return int(await eventually(lambda: file.exists() and file.read_text()))
