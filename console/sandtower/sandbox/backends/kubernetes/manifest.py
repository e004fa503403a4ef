"""The pod that a sandbox is made from."""

import math
import re
import secrets
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from sandtower.core.cluster import ClusterSettings, Toleration
from sandtower.core.errors import UsageError
from sandtower.core.spec import SandboxSpec
from sandtower.core.units import MIB
from sandtower.sandbox.api import WORKSPACE
from sandtower.sandbox.backends.kubernetes.guest.names import (
    GRACE,
    PORTER_PROGRAM,
    SPAWNER_PROGRAM,
    UNHEARD,
)
from sandtower.sandbox.backends.limits import require_some_of_each
from sandtower.sandbox.guest.layout import MARKED_GROUP, SCRIPTS
from sandtower.sandbox.runtime import users

Json = dict[str, Any]

MANAGED = {"app.kubernetes.io/managed-by": "sandtower"}
_ROLE_LABEL, _TASK_LABEL = "sandtower/role", "sandtower/task"
PREPARE_CONTAINER, CODE_CONTAINER, KEEPER_CONTAINER = "prepare", "code", "keeper"

_USERS = range(1 << 20, 1 << 30)
_KEEPER_MEMORY = 192 * MIB  # most of it for the relay's buffers
_KEEPER_RESOURCES = {
    "requests": {"cpu": "25m", "memory": "32Mi"},
    "limits": {"cpu": "500m", "memory": str(_KEEPER_MEMORY)},
}
_LOST_NODE_SECONDS = 30  # by default, a pod waits five minutes for a node that has gone
_NODE_TAINTS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
_DNS_NAME = re.compile(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?")
# A mesh's proxy would listen on the loopback, and so be a way out.
_NO_MESH = {"sidecar.istio.io/inject": "false", "istio.io/dataplane-mode": "none"}

# The kubelet mounts a file of the node's disk, which anybody can write, for a container's last
# words. This folder is shut, and the code sees it read-only, so it stays shut.
_SHUT = f"{SCRIPTS}/.shut"
# A volume belongs to root, so the code's user makes a folder in it, which becomes the workspace.
# That user gets a name, and IPv4 comes first, or `python -m http.server` would try IPv6 alone.
_PREPARE = f"""\
import os
os.umask(0o022)
os.mkdir('/volume/files')
os.mkdir('{_SHUT}'); open('{_SHUT}/log', 'w'); os.chmod('{_SHUT}', 0)
known = open('/etc/passwd', 'rb').read() if os.access('/etc/passwd', os.R_OK) else b''
own = b'sandbox:x:%d:%d::/tmp:/bin/sh\\n' % (os.getuid(), os.getgid())
with open('{SCRIPTS}/.passwd', 'wb') as file: file.write(own + known)
with open('{SCRIPTS}/.gai.conf', 'w') as file: file.write('precedence ::ffff:0:0/96 100\\n')
"""
# Programs come with the first exec, which keeps each pod's record small.
_AWAIT_PROGRAM = f"""\
import os, sys, time
end = time.monotonic() + float(sys.argv[2])
while not os.path.exists(sys.argv[1]):
 time.sleep(.02)
 if time.monotonic() > end: sys.exit({UNHEARD})
exec(open(sys.argv[1], 'rb').read(), dict())
"""


@dataclass(frozen=True)
class PodPlan:
    """All that decides what a pod is like. A witness is a pod that the network policy lets out."""

    spec: SandboxSpec
    image: str
    task: str
    annotations: Mapping[str, str]
    settings: ClusterSettings
    pulls: bool = True  # whether a node that lacks the image may fetch it
    role: Literal["sandbox", "witness"] = "sandbox"
    node: str | None = None

    @property
    def labels(self) -> dict[str, str]:
        return {**MANAGED, **_NO_MESH, _ROLE_LABEL: self.role, _TASK_LABEL: _as_name(self.task)}


def validate(spec: SandboxSpec) -> None:
    if spec.mounts:
        raise UsageError(
            f"A pod cannot mount {spec.mounts[0].source}, which is a path of this machine. "
            "Copy it in with --input, or name a volume claim in `claims` under [kubernetes]."
        )
    if spec.runtime and not _DNS_NAME.fullmatch(spec.runtime):
        raise UsageError(f"{spec.runtime!r} cannot be the name of a RuntimeClass. Check --runtime.")
    require_some_of_each(spec)
    gpu_count(spec)


def gpu_count(spec: SandboxSpec) -> int:
    if spec.gpus is None:
        return 0
    text = spec.gpus.strip("\"' ").removeprefix("count=")
    if not re.fullmatch("[1-9][0-9]{0,3}", text):
        raise UsageError(
            f"A cluster chooses the GPUs itself, so it cannot give {spec.gpus!r}. "
            "Write how many, as in --gpus 1."
        )
    return int(text)


def pod_manifest(plan: PodPlan, owner: Json, shunned_nodes: Collection[str]) -> Json:
    """Each has a user of its own, since the process limit counts a user's on the whole node."""
    spec, settings, user = plan.spec, plan.settings, secrets.choice(_USERS)
    metadata = {
        "name": f"sandtower-{_as_name(plan.task)}-{secrets.token_hex(3)}",
        "labels": plan.labels,
        "annotations": {**plan.annotations, "linkerd.io/inject": "disabled"},
        "ownerReferences": [owner],
    }
    body = {
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 0,
        "shareProcessNamespace": True,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "hostname": "sandbox",
        "dnsPolicy": "None",
        "dnsConfig": {"nameservers": ["127.0.0.1"]},
        "securityContext": pod_security(),
        "initContainers": [_prepare(plan, user), _code(plan, user)],
        "containers": [_keeper(plan)],
        "volumes": _volumes(spec, settings),
        "nodeSelector": settings.node_selector,
        "tolerations": _tolerations(settings),
        "affinity": {"nodeAffinity": _affinity(plan.node, shunned_nodes)},
        "imagePullSecrets": [{"name": name} for name in settings.pull_secrets],
        "runtimeClassName": spec.runtime,
    }
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": body}


def code_resources(spec: SandboxSpec, settings: ClusterSettings) -> Json:
    gpus = {settings.gpu_resource: str(count)} if (count := gpu_count(spec)) else {}
    return {
        "requests": {
            "cpu": f"{math.ceil(1000 * spec.cpus * settings.reserve_cpu)}m",
            "memory": str(math.ceil(spec.memory * settings.reserve_memory)),
        },
        "limits": {"cpu": f"{math.ceil(1000 * spec.cpus)}m", "memory": str(spec.memory), **gpus},
    }


def workspace_size(spec: SandboxSpec) -> int:
    """The kubelet makes no volume in memory larger than the whole pod's limit."""
    return min(spec.workspace, spec.memory + _KEEPER_MEMORY)


def pod_security() -> Json:
    return {
        "runAsNonRoot": True,
        "runAsUser": users.KEEPER.user,
        "runAsGroup": users.KEEPER.group,
        "seccompProfile": {"type": "RuntimeDefault"},
    }


def container_security() -> Json:
    return {
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "capabilities": {"drop": ["ALL"]},
    }


def _container(plan: PodPlan, name: str, user: int | None, *python: str) -> Json:
    ids = {"runAsUser": user, "runAsGroup": MARKED_GROUP} if user else {}
    return {
        "name": name,
        "image": plan.image,
        "imagePullPolicy": None if plan.pulls else "Never",
        "command": ["python", "-I", "-S", "-c", *python, f"sandtower-{name}"],
        "workingDir": "/",
        "resources": _KEEPER_RESOURCES,
        "securityContext": container_security() | ids,
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }


def _prepare(plan: PodPlan, user: int) -> Json:
    mounts = [_mount("workspace", "/volume"), _mount("scripts", SCRIPTS)]
    return _container(plan, PREPARE_CONTAINER, user, _PREPARE) | {"volumeMounts": mounts}


def _code(plan: PodPlan, user: int) -> Json:
    """A sidecar, so that it starts again by itself, and ends with the keeper."""
    claims = enumerate(plan.settings.claims.values())
    mounts = [
        *_disks(read_only=False),
        _mount("scripts", SCRIPTS, read_only=True),
        _mount("scripts", "/etc/passwd", read_only=True, part=".passwd"),
        _mount("scripts", "/etc/gai.conf", read_only=True, part=".gai.conf"),
        *(_mount(f"claim-{number}", folder, read_only=True) for number, folder in claims),
    ]
    return _container(plan, CODE_CONTAINER, user, _AWAIT_PROGRAM, SPAWNER_PROGRAM, "inf") | {
        "restartPolicy": "Always",
        "resources": code_resources(plan.spec, plan.settings),
        "terminationMessagePath": f"{_SHUT}/log",
        "volumeMounts": mounts,
    }


def _keeper(plan: PodPlan) -> Json:
    keeper = _container(plan, KEEPER_CONTAINER, None, _AWAIT_PROGRAM, PORTER_PROGRAM, str(GRACE))
    return keeper | {"volumeMounts": [*_disks(read_only=True), _mount("scripts", SCRIPTS)]}


def _disks(read_only: bool) -> list[Json]:
    return [
        _mount("workspace", WORKSPACE, read_only, part="files"),
        _mount("tmp", "/tmp", read_only),
        _mount("shm", "/dev/shm", read_only),
    ]


def _mount(volume: str, path: str, read_only: bool = False, part: str | None = None) -> Json:
    return {"name": volume, "mountPath": path, "readOnly": read_only, "subPath": part}


def _volumes(spec: SandboxSpec, settings: ClusterSettings) -> list[Json]:
    sizes = {
        "workspace": workspace_size(spec),
        "tmp": spec.memory // 8,
        "shm": spec.memory // 16,
        "scripts": 128 * MIB,
    }
    return [
        *(
            {"name": n, "emptyDir": {"medium": "Memory", "sizeLimit": str(s)}}
            for n, s in sizes.items()
        ),
        *(
            {"name": f"claim-{n}", "persistentVolumeClaim": {"claimName": claim, "readOnly": True}}
            for n, claim in enumerate(settings.claims)
        ),
    ]


def _tolerations(settings: ClusterSettings) -> list[Json]:
    named = {toleration.key for toleration in settings.tolerations}
    short = [
        Toleration(key=key, operator="Exists", effect="NoExecute", seconds=_LOST_NODE_SECONDS)
        for key in _NODE_TAINTS
        if key not in named
    ]
    return [
        {**one.model_dump(exclude={"seconds"}), "tolerationSeconds": one.seconds}
        for one in (*settings.tolerations, *short)
    ]


def _affinity(node: str | None, shunned: Collection[str]) -> Json:
    def term(operator: str, names: Collection[str]) -> Json:
        fields = [{"key": "metadata.name", "operator": operator, "values": [n]} for n in names]
        return {"matchFields": fields}

    if node:
        terms = {"nodeSelectorTerms": [term("In", [node])]}
        return {"requiredDuringSchedulingIgnoredDuringExecution": terms}
    preferred = [{"weight": 100, "preference": term("NotIn", shunned)}] if shunned else []
    return {"preferredDuringSchedulingIgnoredDuringExecution": preferred}


def _as_name(task: str) -> str:
    return re.sub("[^a-z0-9]+", "-", task.lower())[:40].strip("-") or "task"
