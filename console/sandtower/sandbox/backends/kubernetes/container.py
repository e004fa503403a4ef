"""One sandbox's pod, as the runtime uses it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import IO, TypeVar

from sandtower.core.errors import SandboxLost
from sandtower.core.readings import Receipt
from sandtower.core.spec import SandboxSpec
from sandtower.sandbox.api import InsideView, Paused, Role
from sandtower.sandbox.backends.kubernetes import archives, readback
from sandtower.sandbox.backends.kubernetes.channels import PodChannel, PodShell
from sandtower.sandbox.backends.kubernetes.manifest import code_resources
from sandtower.sandbox.backends.kubernetes.namespace import Namespace
from sandtower.sandbox.backends.kubernetes.pod import HeldPod
from sandtower.sandbox.backends.kubernetes.resizing import resize_pod
from sandtower.sandbox.backends.kubernetes.survey import WallSurvey
from sandtower.sandbox.backends.kubernetes.usage import read_usage
from sandtower.sandbox.backends.limits import require_room
from sandtower.sandbox.runtime import users
from sandtower.sandbox.runtime.environment import container_environment

T = TypeVar("T")

_PRINT_PROCESS_LIMIT = "import resource; print(resource.getrlimit(resource.RLIMIT_NPROC)[0])"


class PodContainer:
    """Implements `api.Container`, `Pausable`, `Resizable` and `Clearable`."""

    def __init__(
        self, namespace: Namespace, pod: HeldPod, lifeline: PodChannel, survey: WallSurvey
    ) -> None:
        self.name = pod.name
        self.lifeline = lifeline
        self.keeps_groups_apart = not survey.reaches_blocks
        self._namespace = namespace
        self._pod = pod
        self._link = pod.link
        self._survey = survey
        self._spec = pod.plan.spec
        self._environment = survey.variables | container_environment(survey.variables, self._spec)
        self._frozen = False
        namespace.background.start(self._end_with_lifeline())

    async def spawn(self, argv: Sequence[str], role: Role) -> PodChannel:
        return self._start(argv, role, {}, terminal=False)

    async def spawn_shell(
        self, argv: Sequence[str], role: Role, environment: Mapping[str, str], terminal: bool
    ) -> PodShell:
        return PodShell(self._start(argv, role, environment, terminal))

    async def put_archive(self, tar: Iterable[bytes]) -> None:
        await archives.put(self._link, tar)

    async def read_archive(self, consume: Callable[[IO[bytes]], T]) -> T:
        return await archives.read(self._link, self._namespace.threads, consume)

    async def read_back(self, spec: SandboxSpec, inside: InsideView) -> Receipt:
        return readback.receipt(spec, self._pod, self._survey, inside)

    async def lost(self) -> SandboxLost:
        fault = self._pod.fault
        if isinstance(fault, SandboxLost):
            return type(fault)(str(fault))
        return SandboxLost(str(fault or "The sandbox's keeper has ended."))

    async def remove(self) -> None:
        await self._pod.remove()

    async def set_frozen(self, frozen: bool) -> None:
        if frozen != self._frozen:
            self._frozen = frozen  # first, so that nothing starts behind the order
            await self._have_done("freeze" if frozen else "thaw", "be paused or unpaused")

    async def is_frozen(self) -> bool:
        return self._frozen

    async def clear(self) -> None:
        if self._frozen:
            raise Paused
        await self._have_done("clear", "end its earlier processes")

    async def resize(self, spec: SandboxSpec) -> None:
        if spec.memory < self._spec.memory:
            require_room((await read_usage(self._link, 0))[1] or 0, spec.memory)
        resources = code_resources(spec, self._pod.plan.settings)
        await resize_pod(self._namespace.server, self._pod, resources)
        await self._have_done("limit", "limit its processes", spec.pids)
        argv = ["python", "-I", "-S", "-c", _PRINT_PROCESS_LIMIT]
        found = await self._link.result(self._link.start(argv, users.SCANNER), "be read back")
        self._spec, self._survey = spec, self._survey.model_copy(update={"processes": int(found)})

    def _start(
        self, argv: Sequence[str], role: Role, environment: Mapping[str, str], terminal: bool
    ) -> PodChannel:
        if self._frozen:
            raise Paused
        return self._link.start(argv, role, {**self._environment, **environment}, terminal)

    async def _have_done(self, order: str, what: str, *arguments: object) -> None:
        await self._link.result(self._link.order(True, order, *arguments), what)

    async def _end_with_lifeline(self) -> None:
        await self.lifeline.ended.wait()
        await self._pod.remove()
