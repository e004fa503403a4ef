"""The suite that every back end must pass. It knows only `sandbox/api.py` and what is above it.

Most of its blocks keep to the few commands of `sh` that the in-memory back end has too. A test
that needs real processes is marked `real`.
"""

import os

import pytest

from tests.support.memory.backend import MemoryBackend, installed
from tests.support.sites import learn_image, open_site
from tests.support.tower import serving

_IN_MEMORY = ["memory", "plain-memory"]


def pytest_generate_tests(metafunc):
    names = metafunc.config.getoption("--backend") or [*_IN_MEMORY, "docker"]
    marks = {"docker": [pytest.mark.docker]}
    if metafunc.definition.get_closest_marker("real"):
        names = [name for name in names if name not in _IN_MEMORY]
        marks["docker"].append(pytest.mark.commands)
    metafunc.parametrize("backend_name", [pytest.param(n, marks=marks.get(n, [])) for n in names])


@pytest.fixture
def prepared_home(backend_name, request):
    return request.getfixturevalue("docker_home" if backend_name == "docker" else "home")


@pytest.fixture
async def chosen(backend_name, prepared_home, image_cache, monkeypatch):
    monkeypatch.setenv("SANDTOWER_BACKEND", backend_name.removeprefix("plain-"))
    if backend_name not in (*_IN_MEMORY, "docker"):
        await learn_image(prepared_home, os.environ, image_cache.with_name(backend_name))


@pytest.fixture
async def site(backend_name, prepared_home, chosen):
    # "plain-memory" has none of the optional abilities. Any other back end ignores this.
    with installed(MemoryBackend(able=backend_name != "plain-memory")):
        async with open_site(prepared_home, os.environ) as site:
            yield site


@pytest.fixture
async def sandbox(site):
    async with site.open() as sandbox:
        yield sandbox


@pytest.fixture
def tower(prepared_home, chosen, endpoint):
    yield from serving(prepared_home, endpoint)
