"""A home of each format opens whole. The fixtures are never made again: only added to."""

import contextlib
import json
import shutil
from pathlib import Path

from sandtower.core.spec import Credentials
from sandtower.protocol import commands as cmd
from sandtower.settings.home import Home
from sandtower.supervisor.journal import schema
from sandtower.supervisor.journal.migrations import FORMAT
from sandtower.workspace.store import Store
from tests.support.archives import read_file
from tests.support.endpoint import shell
from tests.support.long_task import LongTask

STORED = Path(__file__).parents[1] / "fixtures" / "home-1"


async def test_its_history_reads_and_its_unfinished_task_resumes(tower):
    shutil.copytree(STORED, tower.home.data, dirs_exist_ok=True)
    done, failed, unfinished = await tower.call(cmd.ListTasks())

    assert (done.name, done.state, done.answer) == ("sum", "done", "The sum is 42.")
    assert read_file(Store(tower.home.store), done.snapshot, "sum.txt") == b"42"
    denied, edited = await tower.events(done.id, "block")
    assert "Keep the input." in denied.block.output
    assert (await tower.call(cmd.GetLog(log=edited.log))).split()[-2:] == ["4999", "42"]
    audit = await tower.call(cmd.GetAudit(task=done.id))
    assert [(e.decision, e.original) for e in audit] == [
        ("denied", None),
        ("approved", "print(0)\n"),
    ]
    assert (failed.error_code, len(await tower.events(failed.id, "retry"))) == ("model_auth", 1)

    assert (unfinished.state, unfinished.turns) == ("interrupted", 1)
    prompt = tower.endpoint.script(unfinished.spec.prompt, "not asked again", shell("cat count"))
    credentials = Credentials(base_url=tower.endpoint.url)
    await tower.call(
        cmd.Resume(select=cmd.Selection(tasks=("unfinished",)), credentials=credentials)
    )
    await tower.decide(await tower.request(unfinished.id))
    assert (await tower.ended(unfinished.id)).answer.split() == ["Answer:", "one"]
    assert "Then show the file." in tower.endpoint.heard(prompt)


def test_migrating_keeps_every_row_and_doctor_does_not_migrate(tmp_path):
    def rows(db):
        tables = ("events", "tasks", "audit", "holdings", "samples")
        return {table: db.execute(f"SELECT * FROM {table}").fetchall() for table in tables}

    journal = Home.at(shutil.copytree(STORED, tmp_path / "home")).journal
    schema.verify(journal)
    with contextlib.closing(schema.open_for_reading(journal)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (1,)
        before = rows(db)
    with contextlib.closing(schema.open_for_writing(journal)) as db:
        assert (db.execute("PRAGMA user_version").fetchone(), rows(db)) == ((FORMAT,), before)
        memories = [json.loads(text) for (text,) in db.execute("SELECT memory FROM checkpoints")]
        retries = db.execute("SELECT json_extract(spec, '$.model.retries') FROM specs").fetchall()
    [denial] = {denial for memory in memories for denial in memory.get("denials", ())}
    assert "Keep the input." in denial
    assert set(retries) == {(None,)}


async def test_a_task_of_format_2_resumes_with_its_summary_and_its_providers_fields(tower):
    shutil.copytree(STORED.with_name("home-2"), tower.home.data, dirs_exist_ok=True)
    [task] = await tower.call(cmd.ListTasks())
    assert (task.state, task.turns, task.window.size) == ("interrupted", 8, 1500)
    assert (await tower.events(task.id, "reply"))[0].reasoning == "One more step."

    model = LongTask(9, 1500, filler=200, prose=40)
    tower.endpoint.script(task.spec.prompt, *[model] * 9)
    credentials = Credentials(base_url=tower.endpoint.url)
    await tower.call(cmd.Resume(select=cmd.Selection(tasks=(task.id,)), credentials=credentials))
    assert (await tower.ended(task.id)).answer == "All 9 steps are done."
    sent = json.dumps(model.taken[0])
    assert ("The stored summary." in sent, "step = 1" in sent) == (True, False)
    assert '"extra_content": {"signature": "sealed"}' in sent
