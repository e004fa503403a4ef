"""The mounts that no sandbox may have, whoever asks and whichever back end runs it."""

import os
import posixpath
from pathlib import Path, PurePosixPath

from sandtower.core.errors import UsageError
from sandtower.core.spec import Mount
from sandtower.sandbox.api import WORKSPACE, Target
from sandtower.sandbox.guest.layout import SCRIPTS

_KERNEL_FOLDERS = ("/proc", "/sys", "/dev")
_RESERVED = (WORKSPACE, SCRIPTS, *_KERNEL_FOLDERS)


def check_mount(mount: Mount, target: Target) -> None:
    check_mount_point(mount.target)
    # As written too, since a link of this machine may be none where the back end runs.
    for source in (real(mount.source), Path(normal(mount.source))):
        if reason := _danger(source, target):
            raise refusal(mount, reason)


def check_mount_point(path: str) -> None:
    path = normal(path)
    if path == "/tmp" or any(within(path, own) or within(own, path) for own in _RESERVED):
        raise UsageError(
            f"a mount at {path} would hide a folder that the sandbox needs. "
            "Choose another target, such as /data."
        )


def refusal(mount: Mount, reason: str) -> UsageError:
    return UsageError(f"{mount.source} cannot be mounted: {reason}. Mount only the data's folder.")


def normal(path: str) -> str:
    return posixpath.normpath("/" + path.lstrip("/"))


def within(path: str, folder: str) -> bool:
    return PurePosixPath(path).is_relative_to(folder)


def real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def holds(folder: Path, path: Path) -> bool:
    """By identity as well as by name, since macOS ignores case."""
    if path.is_relative_to(folder):
        return True
    return any(_same(folder, parent) for parent in (path, *path.parents))


def _danger(source: Path, target: Target) -> str | None:
    if source == Path("/"):
        return "it is the root folder"
    sockets = [spelling for path in target.sockets for spelling in (Path(path), real(path))]
    if any(source.name == socket.name or holds(source, socket) for socket in sockets):
        return "it is, or holds, the engine's socket, which would give the code this whole machine"
    of_the_kernel = any(source.is_relative_to(folder) for folder in _KERNEL_FOLDERS)
    if of_the_kernel and not source.is_relative_to("/dev/shm"):
        return "it exposes this machine's processes or devices"
    return None


def _same(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except OSError:
        return False
