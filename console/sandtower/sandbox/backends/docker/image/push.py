"""Sending an image from the engine to a registry."""

import asyncio
import contextlib
import os
import re
import time
from collections.abc import AsyncIterator, Mapping
from typing import Any

import docker.errors
from docker import auth

from sandtower.core.errors import BackendUnavailable, SandtowerError
from sandtower.core.racing import to_the_end
from sandtower.core.readings import Image
from sandtower.core.text import one_line
from sandtower.core.units import format_size
from sandtower.sandbox.api import Progress
from sandtower.sandbox.backends.docker.engine import Engine
from sandtower.sandbox.backends.docker.image import daemon
from sandtower.sandbox.backends.docker.image.daemon import ImageRefused
from sandtower.sandbox.backends.docker.image.ensure import exclusive
from sandtower.sandbox.backends.docker.image.login import LoginFailed, find_login
from sandtower.sandbox.images.facts import split_destination

_DIGEST = re.compile(r"digest: (sha256:[0-9a-f]{64})")
_REFUSED = re.compile(r"unauthorized|denied|auth credentials|authenticat|authoriz|\b40[13] ", re.I)
_UNTRUSTED = re.compile(r"x509|certificate|HTTP response to HTTPS", re.I)
_UNREACHABLE = re.compile(r"dial tcp|no such host|timeout|connection re|\bEOF\b", re.I)
_SENT = ("Pushed", "Layer already exists", "Mounted from")
_BETWEEN_LINES = 10.0  # seconds


async def push_image(
    engine: Engine, image: Image, reference: str, progress: Progress, environ: Mapping[str, str]
) -> str:
    """With the login that a pull would use. A name with no tag gets the image's own."""
    repository, tag = split_destination(reference)
    tag = tag or image.reference.rpartition(":")[2]
    name = f"{repository}:{tag}"
    no_login = ""
    try:
        login = await asyncio.to_thread(find_login, name, {**os.environ, **environ})
    except LoginFailed as failure:  # an open registry needs none
        login, no_login = {}, f" (with no login, since {failure})"
    progress(f"Pushing {name}")
    try:
        async with exclusive(engine, name, progress), _named(engine, image, repository, tag):
            return f"{name}@{await _push(engine, repository, tag, login, progress)}"
    except (ImageRefused, docker.errors.DockerException) as error:
        words = daemon.explanation(error)
        raise SandtowerError(
            f"Cannot push {name}: {words}{no_login}. {_advice(words, repository)}.", "image"
        ) from error


@contextlib.asynccontextmanager
async def _named(engine: Engine, image: Image, repository: str, tag: str) -> AsyncIterator[None]:
    """The engine pushes only by a local name. Afterwards that name means what it did before."""
    name = f"{repository}:{tag}"
    earlier = await daemon.find(engine, name)
    try:
        await to_the_end(engine.call(engine.api.tag, image.digest, repository, tag, force=True))
        yield
    finally:
        with contextlib.suppress(docker.errors.APIError, BackendUnavailable):
            if earlier:
                await to_the_end(engine.call(engine.api.tag, earlier, repository, tag, force=True))
            else:
                await to_the_end(engine.call(engine.api.remove_image, name, noprune=True))


async def _push(
    engine: Engine, repository: str, tag: str, login: dict[str, str], progress: Progress
) -> str:
    stream = await engine.call(
        engine.api.push, repository, tag, stream=True, decode=True, auth_config=login
    )
    digest, teller = None, _Teller(progress)
    async for message in daemon.messages(engine, stream):
        if error := daemon.error_in(message):
            raise ImageRefused(one_line(error, 300))
        if found := _DIGEST.search(str(message.get("status"))):
            digest = found[1]
        elif "id" in message:
            teller.note(message)
    if digest is None:
        raise ImageRefused("the engine broke off the push")
    return digest


class _Teller:
    """Tells of each layer that is done, and now and then of those that take long."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._done: dict[str, bool] = {}
        self._sent: dict[str, int] = {}
        self._told_at = time.monotonic()

    def note(self, message: Mapping[str, Any]) -> None:
        layer, status = message["id"], str(message.get("status"))
        if self._done.get(layer):
            return
        self._done[layer] = status.startswith(_SENT)
        if sent := (message.get("progressDetail") or {}).get("current"):
            self._sent[layer] = sent
        if self._done[layer]:
            line = f"Pushed layer {sum(self._done.values())} of {len(self._done)}"
        elif time.monotonic() - self._told_at < _BETWEEN_LINES:
            return
        elif status.startswith("Retrying"):
            line = "The registry did not take a layer. The engine tries it again."
        else:
            line = f"Pushed {format_size(sum(self._sent.values()))} so far"
        self._told_at = time.monotonic()
        self._progress(line)


def _advice(words: str, repository: str) -> str:
    registry, _ = auth.split_repo_name(repository)
    if _UNTRUSTED.search(words):
        return f"Make the engine trust the certificate of {registry}, or list it as insecure there"
    if _UNREACHABLE.search(words):
        return f"Check the name {registry}, and that the engine's host can reach it"
    if _REFUSED.search(words):
        return f"Run `docker login {registry}`, as a user who may push there"
    return "Check the name, and that the registry takes pushes"
