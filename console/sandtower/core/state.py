"""A task's state, folded from its events. The supervisor and every client fold alike."""

from collections.abc import Sequence
from typing import Any, get_args

from sandtower.core import events as ev
from sandtower.core.blocks import Block
from sandtower.core.model import Model
from sandtower.core.pacing import WindowUse
from sandtower.core.readings import Peaks, Receipt
from sandtower.core.requests import Grant
from sandtower.core.setbacks import CAUSES, Cause, Setback, cause_of_ending
from sandtower.core.spec import TaskSpec

LIVE_STATES: tuple[str, ...] = get_args(ev.LiveState)
END_STATES: tuple[str, ...] = get_args(ev.EndState)
GRADES: tuple[ev.Grade, ...] = get_args(ev.Grade)
_BLOCKED_HOSTS_KEPT = 50


class Task(Model):
    """All that is known of a task after its event number `seq`."""

    id: str
    batch: str
    name: str
    spec: TaskSpec
    inputs: str
    parallel: int | None = None
    batch_cost_budget: float | None = None
    parent: str | None = None
    original: str | None = None  # for a retry, the task that began its line of retries
    original_batch: str | None = None
    check_files: str | None = None  # a snapshot
    created: float
    number: int  # its place in the order of submission
    seq: int  # the last event folded in

    state: ev.State = "queued"
    detail: str = ""
    since: float  # when it entered this state
    answer: str | None = None
    error: str | None = None
    error_code: str | None = None
    graded: ev.Graded | None = None  # the latest, of its present result
    setbacks: tuple[Setback, ...] = ()  # those that have not been remedied
    dismissed: bool = False
    question: ev.Asked | None = None  # that it waits to have answered
    unsupervised: tuple[str, ...] = ()

    container: str | None = None  # the latest, kept after it is gone
    node: str | None = None  # that ran it, where the back end has several
    receipt: Receipt | None = None
    alarms: tuple[str, ...] = ()
    grant: Grant | None = None
    blocked: tuple[ev.HostBlocked, ...] = ()  # the latest refusal for each host and port

    turns: int = 0  # finished, which means checkpointed
    snapshot: str  # the latest files
    unsaved: str = ""  # which of its files that snapshot lacks, and why
    pictures: int = 0  # how many its checkpoints have named
    kept: bool = False  # whether its sandbox stays, for those files
    mended: ev.Mended | None = None  # the latest
    tokens_counted: int = 0
    cost_counted: float = 0.0
    usage_known: bool = True
    cost_known: bool = True
    window: WindowUse | None = None  # at the latest model call
    endpoint: str | None = None  # the one that answered it last
    worked: float = 0.0
    peaks: Peaks = Peaks()

    @property
    def label(self) -> str:
        return f"{self.name} ({self.id})"

    @property
    def ended(self) -> bool:
        return self.state in END_STATES

    @property
    def first_try(self) -> str:
        """The id that it shares with the tasks that it retries, and with those that retry it."""
        return self.original or self.id

    @property
    def first_batch(self) -> str:
        return self.original_batch or self.batch

    @property
    def grade(self) -> ev.Grade | None:
        return self.graded.grade if self.graded else None

    @property
    def causes(self) -> list[Cause]:
        """What went wrong, beginning with the one that may explain the others."""
        found = {cause_of_ending(self.error_code), *(setback.cause for setback in self.setbacks)}
        return [cause for cause in CAUSES if cause in found]

    @property
    def went_well(self) -> bool:
        """Whether a headless run counts it as a success."""
        return self.state == "done" and self.grade in ("passed", None)

    @property
    def tokens(self) -> int | None:
        return self.tokens_counted if self.usage_known else None

    @property
    def cost(self) -> float | None:
        return self.cost_counted if self.cost_known else None

    @property
    def file_warnings(self) -> list[str]:
        """How its stored files fall short of those that it made."""
        found = []
        if self.ended and self.unsaved:
            found.append(f"Some files were not saved. {self.unsaved}")
        if (last := self.mended) and last.snapshot == self.snapshot != last.original_snapshot:
            found.append(last.text)
        return found

    def public(self, blocks: list[Block] | None = None) -> dict[str, Any]:
        """The task as `--json` and reports give it. Scripts rely on these names."""
        fields: dict[str, Any] = {
            "id": self.id,
            "batch": self.batch,
            "name": self.name,
            "prompt": self.spec.prompt,
            "state": self.state,
            "answer": self.answer,
            "error": self.error,
            "error_code": self.error_code,
            "grade": self.grade,
            "grade_reason": self.graded.reason if self.graded else None,
            "causes": self.causes,
            "expected": self.spec.grading.expected,
            "expected_regex": self.spec.grading.expected_regex,
            "check": self.spec.grading.check,
            "notes": self.spec.notes,
            "attempt": self.spec.trial.attempt if self.spec.trial else None,
            "dismissed": self.dismissed,
            "container": self.container,
            "node": self.node,
            "outside": self.spec.outside,
            "unsupervised": list(self.unsupervised),
            "question": self.question.text if self.question else None,
            "model": None if self.spec.outside else self.spec.model.name,
            "tokens": self.tokens,
            "cost": self.cost,
            "context_tokens": self.window.used if self.window else None,
            "context_window": self.window.size if self.window else None,
            "turns": self.turns,
            "seconds": round(self.worked, 3),
            "parent": self.parent,
            "network": self.spec.network.mode,
            "grant": self.grant,
            "alarms": list(self.alarms),
            "unsaved": self.unsaved or None,
            "mended": self.mended.text if self.mended else None,
            "peaks": self.peaks.model_dump(),
        }
        if blocks is not None:
            fields["blocks"] = [block.model_dump() for block in blocks]
        return fields


