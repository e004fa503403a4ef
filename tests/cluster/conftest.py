import pytest

from tests.support.cluster import running_cluster


@pytest.fixture(scope="session")
def cluster():
    cluster = running_cluster()
    yield cluster
    cluster.api.close()
