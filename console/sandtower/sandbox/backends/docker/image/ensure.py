"""Getting an image ready for sandboxes: Sandtower's own is built, any other is pulled."""

import asyncio
import contextlib
import hashlib
import shutil
import sys
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from pathlib import Path

import aiofiles
import aiofiles.tempfile
import docker.errors
from filelock import AsyncFileLock, Timeout

from sandtower.core.errors import SandtowerError
from sandtower.core.readings import Image
from sandtower.core.text import one_line
from sandtower.sandbox.api import Progress
from sandtower.sandbox.backends.docker.engine import Engine
from sandtower.sandbox.backends.docker.image import bootstrap, daemon
from sandtower.sandbox.backends.docker.image.daemon import ImageRefused, explanation, find, pull
from sandtower.sandbox.backends.docker.image.facts import describe, remembered
from sandtower.sandbox.backends.docker.image.programs import with_programs
from sandtower.sandbox.backends.docker.image.wheels import fetch_wheels
from sandtower.sandbox.host_commands import CommandFailed
from sandtower.sandbox.images.facts import check_reference
from sandtower.sandbox.images.recipe import (
    Recipe,
    own_recipe,
    recipe_adding,
    registry_base,
)
from sandtower.sandbox.private import private_folder


async def ensure_image(
    engine: Engine,
    name: str | None,
    cache: Path,
    progress: Progress,
    environ: Mapping[str, str] = {},
) -> Image:
    """The named image, or Sandtower's own. Once it is known, this costs one call to the engine."""
    if name is None:
        return await _ensure_built(engine, own_recipe(), cache, progress)
    with _explained(
        f"Cannot get the image {check_reference(name)}", "Check its name, or `docker login`"
    ):
        if image := await _known(engine, name, cache):
            return image
        async with exclusive(engine, name, progress):
            if not await find(engine, name):
                await pull(engine, name, progress, environ)
            return await _describe(engine, name, cache)


async def build_image(
    engine: Engine,
    cache: Path,
    progress: Progress,
    packages: Sequence[str] = (),
    rebuild: bool = False,
) -> Image:
    """Sandtower's own image or, with `packages`, one on top of it for use with --image."""
    if not packages:
        return await _ensure_built(engine, own_recipe(), cache, progress, rebuild)
    recipe = recipe_adding(packages)
    await ensure_image(engine, None, cache, progress)
    return await _ensure_built(engine, recipe, cache, progress, rebuild)


async def present_image(engine: Engine, name: str | None, cache: Path) -> Image | None:
    """As `ensure_image`, but nothing is built or pulled."""
    reference = own_recipe().tag if name is None else check_reference(name)
    with _explained(f"Cannot read the image {reference}", "Check its name"):
        return await _describe(engine, reference, cache) if await find(engine, reference) else None


async def _ensure_built(
    engine: Engine, recipe: Recipe, cache: Path, progress: Progress, rebuild: bool = False
) -> Image:
    tag = recipe.tag
    fix = "Check the packages' names" if recipe.base else "Mend that, or name another with --image"
    with _explained("Cannot build the sandbox image", fix):
        if not rebuild and (image := await _known(engine, tag, cache)):
            return image
        async with exclusive(engine, tag, progress):
            if rebuild or not await find(engine, tag):
                progress(f"Building the sandbox image {tag}. This happens once.")
                await _build(engine, recipe, cache, progress, rebuild)
                progress(f"Built {tag}")
            return await _describe(engine, tag, cache)


