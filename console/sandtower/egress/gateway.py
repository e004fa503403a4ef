"""A sandbox's only way out: a relay on its loopback, joined to a proxy in this process."""

import asyncio
import functools
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import aiofiles

from sandtower.core.errors import SandtowerError
from sandtower.core.proxies import variables_for_proxy
from sandtower.core.racing import cancel_all
from sandtower.core.readings import HostTraffic
from sandtower.egress import frames, proxy
from sandtower.egress.addresses import Lookup, Resolver, system_lookup
from sandtower.egress.link import RelayLink
from sandtower.egress.pipes import alongside
from sandtower.egress.router import HostPolicy, Router
from sandtower.sandbox.live import Sandbox

_USUAL_PORT = 3128
_START_TIMEOUT = 60.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 30.0


class Gateway:
    """Keeps a relay running in one sandbox, from `start` until `close`.

    `environ` holds the host's own proxy settings. `report` gets a line if the relay dies.
    """

    def __init__(
        self,
        sandbox: Sandbox,
        policy: HostPolicy,
        environ: Mapping[str, str],
        report: Callable[[str], None] = lambda _: None,
        lookup: Lookup = system_lookup,
    ) -> None:
        self._sandbox = sandbox
        self._router = Router(policy, environ, Resolver(lookup))
        self._report = report
        self._port = _USUAL_PORT
        self._link: RelayLink | None = None
        self._keeping: asyncio.Task[None] | None = None
        self._started = asyncio.Event()
        self._closed = False

    async def start(self) -> None:
        """Start the relay, and point the sandbox's proxy variables at it. Call it once.

        Raises SandtowerError if the relay does not start, or if `close` is called first.
        """
        if not self._closed:
            keeping = self._keeping = asyncio.create_task(self._keep())
            started = asyncio.create_task(self._started.wait())
            try:
                await asyncio.wait([started, keeping], return_when=asyncio.FIRST_COMPLETED)
            except asyncio.CancelledError:
                await self.close()
                raise
            finally:
                started.cancel()
            if keeping.done() and not self._closed:
                keeping.result()
        if self._closed:
            raise SandtowerError("The network was closed before it was ready.", "network")

    def traffic(self) -> tuple[HostTraffic, ...]:
        return self._router.traffic.read()

    def cut(self) -> None:
        """Reset every connection, held ones too. Whether new ones pass is up to the policy."""
        if self._link:
            self._link.cut()

    async def close(self) -> None:
        """End the relay for good. Afterwards neither the policy nor `report` is called."""
        self._closed = True
        self.cut()
        if self._keeping is not None:
            await cancel_all([self._keeping])

    async def _keep(self) -> None:
        """Restart the relay whenever it dies, as when the kernel picks it to free memory."""
        relay_class, pause = await _relay_class_source(), _FIRST_PAUSE
        while not self._closed:
            began = time.monotonic()
            try:
                cause = await self._run_relay(f"{relay_class}Relay({self._port}).run()\n")
            except SandtowerError as error:
                if not self._started.is_set():
                    raise
                cause = f"could not start ({error})"
            if self._closed:  # the sandbox may have answered the cancellation with an error
                return
            if not self._started.is_set():
                raise SandtowerError(
                    f"The network relay {cause} before it was ready. It needs Python 3.8 or newer "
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

    async def _run_relay(self, program: str) -> str:
        """Returns how it ended."""
        channel = await self._sandbox.open_service(program)
        if self._closed:
            channel.close()
            return "was closed"
        self._link = RelayLink(channel, functools.partial(proxy.serve, self._router))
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

    async def _announce(self, link: RelayLink) -> None:
        async with asyncio.timeout(_START_TIMEOUT):
            self._port = await asyncio.shield(link.port)
        # Loopback goes through the proxy too, or a server on the host's could not be allowed.
        self._sandbox.environment.update(variables_for_proxy(f"http://127.0.0.1:{self._port}"))
        # By default pip gives a person 15 seconds to answer its request.
        self._sandbox.environment["PIP_TIMEOUT"] = "600"
        self._started.set()


async def _relay_class_source() -> str:
    """Code that defines `Relay`, and brings along the one module of ours that it imports."""
    return (
        "import sys\n"
        f"frames = sys.modules[{frames.__name__!r}] = type(sys)('frames')\n"
        f"exec({await _source_of('frames.py')!r}, vars(frames))\n"
        "relay = {}\n"
        f"exec({await _source_of('relay.py')!r}, relay)\n"
        "Relay = relay['Relay']\n"
    )


async def _source_of(name: str) -> str:
    async with aiofiles.open(Path(__file__).with_name(name), encoding="utf-8") as file:
        return await file.read()
