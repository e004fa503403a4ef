"""A task's transcript."""

from typing import Annotated

from cyclopts import Parameter

from sandtower.cli import output
from sandtower.cli.invocation import PLAIN, Invocation
from sandtower.cli.selection import TaskName
from sandtower.cli.table import timestamp
from sandtower.client.connection import Connection
from sandtower.client.history import pages
from sandtower.core import events as ev
from sandtower.core.steps import Narrator, Step, StepKind
from sandtower.core.text import one_line
from sandtower.protocol import commands as cmd
from sandtower.protocol.pushes import LiveText

_LEFT_OUT: tuple[StepKind, ...] = ("inputs", "resumed")
_NO_TIME = " " * len("12:00:00")
_ANCHOR = 4096  # characters by which printed output is recognised when it comes again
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

    Args:
        follow: Keep printing, with live output, until the task ends.
        full: Print the model's reasoning, and all the output that was kept, not just the model's
            part.
    """
    found = await call.find_task(task)
    async with await call.connect() as connection:
        printer = LogPrinter(connection, found.id, as_json=call.json, full=full)
        if follow:
            await printer.follow()
        else:
            await printer.catch_up()


class LogPrinter:
    """Prints one task's steps and live text, without repeating what it printed live."""

    def __init__(self, connection: Connection, task: str, *, as_json: bool, full: bool) -> None:
        self._connection = connection
        self._task = task
        self._as_json = as_json
        self._full = full
        self._seq = 0
        self._ended = False
        self._narrator = Narrator()
        self._streamed = ""
        self._latest = ""  # the end of the live text that was printed
        self._withheld = ""  # a line of output that is still being redrawn
        self._reasoned = False  # the coming reply's reasoning was printed live
        self._speaking = False  # live text is being printed
        self._mid_line = False

    async def catch_up(self) -> None:
        async for page in pages(self._connection, self._task, self._seq):
            for event in page:
                await self.show(event)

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
                await self.show(push)

    async def show(self, event: ev.Event) -> None:
        self._seq = event.seq
        if isinstance(event, ev.Ended | ev.StateChanged):
            self._ended = isinstance(event, ev.Ended)
        if self._as_json:
            output.show_json(event, indent=None)
            return
        for step in self._narrator.tell(event):
            if step.kind == "reasoning":
                self._show_reasoning(step)
            elif step.kind not in _LEFT_OUT:
                self._show_step(step, await self._body(step))
        if isinstance(event, ev.Replied | ev.Retrying):
            self._reasoned = False

    def _show_reasoning(self, step: Step) -> None:
        if self._reasoned:
            return
        if self._full:
            self._show_step(step, step.body)
        else:
            self._show_step(step, "", " (--full prints it)")

    def _show_step(self, step: Step, body: str, advice: str = "") -> None:
        time = timestamp(step.event.at, "%H:%M:%S")
        self._heading(f"{time} {one_line(step.sentence, 2000)}{advice}")
        if body:
            output.show(output.quoted(body))

    async def _body(self, step: Step) -> str:
        match step.event:
            case ev.Requested(asked=False) if step.repeated:
                return ""
            case ev.BlockFinished(log=str(log)) | ev.Checked(log=str(log)) if self._full:
                return self._unseen(await self._connection.call(cmd.GetLog(log=log)))
            case ev.Replied() | ev.BlockFinished() | ev.Checked():
                return self._unseen(step.text)
        return step.text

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

    def _without_frames(self, live: LiveText) -> LiveText:
        """Each redrawn line brings all the output anew. Print the line once it is finished."""
        if not (live.fresh or self._withheld):
            return live
        text = self._withheld + live.text
        if live.fresh:
            printed = self._latest[: self._latest.rfind("\n") + 1]
            if (start := 0 if live.text.startswith(printed) else live.text.rfind(printed)) < 0:
                return live
            text = live.text[start + len(printed) :]
            if self._mid_line:
                output.show("")
                self._streamed = self._streamed[: self._streamed.rfind("\n") + 1]
                self._latest, self._mid_line = printed, False
        lines, newline, self._withheld = text.rpartition("\n")
        return live.model_copy(update={"text": lines + newline, "fresh": False})

    def _stream(self, live: LiveText) -> None:
        if live.agent is None and self._speaking:
            live = self._without_frames(live)
        if live.fresh or not self._speaking:
            self._latest = self._withheld = ""
        if live.fresh:
            self._streamed, self._speaking = "", False
        if not live.text:
            return
        if not self._speaking:
            verb = "reasons" if live.reasoning else "writes"
            source = f"{one_line(live.agent)} {verb}" if live.agent else "output"
            self._heading(f"{_NO_TIME} {source}")
            self._speaking = True
        if live.reasoning:
            self._reasoned = True
        elif len(self._streamed) < _REMEMBERED:
            self._streamed += live.text
        self._latest = (self._latest + live.text)[-_ANCHOR:]
        text = output.quoted(live.text)
        if self._mid_line:
            text = text.removeprefix(output.quoted(""))
        self._mid_line = not live.text.endswith("\n")
        output.show(text, end="" if self._mid_line else "\n")
