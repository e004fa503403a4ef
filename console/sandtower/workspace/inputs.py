"""The user's files and folders, checked and copied into the store."""

import contextlib
import hashlib
import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from sandtower.core.errors import UsageError
from sandtower.core.units import format_size
from sandtower.sandbox.api import PRIVATE_FOLDER
from sandtower.workspace.blobs import CHUNK, Batch
from sandtower.workspace.exclusions import Exclusions
from sandtower.workspace.git_pointers import pointer_warnings
from sandtower.workspace.manifest import Entry, Omissions, is_storable, make_entry, shown
from sandtower.workspace.repositories import work_tree_of
from sandtower.workspace.secret_files import looks_secret
from sandtower.workspace.tracked import TrackedFiles


class Inputs:
    """Everything is listed and measured before anything is copied, so that refusals are quick."""

    def __init__(
        self, store: Path, max_bytes: int, max_files: int, exclude: Sequence[str] = ()
    ) -> None:
        self.omitted = Omissions()
        self.warnings: list[str] = []  # about anything but what was omitted
        self._exclusions = Exclusions(exclude)
        self._own = {store.resolve(), store.resolve().parent}
        self._max_bytes = max_bytes
        self._max_files = max_files
        self._found: list[tuple[Entry, Path]] = []
        self._named: set[Path] = set()
        self._bytes = self._files = self._folders = 0

    def add_named(self, paths: Sequence[str], tracked: bool = False) -> None:
        """Each under its own name. A link that is named is followed.

        With `tracked`, a folder in a git work tree gives only what git tracks there.
        """
        if not paths:
            return
        by_name = _by_name(paths)
        self._named = set(by_name.values())
        if tracked and not any(map(work_tree_of, self._named)):
            raise UsageError(
                "--tracked keeps the files that git tracks, but no input is in a git repository. "
                "Leave it out, or use --exclude."
            )
        for name, real in by_name.items():
            with _reading(real):
                found = real.stat()
            is_folder = stat.S_ISDIR(found.st_mode)
            if self._exclusions.excludes(name, is_folder):
                self.omitted.add(name, "an input is left out too if --exclude matches it")
                continue
            if not is_folder and not stat.S_ISREG(found.st_mode):
                raise UsageError(
                    f"The input {shown(name)} is a pipe, a socket or a device. "
                    "Save its data to a file, and give that."
                )
            self._keep(name, real, found, real)
            if is_folder:
                self.add_contents(real, f"{name}/", self._tracked(name, real) if tracked else None)
        self.warnings += self._exclusions.warnings()
        self.warnings += pointer_warnings({entry.path: source for entry, source in self._found})

    def add_contents(
        self, folder: Path, prefix: str = "", only: TrackedFiles | None = None
    ) -> None:
        """What a folder holds, without its likely secrets and its links to other places."""
        root = Path(os.path.realpath(folder))
        pending = [(root, "")]
        while pending:
            parent, within = pending.pop()
            with _reading(parent), os.scandir(parent) as children:
                for child in children:
                    relative, source = within + child.name, Path(child.path)
                    name = prefix + relative
                    if self._exclusions.excludes(name, child.is_dir(follow_symlinks=False)):
                        continue
                    if only is not None and not only.keeps(relative):
                        continue
                    with _reading(source):
                        found = source.lstat()
                    if reason := self._objection(name, source, found, root):
                        self.omitted.add(name, reason)
                        continue
                    self._keep(name, source, found, root)
                    if stat.S_ISDIR(found.st_mode):
                        pending.append((source, f"{relative}/"))

    def copy(self, batch: Batch) -> list[Entry]:
        """Each file is first only read, since what the store has already is not written again."""
        # Counted again, because a file may have grown since it was measured.
        self._bytes = 0
        entries, new = [], []
        for entry, source in self._found:
            if entry.kind == "file":
                entry = self._identified(entry, source)
            if entry.kind == "file" and not batch.has(entry.content):
                new.append((entry, source))
            else:
                entries.append(entry)
        batch.require_room(sum({entry.content: entry.size for entry, _ in new}.values()))
        for entry, source in new:
            self._bytes -= entry.size
            blob = batch.add(self._chunks(source))
            entries.append(entry._replace(size=blob.size, content=blob.name))
        return entries

    def _tracked(self, name: str, folder: Path) -> TrackedFiles | None:
        if work_tree_of(folder) is None:
            self.warnings.append(f"{shown(name)} is in no git repository, so all of it is copied.")
            return None
        files = TrackedFiles(folder)
        if not files:
            self.warnings.append(f"Git tracks no file in {shown(name)}, so --tracked keeps none.")
        return files

    def _identified(self, entry: Entry, source: Path) -> Entry:
        digest, size = hashlib.sha256(), 0
        for chunk in self._chunks(source):
            digest.update(chunk)
            size += len(chunk)
        return entry._replace(size=size, content=digest.hexdigest())

    def _objection(self, name: str, source: Path, found: os.stat_result, root: Path) -> str | None:
        if not is_storable(name):
            return "the path is too long"
        if source in self._own or name == PRIVATE_FOLDER:
            return "it is Sandtower's own"
        if stat.S_ISLNK(found.st_mode):
            inside = Path(os.path.realpath(source)).is_relative_to(root)
            return None if inside else "links out of an input folder are not followed"
        if not stat.S_ISDIR(found.st_mode) and not stat.S_ISREG(found.st_mode):
            return "pipes, sockets and devices are not copied"
        if looks_secret(source) and source not in self._named:
            return "a likely secret goes in only if it is named as an input itself"
        return None

    def _keep(self, name: str, source: Path, found: os.stat_result, root: Path) -> None:
        if stat.S_ISDIR(found.st_mode):
            self._folders += 1
            entry = make_entry(name, "folder", found.st_mode, found.st_mtime)
        elif stat.S_ISLNK(found.st_mode):
            self._files += 1
            target = _link_target(source, root)
            entry = make_entry(name, "link", found.st_mode, found.st_mtime, target)
        else:
            self._files += 1
            self._count(found.st_size, source)
            entry = make_entry(name, "file", found.st_mode, found.st_mtime)
        if max(self._files, self._folders) > self._max_files:
            raise UsageError(
                f"The inputs hold more than {self._max_files:,} files. "
                "Raise limits.files in config.toml, or use --exclude or --mount."
            )
        self._found.append((entry, source))

    def _count(self, size: int, source: Path) -> None:
        self._bytes += size
        if self._bytes > self._max_bytes:
            raise UsageError(
                f"With {shown(str(source))}, the inputs are larger than the workspace "
                f"({format_size(self._max_bytes)}). Raise --workspace, or use --exclude or --mount."
            )

    def _chunks(self, source: Path) -> Iterator[bytes]:
        # It may have been swapped for a link or a pipe since it was listed.
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with _reading(source), os.fdopen(os.open(source, flags), "rb") as file:
            while chunk := file.read(CHUNK):
                self._count(len(chunk), source)
                yield chunk


