"""When a reply rests between its reads."""

from types import SimpleNamespace

import pytest

from sandtower.models import watch
from sandtower.models.watch import MANY_REPLIES, ReplyWatch


@pytest.fixture
def rests(monkeypatch):
    """Gives the rests of a reply whose pieces are read at these times."""

    async def rests(times, replies, watched=False, silence=120):
        taken = []

        async def sleep(seconds):
            taken.append((now, seconds))

        task = SimpleNamespace(pace=SimpleNamespace(in_flight=replies), is_watched=watched)
        reply = ReplyWatch(task, None, print, silence, 1000)
        monkeypatch.setattr(watch, "asyncio", SimpleNamespace(sleep=sleep))
        for now in times:
            monkeypatch.setattr(watch, "time", SimpleNamespace(monotonic=lambda now=now: now))
            await reply.rest()
        return taken

    return rests


async def test_all_that_has_gathered_is_read_before_the_next_rest(rests):
    times = [0, 0.05, 0.25, 0.251, 0.252, 0.253, 0.3]
    assert await rests(times, replies=200) == [(0.05, 0.2), (0.3, 0.2)]


async def test_a_few_replies_never_rest(rests):
    assert await rests(range(9), replies=MANY_REPLIES - 1) == []


async def test_one_that_is_watched_never_rests(rests):
    assert await rests(range(9), replies=500, watched=True) == []


@pytest.mark.parametrize(("silence", "longest"), [(120, 0.5), (1, 0.1)])
async def test_a_rest_is_far_shorter_than_the_silence_that_is_allowed(rests, silence, longest):
    assert await rests([0, 1], replies=10_000, silence=silence) == [(1, longest)]
