"""Starting the programs in `guest`, and talking to them."""

import asyncio
import collections
import contextlib
import functools
import json
from collections.abc import Callable, Hashable, Mapping, Sequence
from importlib import resources
from typing import Any, TypeVar, cast

from pydantic import TypeAdapter, ValidationError

from sandtower.core.model import Model
from sandtower.core.racing import Background
from sandtower.core.text import one_line
from sandtower.core.tools import ToolSchema
from sandtower.sandbox import guest
from sandtower.sandbox.api import Channel
from sandtower.sandbox.guest.layout import (
    CHARTS_MODULE,
    KERNEL,
    REPLY,
    SCRIPTS,
    TOOLS_LISTING,
    TOOLS_MODULE,
)
from sandtower.sandbox.runtime.frames import BadFrame, FrameParser

T = TypeVar("T")

# Reads a program from stdin and no byte more. Isolated, so nothing in the workspace is imported.
_LOADER = (
    "import os\n"
    "def take(size, data=b''):\n"
    " while len(data) < size: data += os.read(0, size - len(data)) or os._exit(1)\n"
    " return data\n"
    "exec(take(int(take(9))), {'__name__': '__main__'})"
)
_MODULES = {
    "keeper": ("layout", "wire", "proc", "keeper"),
    "warden": ("layout", "wire", "proc", "stacks", "outlet", "child", "cells", "warden"),
    "kernel": ("layout", "display", "kernel"),
    "scanner": ("layout", "wire", "proc", "scanner"),
}
# Read now, and not on the event loop when the first sandbox starts.
SOURCES = {
    module: resources.files(guest).joinpath(f"{module}.py").read_text("utf-8")
    for module in {"sitecustomize", "charts", "host_tools"}.union(*_MODULES.values())
}


class ProgramFailed(Exception):
    """A program has ended, could not do what it was asked, or said something malformed."""


class _Reply(Model):
    value: Any = None
    error: str | None = None


def command(title: str) -> list[str]:
    """The command that waits for `load`. The title is for whoever lists its processes."""
    return ["python", "-I", "-S", "-c", _LOADER, f"sandtower-{title}"]


def load(channel: Channel, python_source: str) -> None:
    channel.send(loadable(python_source))


def loadable(python_source: str) -> bytes:
    data = python_source.encode()
    return b"%9d%s" % (len(data), data)


def last_line(complaint: bytes) -> str:
    return one_line(complaint.decode(errors="replace").strip().rpartition("\n")[2], 300)


def files_for_blocks(kernel: bool) -> dict[str, str]:
    """What the keeper stores for the blocks' Python processes to load, by path."""
    files = {
        f"{SCRIPTS}/sitecustomize.py": SOURCES["layout"] + SOURCES["sitecustomize"],
        f"{SCRIPTS}/{CHARTS_MODULE}.py": SOURCES["layout"] + SOURCES["charts"],
    }
    if kernel:
        files[KERNEL] = (
            f"import gc; gc.disable()  # until it has loaded\n{_bundle('kernel')}module.main()"
        )
    return files


def files_for_tools(schemas: Sequence[ToolSchema] | None) -> dict[str, str]:
    """The same for `host_tools`. The module comes last, since it is what an import looks for."""
    module = SOURCES["layout"] + SOURCES["host_tools"]
    return {TOOLS_LISTING: json.dumps(schemas), TOOLS_MODULE: module}


def bundle(sources: Mapping[str, str]) -> str:
    """Code that makes these modules, given by their full names. It calls the last `module`."""
    return (
        "import sys\n"
        "if sys.version_info < (3, 8): sys.exit('its Python is older than 3.8')\n"
        f"for path, text in {dict(sources)!a}.items():\n"
        " folder, _, name = path.rpartition('.')\n"
        " module = sys.modules[path] = type(sys)(name)\n"
        " setattr(sys.modules.setdefault(folder, type(sys)(folder)), name, module)\n"
        " exec(compile(text, '<sandtower ' + name + '>', 'exec'), vars(module))\n"
    )


def guest_sources(*modules: str) -> dict[str, str]:
    return {f"{guest.__name__}.{module}": SOURCES[module] for module in modules}


@functools.cache
def _bundle(name: str) -> str:
    return bundle(guest_sources(*_MODULES[name]))


@functools.cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)


class Program:
    """A running guest program. It answers requests in order, and may send frames unasked."""

    def __init__(self, channel: Channel, on_frame: Callable[[int, bytes], None]) -> None:
        self.ended = asyncio.Event()
        self._channel = channel
        self._on_frame = on_frame
        self._waiting: collections.deque[asyncio.Future[bytes | None]] = collections.deque()
        self._noise = b""

    def start(self, background: Background, name: str, *arguments: object) -> None:
        """Send the program to the process that waits for one, and listen to it."""
        load(self._channel, f"{_bundle(name)}module.main(*{arguments!a})")
        background.start(self._listen()).add_done_callback(lambda _: self._end())

    def send(self, name: str, *arguments: object) -> asyncio.Future[bytes | None]:
        """Make a request, whose answer need not be awaited."""
        answer: asyncio.Future[bytes | None] = asyncio.get_running_loop().create_future()
        if self.ended.is_set():
            answer.set_result(None)
        else:
            self._waiting.append(answer)
            self._channel.send(f"{(name, arguments)!a}\n".encode())
        return answer

    async def ask(self, shape: type[T], name: str, *arguments: object) -> T:
        if (payload := await self.send(name, *arguments)) is None:
            raise ProgramFailed(self.last_words)
        try:
            reply = _Reply.model_validate_json(payload)
            if reply.error is not None:
                raise ProgramFailed(one_line(reply.error))
            return cast(T, _adapter(cast(Hashable, shape)).validate_python(reply.value))
        except ValidationError as error:
            raise ProgramFailed("its answer was malformed") from error

    @property
    def last_words(self) -> str:
        return last_line(self._channel.complaint or self._noise) or "it ended without a word"

    def close(self) -> None:
        self._channel.close()

    async def _listen(self) -> None:
        frames, data = FrameParser(), b""
        try:
            with contextlib.suppress(ValidationError):
                while data := await self._channel.read():
                    for kind, payload in frames.feed(data):
                        if kind != REPLY:
                            self._on_frame(kind, payload)
                        elif self._waiting and not (answer := self._waiting.popleft()).done():
                            answer.set_result(payload)
        except BadFrame:
            # The runtime reports a failed exec in plain words on stdout.
            self._noise = data[:1024]

    def _end(self) -> None:
        self.ended.set()
        self._channel.close()
        for answer in self._waiting:
            if not answer.done():
                answer.set_result(None)
