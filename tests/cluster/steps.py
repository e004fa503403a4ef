"""What several tests of the cluster do."""

import asyncio
import contextlib
import os

from sandtower.settings.backend import open_home_backend
from tests.support.endpoint import shell
from tests.support.sites import BackendSite

# The second block waits in the first sandbox, and in any later one says how often the first ran.
COUNTING = (
    shell("echo x >> count; : > /tmp/first"),
    shell("echo begun; [ -e /tmp/first ] && sleep 999; wc -l < count"),
)


async def is_empty(space):
    return not await asyncio.to_thread(space.objects)


def evict(cluster, space, pod):
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
    cluster.api.create(f"/api/v1/namespaces/{space.name}/pods/{pod}/eviction", eviction)


@contextlib.asynccontextmanager
async def configured(site, home, settings):
    home.config.write_text(f"[kubernetes]\n{settings}\n")
    async with open_home_backend(home, os.environ) as backend:
        yield BackendSite(backend, site.image, site.owners)
