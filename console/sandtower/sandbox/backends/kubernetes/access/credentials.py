"""What proves who the user is to an API server, and keeping that fresh."""

import asyncio
import base64
import math
import time
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote

from sandtower.core.errors import BackendUnavailable
from sandtower.core.racing import drop_error
from sandtower.core.text import one_line
from sandtower.sandbox.backends.kubernetes.access.address import ClusterAddress
from sandtower.sandbox.backends.kubernetes.access.credential_plugin import ask_plugin
from sandtower.sandbox.backends.kubernetes.access.kubeconfig import KubeProvider, KubeUser
from sandtower.sandbox.backends.kubernetes.access.oidc import (
    renew_tokens,
    save_tokens,
    token_expiry,
)

REREAD_SECONDS = 60.0  # for files, which are replaced well before what they hold runs out

_EARLY_SECONDS = 60.0
_RETRY_SECONDS = 5.0


@dataclass(frozen=True, repr=False, eq=False)
class ClusterLogin:
    """The credentials of one moment. Certificates and the key are PEM."""

    address: ClusterAddress
    authority: bytes = b""
    certificate: bytes = b""
    key: bytes = b""
    authorization: str = ""
    expires: float = math.inf
    lasts: float = math.inf  # the seconds after which to look for newer ones in any case

    def headers(self) -> list[tuple[str, str]]:
        user = self.address.context.user
        headers = [
            ("Authorization", self.authorization),
            ("Impersonate-User", user.as_user),
            ("Impersonate-Uid", user.as_uid),
            *(("Impersonate-Group", group) for group in user.as_groups),
        ]
        for name, values in user.as_user_extra.items():
            headers += [(f"Impersonate-Extra-{quote(name, safe='')}", value) for value in values]
        if not all(value.isprintable() for _, value in headers):
            raise BackendUnavailable(
                "The cluster's token, or a name to act as, has a line break or another stray "
                "character in it. Put it on one line, with nothing else."
            )
        return [(name, value) for name, value in headers if value]


class ClusterCredentials:
    """Hands out the current login. All who need a new one share one refresh.

    Times are those of the wall clock, which goes on while a laptop sleeps.
    """

    def __init__(self, address: ClusterAddress) -> None:
        self._address = address
        self._login: ClusterLogin | None = None
        self._refresh_at = 0.0
        self._refresh: asyncio.Task[ClusterLogin] | None = None
        self._renewed: dict[str, dict[str, str]] = {}  # OIDC tokens, by the file's refresh token
        self._refused = ""

    def adopt(self, address: ClusterAddress) -> None:
        self._address = address

    async def current(self) -> ClusterLogin:
        """A login that still holds is given at once, so a slow plugin holds up no call."""
        login = self._login
        if login is None or time.time() >= login.expires:
            refresh = self._refreshing()
            await asyncio.wait([refresh])  # A caller that is cancelled leaves it to the others.
            if refresh.cancelled():
                raise BackendUnavailable("The connection to the cluster has been closed.")
            return refresh.result()
        if time.time() >= self._refresh_at:
            self._refreshing()
        return login

    def refuse(self, login: ClusterLogin) -> None:
        """The server did not accept this login, so the next call needs a newer one."""
        if login is self._login:
            self._login = None
            self._refused = login.authorization

    async def aclose(self) -> None:
        if self._refresh is not None:
            self._refresh.cancel()
            await asyncio.wait([self._refresh])

    def _refreshing(self) -> asyncio.Task[ClusterLogin]:
        if self._refresh is None or self._refresh.done():
            self._refresh = asyncio.create_task(self._replace_login())
            self._refresh.add_done_callback(drop_error)
        return self._refresh

    async def _replace_login(self) -> ClusterLogin:
        try:
            login = await self._log_in()
        finally:
            self._refresh_at = time.time() + _RETRY_SECONDS
        now = time.time()
        if login.expires <= now:  # The clocks may differ, so the server is left to judge it.
            login = replace(login, expires=now + _RETRY_SECONDS)
        left = login.expires - now
        self._refresh_at = now + min(login.lasts, max(left - _EARLY_SECONDS, left / 2))
        self._login = login
        return login

    async def _log_in(self) -> ClusterLogin:
        login = await asyncio.to_thread(_read_login, self._address)
        user = login.address.context.user
        if login.authorization or not login.address.server.startswith("https:"):
            return login
        if user.auth_provider is not None:
            return await self._from_provider(login, user.auth_provider)
        if user.plugin is None or login.certificate:
            return login
        granted = await ask_plugin(user.plugin, login.address, login.authority)
        return replace(
            login,
            authorization=_bearer(granted.token),
            certificate=granted.certificate.encode(),
            key=granted.key.encode(),
            expires=granted.expires.timestamp() if granted.expires else math.inf,
            lasts=math.inf,
        )

    async def _from_provider(self, login: ClusterLogin, provider: KubeProvider) -> ClusterLogin:
        if provider.name != "oidc":
            raise BackendUnavailable(
                f"The kubeconfig uses the auth-provider {one_line(provider.name)!r}, which "
                "Kubernetes has removed. Get a new kubeconfig, with a credential plugin."
            )
        in_file = provider.config.get("refresh-token", "")
        config = provider.config | self._renewed.get(in_file, {})
        token = config.get("id-token", "")
        left = token_expiry(token) - time.time()
        if left <= 0 or (in_file and (left <= _EARLY_SECONDS or _bearer(token) == self._refused)):
            name = "idp-certificate-authority"
            authority = _pem(name, config.get(f"{name}-data", ""), config.get(name, ""))
            tokens = await renew_tokens(config, login.address, authority)
            self._renewed = {in_file: tokens}
            await asyncio.to_thread(save_tokens, login.address.context, in_file, tokens)
            token = tokens["id-token"]
        return replace(login, authorization=_bearer(token), expires=token_expiry(token))


