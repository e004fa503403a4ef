from textual import events

from sandtower.core.spec import HostCode
from sandtower.protocol import commands as cmd
from tests.support.endpoint import python
from tests.support.operator import console


async def waiting(tower):
    return [request.id for request in await tower.call(cmd.ListRequests())]


async def asking(tower, name, *codes):
    task = await tower.start(*map(python, codes), approve="ask", name=name)
    return await tower.request(task)


async def test_no_key_approves_what_was_not_seen(tower):
    async with console(tower.home) as operator:
        rung = []
        operator.app.bell = lambda: rung.append(True)
        first = await asking(tower, "first", "print('one')")
        await operator.sees("1 APPROVAL", "print('one')")
        assert operator.app.focused is operator.main.tasks
        assert rung
        assert operator.app.terminal.title == "(1 approval) Sandtower"

        await operator.press("y")  # in another pane
        await operator.type("3yyy")  # typed ahead
        await operator.armed()
        operator.app.post_message(events.Paste("y\ny\n"))
        operator.hit("y")
        await operator.armed()
        await operator.type("1")
        await operator.type("3np")  # a denial that came too early, and its reason
        await operator.armed()
        assert await waiting(tower) == [first.id]
        assert (await tower.task(first.task)).state == "waiting"

        second = await asking(tower, "second", "print('two')")
        third = await asking(tower, "third", "print('three')")
        await operator.sees("3 APPROVALS")
        assert operator.queue.shown.request == first
        assert operator.main.selected_task.id == first.task

        await operator.type("y" * 30)  # held
        await operator.sees("print('two')", "2 APPROVALS")
        await operator.armed()
        assert await waiting(tower) == [second.id, third.id]

        await tower.decide(second, approve=False)
        await operator.sees(f"Request {second.id} was denied by", "(cli)", "print('three')")
        await operator.armed()
        await operator.type("nnot this")
        await operator.press("enter")
        await operator.sees("Nothing waits")
    assert [block.output for block in await finished(tower, first)] == ["one\n"]
    assert "not this" in (await finished(tower, third))[0].output


async def finished(tower, request):
    await tower.ended(request.task)
    return await tower.blocks(request.task)


async def test_reading_editing_and_standing_approvals(tower):
    long = "import shutil\nshutil.rmtree('/tmp/x', True)  # \u202e\n" + "x = 1\n" * 60
    steps = (f"{python(long)}\n{python('print(1 / 0)')}", python("print(1 / 1)"))
    task = await tower.start(*steps, python("print('rest')"), "```python\npass\n```", approve="ask")
    request = await tower.request(task)
    async with console(tower.home, size=(80, 24)) as operator:
        await operator.press("3")
        await operator.sees("block 1 of 2", "deletes files (line 2)", "hidden characters")
        await operator.sees(" 2 │ shutil.rmtree('/tmp/x', True)  # <U+202E>", "lines unread")
        await operator.armed()
        await operator.type("yyy")
        await operator.sees("below the fold")
        assert await waiting(tower) == [request.id]
        await operator.confirm("below the fold")

        await operator.sees("block 2 of 2")
        await operator.armed()
        await operator.press("y")

        await operator.sees("a retry: +1 -1", "-print(1 / 0)", "+print(1 / 1)")
        await operator.armed()
        await operator.type("eprint('edited'); ")
        await operator.press("ctrl+s")

        await operator.sees("print('rest')")
        await operator.armed()
        await operator.press("t")
        await operator.confirm("will run unasked")
        blocks = await finished(tower, request)
        assert [block.output for block in blocks[2:4]] == ["edited\n1.0\n", "rest\n"]
        await operator.press("2")
        await operator.sees("approved by task grant")
        await operator.type("/edited and")
        await operator.press("enter")
        await operator.sees("edited and approved by", "+print('edited'); print(1 / 1)")

        await operator.press("6")
        await operator.sees("edited print(", "(console)", "task grant")
        await operator.type("/edited")
        await operator.press("enter")
        await operator.press("enter")
        await operator.sees("sha256", "The edit", "-print(1 / 1)")

        await operator.press("escape", "escape")
        await finished(tower, await answered(tower, "other", "print('other')"))
        await operator.sees("print('other')", "task grant")
        await operator.press("g", "t")
        await operator.sees("Audit, other", "1 of 1")
        await operator.type("tp1h")
        await operator.press("enter")
        await operator.sees("Audit, the last 1h", "task grant")
        await operator.type("p0.001s")
        await operator.press("enter")
        await operator.sees("Nothing was decided in that time")


