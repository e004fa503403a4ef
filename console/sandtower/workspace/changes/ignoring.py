"""What the repositories among a task's inputs ignore, and what they track.

Only the inputs are read, so nothing that a task writes can hide one of its changes.
"""

import contextlib
import re
from collections.abc import Iterable, Sequence

from pathspec import GitIgnoreSpec
from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

from sandtower.workspace.changes.git_index import tracked_paths
from sandtower.workspace.changes.pairs import ReadFile
from sandtower.workspace.folders import folders_above
from sandtower.workspace.manifest import Entry

_RULES, _EXCLUDE, _INDEX = ".gitignore", ".git/info/exclude", ".git/index"


def rule_files(inputs: Sequence[Entry], paths: Iterable[str]) -> list[Entry]:
    """The files that `IgnoreRules` reads to judge these paths."""
    folders = {folder for path in paths for folder in _folders_above(path)}
    wanted = {folder + name for folder in folders for name in (_RULES, _EXCLUDE, _INDEX)}
    return [entry for entry in inputs if entry.path in wanted and entry.kind == "file"]


class IgnoreRules:
    """Judges paths as git would have in the inputs. Here a folder's path ends in a slash."""

    def __init__(self, inputs: Sequence[Entry], read: ReadFile) -> None:
        self._inputs = {entry.path: entry for entry in inputs}
        self._read = read
        self._specs: dict[str, GitIgnoreSpec | None] = {}
        self._indexes: dict[str, set[str] | None] = {}
        self._ignored_folders: dict[str, bool] = {}

    def ignores(self, path: str) -> bool:
        """An input counts as tracked unless an index shows that it is not."""
        folders = self._folders_in_repository(path)
        # Nothing in an ignored folder can be taken back in.
        if not any(map(self._ignores_folder, folders[:-1])) and not self._matches(path, folders):
            return False
        was_input = path in self._inputs and self._inputs[path].kind != "folder"
        return not was_input or self.tracks(path) is False

    def tracks(self, path: str) -> bool | None:
        """None where there is no index to tell."""
        top = self._folders_in_repository(path)[-1]
        if top not in self._indexes:
            self._indexes[top] = tracked_paths(self._content(top + _INDEX))
        tracked = self._indexes[top]
        return None if tracked is None else path.removeprefix(top) in tracked

    def _folders_in_repository(self, path: str) -> list[str]:
        """From the path's own folder up to the top of its repository, or of the workspace."""
        folders = []
        for folder in _folders_above(path):
            folders.append(folder)
            if f"{folder}.git" in self._inputs:
                break
        return folders

    def _ignores_folder(self, folder: str) -> bool:
        if folder not in self._ignored_folders:
            above = self._folders_in_repository(folder.removesuffix("/"))
            self._ignored_folders[folder] = self._matches(folder, above)
        return self._ignored_folders[folder]

    def _matches(self, path: str, folders: Sequence[str]) -> bool:
        """The nearest file with a rule for the path decides."""
        for folder, name in [*((folder, _RULES) for folder in folders), (folders[-1], _EXCLUDE)]:
            spec = self._spec(folder + name)
            verdict = spec.check_file(path.removeprefix(folder)).include if spec else None
            if verdict is not None:
                return verdict
        return False

    def _spec(self, path: str) -> GitIgnoreSpec | None:
        if path not in self._specs:
            text = self._content(path).decode("utf-8-sig", "surrogateescape")
            patterns: list[GitIgnoreSpecPattern] = []
            for line in text.replace("\r\n", "\n").split("\n") if text else ():
                # `a/**` is what lies in `a`, but pathspec would take it for the folder too.
                line = f"{line}/*" if line.endswith("/**") else line
                with contextlib.suppress(ValueError, re.error):  # Git skips a bad pattern too.
                    patterns += GitIgnoreSpec.from_lines([line], backend="simple").patterns
            self._specs[path] = GitIgnoreSpec(patterns, backend="simple") if patterns else None
        return self._specs[path]

    def _content(self, path: str) -> bytes:
        entry = self._inputs.get(path)
        return self._read(entry) if entry and entry.kind == "file" else b""


def _folders_above(path: str) -> list[str]:
    """From the innermost, with the workspace last."""
    return [*(f"{folder}/" for folder in reversed(folders_above(path))), ""]
