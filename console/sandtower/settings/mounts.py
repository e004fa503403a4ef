"""Which of the host's folders may be mounted."""

import os
import shlex
import stat
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path

from sandtower.core.errors import UsageError
from sandtower.core.spec import Mount
from sandtower.sandbox.api import CODE_USER
from sandtower.sandbox.mount_access import code_can_read, code_can_write
from sandtower.sandbox.mounts import check_mount, holds, real, refusal
from sandtower.settings.backend import locate_backend
from sandtower.settings.home import Home
from sandtower.workspace.secret_files import looks_secret

_ENTRIES_SEARCHED = 5_000
_NAMED = 3


def plan_mount(mount: Mount, home: Home, environ: Mapping[str, str]) -> tuple[Mount, list[str]]:
    """The mount and any warnings. Links are resolved, so what was checked is what is mounted."""
    target, source = locate_backend(home, environ), real(mount.source)
    if source != Path("/") and holds(source, real(environ.get("HOME") or Path.home())):
        raise refusal(mount, "it is, or holds, your home folder")
    check_mount(mount, target)
    own = [real(path) for path in (home.data, home.config, home.config.parent)]
    if holds(real(home.data), source) or any(holds(source, path) for path in own):
        raise refusal(mount, "it is, holds or lies in Sandtower's home")
    if not target.local:  # the path means something on another machine, which we cannot see
        return mount, []
    if not os.access(source, os.F_OK):
        raise UsageError(f"{mount.source} does not exist, so it cannot be mounted. Check the path.")
    return mount.model_copy(update={"source": str(source)}), list(_warnings(mount, source))


def _warnings(mount: Mount, source: Path) -> Iterator[str]:
    def named(paths: Iterable[Path]) -> str:
        return ", ".join(str(path.relative_to(source.parent)) for path in islice(paths, _NAMED))

    entries, quoted = list(_walk(source)), shlex.quote(str(source))
    if names := named(filter(looks_secret, entries)):
        yield f"The mount {mount.source} may hold secrets, which the code can read: {names}."
    if mount.writable and (names := named(filter(_shut_to_writing, entries))):
        yield (
            f"The code runs as user {CODE_USER}, who cannot write {names} in the mount "
            f"{mount.source}. Run `chmod -R o+rwX {quoted}`, or have it write to its workspace."
        )
    elif names := named(p for p in entries if not code_can_read(p) and not looks_secret(p)):
        yield (
            f"The code runs as user {CODE_USER}, who cannot read {names} in the mount "
            f"{mount.source}. Run `chmod -R o+rX {quoted}`, or copy the data in with --input."
        )


def _shut_to_writing(path: Path) -> bool:
    """A file that its owner cannot write, such as one of git's objects, is meant to stay so."""
    if code_can_write(path) or looks_secret(path):
        return False
    try:
        return path.is_dir() or bool(path.stat().st_mode & stat.S_IWUSR)
    except OSError:
        return False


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
