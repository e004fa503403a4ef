"""Keeps a folder on the host and a sandbox's workspace alike, by copying what has changed."""

import asyncio
import os
import warnings
from collections.abc import Iterable
from pathlib import Path

from sandtower.core.blocks import Code
from sandtower.core.clock import Stopwatch
from sandtower.core.spec import TaskSpec
from sandtower.sandbox.live import Sandbox
from sandtower.workspace.blobs import Blobs
from sandtower.workspace.export import Export
from sandtower.workspace.manifest import Entry
from sandtower.workspace.store import Store, Stored
from sandtower.workspace.tars import write_tar

_Entries = dict[str, Entry]
_REMOVE = """\
import os, shutil
for path in {paths!a}:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path, ignore_errors=True)
    elif os.path.lexists(path):
        os.remove(path)
"""


class WorkDir:
    """On the host, nothing is ever deleted, and only a file that was copied in is overwritten."""

    def __init__(self, folder: Path, scratch: Path, sandbox: Sandbox, spec: TaskSpec) -> None:
        self._folder = folder
        self._sandbox = sandbox
        self._store, self._blobs = Store(scratch), Blobs(scratch)
        self._limits = spec.sandbox.workspace, spec.limits.files
        # Each side as it was last seen.
        self._host: _Entries = {}
        self._inside: _Entries = {}
        self._warned: set[str] = set()

    async def copy_in(self) -> None:
        host = await self._read(
            await asyncio.to_thread(self._store.store_contents, self._folder, *self._limits)
        )
        gone = await asyncio.to_thread(self._deleted, host)
        changed = [e for e in _changed(host, self._host) if not _is_in(e, self._inside)]
        if gone:
            removal = Code(language="python", code=_REMOVE.format(paths=gone))
            await self._sandbox.run(removal, Stopwatch(60))
        if changed:
            await self._sandbox.put_archive(write_tar(changed, self._blobs))
        for path in gone:
            self._inside.pop(path, None)
        self._inside.update({entry.path: entry for entry in changed})
        self._host = host

    async def copy_out(self) -> list[Path]:
        """Returns the files that were written."""
        inside = await self._read(
            await self._sandbox.read_archive(lambda tar: self._store.ingest(tar, *self._limits))
        )
        written, problems = await asyncio.to_thread(self._export, inside)
        self._warn(problems)
        return written

    def _deleted(self, host: _Entries) -> list[str]:
        # A file may be missing from the new list only because it was left out, as over a limit.
        unseen = self._host.keys() - host.keys()
        return [path for path in unseen if not os.path.lexists(self._folder / path)]

    def _export(self, inside: _Entries) -> tuple[list[Path], list[str]]:
        changed = _changed(inside, self._inside)
        needed = {str(folder) for entry in changed for folder in Path(entry.path).parents}
        needed.update(entry.path for entry in changed)
        folders = [e for e in inside.values() if e.kind == "folder" and e.path in needed]
        written, problems = [], []
        files = [entry for entry in changed if entry.kind != "folder"]
        copied_in = [entry for entry in files if entry.path in self._host]
        new = [entry for entry in files if entry.path not in self._host]
        for entries, overwrite in ((copied_in, True), (new, False)):
            export = Export(self._blobs.content, self._folder, overwrite=overwrite)
            exported = export.write([*folders, *entries])
            written += exported.written
            problems += exported.warnings
        placed = set(written)
        self._host.update({e.path: e for e in changed if self._folder / e.path in placed})
        self._host.update({entry.path: entry for entry in folders})
        self._inside = inside
        self._store.collect(lambda: {entry.content for entry in inside.values()})
        return written, problems

    async def _read(self, stored: Stored) -> _Entries:
        self._warn(stored.warnings)
        entries = await asyncio.to_thread(self._store.entries, stored.snapshot)
        return {entry.path: entry for entry in entries if not entry.private}

    def _warn(self, problems: Iterable[str]) -> None:
        for problem in problems:
            if problem not in self._warned:
                self._warned.add(problem)
                warnings.warn(f"work_dir: {problem}", stacklevel=1)


def _is_in(entry: Entry, entries: _Entries) -> bool:
    other = entries.get(entry.path)
    return other is not None and (other.kind, other.content) == (entry.kind, entry.content)


def _changed(now: _Entries, before: _Entries) -> list[Entry]:
    return [entry for entry in now.values() if not _is_in(entry, before)]