async def _build(
    engine: Engine, recipe: Recipe, cache: Path, progress: Progress, rebuild: bool
) -> None:
    base = await _describe(engine, recipe.base or await _base(engine, progress, rebuild), cache)
    async with aiofiles.tempfile.TemporaryDirectory(prefix="sandtower-image-") as folder:
        context = Path(folder)
        for name, text in recipe.files.items():
            async with aiofiles.open(context / name, "w", encoding="utf-8") as file:
                await file.write(text)

        async def build(network: daemon.Network) -> None:
            progress("Installing the Python packages")
            await daemon.build(
                engine,
                context,
                recipe.tag,
                progress,
                arguments={"BASE": base.reference},
                network=network,
                replace=rebuild,
            )

        try:
            architecture = await daemon.architecture(engine)
            await fetch_wheels(context, base.python, architecture, progress)
            await build(network="none")
        except (CommandFailed, ImageRefused) as first:
            # The engine may reach an index that we do not, and can build a package with no wheel.
            progress(f"{first}. Letting the build fetch the packages itself.")
            await asyncio.to_thread(shutil.rmtree, context / "wheels", ignore_errors=True)
            try:
                await build(network="default")
            except ImageRefused:
                raise first from None


async def _base(engine: Engine, progress: Progress, rebuild: bool) -> str:
    """An image with Python and the programs: the registry's, or else one of Debian's packages."""
    base = registry_base()
    try:
        await _pull_base(engine, base, progress, rebuild)
    except ImageRefused as refusal:
        if sys.platform != "linux":
            raise
        progress(f"No registry gave {base}, so a base made from Debian's packages takes its place.")
        fault = f"Cannot pull {base}: {refusal}"
        return await _debian_base(engine, progress, rebuild, fault)
    try:
        return await with_programs(engine, base, progress, rebuild)
    except ImageRefused as refusal:
        fault = f"Cannot add git, make, patch and a font to {base}: {refusal}"
        if sys.platform != "linux":
            raise ImageRefused(fault) from refusal
        # This machine may reach a mirror that the engine's containers do not.
        progress(f"{fault}. A base made from Debian's packages takes its place.")
        return await _debian_base(engine, progress, rebuild, fault)


async def _pull_base(engine: Engine, base: str, progress: Progress, rebuild: bool) -> None:
    if not await find(engine, base):
        await pull(engine, base, progress)
    elif rebuild:
        with contextlib.suppress(ImageRefused):  # the one that is present will do
            await pull(engine, base, progress)


async def _debian_base(engine: Engine, progress: Progress, rebuild: bool, fault: str) -> str:
    """`fault` says why the registry's base would not do."""
    try:
        return await bootstrap.ensure_base(engine, progress, rebuild)
    except (CommandFailed, ImageRefused) as error:
        raise SandtowerError(
            f"{fault}.\nNor make a base from Debian's packages: {error}. Mend either, or bring "
            f"{own_recipe().tag} from another machine with `docker load`.",
            "image",
        ) from error


async def _known(engine: Engine, reference: str, cache: Path) -> Image | None:
    digest = await find(engine, reference)
    return await remembered(cache, reference, digest) if digest else None


async def _describe(engine: Engine, reference: str, cache: Path) -> Image:
    if not (digest := await find(engine, reference)):
        raise ImageRefused(f"{reference} was removed meanwhile")
    return await describe(engine, reference, digest, cache)


@contextlib.contextmanager
def _explained(what: str, fix: str) -> Iterator[None]:
    try:
        yield
    except (ImageRefused, CommandFailed, docker.errors.DockerException, OSError) as error:
        raise SandtowerError(f"{what}: {explanation(error)}. {fix}.", "image") from error


@contextlib.asynccontextmanager
async def exclusive(engine: Engine, reference: str, progress: Progress) -> AsyncIterator[None]:
    """One at a time for each image, across all of this user's homes and processes."""
    key = hashlib.sha256(f"{engine.info.id} {reference}".encode()).hexdigest()[:16]
    folder = await asyncio.to_thread(private_folder)
    lock = AsyncFileLock(folder / f"image-{key}.lock")
    try:
        await lock.acquire(timeout=2)
    except Timeout:
        progress(f"Waiting for {one_line(reference)}, which is being prepared elsewhere")
        await lock.acquire()
    try:
        yield
    finally:
        await lock.release()
