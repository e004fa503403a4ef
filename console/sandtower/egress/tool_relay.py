"""The way by which a block's calls of host tools leave its sandbox. Nothing on it is trusted.

Each call has a connection of its own, so no other process sees its answer. The caller sends one
line and gets one back, a `ToolResult` in JSON. `sandbox/guest/host_tools.py` is the other end.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import NoReturn

from sandtower.core.racing import first_of
from sandtower.core.tools import BadToolCall, ToolResult, arguments_too_large
from sandtower.core.units import KIB
from sandtower.egress.kept_relay import KeptRelay
from sandtower.egress.link import RelayLink, RelayStream
from sandtower.sandbox.api import TOOLS_SOCKET, Channel
from sandtower.sandbox.live import Sandbox

NO_BLOCK_RUNS = "only the block that is running can call host tools, and this is no part of it."

_MOST_CALLERS = 32  # any more wait in the kernel's backlog
_ROOM_FOR_A_NAME = KIB
_SILENCE = 1.0  # after which a caller must give up its connection, and send its line again
_SEND_AGAIN = b"null\n"
_REFUSAL_SECONDS = 0.05  # which is all that bounds the rate of what never becomes a request


class ToolRelay(KeptRelay):
    """Hands `call` each line that the running block sends. It is cancelled if its caller goes.

    `call` may raise BadToolCall. `largest` bounds the bytes of a call's arguments.
    """

    def __init__(
        self,
        sandbox: Sandbox,
        call: Callable[[bytes], Awaitable[ToolResult]],
        largest: int,
        report: Callable[[str], None],
    ) -> None:
        super().__init__(sandbox, "tool", report)
        self._call = call
        self._largest = largest

    async def _open(self, relay_module: str) -> Channel:
        program = f"{relay_module}relay_path({TOOLS_SOCKET!r}, {_MOST_CALLERS}, group_of)\n"
        return await self._sandbox.open_tool_service(program)

    async def _serve(self, link: RelayLink, stream: RelayStream) -> None:
        with contextlib.suppress(OSError):
            await stream.write(await self._answer(stream))
            stream.close()

    async def _answer(self, stream: RelayStream) -> bytes:
        try:
            if (line := await self._read_line(stream)) is None:
                return _SEND_AGAIN
            if not self._sandbox.is_running_block(stream.group):
                raise BadToolCall(NO_BLOCK_RUNS)
            result = await first_of(self._call(line), _abandoned(stream))
        except BadToolCall as error:
            await asyncio.sleep(_REFUSAL_SECONDS)
            result = ToolResult.failure(str(error))
        return result.model_dump_json().encode() + b"\n"

    async def _read_line(self, stream: RelayStream) -> bytes | None:
        """None if the caller falls silent first, as it also does when its sandbox is paused."""
        line = bytearray()
        while not line.endswith(b"\n"):
            try:
                async with asyncio.timeout(_SILENCE):
                    data = await stream.read()
            except TimeoutError:
                return None
            if not data:
                raise BadToolCall("the call was cut short.")
            line += data
            if len(line) > self._largest + _ROOM_FOR_A_NAME:
                raise arguments_too_large(self._largest)
        return bytes(line)


async def _abandoned(stream: RelayStream) -> NoReturn:
    """A caller that waits for its answer neither hangs up nor says more."""
    await stream.read()
    raise BadToolCall("its caller did not wait for the answer.")
