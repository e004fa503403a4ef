"""The configuration that a sandbox's container is created with."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from sandtower.core.errors import UsageError
from sandtower.core.spec import Limits, SandboxSpec
from sandtower.core.units import GIB, KIB
from sandtower.sandbox.api import CODE_USER, DISKS, WORKSPACE, Role
from sandtower.sandbox.backends.docker import optins
from sandtower.sandbox.backends.docker.engine import Engine, EngineInfo
from sandtower.sandbox.backends.limits import require_some_of_each
from sandtower.sandbox.guest.layout import SCRIPTS
from sandtower.sandbox.mounts import normal, within
from sandtower.sandbox.runtime import programs, users
from sandtower.sandbox.runtime.environment import container_environment

BUILTIN_SECCOMP = "seccomp=builtin"
SHMALL = "kernel.shmall"  # the pages of System V shared memory, which outlast their processes


class HostIds(NamedTuple):
    """The code's user and group as the engine knows them, outside any user namespace."""

    user: int
    group: int


UNMAPPED = HostIds(CODE_USER, CODE_USER)


def container_config(
    engine: Engine,
    spec: SandboxSpec,
    image: str,
    inherited: Mapping[str, Any],
    labels: Mapping[str, str],
    limits: Limits,
    code: HostIds = UNMAPPED,
) -> dict[str, Any]:
    """The body of the create request. `inherited` is the image's own configuration."""
    environment = container_environment(variables_of(inherited), spec)
    binds = [optins.bind(engine, mount) for mount in spec.mounts]
    seccomp = [BUILTIN_SECCOMP] if engine.info.seccomp_on_request else []
    host = {
        **resources(spec),
        "AutoRemove": True,
        "Init": True,
        "NetworkMode": "none",
        "IpcMode": "private",
        "ReadonlyRootfs": True,
        "CapDrop": ["ALL"],
        "SecurityOpt": ["no-new-privileges", *seccomp],
        "LogConfig": {"Type": "none"},
        "Mounts": [_workspace(spec, labels, limits, code), *binds],
        "Tmpfs": {**_covers(inherited, spec), **_scratch(spec)},
        "Sysctls": {SHMALL: str(spec.memory // 16 // (4 * KIB))},
        "Ulimits": _ulimits(spec),
        "Runtime": spec.runtime or "",
        "DeviceRequests": optins.gpu_requests(spec.gpus),
    }
    if engine.info.cgroup_version == 1:
        host["MemorySwappiness"] = 0  # for kernels that do not account for swap
    else:
        host["CgroupnsMode"] = "private"
    return {
        "Image": image,
        "Entrypoint": programs.command("keeper"),
        "Cmd": [],
        "User": user_of(users.KEEPER),
        "WorkingDir": "/",
        "Env": [f"{name}={value}" for name, value in environment.items()],
        "Labels": dict(labels),
        "Hostname": "sandbox",
        "Healthcheck": {"Test": ["NONE"]},
        # The lifeline: stdin closes with the one connection that is attached to it.
        "OpenStdin": True,
        "StdinOnce": True,
        "AttachStdin": True,
        "HostConfig": host,
    }


def validate(info: EngineInfo, spec: SandboxSpec) -> None:
    if spec.runtime and spec.runtime not in info.runtimes:
        raise UsageError(
            f"The engine has no runtime {spec.runtime!r}, only {', '.join(info.runtimes)}. "
            "Register it in the engine's daemon.json, or leave out --runtime."
        )
    if spec.cpus > info.cpus:
        raise UsageError(
            f"The engine has {info.cpus} CPUs, fewer than the {spec.cpus:g} asked for. "
            f"Use --cpus {info.cpus} or less."
        )
    require_some_of_each(spec)
    optins.gpu_requests(spec.gpus)


def user_of(role: Role) -> str:
    return f"{role.user}:{role.group}"


def variables_of(config: Mapping[str, Any]) -> dict[str, str]:
    """The variables in the configuration of an image or a container."""
    entries = (entry.partition("=") for entry in config.get("Env") or ())
    return {name: value for name, _, value in entries}


def resources(spec: SandboxSpec) -> dict[str, int]:
    """The limits that can also be changed while the container runs."""
    return {
        "Memory": spec.memory,
        "MemorySwap": spec.memory,
        "NanoCpus": round(spec.cpus * 1e9),
        "PidsLimit": spec.pids,
    }


def _workspace(
    spec: SandboxSpec, labels: Mapping[str, str], limits: Limits, code: HostIds
) -> dict[str, Any]:
    """A volume, because the engine can copy neither into nor out of a plain tmpfs mount."""
    # Folders take inodes too. Each pins about a kibibyte, which `size` does not count.
    inodes = min(2 * limits.files + 2, spec.memory // (8 * KIB))
    options = (
        f"size={spec.workspace},nr_inodes={inodes},uid={code.user},gid={code.group},mode=0755,"
        "nosuid,nodev,strictatime"  # a write through a memory map moves no other time
    )
    driver = {"Name": "local", "Options": {"type": "tmpfs", "device": "tmpfs", "o": options}}
    return {
        "Type": "volume",
        "Target": WORKSPACE,
        "VolumeOptions": {"NoCopy": True, "Labels": dict(labels), "DriverConfig": driver},
    }


def _scratch(spec: SandboxSpec) -> dict[str, str]:
    def share(part: int) -> str:
        size = spec.memory // part
        return f"size={size},nr_inodes={max(size // (4 * KIB), 64)},mode=1777"

    keeper = f"uid={users.KEEPER.user},gid={users.KEEPER.group}"
    return {
        "/tmp": f"exec,{share(8)}",
        "/dev/shm": share(16),
        SCRIPTS: f"size={spec.memory},mode=0755,{keeper}",
    }


def _covers(inherited: Mapping[str, Any], spec: SandboxSpec) -> dict[str, str]:
    """An image's VOLUME would be a writable, unbounded folder on the engine's disk."""
    taken = {*DISKS, *(normal(mount.target) for mount in spec.mounts)}
    volumes = {normal(path) for path in inherited.get("Volumes") or ()} - taken
    for path in volumes:
        if within(path, WORKSPACE):
            raise UsageError(
                f"The image declares a VOLUME at {path}, inside the workspace, where it could be "
                "neither bounded nor saved. Build the image without it."
            )
    return dict.fromkeys(sorted(volumes), "ro,size=4k")


def _ulimits(spec: SandboxSpec) -> list[dict[str, object]]:
    bounds = {"core": 0}
    if not any(mount.writable for mount in spec.mounts):
        # A sparse file takes no room here, but the engine would send all its zeros in a snapshot.
        bounds["fsize"] = max(4 * GIB, 2 * spec.memory, 2 * spec.workspace)
    return [{"Name": name, "Soft": bound, "Hard": bound} for name, bound in bounds.items()]
