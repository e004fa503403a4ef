"""Reads a sandbox's settings back: before any code runs, and again whenever asked."""

import asyncio
import dataclasses

from sandtower.core.errors import SandtowerError
from sandtower.core.readings import Image, Receipt
from sandtower.core.spec import SandboxSpec
from sandtower.sandbox.backends.docker import hardening, readback
from sandtower.sandbox.backends.docker.handle import Handle
from sandtower.sandbox.runtime.keeper import Keeper


class Verifier:
    receipt: Receipt
    evidence: readback.Evidence

    def __init__(self, handle: Handle, keeper: Keeper, spec: SandboxSpec, image: Image) -> None:
        self.spec = spec
        self._handle = handle
        self._keeper = keeper
        self._image = image
        # Sandtower's own change must not be seen half made, and taken for one from outside.
        self._reading = asyncio.Lock()

    async def verify(self, code_status: str) -> None:
        inspected = await self._handle.inspect()
        facts = await self._keeper.facts(readback.FACT_FILES)
        if wrong := self._record(readback.Evidence(inspected, facts, code_status)):
            raise SandtowerError(
                f"The engine did not harden the sandbox as asked: {'; '.join(wrong)}. "
                "No code ran. `sandtower doctor` shows what to change on the engine.",
                "hardening",
            )

    async def update(self, spec: SandboxSpec) -> None:
        engine = self._handle.engine
        # The SDK's own call cannot change these CPU and process limits.
        path, body = f"/containers/{self._handle.name}/update", hardening.resources(engine, spec)
        async with self._reading:
            await self._handle.call(engine.api.send_request, "POST", path, json=body)
            changed = {"memory": spec.memory, "cpus": spec.cpus, "pids": spec.pids}
            self.spec = self.spec.model_copy(update=changed)

    async def drift(self) -> list[str]:
        async with self._reading:
            async with self._handle.pausing:
                inspected, meant = await self._handle.inspect(), self._handle.paused
            paused = inspected["State"]["Paused"]
            facts = None
            if not paused:
                facts = await self._handle.if_awake(self._keeper.facts(readback.FACT_FILES))
            evidence = dataclasses.replace(
                self.evidence,
                inspected=inspected,
                facts=facts or self.evidence.facts,
                stale=not facts,
            )
            wrong = self._record(evidence)
        if paused != meant:
            wrong.append(f"the container was {'paused' if paused else 'unpaused'} from outside")
        return wrong

    def _record(self, evidence: readback.Evidence) -> list[str]:
        self.evidence = evidence
        self.receipt = Receipt(
            image=self._image.reference,
            digest=evidence.inspected["Image"],
            runtime=evidence.inspected["HostConfig"].get("Runtime") or "runc",
            checks=readback.checks(self.spec, evidence),
        )
        return readback.mismatches(self.receipt.checks)
