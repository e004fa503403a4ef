"""Putting a running sandbox's workspace back as a snapshot has it.

A file that is still there is rewritten in place, so a process that has it open, such as a kernel
with a database, goes on writing to the file that the next snapshot reads.
"""

import asyncio
from collections.abc import Iterable

from sandtower.core.blocks import Code
from sandtower.core.clock import Stopwatch
from sandtower.sandbox.api import WORKSPACE
from sandtower.sandbox.live import Sandbox
from sandtower.workspace.effects import Entries, entries_by_path
from sandtower.workspace.manifest import Entry
from sandtower.workspace.store import Store

_STAGED = ".sandtower-restored-"
_SECONDS = 120.0
# These import nothing that a file of the workspace could stand in for.
_CLEAR = """
import os
os.chdir({workspace!r})
for path in {folders!r}:
    os.chmod(path, 0o700)
for path, is_folder in {surplus!r}:
    (os.rmdir if is_folder else os.unlink)(path)
for path in {rewritten!r}:
    os.chmod(path, 0o600)
    os.truncate(path, 0)
"""
_FILL = """
import os
os.chdir({workspace!r})
for staged, path in {moves!r}:
    with open(staged, "rb") as source, open(path, "wb") as target:
        while chunk := source.read(1 << 20):
            target.write(chunk)
    os.unlink(staged)
for path, mode, mtime in {stamps!r}:
    os.chmod(path, mode)
    os.utime(path, (mtime, mtime))
"""


def same_files(store: Store, one: str, other: str) -> bool:
    """Whether two snapshots differ at most in the times of their folders and links."""
    return one == other or _essence(store.entries(one)) == _essence(store.entries(other))


async def restore(sandbox: Sandbox, store: Store, now: str, wanted: str) -> None:
    """`now` is a snapshot of what the sandbox holds. Only a new one can tell how well this went."""
    have = await asyncio.to_thread(entries_by_path, store, now)
    want = await asyncio.to_thread(entries_by_path, store, wanted)
    kept = {path for path, entry in have.items() if _can_stay(entry, want)}
    rewritten = [path for path in want if path in kept and have[path].content != want[path].content]
    moves = [(f"{_STAGED}{number}", path) for number, path in enumerate(rewritten)]
    await _run(
        sandbox,
        _CLEAR,
        folders=[path for path, entry in have.items() if entry.kind == "folder"],
        surplus=[
            (e.path, e.kind == "folder") for e in reversed(have.values()) if e.path not in kept
        ],
        rewritten=rewritten,
    )
    missing = [entry for path, entry in want.items() if path not in kept]
    staged = [want[path]._replace(path=name) for name, path in moves]
    if missing or staged:
        await sandbox.put_archive(store.archive_of([*missing, *staged]))
    stamps = [
        (entry.path, entry.mode, entry.mtime)
        for entry in want.values()
        if entry.kind == "folder" or (entry.kind == "file" and entry != have.get(entry.path))
    ]
    await _run(sandbox, _FILL, moves=moves, stamps=stamps)


def _can_stay(entry: Entry, want: Entries) -> bool:
    wanted = want.get(entry.path)
    if wanted is None or wanted.kind != entry.kind:
        return False
    return entry.kind != "link" or wanted.content == entry.content


def _essence(entries: Iterable[Entry]) -> list[Entry]:
    return [entry if entry.kind == "file" else entry._replace(mtime=0) for entry in entries]


async def _run(sandbox: Sandbox, program: str, **values: object) -> None:
    code = Code(language="python", code=program.format(workspace=WORKSPACE, **values))
    await sandbox.run(code, Stopwatch(_SECONDS), apart=True)
