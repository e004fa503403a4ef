"""What Sandtower reads from back ends and sandboxes."""

from typing import Literal

from pydantic import Field, JsonValue

from sandtower.core.model import Model
from sandtower.core.units import plural

Ability = Literal["pause", "resize"]
HoldupKind = Literal["quota", "room", "taint", "image", "other"]

STARVED = 50.0  # percent of its time from which a block that waits for a core is called so
WEAKER = "Weaker than the default back end"
SHARED_SESSION = "Python blocks share one IPython session"


class BackendInfo(Model):
    """What a back end says of itself, and of the machines that it runs sandboxes on."""

    id: str
    version: str
    cpus: int | None  # this and the memory are None where it places sandboxes on many machines
    memory: int | None
    abilities: tuple[Ability, ...] = ()  # what can be done to its running sandboxes
    grace: float = 0.0  # seconds for which a sandbox waits for an owner that it cannot hear
    details: dict[str, JsonValue] = {}  # whatever else it wants `status --json` to show


class Image(Model):
    """An image that is present at the back end, and known to have `sh` and `python`."""

    reference: str
    digest: str
    python: str  # its version
    packages: tuple[str, ...] = ()  # "name version", for the model's system message
    dependencies: tuple[str, ...] = ()  # those of the packages that another one needs


class Check(Model):
    """One hardening setting, as asked for and as read back."""

    setting: str
    expected: str
    found: str
    ok: bool | None  # None where the runtime does not let it be read


class Receipt(Model):
    """A sandbox's image and runtime, and each hardening setting as it was read back."""

    image: str
    digest: str
    runtime: str
    checks: tuple[Check, ...]
    kernel: bool = False  # whether its Python blocks share one session
    node: str = ""  # the machine that runs it, where the back end has several
    weaker: tuple[str, ...] = ()  # a sentence for each wall that is lower than on the default one


class Holdup(Model):
    """Why a back end has not started a sandbox yet. It goes on trying by itself."""

    kind: HoldupKind
    reason: str  # in the back end's own words, as one line
    since: float


class HostLoad(Model):
    """How busy the machine is that runs the sandboxes, whoever keeps it so."""

    cores: int
    busy: float  # percent of all cores, with the time that a hypervisor took from them
    load: float  # the load average of the last minute
    saturated: bool

    def describe(self) -> str:
        return f"{self.busy:.0f}% of {plural(self.cores, 'core')} busy, load {self.load:.1f}"


class Sample(Model):
    """One reading of a sandbox. A figure that the runtime does not give is None."""

    at: float
    cpu: float = 0.0  # percent; one busy core is 100
    throttled: float | None = None  # percent of scheduling periods that hit the CPU limit
    memory: int = 0  # without inactive page cache
    pids: int | None = None
    disk: int | None = None  # bytes used in /workspace
    sockets: int | None = None
    ready: int | None = None  # the running block's threads that have a core or want one
    rivals: int = 0  # the same of the sandbox's other processes, while a block runs
    starved: float = 0.0  # percent of the time that the running block waited for a core
    host: HostLoad | None = Field(default=None, exclude=True)  # clients get it in the status


class Peaks(Model):
    """The most of each resource that a task has used."""

    cpu: float = 0.0
    memory: int = 0
    pids: int = 0
    disk: int = 0

    def including(self, sample: Sample) -> "Peaks":
        return Peaks(
            cpu=max(self.cpu, sample.cpu),
            memory=max(self.memory, sample.memory),
            pids=max(self.pids, sample.pids or 0),
            disk=max(self.disk, sample.disk or 0),
        )


class Process(Model):
    """A process in a sandbox."""

    pid: int
    parent: int
    state: str  # the letter in /proc: R, S, D, T or Z
    command: str
    memory: int = 0
    cpu_seconds: float = 0.0
    waiting_in: str = ""  # the kernel's wait channel, where it can be read
    role: Literal["block", "kernel", "background", "shell", "sandtower"] = "background"


class TerminalSize(Model):
    """The size of a shell's terminal, in characters."""

    rows: int
    columns: int


class StackFrame(Model):
    """One call in a Python stack."""

    file: str
    line: int
    function: str
    source: str = ""
    in_block: bool = False  # a line of the running block, not of a library


class Stack(Model):
    """Where one Python thread in a sandbox is."""

    pid: int
    thread: str
    frames: tuple[StackFrame, ...]  # innermost first


class HostTraffic(Model):
    """A task's connections to one host and port."""

    host: str
    port: int
    connections: int = 0  # open now
    sent: int = 0
    received: int = 0
    send_rate: float = 0.0  # bytes a second
    receive_rate: float = 0.0


class FileInfo(Model):
    """An entry of a workspace."""

    path: str  # relative to the workspace, with forward slashes
    size: int
    kind: Literal["file", "folder", "link"] = "file"


Ownership = Literal["owned", "orphan", "foreign", "unknown"]


ReapAction = Literal["remove", "kill", "rescue"]
# What to know before a leftover is killed or removed. One of any other status is left alone.
REAP_CAUTIONS: dict[Ownership, str] = {
    "orphan": "An orphan's files are rescued first.",
    "foreign": "A foreign container may belong to a script that is still running.",
}


class Leftover(Model):
    """A container or a volume in the reaper's list."""

    container: str  # its name, also for a volume
    id: str
    kind: Literal["container", "volume"] = "container"
    status: Ownership
    reason: str
    state: str
    created: float
    owner: str = ""
    task: str | None = None
    image: str = ""
    cpu: float | None = None
    memory: int | None = None
    removal_command: str = ""  # for an operator who is sure, where the reaper will not act
    removed: bool = False
    rescued_to: str | None = None
    error: str | None = None

    @property
    def refusal(self) -> str | None:
        """Why it may be neither killed nor removed, if that is so."""
        if self.status in REAP_CAUTIONS:
            return None
        if self.status == "owned":
            advice = "Kill its task instead"
        elif self.removal_command:
            advice = f"If you are sure, run `{self.removal_command}`"
        else:
            advice = "If you are sure, remove it with the back end's own tools"
        return f"It is {self.status}, so it is left alone: {self.reason}. {advice}."
