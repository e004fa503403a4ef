"""A report of real tasks, read from a real supervisor."""

import base64
import csv
import io
import json
import shutil

from sandtower.client import history
from sandtower.client.connection import Connection
from sandtower.core.pictures import claimed_size
from sandtower.core.spec import Adjustment, Credentials, GradingSpec, Mount, SandboxSpec
from sandtower.protocol import commands as cmd
from sandtower.reports import charts
from sandtower.reports import gather as gathering
from sandtower.reports.render import render
from tests.support.archives import plant
from tests.support.endpoint import python
from tests.support.images import bomb, draws, encoded, line_chart
from tests.support.waiting import eventually

DRAW = """
import matplotlib.pyplot as plt
plt.bar(["east", "west"], [1, 2])
plt.savefig("bars.png")
open("fake.png", "w").write("not a picture")
open("live.svg", "w").write("<svg><script>alert(1)</script></svg>")
print("drawn")
"""


async def test_a_csv_costs_the_same_commands_for_any_number_of_tasks(memory_tower, monkeypatch):
    tower, prompt = memory_tower, "long " * 1000
    await tower.call(cmd.SetSlots(slots=1))
    await tower.start(tower.endpoint.hang)
    await tower.submit(*[tower.spec(prompt)] * 50)
    _, *summaries = await tower.call(cmd.ListTasks())
    async with await Connection.open(tower.home) as connection:
        sent, call = [], connection.call
        monkeypatch.setattr(
            connection, "call", lambda command: sent.append(command) or call(command)
        )
        report = await gathering.gather(connection, tower.home, summaries, "csv")
    assert len(sent) == 1
    rows = csv.DictReader(io.StringIO(render(report, "csv")))
    assert [row["prompt"] for row in rows] == [prompt] * 50


async def test_a_task_that_drew_a_chart(tower, tmp_path, monkeypatch):
    monkeypatch.setattr(history, "_PAGE", 3)
    plant(tmp_path, {"logo.png": b"\x89PNG\r\n", ".shared/a": b"1", "project/.env": b"KEY=1"})
    mounts = (Mount(source=str(tmp_path / ".shared"), target="/data"),)
    task = await tower.start(
        python("print('first try')"),
        f"It is in bars.png, not in {tmp_path}/logo.png.",
        approve="ask",
        inputs=(str(tmp_path / "logo.png"), str(tmp_path / "project")),
        sandbox=SandboxSpec(mounts=mounts),
    )
    request = await tower.request(task)
    await eventually(lambda: tower.call(cmd.GetSamples(task=task)), "a sample")
    await tower.decide(request, edited=DRAW)
    tasks = [await tower.reaches(task, "done")]

    async with await Connection.open(tower.home) as connection:
        report = await gathering.gather(connection, tower.home, tasks)
        lean = {
            kind: render(await gathering.gather(connection, tower.home, tasks, kind), kind)
            for kind in ("md", "json", "csv")
        }
        shutil.rmtree(tower.home.store)
        damaged = await gathering.gather(connection, tower.home, tasks)

    [one] = report.tasks
    assert [chart.path for chart in one.charts] == ["bars.png", "live.svg"]
    assert one.gaps == ["fake.png is left out. It is not a PNG, JPEG, GIF or WebP image."]
    assert b"Matplotlib" not in one.charts[0].data
    assert [step.headline for step in one.steps if step.picture] == ["bars.png", "fake.png"]
    told = [step for step in one.steps if step.speaker != "sandtower" and not step.picture]
    assert [step.speaker for step in told] == [
        "coder",
        "decision",
        "runner",
        "coder",
    ]
    page, (markdown, data, table) = render(report, "html"), lean.values()
    assert base64.b64encode(one.charts[0].data).decode() in page
    assert "<script" not in page
    for part in ("default-src &#x27;none&#x27;", "<polyline", "no-new-privileges"):
        assert part in page
    assert "-print('first try')\n+\n+import matplotlib" in markdown
    [public] = json.loads(data)
    assert (public["blocks"][0]["output"], public["audit"][0]["decision"]) == (
        "drawn\n",
        "approved",
    )
    [row] = csv.DictReader(io.StringIO(table))
    assert row["answer"] == "It is in bars.png, not in …/logo.png."
    assert "Its files cannot be shown" in render(damaged, "html")
    for text in (page, markdown, data, table, render(damaged, "html")):
        assert tmp_path.name not in text
        assert ".shared" not in text


async def test_earlier_charts_follow_the_last_within_the_reports_room(
    memory_tower, memory, monkeypatch
):
    first, second = encoded(line_chart("red")), encoded(line_chart(size=(3200, 800)), "WEBP")
    turns = {"a.png": first, "bomb.png": bomb(16_000)}, {"a.png": second}
    tasks = [await memory_tower.task(await draws(memory_tower, memory, *turns))]
    async with await Connection.open(memory_tower.home) as connection:
        report = await gathering.gather(connection, memory_tower.home, tasks)
        [one] = report.tasks
        monkeypatch.setattr(charts, "_BYTES_FOR_A_REPORT", len(one.charts[0].data) + 1)
        [cramped] = (await gathering.gather(connection, memory_tower.home, tasks)).tasks
    assert [(claimed_size(chart.data), chart.turn) for chart in one.charts] == [
        ((1600, 400), None),
        ((640, 480), 1),
    ]
    assert "a.png, as turn 1 left it" in render(report, "html")
    assert "bomb.png is left out. It is too large" in one.gaps[0]
    assert (len(cramped.charts), cramped.gaps[1]) == (1, "1 picture did not fit in this report.")


async def test_a_checked_batch_with_a_retry(tower, tmp_path):
    plant(tmp_path, {"exams/check.sh": b"echo the check looked"})
    check = {"check": "sh check.sh", "check_inputs": (str(tmp_path / "exams/check.sh"),)}
    prompt = tower.endpoint.script("Add them up", "It is 41.")
    wrong, right = await tower.submit(
        tower.spec(prompt, grading=GradingSpec(expected="42")),
        tower.spec(prompt, grading=GradingSpec(**check), notes=f"See {tmp_path}/exams/key.txt"),
    )
    batch = (await tower.ended(wrong)).batch
    retry = cmd.Retry(
        select=cmd.Selection(tasks=(wrong,)),
        credentials=Credentials(),
        adjust=Adjustment(model="another"),
    )
    [again] = (await tower.call(retry)).tasks
    for task in (right, again.id):
        await tower.ended(task)
    latest = await tower.call(cmd.ListTasks(select=cmd.Selection(batch=batch, latest=True)))

    async with await Connection.open(tower.home) as connection:
        report = await gathering.gather(connection, tower.home, latest, batch=batch)

    assert [(one.task.id, one.task.grade) for one in report.tasks] == [
        (again.id, "failed"),
        (right, "passed"),
    ]
    assert [(score.passed, score.judged) for score in report.batch.models] == [(1, 2), (0, 1)]
    assert "the check looked\n" in [step.text for step in report.tasks[1].steps]
    assert f"- replaces: {wrong}" in render(report, "md")
    for form in ("html", "md", "json", "csv"):
        assert "/key.txt" in (text := render(report, form))
        assert tmp_path.name not in text
