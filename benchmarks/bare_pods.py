"""The baseline on a cluster: Sandtower's own pods, driven through the API and by nothing else."""

import asyncio
import contextlib
import json
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable
from pathlib import Path

import aiohttp
from kubernetes_asyncio import client, config, stream
from kubernetes_asyncio.stream.ws_client import ERROR_CHANNEL

from sandtower.sandbox.backends.kubernetes import manifest, status


class BarePods:
    """Records stay plain JSON, since making the client's models of them would slow it down."""

    def __init__(self, api: client.CoreV1Api, execs: client.CoreV1Api, namespace: str) -> None:
        self._api = api
        self._execs = execs
        self._namespace = namespace
        self._running: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)
        self._gone: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)

    async def run(self, plan: manifest.PodPlan, code: str, count: int) -> None:
        """Make so many pods at once, run the code in each, and delete them."""
        watch = await self._api.list_namespaced_pod(
            self._namespace,
            watch=True,
            resource_version="0",
            _preload_content=False,
            _request_timeout=3600,
        )
        with contextlib.closing(watch):
            async with asyncio.TaskGroup() as group:
                following = group.create_task(self._follow(watch.content))
                await asyncio.wait([group.create_task(self._one(plan, code)) for _ in range(count)])
                following.cancel()

    async def _follow(self, lines: AsyncIterator[bytes]) -> None:
        async for line in lines:
            event = json.loads(line)
            if event["type"] == "ERROR":
                raise RuntimeError(f"The watch on the bare pods failed: {event['object']}")
            name = event["object"]["metadata"]["name"]
            if event["type"] == "DELETED":
                self._gone[name].set()
            elif status.is_running(event["object"]):
                self._running[name].set()
            elif event["object"]["status"]["phase"] == "Failed":
                raise RuntimeError(f"The bare pod {name} failed: {event['object']['status']}")
        raise RuntimeError("The watch on the bare pods has ended.")

    async def _one(self, plan: manifest.PodPlan, code: str) -> None:
        body = manifest.pod_manifest(plan, {}, ())
        del body["metadata"]["ownerReferences"]
        name, namespace = body["metadata"]["name"], self._namespace
        await _succeed(self._api.create_namespaced_pod(namespace, body, _preload_content=False))
        await self._running[name].wait()
        await self._execute(name, code)
        await _succeed(
            self._api.delete_namespaced_pod(
                name, namespace, grace_period_seconds=0, _preload_content=False
            )
        )
        await self._gone[name].wait()

    async def _execute(self, name: str, code: str) -> None:
        connecting = await self._execs.connect_get_namespaced_pod_exec(
            name,
            self._namespace,
            container=manifest.CODE_CONTAINER,
            command=["python", "-c", code],
            stdout=True,
            stderr=True,
            _preload_content=False,
        )
        async with connecting as websocket:
            frames = [message.data async for message in websocket]
        verdict = b"".join(frame[1:] for frame in frames if frame[0] == ERROR_CHANNEL)
        if not verdict or json.loads(verdict)["status"] != "Success":
            raise RuntimeError(f"The code failed in the bare pod {name}: {frames}")


@contextlib.asynccontextmanager
async def bare_pods(kubeconfig: Path, namespace: str) -> AsyncIterator[BarePods]:
    settings = client.Configuration()
    await config.load_kube_config(str(kubeconfig), client_configuration=settings)
    async with client.ApiClient(settings) as calls, stream.WsApiClient(settings) as execs:
        yield BarePods(client.CoreV1Api(calls), client.CoreV1Api(execs), namespace)


async def _succeed(call: Awaitable[aiohttp.ClientResponse]) -> None:
    async with await call as response:
        text = await response.text()
    if not response.ok:
        raise RuntimeError(f"The cluster answered {response.status}: {text}")
