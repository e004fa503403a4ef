import asyncio
import contextlib
import gc
import http.server
import io
import os
import secrets
import sys
import tarfile
import threading
import zipfile

import pytest

from sandtower.core.errors import SandtowerError, UsageError
from sandtower.sandbox import host_commands
from sandtower.sandbox.backends.docker.image import bootstrap, daemon, ensure, programs, wheels
from sandtower.sandbox.backends.docker.image.bootstrap import DebianSource, choose_source
from sandtower.sandbox.backends.docker.image.ensure import build_image, ensure_image
from sandtower.sandbox.images.recipe import Recipe, own_recipe, recipe_adding
from sandtower.sandbox.plugins import open_backend
from tests.support.engines import owned_in
from tests.support.sandboxes import base_of
from tests.support.waiting import eventually


@pytest.fixture
def tag(client):
    tag = f"sandtower-test:{secrets.token_hex(6)}"
    yield tag
    if client.images.list(tag):
        client.images.remove(tag)


@pytest.fixture
def base(client, image):
    return base_of(client.api, image)


def made_by(client, mark):
    """The images, tagged or not, that have `mark` in their history."""
    found = []
    for digest in client.api.images(all=True, quiet=True):
        with contextlib.suppress(OSError):  # removed meanwhile by another test
            found += [digest] if mark in str(client.api.history(digest)) else []
    return found


def write_wheel(folder, name):
    with zipfile.ZipFile(folder / f"{name}-1.0-py3-none-any.whl", "w") as wheel:
        info = f"{name}-1.0.dist-info"
        wheel.writestr(f"{name}.py", "")
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")


@pytest.fixture
def package(tmp_path, monkeypatch):
    """A new package, in a local index that is the only one."""
    name = f"extra{secrets.token_hex(4)}"
    write_wheel(tmp_path, name)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    return name


def test_the_image_has_every_pin(image):
    pins = [line for line in own_recipe().requirements.splitlines() if not line.startswith("#")]
    found = {package.lower().replace("_", "-").replace(" ", "==") for package in image.packages}
    assert set(pins) <= found
    assert {"pandas", "matplotlib", "openpyxl", "pytest", "pip"} <= {
        pin.split("==")[0] for pin in pins
    }


def test_the_image_is_ready_for_a_read_only_root(client, image, tmp_path):
    code = """
import json, os, pathlib, subprocess, sys, matplotlib, matplotlib.pyplot as plot, pandas
plot.plot([1, 2]); plot.savefig("/tmp/chart.png")
assert os.getuid() == 10001
assert os.path.exists(pandas.__cached__) and os.path.exists(json.__cached__)
assert os.listdir(matplotlib.get_cachedir()) == [], "the font list was made again"
subprocess.run(["pip", "install", "-q", "--user", "--no-index", "pip"], check=True)
print("ready")
"""
    options = {"read_only": True, "tmpfs": {"/tmp": ""}, "network_mode": "none", "remove": True}
    output = client.containers.run(image.digest, ["python", "-c", code], stderr=True, **options)
    assert output == b"ready\n"


async def test_a_known_image_costs_one_call(engine, image, docker_home):
    calls, said = [], []
    engine.api.hooks["response"].append(lambda response, **_: calls.append(response.url))
    try:
        assert await ensure_image(engine, None, docker_home.cache, said.append) == image
    finally:
        engine.api.hooks["response"].pop()
    assert (len(calls), said) == (1, [])


async def test_a_damaged_cache_is_made_anew(engine, client, image, docker_home):
    for file in docker_home.cache.glob("*.json"):
        file.write_text('{"refer')
    found = await ensure_image(engine, image.digest, docker_home.cache, print)
    assert found == image.model_copy(update={"reference": image.digest})
    assert not owned_in(client, docker_home)


async def test_looking_into_an_image_leaves_no_socket_open(image, home, recwarn):
    async with open_backend(os.environ, home.cache) as backend:
        assert (await backend.image(image.reference, print)).python == image.python
    gc.collect()
    assert [str(w.message) for w in recwarn if w.category is ResourceWarning] == []


async def test_a_missing_image_gets_the_pulls_own_error(engine, home):
    with pytest.raises(SandtowerError, match=r"Cannot get the image .*: .*refused") as failure:
        await ensure_image(engine, "127.0.0.1:1/absent:1", home.cache, print)
    assert failure.value.code == "image"
    assert "\n" not in str(failure.value)


