"""Why a block ended, from its exit code and from what the sandbox's counters did meanwhile."""

import re

from sandtower.core.blocks import Outcome
from sandtower.sandbox.runtime.keeper import KeeperReading

_TAIL = 2000
_NO_SPACE = re.compile(
    r"(?:\[Errno 2[78]\]|:) (?:No space left on device|File too large)|File size limit exceeded"
)
_NO_FORK = re.compile(
    r"fork: (?:retry: )?Resource temporarily|Cannot fork|can't start new thread"
    r"|fork\w*\([^\0]{0,200}\nBlockingIOError"
)
_JUST_ENDED = 2  # processes, such as the one whose fork was refused


def hit_process_limit(before: KeeperReading, after: KeeperReading) -> bool:
    then, now = before.counters, after.counters
    if now.pids_limit and now.pids and now.pids >= now.pids_limit - _JUST_ENDED:
        return _rose(then.pids, now.pids)
    return _rose(then.refused_forks, now.refused_forks)


def judge(
    exit_code: int | None, timed_out: bool, before: KeeperReading, after: KeeperReading, output: str
) -> Outcome:
    """A limit that was hit outranks a timeout and an exit code, which then only follow from it."""
    tail, failed = output[-_TAIL:], exit_code != 0
    then, now = before.counters, after.counters
    if _rose(then.oom_kills, now.oom_kills) or _rose(then.oom_restarts, now.oom_restarts):
        return "oom"
    if hit_process_limit(before, after):
        return "pids"
    uncounted = now.refused_forks is None or now.pids_limit is not None
    if uncounted and failed and _NO_FORK.search(tail):
        return "pids"
    full = {path for path, disk in after.disks.items() if disk.full}
    if any(not before.disks[path].full for path in full):
        return "disk"
    # A temporary file that filled the disk is gone by now, so the block's last words must do.
    if (full or failed) and _NO_SPACE.search(tail):
        return "disk"
    if timed_out:
        return "timeout"
    return "error" if failed else "ok"


def _rose(before: int | None, after: int | None) -> bool:
    return before is not None and after is not None and after > before
