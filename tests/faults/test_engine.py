"""The engine, or one of its containers, goes away."""

import shutil

from sandtower.protocol import commands as cmd
from sandtower.settings.home import Home
from tests.support.endpoint import shell
from tests.support.engines import Relay
from tests.support.leftovers import left_by
from tests.support.tower import Tower
from tests.support.waiting import eventually

STEPS = (
    shell("echo x >> count; : > /tmp/first"),
    shell("echo begun; [ -e /tmp/first ] && sleep 99; wc -l < count"),
)


async def test_a_container_removed_from_outside_fails_its_own_task_alone(tower, client):
    victim = await tower.start(*STEPS)
    neighbour = await tower.start(shell("echo fine"), approve="ask")
    await tower.printed(victim, "begun")
    client.containers.get((await tower.task(victim)).container).remove(force=True, v=True)

    failed = await tower.ended(victim)
    assert (failed.state, failed.error_code) == ("failed", "sandbox")
    assert "from outside" in failed.error
    await tower.decide(await tower.request(neighbour))
    assert "fine" in (await tower.ended(neighbour)).answer
    await tower.resume(victim)
    assert (await tower.ended(victim)).answer.split()[-1] == "1"


async def test_tasks_resume_by_themselves_when_the_engine_is_back(tower, client, monkeypatch):
    with Relay() as relay:
        monkeypatch.setenv("DOCKER_HOST", relay.host)
        task = await tower.start(*STEPS)
        await tower.printed(task, "begun")
        relay.cut()

        async def waits():
            return (await tower.task(task)).detail == "waiting for Docker"

        await eventually(waits)
        assert (await tower.call(cmd.Why(task=task))).verdict == "sandbox"
        assert (await tower.call(cmd.GetStatus())).backend_error
        relay.restore()

        ended = await tower.ended(task)
        assert (ended.state, ended.answer.split()[-1]) == ("done", "1")
        await tower.stop()
    assert left_by(client, [task]) == []


async def test_two_homes_share_an_engine_without_touching_each_other(tower, tmp_path):
    task = await tower.start(shell("echo fine"), approve="ask")
    request = await tower.request(task)
    other = Tower(Home.at(tmp_path / "other"), tower.endpoint)
    shutil.copytree(tower.home.cache, other.home.cache)
    try:
        (seen,) = [found for found in await other.call(cmd.ListLeftovers()) if found.task == task]
        (refused,) = await other.call(cmd.Reap(ids=(seen.id,)))
        assert (seen.status, refused.removed) == ("owned", False)
        assert await other.call(cmd.ListTasks()) == []
    finally:
        await other.stop()
    await tower.decide(request)
    assert "fine" in (await tower.ended(task)).answer
