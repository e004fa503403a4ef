"""Deciding requests, one by one or with a standing approval."""

import contextlib
import sys
import time
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from sandtower.cli import listing, output
from sandtower.cli.commands.act import show_outcome
from sandtower.cli.holdups import send_for_sandbox
from sandtower.cli.invocation import PLAIN, Invocation
from sandtower.cli.selection import TaskName
from sandtower.core.errors import UsageError
from sandtower.core.requests import Scope
from sandtower.core.steps import summarise_request
from sandtower.core.text import one_line
from sandtower.core.units import format_clock, format_size
from sandtower.protocol import commands as cmd
from sandtower.settings.decoding import decode
from sandtower.settings.home import Home

RequestId = Annotated[str, Parameter(name="ID", help="From `sandtower approvals`.")]
Reason = Annotated[str, Parameter(metavar="TEXT", allow_leading_hyphen=True)]
Hash = Annotated[
    str | None,
    Parameter(name="--sha256", metavar="H", help="Act only if the content has this hash."),
]


async def approvals(*, full: bool = False, call: Invocation = PLAIN) -> None:
    """List the requests that wait for a decision, oldest first.

    Args:
        full: Fold no prompt, reason or result.
    """
    requests = await call.send(cmd.ListRequests(whole=True))
    if call.json:
        output.show_json(requests)
        return
    if not requests:
        output.note("Nothing waits for approval.")
    for request in requests:
        output.show(
            f"Request {request.id} from {one_line(request.task_name)} ({request.task}), waiting "
            f"{format_clock(time.time() - request.at)}: {summarise_request(request)}\n"
            f"{listing.describe_request(request, full)}\n"
        )


async def approve(
    request: RequestId,
    /,
    *,
    sha256: Hash = None,
    code_file: Annotated[Path | None, Parameter(metavar="FILE", allow_leading_hyphen=True)] = None,
    scope: Annotated[Scope, Parameter(metavar="SCOPE")] = "once",
    reason: Reason = "",
    call: Invocation = PLAIN,
) -> int:
    """Approve a request.

    Args:
        code_file: Run this file's code instead. The model is told. `-` reads stdin.
        scope: Also approve the rest of the `task`, or for code the `batch`, or a host `always`.
        reason: A remark for the audit trail.
    """
    edited = None if code_file is None else read_text(code_file, call.home)
    if edited is not None and not edited.strip():
        raise UsageError(f"{code_file} holds no code. To run nothing, use `sandtower deny`.")
    seen = [_seen(request, sha256)]
    decide = cmd.Decide(requests=seen, approve=True, edited=edited, scope=scope, reason=reason)
    return await _decide(call, decide)


async def deny(
    request: RequestId, /, *, reason: Reason = "", sha256: Hash = None, call: Invocation = PLAIN
) -> int:
    """Deny a request. The task goes on, and the team may try another way.

    Args:
        reason: What the team is told.
    """
    seen = [_seen(request, sha256)]
    return await _decide(call, cmd.Decide(requests=seen, approve=False, reason=reason))


async def rehearse(request: RequestId, /, *, sha256: Hash = None, call: Invocation = PLAIN) -> None:
    """Run a waiting block in a throwaway copy of its task's files, and show its effects."""
    rehearsal = await send_for_sandbox(call, cmd.Rehearse(request=_seen(request, sha256)))
    as_json = {"request": request, **rehearsal.model_dump(mode="json")}
    call.show(as_json, f"{listing.describe_rehearsal(rehearsal)}\nNothing was decided.")


def _seen(request: str, sha256: str | None) -> cmd.Seen:
    # An unset variable in `--sha256 "$H"` must not pass for "any content".
    if sha256 == "":
        raise UsageError("--sha256 is empty. Give the hash that `sandtower approvals` shows.")
    return cmd.Seen(id=request, sha256=sha256)


async def _decide(call: Invocation, decide: cmd.Decide) -> int:
    decisions = await call.send(decide)
    decision = "approved" if decide.approve else "denied"
    if call.json:
        decided = [request.model_dump(mode="json") for request in decisions.decided]
        output.show_json([{**request, "decision": decision} for request in decided])
    else:
        for request in decisions.decided:
            output.show(f"{decision.capitalize()} request {request.id} of {request.task_name}.")
    return output.complain(decisions.problems)


def read_text(path: Path, home: Home) -> str:
    """Read a block's code or a rule from a file, or for `-` from stdin."""
    from sandtower.settings.config import load_config

    limit = load_config(home).limits.code
    try:
        source = contextlib.nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb")
        with source as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check its path.") from error
    if len(data) > limit:
        raise UsageError(
            f"{path} is larger than the {format_size(limit)} limit on a code block or a rule. "
            "Shorten it, or raise limits.code in config.toml."
        )
    # Also mends line ends: to a shell, the CR of a CRLF is part of the line's last word.
    return decode(data, str(path))


async def grant(task: TaskName, /, *, batch: bool = False, call: Invocation = PLAIN) -> int:
    """Approve the rest of a task's code, while it has no network and no writable mount.

    Args:
        batch: Do so for the task's whole batch.
    """
    outcome = await call.send(cmd.SetGrant(task=task, grant="batch" if batch else "task"))
    return show_outcome(call, outcome, "Approved the rest of")


async def revoke(task: TaskName, /, *, call: Invocation = PLAIN) -> int:
    """End a standing approval. One for a batch ends for the whole batch."""
    outcome = await call.send(cmd.SetGrant(task=task, grant=None))
    return show_outcome(call, outcome, "Revoked the standing approval of")
