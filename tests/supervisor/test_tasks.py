"""Tasks from submission to their end, through a real supervisor."""

import asyncio
import os
import stat

import pytest

from sandtower.client.connection import Connection
from sandtower.client.view import Fleet
from sandtower.core.errors import SandtowerError, UsageError
from sandtower.core.spec import Adjustment, Budget, Credentials, ModelSpec, SandboxSpec
from sandtower.protocol import commands as cmd
from sandtower.protocol.pushes import LiveText
from sandtower.workspace.store import Store
from tests.support.archives import read_file
from tests.support.endpoint import python, shell, status
from tests.support.leftovers import left_by
from tests.support.waiting import eventually


async def test_a_batch_runs_apart_and_one_failure_touches_no_other(tower, client, tmp_path):
    (tmp_path / "n.txt").write_text("21")
    script, inputs = tower.endpoint.script, (str(tmp_path / "n.txt"),)
    double = python(
        "n = int(open('n.txt').read()) * 2\nopen('out.txt', 'w').write(str(n))\nprint(n)"
    )
    ids = await tower.submit(
        tower.spec(script("Double the number", double), inputs=inputs),
        tower.spec(script("refused", status(401))),
        tower.spec(script("list", shell("ls -A /workspace | grep -c txt || true"))),
    )
    doubled, refused, listed = [await tower.ended(task) for task in ids]

    assert (doubled.name, doubled.state, doubled.turns) == ("double-number", "done", 2)
    assert doubled.answer.split() == ["Answer:", "42"]
    assert doubled.tokens > 0
    assert read_file(Store(tower.home.store), doubled.snapshot, "out.txt") == b"42"
    assert (refused.state, refused.error_code) == ("failed", "model_auth")
    assert listed.answer.split() == ["Answer:", "0"]
    assert doubled.container != listed.container
    assert left_by(client, ids) == []


async def test_racing_clients_start_one_private_supervisor(tower):
    connections = await asyncio.gather(*(Connection.open(tower.home) for _ in range(4)))
    assert len({connection.supervisor.pid for connection in connections}) == 1
    assert stat.S_IMODE(tower.home.socket.stat().st_mode) == 0o600
    for connection in connections:
        await connection.close()


async def test_the_supervisor_leaves_when_nobody_needs_it(tower):
    tower.home.config.write_text("idle_exit = 1\n")
    await tower.call(cmd.GetStatus())
    await eventually(lambda: not tower.home.socket.exists(), "the supervisor to leave")


async def test_slots_and_parallel_bound_what_runs(tower):
    await tower.call(cmd.SetSlots(slots=2))
    held = tower.spec(tower.endpoint.script("held", tower.endpoint.hang))
    first, second = await tower.submit(held, held, parallel=1)
    third, fourth = await tower.submit(held, held)
    await tower.reaches(first, "thinking")
    await tower.reaches(third, "thinking")
    assert [(await tower.task(task)).state for task in (second, fourth)] == ["queued"] * 2

    await tower.call(cmd.SetSlots(slots=4))
    await tower.reaches(fourth, "thinking")
    assert "--parallel" in " ".join((await tower.call(cmd.Why(task=second))).evidence)
    await tower.call(cmd.Kill(select=cmd.Selection(tasks=(first,))))
    await tower.reaches(second, "thinking")


async def test_every_client_folds_the_same_task_and_sees_live_output(tower):
    async with await Connection.open(tower.home) as early:
        fleet = Fleet(await early.call(cmd.Attach()))
        task = await tower.start(python("print('tick')"), approve="ask")
        await early.call(cmd.Watch(tasks=(task,)))
        await tower.decide(await tower.request(task))
        output = ""
        async for push in early.pushes():
            fleet.apply(push)
            if isinstance(push, LiveText) and push.agent is None:
                output += push.text
            if task in fleet.tasks and fleet.tasks[task].ended:
                break
    assert output == "tick\n"
    assert fleet.requests == {}
    assert fleet.tasks[task] == await tower.task(task)


async def test_a_kill_keeps_the_output_and_the_files(tower, client):
    code = "import time\nopen('half.txt', 'w').write('half')\nprint('begun')\ntime.sleep(99)"
    task = await tower.start(python(code))
    await tower.printed(task, "begun")
    (killed,) = (await tower.call(cmd.Kill(select=cmd.Selection(tasks=(task,))))).tasks

    (block,) = await tower.blocks(task)
    assert (killed.state, block.outcome) == ("killed", "interrupted")
    assert "begun" in block.output
    assert read_file(Store(tower.home.store), killed.snapshot, "half.txt") == b"half"
    assert left_by(client, [task]) == []


