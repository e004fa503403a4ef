"""What an image holds, read once in a pod of its own and remembered by its name."""

import contextlib
import hashlib
from pathlib import Path

import aiofiles
import aiofiles.os
import pydantic

from sandtower.core.cluster import ClusterSettings
from sandtower.core.errors import SandtowerError
from sandtower.core.model import Model
from sandtower.core.readings import Image
from sandtower.core.spec import SandboxSpec
from sandtower.core.text import one_line
from sandtower.core.units import MIB
from sandtower.sandbox.api import IMAGE_TASK, Progress, StartFailed
from sandtower.sandbox.backends.kubernetes import status
from sandtower.sandbox.backends.kubernetes.manifest import PodPlan
from sandtower.sandbox.backends.kubernetes.pod import HeldPod, ImageMissing
from sandtower.sandbox.backends.kubernetes.starter import PodStarter
from sandtower.sandbox.backends.kubernetes.survey import survey_pod
from sandtower.sandbox.images.facts import LISTING_COMMAND, check_reference, parse_listing, unusable
from sandtower.sandbox.images.recipe import own_recipe
from sandtower.sandbox.owner import claimed
from sandtower.sandbox.runtime import users

_SMALL = SandboxSpec(memory=128 * MIB, workspace=MIB, cpus=0.5)


class KnownImage(Model):
    """An image as a pod found it, with the names of its own variables."""

    image: Image
    variables: tuple[str, ...]


class ClusterImages:
    """A name may come to mean other bytes. Each sandbox tells which it got, and `note` checks."""

    def __init__(self, starter: PodStarter, cluster: str, cache: Path, owners: Path) -> None:
        self._owners = owners
        self._starter = starter
        self._cluster = cluster
        self._cache = cache

    async def describe(
        self, reference: str, settings: ClusterSettings, progress: Progress, pull: bool = True
    ) -> KnownImage:
        """Raises ImageMissing."""
        check_reference(reference)
        with contextlib.suppress(OSError, pydantic.ValidationError):
            async with aiofiles.open(self._file(reference), "rb") as file:
                return KnownImage.model_validate_json(await file.read())
        progress(f"Looking at what {reference} holds, in a pod")
        async with claimed(self._owners) as owner:
            pulls = pull and can_be_pulled(reference)
            plan = PodPlan(_SMALL, reference, IMAGE_TASK, owner.labels(IMAGE_TASK), settings, pulls)
            try:
                known = await self._starter.ask(plan, _look_inside, progress)
            except StartFailed as error:
                raise unusable(reference, f"cannot start: {str(error).rstrip('.')}") from error
        with contextlib.suppress(OSError):  # without the cache, the next task only starts later
            await aiofiles.os.makedirs(self._cache, exist_ok=True)
            async with aiofiles.open(self._file(reference), "w", encoding="utf-8") as file:
                await file.write(known.model_dump_json())
        return known

    async def note(self, image: Image, digest: str) -> None:
        if digest != image.digest:
            with contextlib.suppress(OSError):
                await aiofiles.os.remove(self._file(image.reference))

    def _file(self, reference: str) -> Path:
        key = hashlib.sha256(f"{self._cluster} {reference}".encode()).hexdigest()[:32]
        return self._cache / f"cluster-image-{key}.json"


def can_be_pulled(reference: str) -> bool:
    """Sandtower's own tags name no registry, so a node would ask a public one for a stranger's."""
    return not reference.startswith(own_recipe().tag.partition(":")[0] + ":")


def explain_missing(reference: str, error: ImageMissing) -> SandtowerError:
    if can_be_pulled(reference):
        what = f"The cluster cannot get the image {reference}: {str(error).rstrip('.')}"
        remedy = "Check its name, and `pull_secrets` under [kubernetes]"
    else:
        what = f"The node does not have the image {reference}, which is in no registry"
        remedy = (
            "Run `sandtower image build --push REF`, and set `image` under [kubernetes] to "
            "the name that it prints"
        )
    return SandtowerError(f"{one_line(what, 800)}. {remedy}.", "image")


async def _look_inside(pod: HeldPod) -> KnownImage:
    listing = pod.link.start(LISTING_COMMAND, users.SCANNER, None)
    output = b""
    while data := await listing.read():
        output += data
    if listing.exit_code is None:
        pod.link.require_success(listing, "list its packages")
    digest = status.image_digest(pod.record)
    image = parse_listing(pod.plan.image, digest, output.decode(errors="replace"))
    return KnownImage(image=image, variables=tuple((await survey_pod(pod)).variables))
