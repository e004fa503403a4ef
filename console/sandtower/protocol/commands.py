"""What clients ask of the supervisor, each with the type of its reply.

A `task` field takes an id, a unique prefix of one, or a name. Failures arrive as SandtowerError.
"""

from typing import ClassVar, Generic, Literal, TypeVar

from sandtower.core.batch_summary import BatchSummary
from sandtower.core.blocks import Block
from sandtower.core.events import Event, Grade
from sandtower.core.findings import Finding
from sandtower.core.model import Model
from sandtower.core.readings import Leftover, Process, ReapAction, Sample
from sandtower.core.rehearsal import Rehearsal
from sandtower.core.requests import AuditEntry, Grant, Request, Scope
from sandtower.core.setbacks import Cause
from sandtower.core.spec import Adjustment, Credentials, Rule, TaskSpec
from sandtower.core.state import Task
from sandtower.core.verdicts import Diagnosis, Fix
from sandtower.protocol.pushes import LiveText, Status

R = TypeVar("R")


class Command(Model, Generic[R]):
    """What a client sends, with a reply of type R. A read-only client may send only a Query."""

    changes: ClassVar[bool] = True
    streams: ClassVar[bool] = False  # whether a byte stream goes with it

    whole: bool = False  # whether the reply's tasks and requests are whole, and not summaries


class Query(Command[R], Generic[R]):
    """A command that changes nothing."""

    changes: ClassVar[bool] = False


class Selection(Model):
    """The tasks that meet every given condition."""

    tasks: tuple[str, ...] = ()
    batch: str | None = None
    states: tuple[str, ...] = ()
    causes: tuple[Cause | None, ...] = ()  # any of them. None is a task that has no cause.
    grades: tuple[Grade | None, ...] = ()
    latest: bool = False  # of a batch, each task that was retried gives way to its latest retry


class Outcome(Model):
    """Of an action on several things: those it was done to, and a line for each of the others."""

    tasks: list[Task] = []
    problems: list[str] = []
    warnings: list[str] = []


# The supervisor


class GetStatus(Query[Status]):
    """Asks for the slots, the back end and whatever holds the supervisor up."""


class SetSlots(Command[Status]):
    """Changes how many tasks may run at once."""

    slots: int


class Shutdown(Command[None]):
    """`idle` refuses while tasks are live. The others leave them `interrupted`.

    The reply comes at once, and the connection closes when the supervisor has gone.
    """

    mode: Literal["idle", "drain", "force"] = "idle"


class Overview(Model):
    """The fleet at the moment when a client attaches."""

    status: Status
    tasks: list[Task]
    requests: list[Request]


class Attach(Query[Overview]):
    """Start the pushes: for these task ids, or for all, beginning with the live and the recent."""

    tasks: tuple[str, ...] | None = None


class Watch(Query[list[LiveText]]):
    """Choose the task ids whose live text is pushed. Replies with what each has so far."""

    tasks: tuple[str, ...]


# Reading tasks


class ListTasks(Query[list[Task]]):
    """In the order named, or else oldest first. `limit` keeps the newest."""

    select: Selection = Selection()
    search: str = ""  # in names, prompts, answers, replies and output
    before: int | None = None  # a task's `number`, to page back from
    limit: int | None = None


class ListBatches(Query[list[BatchSummary]]):
    """Oldest first, each together with its retries. `limit` keeps the newest."""

    limit: int | None = None


class GetBatch(Query[BatchSummary]):
    """Asks how one batch stands, together with its retries."""

    batch: str


class GetBlocks(Query[dict[str, list[Block]]]):
    """Asks for the finished blocks of each task, by its id."""

    tasks: tuple[str, ...]  # ids


class GetEvents(Query[list[Event]]):
    """A page, oldest first: the first `limit` after `after`, or else the last before `before`."""

    task: str
    after: int | None = None
    before: int | None = None
    limit: int = 200


class GetLog(Query[str]):
    """Asks for a block's whole output, where its result holds only a part."""

    log: str  # from BlockFinished


class GetSamples(Query[list[Sample]]):
    """The task's whole history, thinned to a few hundred samples. Works after it has ended."""

    task: str


class ListProcesses(Query[list[Process]]):
    """Asks for the processes in a task's sandbox. With no sandbox there are none."""

    task: str


class Why(Query[Diagnosis]):
    """Asks why a task is where it is."""

    task: str


# Reading files


class HoldFiles(Query[str]):
    """Names a snapshot of the task's files, and keeps it from being pruned.

    The hold lasts until `ReleaseFiles`, or until the connection closes.
    """

    task: str
    moment: Literal["now", "checkpoint", "inputs"] = "now"
    turn: int | None = None  # instead, as that turn left them. 0 is before the team began.


class ReleaseFiles(Query[None]):
    """Ends one hold of `HoldFiles`."""

    snapshot: str


class ReadBlobs(Query[None]):
    """Streams the bytes of each, one straight after another. A snapshot is a blob too."""

    streams: ClassVar[bool] = True

    names: tuple[str, ...]


class RecordApply(Command[None]):
    """Audits that a client brings a task's changes to the host."""

    task: str
    text: str


# Starting tasks


class Submit(Command[Outcome]):
    """Queues a task for each spec, as one batch."""

    specs: list[TaskSpec]
    credentials: Credentials
    parallel: int | None = None
    cost_budget: float | None = None


class Resume(Command[Outcome]):
    """Queues ended tasks again, to go on from their last turns."""

    select: Selection
    credentials: Credentials
    adjust: Adjustment = Adjustment()


class Retry(Command[Outcome]):
    """Starts new tasks from the same prompts and inputs."""

    select: Selection
    credentials: Credentials
    adjust: Adjustment = Adjustment()


