"""A Docker Engine as a back end."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from secrets import token_hex
from typing import Any

from docker.errors import APIError, NotFound

from sandtower.core.errors import SandtowerError, UsageError
from sandtower.core.findings import Finding
from sandtower.core.racing import to_the_end
from sandtower.core.readings import Image
from sandtower.core.spec import Limits, SandboxSpec
from sandtower.sandbox.api import Progress, Remnant, StartFailed, Target
from sandtower.sandbox.backends.docker import doctor, hardening, leftovers
from sandtower.sandbox.backends.docker.container import DockerContainer, remove_container
from sandtower.sandbox.backends.docker.engine import Engine, explain
from sandtower.sandbox.backends.docker.image import ensure, push
from sandtower.sandbox.backends.docker.remapping import Remapping
from sandtower.sandbox.backends.docker.streams import EngineStream
from sandtower.sandbox.owner import Owner

_ATTACH = "attach?stream=1&stdin=1&stdout=1&stderr=1"


class DockerBackend:
    """Implements `api.Backend`. `cache` is the folder in which it remembers what images hold."""

    def __init__(self, target: Target, engine: Engine, cache: Path) -> None:
        self.target = target
        self.info = engine.info.summary()
        self.engine = engine
        self._cache = cache
        self._finder = leftovers.LeftoverFinder(engine)
        self._remapping = Remapping(engine)

    def validate(self, spec: SandboxSpec) -> None:
        hardening.validate(self.engine.info, spec)

    async def ping(self) -> None:
        await self.engine.ping()

    async def image(
        self, name: str | None, progress: Progress, environ: Mapping[str, str] = {}
    ) -> Image:
        return await ensure.ensure_image(self.engine, name, self._cache, progress, environ)

    async def find_image(self, name: str | None) -> Image | None:
        return await ensure.present_image(self.engine, name, self._cache)

    async def build_image(
        self, packages: Sequence[str], rebuild: bool, progress: Progress
    ) -> Image:
        return await ensure.build_image(self.engine, self._cache, progress, packages, rebuild)

    async def push_image(
        self, image: Image, reference: str, progress: Progress, environ: Mapping[str, str]
    ) -> str:
        return await push.push_image(self.engine, image, reference, progress, environ)

    async def image_variables(self, image: Image) -> Collection[str]:
        return hardening.variables_of(await self._image_config(image))

    async def start(
        self, spec: SandboxSpec, image: Image, task: str, owner: Owner, limits: Limits
    ) -> DockerContainer:
        inherited = await self._image_config(image)
        code = await self._remapping.ids_of_code(image, owner)
        config = hardening.container_config(
            self.engine, spec, image.reference, inherited, owner.labels(task), limits, code
        )
        try:
            return await self._launch(config, spec, image, task)
        except StartFailed as error:
            # Before Linux 6.9, a user namespace may be refused it. The receipt tells of the lack.
            if "shmall" not in str(error):
                raise
        del config["HostConfig"]["Sysctls"][hardening.SHMALL]
        return await self._launch(config, spec, image, task)

    async def leftovers(self, id: str | None = None) -> Sequence[Remnant]:
        return await (self._finder.find_all() if id is None else self._finder.find(id))

    async def reap(self, remnant: Remnant) -> None:
        await leftovers.remove(self.engine, remnant)

    async def doctor(self) -> list[Finding]:
        return await doctor.examine_engine(self.engine)

    async def aclose(self) -> None:
        self.engine.close()

    async def _launch(
        self, config: dict[str, Any], spec: SandboxSpec, image: Image, task: str
    ) -> DockerContainer:
        engine = self.engine
        name = f"sandtower-{re.sub('[^A-Za-z0-9_.-]', '-', task)[:40]}-{token_hex(3)}"
        lifeline = None
        try:
            # A request in flight cannot be called back, and would outlive the clean-up.
            await to_the_end(engine.call(engine.api.create_container_from_config, config, name))
            lifeline = await EngineStream.open(engine, "POST", f"/containers/{name}/{_ATTACH}")
            await to_the_end(engine.call(engine.api.start, name))
        except BaseException as error:
            if lifeline:
                lifeline.close()
            await to_the_end(remove_container(engine, name))
            if isinstance(error, APIError):
                raise _refusal(explain(error), spec) from error
            raise
        return DockerContainer(engine, name, image, lifeline)

    async def _image_config(self, image: Image) -> Mapping[str, Any]:
        try:
            found = await self.engine.call(self.engine.api.inspect_image, image.reference)
        except NotFound as error:
            raise SandtowerError(
                f"The image {image.reference} is no longer on the engine. Pull or build it again.",
                "image",
            ) from error
        except APIError as error:
            raise SandtowerError(f"Docker refused the image: {explain(error)}.", "image") from error
        return found.get("Config") or {}


def _refusal(words: str, spec: SandboxSpec) -> Exception:
    if missing := re.search("bind source path does not exist: (?:/host_mnt)?(/.*)", words):
        return UsageError(
            f"Cannot mount {missing[1]}: the engine's host has no such path. "
            "Check --mount, or copy the data in with --input."
        )
    if spec.gpus and re.search("device driver|nvidia|gpu", words, re.IGNORECASE):
        return SandtowerError(
            f"The engine cannot give the sandbox a GPU: {words}. "
            "Install the NVIDIA Container Toolkit there, or leave out --gpus.",
            "sandbox",
        )
    return StartFailed(words)