async def answered(tower, name, code):
    request = await asking(tower, name, code)
    await tower.decide(request, approve=False)
    return request


async def test_rules_batch_grants_and_revoking(tower):
    wait = "import time\nprint('ready')\ntime.sleep(600)"
    prompt = tower.endpoint.script("pair", python("import math"), python(wait))
    tasks = await tower.submit(*(tower.spec(prompt, "ask", name=name) for name in "ab"))
    for task in tasks:
        await tower.request(task)
    async with console(tower.home) as operator:
        await operator.press("3")
        await operator.armed()
        await operator.press("b")
        await operator.confirm("the rest of its batch")
        await operator.sees("a +batch", "b +batch")
        for task in tasks:
            await tower.printed(task, "ready")
        await operator.press("1", "u")
        await operator.misses("+batch")
        assert [(await tower.task(task)).grant for task in tasks] == [None, None]

        await asking(tower, "c", "import math")
        await operator.sees("1 APPROVAL")
        await operator.press("3", "M")
        await operator.sees("Make a rule", "would have matched 2 past requests")
        await operator.press("ctrl+s")
        await operator.sees("Added the rule")
    assert "math" in tower.home.config.read_text()


async def test_identical_code_is_decided_as_a_group(tower):
    spec = tower.spec(tower.endpoint.script("same", python("print(1)"), python("print(2)")), "ask")
    tasks = await tower.submit(spec, spec)
    async with console(tower.home) as operator:
        await operator.press("3")
        await operator.sees("same code in 2 tasks")
        pane = operator.queue
        await operator.until(lambda: pane.group_guard.armed, "the group to arm")
        early = events.Key("A", "A")  # pressed before the third is on screen
        tasks += await tower.submit(spec)
        await operator.sees("same code in 3 tasks")
        operator.app.post_message(early)
        await operator.handled()
        assert len(await waiting(tower)) == 3

        await operator.until(lambda: pane.group_guard.armed, "the group to arm again")
        await operator.press("A")
        await operator.sees("1 │ print(2)", "same code in 3 tasks")
        await operator.until(lambda: pane.group_guard.armed, "the next group to arm")
        await operator.type("Denough")
        await operator.sees("deny 3 requests")
        await operator.press("enter")
        await operator.sees("3 ended")
    for task in tasks:
        ran, denied = await tower.blocks(task)
        assert (ran.output, denied.outcome) == ("1\n", "denied")
        assert "enough" in denied.output


async def test_a_host_tool_call_shows_its_arguments(tower, tmp_path):
    (tmp_path / "tools.py").write_text(
        'def greet(name: str) -> str:\n    "Greet."\n    return name\n'
    )

    def call(exchange):
        function = {"name": "greet", "arguments": '{"name": "west"}'}
        exchange.begin()
        exchange.send_delta(
            {"tool_calls": [{"index": 0, "id": "c", "type": "function", "function": function}]}
        )
        exchange.send_delta({}, "tool_calls")
        exchange.end()

    tool = HostCode(target="tools:greet", folder=str(tmp_path))
    await tower.start(call, "Done.", tools=(tool,))
    async with console(tower.home) as operator:
        await operator.press("3")
        await operator.sees('"name": "west"', "runs on this machine")
        await operator.armed()
        assert "rest of task" not in operator.screen
        await operator.press("y")
        await operator.sees("✓ returned", "Done.")
