"""What an apply needs to know of the place that it changes: a folder, or a commit."""

import hashlib
import posixpath
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol, Self

from sandtower.core.changes import FileMode

SiteKind = Literal["file", "link", "folder", "other"]


class Clash(Exception):
    """One file cannot be applied. The text says why, as a clause."""


class FileAccess(NamedTuple):
    """Who may do what with a file."""

    permissions: int
    user: int
    group: int


@dataclass(frozen=True)
class FileVersion:
    """One state of a file or a link. Its bytes are read only if they are needed."""

    mode: FileMode
    digest: str
    load: Callable[[], bytes] = field(compare=False)
    size: int = field(compare=False)
    # That of a file of the user's, which the file that replaces it is given too.
    access: FileAccess | None = field(default=None, compare=False)

    @classmethod
    def of(cls, mode: FileMode, data: bytes, access: FileAccess | None = None) -> Self:
        return cls(mode, hashlib.sha256(data).hexdigest(), lambda: data, len(data), access)


@dataclass(frozen=True)
class FileOperation:
    """Puts `new` in the place of `old`. None stands for no file."""

    path: str
    old: FileVersion | None
    new: FileVersion | None


class Site(Protocol):
    """A tree that is only read. Names match exactly, and no link is followed."""

    lacks: str  # the reason to give for an input that is not there
    differs: str  # how to say that one is not as the task got it

    def folds_case(self) -> bool:
        """Whether names that differ only in case or in the form of their accents are one name."""

    def listing(self, folder: str) -> Mapping[str, SiteKind]:
        """It is empty if there is no such folder."""

    def version(self, path: str) -> FileVersion:
        """Of a file or a link that its folder lists."""

    def as_kept(self, path: str, version: FileVersion) -> FileVersion:
        """A task's file in the form that it would have here. Raises Clash."""


def kind_at(site: Site, path: str) -> SiteKind | None:
    folder, name = posixpath.split(path)
    return site.listing(folder).get(name)
