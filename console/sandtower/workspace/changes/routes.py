"""Where on the host each change belongs."""

import os
import posixpath
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from sandtower.core.errors import SandtowerError, UsageError
from sandtower.core.ways_on import LIST_CHANGES, SAVE_FILES
from sandtower.workspace.changes.pairs import EntryChange
from sandtower.workspace.manifest import public_path, shown


@dataclass
class HostRoute:
    """A real folder of the host, and changes whose paths are relative to it."""

    folder: Path
    prefix: str  # what the workspace has in the folder's place: nothing, or a name and a slash
    changes: list[EntryChange] = field(default_factory=list)
    # A folder that merely holds an input file is not the task's to link into.
    links_allowed: bool = True


def input_places(inputs: Sequence[str]) -> dict[str, Path]:
    """The real path of each input, by its name in the workspace."""
    places = {}
    for path in map(Path, inputs):
        real = Path(os.path.realpath(path))
        places[real.name if path.name == ".." else path.name] = real
    return places


def route_to(
    folder: Path, root: str, changes: Sequence[EntryChange]
) -> tuple[HostRoute, list[EntryChange]]:
    """The route on which `folder` stands for `root`, and the changes that lie outside that."""
    route = HostRoute(Path(os.path.realpath(folder)), f"{root}/" if root else "")
    if os.path.lexists(route.folder) and not route.folder.is_dir():
        raise UsageError(f"{shown(str(folder))} is not a folder. Choose another --to.")
    route.changes = [c.rebased(route.prefix) for c in changes if not root or c.lies_in(root)]
    if not route.folder.exists() and any(c.kind in ("changed", "renamed") for c in route.changes):
        raise UsageError(
            f"{shown(str(folder))} does not exist, so it lacks the files that the task changed. "
            f"Check --to, or copy them out with {SAVE_FILES}."
        )
    return route, [change for change in changes if root and not change.lies_in(root)]


def routes_home(
    inputs: Sequence[str], folders: Collection[str], changes: Sequence[EntryChange]
) -> tuple[list[HostRoute], list[EntryChange]]:
    """The routes back to where the inputs came from, and the changes that lie in no input.

    `folders` are the names of the inputs that were folders.
    """
    places = input_places(inputs)
    routes: dict[tuple[Path, str], HostRoute] = {}
    strays = []
    beside = _folder_of_files(places, folders)
    for change in changes:
        name = change.path.partition("/")[0]
        place = places.get(name)
        if place and name in folders and change.lies_in(name):
            route = routes.setdefault((place, name), HostRoute(place, f"{name}/"))
            route.changes.append(change.rebased(route.prefix))
        elif place and name not in folders and change.path == name and change.kind != "renamed":
            route = routes.setdefault((place.parent, ""), HostRoute(place.parent, "", [], False))
            route.changes.append(change.rebased(name, place.name))
        elif beside and not any(entry.path.startswith(".") for entry in change.entries):
            route = routes.setdefault((beside, ""), HostRoute(beside, "", [], False))
            route.changes.append(change)
        else:
            strays.append(change)
    for route in routes.values():
        if not route.folder.is_dir():
            raise SandtowerError(
                f"{shown(str(route.folder))}, where an input came from, is no longer a folder. "
                "Name its new place with --to DIR."
            )
    return list(routes.values()), strays


def _folder_of_files(places: dict[str, Path], folders: Collection[str]) -> Path | None:
    """Where all the inputs are files of one folder, that folder stands for the workspace.

    It may be the user's home, so the caller keeps hidden names out of it.
    """
    parents = {place.parent for place in places.values()}
    is_plain = not folders and all(name == place.name for name, place in places.items())
    return parents.pop() if is_plain and len(parents) == 1 else None


def without(
    changes: Sequence[EntryChange], skipped: Sequence[str], inputs: Sequence[str]
) -> list[EntryChange]:
    """A path may be the workspace's, relative to an input folder, or an input's on the host."""
    places = input_places(inputs)

    def is_under(change: EntryChange, skip: str) -> bool:
        for entry in change.entries:
            name, slash, rest = entry.path.partition("/")
            spellings = [entry.path]
            if name in places:
                spellings += [rest or places[name].name, f"{places[name]}{slash}{rest}"]
            if any(f"{public_path(path)}/".startswith(f"{skip}/") for path in spellings):
                return True
        return False

    left = set()
    for skip in map(posixpath.normpath, skipped):
        if not (matched := [change for change in changes if is_under(change, skip)]):
            raise UsageError(
                f"The task changed nothing at {shown(skip)}, so it cannot be skipped. "
                f"{LIST_CHANGES} lists its changes."
            )
        left.update(matched)
    return [change for change in changes if change not in left]
