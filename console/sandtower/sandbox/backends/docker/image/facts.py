"""What an image holds, read once in a throwaway container and remembered by digest."""

import contextlib
import re
from pathlib import Path

import aiofiles
import aiofiles.os
import docker.errors
import pydantic

from sandtower.core.errors import SandtowerError
from sandtower.core.readings import Image
from sandtower.core.text import one_line
from sandtower.sandbox.backends.docker.engine import Engine, explain
from sandtower.sandbox.backends.docker.throwaway import PATIENCE, output_of
from sandtower.sandbox.owner import claimed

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
# The engine uses the same words when it misses a program of its own, such as apparmor_parser.
_NO_SH = re.compile(r"\bsh\b.*(not found|no such file)")
_SCRIPT = 'echo "sh: found"; exec python -c "$0"'


async def remembered(cache: Path, reference: str, digest: str) -> Image | None:
    try:
        async with aiofiles.open(_file(cache, digest), "rb") as file:
            image = Image.model_validate_json(await file.read())
    except (OSError, pydantic.ValidationError):
        return None
    return image.model_copy(update={"reference": reference})


async def describe(engine: Engine, reference: str, digest: str, cache: Path) -> Image:
    if image := await remembered(cache, reference, digest):
        return image
    try:
        # Beside the cache is the home's own folder of owners, which the reaper sweeps.
        async with claimed(cache.parent / "owners") as owner:
            output = await output_of(engine, digest, ["sh", "-c", _SCRIPT, _LIST], owner)
    except docker.errors.APIError as error:
        if not _NO_SH.search(explain(error)):
            raise _unusable(reference, f"cannot start: {explain(error)}") from error
        output = ""
    except TimeoutError:
        raise _unusable(reference, f"did not run python within {PATIENCE} seconds") from None
    image = _parse(reference, digest, output)
    await _remember(cache, image)
    return image


async def _remember(cache: Path, image: Image) -> None:
    with contextlib.suppress(OSError):  # without the cache, the next task only starts later
        await aiofiles.os.makedirs(cache, exist_ok=True)
        async with aiofiles.open(_file(cache, image.digest), "w", encoding="utf-8") as file:
            await file.write(image.model_dump_json())


def _file(cache: Path, digest: str) -> Path:
    return cache / f"image-{digest.rpartition(':')[2]}.json"


def _parse(reference: str, digest: str, output: str) -> Image:
    found: dict[str, list[str]] = {}
    for line in output.splitlines():
        key, _, value = line.partition(": ")
        found.setdefault(key, []).append(one_line(value, 100))
    if "sh" not in found:
        foreign = "exec format error" in output
        raise _unusable(reference, "is for another processor" if foreign else "has no sh")
    if "python" not in found:
        raise _unusable(reference, "has no python")
    version = found["python"][0]
    if not version.startswith("3."):
        raise _unusable(reference, "has no Python 3 under the name python")
    dependencies = found.get("dependency", [])
    return Image(
        reference=reference,
        digest=digest,
        python=version,
        packages=tuple(sorted({*found.get("package", ()), *dependencies}, key=str.lower)),
        dependencies=tuple(dependencies),
    )


def _unusable(reference: str, why: str) -> SandtowerError:
    return SandtowerError(
        f"The image {one_line(reference)} {why}. "
        "Use one that has both sh and python, or leave --image out.",
        "image",
    )
