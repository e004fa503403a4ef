"""The process in which a user's own team runs."""

import inspect
import re
from pathlib import Path
from typing import Any

from autogen_agentchat.base import Team
from autogen_core.tools import ToolSchema
from pydantic import TypeAdapter

from sandtower.core.errors import SandtowerError
from sandtower.core.spec import HostCode
from sandtower.models.address import address_of
from sandtower.models.api import Endpoint
from sandtower.teams.api import Brief
from sandtower.teams.autogen.client import SupervisedClient
from sandtower.teams.autogen.runner import RunnerAgent
from sandtower.teams.autogen.session import TeamSession
from sandtower.teams.autogen.tools import HostTool
from sandtower.teams.briefing import HOW_TO_RUN_CODE
from sandtower.teams.usercode.context import TeamContext, TeamTask
from sandtower.teams.usercode.converse import converse
from sandtower.teams.usercode.link import CallLink, Handlers
from sandtower.teams.usercode.remote_endpoint import serve_call
from sandtower.teams.usercode.remote_task import RemoteTask
from sandtower.teams.usercode.worker import explain, is_users, load, serve


class TeamWorker:
    """Answers the supervisor's calls: it runs the team, and any model client of its own."""

    def __init__(self, link: CallLink) -> None:
        self._link = link
        self._endpoint: Endpoint | None = None  # set for a client that only AutoGen can call

    def handlers(self) -> Handlers:
        return {"run": self._run, "send": self._send}

    async def _run(self, code: Any, sent: Any, schemas: list[ToolSchema]) -> str:
        factory, brief = HostCode.model_validate(code), TypeAdapter(Brief).validate_python(sent)
        api = RemoteTask(self._link, brief.spec)
        session = TeamSession(brief, api)
        if not address_of(brief.spec.model, brief.credentials).speaks_openai:
            from sandtower.teams.autogen.connect import connect  # loading the SDK takes a second

            self._endpoint = await connect(brief.spec.model, brief.credentials, session.secrets)
        inputs = tuple(file.path for file in brief.inputs if file.kind != "folder")
        context = TeamContext(
            model_client=SupervisedClient(session, api.complete, self._endpoint),
            runner=RunnerAgent(session, when_idle="There was no code to run."),
            tools=[HostTool(schema, session, api.call_tool) for schema in schemas],
            task=TeamTask(brief.task, brief.name, brief.spec.prompt, inputs, brief.spec),
            sandbox=session.sandbox_description,
            instructions=f"{HOW_TO_RUN_CODE}\n\n{session.sandbox_description}",
        )
        return await session.drive(_build_and_run(factory, context, session))

    async def _send(self, watcher: int, prompt: Any) -> Any:
        assert self._endpoint is not None
        return await serve_call(self._link, self._endpoint, watcher, prompt)


async def _build_and_run(factory: HostCode, context: TeamContext, session: TeamSession) -> str:
    stage = "does not load"
    try:
        build = load(factory)
        stage = "could not be built"
        team = build(context)
        team = await team if inspect.isawaitable(team) else team
        if not isinstance(team, Team):
            raise TypeError(f"the factory returned {type(team).__name__}, not an AutoGen team")
        stage = "failed"
        return session.secrets.hide(await converse(team, session))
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