@pytest.mark.parametrize("name", ["", "two words", "a/../../info", "a?b", "-a", "Upper"])
async def test_a_malformed_name_is_refused(engine, home, name):
    with pytest.raises(SandtowerError, match=r"not an image's name|invalid reference") as failure:
        await ensure_image(engine, name, home.cache, print)
    assert failure.value.code == "image"


async def test_an_image_without_sh(engine, client, home, tag):
    with tarfile.open(fileobj=(empty := io.BytesIO()), mode="w") as tar:
        tar.addfile(tarfile.TarInfo(secrets.token_hex(4)))
    client.api.import_image_from_data(empty.getvalue(), *tag.split(":"))
    with pytest.raises(SandtowerError, match=f"The image {tag} has no sh"):
        await ensure_image(engine, tag, home.cache, print)
    assert not owned_in(client, home)


async def test_an_image_without_python(engine, client, base, home, tag, tmp_path):
    (context := tmp_path / "context").mkdir()
    (context / "Dockerfile").write_text(
        f"FROM {base}\nUSER 0\nRUN rm -f /usr/bin/python /usr/local/bin/python\n"
    )
    await daemon.build(engine, context, tag, print)
    with pytest.raises(SandtowerError, match=f"The image {tag} has no python"):
        await ensure_image(engine, tag, home.cache, print)
    assert not owned_in(client, home)


@pytest.mark.heavy
async def test_two_homes_adding_a_package_build_once(engine, client, image, tmp_path, package):
    said = []
    builds = [
        build_image(engine, tmp_path / home / "cache", said.append, [package]) for home in "ab"
    ]
    first, second = await asyncio.gather(*builds)
    try:
        assert first == second
        assert set(first.packages) == {*image.packages, f"{package} 1.0"}
        assert sum(line.startswith("Building") for line in said) == 1
    finally:
        client.images.remove(first.reference)


async def test_a_failed_build_leaves_nothing(engine, client, base, tag, tmp_path):
    (tmp_path / "Dockerfile").write_text(
        f"FROM {base}\nLABEL mark={tag}\nRUN echo 'ERROR: out of luck'; false\n"
    )
    with pytest.raises(daemon.ImageRefused, match=r"^out of luck$"):
        await daemon.build(engine, tmp_path, tag, print)
    assert not made_by(client, tag)
    assert not client.api.containers(all=True, filters={"label": f"mark={tag}"})


async def test_a_long_step_says_how_far_it_is(engine, base, tag, tmp_path):
    step = "seq -f 'Unpacking p%g (1) ...' 30; printf 'noise\\nprogress: Half \\007done\\n'; false"
    (tmp_path / "Dockerfile").write_text(f"FROM {base}\nRUN {step}\n")
    said = []
    with pytest.raises(daemon.ImageRefused):
        await daemon.build(engine, tmp_path, tag, said.append)
    assert said[1:] == ["Unpacking Debian's packages: 25 so far", "Half <U+0007>done"]


async def test_a_cancelled_build_leaves_nothing(engine, client, base, tag, tmp_path):
    (tmp_path / "Dockerfile").write_text(f"FROM {base}\nLABEL mark={tag}\nRUN sleep 600\n")
    ours = {"label": f"mark={tag}"}
    build = asyncio.create_task(daemon.build(engine, tmp_path, tag, print))
    await eventually(lambda: client.api.containers(filters=ours))
    assert made_by(client, tag)
    build.cancel()
    await asyncio.wait([build])
    assert not made_by(client, tag)
    assert not client.api.containers(all=True, filters=ours)


@pytest.mark.parametrize("replace", [False, True])
async def test_of_two_builds_with_one_tag_one_remains(engine, client, tag, tmp_path, replace):
    digests = []
    for _ in range(2):
        (tmp_path / "Dockerfile").write_text(f"FROM scratch\nLABEL mark={tag}\n")
        await daemon.build(engine, tmp_path, tag, print, replace=replace)
        digests.append(client.images.get(tag).id)
    assert (digests[0] != digests[1]) == replace
    assert made_by(client, tag) == digests[1:]


