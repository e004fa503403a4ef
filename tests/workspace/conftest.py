import pytest

from sandtower.workspace.store import Store


@pytest.fixture
def store(home):
    return Store(home.store)
