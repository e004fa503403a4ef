"""A request's context and its rehearsal, in the real console."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandtower.core.analysis.usage import SessionUsage
from sandtower.core.spec import SandboxSpec
from sandtower.protocol import commands as cmd
from sandtower.ui.draw.line import measure, plain
from sandtower.ui.draw.shares import Claim, flattened, folded, share
from sandtower.ui.state.approvals import group
from tests.support.endpoint import python, shell
from tests.support.operator import console
from tests.support.waiting import eventually

PROMPT = "Clean the sales data. " + "Keep every column as it is. " * 60 + "Never delete sales.csv."


@pytest.mark.parametrize("kernel", [False, True])
async def test_a_deletion_that_the_prompt_forbade_is_caught(tower, tmp_path, kernel):
    (tmp_path / "sales.csv").write_text("north,7\n")
    opening = "import os\npath = 'sales.csv'\n"
    code = ("" if kernel else opening) + "os.remove(path)\nprint('all', 'tidy')\n" + "pass\n" * 40
    steps = python(opening + "print('rows:', 1)"), f"Only a temporary file goes.\n{python(code)}"
    spec = tower.spec(
        tower.endpoint.script(PROMPT, *steps),
        "ask",
        inputs=(str(tmp_path / "sales.csv"),),
        sandbox=SandboxSpec(kernel=kernel),
    )
    (task,) = await tower.submit(spec)
    await tower.decide(await tower.request(task))
    request = await tower.request(task)
    stakes = "Clean the sales", "Never delete sales.csv.", "Only a temporary file", "rows: 1"
    async with console(tower.home, (80, 24)) as operator:
        await operator.press("3")
        await operator.sees(*stakes, "os.remove(path)", "⋯ folded", "lines unread")
        await operator.armed()
        await operator.press("r")
        await operator.sees("✗ deletes sales.csv, which is an input", "all tidy", *stakes)
        assert "os.remove(path)" in operator.screen
        assert "code can detect it" in operator.screen
        assert ("replayed variables" in operator.screen) == kernel
        await operator.press("G")
        await operator.misses("os.remove(path)")
        await operator.sees("deletes sales.csv", *stakes)
    async with console(tower.home, (120, 36), read_only=True) as other:
        await other.press("3")
        await other.sees("✗ deletes sales.csv, which is an input", *stakes)
        await other.press("r")
        await other.sees("This console is read-only")
    assert [one.id for one in await tower.call(cmd.ListRequests())] == [request.id]


async def test_each_of_forty_requests_shows_what_is_at_stake(memory_tower):
    tower, specs = memory_tower, []
    for n in range(40):
        code = f"rm file-{n}\n" + "true\n" * (n % 4 * 20)
        reply = f"Reason {n}. {'So it is. ' * n}\n{shell(code)}"
        prompt = f"Job {n}. {'Mind the data. ' * 10 * n}Keep-file-{n}."
        specs.append(tower.spec(tower.endpoint.script(prompt, reply), "ask", name=f"job-{n}"))
    await tower.submit(*specs)

    async def all_wait():
        return len(await tower.call(cmd.ListRequests())) == 40

    await eventually(all_wait, "40 requests")
    for size in ((80, 24), (120, 36), (200, 50)):
        async with console(tower.home, size) as operator:
            await operator.press("3")
            for request in await tower.call(cmd.ListRequests()):
                n = request.task_name.removeprefix("job-")
                shown = f"▏Job {n}.", f"Keep-file-{n}.", f"model    ▏Reason {n}.", f"rm file-{n}"
                await operator.sees(*shown, "result   none yet")
                assert operator.main.selected_task.id == request.task
                assert bool(operator.queue.shown.unread) >= (request.lines > size[1])
                await operator.press("j")


async def asking(tower, name, code, prompt=None):
    prompt = tower.endpoint.script(prompt or f"Prompt of {name}.", shell(code))
    (task,) = await tower.submit(tower.spec(prompt, "ask", name=name))
    return await tower.request(task)


async def test_the_detail_follows_the_request_whoever_changes_it(memory_tower):
    first = await asking(memory_tower, "first", "echo one")
    async with console(memory_tower.home) as operator:
        await operator.press("3")
        await operator.armed()
        await operator.press("y")
        await operator.sees("Nothing waits")
        second = await asking(memory_tower, "second", "echo two")
        await operator.sees("echo two", "● armed")
        assert operator.main.selected_task.id == second.task != first.task
        third = await asking(memory_tower, "third", "echo three")
        await memory_tower.decide(second)
        await operator.sees("echo three", "● armed")
        assert operator.main.selected_task.id == third.task


async def test_differing_prompts_a_message_and_the_whole_of_a_long_prompt(memory_tower):
    long = "Start. " + "Filler. " * 2000 + "Buried. " + "Filler. " * 2000 + "Finish."
    request = await asking(memory_tower, "long", "echo same", long)
    await asking(memory_tower, "short", "echo same")
    async with console(memory_tower.home, (80, 24)) as operator:
        await operator.press("3")
        await operator.sees("2 tasks have 2 prompts", "Start.", "Finish.", "gave no reason")
        await memory_tower.call(cmd.Say(task=request.task, text="Leave it be."))
        await operator.sees("operator ▏Leave it be.", "Start.", "Finish.")
        await operator.press("c")
        await operator.sees(f"Request {request.id} of long")
        await operator.type("/buried")
        await operator.press("enter")
        await operator.sees("Buried.")


async def test_a_result_stays_with_its_request_and_lets_no_key_decide_unseen(memory_tower, gates):
    request = await asking(memory_tower, "first", "echo x > made\n" + "true\n" * 50)
    await asking(memory_tower, "second", "echo two")
    async with console(memory_tower.home, (80, 24)) as operator:
        await operator.press("3", "r")  # typed ahead, so it starts nothing
        await operator.armed()
        assert not await memory_tower.call(cmd.GetAudit())
        with gates.hold("remove") as gate:
            await operator.press("r")
            await gate.reached()
            await operator.press("r")
            await operator.sees("Rehearsing in a copy", "is being rehearsed already")
            await operator.press("j")
            await operator.sees("echo two")
        await operator.sees(f"Request {request.id} of first has been rehearsed")
        assert "creates made" not in operator.screen
        await operator.press("k")
        await operator.sees("+ creates made")

        disarmed = []
        guard, again = operator.queue.guard, cmd.Rehearse(request=cmd.Seen(id=request.id))
        await operator.armed()
        disarm, guard.disarm = guard.disarm, lambda: (disarmed.append(True), disarm())
        await memory_tower.call(again)
        await operator.until(lambda: disarmed, "the keys to be disarmed")

        await operator.armed()
        await operator.press("y")
        await operator.sees("You have not seen")
        latest = await memory_tower.call(again)
        await operator.until(lambda: operator.link.requests[request.id].rehearsal == latest, "it")
        await operator.confirm()
        await operator.sees("Nothing was decided")
    assert len(await memory_tower.call(cmd.ListRequests())) == 2


async def test_the_same_code_is_one_group_only_where_its_names_mean_the_same(memory_tower):
    request = await asking(memory_tower, "one", "echo same")
    tasks = {request.task: await memory_tower.task(request.task)}
    meanings = [SessionUsage(imports=(module,)) for module in ("os", "json", "os")]
    requests = [request.model_copy(update={"usage": usage}) for usage in meanings]
    assert [len(members) for members in group(requests, tasks)] == [2, 1]


@settings(max_examples=150)
@given(st.text("ab 字\n\x1b", max_size=400), st.integers(24, 70), st.integers(1, 6))
def test_a_folded_text_fits_and_keeps_both_its_ends(middle, width, most):
    text = flattened(f"Start {middle} end.")
    lines, is_folded = folded(text, "", width, most)
    shown = "".join(map(plain, lines))
    assert len(lines) <= most
    assert all(measure(line) <= width for line in lines)
    assert shown.startswith("Start")
    assert shown.endswith("end.")
    assert "⋯" in shown if is_folded else shown == text


@given(st.integers(0, 40), st.lists(st.tuples(st.integers(0, 9), st.integers(1, 6)), max_size=8))
def test_every_part_gets_a_line_before_any_gets_two(room, wishes):
    given = share(room, {n: Claim(*wish) for n, wish in enumerate(wishes)})
    assert sum(given.values()) == min(room, sum(lines for lines, _ in wishes))
    starved = any(lines and not given[n] for n, (lines, _) in enumerate(wishes))
    assert not starved or max(given.values()) <= 1
