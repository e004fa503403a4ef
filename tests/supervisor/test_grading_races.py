"""What meets a task while it is graded, and what a batch's notify command hears."""

import asyncio
import json

from sandtower.core.spec import ApprovalSpec, Credentials, GradingSpec
from sandtower.protocol import commands as cmd
from tests.support.endpoint import shell
from tests.support.tower import only
from tests.support.waiting import eventually

SLOW = GradingSpec(check="echo begun; sleep 600")


async def test_a_kill_ends_a_check_and_a_pause_is_refused(memory_tower, memory):
    task = await memory_tower.start("Four.", grading=SLOW)
    await memory_tower.printed(task, "begun")
    (problem,) = (await memory_tower.call(cmd.Pause(select=only(task)))).problems
    assert "cannot be paused" in problem
    (killed,) = (await memory_tower.call(cmd.Kill(select=only(task)))).tasks
    assert (killed.state, killed.grade) == ("killed", None)
    await eventually(lambda: not memory.containers, "the check's sandbox to go")


async def test_a_message_during_the_check_gets_a_new_answer_and_that_is_graded(memory_tower, gates):
    with gates.hold("remove") as gate:
        grading = GradingSpec(expected="4", check="true")
        task = await memory_tower.start("It is 5.", "It is 4.", grading=grading)
        await gate.reached()
        await memory_tower.call(cmd.Say(task=task, text="Count again."))
    ended = await memory_tower.ended(task)
    assert (ended.answer, ended.grade) == ("It is 4.", "passed")
    assert [event.grade for event in await memory_tower.events(task, "grade")] == ["passed"]


async def test_a_later_check_does_not_grade_a_result_that_has_been_replaced(memory_tower):
    task = await memory_tower.start("It is 5.", "It is 4.")
    await memory_tower.ended(task)
    check = cmd.CheckTasks(select=only(task), grading={"check": "sleep 600", "check_timeout": 2.0})
    checking = asyncio.create_task(memory_tower.call(check))
    await eventually(lambda: memory_tower.events(task, "decision"), "the check to begin")
    assert "being checked already" in (await memory_tower.call(check)).problems[0]
    await memory_tower.call(cmd.Say(task=task, text="Again.", credentials=Credentials()))
    outcome = await checking
    assert (outcome.tasks, "no longer its last" in outcome.problems[0]) == ([], True)


async def test_a_later_check_leaves_a_killed_task_and_a_newer_grade_alone(memory_tower, gates):
    done = await memory_tower.ended(await memory_tower.start("It is 5."))
    killed = await memory_tower.start(memory_tower.endpoint.hang)
    (task,) = (await memory_tower.call(cmd.Kill(select=only(killed)))).tasks
    by_batch = cmd.CheckTasks(select=cmd.Selection(batch=task.batch), grading={"expected": "5"})
    assert await memory_tower.call(by_batch) == cmd.Outcome()
    with gates.hold("start") as gate:
        check = cmd.CheckTasks(select=only(done.id), grading={"check": "exit 1"})
        checking = asyncio.create_task(memory_tower.call(check))
        await gate.reached()
        await memory_tower.call(cmd.SetGrade(select=only(done.id), grade="passed"))
    assert "your grade stands" in (await checking).problems[0]
    assert (await memory_tower.task(done.id)).grade == "passed"


async def test_notify_hears_once_of_a_stall_and_once_of_the_end(memory_tower, tmp_path):
    log = tmp_path / "heard"
    script = f'(echo "$SANDTOWER_EVENT $SANDTOWER_SUMMARY"; cat; echo) > {log}.new; '
    script += f"cat {log}.new >> {log}"
    approval = ApprovalSpec(notify=("sh", "-c", script), notify_on=("end", "stall"), stall_time=0.5)
    task = await memory_tower.start(
        shell("true"), "5", approval=approval, grading=GradingSpec(expected="4")
    )
    request = await memory_tower.request(task)
    await eventually(lambda: log.exists() and log.read_text(), "word of the stall")
    await memory_tower.decide(request)
    await eventually(lambda: "end 1" in log.read_text(), "word of the end")
    stall, _, end, summary = log.read_text().splitlines()
    assert stall == "stall 0 of 1 ended"
    assert end == "end 1 of 1 ended; graded 1 failed; 1 got it wrong"
    assert json.loads(summary)["groups"][0]["tasks"] == [task]
