"""Why a task is where it is, and what frees it. A verdict is about the present moment."""

from sandtower.core.advice import advise
from sandtower.core.causes import endings, host, outside, pending, waiting
from sandtower.core.causes.activity import judge_silence
from sandtower.core.causes.facts import is_quiet, last_block, next_code
from sandtower.core.causes.limits import limit_hit, limit_reached
from sandtower.core.causes.loop import looping, same_code
from sandtower.core.causes.network import network_lacking
from sandtower.core.text import one_line
from sandtower.core.units import format_duration
from sandtower.core.verdicts import SILENCE, Diagnosis, Fix, Observation, Verdict

# Reasoning models are often silent for as long as would be odd for a block.
_MODEL_SILENCE = 2 * SILENCE
_FAILURES_FLAGGED = 3


def diagnose(seen: Observation) -> Diagnosis:
    task, found = seen.task, _at_present(seen)
    if task.spec.outside and not (task.ended or task.question):
        found = outside.without_a_team(task, found)
    earlier = [f"Earlier: {setback.evidence}" for setback in task.setbacks]
    evidence = (*found.evidence, *earlier) if found.verdict == "healthy" else found.evidence
    if seen.holdup and found.verdict not in ("pending", "queued"):
        evidence = (*evidence, pending.beside(seen.holdup))
    return found.model_copy(update={"evidence": evidence, "causes": tuple(task.causes)})


def _at_present(seen: Observation) -> Diagnosis:
    task = seen.task
    if task.ended:
        return endings.ended(seen)
    if seen.sandbox_fault:
        return endings.sandbox_dead(seen, seen.sandbox_fault)
    if task.state == "queued":
        return waiting.queued(seen)
    if task.state == "paused":
        return waiting.paused(seen)
    if seen.requests:
        return _while_waiting(seen)
    if task.question:
        return waiting.question(seen, task.question)
    if seen.running:
        return _while_running(seen).model_copy(update={"stacks": seen.stacks})
    if seen.holdup and not seen.retry:  # a model that fails is a trouble of its own
        return pending.pending(seen, seen.holdup)
    if seen.awaits_sandbox:
        return host.sandbox_awaited(seen)
    if task.state == "thinking" and task.spec.outside:
        return _setback(seen) or outside.awaits_program(seen)
    if task.state == "thinking":
        return _while_thinking(seen)
    return _between_steps(seen)


def flag(seen: Observation) -> Verdict | None:
    """The verdict, if the task needs an operator who has not asked. Approvals have their queue."""
    task = seen.task
    if task.ended or task.state in ("queued", "paused") or seen.requests or task.question:
        return None
    if task.spec.outside and task.state == "thinking":  # its program may rest for hours
        return None
    if seen.running:
        overdue = seen.elapsed >= SILENCE and (seen.silent >= SILENCE or not is_quiet(seen))
    else:
        retry = seen.retry  # a rate limit needs nobody
        failing = retry is not None and retry.attempt >= _FAILURES_FLAGGED and not retry.limited
        overdue = failing or seen.silent >= _MODEL_SILENCE
    if not (overdue or seen.sandbox_fault or looping(seen)):
        return None
    verdict = diagnose(seen).verdict
    return None if verdict == "healthy" or _is_delay(seen, verdict) else verdict


def delay(seen: Observation) -> Verdict | None:
    """The verdict, if the task waits for the host. That needs nobody, so it is never flagged."""
    if not (host.is_starved(seen) or seen.awaits_sandbox or seen.holdup):
        return None
    verdict = diagnose(seen).verdict
    return verdict if _is_delay(seen, verdict) else None


def _is_delay(seen: Observation, verdict: Verdict) -> bool:
    return verdict in ("starved", "pending") or (verdict == "sandbox" and not seen.sandbox_fault)


def _setback(seen: Observation) -> Diagnosis | None:
    """What went wrong with the last block. A limit or the network may be the cause of a loop."""
    return limit_hit(seen) or network_lacking(seen) or looping(seen)


def _repeats_last_block(seen: Observation) -> bool:
    block = last_block(seen)
    return block is not None and same_code(next_code(seen), block.code)


def _while_waiting(seen: Observation) -> Diagnosis:
    approval = waiting.approval(seen)
    setback = None if seen.running else _setback(seen)
    if setback is None or setback.fix is None or not _repeats_last_block(seen):
        return _with_earlier_setback(approval, setback)
    # Approving the same code would only repeat the failure, so its cause comes first.
    fix = setback.fix
    if fix.adjust is not None:
        fix = Fix(label=fix.label, adjust=fix.adjust, action="review")
    evidence = (*setback.evidence, f"{approval.evidence[0]} It is the same code again.")
    return setback.model_copy(update={"evidence": evidence, "fix": fix})


def _while_running(seen: Observation) -> Diagnosis:
    if host.is_starved(seen):
        return host.starved(seen)
    silence = judge_silence(seen) if is_quiet(seen) else None
    spinning = silence is not None and silence.verdict == "cpu"
    found = limit_reached(seen) or network_lacking(seen, spinning) or silence
    if found is None and _repeats_last_block(seen):
        found = looping(seen)
    if found is not None:
        return found
    running = f"The block has run for {format_duration(seen.elapsed)}"
    if not seen.output:
        return _healthy(f"{running}.")
    return _healthy(f"{running}, and last printed {format_duration(seen.silent)} ago.")


def _while_thinking(seen: Observation) -> Diagnosis:
    model, setback = waiting.model_trouble(seen), _setback(seen)
    if model and (setback is None or seen.retry or seen.paced or seen.silent >= _MODEL_SILENCE):
        return _with_earlier_setback(model, setback)
    if setback is None:
        return _healthy(f"The model has been replying for {format_duration(seen.elapsed)}.")
    evidence = setback.evidence + (model.evidence if model else ())
    return _with_interrupt(setback).model_copy(update={"evidence": evidence})


def _between_steps(seen: Observation) -> Diagnosis:
    task = seen.task
    detail = f": {one_line(task.detail)}" if task.detail else "."
    doing = f"It has been {task.state} for {format_duration(seen.now - task.since)}{detail}"
    # Unless it is starting or calls a host tool, the model's call is about to begin.
    setback = None if task.state == "starting" or seen.tool else _setback(seen)
    return _with_interrupt(setback) if setback else _healthy(doing)


def _with_interrupt(setback: Diagnosis) -> Diagnosis:
    """A reply that is under way when the remedy is applied knows nothing of it."""
    fix = setback.fix and setback.fix.model_copy(update={"action": "interrupt"})
    return setback.model_copy(update={"fix": fix})


def _with_earlier_setback(diagnosis: Diagnosis, setback: Diagnosis | None) -> Diagnosis:
    if setback is None:
        return diagnosis
    evidence = (*diagnosis.evidence, f"Before that: {setback.evidence[0]}")
    advice = advise(diagnosis.advice, " If that recurs: ", setback.advice)
    return Diagnosis.of(diagnosis.verdict, evidence, advice, diagnosis.fix)


def _healthy(evidence: str) -> Diagnosis:
    return Diagnosis(verdict="healthy", evidence=(evidence,), remedy="Nothing needs doing.")
