import asyncio
import shutil

import pytest

from sandtower.settings.home import Home
from tests.cli.driver import Driver
from tests.support.endpoint import Endpoint


@pytest.fixture(scope="package")
def shared(tmp_path_factory, image, image_cache):
    """One supervisor for the tests that look only at tasks of their own."""
    home = Home.at(tmp_path_factory.mktemp("home"))
    shutil.copytree(image_cache, home.cache)
    driver = Driver(home, Endpoint())
    yield driver
    asyncio.run(driver.stop())
    driver.endpoint.close()
    log = home.log.read_text() if home.log.exists() else ""
    assert "Traceback" not in log, log


@pytest.fixture
def own(tower):
    """A supervisor that the test may stop, or whose whole state it looks at."""
    return Driver(tower.home, tower.endpoint)


@pytest.fixture
def cold(home, endpoint):
    """For commands that must get by without a supervisor, and without Docker."""
    driver = Driver(home, endpoint)
    driver.environ["DOCKER_HOST"] = f"unix://{home.data}/no-docker.sock"
    yield driver
    started = home.log.exists()
    asyncio.run(driver.stop())
    assert not started, "a supervisor was started"
