"""The HTTP sessions to an API server, and words for what goes wrong with them."""

import asyncio.sslproto
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aiohttp
from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.client.rest import RESTClientObject

from sandtower import __version__
from sandtower.core.errors import BackendUnavailable
from sandtower.core.proxies import find_certificates
from sandtower.core.text import one_line
from sandtower.core.units import KIB
from sandtower.sandbox.backends.kubernetes.access.address import ClusterAddress

# asyncio gives each TLS connection a buffer of this size, 256 KiB by default, and every sandbox
# holds a connection. There is no setting for a single one.
asyncio.sslproto.SSLProtocol.max_size = 32 * KIB


class UnwantedAnswer(Exception):
    """An answer that is no success, with its body, which a WebSocket's handshake would drop."""

    def __init__(self, response: aiohttp.ClientResponse, content: bytes) -> None:
        super().__init__(response.status)
        self.status = response.status
        self.retry_after = response.headers.get("Retry-After", "")
        self.content = content or (response.reason or "").encode()


@dataclass(frozen=True, repr=False)
class ClusterLogin:
    """The credentials of one moment, as a session and the arguments for each of its calls."""

    session: aiohttp.ClientSession
    options: dict[str, Any]


class ClusterSessions:
    """One session for each set of certificates. An older one stays, since streams still use it."""

    def __init__(self) -> None:
        self._sessions: dict[tuple[object, ...], aiohttp.ClientSession] = {}

    def open(self, address: ClusterAddress, configuration: Configuration) -> ClusterLogin:
        """The files that the configuration names are not needed after this."""
        options = _call_options(address, configuration)
        authority = configuration.ssl_ca_cert or find_certificates(address.environ).file
        files = (authority, configuration.cert_file, configuration.key_file)
        contents = [Path(file).read_bytes() for file in files if file]
        if any(b"ENCRYPTED" in content for content in contents):  # OpenSSL would prompt for it.
            raise ValueError("the client key is locked with a password")
        key = (configuration.verify_ssl, *contents)
        if key not in self._sessions:
            configuration.ssl_ca_cert = authority
            self._sessions[key] = _new_session(configuration)
        return ClusterLogin(self._sessions[key], options)

    async def aclose(self) -> None:
        while self._sessions:
            await self._sessions.popitem()[1].close()


def explain_failure(error: Exception, server: str) -> BackendUnavailable:
    """Few errors' own texts are used, since some hold a proxy's password."""
    advice = "Check that the cluster is up, and that `kubectl get pods` works."
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        detail = getattr(error.certificate_error, "verify_message", "")
        cause = f"its TLS certificate is not trusted ({one_line(detail).rstrip('.')})"
        advice = "Check certificate-authority and tls-server-name in the kubeconfig."
    elif isinstance(error, aiohttp.ClientSSLError):
        cause = f"TLS failed ({getattr(error.os_error, 'reason', 'no reason given')})"
        advice = "Check the server's address and the client certificate in the kubeconfig."
    elif isinstance(error, aiohttp.ClientHttpProxyError):
        cause = f"the proxy answered {error.status}"
        advice = "Check proxy-url, HTTPS_PROXY and NO_PROXY."
    elif isinstance(error, aiohttp.ClientProxyConnectionError | aiohttp.InvalidURL):
        cause = "the proxy cannot be reached"
        advice = "Check proxy-url, HTTPS_PROXY and NO_PROXY."
    elif isinstance(error, aiohttp.ClientConnectorDNSError):
        cause = f"the name {one_line(error.host)} is not known"
    elif isinstance(error, aiohttp.WSServerHandshakeError):
        cause = "the connection did not become a WebSocket"
        advice = "Check that any proxy in front of the cluster lets WebSockets through."
    elif isinstance(error, TimeoutError):
        cause = "it did not answer in time"
    elif isinstance(error, aiohttp.ClientConnectorError) and error.errno:
        cause = os.strerror(error.errno).lower()
    else:
        cause = "the connection was cut"
    return BackendUnavailable(f"Cannot reach the cluster at {server}: {cause}. {advice}")


async def _only_success(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """A redirect is not followed either, so credentials go to the one server only."""
    response = await send(request)
    if response.status < 300:
        return response
    async with response:
        raise UnwantedAnswer(response, await response.read())


def _new_session(configuration: Configuration) -> aiohttp.ClientSession:
    """The client's own session would follow redirects and this process's proxy variables."""
    # The authorities of many clusters lack extensions that Python 3.13 began to demand.
    configuration.disable_strict_ssl_verification = True
    theirs = RESTClientObject(configuration, maxsize=0).pool_manager
    connector = theirs.connector
    theirs.detach()
    return aiohttp.ClientSession(
        connector=connector,
        headers={"User-Agent": f"sandtower/{__version__}", "Accept": "application/json"},
        timeout=aiohttp.ClientTimeout(),  # Each kind of call sets its own limit.
        middlewares=[_only_success],
    )


def _call_options(address: ClusterAddress, configuration: Configuration) -> dict[str, Any]:
    proxy = configuration.proxy or address.proxy()
    if proxy and not proxy.lower().startswith(("http://", "https://")):
        raise BackendUnavailable(
            f"The proxy for {address.server} is not an http:// or https:// one, and Sandtower can "
            "use no other kind. Change proxy-url or HTTPS_PROXY, or add the server to NO_PROXY."
        )
    token = configuration.api_key.get("BearerToken", "").strip()
    if not token.isprintable():
        raise ValueError("the token has a line break or another stray character in it")
    name = configuration.tls_server_name if address.server.startswith("https:") else None
    headers = {"Authorization": token} if token else {}
    return {"headers": headers, "proxy": proxy, "server_hostname": name}
