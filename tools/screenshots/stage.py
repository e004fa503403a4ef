"""A scratch home with the demo's tasks, a download, and leftovers for the reaper."""

import asyncio
import os
import sys
import tempfile
import uuid
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from pathlib import Path

import docker

from sandtower.core.spec import Budget, ModelSpec, NetworkSpec
from sandtower.demo.tasks import demo_specs
from sandtower.settings.home import Home
from tests.support.endpoint import Endpoint, python
from tests.support.network import Site
from tests.support.tower import Tower

# The example.com hosts are not listed, so they are refused before any look-up.
_DOWNLOAD = """\
import time
from urllib.request import urlopen

for host in ("cdn.example.com", "telemetry.example.com"):
    try:
        urlopen(f"https://{{host}}/")
    except OSError as error:
        print(host, error)
with urlopen("{url}/endless") as feed:
    for n in range(1, 5000):
        feed.read(2**18)
        print(f"read part {{n}}")
        time.sleep(0.5)"""

_DICE = """\
import random, statistics, time

rolls = []
for _ in range(800):
    rolls += random.choices(range(1, 7), k=5000)
    print(len(rolls), statistics.fmean(rolls))
    time.sleep(1)"""


class Stage:
    def __init__(self, tower, site, client, stack):
        self.tower = tower
        self.leftovers = []
        self._site, self._client, self._stack = site, client, stack

    async def start_tasks(self):
        network = NetworkSpec(mode="allowlist", allow=(self._site.host, "data.example.com"))
        code = _DOWNLOAD.format(url=self._site.url)
        download = self._spec("feed", "Read the price feed.", code, network=network)
        await self.tower.submit(*demo_specs(), download)
        batch = (self._spec(f"dice-{n}", f"Roll dice, run {n}.", _DICE) for n in range(1, 11))
        await self.tower.submit(*batch, parallel=3)

    def _spec(self, name, prompt, code, **fields):
        endpoint = self.tower.endpoint
        model = ModelSpec(name="scripted model", base_url=endpoint.url, price=(0, 0))
        endpoint.script(prompt, python(code))
        patient = Budget(block_timeout=900)
        return self.tower.spec(prompt, name=name, model=model, budget=patient, **fields)

    async def leave_containers(self):
        """One whose owner has died, and one named as AutoGen's own executor names them."""
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-m", "sandtower.demo.orphan", stdout=asyncio.subprocess.PIPE
        )
        said = (await process.communicate())[0].decode().strip()
        if process.returncode:
            raise SystemExit(said)
        orphan = self._keep(self._client.containers.get(said))
        self._keep(
            self._client.containers.create(
                orphan.attrs["Config"]["Image"],
                entrypoint=["sleep", "900"],
                name=f"autogen-code-exec-{uuid.uuid4()}",
                network_mode="none",
            )
        ).start()

    def _keep(self, container):
        self.leftovers.append(container.name)
        self._stack.callback(_remove, container)
        return container


def _remove(container):
    with suppress(docker.errors.NotFound):
        container.remove(force=True, v=True)


@asynccontextmanager
async def staged():
    async with AsyncExitStack() as stack:
        home = Home.at(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        for name in ("NO_COLOR", "OPENAI_API_KEY"):
            os.environ.pop(name, None)
        os.environ["COLORTERM"] = "truecolor"  # or a chart is drawn in sixteen colours
        endpoint = stack.enter_context(closing(Endpoint()))
        os.environ.update(
            SANDTOWER_HOME=str(home.data), LOGNAME="operator", OPENAI_BASE_URL=endpoint.url
        )
        client = stack.enter_context(closing(docker.from_env()))
        site, tower = stack.enter_context(Site()), Tower(home, endpoint)
        stack.push_async_callback(tower.stop)
        yield Stage(tower, site, client, stack)
