"""Faults that show only once a supervisor, an engine or a model is involved."""

import io
import os
import socket
import subprocess
import sys

import pytest

from tests.cli.driver import left_behind
from tests.support.endpoint import shell, status
from tests.support.sandboxes import base_of


@pytest.fixture
def failure(shared, client):
    def failure(*arguments, **options):
        [task] = shared.json(*arguments, "--approve", "auto", status=1, **options)
        assert task["state"] == "failed"
        assert len(task["error"].splitlines()) <= 2
        assert not left_behind(client, task["id"])
        return task

    return failure


def test_a_wrong_key(shared, failure):
    wrong = status(401, "Incorrect API key provided: sk-wrong-key")
    task = failure(*shared.scripted(wrong), environ={"OPENAI_API_KEY": "sk-wrong-key"})
    assert "OPENAI_API_KEY" in task["error"]
    assert "sk-wrong-key" not in task["error"]


def test_an_unreachable_endpoint(shared, failure):
    shared.home.config.write_text("[profiles.hasty]\nmodel_retries = 0\n")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        task = failure("run", "hi", "--base-url", f"http://{address}/v1", "--profile", "hasty")
    assert address in task["error"]
    assert "--base-url" in task["error"]


def test_a_missing_image(shared, failure):
    with socket.socket() as registry:
        registry.bind(("127.0.0.1", 0))
        name = f"127.0.0.1:{registry.getsockname()[1]}/missing"
        task = failure(*shared.scripted(shell("true")), "--image", name)
    assert task["error_code"] == "image"
    assert name in task["error"]


def test_an_image_with_no_python(shared, failure, client, image):
    recipe = f"FROM {base_of(client.api, image)}\n"
    recipe += f"ENV PATH=/nowhere:/sbin UNIQUE={os.urandom(4).hex()}\n"
    recipe += 'USER root\nRUN ["/bin/ln", "-s", "/bin/sh", "/sbin/sh"]\n'
    tag = f"sandtower-test-no-python:{os.urandom(4).hex()}"
    client.images.build(
        fileobj=io.BytesIO(recipe.encode()),
        tag=tag,
        nocache=True,
        forcerm=True,
        network_mode="none",
    )
    try:
        task = failure(*shared.scripted(shell("true")), "--image", tag)
    finally:
        client.images.remove(tag)
    assert "has no python" in task["error"]


def test_an_oversized_input(shared, tmp_path):
    (tmp_path / "big.bin").write_bytes(bytes(20 << 20))
    flags = "--input", tmp_path / "big.bin", "--workspace", "16m"
    assert "--workspace" in shared.refused(*shared.scripted(), *flags)


def test_two_inputs_of_one_name(shared, tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "data.csv").write_text(folder)
    flags = "--input", "a/data.csv", "--input", "b/data.csv"
    assert "data.csv" in shared.refused(*shared.scripted(), *flags, cwd=tmp_path)


def test_an_unknown_task_or_request(shared):
    assert "sandtower ps" in shared.refused("show", "nobody")
    assert "sandtower approvals" in shared.refused("approve", "999999")


def test_no_docker_for_a_home_that_knows_the_image(own):
    gone = {"DOCKER_HOST": f"unix://{own.home.data}/gone.sock"}
    assert "DOCKER_HOST" in own.refused(*own.scripted(), environ=gone, status=1)
    assert own.json("ps", "--all", environ=gone) == []


# Root passes every file permission, unless it gives that capability up.
AS_PLAIN_USER = ["setpriv", "--bounding-set=-dac_override"] if os.getuid() == 0 else []


@pytest.mark.needs(*AS_PLAIN_USER[:1])
def test_no_permission_on_the_socket(cold):
    path = cold.environ["DOCKER_HOST"].removeprefix("unix://")
    with socket.socket(socket.AF_UNIX) as engine:
        engine.bind(path)
        engine.listen()
        os.chmod(path, 0)  # noqa: PTH101
        command = [*AS_PLAIN_USER, sys.executable, "-m", "sandtower", *cold.scripted()]
        done = subprocess.run(command, env=cold.environ, capture_output=True, text=True)
    assert done.returncode == 1
    assert len(done.stderr.splitlines()) <= 2
    assert "permission" in done.stderr.lower()
    assert "docker group" in done.stderr.replace("`", "")
