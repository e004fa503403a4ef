"""Who owns a container, and the proof that the owner lives.

An owners' folder holds an installation id and one lock file for each living owner. The kernel
frees a lock when its process dies, so a lock that nobody holds proves death. A pid or a host name
proves nothing: both are reused, and both differ inside a container.
"""

import asyncio
import contextlib
import fcntl
import os
import re
import secrets
import socket
import stat
from collections.abc import AsyncIterator, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import quote, unquote_to_bytes

from filelock import BaseFileLock, FileLock

from sandtower.core.errors import SandtowerError
from sandtower.core.readings import Ownership
from sandtower.core.text import one_line

TASK_LABEL = "sandtower.task"
OWNER_LABEL = "sandtower.owner"
FOLDER_LABEL = "sandtower.owner.folder"
INSTALLATION_LABEL = "sandtower.owner.installation"
HOST_LABEL = "sandtower.owner.host"

_ID = re.compile(r"[0-9a-f]{32}")
# A lock that is garbage collected lets go, and its owner would then look dead.
_held: dict[str, BaseFileLock] = {}
# A thread of their own, so that claims which wait for a lock use up none of the shared ones.
_locking = ThreadPoolExecutor(1, "owner")
_RELEASE_SECONDS = 1.0


@dataclass(frozen=True)
class Owner:
    """A claim on containers, which back ends store with each one as its `labels`."""

    folder: Path
    installation: str
    id: str
    host: str  # for display only

    @classmethod
    def claim(cls, folder: Path) -> Self:
        """Become an owner, alive until `release` or the death of this process."""
        folder, name = folder.resolve(), secrets.token_hex(16)
        lock = FileLock(_lock_file(folder, name), thread_local=False)
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # One claim at a time, or a lock file could be cleared away just before it is taken.
            with FileLock(folder / "claims").acquire(poll_interval=0.002):
                installation = _install(folder)
                _clear_dead(folder)
                lock.acquire()
        except OSError as error:
            raise SandtowerError(
                f"Cannot take a lock in {folder}: {error.strerror}. "
                "Free some space, or set SANDTOWER_HOME to a local folder that you can write.",
                "home",
            ) from error
        _held[name] = lock
        return cls(folder, installation, name, one_line(socket.gethostname(), 64))

    @classmethod
    def from_labels(cls, labels: Mapping[str, str]) -> Self | None:
        """The owner that labels name, if they name one. Anyone can write a label."""
        name = labels.get(OWNER_LABEL, "")
        folder = unquote_to_bytes(labels.get(FOLDER_LABEL, "").encode(errors="replace"))
        if not _ID.fullmatch(name) or not folder.startswith(b"/") or b"\0" in folder:
            return None
        host = one_line(labels.get(HOST_LABEL, ""), 64)
        return cls(Path(os.fsdecode(folder)), labels.get(INSTALLATION_LABEL, ""), name, host)

    def labels(self, task: str) -> dict[str, str]:
        return {
            TASK_LABEL: task,
            OWNER_LABEL: self.id,
            FOLDER_LABEL: quote(os.fsencode(self.folder)),
            INSTALLATION_LABEL: self.installation,
            HOST_LABEL: self.host,
        }

    def release(self) -> None:
        if lock := _held.pop(self.id, None):
            with contextlib.suppress(OSError):
                _lock_file(self.folder, self.id).unlink()
            lock.release()

    def check(self) -> tuple[Ownership, str]:
        """The status of this owner's containers, and the reason. Changes nothing on disk."""
        try:
            if _installation(self.folder) != self.installation:
                return "unknown", "its owner belongs to another installation, as on another host"
            if self.id in _held or _is_held(_lock_file(self.folder, self.id)):
                return "owned", "its owner is alive and holds its lock"
        except FileNotFoundError:
            return "unknown", "its owner's home is not here: on another host, or deleted"
        except OSError as error:
            return "unknown", f"its owner's lock cannot be read: {error.strerror}"
        return "orphan", "its owner is dead: nobody holds its lock"

    def __str__(self) -> str:
        return one_line(f"{self.host}:{self.folder.parent}")


@contextlib.asynccontextmanager
async def claimed(folder: Path) -> AsyncIterator[Owner]:
    """Be an owner for the length of the block, with the locks taken and freed beside the loop."""
    claim = _locking.submit(Owner.claim, folder)
    try:
        yield await asyncio.wrap_future(claim)
    finally:
        # It is next in line even if the claim still waits for its lock, which then delays nobody.
        released = asyncio.wrap_future(_locking.submit(_release, claim))
        if claim.done() and not claim.cancelled():
            await asyncio.wait([released], timeout=_RELEASE_SECONDS)


def _release(claim: Future[Owner]) -> None:
    if not claim.cancelled() and claim.exception() is None:
        claim.result().release()


def _lock_file(folder: Path, name: str) -> Path:
    return folder / f"{name}.lock"


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[int]:
    # The path may come from a label, so it could be a device, or a FIFO that never opens.
    if not stat.S_ISREG(path.lstat().st_mode):
        raise OSError(0, "Not a regular file")
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _installation(folder: Path) -> str | None:
    with _opened(folder / "installation") as descriptor:
        token = os.read(descriptor, 64).decode(errors="replace")
        # With the inode, a copy of a home is another installation: it has no part in the locks.
        return f"{token}-{os.fstat(descriptor).st_ino}" if _ID.fullmatch(token) else None


def _install(folder: Path) -> str:
    while True:
        with contextlib.suppress(FileNotFoundError):
            if found := _installation(folder):
                return found
        with (folder / "installation").open("w") as file:
            file.write(secrets.token_hex(16))
            file.flush()
            os.fsync(file.fileno())


def _is_held(path: Path) -> bool:
    try:
        with _opened(path) as descriptor:
            # Shared, which filelock cannot do: one checker must not look like an owner to another.
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def _clear_dead(folder: Path) -> None:
    # This process's own locks are not tried, since it may hold thousands.
    names = {name.removesuffix(".lock") for name in os.listdir(folder)}  # noqa: PTH208
    for name in names.difference(_held):
        with contextlib.suppress(OSError):
            if _ID.fullmatch(name) and not _is_held(_lock_file(folder, name)):
                _lock_file(folder, name).unlink()
