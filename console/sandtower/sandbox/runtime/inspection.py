"""Process lists and stacks, from what the guest programs found."""

import re
from collections.abc import Mapping
from typing import Literal

from sandtower.core.masking import Masker
from sandtower.core.model import Model
from sandtower.core.readings import Process, Stack, StackFrame
from sandtower.core.text import well_formed
from sandtower.sandbox.runtime import users
from sandtower.sandbox.runtime.keeper import ProcessEntry

_THREAD = re.compile(r"(?:Current thread|Thread) 0x[0-9a-f]+ (?:\[(.*)\] )?\(most recent")
_FRAME = re.compile(r'  File "(.*)", line ([0-9]{1,9}) in (.*)')
_ESCAPE = re.compile(r"\\x([0-9a-f]{2})|\\u([0-9a-f]{4})")


class Dumps(Model):
    """The stack dump of each process by its id, and the source files that they name."""

    dumps: dict[int, str]  # by pid, as faulthandler writes them
    sources: dict[str, str]  # by "file:line", cut short


def role(
    entry: ProcessEntry, running: int | None, spare: int | None = None
) -> Literal["block", "background", "shell", "sandtower"]:
    """`running` is the group of the block that runs now, and `spare` that of the next."""
    if entry.group == users.SHELL.group:
        return "shell"
    # What the back end starts, such as a warden, has no parent inside the container.
    if entry.group < users.FIRST_BLOCK_GROUP or entry.group == spare or entry.parent == 0:
        return "sandtower"
    return "block" if entry.group == running else "background"


def describe(
    entry: ProcessEntry,
    running: int | None,
    spare: int | None,
    waits: Mapping[int, str],
    masker: Masker,
) -> Process:
    part = role(entry, running, spare)
    arguments = entry.command.removesuffix("\0").split("\0")
    if entry.group == spare and entry.parent != 0:
        command = "python, with no code yet"
    elif part == "sandtower":
        command = "init" if entry.pid == 1 else arguments[-1]
    else:
        mask = masker.mask if entry.command.endswith("\0") else masker.mask_start
        command = mask(" ".join(arguments))
    return Process(
        pid=entry.pid,
        parent=entry.parent,
        state=entry.state.upper(),
        command=command,
        memory=entry.memory,
        cpu_seconds=entry.cpu_seconds,
        waiting_in=masker.mask(waits.get(entry.pid, "").removeprefix("0")),
        role=part,
    )


def parse_stacks(found: Dumps, script: str, masker: Masker) -> list[Stack]:
    def frame(file: str, line: str, function: str) -> StackFrame:
        source = found.sources.get(f"{file}:{line}", "")
        return StackFrame(
            file=masker.mask(_unescape(file)),
            line=int(line),
            function=masker.mask(_unescape(function)),
            source=(masker.mask if len(source) < 400 else masker.mask_start)(source).rstrip(),
            in_block=file == script,
        )

    stacks = []
    for pid, dump in found.dumps.items():
        threads: list[tuple[str | None, list[StackFrame]]] = []
        for line in dump.split("\n"):
            if header := _THREAD.match(line):
                threads.append((header[1], []))
            elif threads and (call := _FRAME.fullmatch(line)):
                threads[-1][1].append(frame(*call.groups()))
        # faulthandler lists the newest thread first.
        for number, (name, frames) in enumerate(reversed(threads)):
            title = masker.mask(name or f"Thread {number}") if number else "Main thread"
            stacks.append(Stack(pid=pid, thread=title, frames=tuple(frames)))
    return stacks


def _unescape(name: str) -> str:
    return well_formed(_ESCAPE.sub(lambda match: chr(int(match[1] or match[2], 16)), name))
