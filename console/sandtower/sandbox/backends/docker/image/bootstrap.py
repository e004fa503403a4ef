"""A base image made from Debian's packages, for machines that reach no registry."""

import asyncio
import contextlib
import shlex
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import aiofiles.tempfile

from sandtower.sandbox.api import Progress
from sandtower.sandbox.backends.docker.engine import Engine
from sandtower.sandbox.backends.docker.image import daemon
from sandtower.sandbox.host_commands import CommandFailed, run_command
from sandtower.sandbox.images.recipe import FOLDER, base_tag

# The releases whose Python has wheels for every pin. The first serves any other machine.
_SUITES = ("bookworm", "trixie")
_SCRIPT = FOLDER / "bootstrap.sh"
_DOCKERFILE = FOLDER / "base.Dockerfile"


@dataclass(frozen=True)
class DebianSource:
    """Where the packages of a base image come from."""

    suite: str = _SUITES[0]
    mirror: str | None = None  # None leaves the choice to debootstrap


def choose_source(targets: Iterable[str]) -> DebianSource:
    """The Debian mirror among apt's sources, from lines of `ADDRESS RELEASE [LABEL]`."""
    fallback = DebianSource()
    for line in targets:
        mirror, release, label = [*line.split(maxsplit=2), "", ""][:3]
        if not mirror.startswith(("http://", "https://", "file:")):
            continue
        mirror = mirror.rstrip("/")
        # A source has no label until apt has fetched its lists.
        if label == "Debian" or (label in ("", "$(LABEL)") and mirror.endswith("/debian")):
            if release in _SUITES:
                return DebianSource(release, mirror)
            if fallback.mirror is None and "-" not in release:
                fallback = DebianSource(mirror=mirror)
    return fallback


def tag_for(suite: str) -> str:
    return base_tag(suite, *(file.read_text(encoding="utf-8") for file in (_SCRIPT, _DOCKERFILE)))


async def ensure_base(engine: Engine, progress: Progress, rebuild: bool = False) -> str:
    """Returns the base's tag."""
    source = await _apt_source()
    tag = await asyncio.to_thread(tag_for, source.suite)
    if not rebuild and await daemon.find(engine, tag):
        return tag
    progress(f"Fetching Debian {source.suite}'s packages")
    fetched = 0

    def report(line: str) -> None:
        nonlocal fetched
        if line.startswith("I: Validating "):
            fetched += 1
            if fetched % 25 == 0:
                progress(f"Fetched {fetched} packages")

    async with aiofiles.tempfile.TemporaryDirectory(prefix="sandtower-base-") as folder:
        arguments = [folder, source.suite, await daemon.architecture(engine)]
        arguments += [source.mirror] if source.mirror else []
        await run_command(["sh", _SCRIPT, *arguments], report, await apt_proxies())
        context = Path(folder, "context")
        await asyncio.to_thread(shutil.copyfile, _DOCKERFILE, context / "Dockerfile")
        progress("Installing Debian's packages")
        await daemon.build(engine, context, tag, progress, replace=rebuild)
    return tag


async def _apt_source() -> DebianSource:
    command = ["apt-get", "indextargets", "--format", "$(REPO_URI) $(RELEASE) $(LABEL)"]
    with contextlib.suppress(CommandFailed):
        return choose_source(
            await run_command(command) or await run_command([*command, "--no-release-info"])
        )
    return DebianSource()


async def apt_proxies() -> dict[str, str]:
    """The proxies in this machine's settings for apt, as variables."""
    settings = ["http_proxy", "Acquire::http::Proxy", "https_proxy", "Acquire::https::Proxy"]
    with contextlib.suppress(CommandFailed, ValueError):
        lines = await run_command(["apt-config", "shell", *settings])
        pairs = (shlex.split(line)[0].partition("=") for line in lines)
        return {name: value for name, _, value in pairs if value.startswith("http")}
    return {}