def _read_login(address: ClusterAddress) -> ClusterLogin:
    """All that the kubeconfig and the files that it names hold."""
    address = address.read_again()
    cluster, user = address.context.cluster, address.context.user
    if not address.server.startswith("https:"):
        return ClusterLogin(address)  # Like kubectl, this sends no credentials in the clear.
    authority = _pem(
        "certificate-authority", cluster.certificate_authority_data, cluster.certificate_authority
    )
    certificate = _pem("client-certificate", user.client_certificate_data, user.client_certificate)
    key = _pem("client-key", user.client_key_data, user.client_key) if certificate else b""
    if certificate and not key:
        raise BackendUnavailable(
            "The kubeconfig's user has a client-certificate but no client-key. Add the key."
        )
    authorization = _authorization(user)
    return ClusterLogin(address, authority, certificate, key, authorization, lasts=REREAD_SECONDS)


def _authorization(user: KubeUser) -> str:
    if user.token_file:
        try:
            return _bearer(_read("token file", user.token_file).decode(errors="replace"))
        except BackendUnavailable:
            if not user.token:
                raise
    if user.username and not user.token:
        return f"Basic {base64.b64encode(f'{user.username}:{user.password}'.encode()).decode()}"
    return _bearer(user.token)


def _bearer(token: str) -> str:
    token = token.strip()
    return f"Bearer {token}" if token else ""


def _pem(name: str, data: str, file: str) -> bytes:
    if not data:
        return _read(name, file) if file else b""
    try:
        return base64.b64decode("".join(data.split()), validate=True)
    except ValueError:
        raise BackendUnavailable(
            f"The kubeconfig's {name}-data is not base64. Get the kubeconfig again, whole."
        ) from None


def _read(name: str, file: str) -> bytes:
    try:
        return Path(file).read_bytes()
    except OSError as error:
        raise BackendUnavailable(
            f"Cannot read the cluster's {name} {one_line(file)}: {error.strerror}. "
            "Restore the file, or correct the kubeconfig."
        ) from error
