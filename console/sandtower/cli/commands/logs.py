"""A task's transcript."""

from typing import Annotated

from cyclopts import Parameter

from sandtower.cli import output
from sandtower.cli.invocation import PLAIN, Invocation
from sandtower.cli.selection import TaskName, find_task
from sandtower.cli.table import timestamp
from sandtower.cli.transcript import changes, describe
from sandtower.client.connection import Connection
from sandtower.client.history import pages
from sandtower.core import events as ev
from sandtower.core.text import one_line
from sandtower.protocol import commands as cmd
from sandtower.protocol.pushes import LiveText

_REMEMBERED = 1 << 20  # characters of live text, kept to tell what is new in the finished text


async def logs(
    task: TaskName,
    /,
    *,
    follow: Annotated[bool, Parameter(alias="-f")] = False,
    full: bool = False,
    call: Invocation = PLAIN,
) -> None:
    """Print a task's transcript. With --json, its events as JSON Lines.

    Parameters
    ----------
    follow
        Keep printing, with live output, until the task ends.
    full
        Print the model's reasoning, and all the output that was kept, not just the model's part.
    """
    async with await call.connect() as connection:
        found = await find_task(connection, task)
        log = _Log(connection, found.id, as_json=call.json, full=full)
        await (log.follow() if follow else log.catch_up())


class _Log:
    def __init__(self, connection: Connection, task: str, *, as_json: bool, full: bool) -> None:
        self._connection = connection
        self._task = task
        self._as_json = as_json
        self._full = full
        self._seq = 0
        self._ended = False
        self._asked: dict[str, str] = {}  # the content of undecided requests
        self._streamed = ""
        self._reasoned = False  # the coming reply's reasoning was printed live
        self._speaking = False  # live text is being printed
        self._mid_line = False

    async def catch_up(self) -> None:
        async for page in pages(self._connection, self._task, self._seq):
            for event in page:
                await self._show(event)

    async def follow(self) -> None:
        await self._connection.call(cmd.Attach(tasks=(self._task,)))
        await self.catch_up()
        if not (self._ended or self._as_json):
            for text in await self._connection.call(cmd.Watch(tasks=(self._task,))):
                self._stream(text)
        pushes = self._connection.pushes()
        while not self._ended:
            push = await anext(pushes)
            if isinstance(push, LiveText):
                self._stream(push)
            elif isinstance(push, ev.BaseEvent) and push.seq > self._seq:
                await self._show(push)

    async def _show(self, event: ev.Event) -> None:
        self._seq = event.seq
        if isinstance(event, ev.Ended | ev.StateChanged):
            self._ended = isinstance(event, ev.Ended)
        if self._as_json:
            output.show_json(event.model_dump(mode="json"), indent=None)
        elif entry := describe(event):
            if isinstance(event, ev.Replied | ev.Retrying):
                self._show_reasoning(event)
            body = await self._body(event, entry.body)
            if isinstance(event, ev.Replied | ev.BlockFinished):
                body = self._unseen(body)
            self._heading(f"{timestamp(event.at, '%H:%M:%S')} {one_line(entry.heading, 2000)}")
            if body:
                output.show(output.quoted(body))

    def _show_reasoning(self, event: ev.Replied | ev.Retrying) -> None:
        seen, self._reasoned = self._reasoned, False
        if isinstance(event, ev.Replied) and event.reasoning and not seen:
            heading = f"{timestamp(event.at, '%H:%M:%S')} {one_line(event.agent)} reasoned"
            if self._full:
                self._heading(heading)
                output.show(output.quoted(event.reasoning))
            else:
                self._heading(f"{heading} (--full prints it)")

    async def _body(self, event: ev.Event, body: str) -> str:
        match event:
            case ev.Requested(request=request):
                self._asked[request.id] = request.content
                return body if event.asked or request.kind != "code" else ""
            case ev.Decided():
                asked = self._asked.pop(event.request, "")
                return "" if event.edited is None else changes(asked, event.edited)
            case ev.BlockFinished(log=str(log)) if self._full:
                return await self._connection.call(cmd.GetLog(log=log))
        return body

    def _unseen(self, finished: str) -> str:
        """What the live text left out. Pieces can be dropped, and then all of it is repeated."""
        streamed, self._streamed = self._streamed.rstrip(), ""
        if not (streamed and finished.startswith(streamed)):
            return finished
        rest = finished[len(streamed) :]
        if self._mid_line:
            line, _, rest = rest.partition("\n")
            output.show(line, end="")
        return rest.strip("\n")

    def _heading(self, text: str) -> None:
        output.show(("\n" if self._mid_line else "") + text)
        self._speaking = self._mid_line = False

    def _stream(self, live: LiveText) -> None:
        if live.fresh:
            self._streamed, self._speaking = "", False
        if not live.text:
            return
        if not self._speaking:
            verb = "reasons" if live.reasoning else "writes"
            self._heading(f"{'':8} {f'{one_line(live.agent)} {verb}' if live.agent else 'output'}")
            self._speaking = True
        if live.reasoning:
            self._reasoned = True
        elif len(self._streamed) < _REMEMBERED:
            self._streamed += live.text
        text = output.quoted(live.text)
        if self._mid_line:
            text = text.removeprefix(output.quoted(""))
        self._mid_line = not live.text.endswith("\n")
        output.show(text, end="" if self._mid_line else "\n")
