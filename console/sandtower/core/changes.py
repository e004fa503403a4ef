"""What a task did to its files, and what bringing that to the host would do."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

from sandtower.core.model import Model
from sandtower.core.units import format_size, plural

ChangeKind = Literal["changed", "added", "deleted", "renamed"]
FileMode = Literal["file", "executable", "link"]
ApplyAction = Literal["write", "merge", "delete", "already there"]

_DONE: dict[ApplyAction, str] = {
    "write": "written",
    "merge": "merged",
    "delete": "deleted",
    "already there": "already there",
}


class FileChange(Model):
    """One file or link that differs. Its paths are the workspace's, as `files` lists them."""

    path: str
    kind: ChangeKind
    old_path: str | None = None  # if it was renamed
    binary: bool = False  # or too large to compare by lines
    added: int = 0  # lines
    removed: int = 0
    size_before: int | None = None  # None on the side where it does not exist
    size_after: int | None = None
    mode_before: FileMode | None = None
    mode_after: FileMode | None = None
    digest: str | None = None  # the SHA-256 of its new content

    @property
    def label(self) -> str:
        return f"{self.old_path} -> {self.path}" if self.old_path else self.path

    @property
    def extent(self) -> str:
        """How much changed: `+10 -3`, `binary, 2K -> 3K` or `now executable`."""
        parts = []
        if self.binary:
            sizes = [size for size in (self.size_before, self.size_after) if size is not None]
            parts.append(f"binary, {' -> '.join(map(format_size, sizes))}")
        elif self.added or self.removed:
            parts.append(f"+{self.added:,} -{self.removed:,}")
        if self.mode_before and self.mode_after and self.mode_before != self.mode_after:
            now = {"file": "a plain file", "executable": "executable", "link": "a link"}
            parts.append(f"now {now[self.mode_after]}")
        elif "link" in (self.mode_before, self.mode_after):
            parts.append("link")
        return ", ".join(parts)


def describe_changes(files: Sequence[FileChange]) -> str:
    """As in `2 changed, 1 added, +10 -3`."""
    kinds = Counter(file.kind for file in files)
    parts = [f"{kinds[kind]:,} {kind}" for kind in get_args(ChangeKind) if kinds[kind]]
    added, removed = sum(file.added for file in files), sum(file.removed for file in files)
    if added or removed:
        parts.append(f"+{added:,} -{removed:,}")
    return ", ".join(parts) or "no changes"


class AttemptCell(NamedTuple):
    """What one attempt did to one file. Within a row, cells with one mark have the same result."""

    change: FileChange
    mark: str


def compare_attempts(
    attempts: Sequence[Sequence[FileChange]],
) -> dict[str, list[AttemptCell | None]]:
    """A row for each path that any attempt touched, with None for those that left it alone."""
    by_path = [{file.path: file for file in files} for files in attempts]
    rows = {}
    for path in sorted({path for files in by_path for path in files}):
        marks: dict[object, str] = {}
        row = [files.get(path) for files in by_path]
        rows[path] = [
            AttemptCell(file, marks.setdefault(_result(file), _mark(len(marks)))) if file else None
            for file in row
        ]
    return rows


def mark_attempts(attempts: Sequence[Sequence[FileChange]]) -> list[str]:
    """A mark for each attempt. Those that made exactly the same changes share one."""
    marks: dict[object, str] = {}
    results = [frozenset(map(_result, files)) for files in attempts]
    return [marks.setdefault(result, _mark(len(marks))) for result in results]


def _result(file: FileChange) -> object:
    return file.path, file.old_path, file.mode_after, file.digest


def _mark(number: int) -> str:
    """A to Z, then AA, as a spreadsheet names its columns."""
    rest, letter = divmod(number, 26)
    return (_mark(rest - 1) if rest else "") + chr(ord("A") + letter)


class ApplyStep(Model):
    """What an apply does to one file of the host."""

    path: str
    action: ApplyAction


class ApplyConflict(Model):
    """A file that stands in the way of an apply. `reason` is a clause, with no full stop."""

    path: str
    reason: str


class ApplyPlan(Model):
    """What an apply would do. With any conflict, it does nothing.

    Paths are relative to `target`, or absolute where the inputs came from several folders.
    """

    target: str
    branch: str | None = None
    steps: tuple[ApplyStep, ...] = ()
    conflicts: tuple[ApplyConflict, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def changes_anything(self) -> bool:
        return any(step.action != "already there" for step in self.steps)

    @property
    def place(self) -> str:
        return f"the new branch {self.branch} of {self.target}" if self.branch else self.target

    @property
    def refusal(self) -> str:
        return (
            f"Nothing was changed, because of {plural(len(self.conflicts), 'conflict')}. "
            "Settle each in your own files, or leave it out with `apply --skip PATH`."
        )

    @property
    def counts(self) -> str:
        """As in `2 written, 1 merged`."""
        actions = Counter(step.action for step in self.steps)
        parts = [f"{actions[action]:,} {done}" for action, done in _DONE.items() if actions[action]]
        return ", ".join(parts) or "no changes"
