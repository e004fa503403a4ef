"""Finds what has changed in the workspace, and hands over the bytes that the host asks for.

It runs as the code's user, since nobody else can read all of its files. Paths are bytes here, and
travel as Latin-1.
"""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]
import fcntl
import hashlib
import os
import stat
import time

from sandtower.sandbox.guest import proc
from sandtower.sandbox.guest.layout import OUTPUT
from sandtower.sandbox.guest.wire import Requests, send

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    Report = tuple[str, int, int, int, int, str]  # all of a `scanning.PathChange` but its path

_GONE: Report = ("gone", 0, 0, 0, 0, "")
_UNREADABLE: Report = ("unreadable", 0, 0, 0, 0, "")
_CHUNK = 1 << 20
_LONGEST_PATH = 1024  # that the host keeps
_PAGE_BYTES, _PAGE_SECONDS = 200_000, 0.5
# File times move in ticks of up to 10 ms. A file that changed within the last two may change again
# and keep the same times.
_TICKS_NS = 20_000_000
_HOLLOW_READ = 4  # times the largest file: the most that a scan reads of holes and hard links
_ENDING_SECONDS = 10.0


class Scanner:
    """Remembers each path as it was last reported."""

    def __init__(self, folder: bytes) -> None:
        self._folder = folder
        self._reported: dict[bytes, int] = {}  # a hash of each path's report
        self._stamps: dict[bytes, bytes] = {}  # of the files that need not be read again
        self._opened_up: list[tuple[bytes, int, int]] = []  # a path, its mode, and ours
        self._scan: Iterator[tuple[bytes, Report] | None] = iter(())
        self._largest = self._hollow_allowed = 0

    def begin(self, again: list[bytes], largest: int, thorough: bool) -> None:
        """The paths in `again` are reported, changed or not. `thorough` reads every file."""
        if thorough:
            self._stamps.clear()
        for path in again:
            self._stamps.pop(path, None)
            self._reported[path] = 0
        self._largest, self._hollow_allowed = largest, _HOLLOW_READ * largest
        self._scan = self._changes()

    def page(self) -> dict[str, object]:
        """The next changes. However slow the scan is, some answer comes soon."""
        changes: list[object] = []
        size, deadline = 0, time.monotonic() + _PAGE_SECONDS
        for found in self._scan:
            if found:
                path, report = found
                changes.append((path.decode("latin-1"), *report))
                size += 100 + len(path) + len(report[-1])
            if size > _PAGE_BYTES or time.monotonic() > deadline:
                return {"changes": changes, "last": False}
        return {"changes": changes, "last": True}

    def read(self, pieces: list[tuple[bytes, int, int]]) -> None:
        """What cannot be read is sent as zeros, and the host finds that the hash is wrong."""
        data = bytearray()
        for path, offset, size in pieces:
            try:
                descriptor = self._open(path)
                try:
                    data += os.pread(descriptor, size, offset).ljust(size, b"\0")
                finally:
                    os.close(descriptor)
            except OSError:
                data += bytes(size)
        send(OUTPUT, bytes(data))

    def finish(self) -> None:
        """Put back the modes that kept the owner out, unless the code has changed them since."""
        while self._opened_up:
            path, mode, ours = self._opened_up.pop()
            try:
                if stat.S_IMODE(os.lstat(path).st_mode) == ours:
                    os.chmod(path, mode)
            except OSError:
                continue

    def end_others(self) -> None:
        deadline = time.monotonic() + _ENDING_SECONDS
        while others := proc.kin():
            if time.monotonic() > deadline:
                raise OSError("the task's processes do not end")
            proc.signal_all([-1], signal.SIGSTOP)  # all at once, so that none can fork
            proc.signal_all(list(others), signal.SIGKILL)
            time.sleep(0.005)

    def _changes(self) -> Iterator[tuple[bytes, Report] | None]:
        """None stands for some work that found no change."""
        unseen = set(self._reported)
        for path, found in self._walk():
            unseen.discard(path)
            if found and self._stamps.get(path) == _stamp(found):
                yield None
                continue
            self._stamps.pop(path, None)
            for report in self._examine(path, found):
                if report is None or self._reported.get(path) == hash(report):
                    yield None
                else:
                    self._reported[path] = hash(report)
                    yield path, report
        for path in unseen:
            del self._reported[path]
            self._stamps.pop(path, None)
            yield path, _GONE

    def _walk(self) -> Iterator[tuple[bytes, os.stat_result | None]]:
        """Each folder comes before what it holds. None is for what cannot be looked at."""
        self._open_up(b"", 0o500)
        pending = os.listdir(self._folder)
        while pending:
            path = pending.pop()
            try:
                found = os.lstat(self._folder + path)
                if stat.S_ISDIR(found.st_mode) and len(path) <= _LONGEST_PATH:
                    self._open_up(path, 0o500)
                    pending += [path + b"/" + name for name in os.listdir(self._folder + path)]
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError:
                yield path, None
            else:
                yield path, found

    def _examine(self, path: bytes, found: os.stat_result | None) -> Iterator[Report | None]:
        if found is None:
            yield _UNREADABLE
            return
        mode, mtime = stat.S_IMODE(found.st_mode), found.st_mtime_ns // 10**9
        try:
            if stat.S_ISREG(found.st_mode):
                yield from self._examine_file(path, found, mode, mtime)
            elif stat.S_ISLNK(found.st_mode):
                target = os.readlink(self._folder + path)[: _LONGEST_PATH + 1]
                yield "link", mode, mtime, 0, 0, target.decode("latin-1")
            else:
                yield "folder" if stat.S_ISDIR(found.st_mode) else "special", mode, mtime, 0, 0, ""
        except FileNotFoundError:
            yield _GONE
        except OSError:
            yield _UNREADABLE

    def _examine_file(
        self, path: bytes, found: os.stat_result, mode: int, mtime: int
    ) -> Iterator[Report | None]:
        hollow = max(found.st_size - 512 * found.st_blocks // max(found.st_nlink, 1), 0)
        if found.st_size > self._largest or hollow > self._hollow_allowed:
            yield "large", mode, mtime, 0, 0, ""
            return
        self._hollow_allowed -= hollow
        digest, size, descriptor = hashlib.sha256(), 0, self._open(path)
        try:
            age = time.time_ns() - max(found.st_ctime_ns, found.st_atime_ns)
            settled = age > _TICKS_NS and not _has_writer(descriptor)
            # No further than it reached at first, so that a growing log gives a steady beginning.
            while chunk := os.read(descriptor, min(_CHUNK, found.st_size - size)):
                digest.update(chunk)
                size += len(chunk)
                yield None
        finally:
            os.close(descriptor)
        if settled:
            self._stamps[path] = _stamp(found)
        yield "file", mode, mtime, size, hollow, digest.hexdigest()

    def _open(self, path: bytes) -> int:
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOATIME
        try:
            return os.open(self._folder + path, flags)
        except PermissionError:
            self._open_up(path, 0o400)
            return os.open(self._folder + path, flags)

    def _open_up(self, path: bytes, needed: int) -> None:
        mode = stat.S_IMODE(os.lstat(self._folder + path).st_mode)
        if mode & needed != needed:
            os.chmod(self._folder + path, mode | needed)
            self._opened_up.append((self._folder + path, mode, mode | needed))


def _stamp(found: os.stat_result) -> bytes:
    """No program can set ctime back. A write through a memory map moves only atime, at mapping."""
    return b"%x %x %x %x" % (found.st_ino, found.st_size, found.st_ctime_ns, found.st_atime_ns)


def _has_writer(descriptor: int) -> bool:
    """Whoever has the file open or mapped for writing can change it and move none of its times."""
    try:
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError)  # any other means that there are no leases
    return False


def main(folder: str) -> None:
    proc.write_own("comm", "sandtower")
    signal.signal(signal.SIGIO, signal.SIG_IGN)  # which a writer who meets a lease would send
    scanner = Scanner(os.fsencode(folder) + b"/")
    names = ("begin", "page", "read", "finish", "end_others")
    requests = Requests({name: getattr(scanner, name) for name in names})
    while requests.serve():
        pass
    scanner.finish()
    os._exit(0)
