"""A stand-in for a Kubernetes API server on loopback, which misbehaves when a test asks it to."""

import asyncio
import base64
import json
import ssl
import time
from typing import NamedTuple

import trustme
import yaml
from aiohttp import web

from sandtower.sandbox.backends.kubernetes.access.server import ApiServer
from sandtower.sandbox.backends.kubernetes.plugin import locate

AUTHORITY = trustme.CA()
_CERTIFICATE = AUTHORITY.issue_cert("127.0.0.1", "cluster.example.com")


class SeenCall(NamedTuple):
    request: web.BaseRequest
    body: bytes
    user: str | None
    at: float


def encoded(blob):
    return base64.b64encode(blob.bytes()).decode()


def write_kubeconfig(file, cluster, user, **context):
    file.parent.mkdir(exist_ok=True)
    document = {
        "current-context": "main",
        "clusters": [{"name": "main", "cluster": cluster}],
        "users": [{"name": "main", "user": user}],
        "contexts": [{"name": "main", "context": {"cluster": "main", "user": "main", **context}}],
    }
    file.write_text(yaml.safe_dump(document))
    return file


def status(code, reason="", message="no", **headers):
    async def answer(request):
        body = {"kind": "Status", "code": code, "reason": reason, "message": message}
        return web.json_response(body, status=code, headers=headers)

    return answer


async def cut(request):
    request.transport.abort()
    return web.Response()


async def silence(request):
    await asyncio.Event().wait()


class FakeApiServer:
    """`script` holds the handlers of the next calls. After those, `usual` answers."""

    def __init__(self, folder):
        self.kubeconfig = folder / "kube" / "config"
        self.tokens = {"good"}
        self.script = []
        self.seen = []
        self.usual = self._version
        self._clients = []

    async def start(self):
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.verify_mode = ssl.CERT_OPTIONAL
        _CERTIFICATE.configure_cert(tls)
        AUTHORITY.configure_trust(tls)
        server = web.Server(self._handle, handler_cancellation=True)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=tls).start()
        self.port = self._runner.addresses[0][1]
        self.url = f"https://127.0.0.1:{self.port}"

    async def stop(self):
        for client in self._clients:
            await client.aclose()
        await self._runner.cleanup()

    def target(self, user=None, cluster=None, environ=None):
        usual = {"server": self.url, "certificate-authority-data": encoded(AUTHORITY.cert_pem)}
        write_kubeconfig(self.kubeconfig, usual | (cluster or {}), user or {"token": "good"})
        return locate({"KUBECONFIG": str(self.kubeconfig), **(environ or {})})

    async def connect(self, *args, **changes):
        return await self.connect_to(self.target(*args, **changes))

    async def connect_to(self, target):
        self._clients.append(await ApiServer.connect(target))
        return self._clients[-1]

    async def _handle(self, request):
        user = self._user(request)
        self.seen.append(SeenCall(request, await request.read(), user, time.monotonic()))
        if user is None:
            return await status(401, "Unauthorized")(request)
        return await (self.script.pop(0) if self.script else self.usual)(request)

    def _user(self, request):
        if certificate := request.get_extra_info("peercert"):
            return certificate["subjectAltName"][0][1]
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        return token if token in self.tokens else None

    async def _version(self, request):
        return web.Response(text=json.dumps({"minor": "34+", "gitVersion": "v1.34.1-eks-1"}))
