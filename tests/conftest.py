import asyncio
import os
import shutil

import docker
import pytest
from filelock import FileLock
from hypothesis import settings

from sandtower.core.errors import SandtowerError
from sandtower.sandbox.plugins import plugin
from sandtower.settings.home import Home
from tests.support.endpoint import Endpoint

pytest_plugins = [
    "tests.support.bench",
    "tests.support.needs",
    "tests.support.tower",
    "tests.support.memory.tower",
]

# Their tests on real containers take whole tasks through a supervisor's process.
END_TO_END = (
    "tests/cli/",
    "tests/demo/",
    "tests/faults/",
    "tests/test_readme.py",
    "tests/core/test_diagnosis_live.py",
    "tests/supervisor/test_checks.py",
    "tests/supervisor/test_interventions.py",
    "tests/supervisor/test_providers.py",
    "tests/supervisor/test_rehearsal.py",
)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "SANDTOWER_BACKEND", "SANDTOWER_HOME"):
    os.environ.pop(name, None)


def pytest_addoption(parser):
    text = "run tests/conformance on this back end, in place of the usual ones; repeatable"
    parser.addoption("--backend", action="append", metavar="NAME", help=text)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test needs Docker if it has the `backend` fixture, or starts an engine of its own."""
    for item in items:
        own_engine = any("dockerd" in mark.args for mark in item.iter_markers("needs"))
        if own_engine or "backend" in item.fixturenames:
            item.add_marker(pytest.mark.docker)
            if item.nodeid.startswith(END_TO_END) and not item.get_closest_marker("heavy"):
                item.add_marker(pytest.mark.commands)


@pytest.fixture
def endpoint():
    endpoint = Endpoint()
    yield endpoint
    endpoint.close()


@pytest.fixture(scope="session")
def backend(image_cache):
    """The machine's Docker Engine, as a back end. Tests that need it fail without it."""
    docker_plugin = plugin("docker")
    try:
        backend = asyncio.run(docker_plugin.connect(docker_plugin.locate(os.environ), image_cache))
    except SandtowerError as error:
        pytest.fail(f"This test needs a Docker Engine. {error}", pytrace=False)
    yield backend
    asyncio.run(backend.aclose())


@pytest.fixture(scope="session")
def engine(backend):
    return backend.engine


@pytest.fixture(scope="session")
def image_cache(tmp_path_factory):
    """Shared by all workers, so that the image is built and inspected once."""
    root = tmp_path_factory.getbasetemp()
    return (root.parent if "PYTEST_XDIST_WORKER" in os.environ else root) / "image-cache"


@pytest.fixture(scope="session")
def image(backend, image_cache):
    with FileLock(image_cache.with_suffix(".lock")):
        return asyncio.run(backend.image(None, print))


@pytest.fixture
def home(tmp_path):
    home = Home.at(tmp_path / "home")
    home.create()
    return home


@pytest.fixture
def docker_home(home, image, image_cache):
    """A home that already knows the image."""
    shutil.copytree(image_cache, home.cache, dirs_exist_ok=True)
    return home


@pytest.fixture(scope="session")
def client(engine):
    """Docker's own high-level client, to check Sandtower against."""
    client = docker.from_env()
    yield client
    client.close()
