"""A task's events, told as the steps of a transcript."""

import difflib
from collections.abc import Iterable, Iterator

from sandtower.core import events as ev
from sandtower.core.requests import Request
from sandtower.core.units import format_duration, plural
from sandtower.reports.report import Step, Tone


def tell(events: Iterable[ev.Event]) -> Iterator[Step]:
    requests: dict[str, Request] = {}
    reply, ended = "", False
    for event in events:
        match event:
            case ev.Replied():
                reply = event.text
                if event.reasoning:
                    yield Step(event.at, event.agent, "reasoning", event.reasoning)
                yield _reply(event)
            case ev.Requested(request=request):
                requests[request.id] = request
                # A block that the reply above shows need not be shown twice.
                if request.kind != "code" or request.content.strip() not in reply:
                    what = f"{request.kind} request {request.id}"
                    syntax = request.language or "output"
                    yield Step(event.at, "runner", what, request.content, syntax)
            case ev.Decided():
                yield _decision(event, requests.get(event.request))
            case ev.Ended():
                ended = True
                tone: Tone = "good" if event.state == "done" else "bad"
                yield Step(event.at, "sandtower", event.state, event.error or "", "prose", tone)
            case ev.StateChanged() if ended:
                ended = False
                yield Step(event.at, "sandtower", "resumed")
            case _ if step := _remark(event):
                yield step


def _reply(event: ev.Replied) -> Step:
    facts = [f"turn {event.turn}"] if event.turn else []
    facts.append(format_duration(event.seconds))
    if event.tokens is not None:
        facts.append(plural(event.tokens, "token"))
    return Step(event.at, event.agent, ", ".join(facts), event.text, "prose")


def _decision(event: ev.Decided, request: Request | None) -> Step:
    verb = event.decision if event.edited is None else f"edited and {event.decision}"
    what = f"request {event.request} {verb} by {event.by}"
    if request and request.position[1] > 1:
        what += " (block {} of {})".format(*request.position)
    if event.reason:
        what += f": {event.reason}"
    if event.edited is not None:
        edit = _diff(request.content if request else "", event.edited)
        return Step(event.at, "decision", what, edit, "diff", "notable")
    return Step(event.at, "decision", what, tone="plain" if event.decision == "approved" else "bad")


def _diff(before: str, after: str) -> str:
    old, new = (text.removesuffix("\n").split("\n") for text in (before, after))
    return "\n".join(difflib.unified_diff(old, new, "as written", "as run", lineterm=""))


def _remark(event: ev.Event) -> Step | None:
    match event:
        case ev.BlockFinished(block=block) if block.outcome != "denied":
            status = "" if block.exit_code is None else f", exit {block.exit_code}"
            what = f"{block.outcome}{status}, {format_duration(event.seconds)}"
            if event.log:
                what += f", part of {plural(event.lines, 'line')}"
            who = "setup" if event.setup else "runner"
            return Step(event.at, who, what, block.output, tone=_tone(block.outcome == "ok"))
        case ev.ToolFinished():
            what = f"{'ok' if event.ok else 'failed'}, {format_duration(event.seconds)}"
            return Step(event.at, "tool", what, event.output, tone=_tone(event.ok))
        case ev.Compacted():
            return Step(event.at, "sandtower", event.headline, event.summary, tone="notable")
        case ev.Retrying():
            what = f"model call failed, {event.which}: {event.cause}"
            return Step(event.at, "sandtower", what, tone="notable")
        case ev.HostBlocked():
            what = f"blocked {event.host} port {event.port}: {event.reason}"
            return Step(event.at, "network", what, tone="bad")
        case ev.Granted():
            what = f"approved the rest of this {event.grant}" if event.grant else "revoked approval"
            return Step(event.at, "operator", f"{event.by} {what}", tone="notable")
        case ev.Intervened():
            what = f"{event.action} by {event.by}"
            return Step(event.at, "operator", what, event.text, "prose", "notable")
        case ev.Noted():
            tones: dict[str, Tone] = {"info": "plain", "warning": "notable", "alarm": "bad"}
            return Step(event.at, "sandtower", event.level, event.text, "prose", tones[event.level])
    return None


def _tone(ok: bool) -> Tone:
    return "good" if ok else "bad"
