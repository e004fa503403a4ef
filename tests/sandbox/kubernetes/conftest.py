import pytest

from sandtower.sandbox.backends.kubernetes.access import server
from tests.support.api_server import FakeApiServer


@pytest.fixture
async def fake(tmp_path, monkeypatch):
    monkeypatch.setattr(server, "FIRST_PAUSE", 0.005)
    fake = FakeApiServer(tmp_path)
    await fake.start()
    yield fake
    await fake.stop()


@pytest.fixture
async def api(fake):
    api = await fake.connect()
    fake.seen.clear()
    return api
