"""What a pod's walls were found to be, by trying them from where a block stands."""

import contextlib
import re
from collections.abc import Mapping
from pathlib import PurePosixPath

from sandtower.core.errors import SandtowerError
from sandtower.core.model import Model
from sandtower.core.text import one_line
from sandtower.sandbox.api import DISKS
from sandtower.sandbox.backends.kubernetes import status
from sandtower.sandbox.backends.kubernetes.manifest import CODE_CONTAINER
from sandtower.sandbox.backends.kubernetes.pod import HeldPod
from sandtower.sandbox.runtime import users

_NEIGHBOUR = users.block_role(users.SCANNER.group - 1)
# What the cluster and its runtime add to an image's variables.
_ADDED = re.compile("KUBERNETES_.*|HOSTNAME|HOME|LC_CTYPE")


class WallSurvey(Model):
    """What `guest.survey` prints."""

    variables: dict[str, str]
    searched: dict[str, str]  # for Python and its libraries, with the variable that names each
    open_ways: tuple[str, ...]
    tcp_is_bound: bool
    listening: tuple[int, ...]
    reaches_blocks: bool
    reaches_spawner: bool
    limits_hold: bool
    processes: int
    writable: tuple[str, ...]
    has_token: bool


async def survey_pod(pod: HeldPod) -> WallSurvey:
    """Its `variables` are the image's own, without any that the cluster or a webhook has added."""
    link = pod.link
    limit = link.order(True, "limit", pod.plan.spec.pids)
    with contextlib.closing(link.start(["sh", "-c", "read _"], _NEIGHBOUR)):
        survey = link.run(users.SCANNER, "survey", _NEIGHBOUR.group, "sh", environment=None)
        await link.result(limit, "limit its processes")
        printed = await link.result(survey, "try its walls")
    found = WallSurvey.model_validate_json(printed)
    require_fixed_python(found.searched)
    added = {
        one["name"] for one in status.container_spec(pod.record, CODE_CONTAINER).get("env", ())
    }
    own = {n: v for n, v in found.variables.items() if n not in added and not _ADDED.fullmatch(n)}
    return found.model_copy(update={"variables": own})


def require_fixed_python(searched: Mapping[str, str]) -> None:
    """A restart and an exec both start Python with the image's variables, outside the walls."""
    for place, variable in searched.items():
        if any(PurePosixPath(place).is_relative_to(disk) for disk in DISKS):
            raise SandtowerError(
                f"The image's {variable} names {one_line(place)}, where code can write, so a block "
                "could replace the Python that confines it. No code ran. Use an image whose "
                f"{variable} does not.",
                "hardening",
            )
