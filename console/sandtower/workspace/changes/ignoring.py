"""What the repositories among a task's inputs ignore, and what they track.

Only the inputs are read, so nothing that a task writes can hide one of its changes.
"""

import contextlib
import re
from collections.abc import Iterable, Sequence

from pathspec import GitIgnoreSpec

from sandtower.workspace.changes.git_index import tracked_paths
from sandtower.workspace.changes.pairs import ReadFile
from sandtower.workspace.folders import folders_above
from sandtower.workspace.manifest import Entry

_RULES, _EXCLUDE, _INDEX = ".gitignore", ".git/info/exclude", ".git/index"
_FINAL_STARS = re.compile(r"(^!?|/)(\*+)(/?) *$")

_Rule = tuple[re.Pattern[str], bool]  # and whether it ignores what it matches, or takes it back in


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
        self._rules: dict[str, list[_Rule]] = {}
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
            if folder + name not in self._rules:
                self._rules[folder + name] = _parsed(self._content(folder + name))
            for pattern, ignores in self._rules[folder + name]:
                if pattern.fullmatch(path.removeprefix(folder)):
                    return ignores
        return False

    def _content(self, path: str) -> bytes:
        entry = self._inputs.get(path)
        return self._read(entry) if entry and entry.kind == "file" else b""


def _parsed(file: bytes) -> list[_Rule]:
    """The last first, since that one wins.

    pathspec lets a rule for a folder decide on all that lies in it, which is wrong for `!folder`.
    So only its translation of each rule is used, and that has to match a whole path.
    """
    rules = []
    for line in file.decode("utf-8-sig", "surrogateescape").replace("\r\n", "\n").split("\n"):
        with contextlib.suppress(ValueError, re.error):  # Git skips a bad pattern too.
            spec = GitIgnoreSpec.from_lines([_FINAL_STARS.sub(_any_name, line)], backend="simple")
            rules += [(rule.regex, bool(rule.include)) for rule in spec.patterns if rule.regex]
    return rules[::-1]


def _any_name(match: re.Match[str]) -> str:
    """Spells final stars in the way that pathspec translates to the end of a path."""
    before, stars, slash = match.groups()
    depth = "**/" if before == "/" and len(stars) > 1 else ""
    return f"{before}{depth}?*{slash}"


def _folders_above(path: str) -> list[str]:
    """From the innermost, with the workspace last."""
    return [*(f"{folder}/" for folder in reversed(folders_above(path))), ""]
