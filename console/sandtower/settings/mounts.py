"""Which of the host's folders may be mounted."""

import os
from collections import deque
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path

from sandtower.core.errors import UsageError
from sandtower.core.spec import Mount
from sandtower.sandbox.backends.docker.address import resolve_engine
from sandtower.settings.home import Home
from sandtower.workspace.secrets import looks_secret

_SOCKETS = ("/var/run/docker.sock", "/run/docker.sock", "/run/containerd/containerd.sock")
_SYSTEM = ("/proc", "/sys", "/dev")
_ENTRIES_SEARCHED = 5_000
_SECRETS_NAMED = 3


def check_mount(mount: Mount, home: Home, environ: Mapping[str, str]) -> tuple[Mount, list[str]]:
    """The mount and any warnings. Links are resolved, so what was checked is what is mounted."""
    engine = resolve_engine(environ).host
    local = engine.startswith("unix://")
    source = _real(mount.source)
    if reason := _forbidden(source, engine, home, environ):
        raise UsageError(
            f"{mount.source} cannot be mounted: {reason}. Mount only the data's folder."
        )
    if not local:  # the path means something on the engine's machine, which we cannot see
        return mount, []
    if not os.access(source, os.F_OK):
        raise UsageError(f"{mount.source} does not exist, so it cannot be mounted. Check the path.")
    found = list(islice(filter(looks_secret, _walk(source)), _SECRETS_NAMED))
    names = ", ".join(str(path.relative_to(source.parent)) for path in found)
    warning = f"The mount {mount.source} may hold secrets, which the code can read: {names}."
    return mount.model_copy(update={"source": str(source)}), [warning] if found else []


def _real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def _holds(folder: Path, path: Path) -> bool:
    """By identity as well as by name, since macOS ignores case."""
    if path.is_relative_to(folder):
        return True
    return any(_same(folder, parent) for parent in (path, *path.parents))


def _same(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except OSError:
        return False


def _forbidden(source: Path, engine: str, home: Home, environ: Mapping[str, str]) -> str | None:
    user = _real(environ.get("HOME") or Path.home())
    sockets = [*_SOCKETS, f"{user}/.docker/run/docker.sock", f"/run/user/{os.getuid()}/docker.sock"]
    if engine.startswith("unix://"):
        sockets.append(engine.removeprefix("unix://"))
    if source == Path("/"):
        return "it is the root folder"
    if _holds(source, user):
        return "it is, or holds, your home folder"
    if source.name == "docker.sock" or any(_holds(source, _real(path)) for path in sockets):
        return "it is, or holds, the engine's socket, which would give the code this whole machine"
    if _holds(_real(home.data), source) or any(
        _holds(source, _real(own)) for own in (home.data, home.config, home.config.parent)
    ):
        return "it is, holds or lies in Sandtower's home"
    if any(source.is_relative_to(folder) for folder in _SYSTEM) and not source.is_relative_to(
        "/dev/shm/"
    ):
        return "it exposes this machine's processes or devices"
    return None


def _walk(top: Path) -> Iterator[Path]:
    """The nearest entries first, and only so many, since a mount may hold millions."""
    yield top
    folders, left = deque([top]), _ENTRIES_SEARCHED
    while folders and left:
        try:
            with os.scandir(folders.popleft()) as listing:
                entries = list(islice(listing, left))
        except OSError:
            continue
        left -= len(entries)
        for entry in sorted(entries, key=lambda entry: entry.name):
            yield Path(entry.path)
            if entry.is_dir(follow_symlinks=False):
                folders.append(Path(entry.path))
