"""etcd, the API server, the controller manager and the scheduler."""

import json

from tools.cluster.processes import Processes
from tools.cluster.programs import program

ADDRESS = "10.99.0.1"
# The API server has the service's address and port itself, so no kube-proxy is needed.
SERVICE_ADDRESS = "10.96.0.1"
PORT = 443
USERS = "sandtower-users"
_ETCD = "http://127.0.0.1:2379"
# A node counts as lost after this long, and its pods are evicted after as long again.
_GRACE_SECONDS = 15
_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["ResponseStarted", "ResponseComplete", "Panic"],  # one line for each call
    "rules": [{"level": "Metadata", "userGroups": [USERS]}],
}


def start_etcd(processes: Processes) -> None:
    flags = [
        *("--data-dir=etcd", "--unsafe-no-fsync", "--logger=zap", "--log-level=warn"),
        *("--heartbeat-interval=10", "--election-timeout=100"),  # it elects itself sooner
        f"--listen-client-urls={_ETCD}",
        f"--advertise-client-urls={_ETCD}",
        "--listen-peer-urls=http://127.0.0.1:2380",
    ]
    processes.start("etcd", [program("etcd"), *flags])


def start_api_server(processes: Processes) -> None:
    (processes.folder / "audit.json").write_text(json.dumps(_AUDIT_POLICY))
    flags = {
        "etcd-servers": _ETCD,
        "secure-port": PORT,
        "advertise-address": ADDRESS,
        "service-cluster-ip-range": "10.96.0.0/24",
        "tls-cert-file": "server.crt",
        "tls-private-key-file": "server.key",
        "client-ca-file": "ca.crt",
        "authorization-mode": "Node,RBAC",
        "kubelet-client-certificate": "admin.crt",
        "kubelet-client-key": "admin.key",
        "kubelet-certificate-authority": "ca.crt",
        "kubelet-preferred-address-types": "InternalIP",
        "service-account-issuer": "https://cluster.invalid",
        "service-account-key-file": "server.key",
        "service-account-signing-key-file": "server.key",
        "default-not-ready-toleration-seconds": _GRACE_SECONDS,
        "default-unreachable-toleration-seconds": _GRACE_SECONDS,
        "audit-policy-file": "audit.json",
        "audit-log-path": "audit.log",
        "audit-log-maxsize": 100_000,  # in megabytes, so that it is never rotated
    }
    _start(processes, "apiserver", flags)


def start_controllers(processes: Processes) -> None:
    both = {"kubeconfig": "inside.conf", "leader-elect": "false", "secure-port": 0}
    flags = {
        "service-account-private-key-file": "server.key",
        "root-ca-file": "ca.crt",
        "flex-volume-plugin-dir": "volume-plugins",
        "node-eviction-rate": 10,
        "node-monitor-period": "1s",
        "node-monitor-grace-period": f"{_GRACE_SECONDS}s",
    }
    _start(processes, "controller-manager", both | flags)
    _start(processes, "scheduler", both)


def _start(processes: Processes, name: str, flags: dict[str, object]) -> None:
    arguments = [f"--{flag}={value}" for flag, value in flags.items()]
    processes.start(name, [program(f"kube-{name}"), *arguments])