class Fork(Command[Outcome]):
    """Starts a new task from the conversation and the files of a past turn."""

    task: str
    turn: int
    credentials: Credentials
    message: str | None = None
    adjust: Adjustment = Adjustment()


# Acting on tasks


class Kill(Command[Outcome]):
    """Replies when the sandboxes are gone."""

    select: Selection


class Discard(Command[Task]):
    """Removes the sandbox that is kept for an ended task, with the files that were not saved."""

    task: str


class Pause(Command[Outcome]):
    """Freezes the tasks' sandboxes and stops their clocks."""

    select: Selection


class Unpause(Command[Outcome]):
    """Lets paused tasks go on."""

    select: Selection


class Interrupt(Command[Task]):
    """Ends the running block, model call or tool call. The task goes on."""

    task: str


class Say(Command[Task]):
    """Gives a task's team a message, and starts the task again if it has ended."""

    task: str
    text: str
    credentials: Credentials | None = None  # with none, a task that has ended is refused


class Adjust(Command[Task]):
    """A larger workspace moves the task to a fresh sandbox. `network="none"` cuts it off."""

    task: str
    adjust: Adjustment


class ApplyFix(Command[Task]):
    """Does nothing for `review`, which is the client's to do. A stale fix is refused."""

    task: str
    fix: Fix
    credentials: Credentials | None = None  # as for Say


class ApplyRemedy(Command[Outcome]):
    """Applies a group's remedy. A task whose remedy is no longer that one is passed over."""

    tasks: tuple[str, ...]  # ids
    remedy: str  # as the group words it
    credentials: Credentials | None = None  # as for Say


class Signal(Command[None]):
    """Signals one process in a task's sandbox."""

    task: str
    pid: int
    signal: str  # a name, such as TERM


class ShellReady(Model):
    """The shell has started. A throwaway one is in a sandbox whose changes are not kept."""

    throwaway: bool


class OpenShell(Command[int]):
    """A shell in the task's sandbox, or a throwaway one if it has ended. Replies with its status.

    In the stream's control lane, the supervisor first sends `ShellReady`, and the client sends a
    `TerminalSize` whenever it has a new one.
    """

    streams: ClassVar[bool] = True

    task: str
    term: str | None = None  # the kind of terminal, as in TERM. None for pipes.


# Judging ended tasks


class SetGrade(Command[Outcome]):
    """The operator's own grade, in place of any other. None takes the grade away."""

    select: Selection
    grade: Literal["passed", "failed"] | None
    reason: str = ""


class CheckTasks(Command[Outcome]):
    """Grades tasks again, and replies when all are graded."""

    select: Selection
    grading: dict[str, str | float | tuple[str, ...] | None] = {}  # GradingSpec's, to set first


class Dismiss(Command[Outcome]):
    """Takes ended tasks out of the lists and the groups, or brings them back."""

    select: Selection
    dismissed: bool = True


# Approvals


class ListRequests(Query[list[Request]]):
    """Asks for the requests that wait for a person."""


class GetRequest(Query[Request | None]):
    """Asks for one request whole, if it still waits."""

    id: str


class Seen(Model):
    """A request as the operator saw it. With `sha256`, it is decided only if that matches."""

    id: str
    sha256: str | None = None


class Decisions(Model):
    """The requests that were decided, and a line for each of the others."""

    decided: list[Request]
    problems: list[str]  # such as "Request 17 was already denied by console."


class Decide(Command[Decisions]):
    """Approves or denies requests. The first decision on a request is the only one."""

    requests: list[Seen]
    approve: bool
    reason: str = ""
    edited: str | None = None
    scope: Scope = "once"


class Rehearse(Command[Rehearsal]):
    """Runs a waiting block in a throwaway copy of its task's files, and decides nothing.

    Its stream carries no bytes. When the client hangs up, the rehearsal ends.
    """

    streams: ClassVar[bool] = True

    request: Seen


class SetGrant(Command[Outcome]):
    """Also approves the code that the covered tasks wait on. None revokes, a batch's as a whole."""

    task: str
    grant: Grant | None


class AddRule(Command[None]):
    """Writes the rule to config.toml and gives it to every live task, for its later requests."""

    rule: Rule


class PreviewRule(Query[list[AuditEntry]]):
    """The recent requests that the rule would have matched, newest first."""

    rule: Rule


class GetAudit(Query[list[AuditEntry]]):
    """Oldest first. `limit` keeps the newest."""

    task: str | None = None
    since: float | None = None
    until: float | None = None
    limit: int | None = None


# Cleaning up


class ListLeftovers(Query[list[Leftover]]):
    """Asks for the reaper's list."""

    usage: bool = False  # also read CPU and memory, which takes a second or two


class InspectLeftover(Query[str]):
    """Asks for the back end's own record of a leftover, as JSON."""

    id: str


class Reap(Command[list[Leftover]]):
    """Acts on exactly these ids, after checking each one's ownership again."""

    ids: tuple[str, ...]
    action: ReapAction = "remove"


class PrunePlan(Model):
    """What a prune deleted, or would delete."""

    tasks: list[Task]
    freed: int
    kept: int  # bytes still in use afterwards
    audit_entries: int
    warnings: list[str] = []


class Prune(Command[PrunePlan]):
    """Deletes ended tasks, and the files that only they use."""

    select: Selection | None = None  # only these, and all of them unless a bound is given too
    older_than: float | None = None
    max_size: int | None = None
    audit: bool = False
    dry_run: bool = False
    only: tuple[str, ...] | None = None  # the ids in a plan that the operator confirmed


class Mend(Command[list[Finding]]):
    """Mends what it can of the tasks' rows and files. Replies with what it did."""

    tasks: tuple[str, ...]  # ids
    sources: tuple[str, ...] = ()  # absolute paths, under which to look for good copies
