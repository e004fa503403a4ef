"""The commands that work on the engine directly."""

import subprocess
import sys

import pytest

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


# The engine is shared, and removing its orphans would take those of other tests. So `reap` is told
# to remove only what is older than any of them can be.
def test_reap_lists_an_orphan_and_removes_nothing_unasked(direct, orphan, client):
    def ours(*flags):
        return next(found for found in direct.json("reap", *flags) if found["container"] == orphan)

    listed = ours()
    assert (listed["status"], listed["chosen"], listed["removed"]) == ("orphan", True, False)
    assert listed["reason"]
    assert not ours("--dry-run", "--yes")["removed"]
    assert not ours("--yes", "--older-than", "9999d")["chosen"]
    asked = direct.answering("n", "reap", status=1)
    assert orphan in asked.stderr.partition("These will go")[2]
    assert client.containers.get(orphan).status == "paused"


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
