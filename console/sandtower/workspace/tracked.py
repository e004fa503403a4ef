"""Which files the user's git tracks in a folder, for `--tracked`."""

import os
import posixpath
import subprocess
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from sandtower.core.errors import UsageError
from sandtower.core.text import one_line
from sandtower.workspace.clutter import GIT_FOLDER
from sandtower.workspace.manifest import shown

_PATIENCE = 60
_SUBMODULE = "160000"
# Listing the index can start two programs that a repository's config names: a file system
# monitor, and whatever fetches the objects that a partial clone lacks. Neither may run.
_GIT = ("git", "--no-pager", "-c", "core.fsmonitor=", "-c", f"core.hooksPath={os.devnull}")
_VARIABLES = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none", "GIT_OPTIONAL_LOCKS": "0"}


class TrackedFiles:
    """What git tracks in one folder of a work tree, and in the submodules there."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._paths: set[str] = set()
        for path in _tracked_in(folder):
            while path and path not in self._paths:
                self._paths.add(path)
                path = posixpath.dirname(path)
        self._spellings = {_folded(path): path for path in self._paths}

    def __bool__(self) -> bool:
        return bool(self._paths)

    def keeps(self, path: str) -> bool:
        """Whether a path in the folder is tracked, leads to something tracked, or is git's own."""
        if path in self._paths or GIT_FOLDER in path.split("/"):
            return True
        # On a Mac, git may know a file by a name with another case or other accents.
        other = self._spellings.get(_folded(path))
        return other is not None and _same(self._folder / path, self._folder / other)


def _tracked_in(folder: Path) -> Iterator[str]:
    for line in _index_of(folder):
        details, _, path = line.partition("\t")
        yield path
        if details.startswith(_SUBMODULE) and _is_checked_out(folder / path, folder):
            yield from (f"{path}/{inner}" for inner in _tracked_in(folder / path))


def _is_checked_out(submodule: Path, parent: Path) -> bool:
    is_inside = parent in submodule.parents and Path(os.path.realpath(submodule)) == submodule
    return is_inside and os.path.lexists(submodule / GIT_FOLDER)


def _index_of(folder: Path) -> list[str]:
    # A variable such as GIT_DIR would have git list another repository.
    environ = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        done = subprocess.run(
            [*_GIT, "-C", folder, "ls-files", "--stage", "-z"],
            env=environ | _VARIABLES,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PATIENCE,
            check=False,
        )
    except FileNotFoundError as error:
        raise UsageError(
            "--tracked needs git, which is not installed. Install it, or use --exclude."
        ) from error
    except subprocess.TimeoutExpired as error:
        raise _unlisted(folder, f"git gave no answer in {_PATIENCE} seconds") from error
    except OSError as error:
        raise _unlisted(folder, f"git cannot start: {error.strerror}") from error
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise _unlisted(folder, one_line(reason.removeprefix("fatal: "), 200) or "git failed")
    return [os.fsdecode(line) for line in done.stdout.split(b"\0") if line]


def _unlisted(folder: Path, reason: str) -> UsageError:
    return UsageError(
        f"Cannot list what git tracks in {shown(str(folder))}: {reason.rstrip('.')}. "
        "Mend that, or leave out --tracked."
    )


def _folded(path: str) -> str:
    return unicodedata.normalize("NFC", path).casefold()


def _same(one: Path, other: Path) -> bool:
    try:
        return os.path.samestat(one.lstat(), other.lstat())
    except OSError:
        return False
