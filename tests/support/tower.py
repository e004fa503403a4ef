"""A real supervisor in a home of its own, and short ways to drive it."""

import asyncio
import contextlib
import json
import os
import signal
import subprocess
import sys

import pytest

from sandtower.client.connection import Connection
from sandtower.client.launch import NotRunning
from sandtower.core.spec import ApprovalSpec, Credentials, ModelSpec, TaskSpec
from sandtower.protocol import commands as cmd
from tests.support.waiting import DEADLINE, eventually


def only(task):
    return cmd.Selection(tasks=(task,))


class Tower:
    def __init__(self, home, endpoint):
        self.home = home
        self.endpoint = endpoint
        self.environ = {**os.environ, "SANDTOWER_HOME": str(home.data)}

    # Through the socket

    async def call(self, command):
        async with await Connection.open(self.home) as connection:
            return await connection.call(command)

    def spec(self, prompt, approve="auto", **fields):
        fields.setdefault("model", ModelSpec(base_url=self.endpoint.url))
        fields.setdefault("approval", ApprovalSpec(mode=approve))
        return TaskSpec(prompt=prompt, **fields)

    async def submit(self, *specs, credentials=None, **options):
        """Returns the new tasks' ids."""
        command = cmd.Submit(specs=list(specs), credentials=credentials or Credentials(), **options)
        return [task.id for task in (await self.call(command)).tasks]

    async def start(self, *steps, approve="auto", credentials=None, **fields):
        """Submit one task whose model takes these steps. Returns its id."""
        prompt = self.endpoint.script(f"task {os.urandom(4).hex()}", *steps)
        spec = self.spec(prompt, approve, **fields)
        return (await self.submit(spec, credentials=credentials))[0]

    async def task(self, task):
        return (await self.call(cmd.ListTasks(select=only(task))))[0]

    async def reaches(self, task, *states):
        async def reached():
            found = await self.task(task)
            assert found.state in states or not found.ended, f"{found.state}: {found.error}"
            return found.state in states and found

        return await eventually(reached, f"{task} to be {states}")

    async def ended(self, task):
        return await self.reaches(task, "done", "failed", "killed", "interrupted")

    async def blocks(self, task):
        return (await self.call(cmd.GetBlocks(tasks=(task,))))[task]

    async def events(self, task, *types):
        events = await self.call(cmd.GetEvents(task=task, after=0, limit=10_000))
        return [event for event in events if not types or event.type in types]

    async def request(self, task):
        """Wait for the task to ask something."""

        async def asked():
            return next((r for r in await self.call(cmd.ListRequests()) if r.task == task), None)

        return await eventually(asked, f"a request from {task}")

    async def decide(self, request, approve=True, **options):
        seen = cmd.Seen(id=request.id, sha256=request.sha256)
        return await self.call(cmd.Decide(requests=[seen], approve=approve, **options))

    async def printed(self, task, text):
        """Wait for the running block to have printed `text`."""

        async def seen():
            live = await self.call(cmd.Watch(tasks=(task,)))
            return any(piece.agent is None and text in piece.text for piece in live)

        await eventually(seen, f"{task} to print {text!r}")

    async def resume(self, *tasks, **options):
        select = cmd.Selection(tasks=tasks)
        return await self.call(cmd.Resume(select=select, credentials=Credentials(), **options))

    async def crash(self):
        async with await Connection.open(self.home, start=False) as connection:
            os.kill(connection.supervisor.pid, signal.SIGKILL)
            await connection.closed()

    async def stop(self):
        with contextlib.suppress(NotRunning):
            async with await Connection.open(self.home, start=False) as connection:
                await connection.call(cmd.Shutdown(mode="force"))
                await connection.closed()

    # Through the command line

    def cli(self, *arguments, status=0, environ=None, **options):
        """Run `sandtower`, check its exit status, and return the finished process."""
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        done = subprocess.run(
            [sys.executable, "-m", "sandtower", *map(str, arguments)],
            env={**self.environ, **(environ or {})},
            capture_output=True,
            text=True,
            timeout=2 * DEADLINE,
            **options,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self.cli(*arguments, "--json", **options).stdout)


def serving(home, endpoint):
    """The body of a fixture."""
    tower = Tower(home, endpoint)
    yield tower
    asyncio.run(tower.stop())
    log = home.log.read_text() if home.log.exists() else ""
    assert "Traceback" not in log, log


@pytest.fixture
def tower(docker_home, endpoint):
    yield from serving(docker_home, endpoint)
