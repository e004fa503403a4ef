"""An operator's three jobs with results, by keys alone and on real containers."""

import csv
import subprocess

import pytest

from sandtower.core.spec import Budget, ModelSpec, NetworkSpec, SandboxSpec
from sandtower.core.units import MIB
from sandtower.protocol import commands as cmd
from tests.support.endpoint import python, shell, status
from tests.support.network import Site, fetch
from tests.support.operator import console

BUGGY = "def add(a, b):\n    return a - b\n\n\ndef one():\n    return 1\n\n\nNAME = 'calc'\n"


async def run_file(operator, path, count):
    await operator.press("N", "ctrl+t")
    await operator.sees("Run a task file")
    await operator.type(str(path))
    await operator.sees(f"▌{path.name}")
    await operator.press("enter")
    await operator.confirm(f"Start {count} tasks")
    await operator.sees(f"Started {count} tasks")


def git(repository, *arguments):
    identity = ("-c", "user.name=Ada", "-c", "user.email=ada@example.com")
    command = ["git", "-C", repository, *identity, *arguments]
    done = subprocess.run(command, check=True, capture_output=True, text=True)
    return done.stdout + done.stderr


async def test_three_wrong_answers_show_are_retried_and_are_reported(tower, tmp_path):
    def answer(number):
        def step(exchange):
            wrong = exchange.body["model"] == "small" and number in (4, 11, 17)
            exchange.reply(f"It is {number * 1000 + (7 if wrong else 0):,}.")

        return step

    tower.home.config.write_text(f'model = "small"\nbase_url = "{tower.endpoint.url}"\n')
    rows = [
        f"q{n},{tower.endpoint.script(f'What did shop {n} sell?', answer(n))},{n * 1000}"
        for n in range(1, 21)
    ]
    (tmp_path / "questions.csv").write_text("\n".join(["name,prompt,expected", *rows]))
    async with console(tower.home, (80, 24)) as operator:
        await run_file(operator, tmp_path / "questions.csv", 20)
        await operator.sees("✓ 17 passed", "✗ 3 failed", "3 TO TRIAGE")
        await operator.press("7")
        await operator.sees("20 of 20 ended", "3 got it wrong", "17/20", "retry on another model")
        wrong = [line.split()[1:-1] for line in operator.screen.split("\n") if ": wrong" in line]
        assert [" ".join(words).lstrip("▌") for words in wrong] == [
            "✗ q4 failed: wrong 4000 It is 4,007.",
            "✗ q11 failed: wrong 11000 It is 11,007.",
            "✗ q17 failed: wrong 17000 It is 17,007.",
        ]

        await operator.press("f")
        await operator.sees("Another model for 3 tasks")
        operator.hit(*"large", "enter")
        await operator.sees("✓ 20 passed", "3 retries", "nothing has gone wrong", "3/3")
        assert "TO TRIAGE" not in operator.screen

        await operator.press("E")
        await operator.sees("Export batch")
        operator.hit("ctrl+u", *str(tmp_path / "report.csv"), "enter")
        await operator.sees("Wrote ")
    with (tmp_path / "report.csv").open(encoding="utf-8-sig") as file:
        report = [(r["name"], r["model"], r["grade"], r["answer"]) for r in csv.DictReader(file)]
    assert report == [
        (f"q{n}", "large" if n in (4, 11, 17) else "small", "passed", f"It is {n * 1000:,}.")
        for n in range(1, 21)
    ]


