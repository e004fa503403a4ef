"""A connection to one Docker Engine, usable from the event loop."""

import asyncio
import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import ParamSpec, TypeVar

import docker
import docker.errors
import docker.tls
import requests

from sandtower.core.errors import EngineUnavailable
from sandtower.core.readings import EngineInfo
from sandtower.core.spec import EngineAddress

P = ParamSpec("P")
T = TypeVar("T")

_THREADS = 32


class Engine:
    def __init__(self, address: EngineAddress, api: docker.APIClient, info: EngineInfo) -> None:
        self.address = address
        self.api = api
        self.info = info
        # The loop's default pool is small and shared with DNS.
        self._pool = ThreadPoolExecutor(_THREADS, "docker")

    @classmethod
    async def connect(cls, address: EngineAddress) -> "Engine":
        try:
            return await asyncio.to_thread(cls._open, address)
        except (docker.errors.DockerException, OSError) as error:
            raise _unavailable(address) from error

    @classmethod
    def _open(cls, address: EngineAddress) -> "Engine":
        api = docker.APIClient(address.host, version="auto", max_pool_size=_THREADS)
        found = api.info()
        info = EngineInfo(
            id=found["ID"],
            version=found["ServerVersion"],
            cpus=found["NCPU"],
            memory=found["MemTotal"],
            cgroup_version=int(found.get("CgroupVersion") or 1),
            runtimes=tuple(found.get("Runtimes") or ()),
        )
        return cls(address, api, info)

    async def call(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Make a blocking SDK call in a worker thread. The engine's own refusals pass through."""
        work = functools.partial(function, *args, **kwargs)
        try:
            return await asyncio.get_running_loop().run_in_executor(self._pool, work)
        except (requests.ConnectionError, requests.Timeout) as error:
            raise _unavailable(self.address) from error

    async def ping(self) -> None:
        await self.call(self.api.ping)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        self.api.close()


def _unavailable(address: EngineAddress) -> EngineUnavailable:
    return EngineUnavailable(
        f"Docker does not answer at {address.host}. Start it, or point DOCKER_HOST at an engine."
    )
