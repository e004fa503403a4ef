"""What an image holds, read once in a throwaway container and remembered by digest."""

import asyncio
import contextlib
import secrets
from pathlib import Path

import aiofiles
import aiofiles.os
import docker.errors
import pydantic

from sandtower.core.errors import SandtowerError
from sandtower.core.racing import to_the_end
from sandtower.core.readings import Image
from sandtower.core.text import one_line
from sandtower.core.units import MIB
from sandtower.sandbox.api import CODE_USER
from sandtower.sandbox.backends.docker.container import remove_container
from sandtower.sandbox.backends.docker.engine import Engine, explain
from sandtower.sandbox.backends.docker.streams import EngineStream
from sandtower.sandbox.owner import Owner, claimed

_PATIENCE = 120
_MOST_OUTPUT = MIB
_LIST = """
import platform
print("python:", platform.python_version())
from importlib.metadata import distributions
# Of two packages with one name, the first on the path is the one that is imported.
for found in {d.metadata["Name"]: d for d in reversed(list(distributions()))}.values():
    print("package:", found.metadata["Name"], found.version)
"""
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
            output = await _run(engine, digest, owner)
    except docker.errors.APIError as error:
        if not any(sign in str(error) for sign in ("executable file not found", "no such file")):
            raise _unusable(reference, f"cannot start: {explain(error)}") from error
        output = ""
    except TimeoutError:
        raise _unusable(reference, f"did not run python within {_PATIENCE} seconds") from None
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
    packages = tuple(sorted(set(found.get("package", ())), key=str.lower))
    return Image(reference=reference, digest=digest, python=version, packages=packages)


def _unusable(reference: str, why: str) -> SandtowerError:
    return SandtowerError(
        f"The image {one_line(reference)} {why}. "
        "Use one that has both sh and python, or leave --image out.",
        "image",
    )


async def _run(engine: Engine, digest: str, owner: Owner) -> str:
    api, name = engine.api, f"sandtower-inspect-{secrets.token_hex(4)}"
    host = api.create_host_config(
        auto_remove=True,
        network_mode="none",
        read_only=True,
        cap_drop=["ALL"],
        security_opt=["no-new-privileges"],
        mem_limit=256 * MIB,
        memswap_limit=256 * MIB,
        nano_cpus=10**9,
        pids_limit=32,
        log_config=docker.types.LogConfig(type="none"),
    )
    config = {
        "name": name,
        "entrypoint": ["sh", "-c", _SCRIPT, _LIST],
        "user": f"{CODE_USER}:{CODE_USER}",
        "working_dir": "/",
        "labels": owner.labels("image"),
        "healthcheck": {"Test": ["NONE"]},
        "host_config": host,
    }
    try:
        await to_the_end(engine.call(api.create_container, digest, **config))
        async with asyncio.timeout(_PATIENCE):
            return await _start_and_read(engine, name)
    finally:
        await to_the_end(remove_container(engine, name))


async def _start_and_read(engine: Engine, name: str) -> str:
    output, path = b"", f"/containers/{name}/attach?stream=1&stdout=1&stderr=1"
    with contextlib.closing(await EngineStream.open(engine, "POST", path)) as stream:
        await engine.call(engine.api.start, name)
        while len(output) < _MOST_OUTPUT and (frames := await stream.read_frames()):
            output += b"".join(payload for _, payload in frames)
    return output.decode(errors="replace")
