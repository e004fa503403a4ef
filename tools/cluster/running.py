"""What tests and benchmarks can do with a cluster that runs. Every method blocks."""

import contextlib
import functools
import json
import os
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

import requests

from tools.cluster import control_plane
from tools.cluster.api import AdminApi, Object
from tools.cluster.fake_nodes import faking_nodes
from tools.cluster.gateway import Gateway
from tools.cluster.namespaces import Namespace
from tools.cluster.node import NODES, Node
from tools.cluster.policy import enforcing
from tools.cluster.processes import Processes, run, wait_for
from tools.cluster.programs import program


class Cluster:
    """The cluster in a folder. Any number of processes may have one of these for it.

    The administrator has a port of its own, so it still sees the cluster while users cannot.
    """

    nodes = tuple(NODES)

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.processes = Processes(folder)
        self.gateway = Gateway(self.processes, "gateway")
        self.admin_gateway = Gateway(self.processes, "admin-gateway")
        self.admin_kubeconfig = folder / "admin.conf"

    @functools.cached_property
    def api(self) -> AdminApi:
        return AdminApi(self.folder, self.admin_gateway.port)

    @property
    def default(self) -> Namespace:
        """The namespace `sandtower`, which is there from the start."""
        return Namespace(self.api, self.folder, "sandtower")

    @property
    def environment(self) -> dict[str, str]:
        """The variables that lead Sandtower and the tests to this cluster."""
        kubeconfig = str(self.default.kubeconfig)
        return {"KUBECONFIG": kubeconfig, "SANDTOWER_TEST_CLUSTER": str(self.folder)}

    def kubectl(self, *args: str | Path, input: str | None = None) -> str:
        """Runs as the administrator, by default in `sandtower`. A failure raises ClusterError."""
        own = [f"--kubeconfig={self.admin_kubeconfig}", f"--cache-dir={self.folder}/kubectl"]
        return run([program("kubectl"), *own, *args], input)

    @contextlib.contextmanager
    def namespace(self) -> Iterator[Namespace]:
        namespace = Namespace(self.api, self.folder, f"test-{os.urandom(4).hex()}")
        namespace.create(f"127.0.0.1:{self.gateway.port}")
        try:
            yield namespace
        finally:
            namespace.delete()

    def api_calls(self, namespace: Namespace | str) -> Counter[tuple[str, str]]:
        return self._named(namespace).api_calls()

    def cut_streams(self) -> None:
        """Resets every open connection of the users. New ones work at once."""
        self.gateway.cut()

    @contextlib.contextmanager
    def api_down(self) -> Iterator[None]:
        """Resets and refuses the users' connections. Inside, the cluster goes on working."""
        self.gateway.refuse()
        try:
            yield
        finally:
            self.gateway.accept()

    def restart_api_server(self) -> None:
        """Kills it, and returns once the next one is ready and can reach the kubelets."""
        with self.api_down():
            self.processes.kill("apiserver")
            control_plane.start_api_server(self.processes)
            self.await_api_server()
        self.await_nodes(*self.nodes)

    def restart_kubelet(self, node: str) -> None:
        """Kills it, and returns once the next one knows the pods. The node's containers run on."""
        Node(self.processes, node).kill_kubelet()
        self.await_nodes(node)

    @contextlib.contextmanager
    def node_lost(self, node: str) -> Iterator[None]:
        """Cuts the node's power. Afterwards it boots again, and is ready for pods."""
        lost = Node(self.processes, node)
        lost.power_off()
        try:
            yield
        finally:
            lost.power_on()
            self.await_nodes(node)

    def policy_enforced(self, namespace: Namespace | str) -> AbstractContextManager[None]:
        return enforcing(self.api, self.processes, self._named(namespace).name)

    def fake_nodes(self, count: int, pods_each: int) -> AbstractContextManager[list[str]]:
        return faking_nodes(self.api, count, pods_each)

    @contextlib.contextmanager
    def registry(self) -> Iterator[str]:
        """Yields an address such as 127.0.0.1:5000, which the machine and the nodes both reach."""
        name = f"registry-{os.urandom(4).hex()}"
        gateway = Gateway(self.processes, f"{name}-gateway")
        with contextlib.ExitStack() as stack:
            stack.callback(shutil.rmtree, self.folder / name, ignore_errors=True)
            stack.callback(gateway.close)
            stack.callback(self.processes.kill, name)
            gateway.open()
            address = f"127.0.0.1:{gateway.port}"
            storage = {"filesystem": {"rootdirectory": str(self.folder / name)}}
            config = {"version": "0.1", "storage": storage, "http": {"addr": address}}
            (self.folder / f"{name}.json").write_text(json.dumps(config))
            self.processes.start(name, [program("docker-registry"), "serve", f"{name}.json"])
            session = stack.enter_context(requests.Session())
            session.trust_env = False

            def answers() -> bool:
                self.processes.require(name)
                with contextlib.suppress(requests.ConnectionError):
                    return session.get(f"http://{address}/v2/", timeout=60).ok
                return False

            wait_for(answers, "the registry")
            yield address

    def await_api_server(self) -> None:
        def ready() -> bool:
            self.processes.require("etcd", "apiserver")
            return self.api.answers("/readyz")

        wait_for(ready, "the API server")

    def await_nodes(self, *names: str) -> None:
        for name in names:
            wait_for(functools.partial(self._is_ready, name), f"{name} to be ready")

    def _is_ready(self, name: str) -> bool:
        self.processes.require(name, "controller-manager", "scheduler")
        try:
            bound = self.api.get("/api/v1/pods", fieldSelector=f"spec.nodeName={name}")
            known = self.api.get(f"/api/v1/nodes/{name}/proxy/pods")
            node = self.api.get(f"/api/v1/nodes/{name}")
        except requests.RequestException:
            return False
        if not _uids(bound) <= _uids(known):  # a new kubelet answers before it knows its pods
            return False
        conditions = {found["type"]: found["status"] for found in node["status"]["conditions"]}
        taints = [taint["key"] for taint in node["spec"].get("taints", [])]
        troubles = {"node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"}
        return conditions["Ready"] == "True" and troubles.isdisjoint(taints)

    def _named(self, namespace: Namespace | str) -> Namespace:
        if isinstance(namespace, str):
            return Namespace(self.api, self.folder, namespace)
        return namespace


def _uids(pods: Object) -> set[str]:
    return {pod["metadata"]["uid"] for pod in pods["items"] or []}
