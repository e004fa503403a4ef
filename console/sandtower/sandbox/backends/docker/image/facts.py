"""What an image holds, read once in a throwaway container and remembered by digest."""

import contextlib
import re
from pathlib import Path

import aiofiles
import aiofiles.os
import docker.errors
import pydantic

from sandtower.core.readings import Image
from sandtower.sandbox.backends.docker.engine import Engine, explain
from sandtower.sandbox.backends.docker.throwaway import PATIENCE, output_of
from sandtower.sandbox.images.facts import LISTING_COMMAND, parse_listing, unusable
from sandtower.sandbox.owner import claimed

# The engine uses the same words when it misses a program of its own, such as apparmor_parser.
_NO_SH = re.compile(r"\bsh\b.*(not found|no such file)")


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
            output = await output_of(engine, digest, list(LISTING_COMMAND), owner)
    except docker.errors.APIError as error:
        if not _NO_SH.search(explain(error)):
            raise unusable(reference, f"cannot start: {explain(error)}") from error
        output = ""
    except TimeoutError:
        raise unusable(reference, f"did not run python within {PATIENCE} seconds") from None
    image = parse_listing(reference, digest, output)
    await _remember(cache, image)
    return image


async def _remember(cache: Path, image: Image) -> None:
    with contextlib.suppress(OSError):  # without the cache, the next task only starts later
        await aiofiles.os.makedirs(cache, exist_ok=True)
        async with aiofiles.open(_file(cache, image.digest), "w", encoding="utf-8") as file:
            await file.write(image.model_dump_json())


def _file(cache: Path, digest: str) -> Path:
    return cache / f"image-{digest.rpartition(':')[2]}.json"
