import pytest

from sandtower.teams.model import calls
from tests.teams.host import Bench


@pytest.fixture
def bench(endpoint, monkeypatch):
    monkeypatch.setattr(calls, "FIRST_WAIT", 0.01)
    return Bench(endpoint)
