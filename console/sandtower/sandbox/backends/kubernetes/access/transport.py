"""The HTTP sessions to an API server, and words for what goes wrong with them."""

import contextlib
import os
import ssl
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

import aiohttp
from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.client.rest import RESTClientObject

from sandtower import __version__
from sandtower.core.errors import BackendUnavailable
from sandtower.core.proxies import find_certificates
from sandtower.core.text import one_line
from sandtower.sandbox.backends.kubernetes.access.credentials import ClusterLogin


class UnwantedAnswer(Exception):
    """An answer that is no success, with its body, which a WebSocket's handshake would drop."""

    def __init__(self, response: aiohttp.ClientResponse, content: bytes) -> None:
        super().__init__(response.status)
        self.status = response.status
        self.retry_after = response.headers.get("Retry-After", "")
        self.content = content or (response.reason or "").encode()


class ClusterSessions:
    """One session for each set of certificates. An older one stays, since streams still use it."""

    def __init__(self) -> None:
        self._sessions: dict[tuple[object, ...], aiohttp.ClientSession] = {}

    def session(self, login: ClusterLogin) -> aiohttp.ClientSession:
        insecure = login.address.context.cluster.insecure_skip_tls_verify
        key = (login.authority, login.certificate, login.key, insecure)
        if key not in self._sessions:
            self._sessions[key] = aiohttp.ClientSession(
                connector=_connector(login),
                headers={"User-Agent": f"sandtower/{__version__}", "Accept": "application/json"},
                timeout=aiohttp.ClientTimeout(),  # Each kind of call sets its own limit.
                middlewares=[_only_success],
            )
        return self._sessions[key]

    async def aclose(self) -> None:
        while self._sessions:
            await self._sessions.popitem()[1].close()


def call_options(login: ClusterLogin) -> dict[str, Any]:
    """The arguments that a request and a WebSocket's handshake have in common."""
    address, cluster = login.address, login.address.context.cluster
    proxy = cluster.proxy_url or address.proxy_for(address.server)
    if proxy and not proxy.lower().startswith(("http://", "https://")):
        raise BackendUnavailable(
            f"The proxy for {address.server} is not an http:// or https:// one, and Sandtower can "
            "use no other kind. Change proxy-url or HTTPS_PROXY, or add the server to NO_PROXY."
        )
    name = cluster.tls_server_name if address.server.startswith("https:") else ""
    return {"headers": login.headers(), "proxy": proxy, "server_hostname": name or None}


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


def _connector(login: ClusterLogin) -> aiohttp.BaseConnector | None:
    if b"ENCRYPTED" in login.key:  # OpenSSL would ask for the password on a terminal.
        raise BackendUnavailable(
            "The cluster's client key is locked with a password. Use one that is not."
        )
    configuration: Any = Configuration()
    configuration.verify_ssl = not login.address.context.cluster.insecure_skip_tls_verify
    # The authorities of many clusters lack extensions that Python 3.13 began to demand.
    configuration.disable_strict_ssl_verification = True
    configuration.connection_pool_maxsize = 0  # Every sandbox holds a connection.
    with (
        _nameless_file(login.authority) as authority,
        _nameless_file(login.certificate) as configuration.cert_file,
        _nameless_file(login.key) as configuration.key_file,
    ):
        configuration.ssl_ca_cert = authority or find_certificates(login.address.environ).file
        try:
            session: aiohttp.ClientSession = RESTClientObject(configuration).pool_manager
        except OSError as error:
            reason = error.reason if isinstance(error, ssl.SSLError) else error.strerror
            raise BackendUnavailable(
                f"Cannot load the certificates for {login.address.server} ({reason or 'not PEM'}). "
                "Check certificate-authority, client-certificate and client-key in the kubeconfig."
            ) from error
    connector = session.connector
    session.detach()
    return connector


@contextlib.contextmanager
def _nameless_file(content: bytes) -> Iterator[str | None]:
    """OpenSSL reads keys only from files. This one is in no folder, so no kill can leave it."""
    if not content:
        yield None
        return
    with contextlib.ExitStack() as stack:
        if sys.platform == "linux" and hasattr(os, "memfd_create"):
            descriptor = os.memfd_create("pem")
            stack.callback(os.close, descriptor)
        else:
            descriptor = stack.enter_context(tempfile.TemporaryFile()).fileno()
        os.pwrite(descriptor, content, 0)
        yield f"/dev/fd/{descriptor}"
