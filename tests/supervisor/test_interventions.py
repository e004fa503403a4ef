"""An operator steps into running tasks."""

import threading

from sandtower.core.spec import Adjustment, Budget, Credentials, SandboxSpec
from sandtower.core.units import GIB, MIB
from sandtower.protocol import commands as cmd
from sandtower.workspace.store import Store
from tests.support.archives import read_file
from tests.support.endpoint import python, shell
from tests.support.waiting import eventually

WAIT_FOR_GO = "echo begun; until [ -e go ]; do sleep 0.1; done; echo went"


async def test_interrupt_ends_a_block_or_a_model_call_and_the_task_goes_on(tower):
    task = await tower.start([tower.endpoint.hang, shell(WAIT_FOR_GO)])
    await eventually(lambda: tower.endpoint.calls)
    await tower.call(cmd.Interrupt(task=task))
    await tower.printed(task, "begun")
    await tower.call(cmd.Interrupt(task=task))

    assert "interrupted" in (await tower.ended(task)).answer
    entries = await tower.call(cmd.GetAudit(task=task))
    assert [e.decision for e in entries if e.kind == "interrupt"] == [None, None]


async def test_saying_something_never_runs_pending_code(tower):
    task = await tower.start(python("print('ran')"), "Understood.", approve="ask")
    request = await tower.request(task)
    await tower.call(cmd.Say(task=task, text="yes, go ahead\n" + python("print('mine')")))
    waiting = await tower.request(task)
    assert waiting.context.message.startswith("yes, go ahead")
    assert waiting.model_copy(update={"context": request.context}) == request
    await tower.decide(request, approve=False)
    assert "go ahead" in tower.endpoint.heard((await tower.ended(task)).spec.prompt)
    assert await tower.events(task, "block_started") == []


async def test_a_message_during_the_last_call_or_after_it_is_answered(tower):
    said = threading.Event()

    def slow_answer(exchange):
        said.wait()
        exchange.reply("first answer")

    task = await tower.start(shell("echo kept > note"), slow_answer, "second", shell("cat note"))
    await eventually(lambda: len(tower.endpoint.calls) == 2)
    await tower.call(cmd.Say(task=task, text="one more thing"))
    said.set()
    first = await tower.ended(task)
    assert first.answer == "second"

    await tower.call(cmd.Say(task=task, text="read the note", credentials=Credentials()))
    second = await tower.ended(task)
    assert "kept" in second.answer
    assert second.container != first.container
    assert tower.endpoint.heard(second.spec.prompt).count("one more thing") == 1

    tower.endpoint.script(second.spec.prompt, *[shell(f"echo x > late; {WAIT_FOR_GO}")] * 9)
    await tower.call(cmd.Say(task=task, text="and again", credentials=Credentials()))
    await tower.printed(task, "begun")
    (killed,) = (await tower.call(cmd.Kill(select=cmd.Selection(tasks=(task,))))).tasks
    assert read_file(Store(tower.home.store), killed.snapshot, "late") == b"x\n"


async def test_pause_freezes_the_container_and_the_clocks(tower, client):
    task = await tower.start(shell(WAIT_FOR_GO), budget=Budget(block_timeout=6))
    await tower.printed(task, "begun")
    only = cmd.Selection(tasks=(task,))
    (paused,) = (await tower.call(cmd.Pause(select=only))).tasks
    container = client.containers.get(paused.container)
    assert (paused.state, container.status) == ("paused", "paused")

    # A neighbour's longer timeout passes meanwhile.
    await tower.ended(await tower.start(shell("sleep 99"), budget=Budget(block_timeout=6)))
    await tower.call(cmd.Unpause(select=only))
    container.exec_run(["sh", "-c", ": > /workspace/go"], user="10001")
    await tower.ended(task)
    assert [block.outcome for block in await tower.blocks(task)] == ["ok"]


async def test_a_paused_task_can_be_killed_and_a_queued_one_paused(tower):
    await tower.call(cmd.SetSlots(slots=1))
    running, queued = await tower.start(shell(WAIT_FOR_GO)), await tower.start("hello")
    await tower.printed(running, "begun")
    await tower.call(cmd.Pause(select=cmd.Selection(tasks=(running, queued))))
    await tower.call(cmd.Kill(select=cmd.Selection(tasks=(running,))))
    assert "begun" in (await tower.blocks(running))[0].output
    assert (await tower.task(queued)).state == "paused"
    await tower.call(cmd.Unpause(select=cmd.Selection(tasks=(queued,))))
    assert (await tower.ended(queued)).answer == "hello"


async def test_limits_rise_in_place_and_only_outside_changes_raise_an_alarm(tower, client):
    task = await tower.start(python("print(1)"), approve="ask")
    await tower.request(task)
    change = Adjustment(memory=2 * GIB, cpus=1.5, pids=200)
    raised = await tower.call(cmd.Adjust(task=task, adjust=change))
    container = client.containers.get(raised.container)
    config = container.attrs["HostConfig"]
    assert (config["Memory"], config["NanoCpus"], config["PidsLimit"]) == (2 * GIB, 1.5e9, 200)

    container.update(mem_limit=3 * GIB, memswap_limit=3 * GIB)

    async def alarms():
        return (await tower.task(task)).alarms

    found = await eventually(alarms)
    assert all("memory" in alarm.lower() or "swap" in alarm.lower() for alarm in found)


async def test_a_larger_workspace_moves_the_task_with_its_files(tower):
    small = SandboxSpec(memory=128 * MIB, workspace=16 * MIB)
    grow = shell("head -c 30000000 /dev/zero > big && cat note")
    task = await tower.start(shell("echo kept > note"), grow, approve="ask", sandbox=small)
    await tower.decide(await tower.request(task))
    before = await tower.request(task)
    await tower.call(cmd.Adjust(task=task, adjust=Adjustment(workspace=128 * MIB)))

    async def asked_anew():
        return (request := await tower.request(task)) != before and request

    await tower.decide(await eventually(asked_anew))
    ended = await tower.ended(task)
    assert (ended.answer.split()[-1], ended.spec.sandbox.memory) == ("kept", 256 * MIB)
