"""What meets a rehearsal, and what a request is shown with."""

import asyncio
import json

import pytest

from sandtower.cli.progress import Progress
from sandtower.client.connection import Connection
from sandtower.core.errors import SandtowerError
from sandtower.core.spec import Credentials, HostCode, Rule
from sandtower.protocol import commands as cmd
from sandtower.supervisor.rehearsals import AT_ONCE
from tests.support.endpoint import delta, events, shell
from tests.support.tower import only
from tests.support.waiting import eventually


def rehearse(request):
    return cmd.Rehearse(request=cmd.Seen(id=request.id))


async def asking(tower, *codes):
    return await tower.request(await tower.start(*map(shell, codes), approve="ask"))


async def begun(tower, request):
    return [e for e in await tower.events(request.task, "intervention") if e.action == "rehearse"]


@pytest.mark.parametrize("end", ["deny", "hang up", "shut down"])
async def test_it_ends_and_its_container_goes(memory_tower, memory, end):
    request = await asking(memory_tower, "sleep 600")
    async with await Connection.open(memory_tower.home) as connection:
        waiting = asyncio.create_task(connection.call(rehearse(request)))
        await eventually(lambda: len(memory.containers) == 2, "its container")
        if end == "hang up":
            await connection.close()
        elif end == "deny":
            await memory_tower.decide(request, approve=False)
        else:
            await memory_tower.call(cmd.Shutdown(mode="drain"))
        with pytest.raises(SandtowerError):
            await waiting
    left = 1 if end == "hang up" else 0
    await eventually(lambda: len(memory.containers) == left, "its container to go")
    assert not await memory_tower.events(request.task, "rehearsal")


async def test_a_second_asker_joins_the_first_and_outlasts_it(memory_tower, gates):
    request = await asking(memory_tower, "echo x > made")
    async with await Connection.open(memory_tower.home) as second:
        with gates.hold("remove") as gate:
            first = asyncio.create_task(memory_tower.call(rehearse(request)))
            await gate.reached()
            joined = asyncio.create_task(second.call(rehearse(request)))
            await asyncio.sleep(0)
            await second.call(cmd.GetStatus())
            first.cancel()
            await asyncio.wait([first])
            await second.call(cmd.GetStatus())
        assert (await joined).sentences == ["creates made (2B)"]
    assert len(await begun(memory_tower, request)) == 1


async def test_only_a_few_run_at_once(memory_tower, memory):
    requests = [await asking(memory_tower, "sleep 600") for _ in range(AT_ONCE + 1)]
    async with await Connection.open(memory_tower.home) as connection:
        calls = [asyncio.create_task(connection.call(rehearse(one))) for one in requests]
        await eventually(lambda: len(memory.containers) == len(requests) + AT_ONCE, "the first")
        assert not await begun(memory_tower, requests[-1])
        await memory_tower.decide(requests[0], approve=False)
        await eventually(lambda: begun(memory_tower, requests[-1]), "the last to begin")
    await asyncio.gather(*calls, return_exceptions=True)


async def test_what_cannot_be_rehearsed_is_refused(memory_tower):
    request = await asking(memory_tower, "echo forbidden")
    async with await Connection.open(memory_tower.home, read_only=True) as connection:
        with pytest.raises(SandtowerError, match="read-only"):
            await connection.call(rehearse(request))
    with pytest.raises(SandtowerError, match="so nothing was rehearsed"):
        await memory_tower.call(cmd.Rehearse(request=cmd.Seen(id=request.id, sha256="0")))
    with pytest.raises(SandtowerError, match="No request '99'"):
        await memory_tower.call(cmd.Rehearse(request=cmd.Seen(id="99")))
    await memory_tower.call(cmd.AddRule(rule=Rule(name="no", action="deny", pattern="forbidden")))
    with pytest.raises(SandtowerError, match=r'cannot be rehearsed\. The rule "no" denies it'):
        await memory_tower.call(rehearse(request))
    await memory_tower.decide(request, approve=False)
    with pytest.raises(SandtowerError, match="was already denied by"):
        await memory_tower.call(rehearse(request))
    assert not await begun(memory_tower, request)


async def test_a_tool_call_has_its_context_and_no_rehearsal(memory_tower, tmp_path):
    (tmp_path / "tools.py").write_text("def greet(name: str) -> str:\n    '''Greets.'''\n")
    function = {"name": "greet", "arguments": '{"name": "west"}'}
    call = {"index": 0, "id": "c", "type": "function", "function": function}
    step = events(delta(reasoning_content="Be polite."), delta("tool_calls", tool_calls=[call]))
    tool = HostCode(target="tools:greet", folder=str(tmp_path))
    request = await memory_tower.request(await memory_tower.start(step, tools=(tool,)))
    assert (request.context.reason, request.context.reason_is_reasoning) == ("Be polite.", True)
    with pytest.raises(SandtowerError, match=r"a tool call on the host\. Only code can be"):
        await memory_tower.call(rehearse(request))


async def test_no_later_call_hears_of_it_and_a_fork_keeps_its_context(memory_tower, endpoint):
    first = await asking(memory_tower, "echo first", "echo hu''sh > x; cat x")
    task = first.task
    await memory_tower.call(cmd.Say(task=task, text="Keep x."))
    assert (await memory_tower.request(task)).context.message == "Keep x."
    await memory_tower.decide(first)
    request = await memory_tower.request(task)
    await memory_tower.call(cmd.Pause(select=only(task)))
    assert (await memory_tower.call(rehearse(request))).output == "hush\n"
    await memory_tower.call(cmd.Kill(select=only(task)))

    await memory_tower.resume(task)
    fork = await memory_tower.call(cmd.Fork(task=task, turn=1, credentials=Credentials()))
    for one in (task, fork.tasks[0].id):
        again = await memory_tower.request(one)
        assert (again.context, again.rehearsal) == (request.context, None)
    assert (again.context.last_status, again.context.last_output) == ("exit 0", "first\n")
    assert "hush" not in json.dumps(endpoint.calls)
    assert "rehears" not in json.dumps(endpoint.calls)


async def test_a_long_prompt_is_not_journalled_again_and_a_headless_run_shows_it(
    memory_tower, capsys
):
    prompt = memory_tower.endpoint.script("words " * 5000 + "the end", shell("true"))
    (task,) = await memory_tower.submit(memory_tower.spec(prompt, "ask"))
    request = await memory_tower.request(task)
    assert len(request.context.prompt) < len(prompt)
    whole = await memory_tower.call(cmd.GetRequest(id=request.id, whole=True))
    assert whole.context.prompt == prompt
    (event,) = await memory_tower.events(task, "request")
    assert event.request.context is None
    async with await Connection.open(memory_tower.home) as connection:
        await Progress(connection, []).on_request(event.request)
    shown = capsys.readouterr().err
    assert shown.startswith("  prompt   > words words")
    assert "end\n  model    (gave no reason)\n" in shown
