"""One namespace of a Kubernetes cluster as a back end."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from sandtower.core.errors import SandtowerError, UsageError
from sandtower.core.findings import Finding
from sandtower.core.readings import Ability, BackendInfo, Holdup, Image
from sandtower.core.spec import Limits, SandboxSpec
from sandtower.sandbox.api import Progress, Remnant, Target
from sandtower.sandbox.backends.kubernetes import doctor, manifest, status
from sandtower.sandbox.backends.kubernetes.access.address import ClusterAddress
from sandtower.sandbox.backends.kubernetes.access.refusals import explained
from sandtower.sandbox.backends.kubernetes.access.server import ApiServer
from sandtower.sandbox.backends.kubernetes.container import PodContainer
from sandtower.sandbox.backends.kubernetes.guest.names import GRACE
from sandtower.sandbox.backends.kubernetes.images import (
    ClusterImages,
    can_be_pulled,
    explain_missing,
)
from sandtower.sandbox.backends.kubernetes.leftovers import PodRemnant
from sandtower.sandbox.backends.kubernetes.namespace import Namespace
from sandtower.sandbox.backends.kubernetes.pod import HeldPod, ImageMissing
from sandtower.sandbox.backends.kubernetes.policy import PolicyProof
from sandtower.sandbox.backends.kubernetes.starter import PodStarter
from sandtower.sandbox.backends.kubernetes.survey import survey_pod
from sandtower.sandbox.images.recipe import own_recipe
from sandtower.sandbox.owner import Owner
from sandtower.sandbox.runtime import programs, users


class KubernetesBackend:
    """Implements `api.Backend` and `Queueing`. In `cache` it remembers what images hold."""

    def __init__(self, target: Target, server: ApiServer, cache: Path) -> None:
        resizes = server.minor >= doctor.FIRST_TO_RESIZE
        abilities: tuple[Ability, ...] = ("pause", "resize") if resizes else ("pause",)
        self.info = BackendInfo(
            id=target.identity,
            version=server.version,
            cpus=None,
            memory=None,
            abilities=abilities,
            grace=GRACE,
            details={"server": server.address, "namespace": server.namespace},
        )
        self.namespace = Namespace(server)
        self.starter = PodStarter(self.namespace)
        owners = cache.parent / "owners"  # the home's own, which the reaper sweeps
        self._images = ClusterImages(self.starter, server.address, cache, owners)
        self._policy = PolicyProof(self.namespace, self.starter, owners)
        self.target = target

    @property
    def target(self) -> Target:
        return self._target

    @target.setter
    def target(self, target: Target) -> None:
        self._target = target
        self.settings = ClusterAddress.model_validate(target.options).settings
        self.namespace.server.adopt(target)

    def validate(self, spec: SandboxSpec) -> None:
        manifest.validate(spec)

    async def ping(self) -> None:
        with explained("tell its version"):
            await self.namespace.server.request("GET", "/version")

    async def image(
        self, name: str | None, progress: Progress, environ: Mapping[str, str] = {}
    ) -> Image:
        reference = self._reference(name)
        try:
            return (await self._images.describe(reference, self.settings, progress)).image
        except ImageMissing as error:
            raise explain_missing(reference, error) from error

    async def find_image(self, name: str | None) -> Image | None:
        reference = self._reference(name)
        try:
            known = await self._images.describe(reference, self.settings, _unheard, pull=False)
        except ImageMissing:
            return None
        return known.image

    async def build_image(
        self, packages: Sequence[str], rebuild: bool, progress: Progress
    ) -> Image:
        if packages or rebuild:
            raise UsageError(
                "A cluster builds no images. Add --push REF, to build it on this machine and "
                "send it to a registry."
            )
        return await self.image(None, progress)

    async def image_variables(self, image: Image) -> Collection[str]:
        return (await self._images.describe(image.reference, self.settings, _unheard)).variables

    async def start(
        self, spec: SandboxSpec, image: Image, task: str, owner: Owner, limits: Limits
    ) -> PodContainer:
        async def greet(pod: HeldPod) -> PodContainer:
            lifeline = pod.link.start(programs.command("keeper"), users.KEEPER)
            survey = await survey_pod(pod)
            if spec.kernel and survey.reaches_blocks:
                raise _no_kernel(status.node_of(pod.record))
            if not survey.tcp_is_bound:
                await self._policy.require_enforced(pod)
            await self._images.note(image, status.image_digest(pod.record))
            return PodContainer(self.namespace, pod, lifeline, survey)

        name = image.reference
        plan = manifest.PodPlan(
            spec, name, task, owner.labels(task), self.settings, can_be_pulled(name)
        )
        try:
            return (await self.starter.start(plan, greet))[1]
        except ImageMissing as error:
            raise explain_missing(name, error) from error

    def holdups(self) -> Mapping[str, Holdup]:
        return self.starter.holdups()

    async def leftovers(self, id: str | None = None) -> Sequence[Remnant]:
        pods = (await self.namespace.watch.pods()).values()
        return [
            PodRemnant.of(self.namespace, p) for p in pods if id in (None, p["metadata"]["uid"])
        ]

    async def reap(self, remnant: Remnant) -> None:
        await remnant.kill()

    async def doctor(self) -> list[Finding]:
        return await doctor.examine_cluster(self.namespace.server, self.settings)

    async def aclose(self) -> None:
        await self.namespace.aclose()

    def _reference(self, name: str | None) -> str:
        return name or self.settings.image or own_recipe().tag


def _unheard(line: str) -> None:
    """For progress that nobody is shown."""


def _no_kernel(node: str) -> SandtowerError:
    return SandtowerError(
        f"The node {node} has no Landlock, so a shell block could change the kernel, and with it "
        "later blocks. Use nodes with Linux 5.19 or later, or run the task with no kernel.",
        "hardening",
    )
