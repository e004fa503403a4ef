"""What an apply may not do, judged on the tree as it would be afterwards."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence

from sandtower.workspace.changes.sites import Clash, FileOperation, Site, kind_at
from sandtower.workspace.folders import folders_above
from sandtower.workspace.manifest import folded, shown
from sandtower.workspace.repositories import is_dot_git, make_a_repository

_MOST_LINKS_FOLLOWED = 40


class Guards:
    """Checks each of a site's operations, in the light of all the others."""

    def __init__(
        self, site: Site, operations: Sequence[FileOperation], links_allowed: bool
    ) -> None:
        self._site = site
        self._links_allowed = links_allowed
        self._deleted = {operation.path for operation in operations if not operation.new}
        self._written = {operation.path: operation.new for operation in operations if operation.new}
        self._new_names: dict[str, set[str]] = defaultdict(set)
        for path in self._written:
            for leading in (*folders_above(path), path):
                folder, name = posixpath.split(leading)
                self._new_names[folder].add(name)
        self._folds_case: bool | None = None
        self._spellings: dict[str, dict[str, list[str]]] = {}
        self._plain_folders: set[str] = set()

    def check(self, operation: FileOperation) -> list[str]:
        """Raises Clash. Returns the folders that have to go first, from the innermost."""
        path, folders = operation.path, folders_above(operation.path)
        if any(map(is_dot_git, path.split("/"))):
            raise Clash("nothing is written into .git, under any spelling")
        for folder in ("", *folders):
            self._refuse_repository(folder)
        if operation.new is None:
            return []
        for folder in folders:
            if kind_at(self._site, folder) not in ("folder", None) and folder not in self._deleted:
                raise not_a_folder(self._site, folder)
        if operation.new.mode == "link" and not self._stays_inside(path):
            raise Clash("it is a link that could lead out of the target, or into .git")
        in_the_way = [
            folder for leading in (*folders, path) for folder in self._make_way_for_name(leading)
        ]
        if kind_at(self._site, path) == "folder":
            in_the_way += self._emptied(path, "a folder of that name here")
        return in_the_way

    def _refuse_repository(self, folder: str) -> None:
        if folder not in self._plain_folders:
            if make_a_repository({*self._site.listing(folder), *self._new_names[folder]}):
                name = shown(folder) or "the target"
                raise Clash(f"git would take {name} for a repository, so nothing is written there")
            self._plain_folders.add(folder)

    def _make_way_for_name(self, path: str) -> list[str]:
        others = [other for other in self._spelt_alike(path) if other != path]
        if not others or kind_at(self._site, path):
            return []
        if self._folds_case is None:
            self._folds_case = self._site.folds_case()
        folders = []
        for other in others if self._folds_case else ():
            twin = f"{shown(other)}, which is the same name on this disk,"
            parent, name = posixpath.split(other)
            if name in self._new_names[parent]:
                raise Clash(f"the task also writes {twin.removesuffix(',')}")
            if kind_at(self._site, other) == "folder":
                folders += self._emptied(other, twin)
            elif other not in self._deleted:
                raise Clash(f"{twin} is here already")
        return folders

    def _spelt_alike(self, path: str) -> list[str]:
        """The paths, old and new, whose last name some disk takes for this one's."""
        folder, name = posixpath.split(path)
        if folder not in self._spellings:
            self._spellings[folder] = defaultdict(list)
            for other in sorted({*self._site.listing(folder), *self._new_names[folder]}):
                self._spellings[folder][folded(other)].append(posixpath.join(folder, other))
        return self._spellings[folder][folded(name)]

    def _emptied(self, folder: str, what: str) -> list[str]:
        """A folder and those in it, if they hold only files that are deleted."""
        folders = [folder]
        for inner in folders:
            for name, kind in self._site.listing(inner).items():
                if kind == "folder":
                    folders.append(f"{inner}/{name}")
                elif f"{inner}/{name}" not in self._deleted:
                    raise Clash(f"{what} still holds {shown(f'{inner}/{name}')}")
        return folders[::-1]

    def _stays_inside(self, link: str) -> bool:
        """Follows the link through all others, in every spelling that some disk would accept."""
        ways: list[tuple[str, list[str]]] = [(posixpath.dirname(link), [posixpath.basename(link)])]
        followed = 0
        while ways:
            folder, names = ways.pop()
            if not names:
                continue
            name, *rest = names
            for path in self._spelt_alike(posixpath.join(folder, name)):
                if (target := self._target_of(path)) is None:
                    ways.append((path, rest))
                    continue
                parts = [part for part in target.split("/") if part not in ("", ".")]
                above, climbs = folder.split("/") if folder else [], parts.count("..")
                followed += 1
                # After a name, where `..` leads depends on what that name may become.
                climbs_later = ".." in parts[climbs:]
                if target.startswith("/") or climbs > len(above) or climbs_later:
                    return False
                if any(map(is_dot_git, parts)) or followed > _MOST_LINKS_FOLLOWED:
                    return False
                ways.append(("/".join(above[: len(above) - climbs]), [*parts[climbs:], *rest]))
        return self._links_allowed

    def _target_of(self, path: str) -> str | None:
        """None unless the path is a link afterwards."""
        version = self._written.get(path)
        if not version and path not in self._deleted and kind_at(self._site, path) == "link":
            version = self._site.version(path)
        if version is None or version.mode != "link":
            return None
        return version.load().decode(errors="surrogateescape")


def not_a_folder(site: Site, path: str) -> Clash:
    if kind_at(site, path) == "link":
        return Clash(f"{shown(path)} is a link here, and links are never followed")
    return Clash(f"{shown(path)} is not an ordinary folder here")
