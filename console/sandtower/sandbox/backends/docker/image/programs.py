"""Adding git, make, patch and a font to a registry's base, which takes apt and so a network."""

import ipaddress
import os
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

import aiofiles
import aiofiles.tempfile

from sandtower.sandbox.api import Progress
from sandtower.sandbox.backends.docker.engine import Engine
from sandtower.sandbox.backends.docker.image import daemon
from sandtower.sandbox.backends.docker.image.bootstrap import apt_proxies
from sandtower.sandbox.images.recipe import base_tag, programs_stage


async def with_programs(
    engine: Engine, base: str, progress: Progress, rebuild: bool = False
) -> str:
    """The tag of an image that is `base` with the programs. It is kept for later builds."""
    stage = programs_stage()
    tag = base_tag("registry", stage, await daemon.find(engine, base) or base)
    if not rebuild and await daemon.find(engine, tag):
        return tag
    progress("Installing git, make, patch and a font")
    # The engine keeps build arguments of these names out of the image and its history.
    proxies = proxies_in(os.environ) | await apt_proxies()
    async with aiofiles.tempfile.TemporaryDirectory(prefix="sandtower-programs-") as folder:
        async with aiofiles.open(Path(folder, "Dockerfile"), "w", encoding="utf-8") as file:
            await file.write(stage)
        await daemon.build(
            engine,
            Path(folder),
            tag,
            progress,
            arguments={"BASE": base, **proxies},
            network=network_for(proxies),
            replace=rebuild,
        )
    return tag


def proxies_in(environ: Mapping[str, str]) -> dict[str, str]:
    """The user's proxy variables, in lower case, which is the only one that apt reads."""
    names = ("http_proxy", "https_proxy", "no_proxy")
    return {
        name: value for name in names if (value := environ.get(name) or environ.get(name.upper()))
    }


def network_for(proxies: Mapping[str, str]) -> daemon.Network:
    """A proxy on loopback can be reached only from the host's own network."""
    return "host" if _is_on_loopback(proxies.get("http_proxy", "")) else "default"


def _is_on_loopback(url: str) -> bool:
    try:
        host = urlsplit(url).hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
