"""A real supervisor on the test's own event loop, over the in-memory back end."""

import asyncio
import logging

import pytest

from sandtower.supervisor.server import listening
from sandtower.supervisor.supervisor import open_supervisor
from tests.support.memory.backend import MemoryBackend, installed
from tests.support.tower import Tower


@pytest.fixture
def memory():
    """A module can override this, for one with fewer abilities."""
    return MemoryBackend()


@pytest.fixture
def gates(memory):
    return memory.gates


@pytest.fixture
async def memory_tower(memory, home, endpoint, monkeypatch, caplog):
    """It is driven through its socket, and must leave no container and log no error."""
    monkeypatch.setenv("SANDTOWER_BACKEND", "memory")
    monkeypatch.setenv("SANDTOWER_HOME", str(home.data))
    with installed(memory):
        async with open_supervisor(home) as supervisor, listening(supervisor):
            running = asyncio.create_task(supervisor.run())
            yield Tower(home, endpoint)
            supervisor.leave(force=True)
            await running
            assert not memory.containers
    records = [*caplog.get_records("call"), *caplog.get_records("teardown")]
    assert not [record.getMessage() for record in records if record.levelno >= logging.ERROR]
