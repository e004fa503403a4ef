import asyncio
import shutil
import time

import pytest

from sandtower.client.connection import Connection
from sandtower.core.spec import DEFAULT_SLOTS
from sandtower.core.state import LIVE_STATES
from sandtower.protocol import commands as cmd
from sandtower.settings.home import Home
from tests.support.operator import console
from tests.support.recording import NOW
from tests.support.tower import Tower


@pytest.fixture
def play(home, monkeypatch):
    """Opens the console on a recording, with the clock stopped."""
    monkeypatch.setattr(time, "time", lambda: NOW)
    monkeypatch.setattr(time, "localtime", lambda at=NOW: time.gmtime(at))
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    monkeypatch.delenv("NO_COLOR", raising=False)

    def opened(recording, size=(120, 36), **options):
        monkeypatch.setattr(Connection, "open", recording.open)
        return console(home, size, **options)

    return opened


@pytest.fixture(scope="package")
def shared_home(image, image_cache, tmp_path_factory):
    home = Home.at(tmp_path_factory.mktemp("console") / "home")
    home.create()
    shutil.copytree(image_cache, home.cache, dirs_exist_ok=True)
    yield home
    asyncio.run(Tower(home, None).stop())


@pytest.fixture
def tower(shared_home, endpoint):
    """A supervisor takes seconds to start, so the console's tests share one and empty it."""
    tower = Tower(shared_home, endpoint)
    yield tower
    asyncio.run(_empty(tower))
    log = shared_home.log.read_text()
    shared_home.log.write_text("")
    assert "Traceback" not in log, log


async def _empty(tower):
    tower.home.config.unlink(missing_ok=True)
    await tower.call(cmd.Kill(select=cmd.Selection(states=LIVE_STATES)))
    await tower.call(cmd.Prune(older_than=0, audit=True))
    await tower.call(cmd.SetSlots(slots=DEFAULT_SLOTS))
    assert await tower.call(cmd.ListTasks()) == []
