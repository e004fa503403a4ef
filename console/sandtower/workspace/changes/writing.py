"""Carrying out operations on folders of the user's: all of them, or none.

New files are first written whole in a staging folder. Each old file is then moved there, and only
there checked against the preview, so an edit that came in between cannot be lost. Every step has
its undoing, and no step replaces a file.
"""

import contextlib
import errno
import functools
import os
import secrets
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from sandtower.core.errors import SandtowerError
from sandtower.workspace.changes.host_folder import identify, opened_parent
from sandtower.workspace.changes.sites import Clash, FileOperation, FileVersion
from sandtower.workspace.folders import folders_above, opened
from sandtower.workspace.manifest import raw, shown
from sandtower.workspace.repositories import holds

_SURPRISES = (errno.ENOENT, errno.EEXIST, errno.ENOTDIR, errno.ELOOP, errno.ENOTEMPTY, errno.EISDIR)

_Undoings = list[Callable[[], object]]


@dataclass(frozen=True)
class FolderWork:
    """What is to be done in one folder. Both lists of folders begin with the innermost."""

    root: Path
    operations: Sequence[FileOperation]
    in_the_way: Sequence[str]
    abandoned: Sequence[str]  # folders that the task removed, which go if they are left empty


def write_folders(works: Sequence[FolderWork]) -> None:
    undoings: _Undoings = []
    writers = [_Writer(work, undoings) for work in works if work.operations]
    try:
        for writer in writers:
            writer.stage()
        for writer in writers:
            writer.swap()
    except BaseException as error:
        if not _undo(undoings):
            kept = ", ".join(shown(str(writer.staging)) for writer in writers)
            raise SandtowerError(
                f"{error} Not everything could be put back. Your earlier files are in {kept}.",
                "half_applied",
            ) from error
        if isinstance(error, SandtowerError):
            raise SandtowerError(f"{error} Nothing was changed.", error.code) from error
        raise
    for writer in writers:
        writer.tidy()


def _undo(undoings: _Undoings) -> bool:
    succeeded = True
    for undo in reversed(undoings):
        try:
            undo()
        except (OSError, Clash):
            succeeded = False
    return succeeded


