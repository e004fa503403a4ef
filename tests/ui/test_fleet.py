import asyncio
import shutil
import subprocess
import sys
import uuid

from sandtower.core.text import has_hidden
from sandtower.protocol import commands as cmd
from tests.support.endpoint import python
from tests.support.operator import console

HOSTILE = "[/x] list[int] \x1b[2J\x9b\u202e"
SPELLED = "[/x] list[int] <U+001B>[2J<U+009B><U+202E>"


async def test_sorting_marking_splitting_and_the_history(tower):
    tower.endpoint.script("quick", "A needle.")
    await tower.ended(*await tower.submit(tower.spec("quick", name="past")))
    async with console(tower.home) as operator:
        await operator.type("S1")
        await operator.press("enter")
        await operator.sees("slots 0/1")
        tower.endpoint.script("slow", tower.endpoint.hang)
        tasks = await tower.submit(*(tower.spec(f"slow {n}", name=f"t{n}") for n in range(300)))
        await operator.sees("+299 queued")
        assert operator.main.selected_task.name == "past"

        await operator.press("4")
        await operator.sees("299 queued", "cores", "301 of 301")
        table = operator.app.screen.table
        await operator.click("TASK ")
        await operator.sees("TASK↓", "1 of 301")
        assert table.current.name == "past"

        await operator.type("/t29")
        await operator.press("enter")
        await operator.sees("of 11")
        await operator.press("g", "space", "space", "v")
        await operator.sees("─ t29 ─", "─ t290 ─", "slow 290")
        await operator.press("escape")
        await operator.sees("/t29", "2 marked")
        await operator.press("escape", "escape")
        await operator.type("/queued")
        await operator.press("enter", "ctrl+a", "x")
        await operator.confirm("Kill 299 tasks?")
        await operator.sees("Killed 299 tasks")
        assert not (await tower.task(tasks[0])).ended

    async with console(tower.home) as operator:
        await operator.press("4")
        assert len(operator.link.tasks) < 301
        await operator.type("Hneedle")
        await operator.press("enter")
        await operator.sees("History: needle", "1 of 1", "past")
        await operator.press("escape", "B")
        await operator.sees("201 ended")
        await operator.press("B")
        await operator.sees("300 ended")

        await operator.type("qs")  # the s is typed ahead of the question
        await operator.sees("1 task is still live")
        assert not (await tower.task(tasks[0])).ended
        await operator.until(lambda: operator.app.screen.guard.armed, "the question to arm")
        operator.hit("s")
        await tower.reaches(tasks[0], "killed")


async def test_the_reaper_names_what_goes_and_rescues_its_files(tower, client, tmp_path):
    other = tmp_path / "other"  # a home's own orphans would be swept unasked
    shutil.copytree(tower.home.cache, other / "cache")
    environ = {**tower.environ, "SANDTOWER_HOME": str(other)}
    command = [sys.executable, "-m", "sandtower.demo.orphan"]
    made = await asyncio.to_thread(subprocess.check_output, command, env=environ, text=True)
    orphan = made.strip()
    try:
        async with console(tower.home) as operator:
            await operator.type(f"5/{orphan}")
            await operator.press("enter")
            await operator.sees("! orphan", "its owner is dead", "1 of 1")
            await operator.press("enter")
            await operator.sees(f"─ {orphan} ─")
            await operator.press("escape")
            await operator.press("r")
            await operator.sees("Rescued 1 of 1.")
            assert list(tower.home.rescued.rglob("notes.txt"))
            await operator.type("cy")
            await operator.sees("Remove this?", f"container {orphan}")
            assert client.containers.list(all=True, filters={"name": orphan})
            await operator.confirm("rescued first")
            await operator.sees("Removed 1 of 1.")
        assert not client.containers.list(all=True, filters={"name": orphan})
    finally:
        for container in client.containers.list(all=True, filters={"name": orphan}):
            container.remove(force=True, v=True)


async def test_the_reaper_kills_a_foreign_container_once_confirmed(tower, client, image):
    name = f"autogen-code-exec-{uuid.uuid4()}"
    foreign = client.containers.create(
        image.reference, entrypoint=["sleep", "600"], name=name, network_mode="none"
    )
    try:
        foreign.start()
        async with console(tower.home, size=(200, 50)) as operator:
            await operator.type(f"5/{name}")
            await operator.press("enter")
            await operator.sees("◇ foreign", "1 of 1")
            await operator.press("K")
            await operator.confirm("Kill this?", name)
            await operator.sees("Killed 1 of 1.")
        foreign.reload()
        assert foreign.status == "exited"
    finally:
        foreign.remove(force=True, v=True)


async def test_hostile_text_stays_text_everywhere(tower):
    code = (
        f"import subprocess\ntext = {HOSTILE!r}\nprint(text)\n"
        "open(text.replace('/', '') + '.csv', 'w').write(f'{text},b\\n1,2')\n"
        "subprocess.Popen(['sh', '-c', 'sleep 600; :', text])"
    )
    prompt = tower.endpoint.script(HOSTILE, HOSTILE + "\n" + python(code), python(f"# {HOSTILE}"))
    (task,) = await tower.submit(tower.spec(prompt, "ask", name=HOSTILE))
    await tower.decide(await tower.request(task), reason=HOSTILE)
    await tower.request(task)
    steps = (
        (["2"], f"▏ {SPELLED}"),
        (["]"], "sleep 600; : [/x] list[int] <U+001B>"),
        (["]", "]"], "/workspace/"),
        ([], "[x] list[int] <U+001B>"),
        (["enter"], "│ b"),
        (["escape", "]"], f"+{SPELLED},b"),
        (["]"], "Hardening"),
        (["w"], f"Why: {SPELLED}"),
        (["escape", "x"], f"Kill {SPELLED}?"),
        (["escape", "m"], "say to [/x] list[int]"),
        (["escape", "+"], f"Limits of {SPELLED}"),
        (["escape", "4"], SPELLED),
        (["v"], f"▏ {SPELLED}"),
        (["6"], "✓ approved"),
        (["enter"], f"reason    {SPELLED}"),
        (["escape", "3"], f"1 │ # {SPELLED}"),
    )
    async with console(tower.home, size=(200, 50)) as operator:
        for keys, text in steps:
            await operator.press(*keys)
            await operator.sees(text)
            assert not has_hidden(operator.screen), keys
        await operator.armed()
        await operator.press("e")
        await operator.sees(f"1  # {SPELLED}", "spelled out")
        assert not has_hidden(operator.screen)
        await operator.press("escape", "1", "p")
        await operator.sees(f"Paused {SPELLED}")
        assert not has_hidden(operator.screen)
    assert len(await tower.call(cmd.ListRequests())) == 1
