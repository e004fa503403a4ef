"""Ended tasks: retry, fork and prune."""

import threading

import pytest

from sandtower.core.errors import UsageError
from sandtower.core.spec import Adjustment, Credentials
from sandtower.protocol import commands as cmd
from sandtower.workspace.store import Store
from tests.support.archives import read_file
from tests.support.endpoint import shell
from tests.support.waiting import eventually

COUNT = shell("echo x >> count; wc -l < count")


async def test_fork_takes_a_turns_files_and_retry_starts_again(tower):
    parent = await tower.start(COUNT, COUNT, COUNT)
    prompt = (await tower.ended(parent)).spec.prompt
    tower.endpoint.script(prompt, COUNT, shell("wc -l < count"))

    other = Adjustment(model="other-model")
    fork = cmd.Fork(task=parent, turn=1, credentials=Credentials(), message="count", adjust=other)
    child = await tower.ended((await tower.call(fork)).tasks[0].id)
    assert (child.parent, child.turns, child.answer.split()[-1]) == (parent, 3, "1")
    assert tower.endpoint.calls[-1]["model"] == "other-model"
    assert "operator: count" in tower.endpoint.heard(prompt)

    retry = cmd.Retry(select=cmd.Selection(tasks=(parent,)), credentials=Credentials())
    again = await tower.ended((await tower.call(retry)).tasks[0].id)
    assert [block.output.strip() for block in await tower.blocks(again.id)] == ["1", "1"]
    assert (await tower.task(parent)).answer.split()[-1] == "3"
    with pytest.raises(UsageError, match="no turn 9: it has 1 to 4"):
        await tower.call(fork.model_copy(update={"turn": 9}))


async def test_prune_frees_what_only_old_tasks_hold_and_keeps_the_audit(tower):
    shared = "head -c 300000 /dev/zero > shared"
    old = await tower.start(shell(f"{shared}; head -c 2000000 /dev/urandom > own"), name="old")
    await tower.ended(old)
    kept = await tower.ended(await tower.start(shell(shared)))

    def stored():
        return sum(path.stat().st_size for path in tower.home.store.rglob("*") if path.is_file())

    before = stored()
    assert (await tower.call(cmd.Prune(older_than=3600))).tasks == []
    plan = await tower.call(cmd.Prune(max_size=1_000_000, dry_run=True))
    assert ([task.id for task in plan.tasks], stored()) == ([old], before)
    assert 2_000_000 < plan.freed < 2_100_000

    await tower.call(cmd.Prune(max_size=1_000_000))
    assert before - stored() >= 2_000_000
    assert [task.id for task in await tower.call(cmd.ListTasks())] == [kept.id]
    assert len(read_file(Store(tower.home.store), kept.snapshot, "shared")) == 300_000
    assert [entry.task for entry in await tower.call(cmd.GetAudit(task="old"))] == [old]

    await tower.call(cmd.Prune(older_than=0, audit=True))
    assert await tower.call(cmd.GetAudit()) == []


async def test_the_last_checkpoint_has_what_a_background_process_wrote_late(tower, client):
    late = "(until [ -e /tmp/go ]; do sleep 0.1; done; echo late > note; : > /tmp/written) &"
    written = threading.Event()

    def answer(exchange):
        written.wait()
        exchange.reply("Done.")

    task = await tower.start(shell(late), answer)
    await eventually(lambda: tower.events(task, "checkpoint"))
    container = client.containers.get((await tower.task(task)).container)
    wait = ": > /tmp/go; until [ -e /tmp/written ]; do sleep 0.1; done"
    container.exec_run(["sh", "-c", wait], user="10001")
    written.set()
    assert (
        read_file(Store(tower.home.store), (await tower.ended(task)).snapshot, "note") == b"late\n"
    )
