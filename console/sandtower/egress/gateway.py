"""A sandbox's only way out: a relay on its loopback, joined to a proxy in this process."""

import asyncio
import functools
import time
from collections.abc import Callable, Mapping
from importlib import resources
from typing import Self

from sandtower.core.errors import SandtowerError
from sandtower.core.readings import HostTraffic
from sandtower.egress import frames, proxy
from sandtower.egress.addresses import Lookup, Resolver, system_lookup
from sandtower.egress.link import Link
from sandtower.egress.pipes import alongside
from sandtower.egress.router import Policy, Router
from sandtower.sandbox.api import Sandbox

__all__ = ["Gateway", "Policy"]

_USUAL_PORT = 3128
_START_TIMEOUT = 60.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 30.0


class Gateway:
    _keeping: asyncio.Task[None]

    def __init__(self, sandbox: Sandbox, router: Router, report: Callable[[str], None]) -> None:
        self._sandbox = sandbox
        self._router = router
        self._report = report
        self._port = _USUAL_PORT
        self._link: Link | None = None
        self._started = asyncio.Event()

    @classmethod
    async def open(
        cls,
        sandbox: Sandbox,
        policy: Policy,
        environ: Mapping[str, str],
        report: Callable[[str], None] = lambda _: None,
        lookup: Lookup = system_lookup,
    ) -> Self:
        """Start the relay, and point the sandbox's proxy variables at it.

        `environ` holds the host's own proxy settings. `report` gets a line if the relay dies.
        """
        gateway = cls(sandbox, Router(policy, environ, Resolver(lookup)), report)
        gateway._keeping = asyncio.create_task(gateway._keep())
        started = asyncio.create_task(gateway._started.wait())
        try:
            await asyncio.wait([started, gateway._keeping], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            await gateway.close()
            raise
        finally:
            started.cancel()
        if gateway._keeping.done():
            gateway._keeping.result()
        return gateway

    def traffic(self) -> tuple[HostTraffic, ...]:
        return self._router.traffic.read()

    def cut(self) -> None:
        """Reset every connection, held ones too. Whether new ones pass is up to the policy."""
        if self._link:
            self._link.cut()

    async def close(self) -> None:
        self._keeping.cancel()
        await asyncio.gather(self._keeping, return_exceptions=True)

    async def _keep(self) -> None:
        """Restart the relay whenever it dies, as when the kernel picks it to free memory."""
        pause = _FIRST_PAUSE
        while True:
            began = time.monotonic()
            try:
                cause = await self._run_relay()
            except SandtowerError as error:
                if not self._started.is_set():
                    raise
                cause = f"could not start ({error})"
            if not self._started.is_set():
                raise SandtowerError(
                    f"The network relay {cause} before it was ready. It needs Python 3.7 or newer "
                    "in the image, and room under --pids and --memory.",
                    "network",
                )
            if time.monotonic() - began > _LONGEST_PAUSE:
                pause = _FIRST_PAUSE
            await asyncio.wait([self._sandbox.lost], timeout=pause)
            if self._sandbox.lost.done():
                return
            if pause < _LONGEST_PAUSE:
                self._report(f"The network relay {cause}, so connections broke. Restarting it.")
            pause = min(pause * 4, _LONGEST_PAUSE)

    async def _run_relay(self) -> str:
        """Returns how it ended."""
        channel = await self._sandbox.open_service(relay_source(self._port))
        self._link = Link(channel, functools.partial(proxy.serve, self._router))
        try:
            await alongside(self._link.run(), self._announce(self._link))
        except frames.FrameError as error:
            return f"sent {error}"
        except TimeoutError:
            return "did not answer"
        except OSError:
            pass
        finally:
            channel.close()
        return "stopped"

    async def _announce(self, link: Link) -> None:
        self._port = await asyncio.wait_for(asyncio.shield(link.port), _START_TIMEOUT)
        url = f"http://127.0.0.1:{self._port}"
        # Loopback is no exception, or an allowed server on the host's could not be reached.
        for name, value in {"http_proxy": url, "https_proxy": url, "no_proxy": ""}.items():
            self._sandbox.environment.update({name: value, name.upper(): value})
        # By default pip gives a person 15 seconds to answer its request.
        self._sandbox.environment["PIP_TIMEOUT"] = "600"
        self._started.set()


@functools.lru_cache(maxsize=4)
def relay_source(port: int) -> str:
    """A program that brings along the one module of ours that the relay imports."""
    folder = resources.files("sandtower.egress")
    return (
        "import sys\n"
        f"frames = sys.modules[{frames.__name__!r}] = type(sys)('frames')\n"
        f"exec({(folder / 'frames.py').read_text()!r}, vars(frames))\n"
        "relay = {}\n"
        f"exec({(folder / 'relay.py').read_text()!r}, relay)\n"
        f"relay['Relay']({port}).run()\n"
    )
