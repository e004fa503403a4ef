"""An image's name, and what the image holds, whichever back end runs it."""

import re

from sandtower.core.errors import SandtowerError, UsageError
from sandtower.core.readings import Image
from sandtower.core.text import one_line

_LIST = r"""
import platform, re
print("python:", platform.python_version())
from importlib.metadata import distributions
# Of two packages with one name, the first on the path is the one that is imported.
found = {d.metadata["Name"]: d for d in reversed(list(distributions()))}
def plain(requirement):
    return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]*", str(requirement))[0]).lower()
needed = {plain(r) for d in found.values() for r in d.requires or () if "extra ==" not in r}
for name, d in found.items():
    print("dependency:" if plain(name) in needed else "package:", name, d.version)
"""
# Run in an image, this prints what `parse_listing` reads.
LISTING_COMMAND = ("sh", "-c", 'echo "sh: found"; exec python -c "$0"', _LIST)
# The name becomes part of a URL, so it is checked before a back end sees it.
_REFERENCE = re.compile(r"(?!.*(?:\.\.|//))[A-Za-z0-9\[][A-Za-z0-9._:/@\[\]-]{0,510}")
_HOST = r"(?:[A-Za-z0-9](?:[A-Za-z0-9.-]*[A-Za-z0-9])?|\[[0-9A-Fa-f:]+\])(?::[0-9]{1,5})?"
_PART = r"[a-z0-9]+(?:(?:\.|__?|-+)[a-z0-9]+)*"
_DESTINATION = re.compile(
    rf"(?=.{{,384}}$)(?P<repository>{_HOST}(?:/{_PART})+)(?::(?P<tag>\w[\w.-]{{,127}}))?", re.ASCII
)


def check_reference(name: str) -> str:
    if not _REFERENCE.fullmatch(name):
        raise UsageError(f"{name!r} is not an image's name. Write it like python:3.12.", "image")
    return name


def parse_listing(reference: str, digest: str, output: str) -> Image:
    found: dict[str, list[str]] = {}
    for line in output.splitlines():
        key, _, value = line.partition(": ")
        found.setdefault(key, []).append(one_line(value, 100))
    if "sh" not in found:
        foreign = "exec format error" in output
        raise unusable(reference, "is for another processor" if foreign else "has no sh")
    if "python" not in found:
        raise unusable(reference, "has no python")
    version = found["python"][0]
    if not version.startswith("3."):
        raise unusable(reference, "has no Python 3 under the name python")
    dependencies = found.get("dependency", [])
    return Image(
        reference=reference,
        digest=digest,
        python=version,
        packages=tuple(sorted({*found.get("package", ()), *dependencies}, key=str.lower)),
        dependencies=tuple(dependencies),
    )


def unusable(reference: str, why: str) -> SandtowerError:
    return SandtowerError(
        f"The image {one_line(reference)} {why}. "
        "Use one that has both sh and python, or leave --image out.",
        "image",
    )


def split_destination(name: str) -> tuple[str, str | None]:
    """The repository and any tag of a name to push to. Registries are stricter than engines."""
    if found := _DESTINATION.fullmatch(name):
        return found["repository"], found["tag"]
    raise UsageError(
        f"Cannot push to {one_line(name)!r}. Write a registry and a path in lower case, with or "
        "without a tag and with no digest, like registry.example.com/team/sandbox.",
        "image",
    )
