"""What the benchmarks of the Kubernetes back end stand on: a namespace of the test cluster."""

import asyncio
import contextlib
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

from benchmarks.rig import CannotRun
from sandtower.sandbox.plugins import BACKEND_VARIABLE
from tools.cluster import lifecycle
from tools.cluster.namespaces import Namespace
from tools.cluster.programs import ClusterError
from tools.cluster.running import Cluster


@contextlib.contextmanager
def on_a_cluster() -> Iterator[tuple[Cluster, Namespace]]:
    """Meanwhile, the environment leads Sandtower to a new namespace, as a user with its role."""
    with contextlib.ExitStack() as stack:
        try:
            cluster = stack.enter_context(_named_or_new())
        except ClusterError as error:
            raise CannotRun(str(error)) from error
        namespace = stack.enter_context(cluster.namespace())
        variables = {BACKEND_VARIABLE: "kubernetes", "KUBECONFIG": str(namespace.kubeconfig)}
        stack.enter_context(mock.patch.dict(os.environ, variables))
        yield cluster, namespace


@contextlib.contextmanager
def _named_or_new() -> Iterator[Cluster]:
    if not (folder := os.environ.get("SANDTOWER_TEST_CLUSTER")):
        with lifecycle.cluster() as cluster:
            yield cluster
        return
    cluster = Cluster(Path(folder))
    if not cluster.processes.pid("gateway"):
        raise ClusterError(f"SANDTOWER_TEST_CLUSTER names {folder}, where no cluster runs.")
    with contextlib.closing(cluster.api):
        yield cluster


async def left_after(seconds: float, look: Callable[[], list[str]]) -> list[str]:
    """What `look` still finds after so long. Returns as soon as it finds nothing."""
    deadline = time.monotonic() + seconds
    while found := await asyncio.to_thread(look):
        if time.monotonic() >= deadline:
            break
        await asyncio.sleep(0.25)
    return found
