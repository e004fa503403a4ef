"""Things that go wrong while a pod starts."""

import asyncio

import pytest

from sandtower.core import racing
from sandtower.core.errors import BackendUnavailable, SandboxKilled, SandboxLost
from sandtower.sandbox.backends.kubernetes import watch
from sandtower.sandbox.runtime.wardens import Wardens
from tests.cluster.steps import evict, is_empty
from tests.support.sandboxes import shell


async def test_a_watch_that_has_died_with_no_word_is_opened_again(site, monkeypatch):
    server, dead = site.backend.namespace.server, []
    real_watch = server.watch

    async def silent_at_first(path, query):
        if not dead:
            dead.append(path)
            await asyncio.Event().wait()
        async for event in real_watch(path, query):
            yield event

    monkeypatch.setattr(watch, "_NEWS_SECONDS", 1)
    monkeypatch.setattr(server, "watch", silent_at_first)
    async with site.open() as sandbox:
        assert (await shell(sandbox, "echo on")).output == "on\n"
    assert dead


@pytest.mark.parametrize("slow", ["jobs", "pods"])
async def test_a_slow_call_that_is_cancelled_leaves_nothing(space, site, monkeypatch, slow):
    server, asked, gave_up = site.backend.namespace.server, asyncio.Event(), asyncio.Event()
    create = server.create

    async def slowly(kind, *arguments):
        if kind == slow:
            asked.set()
            await gave_up.wait()
        return await create(kind, *arguments)

    monkeypatch.setattr(racing, "_PATIENCE", 0)
    monkeypatch.setattr(server, "create", slowly)
    opening = asyncio.create_task(site.open().__aenter__())
    await asked.wait()
    opening.cancel()
    assert not (await asyncio.wait([opening], timeout=0.2))[0]
    gave_up.set()
    await asyncio.wait([opening])
    assert opening.cancelled()
    assert await is_empty(space)


async def test_a_pod_whose_creation_was_never_confirmed_is_deleted(space, site, monkeypatch):
    server = site.backend.namespace.server
    create = server.create

    async def losing_the_answer(kind, *arguments):
        reply = await create(kind, *arguments)
        if kind == "pods":
            raise BackendUnavailable("The answer was lost.")
        return reply

    monkeypatch.setattr(server, "create", losing_the_answer)
    async with site.backend.namespace.tether.held():  # as another task's pod would hold it
        with pytest.raises(BackendUnavailable):
            await site.open().__aenter__()
        assert await asyncio.to_thread(space.pods) == []


async def test_an_eviction_before_the_receipt_is_a_loss_like_any_other(
    cluster, space, site, monkeypatch
):
    open_first = Wardens.open_first

    async def evicted_meanwhile(wardens):
        warden = await open_first(wardens)
        (pod,) = await site.remnants()
        await asyncio.to_thread(evict, cluster, space, pod.name)
        await warden.program.ended.wait()
        return warden

    monkeypatch.setattr(Wardens, "open_first", evicted_meanwhile)
    with pytest.raises(SandboxLost, match="Eviction API") as lost:
        await site.open().__aenter__()
    assert not isinstance(lost.value, SandboxKilled)
