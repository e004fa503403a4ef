"""Events, put into words."""

import difflib
from typing import NamedTuple

from sandtower.cli.listing import subject
from sandtower.core import events as ev
from sandtower.core.hosts import join_host
from sandtower.core.units import format_count, format_duration


class Entry(NamedTuple):
    heading: str
    body: str = ""


def describe(event: ev.Event) -> Entry | None:
    """None for the events that are only bookkeeping."""
    match event:
        case ev.Submitted():
            origin = f", from {event.parent}" if event.parent else ""
            return Entry(f"task {event.name} ({event.task}){origin}", event.spec.prompt)
        case ev.SandboxReady(refreshed=False):
            return Entry(f"sandbox {event.container} is ready")
        case ev.Replied():
            spent = f"{format_duration(event.seconds)}, tokens {format_count(event.tokens)}"
            return Entry(f"{event.agent} replied ({spent})", event.text)
        case ev.Compacted():
            return Entry(event.headline, event.summary)
        case ev.Retrying():
            return Entry(event.headline)
        case ev.Requested(request=request):
            waits = " waits for approval" if event.asked else ""
            return Entry(f"request {request.id}{waits}: {subject(request)}", request.content)
        case ev.Decided():
            edited = "edited and " if event.edited is not None else ""
            reason = f": {event.reason}" if event.reason else ""
            return Entry(f"request {event.request} {edited}{event.decision} by {event.by}{reason}")
        case ev.Granted(grant=None):
            return Entry(f"standing approval revoked by {event.by}")
        case ev.Granted():
            return Entry(f"the rest of this {event.grant} approved by {event.by}")
        case ev.BlockFinished(block=block):
            code = "" if block.exit_code is None else f"exit {block.exit_code}, "
            what = "setup" if event.setup else f"{block.language} block"
            took = format_duration(event.seconds)
            return Entry(f"{what}: {block.outcome} ({code}{took})", block.output)
        case ev.ToolFinished():
            return Entry(f"tool call: {'ok' if event.ok else 'error'}", event.output)
        case ev.HostBlocked():
            return Entry(f"blocked {join_host(event.host, event.port)}: {event.reason}")
        case ev.Intervened():
            return Entry(f"{event.action} by {event.by}", event.text)
        case ev.Noted():
            return Entry(event.text if event.level == "info" else f"{event.level}: {event.text}")
        case ev.Ended():
            return Entry(f"{event.state}: {event.error}" if event.error else event.state)
    return None


def changes(before: str, after: str) -> str:
    lines = difflib.unified_diff(before.split("\n"), after.split("\n"), "asked", "run", lineterm="")
    return "\n".join(lines)