async def test_budgets_end_a_task_and_a_raised_one_lets_it_go_on(tower):
    steps = [python("print(1)"), python("print(2)"), "finished"]
    priced = ModelSpec(name="local", base_url=tower.endpoint.url, price=(1e6, 1e6))
    ids = {
        "max_turns": await tower.start(*steps, budget=Budget(max_turns=2)),
        "token_budget": await tower.start(*steps, budget=Budget(token_budget=5)),
        "cost_budget": await tower.start(*steps, budget=Budget(cost_budget=1), model=priced),
        "time_limit": await tower.start(tower.endpoint.hang, budget=Budget(time_limit=1)),
    }
    batch = tower.spec(tower.endpoint.script("batch", *steps), model=priced)
    (ids["batch_cost_budget"],) = await tower.submit(batch, cost_budget=1)
    for code, task in ids.items():
        ended = await tower.ended(task)
        assert (ended.state, ended.error_code) == ("failed", code)
    assert len(await tower.blocks(ids["max_turns"])) == 2

    assert "--max-turns" in (await tower.resume(ids["max_turns"])).problems[0]
    await tower.resume(ids["max_turns"], adjust=Adjustment(max_turns=3))
    assert (await tower.ended(ids["max_turns"])).answer == "finished"

    unpriced = ModelSpec(name="home-made-7b", base_url=tower.endpoint.url)
    with pytest.raises(UsageError, match="price of home-made-7b is unknown"):
        await tower.start("hello", budget=Budget(cost_budget=1), model=unpriced)


async def test_setup_is_audited_and_runs_before_the_team(tower):
    ready = await tower.start(shell("cat prepared"), setup="echo ready > prepared")
    broken = await tower.start("never asked", setup="echo no such tool; exit 3")
    assert "ready" in (await tower.ended(ready)).answer
    assert len(await tower.blocks(ready)) == 1
    assert [e.by for e in await tower.call(cmd.GetAudit(task=ready))] == ["--setup", "auto"]
    failed = await tower.ended(broken)
    assert (failed.error_code, await tower.events(broken, "reply")) == ("setup", [])
    assert "no such tool" in failed.error

    await tower.resume(broken)
    assert (await tower.ended(broken)).error_code == "setup"


async def test_secrets_reach_their_user_and_never_the_home(tower):
    credentials = Credentials(
        api_key="sk-very-secret", base_url=tower.endpoint.url, environ={"TOKEN": "tok-12345678"}
    )
    task = await tower.start(
        shell('echo "$TOKEN" "${#TOKEN}"'),
        credentials=credentials,
        model=ModelSpec(),
        sandbox=SandboxSpec(env=("TOKEN",)),
    )
    assert (await tower.ended(task)).answer.split()[-1] == "12"
    stored = b"".join(p.read_bytes() for p in tower.home.data.rglob("*") if p.is_file())
    for secret in ("sk-very-secret", "tok-12345678", tower.endpoint.url):
        assert secret.encode() not in stored


async def test_tasks_are_found_by_id_prefix_name_and_words(tower):
    older = await tower.start("The Needle is here", name="twin")
    newer = await tower.start(tower.endpoint.hang, name="twin")
    await tower.ended(older)
    assert (await tower.task("twin")).id == newer
    assert (await tower.task(older[:7])).id == older
    assert [task.id for task in await tower.call(cmd.ListTasks(search="needle"))] == [older]
    with pytest.raises(UsageError, match="ambiguous"):
        await tower.call(cmd.Kill(select=cmd.Selection(tasks=("twin",))))
    with pytest.raises(UsageError, match="No task"):
        await tower.task("'; DROP TABLE tasks; --")


async def test_a_submission_for_another_engine_is_refused(tower, monkeypatch):
    await tower.ended(await tower.start("hello"))
    with monkeypatch.context() as patch:
        patch.setitem(os.environ, "DOCKER_HOST", f"unix://{tower.home.data}/other.sock")
        with pytest.raises(SandtowerError, match="supervisor uses Docker at"):
            await tower.start("hello")


async def test_a_read_only_client_changes_nothing(tower):
    async with await Connection.open(tower.home, read_only=True) as watcher:
        with pytest.raises(SandtowerError, match="read-only"):
            await watcher.call(cmd.SetSlots(slots=1))
        assert (await watcher.call(cmd.GetStatus())).slots == 64
