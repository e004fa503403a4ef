"""The patterns of `--exclude`, which are written as in `.gitignore`."""

import re
from collections.abc import Sequence

from pathspec import GitIgnoreSpec

from sandtower.core.errors import UsageError
from sandtower.core.text import one_line
from sandtower.workspace.clutter import is_in_git_folder


class Exclusions:
    """Judges paths as they will be in the workspace, and notes which patterns were of use."""

    def __init__(self, patterns: Sequence[str] = ()) -> None:
        self._unused = {pattern: _compiled([pattern]) for pattern in patterns}
        self._anywhere = _compiled(patterns)
        # A pattern such as `logs/` or `config` is about the user's files, and would break git.
        self._in_git = _compiled([pattern for pattern in patterns if is_in_git_folder(pattern)])

    def excludes(self, path: str, is_folder: bool) -> bool:
        in_git = is_in_git_folder(path.rpartition("/")[0])
        spec = self._in_git if in_git else self._anywhere
        if not spec.patterns:
            return False
        if is_folder:
            path += "/"
        for pattern, alone in list(self._unused.items()):
            if (not in_git or is_in_git_folder(pattern)) and _matches(alone, path):
                del self._unused[pattern]
        return spec.match_file(path)

    def warnings(self) -> list[str]:
        return [_unused(pattern) for pattern in self._unused]


def _matches(spec: GitIgnoreSpec, path: str) -> bool:
    """Whether a pattern has anything to say of the path, even if that is to keep it."""
    return spec.check_file(path).include is not None


def _compiled(patterns: Sequence[str]) -> GitIgnoreSpec:
    # To git, `data/**` is what the folder holds, so that `!data/keep` can follow. pathspec would
    # take the folder itself too.
    lines = [re.sub(r"^([^!].*/)\*\*$", r"\1*", pattern) for pattern in patterns]
    try:
        return GitIgnoreSpec.from_lines(lines, backend="simple")
    except (ValueError, re.error) as error:
        raise UsageError(
            f"--exclude {one_line(' '.join(patterns))!r} is not a pattern. "
            "Write it as in .gitignore, like .venv or '*.pyc'."
        ) from error


def _unused(pattern: str) -> str:
    warning = f"--exclude {one_line(pattern)!r} matches nothing that would be copied."
    if "/" in pattern.rstrip("/") and not pattern.lstrip("!").startswith("**/"):
        warning += " A pattern with a slash starts with the input's name, as in project/data/raw."
    return warning
