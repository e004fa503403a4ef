"""Judging a cluster and a namespace. Each fix is a suggestion: nothing here changes them."""

import asyncio

from sandtower.core.cluster import ClusterSettings
from sandtower.core.errors import SandtowerError
from sandtower.core.findings import Finding, fail, ok, warn
from sandtower.core.spec import SandboxSpec
from sandtower.core.text import one_line
from sandtower.sandbox.backends.kubernetes.access.refusals import BIND_THE_ROLE, explained
from sandtower.sandbox.backends.kubernetes.access.server import ApiRefusal, ApiServer
from sandtower.sandbox.backends.kubernetes.manifest import PodPlan
from sandtower.sandbox.backends.kubernetes.policy import gap_in_policies

OLDEST, FIRST_TO_RESIZE = 30, 33

# All that deploy/role.yaml gives, by API group, resource and part.
RIGHTS = {
    ("", "pods", ""): ("create", "get", "list", "watch", "delete"),
    ("", "pods", "exec"): ("create", "get"),
    ("", "pods", "resize"): ("patch",),
    ("", "events", ""): ("list",),
    ("", "resourcequotas", ""): ("list",),
    ("batch", "jobs", ""): ("create", "get", "patch", "delete"),
    ("coordination.k8s.io", "leases", ""): ("create", "get", "delete"),
    ("networking.k8s.io", "networkpolicies", ""): ("list",),
}
_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


async def examine_cluster(server: ApiServer, settings: ClusterSettings) -> list[Finding]:
    return [
        _connection(server),
        await _rights(server),
        await _pod_security(server),
        await _policies(server, settings),
        await _quotas(server),
    ]


def _connection(server: ApiServer) -> Finding:
    detail = f"Kubernetes {server.version} at {server.address}, namespace {server.namespace}."
    if server.minor < OLDEST:
        return fail("cluster", detail, f"Upgrade it to 1.{OLDEST} or later.")
    if server.minor < FIRST_TO_RESIZE:
        return warn(
            "cluster", detail, f"From 1.{FIRST_TO_RESIZE}, a running task's limits can change."
        )
    return ok("cluster", detail)


async def _rights(server: ApiServer) -> Finding:
    async def lack(group: str, resource: str, part: str, verb: str) -> str:
        wish = {"group": group, "resource": resource, "subresource": part, "verb": verb}
        body = {"spec": {"resourceAttributes": {**wish, "namespace": server.namespace}}}
        allowed = (await server.request("POST", _REVIEWS, body)).body["status"]["allowed"]
        return "" if allowed else f"{verb} {resource}/{part}".rstrip("/")

    with explained("review your rights"):
        lacks = await asyncio.gather(
            *(lack(*on, verb) for on, verbs in RIGHTS.items() for verb in verbs)
        )
    if lacking := ", ".join(filter(None, lacks)):
        detail = "you have no rights" if all(lacks) else f"you may not: {lacking}"
        return fail("role", f"In {server.namespace}, {detail}.", f"{BIND_THE_ROLE}.")
    return ok("role", "You have every right that Sandtower uses.")


async def _pod_security(server: ApiServer) -> Finding:
    """The role cannot read the namespace's labels, so this asks about a pod that is never made."""
    lax = {"containers": [{"name": "none", "image": "none.invalid/never-run:1"}]}
    body = {"metadata": {"generateName": "sandtower-doctor-"}, "spec": lax}
    try:
        await server.request("POST", server.path("pods"), body, query={"dryRun": "All"})
    except ApiRefusal as refusal:
        if 'PodSecurity "restricted' in refusal.message:
            return ok("pod security", "The namespace enforces the level `restricted`.")
    return warn(
        "pod security",
        "Sandboxes meet the level `restricted`, but the namespace was not seen to enforce it.",
        "Optionally, label it as deploy/namespace.yaml does.",
    )


async def _policies(server: ApiServer, settings: ClusterSettings) -> Finding:
    try:
        gap = await gap_in_policies(server, PodPlan(SandboxSpec(), "", "", {}, settings).labels)
    except SandtowerError:
        gap = "the policies cannot be listed"
    if gap:
        detail = f"A sandbox's own filter is its only network wall, since {gap}."
        return warn("network policy", detail, "Apply deploy/network-policy.yaml there.")
    return ok(
        "network policy", "One denies all traffic. Sandboxes do not count on its being enforced."
    )


async def _quotas(server: ApiServer) -> Finding:
    try:
        quotas = (await server.request("GET", server.path("resourcequotas"))).body["items"]
    except ApiRefusal:
        return warn("quota", "The quotas cannot be listed.", f"{BIND_THE_ROLE}.")
    uses = [
        f"{name} {quota['status'].get('used', {}).get(name, 0)} of {most}"
        for quota in quotas
        for name, most in quota["status"].get("hard", {}).items()
    ]
    if uses:
        return ok("quota", one_line(f"In use: {', '.join(uses)}.", 600))
    fix = "Optionally, apply one like deploy/examples/quota.yaml."
    return warn("quota", "None was found, so only `slots` bounds what tasks take.", fix)
