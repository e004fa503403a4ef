"""Pushing an image to a registry."""

import base64
import json
import os

import pytest

from sandtower.cli.commands.setup import build
from sandtower.core.errors import SandtowerError, UsageError
from sandtower.core.readings import Image
from sandtower.sandbox.images.facts import split_destination
from tests.support.registry import free_port, open_registry, private_registry
from tests.support.sandboxes import tar_of


@pytest.fixture
def small(client):
    """An image of one file, which is gone afterwards."""
    info = client.info()
    if info["OperatingSystem"] == "Docker Desktop" or "name=rootless" in info["SecurityOptions"]:
        pytest.skip("this engine has a loopback of its own")
    name = f"sandtower-test:{os.urandom(4).hex()}"
    client.api.import_image_from_data(b"".join(tar_of({"mark": os.urandom(8)})), *name.split(":"))
    yield Image(reference=name, digest=client.images.get(name).id, python="3")
    client.api.remove_image(client.images.get(name).id, force=True)


@pytest.fixture
def registry(tmp_path):
    with open_registry(tmp_path) as address:
        yield address


@pytest.fixture
def push(backend, small, tmp_path):
    def pushed(name, progress=lambda _: None):
        return backend.push_image(small, name, progress, {"DOCKER_CONFIG": str(tmp_path)})

    return pushed


@pytest.mark.needs("docker-registry")
@pytest.mark.parametrize("tag", ["", ":v1"])
async def test_the_pushed_name_pulls_the_same_image(push, client, small, registry, tag):
    lines = []
    pushed = await push(f"{registry}/team/box{tag}", lines.append)
    tag = tag or small.reference.removeprefix("sandtower-test")
    assert pushed.startswith(f"{registry}/team/box{tag}@sha256:")
    assert lines[-1] == "Pushed layer 1 of 1"
    assert client.images.get(small.digest).tags == [small.reference]
    client.api.pull(pushed, auth_config={})
    assert client.images.get(pushed).id == small.digest


@pytest.mark.needs("docker-registry")
async def test_a_local_name_that_was_there_stays(push, client, small, registry):
    client.api.tag(small.digest, f"{registry}/box", "mine")
    await push(f"{registry}/box:mine")
    assert client.images.get(f"{registry}/box:mine").id == small.digest


@pytest.mark.parametrize(
    "login",
    # The engine tries a wrong password again for most of a minute.
    [None, pytest.param(b"me:wrong-s3cret", marks=pytest.mark.heavy)],
)
async def test_a_refused_login_says_how_to_log_in(push, client, small, tmp_path, login):
    with private_registry("amd64") as reference:
        server = reference.partition("/")[0]
        auths = {server: {"auth": base64.b64encode(login).decode()}} if login else {}
        (tmp_path / "config.json").write_text(json.dumps({"auths": auths}))
        with pytest.raises(SandtowerError, match=f"docker login {server}") as caught:
            await push(reference)
    assert ("no basic auth credentials" in str(caught.value)) == (login is None)
    assert "s3cret" not in str(caught.value)
    assert client.images.get(small.digest).tags == [small.reference]


async def test_a_registry_that_is_away_is_named(push, client, small):
    server = f"127.0.0.1:{free_port()}"
    with pytest.raises(SandtowerError, match=f"Check the name {server}"):
        await push(f"{server}/box")
    assert client.images.get(small.digest).tags == [small.reference]


@pytest.mark.parametrize(
    "name",
    ["", "box", "localhost:5000", "https://example.com/a", "example.com/Box", "example.com/a:"],
)
def test_a_bad_name_is_refused(name):
    with pytest.raises(UsageError, match="Cannot push to"):
        split_destination(name)


@pytest.mark.needs("docker-registry")
def test_the_command_pushes_with_docker_whatever_is_configured(
    backend, home, small, registry, monkeypatch, capsys
):
    async def build_image(self, packages, rebuild, progress):
        assert packages == ["lxml"]
        return small  # the whole image takes minutes to push

    monkeypatch.setattr(type(backend), "build_image", build_image)
    monkeypatch.setenv("SANDTOWER_HOME", str(home.data))
    monkeypatch.setenv("SANDTOWER_BACKEND", "kubernetes")
    home.config.write_text('backend = "kubernetes"')
    build(package=["lxml"], push=f"{registry}/box")
    printed, notes = capsys.readouterr()
    assert printed.startswith(f"{registry}/box:{small.reference.partition(':')[2]}@sha256:")
    assert f'image = "{printed.strip()}" under [kubernetes]' in notes
