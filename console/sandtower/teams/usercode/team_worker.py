"""The process in which a user's own team runs."""

import inspect
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from autogen_agentchat.base import Team
from pydantic import TypeAdapter

from sandtower.core.blocks import Code, RanBlock
from sandtower.core.errors import SandtowerError
from sandtower.core.spec import HostCode, TaskSpec
from sandtower.core.tools import ToolResult
from sandtower.models.address import address_of
from sandtower.models.api import Endpoint, ModelPrompt, Reply, ReplyPiece
from sandtower.models.faults import Fault
from sandtower.models.messages import Message
from sandtower.models.secrets import Secrets
from sandtower.teams.agent_framework.team import FrameworkTeam
from sandtower.teams.api import Brief, Remark
from sandtower.teams.autogen.client import SupervisedClient
from sandtower.teams.autogen.runner import RunnerAgent
from sandtower.teams.autogen.session import TeamSession
from sandtower.teams.autogen.tools import HostTool
from sandtower.teams.briefing import how_to_run_code
from sandtower.teams.usercode.context import TeamContext, TeamTask
from sandtower.teams.usercode.converse import converse
from sandtower.teams.usercode.factories import load_factory
from sandtower.teams.usercode.link import CallLink, Handlers
from sandtower.teams.usercode.worker import explain, is_users, serve


class RemoteTask:
    """Implements `teams.api.TaskApi` by asking the supervisor's process."""

    def __init__(self, link: CallLink, brief: Brief) -> None:
        self._link = link
        self._secrets = Secrets(brief.spec.model, brief.credentials)
        self.spec = brief.spec

    async def before_model_call(self) -> list[Message]:
        return await self._hear("before_model_call")

    async def before_own_work(self, agent: str) -> list[Message]:
        return await self._hear("before_own_work", agent)

    async def _hear(self, method: str, *arguments: str) -> list[Message]:
        messages, spec = await self._link.call(method, *arguments)
        self.spec = TaskSpec.model_validate(spec)
        return [Message.model_validate(message) for message in messages]

    async def complete(self, prompt: ModelPrompt) -> Reply | None:
        reply = await self._link.call("complete", prompt)
        return None if reply is None else Reply.model_validate(reply)

    def record(self, event: Remark) -> None:
        self._link.tell("record", event)

    async def run_blocks(self, blocks: Sequence[Code]) -> list[RanBlock]:
        ran = await self._link.call("run_blocks", blocks)
        return [RanBlock.model_validate(block) for block in ran]

    async def call_tool(self, name: str, arguments: str) -> ToolResult:
        return ToolResult.model_validate(await self._link.call("call_tool", name, arguments))

    async def ask(self, agent: str, question: str) -> str:
        return str(await self._link.call("ask", agent, question))

    async def finish_turn(self, messages: Sequence[Message]) -> None:
        """The team's own tools, clients and executors can read the key, and so give it away."""
        kept = [
            message if message.role == "user" else self._secrets.hide_within(message.model_dump())
            for message in messages
        ]
        await self._link.call("finish_turn", kept)


class _Relay:
    """Passes the pieces of a reply on to the supervisor's watcher with this number."""

    def __init__(self, link: CallLink, watcher: int) -> None:
        self._link, self._watcher = link, watcher

    def on_headers(self, headers: Mapping[str, str]) -> None:
        """An AutoGen client shows none."""

    def on_piece(self, piece: ReplyPiece) -> None:
        self._link.tell("piece", self._watcher, piece.text)

    async def rest(self) -> None:
        """This process reads for one task only, and needs none."""


class TeamWorker:
    """Answers the supervisor's calls: it runs the team, and any model client of its own."""

    def __init__(self, link: CallLink) -> None:
        self._link = link
        self._endpoint: Endpoint | None = None  # set for a client that only AutoGen can call

    def handlers(self) -> Handlers:
        return {"run": self._run, "send": self._send}

    async def _run(self, code: Any, sent: Any) -> str:
        factory, brief = HostCode.model_validate(code), TypeAdapter(Brief).validate_python(sent)
        api = RemoteTask(self._link, brief)
        session = TeamSession(brief, api)
        if not address_of(brief.spec.model, brief.credentials).speaks_openai:
            from sandtower.teams.autogen.connect import connect  # loading the SDK takes a second

            self._endpoint = await connect(brief.spec.model, brief.credentials, session.secrets)
        inputs = tuple(file.path for file in brief.inputs if file.kind != "folder")
        framework = FrameworkTeam(session, api.complete, self._endpoint)
        context = TeamContext(
            model_client=SupervisedClient(session, api.complete, self._endpoint),
            runner=RunnerAgent(session, when_idle="There was no code to run."),
            tools=[HostTool(schema, session) for schema in brief.tools],
            task=TeamTask(brief.task, brief.name, brief.spec.prompt, inputs, brief.spec),
            sandbox=session.sandbox_description,
            instructions=f"{how_to_run_code(brief.spec)}\n\n{session.sandbox_description}",
            _framework=framework,
        )
        return await session.drive(_build_and_run(factory, context, session, framework))

    async def _send(self, watcher: int, sent: Any) -> Reply | Fault:
        assert self._endpoint is not None
        prompt = ModelPrompt.model_validate(sent)
        return await self._endpoint.send(prompt, frozenset(), _Relay(self._link, watcher))


async def _build_and_run(
    factory: HostCode, context: TeamContext, session: TeamSession, framework: FrameworkTeam
) -> str:
    stage = "does not load"
    try:
        build = load_factory(factory)
        stage = "could not be built"
        team = build(context)
        team = await team if inspect.isawaitable(team) else team
        if not isinstance(team, Team) and not framework.can_run(team):
            raise TypeError(
                f"the factory returned {type(team).__name__}, not an AutoGen team, "
                "nor an agent or a workflow of Microsoft Agent Framework"
            )
        stage = "failed"
        running = converse(team, session) if isinstance(team, Team) else framework.run(team)
        return session.secrets.hide(await running)
    except (Exception, SystemExit) as error:
        cause = session.secrets.line(_cause(error, factory.folder), 400)
        raise SandtowerError(f"The team {factory.target} {stage}: {cause}", "team") from error


def _cause(error: BaseException, folder: str) -> str:
    # AutoGen passes an agent's exception on as text, traceback and all.
    what, wrapped, trace = str(error).partition("\nTraceback:\n")
    if not wrapped:
        return explain(error, folder)
    for file, line in reversed(re.findall(r'File "(.+)", line (\d+)', trace)):
        if is_users(file, folder):
            return f"{what} ({Path(file).name}, line {line})"
    return what


if __name__ == "__main__":
    serve(lambda link: TeamWorker(link).handlers())
