"""The supervisor is killed, stopped and shut down, and nothing is lost."""

import os
import signal
import time

import pytest

from sandtower.core.errors import SandtowerError
from sandtower.core.spec import Budget, Credentials, NetworkSpec
from sandtower.protocol import commands as cmd
from tests.support.endpoint import shell
from tests.support.leftovers import left_by
from tests.support.waiting import eventually

COUNT = shell("echo x >> count; : > /tmp/first")
TALLY = "wc -l < count"
STALL_ONCE = f"echo begun; [ -e /tmp/first ] && sleep 99; {TALLY}"


async def checkpointed(tower, task):
    await eventually(lambda: tower.events(task, "checkpoint"), "a checkpoint")


async def test_a_kill_in_every_state_interrupts_and_resume_repeats_no_turn(tower, client):
    await tower.call(cmd.SetSlots(slots=5))
    thinking = await tower.start(COUNT, [tower.endpoint.hang, shell(TALLY)])
    running = await tower.start(COUNT, shell(STALL_ONCE))
    paused = await tower.start(COUNT, shell(STALL_ONCE))
    waiting = await tower.start(COUNT, shell(TALLY), approve="ask")
    await tower.decide(await tower.request(waiting))
    old_request = await tower.request(waiting)
    await checkpointed(tower, thinking)
    await tower.printed(running, "begun")
    await tower.printed(paused, "begun")
    await tower.call(cmd.Pause(select=cmd.Selection(tasks=(paused,))))
    await tower.call(cmd.Say(task=running, text="remember this"))
    spec = tower.spec(tower.endpoint.script("late", COUNT, shell(TALLY)))
    starting, queued = await tower.submit(spec, spec)
    await tower.crash()

    everyone = [thinking, running, paused, waiting, starting, queued]
    assert {(await tower.task(task)).state for task in everyone} == {"interrupted"}
    assert "withdrawn" in (await tower.decide(old_request)).problems[0]

    interrupted = cmd.Selection(states=("interrupted",))
    await tower.call(cmd.Resume(select=interrupted, credentials=Credentials()))
    new_request = await tower.request(waiting)
    assert new_request.id != old_request.id
    await tower.decide(new_request)
    for task in everyone:
        ended = await tower.ended(task)
        assert (ended.state, ended.answer.split()[-1]) == ("done", "1")
    heard = tower.endpoint.heard((await tower.task(running)).spec.prompt)
    assert all(text in heard for text in ("remember this", "/tmp are gone"))
    assert [b.outcome for b in await tower.blocks(running)] == ["ok", "interrupted", "ok"]
    await eventually(lambda: not left_by(client, [thinking, running, paused, waiting]))
    await tower.stop()
    assert left_by(client, everyone) == []


async def test_time_spent_stopped_counts_on_no_clock(tower, client):
    wait = shell("echo begun; until [ -e go ]; do sleep 0.1; done")
    task = await tower.start(wait, budget=Budget(block_timeout=6))
    await tower.printed(task, "begun")
    container = client.containers.get((await tower.task(task)).container)
    pid = (await tower.call(cmd.GetStatus())).pid
    os.kill(pid, signal.SIGSTOP)
    try:
        past_the_timeout = time.monotonic() + 7
        await eventually(lambda: time.monotonic() > past_the_timeout)
    finally:
        os.kill(pid, signal.SIGCONT)
    assert (await tower.task(task)).state == "running"
    container.exec_run(["sh", "-c", ": > /workspace/go"], user="10001")
    await tower.ended(task)
    assert [block.outcome for block in await tower.blocks(task)] == ["ok"]


async def test_drain_waits_for_no_decision_on_a_host(tower, client):
    fetch = "python -c 'import urllib.request as r; r.urlopen(\"http://host.invalid/\")'"
    wait = shell(f"echo begun; until [ -e go ]; do sleep 0.1; done; {fetch}")
    task = await tower.start(wait, network=NetworkSpec(mode="ask"))
    await tower.printed(task, "begun")
    container = client.containers.get((await tower.task(task)).container)
    await tower.call(cmd.Shutdown(mode="drain"))
    container.exec_run(["sh", "-c", ": > /workspace/go"], user="10001")
    await eventually(lambda: not tower.home.socket.exists(), "the supervisor to leave")
    (blocked,) = await tower.events(task, "blocked")
    assert "shut down" in blocked.reason


async def test_drain_lets_a_block_finish_and_stops_at_its_checkpoint(tower, client):
    wait = shell("echo begun; until [ -e go ]; do sleep 0.1; done; echo x >> count")
    running = await tower.start(wait, shell(TALLY))
    waiting = await tower.start(COUNT, approve="ask")
    await tower.printed(running, "begun")
    await tower.request(waiting)
    with pytest.raises(SandtowerError, match="2 live tasks"):
        await tower.call(cmd.Shutdown())

    await tower.call(cmd.Shutdown(mode="drain"))
    await tower.reaches(waiting, "interrupted")
    container = client.containers.get((await tower.task(running)).container)
    container.exec_run(["sh", "-c", ": > /workspace/go"], user="10001")
    await eventually(lambda: not tower.home.socket.exists(), "the supervisor to leave")
    assert left_by(client, [running, waiting]) == []

    stopped = await tower.task(running)
    assert (stopped.state, stopped.turns) == ("interrupted", 1)
    await tower.resume(running)
    assert (await tower.ended(running)).answer.split()[-1] == "1"
