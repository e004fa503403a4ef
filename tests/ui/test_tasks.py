import json

import pytest
from textual import events

from sandtower.core.errors import SandtowerError
from sandtower.core.spec import NetworkSpec, SandboxSpec
from sandtower.protocol import commands as cmd
from tests.support.endpoint import python, status
from tests.support.network import Site, fetch
from tests.support.operator import console

SPIN = "print('spinning')\nwhile True:\n    total = 1 + 1"


async def test_a_stuck_task_is_explained_and_freed_then_forked_and_exported(tower, tmp_path):
    steps = [status(500), python(SPIN)], "Freed."
    # Time spent waiting for a core does not count as stuck, so it asks for little of one.
    task = await tower.start(*steps, name="spinner", sandbox=SandboxSpec(cpus=0.2))
    async with console(tower.home) as operator:
        await operator.sees("▏ spinning", "▸ spinner", "✓ verified", "/128", "↻", "tokens")
        await operator.press("]")
        await operator.sees("COMMAND", "python /run/")
        await operator.press("G", "K")
        await operator.type("cont")
        await operator.press("enter")
        await operator.sees("Sent CONT")
        await operator.press("[", "p")
        await operator.sees("‖ paused")
        await operator.type("p")
        await tower.reaches(task, "running")

        operator.hit(*"+lots", "enter")
        await operator.sees("is not a size")
        operator.hit("ctrl+u", *"2gx", "backspace", "tab", "down", *"200", "enter")
        await operator.sees("/2G", "/200")

        await operator.press("m")
        operator.app.post_message(events.Paste("take\ncare"))
        await operator.press("enter")
        await operator.sees("say by", "take care", "1 STUCK")
        await operator.press("!", "w")
        await operator.sees("Verdict", "block-1.py, line", "f interrupt")
        await operator.press("f")
        await operator.sees("✓ done", "Freed.", "interrupted")

        report = tmp_path / "report.json"
        await operator.press("E", "ctrl+u")
        await operator.type(str(report))
        await operator.press("enter")
        await operator.sees("Wrote")
        assert "Freed." in json.dumps(json.loads(report.read_text()))

        await operator.type("F0")
        await operator.press("enter")
        await operator.sees("2 spinn…fork", "▏ spinning")
        await operator.type("xy")  # the y is typed ahead of the question
        await operator.sees("Kill spinner-fork?")
        fork = operator.main.selected_task.id
        assert (await tower.task(fork)).state == "running"
        await operator.confirm("Kill spinner-fork?")
        await operator.sees("■ killed")
        await operator.press("r")
        await operator.sees("Resumed spinner-fork")
        await tower.reaches(fork, "running", "done")


async def test_a_long_transcript_opens_at_its_tail_and_pages_back(tower):
    flood = "print('x' * 2**20)\nprint('\\n'.join(f'row {n}' for n in range(100_000)))"
    steps = [python(f"print('turn {n} ran')") for n in range(14)]
    task = await tower.start(*steps, python(flood), "The end.")
    await tower.ended(task)
    async with console(tower.home) as operator:
        await operator.sees("The end.", "row 99999", "more lines")
        transcript = operator.main.tab
        assert not transcript.loader.value.complete
        await operator.press("2", "enter")
        await operator.sees("G follow")
        await operator.misses("more lines")
        await operator.type("/row 54321")
        await operator.press("enter")
        await operator.sees("▏ row 54321")
        await operator.type("/turn 0 ran")
        await operator.press("enter")
        await operator.sees("▏ turn 0 ran")
        await operator.press("g")
        await operator.sees(task)
        await operator.press("G", "c")
        await operator.type("answer")
        await operator.press("enter")
        await operator.until(lambda: operator.app.clipboard == "The end.", "the copy")


async def test_hosts_are_asked_for_allowed_and_cut_off(tower, client):
    with Site() as site, Site() as other:
        steps = (fetch(site.url), fetch(site.url), fetch(other.url), tower.endpoint.hang)
        task = await tower.start(*steps, network=NetworkSpec(mode="ask"), name="net")
        async with console(tower.home) as operator:
            await operator.press("3")
            await operator.sees(f"Connect to {site.host}", "y once", "t for this task", "a always")
            await operator.sees("prompt   ▏task ", "model    gave no reason", "result   none yet")
            assert "r rehearse" not in operator.screen
            with pytest.raises(SandtowerError, match="is for a connection"):
                await tower.call(cmd.Rehearse(request=cmd.Seen(id=operator.queue.shown.request.id)))
            await operator.armed()
            await operator.press("y")
            await operator.sees("▏ hello")
            second = await tower.request(task)
            await operator.sees(f"{second.id} net")
            await operator.armed()
            await operator.press("n", "enter")

            await operator.sees(f"Connect to {other.host}")
            await operator.armed()
            await operator.press("a")
            await operator.confirm("Every task that asks may reach")
            await operator.until(lambda: other.requests, "the fetch")
            assert other.host in tower.home.config.read_text()

            await operator.click("Net ")
            await operator.press("g")
            await operator.sees("⊘ blocked", "▌  └ ", "idle", "a allow")
            await operator.press("a")
            await operator.confirm(f"Allow {site.host}?")
            await operator.sees("✓ allowed")
            assert site.host in (await tower.task(task)).spec.network.allow
            await operator.press("ctrl+x")
            await operator.sees("nothing can be reached")
            assert (await tower.task(task)).spec.network.mode == "none"

            client.api.update_container(
                (await tower.task(task)).container, mem_limit="2g", memswap_limit="2g"
            )
            await operator.sees("1 ALARM", "▲ net")
            await operator.press("]", "]", "]")
            await operator.sees("✗ memory")


async def test_new_tasks_come_from_the_form_and_from_a_file(tower, tmp_path, monkeypatch):
    folder = tmp_path / "work"
    (folder / "data").mkdir(parents=True)
    (folder / "data" / "sales.csv").write_text("region,total\nwest,120100\n")
    (folder / "tasks.yaml").write_text("tasks: [{prompt: hi, name: filed, approve: auto}]")
    monkeypatch.chdir(folder)
    async with console(tower.home) as operator:
        await operator.sees("No tasks yet", "No API key")
        await operator.type("NWhich region?")
        await operator.press("ctrl+o")
        await operator.type("data/sal")
        await operator.press("enter")
        await operator.sees("inputs            sales.csv")
        await operator.press("ctrl+s")
        await operator.until(lambda: "No API key" in operator.app.screen.problem, "the refusal")
        monkeypatch.setenv("OPENAI_BASE_URL", tower.endpoint.url)
        await operator.press("ctrl+s")
        await operator.sees("✓ done", "Answer: Which region?")

        await operator.press("]", "]", "]")
        await operator.sees("▌sales.csv")
        await operator.press("enter")
        await operator.sees("west   │ 120100")
        await operator.press("escape", "o", "enter")
        await operator.sees("Saved 1 file")
        assert (folder / "sales.csv").read_text().endswith("120100\n")

        await operator.press("N", "ctrl+t")
        await operator.type("tasks")
        await operator.press("enter")
        await operator.sees("loosens the defaults", "approve")
        assert len(await tower.call(cmd.ListTasks())) == 1
        await operator.confirm("trust it")
        await operator.sees("2 filed", "2 ended")
        await operator.press("R")
        await operator.confirm("Retry filed?")
        await operator.sees("3 ended")
