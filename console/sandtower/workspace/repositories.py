"""What git takes for a repository, in a snapshot and on the host, and what in one runs commands."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from sandtower.core.errors import UsageError
from sandtower.workspace.manifest import Entry, shown

# An empty folder of this name marks a repository that came out of a sandbox.
EXPORT_MARK = "from-sandbox"

# A folder that holds either set is a repository whatever its name, as a bare one is.
_MARKS = ({"HEAD", "objects", "refs"}, {"HEAD", "commondir"})
_ALL_MARKS = {mark.lower(): mark for marks in _MARKS for mark in marks}
# HFS+ skips these characters, and Windows drops a stream's name and any final dots and spaces.
_IGNORED = re.compile("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]|[. ]*(:.*)?$", re.DOTALL)

_SECTION = re.compile(rb'\s*\[(\w+)(?: "[^"\\]*")?\]\s*')
_SETTING = re.compile(rb"\s*(\w+)\s*=[^\\]*")
_COMMENT = re.compile(rb"\s*([#;].*)?")
_HARMLESS = re.compile(
    rb"core\.(repositoryformatversion|bare|filemode|logallrefupdates|ignorecase|symlinks"
    rb"|precomposeunicode|autocrlf)|extensions\.(objectformat|refstorage)|user\.(name|email)"
    rb"|remote\.(url|fetch)|branch\.(remote|merge)|submodule\.(url|active)"
)


def plain_name(name: str) -> str:
    """The name that some file system takes this one for, in lower case."""
    return _IGNORED.sub("", name).casefold()


def is_dot_git(name: str) -> bool:
    return any(plain_name(part) in (".git", "git~1") for part in name.split("\\"))


def repositories_in(entries: Iterable[Entry]) -> set[str]:
    """The path of each `.git` and of each bare repository. The workspace's own path is empty."""
    found = set()
    names = defaultdict(set)
    for entry in entries:
        parent, name = posixpath.split(entry.path)
        names[parent].add(name)
        if is_dot_git(name):
            found.add(entry.path)
    return found | {folder for folder, held in names.items() if _has_marks(held)}


def repository_of(path: str, repositories: Collection[str]) -> str | None:
    """The outermost of them that is the path, or holds it."""
    if "" in repositories:
        return ""
    parts = path.split("/")
    leading = ("/".join(parts[:length]) for length in range(1, len(parts) + 1))
    return next((folder for folder in leading if folder in repositories), None)


def holds(folder: int, name: str) -> bool:
    """Whether an open folder has anything of that name, as its file system reads names."""
    try:
        os.lstat(name, dir_fd=folder)
    except OSError:
        return False
    return True


def is_repository(folder: int) -> bool:
    return _has_marks(_marks_in(folder))


def make_a_repository(names: Iterable[str]) -> bool:
    """Whether git could take a folder that holds these names for a repository."""
    return _has_marks({_ALL_MARKS.get(plain_name(name), "") for name in names})


def came_from_sandbox(work_tree: Path) -> bool:
    folder = work_tree / ".git"
    if folder.is_file():  # which names the folder, as in a worktree or a submodule
        pointer = os.fsdecode(folder.read_bytes()).removeprefix("gitdir: ")
        folder = work_tree / pointer.partition("\0")[0].rstrip("\r\n")
    return any(os.path.lexists(above / EXPORT_MARK) for above in _repositories_above(folder))


def would_complete_repository(folder: int, name: str) -> bool:
    mark = _ALL_MARKS.get(plain_name(name))
    return mark is not None and _has_marks({mark, *_marks_in(folder)})


def work_tree_of(path: Path) -> Path | None:
    return next((folder for folder in _upwards(path) if os.path.lexists(folder / ".git")), None)


def refuse_inside_repository(path: Path) -> None:
    """A work tree is not inside, even one that lies in the folder of a bare repository."""
    work_tree = work_tree_of(path)
    for folder in _upwards(path):
        marks = {mark for mark in _ALL_MARKS.values() if os.path.lexists(folder / mark)}
        if is_dot_git(folder.name) or _has_marks(marks):
            raise UsageError(
                f"Nothing is written into {shown(str(folder))}, where git keeps a repository. "
                "Choose a folder outside it."
            )
        if folder == work_tree:
            return


def harmless_config(config: bytes) -> bytes:
    """A repository's config, with every line that is not known to be harmless made a comment."""
    lines, section = [], b""
    for line in config.split(b"\n"):
        if line.lstrip().startswith(b"["):
            header = _SECTION.fullmatch(line)
            section = header[1] if header else b""
            keep = bool(header)
        elif setting := _SETTING.fullmatch(line):
            keep = bool(_HARMLESS.fullmatch((section + b"." + setting[1]).lower()))
        else:
            keep = bool(_COMMENT.fullmatch(line))
        lines.append(line if keep else b"# " + line)
    return b"\n".join(lines)


def _upwards(path: Path) -> list[Path]:
    real = Path(os.path.realpath(path))
    return [real, *real.parents]


def _repositories_above(path: Path) -> list[Path]:
    return [folder for folder in _upwards(path) if os.path.lexists(folder / "HEAD")]


def _marks_in(folder: int) -> set[str]:
    return {mark for mark in _ALL_MARKS.values() if holds(folder, mark)}


def _has_marks(names: set[str]) -> bool:
    return any(marks <= names for marks in _MARKS)
