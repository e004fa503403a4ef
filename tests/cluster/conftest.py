"""Each test has a namespace of its own, and only the rights that `deploy/role.yaml` gives."""

import os

import pytest

from tests.support.cluster import running_cluster
from tests.support.sites import learn_image, open_site
from tests.support.tower import serving


@pytest.fixture(scope="session")
def cluster():
    cluster = running_cluster()
    yield cluster
    cluster.api.close()


@pytest.fixture
def space(cluster, monkeypatch):
    with cluster.namespace() as space:
        monkeypatch.setenv("KUBECONFIG", str(space.kubeconfig))
        monkeypatch.setenv("SANDTOWER_BACKEND", "kubernetes")
        yield space


@pytest.fixture
async def cluster_home(home, space, image_cache):
    await learn_image(home, os.environ, image_cache.with_name("kubernetes"))
    return home


@pytest.fixture
async def site(cluster_home):
    async with open_site(cluster_home, os.environ) as site:
        yield site


@pytest.fixture
def tower(cluster_home, endpoint):
    yield from serving(cluster_home, endpoint)