async def test_wheels_are_fetched_by_a_python_that_has_no_pip(tmp_path, package, monkeypatch):
    await host_commands.run_command(
        [sys.executable, "-m", "venv", "--without-pip", tmp_path / "bare"]
    )
    monkeypatch.setattr(sys, "executable", str(tmp_path / "bare" / "bin" / "python"))
    monkeypatch.setitem(sys.modules, "pip", None)
    (tmp_path / "requirements.txt").write_text(package)
    await wheels.fetch_wheels(tmp_path, "3.12.1", "arm64", print)
    assert (tmp_path / "wheels" / f"{package}-1.0-py3-none-any.whl").exists()
    (tmp_path / "requirements.txt").write_text("absent")
    with pytest.raises(
        host_commands.CommandFailed, match="No matching distribution found for absent"
    ):
        await wheels.fetch_wheels(tmp_path, "3.12.1", "arm64", print)


@pytest.fixture
def proxy(monkeypatch):
    """The user's proxy, on loopback. It refuses everything, and lists what it was asked for."""
    asked = []

    class Refusing(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(403)

    with http.server.HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        for name in ("http_proxy", "no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{server.server_port}")
        yield asked
        server.shutdown()


@pytest.mark.heavy
async def test_a_base_that_lacks_a_program_asks_apt_through_the_users_proxy(
    engine, base, tag, tmp_path, proxy, monkeypatch
):
    (tmp_path / "Dockerfile").write_text(
        f"FROM {base}\nUSER 0\nRUN rm -f /usr/bin/patch /etc/apt/sources.list.d/*; "
        "echo deb http://mirror.invalid/debian stable main >/etc/apt/sources.list\n"
    )
    await daemon.build(engine, tmp_path, tag, print)
    monkeypatch.setattr(ensure, "registry_base", lambda: tag)
    monkeypatch.setattr(sys, "platform", "darwin")  # where no base can be made of Debian's packages
    with pytest.raises(daemon.ImageRefused, match=f"Cannot add git, .* font to {tag}: "):
        await ensure._base(engine, print, rebuild=False)
    assert proxy[0] == "http://mirror.invalid/debian/dists/stable/InRelease"


@pytest.mark.parametrize(
    ("proxy", "network"),
    [
        ("", "default"),
        ("http://proxy.example.com:3128", "default"),
        ("http://me:word@localhost:3128", "host"),
        ("http://[::1]:3128", "host"),
        ("http://[", "default"),
    ],
)
def test_only_a_proxy_on_loopback_takes_the_hosts_network(proxy, network):
    assert programs.network_for(programs.proxies_in({"HTTP_PROXY": proxy})) == network


def test_a_base_of_an_earlier_release_is_not_reused(tmp_path, monkeypatch):
    tag = bootstrap.tag_for("bookworm")
    assert tag.startswith("sandtower-base:bookworm-")
    (tmp_path / "earlier.sh").write_text("debootstrap --include=python3")
    monkeypatch.setattr(bootstrap, "_SCRIPT", tmp_path / "earlier.sh")
    assert bootstrap.tag_for("bookworm") != tag


def test_the_tag_follows_the_content():
    assert Recipe("a==1\n").tag != Recipe("a==2\n").tag
    assert recipe_adding(["b", "A >= 1, <2"]).tag == recipe_adding(["a>=1,<2", "b", "b"]).tag
    assert recipe_adding(["a"]).base == own_recipe().tag


@pytest.mark.parametrize("text", ["", "--index-url=x", "a\nb", "a b", "a; rm", "./folder"])
def test_only_requirements_are_added(text):
    with pytest.raises(UsageError, match="is not a package"):
        recipe_adding([text])


@pytest.mark.parametrize(
    ("targets", "source"),
    [
        (
            [
                "http://example.com/security/ trixie-security Debian-Security",
                "http://example.com/other/ trixie Some Vendor",
                "http://example.com/mirror/ trixie-updates Debian",
                "http://example.com/mirror/ trixie Debian",
            ],
            DebianSource("trixie", "http://example.com/mirror"),
        ),
        (
            ["http://example.com/debian/ bookworm $(LABEL)"],
            DebianSource(mirror="http://example.com/debian"),
        ),
        (
            ["http://example.com/debian/ bullseye Debian"],
            DebianSource(mirror="http://example.com/debian"),
        ),
        (["http://example.com/ubuntu/ noble Ubuntu", "W: a warning"], DebianSource()),
        (["mirror+file:/etc/apt/mirrors/debian.list/ bookworm Debian"], DebianSource()),
    ],
)
def test_the_base_comes_from_apts_own_debian_mirror(targets, source):
    assert choose_source(targets) == source
