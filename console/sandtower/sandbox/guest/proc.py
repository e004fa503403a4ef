"""Processes, as /proc shows them."""

from __future__ import annotations

import os

from sandtower.sandbox.guest.layout import CODE_CGROUP, MARKED_GROUP

_CGROUP = "/sys/fs/cgroup"
_MOST_COUNTED = 256


def read(path: str, limit: int = 1 << 16) -> str:
    """A file's text, or none if it cannot be read: processes end at any moment."""
    try:
        # Without O_NONBLOCK, a pipe in a file's place would stop the reader for good.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return ""
    data = b""
    try:
        while len(data) < limit and (more := os.read(descriptor, limit - len(data))):
            data += more
    except OSError:
        pass
    os.close(descriptor)
    return data.decode(errors="replace")


def write_own(name: str, text: str) -> None:
    """Set one of this process's own knobs, where the runtime has it."""
    try:
        with open("/proc/self/" + name, "wb", buffering=0) as knob:
            knob.write(text.encode())
    except OSError:
        return


def of_the_code(path: str) -> str:
    """Where this process finds what the code would find at `path`."""
    if path.startswith(_CGROUP) and os.path.islink(CODE_CGROUP):
        return CODE_CGROUP + path[len(_CGROUP) :]
    return path


def pids() -> list[int]:
    """Newest first, since those are the ones that are still forking."""
    return sorted((int(name) for name in os.listdir("/proc") if name.isdigit()), reverse=True)


def field(status: str, name: str) -> str:
    """The first word of one line of a status file."""
    words = status.partition("\n" + name + ":")[2].partition("\n")[0].split()
    return words[0] if words else ""


def status(pid: int | str) -> str:
    return read(f"/proc/{pid}/status")


def group(pid: int, group_id: int | str | None = None) -> int:
    """The group that a process was started in, which it cannot leave. 0 if it has gone."""
    found = int(group_id or field(status(pid), "Gid") or 0)
    if found != MARKED_GROUP:
        return found
    mark = read(f"/proc/{pid}/limits").partition("Max file locks")[2].split()[:1]
    return int(mark[0]) if mark and mark[0].isdigit() else found


def members(wanted: int) -> dict[int, str]:
    """The state of each process of one group."""
    found = ((pid, status(pid)) for pid in pids())
    return {
        pid: field(text, "State") for pid, text in found if group(pid, field(text, "Gid")) == wanted
    }


def own_group() -> dict[int, str]:
    return members(group(os.getpid()))


def of_user(user: int) -> dict[int, str]:
    """The state of each of one user's live processes. A dead main thread may have live others."""
    found = ((pid, status(pid)) for pid in pids())
    return {
        pid: field(text, "State")
        for pid, text in found
        if field(text, "Uid") == str(user)
        and (field(text, "State"), field(text, "Threads")) != ("Z", "1")
    }


def kin() -> dict[int, str]:
    """Those of this user, but for this one and whichever of the back end's started it."""
    found = of_user(os.getuid())
    return {pid: state for pid, state in found.items() if pid not in (os.getpid(), os.getppid())}


def signal_all(targets: list[int], number: int) -> None:
    for pid in targets:
        try:
            os.kill(pid, number)
        except OSError:
            continue


def ready_threads(block: int) -> tuple[int, int]:
    """The threads that have a core or want one: of one block, and of the other processes."""
    own = others = 0
    for pid in pids()[:_MOST_COUNTED]:
        if pid == os.getpid():
            continue
        text = status(pid)
        states = [field(text, "State")] if field(text, "Threads") == "1" else _thread_states(pid)
        if group(pid, field(text, "Gid")) == block:
            own += states.count("R")
        else:
            others += states.count("R")
    return own, others


def _thread_states(pid: int) -> list[str]:
    try:
        threads = os.listdir(f"/proc/{pid}/task")[:_MOST_COUNTED]
    except OSError:
        return []
    return [read(f"/proc/{pid}/task/{thread}/stat").rpartition(")")[2][1:2] for thread in threads]


def describe(pid: int) -> dict[str, object] | None:
    text, figures = status(pid), read(f"/proc/{pid}/stat").rpartition(")")[2].split()
    if not field(text, "Gid") or len(figures) < 13:
        return None
    command = read(f"/proc/{pid}/cmdline", 1024)
    parent, marked = int(figures[1]), field(text, "Gid") == str(MARKED_GROUP)
    return {
        "pid": pid,
        # What starts marked processes stands in for the back end, which is outside the container.
        "parent": 0 if marked and group(parent) == MARKED_GROUP else parent,
        "state": figures[0],
        "group": group(pid, field(text, "Gid")),
        "command": command or "[" + read(f"/proc/{pid}/comm").strip() + "]\0",
        "memory": int(field(text, "VmRSS") or 0) * 1024,
        "cpu_seconds": (int(figures[11]) + int(figures[12])) / os.sysconf("SC_CLK_TCK"),
    }
