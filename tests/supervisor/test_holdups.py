"""Tasks on a back end that makes sandboxes wait."""

import asyncio
import time

import pytest

from sandtower.cli import holdups
from sandtower.client.connection import Connection
from sandtower.core.errors import SandtowerError, UsageError
from sandtower.core.spec import Adjustment, Budget, Credentials, GradingSpec, Mount, SandboxSpec
from sandtower.core.units import GIB
from sandtower.protocol import commands as cmd
from sandtower.protocol.pushes import Pulse
from sandtower.supervisor.intake import HANDFUL, LEAST_AT_ONCE
from tests.support.endpoint import shell
from tests.support.memory import backend as memory_plugin
from tests.support.memory.cluster import (
    BAD_IMAGE,
    LARGEST,
    NO_IMAGE,
    NO_ROOM,
    OVER_QUOTA,
    WEAKER,
    MemoryCluster,
)
from tests.support.tower import only
from tests.support.waiting import eventually

HUGE = SandboxSpec(memory=2 * LARGEST)
WORK = (shell("echo one"), "Done.")


@pytest.fixture
def memory():
    return MemoryCluster()


@pytest.fixture
def tower(memory_tower):
    return memory_tower


async def held(tower, task, reason):
    async def shown():
        found = await tower.task(task)
        return reason in found.detail and found

    return await eventually(shown, f"{task} to show {reason!r}")


async def pending_in_all(tower, count):
    async def counted():
        status = await tower.call(cmd.GetStatus())
        return sum(group.count for group in status.holdups) == count and status

    return await eventually(counted, f"{count} pending sandboxes")


def batch(tower, count, **fields):
    tower.endpoint.script("one of many", *WORK)
    return [tower.spec(f"one of many {n}", **fields) for n in range(count)]


async def cli(tower, *arguments, **options):
    environ = {"SANDTOWER_BACKEND": "memory"}
    return await asyncio.to_thread(tower.cli, *arguments, environ=environ, **options)


@pytest.mark.parametrize("setup", [None, "echo ready"])
async def test_a_wait_for_quota_is_explained_and_costs_no_time(tower, memory, setup):
    await tower.ended(await tower.start("The first task also loads the team's code."))
    memory.quota, limit = 0, 5
    task = await tower.start(*WORK, setup=setup, budget=Budget(time_limit=limit))
    await held(tower, task, OVER_QUOTA)
    why = await tower.call(cmd.Why(task=task))
    assert (why.verdict, OVER_QUOTA in why.evidence[0]) == ("pending", True)
    assert "quota is raised" in why.remedy
    async with await Connection.open(tower.home) as console:
        await console.call(cmd.Attach())
        async for push in console.pushes():
            if isinstance(push, Pulse):
                assert (push.vitals[task].delay, push.vitals[task].stuck) == ("pending", None)
                if time.time() > memory.holdups()[task].since + limit:
                    break
    memory.quota = 1
    ended = await tower.ended(task)
    assert (ended.state, ended.causes) == ("done", [])
    assert [OVER_QUOTA in note.text for note in await tower.events(task, "note")] == [True]


async def test_a_full_quota_leaves_the_rest_queued(tower, memory):
    memory.quota = 0
    await tower.call(cmd.SetSlots(slots=100))
    first = await tower.start(*WORK)
    await held(tower, first, OVER_QUOTA)
    tasks = await tower.submit(*batch(tower, 20))
    status = await pending_in_all(tower, HANDFUL)
    assert (status.busy, status.queued, status.host) == (HANDFUL, 21 - HANDFUL, None)
    why = await tower.call(cmd.Why(task=tasks[-1]))
    assert (why.verdict, OVER_QUOTA in why.evidence[1], why.fix) == ("queued", True, None)
    assert not await tower.events(tasks[-1], "reply")
    assert OVER_QUOTA in (await cli(tower, "ps")).stdout
    assert f"{HANDFUL} sandboxes pending" in (await cli(tower, "status")).stdout
    memory.quota = 3
    assert {(await tower.ended(task)).state for task in tasks} == {"done"}


