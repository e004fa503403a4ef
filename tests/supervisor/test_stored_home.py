"""A home written in format 1 opens whole. The fixture is never made again: only added to."""

import shutil
from pathlib import Path

from sandtower.core import commands as cmd
from sandtower.core.spec import Credentials
from sandtower.workspace.store import Store
from tests.support.endpoint import shell

STORED = Path(__file__).parents[1] / "fixtures" / "home-1"


async def test_its_history_reads_and_its_unfinished_task_resumes(tower):
    shutil.copytree(STORED, tower.home.data, dirs_exist_ok=True)
    done, failed, unfinished = await tower.call(cmd.ListTasks())

    assert (done.name, done.state, done.answer) == ("sum", "done", "The sum is 42.")
    assert Store(tower.home.store).read(done.snapshot, "sum.txt") == b"42"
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
