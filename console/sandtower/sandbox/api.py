"""What a back end provides. Everything else about sandboxes is written once, above this line.

A back end's methods raise BackendUnavailable when it does not answer, and a container's raise
SandboxLost once it is gone. `tests/conformance` checks any back end against this file.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Literal, NamedTuple, Protocol, TypeVar, runtime_checkable

from pydantic import Field, JsonValue

from sandtower.core.errors import SandboxLost, SandtowerError
from sandtower.core.findings import Finding
from sandtower.core.model import Model
from sandtower.core.readings import BackendInfo, Holdup, Image, Receipt, TerminalSize
from sandtower.core.spec import Limits, SandboxSpec
from sandtower.sandbox.guest import layout

if TYPE_CHECKING:  # every command loads this file, and few need the locks
    from sandtower.sandbox.owner import Owner

T = TypeVar("T")
Progress = Callable[[str], None]

CODE_USER = 10001
WORKSPACE = layout.WORKSPACE
TOOLS_SOCKET = layout.TOOLS_SOCKET
DISKS = (WORKSPACE, "/tmp", "/dev/shm")  # where code can write
# Sandtower's corner of the workspace, which holds what pip installs. Snapshots keep it, and
# result files leave it out.
PRIVATE_FOLDER = ".sandtower"
IMAGE_TASK = "image"  # in place of a task's id, for a container that only reads an image


class Paused(SandtowerError):
    """Nothing can start in a container while it is paused."""

    code = "paused"

    def __init__(self) -> None:
        super().__init__("The sandbox is paused. Unpause it first.")


class StartFailed(Exception):
    """A container did not start. The message is the back end's own reason."""


class Target(Model):
    """Which back end an environment means, and how to reach it. Clients send it to supervisors."""

    backend: str  # the name of its entry point
    address: str  # as a person would write it
    identity: str  # the same for every spelling of one address
    local: bool  # whether a path of this machine means the same there
    sockets: tuple[str, ...] = ()  # whoever can open one controls the back end, so none is mounted
    folders: tuple[str, ...] = ()  # mounted read-only in every sandbox, as the model is told
    # Only the back end reads these. They may hold credentials, so they are never shown.
    options: dict[str, JsonValue] = Field(default={}, repr=False)


class Role(NamedTuple):
    """What a process is for, and the ids that it runs with.

    A back end may give the code another user than CODE_USER, and may mark a process with its group
    as `guest.layout.MARKED_GROUP` describes.
    """

    name: Literal["keeper", "block", "shell", "service", "scanner"]
    user: int
    group: int


class Disk(Model):
    """The size and the free room of one file system in a container."""

    size: int
    free: int
    inodes: int
    free_inodes: int
    owner: int | None = None  # the user who owns its top folder

    @property
    def full(self) -> bool:
        return (self.size > 0 and not self.free) or (self.inodes > 0 and not self.free_inodes)


@dataclass(frozen=True)
class InsideView:
    """What Sandtower's own programs see from within a container."""

    files: Mapping[str, str]  # the cgroup's limits and parts of /proc, as the keeper reads them
    disks: Mapping[str, Disk]
    code_status: str  # /proc/self/status of a process that runs as a block does
    stale: bool = False  # the keeper cannot answer now, so this is an earlier view


@dataclass(frozen=True, slots=True)
class Counters:
    """A container's use of resources. A figure that the runtime does not give is None."""

    cpu_seconds: float | None = None
    periods: int | None = None
    throttled: int | None = None
    memory: int | None = None
    pids: int | None = None
    oom_kills: int | None = None
    refused_forks: int | None = None
    # These two are given where the cgroup cannot count what they stand for.
    oom_restarts: int | None = None  # of the code's container, which the kernel killed whole
    pids_limit: int | None = None  # one that refuses forks without counting them


class Channel(Protocol):
    """The stdin and stdout of a process in a container."""

    complaint: bytes  # the last of its stderr

    async def read(self) -> bytes:
        """The next bytes, or none once the process has ended or the way to it is cut."""

    def send(self, data: bytes) -> None:
        """Write without waiting. What is sent after the end is dropped."""

    async def write(self, data: bytes) -> None:
        """As `send`, but waits while the process is behind with its reading."""

    def close(self) -> None: ...


class ShellOutput(NamedTuple):
    """Some of a shell's stdout, or of its stderr if `is_error`."""

    data: bytes
    is_error: bool = False  # from stderr, which a terminal does not keep apart


class Shell(Protocol):
    """A process for a person to talk to, on a terminal or on pipes."""

    async def read(self) -> list[ShellOutput]:
        """The next output, or none at its end."""

    async def write(self, data: bytes) -> None: ...

    async def end_input(self) -> None: ...

    async def resize(self, size: TerminalSize) -> None: ...

    async def exit_status(self) -> int:
        """Once its output has ended. Raises SandboxLost if the way to it was cut, or closed."""

    def close(self) -> None: ...


class Container(Protocol):
    """One hardened container, whose main process is the keeper."""

    name: str

    @property
    def lifeline(self) -> Channel:
        """The keeper's stdin and stdout. The container must go when this closes."""

    async def spawn(self, argv: Sequence[str], role: Role) -> Channel:
        """Start a process. Programs and secrets travel over its stdin, never in `argv`."""

    async def spawn_shell(
        self, argv: Sequence[str], role: Role, environment: Mapping[str, str], terminal: bool
    ) -> Shell: ...

    async def put_archive(self, tar: Iterable[bytes]) -> None:
        """Unpack a tar stream into the workspace. It is iterated in a worker thread."""

    async def read_archive(self, consume: Callable[[IO[bytes]], T]) -> T:
        """Give the workspace to `consume` in a worker thread, as an untrusted tar stream.

        Every member's first path component is the workspace folder itself. Snapshots use this only
        when the scanner cannot run, so it must work while paused, and with no room for a process.
        """

    async def read_back(self, spec: SandboxSpec, inside: InsideView) -> Receipt:
        """Compare the hardening as it really is with what `spec` asks for."""

    async def lost(self) -> SandboxLost:
        """What became of a container that is gone: SandboxKilled if somebody meant it."""

    async def remove(self) -> None:
        """Wait until it is gone with its workspace, or the back end is. Never raises."""


