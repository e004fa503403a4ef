"""The supervisor's one back end: choosing it, reaching it, and sharing its images."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from sandtower.core.errors import BackendUnavailable, SandtowerError
from sandtower.core.racing import Background
from sandtower.core.readings import Holdup, Image
from sandtower.core.state import Task
from sandtower.protocol.wire import Hello
from sandtower.sandbox.api import IMAGE_TASK, Backend, Queueing, Target
from sandtower.sandbox.plugins import plugin

_LONG_FETCH = 30.0  # seconds
_ImageKey = tuple[str | None, str]  # its name, and the target as JSON


@dataclass
class _Fetch:
    work: asyncio.Task[Image]
    began: float
    tasks: list[str] = field(default_factory=list)  # that wait for it


class BackendLink:
    """The first back end that a client names and that answers is the supervisor's for good."""

    def __init__(self, cache: Path, background: Background) -> None:
        self.backend: Backend | None = None
        self.name = ""
        self.error: str | None = None
        self.activity = ""  # the latest line of an image's build or pull
        self.offered = asyncio.Event()
        self._target: Target | None = None
        self._cache = cache
        self._background = background
        self._connecting = asyncio.Lock()
        self._images: dict[_ImageKey, _Fetch] = {}
        self._queueing: Queueing | None = None

    def offer(self, hello: Hello) -> None:
        if self.backend is None and hello.backend:
            self.name, self._target = hello.backend, hello.target
            self.error = hello.target_error or self.error
            self.offered.set()
        elif self._target is None:
            self.error = hello.target_error or self.error

    async def backend_for(self, hello: Hello) -> Backend:
        """The back end, provided that it is the one which this client means, and answers."""
        if (meant := hello.target) is None:
            raise BackendUnavailable(hello.target_error or "No back end was named.")
        backend = await self._connect(meant)
        used = backend.target
        if (used.backend, used.identity) != (meant.backend, meant.identity):
            raise SandtowerError(
                f"This home's supervisor uses {used.backend.capitalize()} at {used.address}, not "
                f"{meant.address}. Run `sandtower shutdown` first, or set another SANDTOWER_HOME.",
                "engine",
            )
        backend.target = meant  # so that changed settings hold for later sandboxes
        return await self.reach()

    async def reach(self) -> Backend:
        """The back end, after checking that it answers now."""
        if self._target is None:
            raise BackendUnavailable(self.error or "No back end was named.")
        try:
            backend = await self._connect(self._target)
            await backend.ping()
        except SandtowerError as error:
            self.error = str(error)
            raise
        self.error = None
        return backend

    async def wait_until_it_answers(self) -> None:
        while True:
            try:
                await self.reach()
            except SandtowerError:
                await asyncio.sleep(1)
            else:
                return

    @property
    def queues(self) -> bool:
        """Whether the back end may keep a sandbox waiting for long."""
        return self._queueing is not None

    def holdups(self) -> dict[str, Holdup]:
        """By task. A task that waits for an image has the holdup of that image."""
        found = dict(self._queueing.holdups()) if self._queueing else {}
        if of_image := found.pop(IMAGE_TASK, None):
            # It does not say which image, but a fetch that began after it is hardly the one.
            latest = max(of_image.since, time.time() - _LONG_FETCH)
            for fetch in self._images.values():
                if len(self._images) == 1 or fetch.began <= latest:
                    found.update(dict.fromkeys(fetch.tasks, of_image))
        return found

    async def image(self, backend: Backend, task: Task, environ: Mapping[str, str] = {}) -> Image:
        """Tasks that want the same image at the same time share one build or pull."""
        name = task.spec.sandbox.image
        key = (name, backend.target.model_dump_json())  # other settings may mean another image
        if (fetch := self._images.get(key)) is None:
            work = self._background.start(self._fetch(backend, key, environ))
            fetch = self._images[key] = _Fetch(work, time.time())
        fetch.tasks.append(task.id)
        try:
            return await asyncio.shield(fetch.work)
        finally:
            fetch.tasks.remove(task.id)
            if self.queues and not fetch.tasks and self._images.get(key) is fetch:
                self._images.pop(key).work.cancel()  # or it might wait for ever, for nobody

    async def aclose(self) -> None:
        if self.backend:
            await self.backend.aclose()

    async def _fetch(self, backend: Backend, key: _ImageKey, environ: Mapping[str, str]) -> Image:
        try:
            return await backend.image(key[0], self._report, environ)
        finally:
            if key in self._images and self._images[key].work is asyncio.current_task():
                del self._images[key]
            self.activity = ""

    def _report(self, line: str) -> None:
        self.activity = line

    async def _connect(self, target: Target) -> Backend:
        async with self._connecting:
            if self.backend is None:
                found = await asyncio.to_thread(plugin, target.backend)
                self.backend = await found.connect(target, self._cache)
                self.name, self._target = target.backend, target
                self._queueing = self.backend if isinstance(self.backend, Queueing) else None
            return self.backend
