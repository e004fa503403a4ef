"""A pod's hardening, by the cluster's record and from inside, against what was asked for."""

from collections.abc import Iterator

from sandtower.core.readings import Check, Receipt
from sandtower.core.spec import SandboxSpec
from sandtower.core.text import one_line
from sandtower.core.units import format_size
from sandtower.sandbox.api import DISKS, WORKSPACE, InsideView
from sandtower.sandbox.backends.comparing import compare, count_found, listed, size_found
from sandtower.sandbox.backends.kubernetes import status
from sandtower.sandbox.backends.kubernetes.manifest import (
    CODE_CONTAINER,
    Json,
    gpu_count,
    workspace_size,
)
from sandtower.sandbox.backends.kubernetes.pod import HeldPod
from sandtower.sandbox.backends.kubernetes.survey import WallSurvey
from sandtower.sandbox.guest.proc import field
from sandtower.sandbox.runtime import cgroup, users

_KERNELS_OWN = ("/proc", "/dev/mqueue")
_HOST_NAMESPACES = ("hostNetwork", "hostPID", "hostIPC")

_WEAKER = (
    "The pod has a network interface. A filter keeps the code's TCP on the loopback, and allows "
    "no UDP, IPv6 or 32-bit program. Making a socket can fail with EINTR if a signal arrives.",
    "The process limit is the user's and not a cgroup's, so a block that reaches it may be told as "
    "a plain error. The node may have a lower limit.",
    "Running out of memory on cgroup v2, or `kill -9 -1`, ends all the code's processes and not "
    "only one block's. The files stay.",
    "A pause is a stop signal, which code can arrange to undo.",
    "Only the memory limit bounds the number of files, and System V shared memory.",
    "A write through a memory map may be found only by the last snapshot.",
    "The relays share the keeper's user, and the code's sockets count against the keeper's memory.",
    "It may outlive its owner by 45 seconds.",
    "Code, secrets and files pass through the API server and the kubelet, and whoever may exec "
    "into the namespace's pods can enter it.",
)
_BY_POLICY = (
    "Only the cluster's NetworkPolicy keeps the code's TCP in. It was shown to be enforced when "
    "the pod started, and is not tried again. A filter allows no UDP, IPv6 or 32-bit program."
)
_CLEARED = (
    "The node has no Landlock to keep blocks apart, so all processes are ended before each block, "
    "a shell's too, and there is no kernel."
)


def receipt(spec: SandboxSpec, pod: HeldPod, survey: WallSurvey, inside: InsideView) -> Receipt:
    record, weaker = pod.record, list(_WEAKER)
    if not survey.tcp_is_bound:
        weaker[0] = _BY_POLICY
    if survey.reaches_blocks:
        weaker.insert(1, _CLEARED)
    return Receipt(
        image=pod.plan.image,
        digest=status.image_digest(record),
        runtime=record["spec"].get("runtimeClassName") or "the cluster's default",
        node=status.node_of(record),
        checks=(
            *_identity(pod, inside),
            *_walls(pod, survey),
            *_limits(spec, record, survey, inside),
            _workspace(workspace_size(pod.plan.spec), inside),
            *_opt_ins(spec, pod),
        ),
        weaker=tuple(weaker),
    )


def _identity(pod: HeldPod, inside: InsideView) -> Iterator[Check]:
    code, keeper = inside.code_status, inside.files.get("/proc/self/status", "")
    user = str(status.container_spec(pod.manifest, CODE_CONTAINER)["securityContext"]["runAsUser"])
    yield compare("user", user, field(code, "Uid") or "unknown")
    yield compare("workspace owner", user, str(inside.disks[WORKSPACE].owner))
    yield compare("keeper", str(users.KEEPER.user), field(keeper, "Uid") or "unknown")
    held = [field(s, name) for s in (code, keeper) for name in ("CapEff", "CapPrm", "CapBnd")]
    yield compare("capabilities", "none", *(m if m.strip("0") else "none" for m in held if m))
    yield compare("no-new-privileges", "on", {"1": "on", "0": "off"}.get(field(code, "NoNewPrivs")))
    # The code's own filters would pass for the runtime's, but the keeper has none of its own.
    filtered = "default" if field(keeper, "Seccomp") == "2" else "off"
    has_own_kernel = filtered == "off" and pod.plan.spec.runtime
    yield compare("seccomp", "default", None if has_own_kernel else filtered)