@pytest.mark.heavy
async def test_22_faults_in_60_tasks_are_grouped_and_set_going(tower):
    hog, broken = python("print(len(b'x' * (150 << 20)))"), python("1 / 0")
    limited = ModelSpec(name="limited", base_url=tower.endpoint.url, retries=0)
    with Site() as site:
        faults = {
            "ran out of memory": (5, [hog, "No."], {"sandbox": SandboxSpec(memory=128 * MIB)}),
            f"were refused {site.host}": (
                5,
                [fetch(site.url), "No.", fetch(site.url)],
                {"network": NetworkSpec(mode="allowlist", allow=("a.test",))},
            ),
            "went round in a loop": (4, [*[broken] * 4, "No."], {}),
            "had a block time out": (
                4,
                [shell("sleep 60"), "No."],
                {"budget": Budget(block_timeout=1)},
            ),
            "failed at the model": (4, [], {"model": limited}),
        }
        specs = [tower.spec(tower.endpoint.script(f"well {n}.", "Mended.")) for n in range(38)]
        for fault, (count, steps, fields) in faults.items():
            for n in range(count):
                last = "Mended." if steps else [status(429, Retry_After=0), "Mended."]
                specs.append(
                    tower.spec(tower.endpoint.script(f"{fault} {n}", *steps, last), **fields)
                )
        tasks = await tower.submit(*specs, parallel=12)
        for task in tasks:
            await tower.ended(task)

        async with console(tower.home) as operator:
            await operator.sees("22 TO TRIAGE")
            await operator.press("7")
            headlines = [f"{count} {fault}" for fault, (count, *_) in faults.items()]
            await operator.sees("60 of 60 ended", *headlines)
            groups = operator.app.screen.groups
            planted = [task for row in groups.rows if row.group for task in row.group.tasks]
            assert sorted(planted) == sorted(tasks[38:])

            for _ in faults:
                group = groups.group
                await operator.press("f")
                if group.loosens:
                    await operator.confirm(group.headline)
                await operator.sees(f"Set {len(group.tasks)} tasks going: {group.remedy}.")
            await operator.sees("60 of 60 ended", "60 done", "nothing has gone wrong")
        assert len(site.requests) == 5
    assert {task.answer for task in await tower.call(cmd.ListTasks())} == {"Mended."}


@pytest.mark.needs("git")
async def test_the_attempt_that_passed_is_applied_to_a_repository_that_has_moved(tower, tmp_path):
    repository = tmp_path / "calc"
    repository.mkdir()
    (repository / "calc.py").write_text(BUGGY)
    (repository / "test_calc.py").write_text(
        "from calc import add\ndef test(): assert add(2, 3) == 5\n"
    )
    git(repository, "init", "-q")
    git(repository, "add", ".")
    git(repository, "commit", "-qm", "Begin")
    attempts = [
        shell(f"sed -i 's/a - b/{fix}/' calc/calc.py") for fix in ("a * b", "a + b", "b - a")
    ]
    tower.endpoint.script("Fix the bug.", attempts, "Fixed.")
    tower.home.config.write_text(f'base_url = "{tower.endpoint.url}"\napprove = "auto"\n')
    (tmp_path / "bug.yaml").write_text(
        "parallel: 1\ntasks:\n"
        "- {name: fix-bug, prompt: Fix the bug., inputs: [calc], attempts: 3}\n"
    )
    async with console(tower.home) as operator:
        await run_file(operator, tmp_path / "bug.yaml", 3)
        await operator.press("7")
        await operator.sees("3 of 3 ended")
        await operator.press("=")
        await operator.sees("Check 3 tasks")
        operator.hit(*"pytest -q", "enter")
        await operator.sees("Checked 3 tasks: 1 passed, 2 failed.", "100% (1/1, k=3)")

        (repository / "calc.py").write_text(BUGGY.replace("'calc'", "'abacus'"))
        git(repository, "commit", "-qam", "Rename it")
        (repository / "notes.txt").write_text("mine")

        await operator.press("V")
        await operator.sees("+    return a * b", "+    return a + b", "+    return b - a")
        titles = operator.screen.split("\n")[1].split("╮╭")
        assert ["✓ passed" in title for title in titles] == [False, True, False]
        await operator.press("tab", "d")
        await operator.sees("2 fix-bug-2", "1 changed, +1 -1", "-    return a - b")
        await operator.press("a")
        await operator.sees("Apply fix-bug-2", "1 merged")
        await operator.press("enter")
        await operator.sees("Apply fix-bug-2?")
        assert "a - b" in (repository / "calc.py").read_text()
        await operator.confirm("merge         calc.py")
        await operator.sees("Applied to")
    merged = BUGGY.replace("'calc'", "'abacus'").replace("a - b", "a + b")
    assert (repository / "calc.py").read_text() == merged
    assert (repository / "notes.txt").read_text() == "mine"
    assert git(repository, "status", "--short") == " M calc.py\n?? notes.txt\n"
    assert git(repository, "log", "--format=%s") == "Rename it\nBegin\n"
    assert git(repository, "fsck", "--strict") == ""
