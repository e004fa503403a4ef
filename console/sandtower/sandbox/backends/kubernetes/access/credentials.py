"""Keeping the login to an API server fresh."""

import asyncio
import math
import tempfile
import time
from pathlib import Path

from kubernetes_asyncio.config import ConfigException

from sandtower.core.errors import BackendUnavailable
from sandtower.core.racing import cancel_all, drop_error
from sandtower.core.text import one_line
from sandtower.sandbox.backends.kubernetes.access.address import ClusterAddress
from sandtower.sandbox.backends.kubernetes.access.login import log_in
from sandtower.sandbox.backends.kubernetes.access.transport import ClusterLogin, ClusterSessions

_REREAD_SECONDS = 60.0  # for files, which are replaced well before what they hold runs out
_EARLY_SECONDS = 60.0
_RETRY_SECONDS = 5.0


class ClusterCredentials:
    """Hands out the current login. It goes by the wall clock, which runs while a laptop sleeps."""

    def __init__(self, address: ClusterAddress) -> None:
        self.address = address
        self._sessions = ClusterSessions()
        self._login: ClusterLogin | None = None
        self._loading: asyncio.Task[ClusterLogin] | None = None
        self._load_at = self._expires = 0.0

    async def current(self) -> ClusterLogin:
        """A login that still holds is given at once, so a slow plugin holds up no call."""
        if self._login and time.time() < self._expires:
            if time.time() >= self._load_at:
                self._start_loading()
            return self._login
        loading = self._start_loading()
        await asyncio.wait([loading])  # A caller that is cancelled leaves it to the others.
        if loading.cancelled():
            raise BackendUnavailable("The connection to the cluster has been closed.")
        return loading.result()

    def refuse(self, login: ClusterLogin) -> None:
        """The server did not accept this login, so the next call needs a newer one."""
        if login is self._login:
            self._login = None

    async def aclose(self) -> None:
        await cancel_all([self._loading] if self._loading else [])
        await self._sessions.aclose()

    def _start_loading(self) -> asyncio.Task[ClusterLogin]:
        if self._loading is None or self._loading.done():
            self._load_at = time.time() + _RETRY_SECONDS
            self._loading = asyncio.create_task(self._load())
            self._loading.add_done_callback(drop_error)
        return self._loading

    async def _load(self) -> ClusterLogin:
        address = await asyncio.to_thread(self.address.read_again)
        try:
            with tempfile.TemporaryDirectory(prefix="sandtower-login-") as folder:
                configuration, expires = await log_in(address, Path(folder))
                self._login = self._sessions.open(address, configuration)
        # The client checks little, so a wrong entry fails in many ways.
        except (ConfigException, OSError, ValueError, TypeError, LookupError, AttributeError) as e:
            raise BackendUnavailable(
                f"Cannot log in to {address.server}: {one_line(str(e), 400).rstrip('.')}. "
                "Check the user, certificates and token in the kubeconfig."
            ) from None
        now = time.time()
        if expires is None:
            self._expires, self._load_at = math.inf, now + _REREAD_SECONDS
        else:
            left = max(expires - now, _RETRY_SECONDS)  # The clocks may differ.
            self._expires, self._load_at = now + left, now + max(left - _EARLY_SECONDS, left / 2)
        return self._login
