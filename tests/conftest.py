import asyncio
import os
import shutil

import docker
import pytest
from filelock import FileLock
from hypothesis import settings

from sandtower.core.errors import SandtowerError
from sandtower.settings.home import Home
from tests.support.endpoint import Endpoint

pytest_plugins = ["tests.support.bench", "tests.support.needs", "tests.support.tower"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "SANDTOWER_HOME"):
    os.environ.pop(name, None)


@pytest.fixture
def endpoint():
    endpoint = Endpoint()
    yield endpoint
    endpoint.close()


@pytest.fixture(scope="session")
def engine():
    """The machine's engine. Tests that need it fail without it."""
    from sandtower.sandbox.backends.docker.address import resolve_engine
    from sandtower.sandbox.backends.docker.engine import Engine

    try:
        engine = asyncio.run(Engine.connect(resolve_engine(os.environ)))
    except SandtowerError as error:
        pytest.fail(f"This test needs a Docker Engine. {error}", pytrace=False)
    yield engine
    engine.close()


@pytest.fixture(scope="session")
def image_cache(tmp_path_factory):
    """Shared by all workers, so that the image is built and inspected once."""
    root = tmp_path_factory.getbasetemp()
    return (root.parent if "PYTEST_XDIST_WORKER" in os.environ else root) / "image-cache"


@pytest.fixture(scope="session")
def image(engine, image_cache):
    from sandtower.sandbox.backends.docker.image.ensure import ensure_image

    with FileLock(image_cache.with_suffix(".lock")):
        return asyncio.run(ensure_image(engine, None, image_cache, print))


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
