"""An operator's shell, as an exec of the engine's."""

import asyncio
import contextlib

from docker.errors import APIError

from sandtower.core.errors import SandboxLost
from sandtower.core.readings import TerminalSize
from sandtower.sandbox.api import ShellOutput
from sandtower.sandbox.backends.docker.engine import Engine
from sandtower.sandbox.backends.docker.streams import STDOUT, EngineStream

# The engine learns of an exec's start and end a moment after its stream does.
_TRIES, _BETWEEN_TRIES = 50, 0.1


class DockerShell:
    """Implements `api.Shell`."""

    def __init__(
        self, engine: Engine, execution: str, stream: EngineStream, terminal: bool
    ) -> None:
        self._engine = engine
        self._execution = execution
        self._stream = stream
        self._terminal = terminal
        self._closed = False

    async def read(self) -> list[ShellOutput]:
        if self._terminal:
            data = await self._stream.read_raw()
            return [ShellOutput(data)] if data else []
        frames = await self._stream.read_frames()
        return [ShellOutput(data, is_error=kind != STDOUT) for kind, data in frames]

    async def write(self, data: bytes) -> None:
        await self._stream.write(data)

    async def end_input(self) -> None:
        await self._stream.end_input()

    async def resize(self, size: TerminalSize) -> None:
        resize = self._engine.api.exec_resize
        for _ in range(_TRIES):
            with contextlib.suppress(APIError):
                await self._engine.call(resize, self._execution, size.rows, size.columns)
                return
            await asyncio.sleep(_BETWEEN_TRIES)

    async def exit_status(self) -> int:
        if self._closed:  # which ends its input, so that it may exit as if all went well
            raise SandboxLost("The shell was closed with its sandbox.")
        with contextlib.suppress(APIError):
            for _ in range(_TRIES):
                found = await self._engine.call(self._engine.api.exec_inspect, self._execution)
                if not found["Running"] and found["ExitCode"] is not None:
                    return int(found["ExitCode"])
                await asyncio.sleep(_BETWEEN_TRIES)
        raise SandboxLost("The connection to the shell was lost. Open it again.")

    def close(self) -> None:
        self._closed = True
        self._stream.close()
