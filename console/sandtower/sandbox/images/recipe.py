"""The files that Sandtower's own image is built from, and the tag that they give it."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sandtower.core.errors import UsageError

_PACKAGE = Path(__file__).resolve().parents[2]
# The wheel carries the folder inside the package. A checkout has it at the top.
FOLDER = _PACKAGE / "images" if (_PACKAGE / "images").is_dir() else _PACKAGE.parents[1] / "images"
_FILES = {
    name: (FOLDER / name).read_text(encoding="utf-8")
    for name in ("Dockerfile", "install.py", "sandtower_fonts.py")
}
_DOCKERFILE = _FILES["Dockerfile"]
_REQUIREMENTS = (FOLDER / "requirements.txt").read_text(encoding="utf-8")

_NAME = r"[A-Za-z0-9](?:[A-Za-z0-9._-]*[A-Za-z0-9])?"
_BOUND = r"(?:[=!<>~]=|[<>])[A-Za-z0-9.*+!_-]+"
_REQUIREMENT = re.compile(rf"{_NAME}(?:\[{_NAME}(?:,{_NAME})*\])?(?:{_BOUND}(?:,{_BOUND})*)?")


@dataclass(frozen=True)
class Recipe:
    """The files from which an image is built. Its tag holds their hash."""

    requirements: str
    base: str | None = None  # None is the Dockerfile's own

    @property
    def files(self) -> dict[str, str]:
        return {**_FILES, "requirements.txt": self.requirements}

    @property
    def tag(self) -> str:
        return f"sandtower-sandbox:{_hash(*self.files.values(), self.base or '')}"


def own_recipe() -> Recipe:
    return Recipe(_REQUIREMENTS)


def recipe_adding(packages: Sequence[str]) -> Recipe:
    """Sandtower's image with more packages on top. Their order does not change the tag."""
    lines = sorted({_requirement(package) for package in packages})
    return Recipe("".join(f"{line}\n" for line in lines), base=own_recipe().tag)


def registry_base() -> str:
    return _DOCKERFILE.partition("ARG BASE=")[2].split()[0]


def programs_stage() -> str:
    """The Dockerfile's first stage, which installs the programs that its base lacks."""
    return _DOCKERFILE.partition("\nFROM programs\n")[0]


def base_tag(origin: str, *made_from: str) -> str:
    """A base's tag holds a hash too, so that one from another release is never taken for it."""
    return f"sandtower-base:{origin}-{_hash(*made_from)}"


def _hash(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:12]


def _requirement(text: str) -> str:
    line = re.sub(r" *([=!<>~,\[\]]) *", r"\1", text.strip())
    if not _REQUIREMENT.fullmatch(line):
        raise UsageError(f"{text!r} is not a package. Write it like lxml or 'lxml==6.0.0'.")
    return line.lower()
