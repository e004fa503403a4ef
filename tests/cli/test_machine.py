"""The commands that work on the engine directly."""

import asyncio
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from sandtower.cli.backend import run_with_cleanup
from sandtower.sandbox.owner import Owner
from tests.support.second_engine import SecondEngine, needs_second_engine
from tests.support.waiting import DEADLINE


@pytest.fixture
def direct(own):
    yield own
    assert not own.home.log.exists(), "a supervisor was started"


@pytest.fixture
def orphan(direct, client):
    command = [sys.executable, "-m", "sandtower.demo.orphan"]
    name = subprocess.check_output(command, env=direct.environ, text=True, timeout=DEADLINE).strip()
    yield name
    for container in client.containers.list(all=True, filters={"name": name}, ignore_removed=True):
        container.remove(force=True, v=True)


def test_reap_lists_an_orphan_and_removes_nothing_unasked(direct, orphan, client):
    [listed] = [found for found in direct.json("reap") if found["container"] == orphan]
    assert (listed["status"], listed["chosen"], listed["removed"]) == ("orphan", True, False)
    assert listed["reason"]
    assert client.containers.get(orphan).status == "paused"


def test_one_leftover_is_inspected_rescued_and_removed(direct, orphan, client):
    record = direct.json("leftover", "inspect", orphan, "--read-only")
    assert record["Name"] == f"/{orphan}"
    assert all(pair.endswith("=***") for pair in record["Config"]["Env"])

    rescued = direct.json("leftover", "rescue", record["Id"])
    assert "Unsaved work" in (Path(rescued["rescued_to"]) / "notes.txt").read_text()
    assert "--yes" in direct.refused("leftover", "kill", orphan)
    direct.interrupted_at_the_question("leftover", "remove", orphan)
    assert "Not confirmed" in direct.answering("n", "leftover", "remove", orphan, status=1).stderr
    assert client.containers.get(orphan).status == "paused"

    removed = direct.answering("y", "leftover", "remove", orphan).stdout
    assert removed.startswith(f"Removed {orphan}. Its files are in {direct.home.rescued}")
    assert "reap --dry-run" in direct.refused("leftover", "inspect", orphan)


def test_a_foreign_container_is_killed_by_name(direct, client, image):
    name = f"autogen-code-exec-{uuid.uuid4()}"
    options = {"entrypoint": ["sleep", "600"], "network_mode": "none", "detach": True}
    container = client.containers.run(image.reference, name=name, **options)
    try:
        killed = direct.json("leftover", "kill", name, "--yes")
        assert (killed["status"], killed["state"]) == ("foreign", "exited")
        assert "not running" in direct.refused("leftover", "kill", name, "--yes", status=1)
    finally:
        container.remove(force=True, v=True)


@needs_second_engine
def test_reap_removes_only_orphans_and_only_on_a_yes(cold):
    alive, dead = Owner.claim(cold.home.owners), Owner.claim(cold.home.owners)
    dead.release()
    # On the machine's engine this would take the orphans of other tests too.
    with SecondEngine() as engine:
        cold.environ["DOCKER_HOST"] = engine.host
        engine.api.create_volume("unrelated")
        engine.api.create_volume("in-use", labels=alive.labels("a"))
        engine.api.create_volume("left", labels=dead.labels("b"))

        assert "These will go:\n  left\n" in cold.answering("n", "reap", status=1).stderr
        cold.cli("reap", "--dry-run", "--yes")
        cold.cli("reap", "--yes", "--older-than", "1h")
        removed = {found["container"]: found["removed"] for found in cold.json("reap", "--yes")}

        assert removed == {"left": True, "in-use": False}
        assert {found["Name"] for found in engine.api.volumes()["Volumes"]} == {
            "unrelated",
            "in-use",
        }
    alive.release()


def test_image_build_finds_the_image(direct, image):
    assert direct.json("image", "build")["digest"] == image.digest
    assert "not a package" in direct.refused("image", "build", "--package", "a; b")


def test_probe_prints_a_scorecard(direct):
    header, *rows = direct.cli("probe").stdout.splitlines()
    assert header.split() == ["CHECK", "SANDTOWER"]
    assert any("10001" in row and " ok " in row for row in rows)


def test_doctor_fails_without_an_engine(cold):
    failures = [found for found in cold.json("doctor", status=1) if found["status"] == "fail"]
    assert "DOCKER_HOST" in failures[0]["detail"] + failures[0]["fix"]


def test_sigterm_lets_work_on_the_engine_clean_up():
    cleaned = []

    async def work():
        try:
            signal.raise_signal(signal.SIGTERM)
            await asyncio.sleep(DEADLINE)
        finally:
            await asyncio.sleep(0)
            cleaned.append(True)

    with pytest.raises(SystemExit, match="143"):
        run_with_cleanup(work())
    assert cleaned
