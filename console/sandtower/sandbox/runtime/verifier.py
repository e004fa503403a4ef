"""Reads a sandbox's settings back: before any code runs, and again whenever asked."""

import asyncio
import dataclasses

from sandtower.core.errors import SandtowerError
from sandtower.core.readings import Receipt
from sandtower.core.spec import SandboxSpec
from sandtower.sandbox.api import InsideView, Resizable
from sandtower.sandbox.runtime import cgroup
from sandtower.sandbox.runtime.handle import ContainerHandle
from sandtower.sandbox.runtime.keeper import KeeperClient

_FILES = [
    *cgroup.LIMIT_FILES,
    "/proc/self/status",
    "/proc/self/mounts",
    "/proc/meminfo",
    "/proc/net/dev",
    "/proc/version",
]


class Verifier:
    """Holds what a sandbox is meant to be, and the receipt of what it was last found to be."""

    receipt: Receipt
    _inside: InsideView

    def __init__(self, handle: ContainerHandle, keeper: KeeperClient, spec: SandboxSpec) -> None:
        self.spec = spec
        self._handle = handle
        self._keeper = keeper
        # Sandtower's own change must not be seen half made, and taken for one from outside.
        self._reading = asyncio.Lock()

    async def verify(self, code_status: str) -> None:
        facts = await self._keeper.facts(_FILES)
        if wrong := await self._read_back(InsideView(facts.files, facts.disks, code_status)):
            raise SandtowerError(
                f"The back end did not harden the sandbox as asked: {'; '.join(wrong)}. "
                "No code ran. `sandtower doctor` shows what to change.",
                "hardening",
            )

    async def resize(self, spec: SandboxSpec) -> None:
        async with self._reading:
            with self._handle.using() as container:
                if not isinstance(container, Resizable):
                    raise SandtowerError(
                        "This back end cannot change the limits of a running sandbox. "
                        "Kill the task, and resume it with the new limits.",
                        "unsupported",
                    )
                await container.resize(spec)
            changed = {"memory": spec.memory, "cpus": spec.cpus, "pids": spec.pids}
            self.spec = self.spec.model_copy(update=changed)

    async def drift(self) -> list[str]:
        async with self._reading:
            frozen, meant = await self._handle.frozen_and_meant()
            facts = None if frozen else await self._handle.if_awake(self._keeper.facts(_FILES))
            if facts:
                inside = InsideView(facts.files, facts.disks, self._inside.code_status)
            else:
                inside = dataclasses.replace(self._inside, stale=True)
            wrong = await self._read_back(inside)
        if frozen != meant:
            wrong.append(f"the container was {'paused' if frozen else 'unpaused'} from outside")
        return wrong

    async def _read_back(self, inside: InsideView) -> list[str]:
        """Refresh the receipt. Returns a line for each setting that is not as it was asked for."""
        with self._handle.using() as container:
            receipt = await container.read_back(self.spec, inside)
        self.receipt = receipt.model_copy(update={"kernel": self.spec.kernel})
        self._inside = inside
        failed = (check for check in self.receipt.checks if check.ok is False)
        return [f"{check.setting} is {check.found}, not {check.expected}" for check in failed]