@runtime_checkable
class Pausable(Protocol):
    """A container that can be frozen. Its back end lists the ability `pause`."""

    async def set_frozen(self, frozen: bool) -> None:
        """Does nothing if it is so already. It must not harm a process that is starting."""

    async def is_frozen(self) -> bool: ...


@runtime_checkable
class Resizable(Protocol):
    """A container whose limits can change while it runs. Its back end lists `resize`."""

    async def resize(self, spec: SandboxSpec) -> None:
        """Apply the memory, CPU and process limits of `spec`."""


@runtime_checkable
class Clearable(Protocol):
    """A container in which a process may be able to reach into one of another group."""

    keeps_groups_apart: bool  # if not, it is cleared before each block, and has no kernel

    async def clear(self) -> None:
        """End every process of the code's user, and wait until they are gone."""


@runtime_checkable
class Metered(Protocol):
    """A container whose use of resources the keeper may be unable to see."""

    def meter(self) -> AsyncIterator[Counters] | None:
        """Figures from outside, about once a second, or None if the keeper's own will do."""


@dataclass(frozen=True, kw_only=True)
class Remnant(ABC):
    """A container or a volume that may be left over. The reaper decides what is done to it."""

    id: str
    name: str
    kind: Literal["container", "volume"] = "container"
    state: str  # in the back end's own word
    alive: bool  # running or paused
    created: float
    image: str = ""
    task: str | None  # None for one that AutoGen's own executor made
    owner: Owner | None
    owner_inherited: bool = False  # from its image, so it says nothing of who made this one
    workspace: str | None = None  # the id of a volume that may outlast it
    removal_command: str  # what an operator who is sure can run

    @abstractmethod
    async def usage(self) -> tuple[float | None, int | None]:
        """CPU in percent and memory in bytes, where they can be told. It may take seconds."""

    @abstractmethod
    async def describe(self) -> str:
        """The back end's own record as JSON, without the values of variables."""

    @abstractmethod
    async def capacity(self) -> tuple[int | None, int | None]:
        """The bytes and the files that its workspace can hold, where they can be told."""

    @abstractmethod
    async def read_archive(self, consume: Callable[[IO[bytes]], T]) -> T:
        """As for a container."""

    @abstractmethod
    async def kill(self) -> None:
        """Returns once it has stopped, or has gone if it removes itself."""


class Backend(Protocol):
    """A connection to something that runs containers, such as one engine or one cluster."""

    # A supervisor replaces this with each submitter's, which has the same identity but may have
    # other options. So a back end reads its settings from here whenever it needs them.
    target: Target
    info: BackendInfo

    def validate(self, spec: SandboxSpec) -> None:
        """Raise a UsageError that names whatever it cannot honour."""

    async def ping(self) -> None: ...

    async def image(
        self, name: str | None, progress: Progress, environ: Mapping[str, str] = {}
    ) -> Image:
        """The named image or Sandtower's own, fetched or built first if need be.

        `environ` has the variables of whoever asked, where they are not this process's.
        """

    async def find_image(self, name: str | None) -> Image | None:
        """As `image`, but nothing is fetched or built."""

    async def build_image(
        self, packages: Sequence[str], rebuild: bool, progress: Progress
    ) -> Image:
        """Sandtower's own image or, with `packages`, one on top of it."""

    async def image_variables(self, image: Image) -> Collection[str]:
        """The names of the variables that the image itself sets."""

    async def start(
        self, spec: SandboxSpec, image: Image, task: str, owner: Owner, limits: Limits
    ) -> Container:
        """A running container. If this fails or is cancelled, nothing is left."""

    async def leftovers(self, id: str | None = None) -> Sequence[Remnant]:
        """All that any Sandtower has there, live ones too, or only the one with exactly this id."""

    async def reap(self, remnant: Remnant) -> None:
        """Returns once it has gone, whoever removed it."""

    async def doctor(self) -> list[Finding]:
        """How the back end is set up, and what would make it safer. Changes nothing."""

    async def aclose(self) -> None: ...


@runtime_checkable
class Queueing(Protocol):
    """A back end whose `start` and `image` may wait for long, as for room on a cluster."""

    def holdups(self) -> Mapping[str, Holdup]:
        """What each container that cannot start yet waits for, by its task. It makes no call."""


@runtime_checkable
class Publishing(Protocol):
    """A back end that can send one of its images to a registry."""

    async def push_image(
        self, image: Image, reference: str, progress: Progress, environ: Mapping[str, str]
    ) -> str:
        """Returns the name by which the registry serves exactly these bytes."""


class BackendPlugin(Protocol):
    """An entry point of `sandtower.backends`. Every command imports it, so it must be light."""

    def locate(self, environ: Mapping[str, str], settings: Mapping[str, JsonValue] = {}) -> Target:
        """Read the user's settings for this back end, and contact nothing.

        `settings` is the table of config.toml that is named after the back end, dumped as JSON.
        """

    def has_built_image(self, cache: Path) -> bool:
        """Whether the home with this cache has used Sandtower's image, going by the cache alone."""

    async def connect(self, target: Target, cache: Path) -> Backend: ...