class _Writer:
    def __init__(self, work: FolderWork, undoings: _Undoings) -> None:
        self.staging = work.root / f".sandtower-apply-{secrets.token_hex(4)}"
        self._work = work
        self._undoings = undoings
        self._folders: set[str] = set()  # that are known to exist

    def stage(self) -> None:
        root = self._work.root
        with self._explained(""):
            for folder in reversed([root, *root.parents]):
                if not folder.exists():
                    folder.mkdir()
                    self._undoings.append(folder.rmdir)
            if Path(os.path.realpath(root)) != root:
                raise Clash
            self.staging.mkdir(0o700)
            self._undoings.append(self._remove_staging)
        for number, operation in enumerate(self._work.operations):
            if operation.new:
                with self._explained(operation.path), self._opened_staging() as staging:
                    _create(staging, b"new-%d" % number, operation.new)

    def swap(self) -> None:
        numbered = list(enumerate(self._work.operations))
        for number, operation in numbered:
            if operation.old and not operation.new:
                with self._explained(operation.path):
                    self._take_away(number, operation.path, operation.old)
        for folder in dict.fromkeys(self._work.in_the_way):
            with self._explained(folder):
                mode = self._remove_folder(folder)
                self._undoings.append(functools.partial(self._make_folder, folder, mode))
        for number, operation in numbered:
            if operation.new:
                with self._explained(operation.path):
                    self._make_folders_above(operation.path)
                    if operation.old:
                        self._take_away(number, operation.path, operation.old)
                    self._put(b"new-%d" % number, operation.path)
                    undo = functools.partial(self._withdraw, operation.path, operation.new)
                    self._undoings.append(undo)

    def tidy(self) -> None:
        shutil.rmtree(self.staging, ignore_errors=True)
        for folder in self._work.abandoned:
            with contextlib.suppress(OSError):
                self._remove_folder(folder)

    def _take_away(self, number: int, path: str, expected: FileVersion) -> None:
        with opened_parent(self._work.root, path) as (folder, name):
            kept = b"old-%d-%b" % (number, name.decode(errors="ignore")[-50:].encode())
            with self._opened_staging() as staging:
                os.rename(name, kept, src_dir_fd=folder, dst_dir_fd=staging)
                self._undoings.append(functools.partial(self._put, kept, path))
                _require(staging, kept, expected)

    def _put(self, staged: bytes, path: str) -> None:
        with opened_parent(self._work.root, path) as (folder, name), self._opened_staging() as here:
            try:
                # Unlike a rename, this fails if the name has been taken meanwhile.
                os.link(staged, name, src_dir_fd=here, dst_dir_fd=folder, follow_symlinks=False)
            except OSError:  # Some file systems have no hard links.
                if holds(folder, os.fsdecode(name)):
                    raise Clash from None
                os.rename(staged, name, src_dir_fd=here, dst_dir_fd=folder)
            else:
                os.unlink(staged, dir_fd=here)

    def _withdraw(self, path: str, written: FileVersion) -> None:
        with opened_parent(self._work.root, path) as (folder, name):
            if identify(folder, name)[1] != written.digest:
                raise Clash
            os.unlink(name, dir_fd=folder)

    def _make_folders_above(self, path: str) -> None:
        for folder in folders_above(path):
            if folder not in self._folders:
                with contextlib.suppress(FileExistsError):
                    self._make_folder(folder)
                    self._undoings.append(functools.partial(self._remove_folder, folder))
                self._folders.add(folder)

    def _remove_folder(self, path: str) -> int:
        """Fails unless it is empty. Returns the mode that it had."""
        with opened_parent(self._work.root, path) as (folder, name):
            mode = os.lstat(name, dir_fd=folder).st_mode & 0o7777
            os.rmdir(name, dir_fd=folder)
        return mode

    def _make_folder(self, path: str, mode: int | None = None) -> None:
        with opened_parent(self._work.root, path) as (folder, name):
            os.mkdir(name, dir_fd=folder)
        if mode is not None:
            with opened(self._work.root, raw(path).split(b"/")) as made:
                os.fchmod(made, mode)

    def _remove_staging(self) -> None:
        """It stays if it holds a file of the user's that could not be put back."""
        for draft in self.staging.glob("new-*"):
            draft.unlink()
        self.staging.rmdir()

    def _opened_staging(self) -> contextlib.AbstractContextManager[int]:
        return opened(self._work.root, [self.staging.name])

    @contextlib.contextmanager
    def _explained(self, path: str) -> Iterator[None]:
        name = shown(f"{self._work.root}/{path}".removesuffix("/"))
        try:
            yield
        except (OSError, Clash) as error:
            if not isinstance(error, OSError) or error.errno in _SURPRISES:
                text = f"{name} has changed since the preview, so run the apply again."
                raise SandtowerError(text, "conflict") from error
            raise SandtowerError(f"Cannot write {name}: {error.strerror}.", "host_disk") from error


def _create(folder: int, name: bytes, version: FileVersion) -> None:
    if version.mode == "link":
        os.symlink(version.load(), name, dir_fd=folder)
        return
    runnable = version.mode == "executable"
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    descriptor = os.open(name, flags, 0o777 if runnable else 0o666, dir_fd=folder)
    with os.fdopen(descriptor, "wb") as file:
        file.write(version.load())
        file.flush()
        if version.access:
            mode, user, group = version.access
            if runnable and not mode & 0o100:
                mode |= 0o100 | (mode & 0o044) >> 2  # Whoever may read it may run it.
            elif mode & 0o100 and not runnable:
                mode &= 0o666
            os.fchmod(descriptor, mode)
            with contextlib.suppress(OSError):  # Only root may give a file away.
                os.fchown(descriptor, user, group)
        os.fsync(descriptor)


def _require(folder: int, name: bytes, expected: FileVersion) -> None:
    mode, digest, found = identify(folder, name)
    same_permissions = not expected.access or expected.access.permissions == found.st_mode & 0o777
    if (mode, digest) != (expected.mode, expected.digest) or not same_permissions:
        raise Clash
