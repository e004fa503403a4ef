"""Repositories among the inputs whose history is kept somewhere that is not copied."""

import posixpath
from collections.abc import Mapping
from pathlib import Path

from sandtower.workspace.clutter import GIT_FOLDER
from sandtower.workspace.manifest import shown_up_to

_ALTERNATES = f"/{GIT_FOLDER}/objects/info/alternates"
_LONGEST = 16_384


def pointer_warnings(sources: Mapping[str, Path]) -> list[str]:
    """`sources` has each path of the workspace, with the place that it is copied from."""
    broken = []
    for path, source in sources.items():
        if path.endswith(f"/{GIT_FOLDER}"):
            folder = start = posixpath.dirname(path)
            pointers = (line for line in _lines(source) if line.startswith("gitdir: "))
            targets = [line.removeprefix("gitdir: ") for line in pointers]
        elif path.endswith(_ALTERNATES):
            folder = path.removesuffix(_ALTERNATES)
            start = f"{folder}/{GIT_FOLDER}/objects"
            targets = [line for line in _lines(source) if not line.startswith("#")]
        else:
            continue
        if any(posixpath.normpath(posixpath.join(start, to)) not in sources for to in targets):
            broken.append(folder)
    if not broken:
        return []
    return [
        f"Git will not work on {shown_up_to(5, sorted(broken))} in the sandbox: a worktree, "
        "submodule or shared clone keeps its history elsewhere. The files are copied. "
        "For the history too, give a full clone."
    ]


def _lines(source: Path) -> list[str]:
    try:
        if not source.is_file():
            return []
        with source.open("rb") as file:
            text = file.read(_LONGEST).decode(errors="surrogateescape")
    except OSError:  # copying the file will fail too, and say why
        return []
    return [line for line in text.splitlines() if line]
