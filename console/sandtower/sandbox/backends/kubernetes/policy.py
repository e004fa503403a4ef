"""Showing that the network policy is enforced, on a node that cannot bind sockets to the loopback.

A connection that fails proves nothing by itself. So a witness on the same node, which the policy
lets out, must first reach the very address that the sandbox then fails to reach.
"""

import asyncio
import dataclasses
import json
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from sandtower.core.errors import SandtowerError
from sandtower.core.spec import SandboxSpec
from sandtower.core.text import one_line
from sandtower.core.units import MIB
from sandtower.sandbox.backends.kubernetes import status
from sandtower.sandbox.backends.kubernetes.access.refusals import explained
from sandtower.sandbox.backends.kubernetes.access.server import ApiServer
from sandtower.sandbox.backends.kubernetes.manifest import Json, PodPlan
from sandtower.sandbox.backends.kubernetes.namespace import Namespace
from sandtower.sandbox.backends.kubernetes.pod import HeldPod, PodTaken
from sandtower.sandbox.backends.kubernetes.starter import PodStarter
from sandtower.sandbox.owner import claimed
from sandtower.sandbox.runtime import users

_API_SERVER = "the API server"
_CONNECT_SECONDS = 1.5  # long enough for a lost packet to be sent again
SETTLING_SECONDS = 10.0  # a network plugin takes a moment to learn of a new pod
_WITNESS_SECONDS = 60.0


class PolicyProof:
    """Each node's witness is heard once."""

    def __init__(self, namespace: Namespace, starter: PodStarter, owners: Path) -> None:
        self._owners = owners
        self._namespace = namespace
        self._starter = starter
        self._witnesses: dict[tuple[str, str | None], asyncio.Task[None]] = {}

    async def require_enforced(self, pod: HeldPod) -> None:
        if gap := await gap_in_policies(self._namespace.server, pod.plan.labels):
            raise _refusal(gap)
        await self._hear_witness(pod)
        if reached := await _reached_once_settled(pod, lambda names: not names):
            raise _refusal(f"the policy is not enforced: the pod reached {' and '.join(reached)}")

    async def _hear_witness(self, pod: HeldPod) -> None:
        key = status.node_of(pod.record), pod.plan.spec.runtime
        if key not in self._witnesses:
            spec = SandboxSpec(memory=64 * MIB, workspace=MIB, runtime=key[1])
            plan = dataclasses.replace(pod.plan, spec=spec, role="witness", node=key[0])
            self._witnesses[key] = self._namespace.background.start(self._call_witness(plan))
        witness = self._witnesses[key]
        if not (await asyncio.wait([witness], timeout=_WITNESS_SECONDS))[0]:
            raise PodTaken("The pod gave up its room to one that tries the network policy.")
        if witness.exception():
            self._witnesses.pop(key, None)
        witness.result()

    async def _call_witness(self, plan: PodPlan) -> None:
        async def reach(pod: HeldPod) -> list[str]:
            return await _reached_once_settled(pod, lambda names: _API_SERVER in names)

        # It has an owner of its own, since the task that called it may end while others wait.
        async with claimed(self._owners) as owner:
            own = dataclasses.replace(plan, annotations=owner.labels(plan.task))
            reached = await self._starter.ask(own, reach)
        if _API_SERVER not in reached:
            raise _refusal(
                "the policy cannot be tried, as even a pod that it lets out reached nothing"
            )


async def gap_in_policies(server: ApiServer, labels: Mapping[str, str]) -> str | None:
    """Why the namespace's policies would not shut a pod with these labels in, if they would not."""
    with explained("list network policies"):
        policies = (await server.request("GET", server.path("networkpolicies"))).body["items"]
    shut = set()
    for policy in policies:
        spec, name = policy["spec"], one_line(policy["metadata"]["name"])
        if selects(spec.get("podSelector", {}), labels):
            if spec.get("egress") or spec.get("ingress"):
                return f"the NetworkPolicy {name} lets some traffic through"
            shut.update(spec.get("policyTypes", ()))
    return None if shut >= {"Ingress", "Egress"} else "no NetworkPolicy denies all its traffic"


def selects(selector: Json, labels: Mapping[str, str]) -> bool:
    def holds(rule: Json) -> bool:
        listed, present = labels.get(rule["key"]) in rule.get("values", ()), rule["key"] in labels
        verdicts = {
            "In": listed,
            "NotIn": not listed,
            "Exists": present,
            "DoesNotExist": not present,
        }
        return verdicts[rule["operator"]]

    exact = selector.get("matchLabels", {}).items() <= labels.items()
    return bool(exact) and all(map(holds, selector.get("matchExpressions", ())))


async def _reached_once_settled(pod: HeldPod, is_right: Callable[[list[str]], bool]) -> list[str]:
    deadline, node = time.monotonic() + SETTLING_SECONDS, pod.record["status"]["hostIP"]
    while True:
        trial = pod.link.run(users.SERVICE, "reach", node, _CONNECT_SECONDS, environment=None)
        reached: list[str] = json.loads(await pod.link.result(trial, "try the network policy"))
        if is_right(reached) or time.monotonic() > deadline:
            return reached
        await asyncio.sleep(0.5)


def _refusal(reason: str) -> SandtowerError:
    return SandtowerError(
        "The sandbox's network cannot be shown to be closed, so no code ran. Its node cannot bind "
        f"sockets to the loopback, which takes Linux 5.14, and {reason}. Use newer nodes or "
        "another runtime, or deploy/network-policy.yaml with a network plugin that enforces it.",
        "hardening",
    )