async def test_only_so_many_sandboxes_are_tried_before_a_full_quota_is_known(tower, memory):
    memory.quota = 0
    await tower.call(cmd.SetSlots(slots=100))
    memory.holdups = dict  # so no sandbox is known to be held up
    tasks = await tower.submit(*batch(tower, LEAST_AT_ONCE + 2))
    await held(tower, tasks[LEAST_AT_ONCE - 1], "waiting for its sandbox")
    assert (await tower.call(cmd.GetStatus())).queued == 2
    assert "Many sandboxes" in (await tower.call(cmd.Why(task=tasks[-1]))).evidence[-1]


@pytest.mark.parametrize(
    ("sandbox", "reason"), [(HUGE, NO_ROOM), (SandboxSpec(image=BAD_IMAGE), NO_IMAGE)]
)
async def test_a_batch_that_can_never_start_stops_no_other(tower, memory, sandbox, reason):
    await tower.call(cmd.SetSlots(slots=2))
    *hopeless, fitting = await tower.submit(*batch(tower, 6, sandbox=sandbox), *batch(tower, 1))
    await held(tower, hopeless[0], reason)
    for task in (fitting, await tower.start(*WORK)):
        assert (await tower.ended(task)).state == "done"
    assert [(await tower.task(task)).state for task in hopeless[2:]] == ["queued"] * 4
    assert reason in " ".join((await tower.call(cmd.Why(task=hopeless[-1]))).evidence)
    await tower.call(cmd.Kill(select=cmd.Selection(tasks=hopeless)))
    await eventually(lambda: not memory.holdups(), "nothing to be waited for")


async def test_a_pending_task_can_be_paused_and_made_smaller(tower):
    task = await tower.start(*WORK, sandbox=HUGE)
    await held(tower, task, NO_ROOM)
    assert (await tower.call(cmd.Pause(select=only(task)))).tasks[0].state == "paused"
    await tower.call(cmd.Unpause(select=only(task)))
    await tower.call(cmd.Adjust(task=task, adjust=Adjustment(memory=GIB)))
    assert (await tower.ended(task)).state == "done"


async def test_a_check_waits_for_its_sandbox(tower, memory):
    task = await tower.start(*WORK, approve="ask", grading=GradingSpec(check="true"))
    request = await tower.request(task)
    memory.quota = 0
    await tower.decide(request)
    await held(tower, task, OVER_QUOTA)
    assert (await tower.call(cmd.Why(task=task))).verdict == "pending"
    memory.quota = 1
    assert (await tower.ended(task)).grade == "passed"


async def test_a_rehearsal_says_what_it_waits_for(tower, memory):
    memory.quota = 1
    task = await tower.start(*WORK, approve="ask")
    request = await tower.request(task)
    seen = cmd.Seen(id=request.id, sha256=request.sha256)
    rehearsing = asyncio.create_task(tower.call(cmd.Rehearse(request=seen)))
    await pending_in_all(tower, 1)
    why = await tower.call(cmd.Why(task=task))
    assert (why.verdict, OVER_QUOTA in why.evidence[-1]) == ("approval", True)
    memory.quota = 2
    assert (await rehearsing).outcome == "ok"


async def test_a_throwaway_shell_says_what_it_waits_for(tower, memory, monkeypatch):
    task = (await tower.ended(await tower.start(*WORK))).id
    memory.quota, notes = 0, []
    monkeypatch.setattr(holdups.output, "note", notes.append)
    async with (
        await Connection.open(tower.home) as connection,
        connection.stream(cmd.OpenShell(task=task, term=None)) as (stream, _),
        holdups.telling_of_holdups(connection),
    ):
        assert OVER_QUOTA in (await eventually(lambda: notes, "a note"))[0]
        assert OVER_QUOTA in (await tower.call(cmd.Why(task=task))).evidence[-1]
        memory.quota = 1
        assert cmd.ShellReady.model_validate_json((await stream.read()).data).throwaway
    await eventually(lambda: not memory.containers, "the shell's sandbox to go")


