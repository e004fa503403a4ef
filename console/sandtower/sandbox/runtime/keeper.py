"""The host's end of the keeper: the lifeline, and what is read through it."""

from collections.abc import Callable, Sequence
from functools import cached_property

from sandtower.core.model import Model
from sandtower.sandbox.backends.docker.hardening import DISKS
from sandtower.sandbox.backends.docker.streams import Stream
from sandtower.sandbox.runtime import cgroup, programs


class Disk(Model):
    size: int
    free: int
    inodes: int
    free_inodes: int

    @property
    def full(self) -> bool:
        return (self.size > 0 and not self.free) or (self.inodes > 0 and not self.free_inodes)


class Facts(Model):
    files: dict[str, str]
    disks: dict[str, Disk]


class Reading(Facts):
    at: float  # on the engine's monotonic clock
    survivors: tuple[str, ...] = ()  # after a block, the state of each process that it left

    @cached_property
    def counters(self) -> cgroup.Counters:
        return cgroup.parse_counters(self.files)


class Entry(Model):
    """One process. Its command is cut short, with a NUL after each whole argument."""

    pid: int
    parent: int
    state: str
    user: int
    group: int
    command: str
    memory: int
    cpu_seconds: float


class Keeper:
    """Its answers wait for as long as the container is paused."""

    def __init__(self, lifeline: Stream, on_reading: Callable[[Reading], None]) -> None:
        self.program = programs.Program(
            lifeline,
            "keeper",
            lambda _, payload: on_reading(Reading.model_validate_json(payload)),
            cgroup.COUNTER_FILES,
            DISKS,
            programs.source("layout") + programs.source("sitecustomize"),
        )

    async def facts(self, paths: Sequence[str]) -> Facts:
        return await self.program.ask(Facts, "facts", paths)

    async def reading(self) -> Reading:
        return await self.program.ask(Reading, "reading")

    async def begin(self, group: int, script: str, source: str) -> Reading:
        return await self.program.ask(Reading, "begin", group, script, source)

    async def after(self, group: int, warden: int) -> Reading:
        return await self.program.ask(Reading, "after", group, warden)

    async def is_empty(self, folder: str) -> bool:
        return await self.program.ask(bool, "is_empty", folder)

    async def processes(self) -> list[Entry]:
        return await self.program.ask(list[Entry], "processes")
