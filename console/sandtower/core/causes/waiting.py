"""A task that waits for something outside its sandbox: a slot, a person or the model."""

from sandtower.core.advice import (
    PRUNE,
    RESUME_ALL,
    SLOTS,
    Advice,
    act,
    advise,
    interrupt,
    kill,
    say,
)
from sandtower.core.causes.host import LIGHTEN, describe_host
from sandtower.core.causes.pending import queued_behind
from sandtower.core.causes.resuming import with_other_model
from sandtower.core.events import Asked
from sandtower.core.pacing import PaceReading
from sandtower.core.requests import Request
from sandtower.core.steps import name_attempt
from sandtower.core.text import one_line
from sandtower.core.units import format_duration, plural
from sandtower.core.verdicts import Diagnosis, Fix, Observation, Obstacle
from sandtower.core.ways_on import LIST_REQUESTS

_SLOW_MODEL = 2.5
_REQUESTS_SHOWN = 3
_OBSTACLES: dict[Obstacle, str] = {
    "slots": "No slot is free, of {slots}.",
    "memory": "The sandboxes use most of the back end's memory.",
    "cpu": "Blocks that already run have to wait for a core, so new tasks are held back.",
    "starts": "Many sandboxes are starting, and the next are asked for once those run.",
    "journal": "The journal cannot be written.",
    "shutdown": "The supervisor is shutting down.",
}
_AFTER_ANOTHER = advise(
    "It starts when another task ends. ", act("list_tasks", "ps"), " lists those that run."
)
_WHERE_NO_SLOT_HELPS: dict[Obstacle, Advice] = {
    "memory": _AFTER_ANOTHER,
    "cpu": advise(f"It starts by itself once the host has room. To speed that up, {LIGHTEN}."),
    "starts": advise("Nothing needs doing. It starts by itself when its turn comes."),
    "parallel": _AFTER_ANOTHER,
    "journal": advise("Free space on the disk of Sandtower's home. ", PRUNE, " helps."),
    "shutdown": advise("Once the supervisor has gone, ", RESUME_ALL, " starts it."),
}


def queued(seen: Observation) -> Diagnosis:
    task = seen.task
    evidence = [f"It has waited {format_duration(seen.now - task.since)} for its turn to start."]
    if seen.holdup:
        return queued_behind(seen, seen.holdup, evidence[0])
    if seen.paced and seen.pace:
        evidence.append("No sandbox starts for it while it could only wait for the model.")
        evidence += _pace(seen.pace, seen.now)
        return Diagnosis.of("queued", evidence, _while_paced(seen, seen.pace))
    if seen.obstacle == "cpu":
        evidence.append(describe_host(seen.host))
    if seen.obstacle in _OBSTACLES:
        evidence.append(_OBSTACLES[seen.obstacle].format(slots=seen.slots))
    if task.parallel:
        most = plural(task.parallel, "task")
        evidence.append(f"Its batch runs at most {most} at once, as --parallel asks.")
    if seen.obstacle in _WHERE_NO_SLOT_HELPS:
        return Diagnosis.of("queued", evidence, _WHERE_NO_SLOT_HELPS[seen.obstacle])
    remedy = advise("Wait for a slot, or let more tasks run at once with ", SLOTS, ".")
    return Diagnosis.of("queued", evidence, remedy, Fix(label="add a slot", action="add_slot"))


def paused(seen: Observation) -> Diagnosis:
    task = seen.task
    return Diagnosis.of(
        verdict="paused",
        evidence=(f"It was paused {format_duration(seen.now - task.since)} ago, clocks and all.",),
        advice=advise("Let it go on with ", act("unpause", f"unpause {task.id}"), "."),
        fix=Fix(label="unpause", action="unpause"),
    )


def approval(seen: Observation) -> Diagnosis:
    first = seen.requests[0]
    evidence = [
        f"Request {request.id} has waited {format_duration(seen.now - request.at)} "
        f"for approval to {_describe_wish(request)}."
        for request in seen.requests[:_REQUESTS_SHOWN]
    ]
    if len(seen.requests) > _REQUESTS_SHOWN:
        evidence.append(f"{len(seen.requests)} requests wait in all.")
    if first.why:
        evidence.append(one_line(first.why))
    if first.expires_at is not None:
        left = format_duration(first.expires_at - seen.now)
        evidence.append(f"It is denied by itself in {left}.")
    approve, deny = act("approve", f"approve {first.id}"), act("deny", f"deny {first.id}")
    return Diagnosis.of(
        "approval",
        evidence,
        advise("Read it with ", LIST_REQUESTS, ", then ", approve, " or ", deny, "."),
        fix=Fix(label=f"review request {first.id}", action="review"),
    )


def question(seen: Observation, asked: Asked) -> Diagnosis:
    waited = format_duration(seen.now - asked.at)
    evidence = f"{one_line(asked.agent, 60)} asked you {waited} ago: {one_line(asked.text, 400)}"
    return Diagnosis.of("question", [evidence], advise("Answer it with ", say(seen.task.id), "."))


def model_trouble(seen: Observation) -> Diagnosis | None:
    task, retry = seen.task, seen.retry
    model = one_line(task.spec.model.name, 80)
    evidence = []
    if retry is not None:
        attempt = name_attempt(retry)
        evidence.append(f"The call to {model} failed ({attempt}): {one_line(retry.cause)}")
    wait = retry.at + retry.wait - seen.now if retry else 0.0
    if wait > 0:
        evidence.append(f"It is backing off for {format_duration(wait)} more.")
    elif seen.paced:
        evidence.append(f"Its call to {model} waits for its turn, which costs it no working time.")
    elif seen.silent >= _SLOW_MODEL:
        evidence.append(
            f"The model {model} has sent nothing for {format_duration(seen.silent)}. "
            f"A call is dropped after {format_duration(task.spec.model.idle_timeout)} of silence."
        )
    elif retry is None or seen.silent < seen.now - retry.at - retry.wait - 0.5:
        return None  # any new attempt is getting an answer
    if seen.pace and (seen.paced or seen.pace.slowed):
        evidence += _pace(seen.pace, seen.now)
        if seen.paced and wait <= 0:  # calling again would only put it back in the same line
            return Diagnosis.of("model", evidence, _while_paced(seen, seen.pace))
    return Diagnosis.of(
        "model",
        evidence,
        advise("Wait, or call again now with ", interrupt(task.id), ". ", _other_model(task.id)),
        fix=Fix(label="call the model again", action="interrupt"),
    )


def _pace(pace: PaceReading, now: float) -> list[str]:
    evidence = [one_line(f"The pace of {pace.describe(now)}.", 400)]
    if pace.trouble:
        evidence.append(f"Its last calls failed: {one_line(pace.trouble, 400)}")
    return evidence


def _while_paced(seen: Observation, pace: PaceReading) -> Advice:
    if not pace.trouble:
        return advise("Nothing needs doing. It goes on by itself when its turn comes.")
    patience = format_duration(seen.task.spec.model.patience)
    return advise(
        f"It goes on by itself when the endpoint answers again, and gives up after {patience}. ",
        _other_model(seen.task.id),
    )


def _other_model(task: str) -> Advice:
    return advise("For another model, ", kill(task), " and ", with_other_model(task), ".")


def _describe_wish(request: Request) -> str:
    if request.kind == "network":
        return f"connect to {one_line(request.content, 300)}"
    if request.kind == "tool":
        return f"call the host tool {one_line(request.content, 100)}"
    return f"run {plural(request.lines, 'line')} of {request.language}"