def _by_name(paths: Sequence[str]) -> dict[str, Path]:
    """The real path of each input, by the name that it gets in the workspace."""
    by_name: dict[str, Path] = {}
    for text in paths:
        if not text or "\0" in text:
            raise UsageError(f"{text!r} is not a path. Give --input a file or a folder.")
        path = Path(text).absolute()
        with _reading(path):
            real = Path(os.path.realpath(path, strict=True))
        name = real.name if path.name == ".." else path.name
        if name in ("", PRIVATE_FOLDER):
            raise UsageError(f"{shown(text)} cannot be an input. Name what is in it instead.")
        if by_name.setdefault(name, real) != real:
            raise UsageError(
                f"Two inputs are named {shown(name)}: {shown(str(by_name[name]))} and "
                f"{shown(str(real))}. Rename one, or give the folders that hold them."
            )
    return by_name


def _link_target(link: Path, root: Path) -> str:
    """A link's own text where that stays inside the folder, so that git sees no change in it."""
    with _reading(link):
        text = os.readlink(link)  # noqa: PTH115 (a Path would tidy the text)
    climbs = text.split("/").count("..")
    depth = len(link.parent.relative_to(root).parts)
    if text.startswith("/") or climbs > depth or text.split("/")[:climbs] != [".."] * climbs:
        return os.path.relpath(os.path.realpath(link), link.parent)
    return text


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise UsageError(f"The input {shown(str(path))} does not exist. Check its path.") from error
    except OSError as error:
        raise UsageError(
            f"Cannot read the input {shown(str(path))}: {error.strerror}. "
            "Check its path and permissions, or leave it out."
        ) from error
