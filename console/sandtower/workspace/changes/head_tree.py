"""A folder of a commit, as the site of an apply."""

import functools
import io
import posixpath
from collections import defaultdict
from collections.abc import Collection, Mapping

from sandtower.core.changes import FileMode
from sandtower.core.errors import SandtowerError
from sandtower.workspace.changes.sites import Clash, FileVersion, SiteKind, kind_at
from sandtower.workspace.git import HostGit
from sandtower.workspace.manifest import raw, shown

_KINDS: dict[str, SiteKind] = {"04": "folder", "10": "file", "12": "link"}
_ATTRIBUTES = ("text", "eol", "crlf", "filter", "ident", "working-tree-encoding")
_NOT_GIVEN = ("unspecified", "unset")


class HeadTree:
    """The Site of an apply to a branch. `paths` are those whose contents will be asked for.

    Line endings are converted here, as `git add` would. Git itself is not asked to, since it would
    also start the filter programs that the repository names.
    """

    lacks = "HEAD has no such file, so commit yours first"
    differs = "HEAD differs from the task's input"

    def __init__(self, git: HostGit, commit: str, prefix: str, paths: Collection[str]) -> None:
        self._git = git
        self._prefix = prefix  # the folder's path in the repository, with a slash
        self._listings: dict[str, dict[str, SiteKind]] = defaultdict(dict)
        self._objects: dict[str, tuple[str, str]] = {}  # the mode and the id of each path
        self._setting = functools.cache(functools.partial(git.ask, "config", "--get"))
        self._list(commit)
        self._blobs = self._read([p for p in paths if kind_at(self, p) in ("file", "link")])
        self._attributes = self._read_attributes(paths)

    def folds_case(self) -> bool:
        return self._setting("--type=bool", "core.ignoreCase") == "true"

    def listing(self, folder: str) -> Mapping[str, SiteKind]:
        return self._listings.get(folder, {})

    def version(self, path: str) -> FileVersion:
        if path not in self._blobs:
            self._blobs |= self._read([path])
        modes: dict[str, FileMode] = {"100755": "executable", "120000": "link"}
        version = FileVersion.of(modes.get(self._objects[path][0], "file"), self._blobs[path])
        # It may have been committed before the rule for its line endings was made.
        return self.as_kept(path, version)

    def as_kept(self, path: str, version: FileVersion) -> FileVersion:
        if version.mode == "link":
            return version
        attributes = self._attributes[path]
        self._refuse_other_conversions(attributes)
        text = attributes["crlf"] if attributes["text"] == "unspecified" else attributes["text"]
        if text == "unspecified" and attributes["eol"] in ("lf", "crlf"):
            text = "set"
        if text == "unspecified" and self._converts_by_default():
            text = "auto"
        if text in _NOT_GIVEN or b"\r\n" not in (data := version.load()):
            return version
        # Where git guesses, it leaves alone what looks binary or was committed with CRLF.
        committed = self._blobs.get(path, b"")
        looks_binary = b"\0" in data or data.count(b"\r") > data.count(b"\r\n")
        if text == "auto" and (looks_binary or b"\r\n" in committed):
            return version
        return FileVersion.of(version.mode, data.replace(b"\r\n", b"\n"))

    def _converts_by_default(self) -> bool:
        as_flag = self._setting("--type=bool", "core.autocrlf")
        return as_flag == "true" or (self._setting("core.autocrlf") or "").lower() == "input"

    def _refuse_other_conversions(self, attributes: Mapping[str, str]) -> None:
        for name in ("filter", "ident", "working-tree-encoding"):
            if (value := attributes[name]) in _NOT_GIVEN:
                continue
            programs = (self._setting(f"filter.{value}.{kind}") for kind in ("clean", "process"))
            if name != "filter" or any(programs):
                raise Clash(
                    f"git converts it when it is committed ({name}={shown(value)}), "
                    "so apply it without --branch"
                )

    def _list(self, commit: str) -> None:
        for line in self._git.run("ls-tree", "-r", "-t", "-z", commit).split(b"\0")[:-1]:
            details, _, path = line.decode(errors="surrogateescape").partition("\t")
            mode, _, name = details.split()
            if path.startswith(self._prefix):
                path = path.removeprefix(self._prefix)
                self._objects[path] = mode, name
                folder, last = posixpath.split(path)
                self._listings[folder][last] = _KINDS.get(mode[:2], "other")

    def _read(self, paths: Collection[str]) -> dict[str, bytes]:
        names = "".join(f"{self._objects[path][1]}\n" for path in paths)
        output = io.BytesIO(self._git.run("cat-file", "--batch", given=names.encode()))
        blobs = {}
        for path in paths:
            size = output.readline().split()[-1]
            if not size.isdigit():
                raise SandtowerError(
                    f"The repository lacks the content of {shown(path)}. Fetch it, and try again.",
                    "git",
                )
            blobs[path] = output.read(int(size))
            output.readline()
        return blobs

    def _read_attributes(self, paths: Collection[str]) -> dict[str, dict[str, str]]:
        given = b"".join(raw(self._prefix + path) + b"\0" for path in paths)
        output = self._git.run("check-attr", "-z", "--stdin", *_ATTRIBUTES, given=given)
        values = iter(output.decode(errors="replace").split("\0")[2::3])
        return {path: {name: next(values) for name in _ATTRIBUTES} for path in paths}
