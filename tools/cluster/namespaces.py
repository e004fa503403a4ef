"""Namespaces that are set up as `deploy/` says, each with a user who has only its role."""

import json
from collections import Counter
from pathlib import Path

import yaml

from tools.cluster.api import AdminApi, Object
from tools.cluster.control_plane import USERS
from tools.cluster.logins import make_login, write_kubeconfig
from tools.cluster.processes import wait_for

_DEPLOY = Path(__file__).parents[2] / "deploy"
_COLLECTIONS = {
    "Role": "roles",
    "RoleBinding": "rolebindings",
    "ServiceAccount": "serviceaccounts",
    "NetworkPolicy": "networkpolicies",
}


class Namespace:
    """One namespace. Its methods look at it as the administrator."""

    def __init__(self, api: AdminApi, folder: Path, name: str) -> None:
        self.name = name
        self._api = api
        self._folder = folder
        self._user = f"user-{name}"
        self.kubeconfig = folder / f"{self._user}.conf"

    def create(self, server: str) -> None:
        """Returns once its user can create pods."""
        for file in sorted(_DEPLOY.glob("*.yaml")):  # in the order of `kubectl apply`
            for item in yaml.safe_load_all(file.read_text()):
                self._create_here(item)
        make_login(self._folder, self._user, self._user, USERS)
        write_kubeconfig(self.kubeconfig, self._user, server, self.name)
        account = f"{self._path('v1', 'serviceaccounts')}/default"
        wait_for(lambda: self._api.answers(account), "the namespace's service account")
        wait_for(self._is_allowed, "the role to take effect")

    def delete(self) -> None:
        """The cluster empties it in its own time."""
        self._api.delete(f"/api/v1/namespaces/{self.name}")

    def pods(self) -> list[Object]:
        return self._api.get(self._path("v1", "pods"))["items"]

    def objects(self) -> list[str]:
        """Its pods, Jobs and Leases, with names such as `pods/NAME`."""
        kinds = {"pods": "v1", "jobs": "batch/v1", "leases": "coordination.k8s.io/v1"}
        return [
            f"{kind}/{item['metadata']['name']}"
            for kind, version in kinds.items()
            for item in self._api.get(self._path(version, kind))["items"]
        ]

    def api_calls(self) -> Counter[tuple[str, str]]:
        """Its user's calls so far, under keys such as ("get", "pods/exec") and ("get", "/api")."""
        calls: Counter[tuple[str, str]] = Counter()
        *lines, _unfinished = (self._folder / "audit.log").read_text().split("\n")
        for call in map(json.loads, lines):
            if call["user"]["username"] == self._user:
                target = call.get("objectRef", {})
                parts = [target[key] for key in ("resource", "subresource") if key in target]
                calls[call["verb"], "/".join(parts) or call["requestURI"].partition("?")[0]] += 1
        return calls

    def _create_here(self, item: Object) -> None:
        if item["kind"] == "Namespace":
            item["metadata"]["name"] = self.name
            self._api.create("/api/v1/namespaces", item)
            return
        for part in [item["metadata"], *item.get("subjects", [])]:
            if "namespace" in part:
                part["namespace"] = self.name
        self._api.create(self._path(item["apiVersion"], _COLLECTIONS[item["kind"]]), item)

    def _is_allowed(self) -> bool:
        wanted = {"namespace": self.name, "verb": "create", "resource": "pods"}
        review = {"spec": {"groups": [USERS], "resourceAttributes": wanted}}
        answer = self._api.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", review)
        return answer["status"]["allowed"]

    def _path(self, version: str, collection: str) -> str:
        return (
            f"/{'apis' if '/' in version else 'api'}/{version}/namespaces/{self.name}/{collection}"
        )