async def test_the_note_on_a_lost_sandbox_gives_the_cause(tower, memory):
    task = await tower.start(*WORK, approve="ask")
    await tower.request(task)
    assert (await tower.task(task)).node
    memory.quota = 0
    memory.container_of(task).evict("The pod was evicted: the node was low on memory.")
    note, *_ = await eventually(lambda: tower.events(task, "note"), "a note")
    assert "evicted: the node was low on memory. The task carries on" in note.text
    assert (await held(tower, task, OVER_QUOTA)).node is None


@pytest.mark.parametrize(
    ("sandbox", "words"),
    [
        ({"image": BAD_IMAGE}, "run a new one"),
        ({"gpus": "1", "memory": 2 * LARGEST}, "gpu_resource"),
    ],
)
async def test_a_remedy_does_not_count_on_a_resume_to_change_what_it_cannot(tower, sandbox, words):
    task = await tower.start(*WORK, sandbox=SandboxSpec(**sandbox))
    await pending_in_all(tower, 1)

    async def told():
        return words in (await tower.call(cmd.Why(task=task))).remedy

    await eventually(told)


async def test_what_the_back_end_cannot_honour_is_refused_at_once(tower):
    mounted = SandboxSpec(mounts=(Mount(source="/srv/data", target="/data"),))
    with pytest.raises(UsageError, match="cannot mount"):
        await tower.start(*WORK, sandbox=mounted)
    assert await tower.call(cmd.ListTasks()) == []
    task = await tower.start(*WORK, approve="ask")
    await tower.request(task)
    many = Adjustment(cpus=100)
    with pytest.raises(UsageError, match="64 CPUs"):
        await tower.call(cmd.Adjust(task=task, adjust=many))
    await tower.call(cmd.Kill(select=only(task)))
    for command in (
        cmd.Adjust(task=task, adjust=many),
        cmd.Resume(select=only(task), adjust=many, credentials=Credentials()),
        cmd.Retry(select=only(task), adjust=many, credentials=Credentials()),
        cmd.Fork(task=task, turn=0, adjust=many, credentials=Credentials()),
    ):
        with pytest.raises(UsageError, match="64 CPUs"):
            await tower.call(command)
    (found,) = await tower.call(cmd.ListTasks())
    assert (found.state, found.spec.sandbox.cpus) == ("killed", 1)


async def test_later_settings_hold_and_the_model_hears_of_claims(tower, memory, monkeypatch):
    await tower.ended(await tower.start("Done."))
    changed = memory.target.model_copy(update={"folders": ("/datasets",)})
    monkeypatch.setattr(memory_plugin, "_TARGET", changed)
    await tower.ended(await tower.start("Done."))
    assert memory.target == changed
    told = ["/datasets is mounted read-only" in str(call) for call in tower.endpoint.calls]
    assert told == [False, True]


async def test_a_broken_config_stops_new_work_but_not_ps_or_kill(tower, monkeypatch):
    task = await tower.start(*WORK, approve="ask")
    monkeypatch.delenv("SANDTOWER_BACKEND")
    tower.home.config.write_text('backend = "memory"\n[kubernetes]\nnamspace = "a"\n')
    with pytest.raises(SandtowerError, match="line 3, namspace: unknown key"):
        await tower.start(*WORK)
    assert (await tower.call(cmd.Kill(select=only(task)))).tasks[0].state == "killed"
    tower.home.config.write_text('backend = "memory"\n')
    assert (await tower.ended(await tower.start(*WORK))).state == "done"


async def test_the_node_and_what_is_weaker_show_everywhere(tower, tmp_path):
    task = await tower.ended(await tower.start(*WORK))
    assert task.public()["node"] == "worker-2"
    assert "worker-2" in (await cli(tower, "ps", "--all")).stdout
    shown = [(await cli(tower, "receipt", task.id)).stdout]
    for name in ("report.md", "report.html"):
        await cli(tower, "export", task.id, "-o", tmp_path / name)
        shown.append((tmp_path / name).read_text().replace("\\", ""))
    for text in shown:
        assert "Weaker than the default back end" in text
        assert WEAKER in text
        assert "worker-2" in text