def _walls(pod: HeldPod, survey: WallSurvey) -> Iterator[Check]:
    record, asked = pod.record, pod.manifest
    strangers = [f"a listener on port {port}" for port in survey.listening]
    yield compare("network", "none", listed([*survey.open_ways, *strangers]))
    apart = "by ending earlier ones" if survey.reaches_blocks else "by Landlock"
    unsafe = survey.reaches_spawner or not survey.limits_hold
    yield compare("blocks kept apart", apart, "not at all" if unsafe else apart)
    yield compare(
        "root file system", "read-only", "writable" if "/" in survey.writable else "read-only"
    )
    others = (
        place for place in survey.writable if place != "/" and not place.startswith(_KERNELS_OWN)
    )
    yield compare("writable", listed(DISKS), one_line(listed(set(others))))
    yield compare("cluster's token", "none", "mounted" if survey.has_token else "none")
    yield compare(
        "shared namespaces", "none", listed(n for n in _HOST_NAMESPACES if record["spec"].get(n))
    )
    yield compare("containers", _containers(asked), _containers(record))
    yield compare("mounts", _claims(asked), _claims(record))
    owners = [
        [owner["uid"] for owner in one["metadata"].get("ownerReferences", ())]
        for one in (asked, record)
    ]
    yield compare("lifeline", "on", "on" if owners[0] == owners[1] else "off")


def _limits(
    spec: SandboxSpec, record: Json, survey: WallSurvey, inside: InsideView
) -> Iterator[Check]:
    asked = status.container_spec(record, CODE_CONTAINER)["resources"].get("limits", {})
    found = cgroup.parse_ceilings({} if inside.stale else inside.files)

    def both(name: str, inner: float | None) -> list[float]:
        return [status.quantity(asked.get(name, "")), *([] if inner is None else [inner])]

    memories = (size_found(memory, spec.memory) for memory in both("memory", found.memory))
    yield compare("memory", format_size(spec.memory), *memories)
    if found.swap == 0 or field(inside.files.get("/proc/meminfo", ""), "SwapTotal") == "0":
        yield compare("swap", "none", "none")
    else:
        yield Check(setting="swap", expected="none", found="as the node allows", ok=None)
    near = (
        spec.cpus if abs(cpus - spec.cpus) < 0.0011 else cpus for cpus in both("cpu", found.cpus)
    )
    yield compare("cpus", count_found(spec.cpus), *map(count_found, near))
    yield compare("pids", count_found(spec.pids), count_found(survey.processes))


def _workspace(wanted: int, inside: InsideView) -> Check:
    size = inside.disks[WORKSPACE].size or cgroup.UNLIMITED
    return compare("workspace", format_size(wanted), size_found(size, wanted))


def _opt_ins(spec: SandboxSpec, pod: HeldPod) -> Iterator[Check]:
    if spec.runtime:
        yield compare(
            "runtime", spec.runtime, pod.record["spec"].get("runtimeClassName", "the default")
        )
    if spec.gpus:
        limits = status.container_spec(pod.record, CODE_CONTAINER)["resources"]["limits"]
        yield compare(
            "gpus", str(gpu_count(spec)), limits.get(pod.plan.settings.gpu_resource, "none")
        )


def _containers(pod: Json) -> str:
    return one_line(listed(container["name"] for container in status.containers(pod)))


def _claims(pod: Json) -> str:
    """All that the code has mounted but the pod's own memory, which a webhook may add to."""
    volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
    found = []
    for mount in status.container_spec(pod, CODE_CONTAINER)["volumeMounts"]:
        volume = volumes[mount["name"]]
        if volume.get("emptyDir", {}).get("medium") != "Memory":
            source = volume.get("persistentVolumeClaim", {}).get("claimName", mount["name"])
            found.append(f"{source}:{mount['mountPath']}:{'ro' if mount.get('readOnly') else 'rw'}")
    return one_line(listed(found), 2000)
