"""What a pod's code uses, for those who cannot ask its keeper."""

import json

from sandtower.sandbox.backends.kubernetes.link import PodLink
from sandtower.sandbox.runtime import cgroup, users


async def read_usage(link: PodLink, seconds: float) -> tuple[float | None, int | None]:
    """CPU in percent over `seconds`, and memory in bytes."""
    gauges = link.run(users.SERVICE, "gauges", list(cgroup.GAUGES), seconds)
    before, now = map(cgroup.parse_counters, json.loads(await link.result(gauges, "be measured")))
    if not seconds or before.cpu_seconds is None or now.cpu_seconds is None:
        return None, now.memory
    return 100 * max(now.cpu_seconds - before.cpu_seconds, 0) / seconds, now.memory
