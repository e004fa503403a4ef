import hashlib
import os

import pytest

from sandtower.checks.probe import probe
from sandtower.checks.scorecard import Sight, score
from sandtower.core.errors import UsageError
from sandtower.core.spec import Mount, SandboxSpec
from sandtower.core.units import MIB
from tests.support.engines import owned_in


async def test_a_sandbox_beside_the_stock_executor(
    docker_home, engine, client, tmp_path, monkeypatch
):
    (data := tmp_path / "data").mkdir()
    monkeypatch.setenv("TOKEN", "a secret value")
    mounts = (Mount(source=str(data), target="/data"),)
    spec = SandboxSpec(memory=768 * MIB, cpus=0.5, pids=99, mounts=mounts, env=("TOKEN",))
    rows = await probe(docker_home, os.environ, spec, True, print)
    assert {row.check: row.sandtower for row in rows} == {
        "user": "10001",
        "routes": "none",
        "memory limit": "768M",
        "CPU limit": "0.5",
        "process limit": "99",
        "capabilities": "none",
        "no new privileges": "on",
        "seccomp": "on",
        "writable paths": "/dev/shm, /tmp, /workspace",
        "host variables": "TOKEN",
        "host files": "/data",
    }
    assert all(row.ok for row in rows)
    lacking = {row.check: row.stock for row in rows if row.stock_ok is False}
    assert {"routes", "memory limit", "CPU limit", "capabilities", "writable paths"} < set(lacking)
    assert lacking["host files"] == "/workspace"
    assert not owned_in(client, docker_home)
    stock = client.api.containers(all=True, filters={"name": "autogen-code-exec-"})
    assert "sandtower-probe-" not in str(stock)


async def test_the_stock_executor_is_not_tried_on_a_remote_engine(home):
    with pytest.raises(UsageError, match="remote engine"):
        await probe(home, {"DOCKER_HOST": "tcp://127.0.0.1:1"}, SandboxSpec(), True, print)


def test_every_check_can_fail():
    host = {"LEAKED": "a secret value", "CHANCE": "1", "LANG": "en_GB.UTF-8"}
    inside = host | {"https_proxy": "http://example.com"}
    sight = Sight(
        user=0,
        routes=("eth0",),
        memory="9223372036854771712",
        cpu="max 100000",
        pids="max",
        capabilities="00000000a80425fb",
        no_new_privileges="0",
        seccomp="0",
        writable=("/",),
        variables={name: hashlib.sha256(v.encode()).hexdigest() for name, v in inside.items()},
        host_files=("/host",),
    )
    scores = score(sight, SandboxSpec(), host, {"LANG"})
    assert {found.ok for found in scores.values()} == {False}
    assert scores["host variables"].found == "LEAKED, https_proxy"
    assert scores["capabilities"].found == "14 within reach"
    hidden = score(sight.model_copy(update={"memory": ""}), SandboxSpec(), host, ())
    assert hidden["memory limit"].ok is None
