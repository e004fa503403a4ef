"""The changes between two snapshots of a task, without those that are nobody's work."""

from collections.abc import Sequence

from sandtower.core.units import plural
from sandtower.workspace.changes.ignoring import IgnoreRules, rule_files
from sandtower.workspace.changes.pairs import EntryChange, ReadFile, mode_of
from sandtower.workspace.changes.renames import with_edited_renames, with_exact_renames
from sandtower.workspace.clutter import clutter_among, is_clutter
from sandtower.workspace.manifest import Entry, shown_up_to
from sandtower.workspace.repositories import is_dot_git

_NAMES_SHOWN = 5


class SnapshotComparison:
    """Made in steps, so that a caller can fetch just the files that the next step reads.

    `sift` reads `rule_files`. `find_renames` then reads `compared_files`.
    """

    def __init__(
        self, inputs: Sequence[Entry], before: Sequence[Entry], after: Sequence[Entry]
    ) -> None:
        self.changes = _differences(before, after)
        self.ignored: list[str] = []  # the paths left out by ignore rules, or in environments
        self.cached: list[str] = []  # and of those in caches
        self.input_folders = {e.path for e in inputs if e.kind == "folder" and "/" not in e.path}
        self.final_folders = {entry.path for entry in after if entry.kind == "folder"}
        self._inputs = inputs
        self._after = after
        self._disguised: list[str] = []

    def rule_files(self) -> list[Entry]:
        return rule_files(self._inputs, (change.path for change in self.changes))

    def sift(self, read: ReadFile, keep_ignored: bool = False) -> None:
        rules, kept = IgnoreRules(self._inputs, read), []
        clutter = clutter_among([entry.path for entry in self._after])
        for change in self.changes:
            path = change.path
            # A task could make any folder look like an environment, so that hides only new files.
            in_environment = change.old is None and path in clutter
            if any(map(is_dot_git, path.split("/"))):
                self._disguised.append(path)
            elif is_clutter(path) and not rules.tracks(path):
                self.cached.append(path)
            elif not keep_ignored and (in_environment or rules.ignores(path)):
                self.ignored.append(path)
            else:
                kept.append(change)
        self.changes = with_exact_renames(kept, self.input_folders)

    def compared_files(self) -> list[Entry]:
        changes = [c for c in self.changes if not c.keeps_content and not c.is_large]
        return [entry for change in changes for entry in change.entries]

    def find_renames(self, read: ReadFile) -> None:
        self.changes = with_edited_renames(self.changes, self.input_folders, read)

    def root(self) -> str:
        """The input folder that a patch's paths are relative to. It is empty for the workspace."""
        if len(self.input_folders) != 1:
            return ""
        (folder,) = self.input_folders
        is_repository = any(entry.path == f"{folder}/.git" for entry in self._inputs)
        return folder if is_repository or all(c.lies_in(folder) for c in self.changes) else ""

    def warnings(self, advice: str = "Add --ignored to include such files.") -> list[str]:
        found = []
        if self.ignored:
            which = "ignored by git or in a virtual environment"
            found.append(left_out(self.ignored, which, advice))
        if self._disguised:
            found.append(left_out(self._disguised, "under a name that can stand for .git"))
        return found


def left_out(paths: list[str], which: str, advice: str = "") -> str:
    count, names = plural(len(paths), "changed file"), shown_up_to(_NAMES_SHOWN, paths)
    return f"Left out {count} {which}: {names}. {advice}".rstrip()


def _differences(before: Sequence[Entry], after: Sequence[Entry]) -> list[EntryChange]:
    old, new = _files_and_links(before), _files_and_links(after)
    changes = [EntryChange(old.get(path), new.get(path)) for path in {**old, **new}]
    return [c for c in changes if not c.keeps_content or len(set(map(mode_of, c.entries))) > 1]


def _files_and_links(entries: Sequence[Entry]) -> dict[str, Entry]:
    return {
        entry.path: entry
        for entry in entries
        if entry.kind != "folder" and not entry.private and "/.git/" not in f"/{entry.path}/"
    }
