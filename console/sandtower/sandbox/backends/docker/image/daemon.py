"""Finding, pulling and building images on the engine."""

import asyncio
import contextlib
import json
import os
import re
import tarfile
import tempfile
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Mapping
from pathlib import Path
from typing import IO, Any, Literal

import docker.errors
import requests
from docker.types import CancellableStream

from sandtower.core.errors import BackendUnavailable, SandtowerError
from sandtower.core.racing import to_the_end
from sandtower.core.text import one_line
from sandtower.sandbox.api import Progress
from sandtower.sandbox.backends.docker.engine import Engine, explain
from sandtower.sandbox.backends.docker.image.login import LoginFailed, find_login
from sandtower.sandbox.host_commands import last_error

_STEP = re.compile(r"Step (\d+)/(\d+) : (?:COPY|RUN) ")  # the others take no time
_STEP_RESULT = re.compile(r"---> ([0-9a-f]{12})")
_DPKG_STAGE = re.compile(r"(Unpacking|Setting up) \S+ \(")
_PROGRESS = "progress: "  # how a step says how far it is
_RELEASE_ATTEMPTS = 40

Network = Literal["none", "default", "host"]


class ImageRefused(SandtowerError):
    """The engine's own words for a pull or a build that failed."""

    code = "image"


def explanation(error: Exception) -> str:
    if isinstance(error, docker.errors.APIError):
        return explain(error)
    return one_line(str(error), 400).rstrip(".")


async def find(engine: Engine, reference: str) -> str | None:
    """The digest of an image that is present."""
    try:
        return str((await engine.call(engine.api.inspect_image, reference))["Id"])
    except docker.errors.NotFound:
        return None


async def architecture(engine: Engine) -> str:
    return str((await engine.call(engine.api.version))["Arch"])


async def pull(
    engine: Engine, reference: str, progress: Progress, environ: Mapping[str, str] = {}
) -> None:
    """With the login that the docker command would use, were `environ` added to our variables."""
    progress(f"Pulling {one_line(reference)}")
    try:
        login = await asyncio.to_thread(find_login, reference, {**os.environ, **environ})
    except LoginFailed as failure:
        # A public image needs none.
        try:
            await _pull(engine, reference, progress, {})
        except ImageRefused as refusal:
            raise ImageRefused(f"{refusal} (with no login, since {failure})") from failure
    else:
        await _pull(engine, reference, progress, login)


async def _pull(engine: Engine, reference: str, progress: Progress, login: dict[str, str]) -> None:
    layers: dict[str, bool] = {}
    try:
        stream = await engine.call(
            engine.api.pull, reference, stream=True, decode=True, auth_config=login
        )
        async for message in messages(engine, stream):
            if error := error_in(message):
                raise ImageRefused(one_line(error, 300))
            if message.get("status") in ("Pulling fs layer", "Pull complete"):
                done = layers[message["id"]] = message["status"] == "Pull complete"
                if done:
                    progress(f"Pulled layer {sum(layers.values())} of {len(layers)}")
    except docker.errors.DockerException as error:
        raise ImageRefused(explanation(error)) from error


async def build(
    engine: Engine,
    context: Path,
    tag: str,
    progress: Progress,
    *,
    arguments: Mapping[str, str] = {},
    network: Network = "none",
    replace: bool = False,
) -> None:
    """Build and tag an image. However it ends, no container or untagged image stays behind."""
    options = {"nocache": 1, "forcerm": 1, "buildargs": json.dumps(dict(arguments))}
    if network != "default":
        options["networkmode"] = network
    made: list[str] = []
    try:
        with tempfile.TemporaryFile() as archive:
            await asyncio.to_thread(_pack, context, archive)
            # Not the SDK's call, which cannot be cancelled and sends every registry password.
            response = await engine.call(
                engine.api.send_request,
                "POST",
                "/build",
                data=archive,
                params=options,
                headers={"Content-Type": "application/x-tar"},
                stream=True,
                timeout=None,
            )
        await _follow(engine, response, made, progress)
        # Someone whom our lock does not bind, as on another host, may have finished first.
        earlier = await find(engine, tag)
        if earlier is None or replace:
            repository, _, version = tag.partition(":")
            await engine.call(engine.api.tag, made[-1], repository, version, force=True)
        if earlier is not None:
            made.append(earlier.removeprefix("sha256:")[:12])
    finally:
        with contextlib.suppress(BackendUnavailable):
            await to_the_end(_remove_untagged(engine, made))


async def _follow(
    engine: Engine, response: requests.Response, made: list[str], progress: Progress
) -> None:
    # None gives each chunk as it arrives, which requests' types leave out.
    lines = response.iter_lines(None)  # type: ignore[call-overload]
    stream: Any = CancellableStream(map(json.loads, filter(None, lines)), response)
    output: list[str] = []
    debian: Counter[str] = Counter()
    try:
        async for message in messages(engine, stream):
            if error := error_in(message):
                raise ImageRefused(last_error([*output, error]))
            for line in re.sub(r"\x1b\[\d*m", "", message.get("stream", "")).splitlines():
                output.append(line := line.strip())
                if result := _STEP_RESULT.fullmatch(line):
                    made.append(result[1])
                elif step := _STEP.match(line):
                    progress(f"Build step {step[1]} of {step[2]}")
                elif line.startswith(_PROGRESS):
                    progress(one_line(line.removeprefix(_PROGRESS)))
                elif stage := _DPKG_STAGE.match(line):
                    debian[stage[1]] += 1
                    if debian[stage[1]] % 25 == 0:
                        progress(f"{stage[1]} Debian's packages: {debian[stage[1]]} so far")
                elif line.startswith("Successfully built "):
                    return
        raise ImageRefused("the engine broke off the build")
    finally:
        with contextlib.suppress(docker.errors.DockerException, AttributeError, OSError):
            stream.close()  # which makes the engine stop a build that is still running


def error_in(message: Mapping[str, Any]) -> str | None:
    """Newer engines are free to send `errorDetail` alone."""
    if "errorDetail" not in message and "error" not in message:
        return None
    detail = message.get("errorDetail") or {}
    return str(detail.get("message") or message.get("error") or "the engine gave no reason")


async def messages(engine: Engine, stream: Iterator[Any]) -> AsyncIterator[dict[str, Any]]:
    while message := await engine.call(lambda: next(stream, None)):
        yield message


def _pack(context: Path, archive: IO[bytes]) -> None:
    def normalise(member: tarfile.TarInfo) -> tarfile.TarInfo:
        # Whatever the user's umask, the sandbox's users must be able to read the image.
        member.mode = 0o755 if member.mode & 0o100 else 0o644
        member.uid = member.gid = 0
        return member

    with tarfile.open(fileobj=archive, mode="w") as tar:
        for path in sorted(context.iterdir()):
            tar.add(path, path.name, filter=normalise)
    archive.seek(0)


async def _remove_untagged(engine: Engine, short_ids: list[str]) -> None:
    # A step that was cut off holds its parent until the engine has removed its container.
    for _ in range(_RELEASE_ATTEMPTS):
        dangling = await engine.call(engine.api.images, quiet=True, filters={"dangling": True})
        ours = [d for d in map(str, dangling) if d.removeprefix("sha256:")[:12] in short_ids]
        if not ours:
            return
        for digest in ours:
            with contextlib.suppress(docker.errors.APIError):
                await engine.call(engine.api.remove_image, digest)
        await asyncio.sleep(0.25)
