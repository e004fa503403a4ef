"""The content-addressed store of inputs, workspace snapshots and long outputs.

Format 1. Each blob is the file `blobs/NAME`, where NAME is the SHA-256 of its bytes in hex. It is
written in `staging/`, flushed, and only then renamed, so a blob that has a name is whole. A text
is a blob in UTF-8. A snapshot is a blob of JSON, and has that blob's name:

    {"format": 1, "entries": [[PATH, KIND, MODE, MTIME, SIZE, CONTENT], ...]}

PATH is relative, with forward slashes, and a byte of it that is not UTF-8 is a lone surrogate
from U+DC80 to U+DCFF. Each folder comes before what it holds. KIND is `file`, `folder` or `link`.
MTIME is in whole seconds. CONTENT is a file's blob or a link's target.
"""

import contextlib
import hashlib
import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from sandtower.core.errors import UsageError
from sandtower.core.readings import FileInfo
from sandtower.core.text import well_formed
from sandtower.workspace import manifest
from sandtower.workspace.blobs import Batch, Blobs
from sandtower.workspace.capture import Capture
from sandtower.workspace.export import Export, Exported
from sandtower.workspace.inputs import Inputs
from sandtower.workspace.manifest import Entry, Omissions, public_path, shown
from sandtower.workspace.tars import write_tar

__all__ = ["Exported", "Store", "Stored"]

_EMPTY = hashlib.sha256(manifest.encode([])).hexdigest()


@dataclass(frozen=True)
class Stored:
    snapshot: str
    warnings: list[str]


class Store:
    """Every method blocks. Threads may share a store, and other processes may read it."""

    def __init__(self, folder: Path) -> None:
        self._blobs = Blobs(folder)

    def store_inputs(self, paths: Sequence[str], max_bytes: int, max_files: int) -> Stored:
        """A snapshot that holds each file or folder under its own name."""
        inputs = Inputs(self._blobs.folder, max_bytes, max_files)
        inputs.add_named(paths)
        with self._blobs.batch() as batch:
            return _commit(batch, inputs.copy(batch), inputs.omitted)

    def store_contents(self, folder: Path, max_bytes: int, max_files: int) -> Stored:
        """A snapshot of what a folder holds, filtered as an input folder is."""
        inputs = Inputs(self._blobs.folder, max_bytes, max_files)
        inputs.add_contents(folder)
        with self._blobs.batch() as batch:
            return _commit(batch, inputs.copy(batch), inputs.omitted)

    def ingest(self, tar: IO[bytes], max_bytes: int, max_files: int) -> Stored:
        """A snapshot of an untrusted archive whose members all lie in one top folder."""
        with self._blobs.batch() as batch:
            capture = Capture(batch, max_bytes, max_files)
            return _commit(batch, capture.read(tar), capture.omitted)

    def archive(self, snapshot: str) -> Iterator[bytes]:
        """A tar stream to unpack in a sandbox's workspace."""
        return write_tar(self._entries(snapshot), self._blobs)

    def is_empty(self, snapshot: str) -> bool:
        return snapshot == _EMPTY

    def files(self, snapshot: str) -> list[FileInfo]:
        """The result files, with their folders and links. A folder comes before what it holds."""
        return [
            FileInfo(path=public_path(entry.path), size=entry.size, kind=entry.kind)
            for entry in self._results(snapshot)
        ]

    def digests(self, snapshot: str) -> dict[str, str]:
        """The SHA-256 of each result file, by its path."""
        files = (entry for entry in self._results(snapshot) if entry.kind == "file")
        return {public_path(entry.path): entry.content for entry in files}

    def read(self, snapshot: str, path: str, limit: int | None = None) -> bytes:
        """A result file's bytes, or the first `limit` of them."""
        entry = _find(self._results(snapshot), path)
        if entry.kind != "file":
            raise UsageError(f"{shown(path)} is a {entry.kind}. Only a file can be read.")
        data = bytearray()
        with contextlib.closing(self._blobs.chunks(entry.content)) as chunks:
            for chunk in chunks:
                data += chunk
                if limit is not None and len(data) >= limit:
                    break
        return bytes(data[:limit])

    def export(
        self, snapshot: str, to: Path, paths: Sequence[str] = (), overwrite: bool = False
    ) -> Exported:
        """Write the result files, or only the named files and folders, into `to`.

        Where a different file is in the way and `overwrite` is not set, both are kept.
        """
        entries = self._results(snapshot)
        if paths:
            chosen = {f"{_find(entries, path).path}/" for path in paths}
            entries = [entry for entry in entries if _is_related(f"{entry.path}/", chosen)]
        return Export(self._blobs, to, overwrite).write(entries)

    def put_text(self, text: str) -> str:
        with self._blobs.batch() as batch:
            name = batch.add([well_formed(text).encode()]).name
            batch.commit([name])
        return name

    def get_text(self, name: str) -> str:
        return b"".join(self._blobs.chunks(name)).decode(errors="replace")

    def blobs(self, snapshot: str) -> dict[str, int]:
        """The name and size of each blob that the snapshot needs, its own included."""
        sizes = {e.content: e.size for e in self._entries(snapshot) if e.kind == "file"}
        return {**sizes, snapshot: self.size(snapshot)}

    def size(self, name: str) -> int:
        return self._blobs.size(name)

    def collect(self, keep: set[str]) -> int:
        """Delete every other blob, and return the bytes freed. No writer may run meanwhile."""
        return self._blobs.collect(keep)

    def _entries(self, snapshot: str) -> list[Entry]:
        if self.is_empty(snapshot):
            return []
        return manifest.decode(b"".join(self._blobs.chunks(snapshot)))

    def _results(self, snapshot: str) -> list[Entry]:
        return [entry for entry in self._entries(snapshot) if not entry.private]


def _commit(batch: Batch, entries: list[Entry], omitted: Omissions) -> Stored:
    snapshot = batch.add([manifest.encode(entries)]).name
    batch.commit([snapshot, *(entry.content for entry in entries if entry.kind == "file")])
    return Stored(snapshot, omitted.warnings())


def _find(entries: list[Entry], path: str) -> Entry:
    wanted = public_path(posixpath.normpath(path))
    for entry in entries:
        if public_path(entry.path) == wanted:
            return entry
    raise UsageError(f"The task has no file {shown(path)}. `sandtower files TASK` lists them.")


def _is_related(path: str, chosen: set[str]) -> bool:
    """Whether a path is a chosen one, lies in one, or leads to one. All end with a slash."""
    return any(path.startswith(other) or other.startswith(path) for other in chosen)
