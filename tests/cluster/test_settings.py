"""The settings of `[kubernetes]`, the role, and the ways of logging in."""

import asyncio
import contextlib
import json
import os

import pytest

from sandtower.core.errors import SandtowerError
from sandtower.core.spec import SandboxSpec
from sandtower.sandbox.backends.kubernetes.access import address
from tests.cluster.steps import configured, is_empty
from tests.support.sandboxes import shell
from tests.support.sites import open_site


@contextlib.contextmanager
def claim(cluster, space, folder):
    """The claim `datasets`, which the administrator has bound to a folder that every node sees."""
    size = {"accessModes": ["ReadOnlyMany"], "storageClassName": ""}
    volume = {**size, "capacity": {"storage": "1Mi"}, "hostPath": {"path": str(folder)}}
    wish = {**size, "resources": {"requests": {"storage": "1Mi"}}, "volumeName": space.name}
    cluster.api.create(
        "/api/v1/persistentvolumes", {"metadata": {"name": space.name}, "spec": volume}
    )
    claims = f"/api/v1/namespaces/{space.name}/persistentvolumeclaims"
    cluster.api.create(claims, {"metadata": {"name": "datasets"}, "spec": wish})
    try:
        yield
    finally:
        cluster.api.delete(f"/api/v1/persistentvolumes/{space.name}")


@contextlib.contextmanager
def accelerators(cluster, space, node):
    """One that is only counted, under a name that no other test asks for."""
    name = f"example.com/{space.name}"

    def offer(count):
        status = json.dumps({"status": {"capacity": {name: count}, "allocatable": {name: count}}})
        cluster.kubectl("patch", "node", node, "--subresource=status", "--type=merge", "-p", status)

    offer("1")
    try:
        yield name
    finally:
        offer(None)


async def test_a_pod_goes_where_the_settings_say_and_gets_what_they_name(
    cluster, space, site, cluster_home
):
    node, data = cluster.nodes[1], cluster.folder / space.name
    data.mkdir()
    data.chmod(0o777)
    (data / "table.csv").write_text("a,b\n")
    with claim(cluster, space, data), accelerators(cluster, space, node) as gpu:
        settings = f"""
            node_selector = {{ "kubernetes.io/hostname" = "{node}" }}
            tolerations = [{{ key = "dedicated", value = "agents", effect = "NoSchedule" }}]
            pull_secrets = ["registry"]
            gpu_resource = "{gpu}"
            claims = {{ datasets = "/data" }}
        """
        async with (
            configured(site, cluster_home, settings) as chosen,
            chosen.open(gpus="1", runtime="plain") as sandbox,
        ):
            output = (await shell(sandbox, "cat /data/table.csv; touch /data/new")).output
            (pod,) = await asyncio.to_thread(space.pods)
    assert output.startswith("a,b\n")
    assert "Read-only file system" in output
    found = {check.setting: check.found for check in sandbox.receipt.checks}
    assert (found["mounts"], found["gpus"], found["runtime"]) == ("datasets:/data:ro", "1", "plain")
    assert sandbox.receipt.node == node
    assert pod["spec"]["imagePullSecrets"] == [{"name": "registry"}]
    assert pod["spec"]["tolerations"][0]["value"] == "agents"


async def test_limits_that_the_node_has_no_room_for_are_refused_and_undone(site):
    async with site.open() as sandbox:
        with pytest.raises(SandtowerError, match="limits"):
            await sandbox.update(SandboxSpec(cpus=1000))
        assert await sandbox.drift() == []


async def test_a_host_mount_is_refused_at_submission(space, tower, tmp_path):
    (data := tmp_path / "data").mkdir()
    run = ("run", "Read it.", "--base-url", tower.endpoint.url, "--mount", f"{data}:/data")
    refusal = await asyncio.to_thread(tower.cli, *run, status=2)
    assert "volume claim" in refusal.stderr
    assert await asyncio.to_thread(tower.json, "ps", "--all") == []


async def test_the_service_account_has_the_role(
    cluster, space, cluster_home, tmp_path, monkeypatch
):
    token = await asyncio.to_thread(
        cluster.kubectl, "-n", space.name, "create", "token", "sandtower"
    )
    (tmp_path / "token").write_text(token.strip())
    (tmp_path / "namespace").write_text(space.name)
    (tmp_path / "ca.crt").write_bytes((cluster.folder / "ca.crt").read_bytes())
    monkeypatch.setattr(address, "SERVICE_ACCOUNT", tmp_path)
    in_a_pod = {
        "SANDTOWER_BACKEND": "kubernetes",
        "HOME": str(tmp_path),
        "KUBERNETES_SERVICE_HOST": "127.0.0.1",
        "KUBERNETES_SERVICE_PORT": str(cluster.gateway.port),
    }
    async with open_site(cluster_home, in_a_pod) as site, site.open() as sandbox:
        assert (await shell(sandbox, "echo in")).output == "in\n"
        findings = {finding.check: finding.status for finding in await site.backend.doctor()}
    assert findings == {
        "cluster": "ok",
        "role": "ok",
        "pod security": "ok",
        "network policy": "ok",
        "quota": "warn",
    }


async def test_a_role_that_lacks_a_right_is_named_and_leaves_nothing(cluster, space, cluster_home):
    role = json.loads(
        await asyncio.to_thread(
            cluster.kubectl, "-n", space.name, "get", "role", "sandtower", "-ojson"
        )
    )
    for rule in role["rules"]:
        if "jobs" in rule["resources"]:
            rule["verbs"].remove("patch")
    await asyncio.to_thread(cluster.kubectl, "replace", "-f", "-", input=json.dumps(role))
    async with open_site(cluster_home, os.environ) as site:
        (finding,) = [one for one in await site.backend.doctor() if one.status == "fail"]
        assert finding.detail.endswith("you may not: patch jobs.")
        with pytest.raises(SandtowerError, match=r"cannot patch.*deploy/role.yaml"):
            async with site.open():
                pass
    assert await is_empty(space)
