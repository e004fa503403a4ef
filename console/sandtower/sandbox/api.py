"""What the rest of Sandtower may ask of a sandbox. Importing this does not load docker."""

import asyncio
from collections.abc import Callable, Iterable
from typing import IO, NamedTuple, Protocol, TypeVar

from sandtower.core.blocks import Code, Execution
from sandtower.core.clock import Stopwatch
from sandtower.core.readings import Process, Receipt, Sample, Stack
from sandtower.core.spec import Language, SandboxSpec

T = TypeVar("T")

CODE_USER = 10001
WORKSPACE = "/workspace"
# Sandtower's corner of the workspace, which holds what pip installs. Snapshots keep it, and
# result files leave it out.
PRIVATE_FOLDER = ".sandtower"


class Quiet(NamedTuple):
    """Each is False where it cannot be told."""

    still: bool  # none of the task's processes is alive, so none can change a file
    empty: bool  # the workspace holds nothing


class Channel(Protocol):
    """The stdin and stdout of a process in a sandbox, with back-pressure both ways."""

    async def read(self) -> bytes:
        """The next bytes, or none once the process has ended."""

    async def write(self, data: bytes) -> None: ...

    def close(self) -> None: ...


class Sandbox(Protocol):
    """One running, verified container. Methods raise SandboxLost or EngineUnavailable."""

    name: str
    receipt: Receipt
    environment: dict[str, str]  # added to each later block's, such as the proxy variables
    on_sample: Callable[[Sample], None]  # about once a second, and less often when idle

    async def run(
        self, code: Code, clock: Stopwatch, on_output: Callable[[str], None] | None = None
    ) -> Execution:
        """Run one block until it ends or `clock` expires. Cancelling ends its processes."""

    def expect_block(self, language: Language) -> None:
        """Use a wait for a decision to get ready for the block. No code enters before `run`."""

    def interrupt(self) -> bool:
        """Have the running block end as `interrupted`. False if none runs."""

    async def put_archive(self, tar: Iterable[bytes]) -> None:
        """Unpack a tar stream into the workspace. It is iterated in a worker thread."""

    async def read_archive(self, consume: Callable[[IO[bytes]], T]) -> T:
        """Give the workspace to `consume` in a worker thread, as an untrusted tar stream.

        Every member's first path component is the workspace folder itself.
        """

    async def quiet(self) -> Quiet:
        """Far cheaper than `read_archive`, which it can show to be needless."""

    async def open_service(self, python_source: str) -> Channel:
        """Run Sandtower's own Python beside the blocks, as a user that they cannot signal."""

    async def processes(self) -> list[Process]: ...

    async def stacks(self) -> list[Stack]:
        """Every thread of the running block's Python processes."""

    async def signal(self, pid: int, name: str) -> None: ...

    async def pause(self) -> None: ...

    async def unpause(self) -> None: ...

    async def update(self, spec: SandboxSpec) -> None:
        """Apply new memory, CPU and process limits, and refresh the receipt."""

    async def drift(self) -> list[str]:
        """A line for each setting that was changed from outside. Refreshes the receipt."""

    @property
    def lost(self) -> asyncio.Future[str]:
        """Resolves, with the cause, if the lifeline breaks before `close`."""

    async def close(self) -> None:
        """Remove the container and its volume, and wait until they are gone. Never raises."""
