import pytest

from tests.support.sandboxes import Yard


@pytest.fixture
async def yard(backend, image, tmp_path):
    yard = Yard(backend, image, tmp_path)
    yield yard
    await yard.close()


@pytest.fixture
async def sandbox(yard):
    return await yard.start()
