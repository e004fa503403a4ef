import asyncio
import gc
import logging
from pathlib import Path

import pytest

from sandtower.core.blocks import Block
from sandtower.core.errors import SandboxLost
from sandtower.core.readings import FileInfo
from sandtower.core.spec import Budget, NetworkSpec, SandboxSpec
from sandtower.models.messages import Message
from sandtower.teams.autogen.session import TeamSession
from tests.support.endpoint import python, shell, status
from tests.support.waiting import eventually

pytestmark = pytest.mark.filterwarnings("error")


async def test_code_runs_and_a_reply_without_code_is_the_answer(bench):
    async def decide(code, decide=bench.decide):
        assert [event.text for event in bench.recorded("reply")] == [python("print(1)")]
        return await decide(code)

    bench.decide = decide
    assert await bench.run(python("print(1)"), "It is 1.\nTERMINATE") == "It is 1."
    assert bench.sent()[1:] == [
        ("user", "the task"),
        ("assistant", python("print(1)")),
        ("user", "ran print(1)\n"),
    ]
    assert [[m.role for m in turn] for turn in bench.checkpoints] == [
        ["user", "agent", "runner"],
        ["user", "agent", "runner", "agent"],
    ]
    assert bench.pieces[0] == ("coder", python("print(1)"))


async def test_stop_words_and_fences_from_others_have_no_effect(bench):
    prompt = f"Say TERMINATE after {python('from_task()')}"
    printed = f"print('''TERMINATED\n    {shell('from_output')}''')".replace("\n", "\\n")
    bench.say(python("from_operator()"))
    answer = await bench.run(python(printed) + "\nTERMINATE", "done", prompt=prompt)
    assert (answer, bench.ran) == ("done", [printed])


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        ("```python\nprint(1", "never closed"),
        ("```\nprint(1)\n```", "no language"),
        ("", "is empty"),
        ("TERMINATE", "is empty"),
        (lambda exchange: exchange.reply(python("print(1)"), finish="length"), "length limit"),
        (lambda exchange: exchange.reply("done", finish="length"), "length limit"),
    ],
)
async def test_a_flawed_reply_is_asked_for_again_and_uses_a_turn(bench, reply, told):
    assert await bench.run(reply, "done") == "done"
    assert bench.ran == []
    assert told in bench.sent()[-1][1]
    assert told in bench.recorded("note")[0].text
    assert len(bench.checkpoints) == 2
    assert all(text for _, text in bench.sent())


async def test_a_task_out_of_turns_fails_after_its_last_code_ran(bench):
    error = await bench.failure(*map(python, "abc"), budget=Budget(max_turns=2))
    assert (error.code, bench.ran, len(bench.endpoint.calls)) == ("turns", ["a", "b"], 2)


async def test_the_model_learns_of_edits_failures_and_skipped_blocks(bench):
    results = iter(
        [
            Block(language="python", code="safe('```')", outcome="ok", exit_code=0, output="1"),
            Block(language="sh", code="b\n", outcome="oom", exit_code=137, output="out of memory"),
        ]
    )

    async def decide(_):
        return next(results)

    bench.decide = decide
    await bench.run("\n".join([python("a"), shell("b"), python("c"), python("d")]), "done")
    assert bench.sent()[-1][1] == (
        "Block 1 of 4:\nThe operator edited this block. What really ran:\n"
        "````python\nsafe('```')\n````\nIts result:\n1\n\n"
        "Block 2 of 4:\nout of memory\n\nBlocks 3 to 4 were skipped."
    )


async def test_the_system_message_follows_the_spec(bench):
    async def decide(code, decide=bench.decide):
        network = NetworkSpec(mode="ask", allow=("pkg.example.com",))
        changes = {"sandbox": SandboxSpec(memory=2 << 30), "network": network}
        bench.spec = bench.spec.model_copy(update=changes)
        return await decide(code)

    bench.decide = decide
    inputs = [FileInfo(path=f"logs/{n}", size=1) for n in range(99)]
    await bench.run(python("a"), "done", inputs=[*inputs, FileInfo(path="sales.csv", size=2048)])
    first, second = bench.sent(0)[0][1], bench.sent(1)[0][1]
    for fact in ('"sales.csv" (2K)', "and 50 more", "Python 3.12.1", "pandas 2.2.3", "60s for a"):
        assert fact in first
    assert "1G of memory" in first
    assert "no network" in first
    assert "2G of memory" in second
    assert "Allowed hosts: pkg.example.com" in second
    assert "no network" not in second


