"""The workspace in which a check runs: a task's files, with the check's own laid on top."""

import posixpath
import time
from collections.abc import Iterable, Sequence

from sandtower.core.spec import TaskSpec
from sandtower.sandbox.api import PRIVATE_FOLDER
from sandtower.workspace.folders import folders_above
from sandtower.workspace.manifest import Entry, make_entry, shown
from sandtower.workspace.store import Store, Stored

ANSWER_FILE = f"{PRIVATE_FOLDER}/answer.txt"


def store_all_check_files(store: Store, specs: Sequence[TaskSpec]) -> list[Stored | None]:
    """None for a task that has none. What thousands of tasks share is read once."""
    stored: dict[tuple[tuple[str, ...], ...], Stored] = {}
    for spec in specs:
        if spec.grading.check_inputs and _key(spec) not in stored:
            stored[_key(spec)] = _store_check_files(store, spec)
    return [stored.get(_key(spec)) for spec in specs]


def _key(spec: TaskSpec) -> tuple[tuple[str, ...], ...]:
    paths = spec.grading.check_inputs
    holders = (path for path in spec.inputs if any(one.startswith(path) for one in paths))
    return paths, tuple(holders)


def _store_check_files(store: Store, spec: TaskSpec) -> Stored:
    """Each goes under its own name, or in its own place if it lies in one of the task's inputs."""
    entries: list[Entry] = []
    warnings: list[str] = []
    for path in spec.grading.check_inputs:
        stored = store.store_inputs([path], spec.sandbox.workspace, spec.limits.files)
        folder = posixpath.dirname(spec.place_of_check_input(path))
        placed = (
            entry._replace(path=posixpath.join(folder, entry.path))
            for entry in store.entries(stored.snapshot)
        )
        entries = laid_over(entries, placed)
        warnings += stored.warnings
        if folder or path in spec.inputs:
            warnings.append(
                f"The check input {shown(posixpath.basename(path))} lies in an input. The check "
                "uses your copy, but the task can read it unless --exclude leaves it out, and in "
                "a repository's history even then. To hide it, keep it elsewhere."
            )
    return Stored(store.put_entries(entries), warnings)


def store_check_workspace(store: Store, snapshot: str, check_files: str | None, answer: str) -> str:
    own = store.entries(check_files) if check_files else []
    content = store.put_text(answer)
    answered = make_entry(ANSWER_FILE, "file", 0o644, time.time())
    own.append(answered._replace(size=store.size(content), content=content))
    # Python would trust a compiled copy of a check's file that the task had left.
    files = (e for e in store.entries(snapshot) if "__pycache__" not in e.path.split("/"))
    return store.put_entries(laid_over(files, own))


def laid_over(below: Iterable[Entry], above: Iterable[Entry]) -> list[Entry]:
    """Folders merge. Anything else that is in the way goes, so no link can lead a file astray."""
    top: dict[str, Entry] = {}
    for entry in above:
        for folder in folders_above(entry.path):
            top.setdefault(folder, make_entry(folder, "folder", 0o755, entry.mtime))
        top[entry.path] = entry
    leaves = {path for path, entry in top.items() if entry.kind != "folder"}
    kept = (e for e in below if e.path not in top and leaves.isdisjoint(folders_above(e.path)))
    return [*top.values(), *kept]
