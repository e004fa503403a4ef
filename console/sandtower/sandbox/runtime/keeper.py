"""The host's end of the keeper: the lifeline, and what is read through it."""

from collections.abc import Callable, Sequence
from functools import cached_property

from sandtower.core.model import Model
from sandtower.core.racing import Background
from sandtower.sandbox.api import DISKS, Channel, Counters, Disk
from sandtower.sandbox.runtime import cgroup, programs


class KeeperFacts(Model):
    """The kernel's files and the disks, as the keeper sees them from inside."""

    files: dict[str, str]
    disks: dict[str, Disk]


class KeeperReading(KeeperFacts):
    """The container's counters and disks at one moment."""

    at: float  # on the monotonic clock of the container's host
    survivors: tuple[str, ...] = ()  # after a block, the state of each process that it left
    # Only in readings that come unasked. The last two are as in a sample.
    cores: int | None = None
    ready: int | None = None
    rivals: int = 0

    @cached_property
    def counters(self) -> Counters:
        return cgroup.parse_counters(self.files)


class ProcessEntry(Model):
    """One process. Its command is cut short, with a NUL after each whole argument."""

    pid: int
    parent: int
    state: str
    group: int
    command: str
    memory: int
    cpu_seconds: float


class KeeperClient:
    """Asks the keeper questions. Its answers wait for as long as the container is paused."""

    def __init__(self, lifeline: Channel, on_reading: Callable[[KeeperReading], None]) -> None:
        self.program = programs.Program(
            lifeline, lambda _, payload: on_reading(KeeperReading.model_validate_json(payload))
        )

    def start(self, background: Background, kernel: bool) -> None:
        files = programs.files_for_blocks(kernel)
        self.program.start(background, "keeper", cgroup.GAUGES, DISKS, files)

    async def facts(self, paths: Sequence[str]) -> KeeperFacts:
        return await self.program.ask(KeeperFacts, "facts", paths)

    async def reading(self) -> KeeperReading:
        return await self.program.ask(KeeperReading, "reading")

    async def store(self, files: dict[str, str]) -> None:
        await self.program.ask(type(None), "store", files)

    async def begin(self, group: int, script: str, source: str) -> KeeperReading:
        return await self.program.ask(KeeperReading, "begin", group, script, source)

    async def after(self, group: int, spared: list[int]) -> KeeperReading:
        """The survivors are all of the group's processes but those in `spared`."""
        return await self.program.ask(KeeperReading, "after", group, spared)

    async def is_empty(self, folder: str) -> bool:
        return await self.program.ask(bool, "is_empty", folder)

    async def processes(self) -> list[ProcessEntry]:
        return await self.program.ask(list[ProcessEntry], "processes")