async def test_an_operators_message_keeps_its_place(bench):
    async def decide(code, decide=bench.decide):
        if code.code == "a\n":
            bench.say("use metres")
        return await decide(code)

    bench.decide = decide
    bench.say("be brief")
    await bench.run(python("a"), python("b"), "done")
    assert bench.ran == ["a", "b"]
    assert bench.sent()[1:] == [
        ("user", "the task\n\noperator: be brief"),
        ("assistant", python("a")),
        ("user", "ran a\n\noperator: use metres"),
        ("assistant", python("b")),
        ("user", "ran b\n"),
    ]
    assert [m.source for m in bench.checkpoints[1]] == (
        ["user", "operator", "coder", "runner", "operator", "coder", "runner"]
    )


async def test_resuming_after_a_model_error_runs_no_finished_turn_again(bench):
    steps = python("a"), [status(401), python("b")], "done"
    await bench.failure(*steps)
    note = Message(role="user", source="sandtower", text="/tmp is gone")
    assert await bench.run(*steps, history=[*bench.checkpoints[-1], note]) == "done"
    assert bench.ran == ["a", "b"]
    assert [role for role, _ in bench.sent()] == ["system", *["user", "assistant"] * 2, "user"]
    assert bench.sent()[3][1] == "ran a\n\nsandtower: /tmp is gone"


async def test_a_finished_conversation_goes_on_only_if_something_is_said(bench):
    await bench.run("first", "second")
    history = bench.checkpoints[-1]
    assert await bench.run("first", "second", history=history) == "first"
    assert len(bench.endpoint.calls) == 1
    bench.say("and then?")
    assert await bench.run("first", "second", history=history) == "second"
    assert [m.text for m in bench.checkpoints[-1]] == ["the task", "first", "and then?", "second"]


@pytest.mark.parametrize("method", ["before_model_call", "run_blocks", "finish_turn"])
async def test_the_hosts_error_comes_out_unchanged_and_unlogged(bench, method, caplog, capfd):
    lost = SandboxLost("The container is gone.")

    async def fail(*_):
        raise lost

    setattr(bench, method, fail)
    with caplog.at_level(logging.INFO):
        assert await bench.failure(python("a"), "done") is lost
    assert asyncio.all_tasks() == {asyncio.current_task()}
    assert (caplog.text, *capfd.readouterr()) == ("", "", "")


async def test_cancelling_during_an_approval_withdraws_it_and_nothing_runs(bench):
    approval = asyncio.get_running_loop().create_future()
    asked = asyncio.Event()

    async def decide(_):
        asked.set()
        await approval

    bench.decide = decide
    team = asyncio.create_task(bench.run(python("a"), python("b")))
    await asked.wait()
    team.cancel()
    await asyncio.wait([team])
    assert team.cancelled()
    assert approval.cancelled()
    assert asyncio.all_tasks() == {asyncio.current_task()}
    assert (bench.ran, bench.checkpoints, len(bench.endpoint.calls)) == ([], [], 1)


async def test_cancelling_at_any_moment_leaves_nothing_running(bench, caplog):
    for ticks in range(0, 120, 3):
        team = asyncio.create_task(bench.run(*[python("a")] * 50, budget=Budget(max_turns=999)))
        for _ in range(ticks):
            await asyncio.sleep(0)
        team.cancel()
        await asyncio.wait([team])
        assert team.cancelled()
        await eventually(lambda: len(asyncio.all_tasks()) == 1, f"quiet after {ticks} ticks")
    assert caplog.text == ""


async def test_finished_teams_are_freed(bench):
    def sessions():
        gc.collect()
        return sum(type(thing) is TeamSession for thing in gc.get_objects())

    def descriptors():
        return len(list(Path("/dev/fd").iterdir()))

    before, were_open = sessions(), descriptors()
    for _ in range(5):
        await bench.run(python("a"), "done")
    await asyncio.sleep(0)
    assert sessions() <= before
    await eventually(lambda: descriptors() <= were_open)
