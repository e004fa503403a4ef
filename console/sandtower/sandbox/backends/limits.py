"""The limits that no back end can give a sandbox."""

import math

from sandtower.core.errors import UsageError
from sandtower.core.spec import SandboxSpec
from sandtower.core.units import MIB, format_size

_HEADROOM = 16 * MIB  # for the next block to start in


def require_some_of_each(spec: SandboxSpec) -> None:
    """To a container runtime, zero means no limit."""
    if spec.cpus < 0.01 or min(spec.memory, spec.pids, spec.workspace) <= 0:
        raise UsageError(
            "--memory, --pids and --workspace must be above 0, and --cpus 0.01 or more."
        )


def require_room(used: int, memory: int) -> None:
    """Given a limit below its use, cgroup v2 kills processes until none is left."""
    if memory < used + _HEADROOM:
        least = format_size(math.ceil((used + _HEADROOM) / MIB) * MIB)
        raise UsageError(
            f"The sandbox uses {format_size(used)} of memory, its files included, so a limit "
            f"of {format_size(memory)} would kill it. Give it more than {least}, "
            "or free some first."
        )
