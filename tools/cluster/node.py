"""One node: a containerd and a kubelet, with a cgroup and namespaces of their own."""

import hashlib
import json
import shlex
import sys
from pathlib import Path

import psutil
import tomlkit

from tools.cluster.images import PAUSE_IMAGE, share_store
from tools.cluster.processes import Processes, kill
from tools.cluster.programs import debian_root, program
from tools.engines.namespaced import cgroups_named, thaw

NODES = {"node1": "10.99.0.11", "node2": "10.99.0.12"}
_OLDER_KERNELS = ("no-landlock", "no-listener")
RUNTIME_CLASSES = ("plain", *_OLDER_KERNELS)
_HERE = Path(__file__).parent
_OLDER_RUNC = """#!/bin/sh
case " $* " in *" create "*) {edit} "$@" || exit ;; esac
exec /run/bin/runc "$@"
"""


def cgroup_of(folder: Path) -> str:
    return f"sandtower-cluster-{hashlib.sha256(bytes(folder)).hexdigest()[:8]}"


def remove_cgroups(name: str) -> None:
    for group in cgroups_named(name):
        group.rmdir()


class Node:
    """Its files are in a folder of its name, and outlast a power cut."""

    def __init__(self, processes: Processes, name: str) -> None:
        if name not in NODES:
            raise ValueError(f"There is no node {name!r}. The nodes are {' and '.join(NODES)}.")
        self.name = name
        self._processes = processes
        self._folder = processes.folder / name
        self._cgroup = cgroup_of(processes.folder)

    def install(self, image_store: Path) -> None:
        for name in ("bin", "cni", "lib", "log"):
            (self._folder / name).mkdir(parents=True)
        share_store(image_store, self._folder / "lib/containerd")
        self._install_programs()
        (self._folder / "address").write_text(NODES[self.name])
        (self._folder / "cni/pods.conflist").write_text(json.dumps(self._network()))
        (self._folder / "containerd.toml").write_text(tomlkit.dumps(self._containerd()))
        (self._folder / "kubelet.json").write_text(json.dumps(self._kubelet()))

    def power_on(self) -> None:
        command = ["sh", _HERE / "node.sh", self.name, self._cgroup]
        self._processes.start(self.name, command, wrapper=["unshare", "--pid", "--fork"])

    def power_off(self) -> None:
        thaw(f"{self._cgroup}/{self.name}")
        self._processes.kill(self.name)
        remove_cgroups(f"{self._cgroup}/{self.name}")

    def kill_kubelet(self) -> None:
        """The node starts it again, as systemd would."""
        self._processes.require(self.name)
        for child in psutil.Process(self._processes.pid(self.name)).children():
            if child.name() == "kubelet":
                kill(child.pid)

    def _install_programs(self) -> None:
        folder = self._folder / "bin"
        for name in ("containerd", "containerd-shim-runc-v2", "kubelet"):
            (folder / name).symlink_to(program(name))
        (folder / "runc").symlink_to(debian_root() / "usr/sbin/runc")
        for name in _OLDER_KERNELS:
            edit = shlex.join([sys.executable, "-IS", str(_HERE / "older_kernel.py"), name])
            (folder / name).write_text(_OLDER_RUNC.format(edit=edit))
            (folder / name).chmod(0o755)

    def _network(self) -> dict[str, object]:
        """Each pod has a link of its own, so all its packets are routed. No policy is enforced."""
        addresses = {
            "type": "host-local",
            "subnet": f"10.{100 + list(NODES).index(self.name)}.0.0/16",
            "routes": [{"dst": "0.0.0.0/0"}],
        }
        return {
            "cniVersion": "1.0.0",
            "name": "pods",
            "plugins": [{"type": "ptp", "ipam": addresses}],
        }

    def _containerd(self) -> dict[str, object]:
        runtimes = {
            name: {
                "runtime_type": "io.containerd.runc.v2",
                "options": {"BinaryName": f"/run/bin/{name if name in _OLDER_KERNELS else 'runc'}"},
            }
            for name in ("runc", *RUNTIME_CLASSES)
        }
        cri = {
            "sandbox_image": PAUSE_IMAGE,
            # Root may lack the right to either, when the machine is itself a container.
            "restrict_oom_score_adj": True,
            "disable_apparmor": True,
            "cni": {"bin_dir": f"{debian_root()}/usr/lib/cni", "conf_dir": f"{self._folder}/cni"},
            "containerd": {"runtimes": runtimes},
        }
        return {
            "version": 2,
            "disabled_plugins": ["io.containerd.internal.v1.opt"],  # which writes to /opt
            "plugins": {"io.containerd.grpc.v1.cri": cri},
        }

    def _kubelet(self) -> dict[str, object]:
        cluster = self._processes.folder
        return {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "address": NODES[self.name],
            "healthzPort": 0,
            "tlsCertFile": f"{cluster}/server.crt",
            "tlsPrivateKeyFile": f"{cluster}/server.key",
            "authentication": {"x509": {"clientCAFile": f"{cluster}/ca.crt"}},
            "nodeLeaseDurationSeconds": 12,  # it is renewed four times in that while
            "podPidsLimit": 1024,
            "cgroupDriver": "cgroupfs",
            "failCgroupV1": False,
            "failSwapOn": False,
            "resolvConf": "",
            # With these, it changes nothing on the machine and needs no more than root has.
            "protectKernelDefaults": True,
            "makeIPTablesUtilChains": False,
            "volumePluginDir": "/var/lib/kubelet/volume-plugins",
            "oomScoreAdj": 0,
            "maxOpenFiles": 20000,
            # A full disk must not cost the node its images, which it cannot pull again.
            "imageGCHighThresholdPercent": 100,
            "evictionHard": {"memory.available": "50Mi"},
        }