def total_usage(tasks: Sequence[Task]) -> tuple[int | None, float | None]:
    """Their tokens and their cost. Each is None if it is unknown for any of them."""
    tokens = sum(t.tokens_counted for t in tasks) if all(t.usage_known for t in tasks) else None
    cost = sum(t.cost_counted for t in tasks) if all(t.cost_known for t in tasks) else None
    return tokens, cost


def begin(event: ev.Submitted) -> Task:
    return Task(
        id=event.task,
        batch=event.batch,
        name=event.name,
        spec=event.spec,
        inputs=event.inputs,
        snapshot=event.inputs,
        parallel=event.parallel,
        batch_cost_budget=event.batch_cost_budget,
        parent=event.parent,
        original=event.original,
        original_batch=event.original_batch,
        created=event.at,
        since=event.at,
        number=event.seq,
        seq=event.seq,
        usage_known=not event.spec.outside,
        cost_known=not event.spec.outside,
    )


def fold(task: Task, event: ev.Event) -> Task:
    """The task after `event`. An event that is already folded in changes nothing."""
    if event.seq <= task.seq:
        return task
    return task.model_copy(update={**_changes(task, event), "seq": event.seq})


def _changes(task: Task, event: ev.Event) -> dict[str, Any]:
    match event:
        case ev.StateChanged():
            since = task.since if event.state == task.state else event.at
            cleared = _revived(task) if task.ended else {}
            if event.state not in ("waiting", "paused"):
                cleared["question"] = None
            if event.state == "starting" and task.state not in ("starting", "paused"):
                cleared["node"] = None  # it has left its sandbox, or has none yet
            return {"state": event.state, "detail": event.detail, "since": since, **cleared}
        case ev.SpecChanged():
            # An ended task's result stands, whatever its settings have become.
            setbacks = task.setbacks if task.ended else _unlifted(task, event.spec)
            return {"spec": event.spec, "setbacks": setbacks}
        case ev.Troubled():
            return {"setbacks": (*task.setbacks, event.setback)}
        case ev.Requested() if event.request.kind == "network":  # which is decided afresh
            return {"setbacks": tuple(s for s in task.setbacks if s.host != event.request.content)}
        case ev.Intervened(action="say"):
            setbacks = tuple(s for s in task.setbacks if not s.needs_only_words)
            return {"setbacks": setbacks, "question": None}
        case ev.Asked():
            return {"question": event}
        case ev.Unsupervised():
            return {"unsupervised": (*task.unsupervised, event.text)}
        case ev.CheckFilesStored():
            return {"check_files": event.snapshot}
        case ev.Graded():
            return {"graded": event if event.grade else None}
        case ev.Dismissed():
            return {"dismissed": event.dismissed}
        case ev.SandboxReady():
            alarms = task.alarms if event.refreshed else ()
            where = {"container": event.container, "node": event.receipt.node or None}
            return {**where, "receipt": event.receipt, "alarms": alarms}
        case ev.Replied(relayed=True):
            return _bill(task, event)
        case ev.Replied():
            return {**_bill(task, event), "window": event.window, "endpoint": event.endpoint}
        case ev.Compacted():
            return {**_bill(task, event), "window": event.window}
        case ev.Granted():
            return {"grant": event.grant}
        case ev.HostBlocked():
            others = [b for b in task.blocked if (b.host, b.port) != (event.host, event.port)]
            return {"blocked": (*others, event)[-_BLOCKED_HOSTS_KEPT:]}
        case ev.Noted(level="alarm"):
            return {"alarms": (*task.alarms, event.text)}
        case ev.Checkpointed():
            progress = {"worked": event.worked, "peaks": event.peaks}
            files = {"snapshot": event.snapshot, "unsaved": event.unsaved}
            pictures = task.pictures + len(event.pictures)
            return {"turns": event.turn, "pictures": pictures, **files, **progress}
        case ev.Mended():
            return {"mended": event, "inputs": event.inputs, "snapshot": event.snapshot}
        case ev.Ended():
            ending = event.model_dump(include={"state", "answer", "error", "error_code", "worked"})
            ending |= {"unsaved": event.unsaved or task.unsaved, "kept": event.kept}
            cleared = {"detail": "", "grant": None, "question": None}
            return {**ending, "peaks": event.peaks, "since": event.at, **cleared}
        case ev.Released():
            return {"kept": False, "error": event.error}
    return {}


def _revived(task: Task) -> dict[str, Any]:
    """A task that had answered works towards a new answer, so none of its setbacks carries over."""
    cleared = dict.fromkeys(("answer", "error", "error_code", "graded"))
    setbacks = () if task.state == "done" else _unlifted(task, task.spec)
    return {**cleared, "setbacks": setbacks, "dismissed": False}


def _unlifted(task: Task, spec: TaskSpec) -> tuple[Setback, ...]:
    return tuple(setback for setback in task.setbacks if not setback.is_lifted(spec))


def _bill(task: Task, event: ev.Billed) -> dict[str, Any]:
    tokens = (event.tokens_in or 0) + (event.tokens_out or 0)
    return {
        "tokens_counted": task.tokens_counted + tokens,
        "cost_counted": task.cost_counted + (event.cost or 0.0),
        "usage_known": task.usage_known and event.tokens is not None,
        "cost_known": task.cost_known and event.cost is not None,
    }
