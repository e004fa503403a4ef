"""Getting a pod to run, however long the cluster takes, and saying what it waits for."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from sandtower.core.readings import Holdup
from sandtower.core.units import format_duration
from sandtower.sandbox.api import Progress
from sandtower.sandbox.backends.kubernetes.manifest import PodPlan
from sandtower.sandbox.backends.kubernetes.namespace import Namespace
from sandtower.sandbox.backends.kubernetes.pod import PULL_PATIENCE, HeldPod, PodTaken
from sandtower.sandbox.backends.kubernetes.status import Wait

T = TypeVar("T")

_PULL_LIMIT = f", for up to {format_duration(PULL_PATIENCE)}"
_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 15.0


class PodStarter:
    """Until a pod has been put to use, one that the cluster takes away is simply replaced."""

    def __init__(self, namespace: Namespace) -> None:
        self._namespace = namespace
        self._holdups: dict[object, tuple[str, Holdup]] = {}

    def holdups(self) -> dict[str, Holdup]:
        return dict(self._holdups.values())

    async def start(
        self,
        plan: PodPlan,
        greet: Callable[[HeldPod], Awaitable[T]],
        progress: Progress = lambda _: None,
    ) -> tuple[HeldPod, T]:
        """A running pod, and what `greet` made of it. If this fails, nothing is left."""
        key, pause = object(), _FIRST_PAUSE

        def tell(wait: Wait | None) -> None:
            before = self._holdups.pop(key, None)
            if wait:
                since = before[1].since if before else time.time()
                self._holdups[key] = plan.task, Holdup(**wait._asdict(), since=since)
                if not before or before[1].kind != wait.kind:
                    most = _PULL_LIMIT if wait.kind == "image" else ""
                    progress(f"Waiting for the cluster{most}: {wait.reason}")

        try:
            while True:
                pod = HeldPod(self._namespace, plan, tell)
                try:
                    await pod.start()
                    return pod, await greet(pod)
                except BaseException as error:
                    await pod.remove()
                    if not isinstance(error, PodTaken):
                        raise
                    tell(Wait("other", str(error)))
                await asyncio.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE)
        finally:
            tell(None)

    async def ask(
        self,
        plan: PodPlan,
        question: Callable[[HeldPod], Awaitable[T]],
        progress: Progress = lambda _: None,
    ) -> T:
        """Start a pod for the sake of one answer."""
        pod, answer = await self.start(plan, question, progress)
        await pod.remove()
        return answer
