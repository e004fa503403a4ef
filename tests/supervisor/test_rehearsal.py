"""Rehearsals in real containers."""

import asyncio
import json

import pytest

from sandtower.core.errors import SandtowerError
from sandtower.core.spec import (
    Budget,
    Credentials,
    GradingSpec,
    Mount,
    NetworkSpec,
    Rule,
    SandboxSpec,
)
from sandtower.protocol import commands as cmd
from tests.support.endpoint import python, shell
from tests.support.waiting import eventually

KERNEL = SandboxSpec(kernel=True)


def rehearse(request):
    return cmd.Rehearse(request=cmd.Seen(id=request.id, sha256=request.sha256))


async def after_approving(tower, task, count):
    for _ in range(count):
        await tower.decide(await tower.request(task))
    return await tower.request(task)


def sales(tmp_path):
    (tmp_path / "sales.csv").write_text("region,revenue\nnorth,7\n")
    return (str(tmp_path / "sales.csv"),)


async def test_a_forbidden_deletion_is_caught_and_nothing_real_is_touched(tower, client, tmp_path):
    code = "import os\nos.remove('sales.csv')\nopen('out.txt', 'w').write(open('mine').read())\n"
    code += "print('rehearsed' + ' only')"
    steps = shell("echo kept > mine"), f"I tidy up.\n{python(code)}", shell("ls; cat sales.csv")
    prompt = tower.endpoint.script("Sum the revenue. Never delete sales.csv.", *steps)
    (task,) = await tower.submit(tower.spec(prompt, "ask", inputs=sales(tmp_path)))
    request = await after_approving(tower, task, 1)
    before = await tower.task(task)

    told = tower.json("rehearse", request.id, "--sha256", request.sha256)
    assert [effect["text"] for effect in told["effects"]] == [
        "deletes sales.csv, which is an input",
        "creates out.txt (5B)",
    ]
    assert (told["outcome"], told["output"], told["warnings"]) == ("ok", "rehearsed only\n", [])
    assert [one["kind"] for one in told["differences"]] == [
        "tmp",
        "processes",
        "chance",
        "detection",
    ]
    assert len(client.containers.list(all=True, filters={"name": f"sandtower-{task}-"})) == 1
    assert await tower.task(task) == before.model_copy(update={"seq": before.seq + 2})

    listed = tower.cli("approvals").stdout
    for line in ("prompt   > " + prompt, "model    > I tidy up.", "* deletes sales.csv, which is"):
        assert line in listed
    assert "result   > (exit 0) The block succeeded" in listed
    (entry,) = [e for e in await tower.call(cmd.GetAudit()) if e.kind == "rehearse"]
    assert entry.content == f"request {request.id}, sha256 {request.sha256}"
    assert entry.by.endswith("(cli)")

    await tower.decide(request, approve=False)
    await tower.decide(await tower.request(task))
    await tower.ended(task)
    blocks = await tower.blocks(task)
    assert [block.outcome for block in blocks] == ["ok", "denied", "ok"]
    assert blocks[-1].output == "mine\nsales.csv\nregion,revenue\nnorth,7\n"
    assert "deletes sales.csv" in tower.cli("logs", task).stdout
    assert "rehearsed only" not in json.dumps(tower.endpoint.calls)


async def test_it_has_no_network_variables_or_writable_mount_and_says_so(tower, client, tmp_path):
    (shared := tmp_path / "shared").mkdir(mode=0o777)
    shared.chmod(0o777)
    code = 'echo "[$TOKEN][$HTTPS_PROXY]"; touch /data/x; sleep 600 &\nsleep 600'
    task = await tower.start(
        shell(code),
        approve="ask",
        sandbox=SandboxSpec(
            env=("TOKEN",), mounts=(Mount(source=str(shared), target="/data", writable=True),)
        ),
        network=NetworkSpec(mode="ask"),
        budget=Budget(block_timeout=1),
        credentials=Credentials(environ={"TOKEN": "a-secret-value"}),
    )
    rehearsal = await tower.call(rehearse(await tower.request(task)))
    assert rehearsal.outcome == "timeout"
    assert rehearsal.output.startswith("[][]\n")
    assert "Read-only file system" in rehearsal.output
    assert not list(shared.iterdir())
    assert "the real run may go further" in rehearsal.warnings[0]
    assert rehearsal.warnings[1:4] == (
        "The real run can change /data, which this does not show.",
        "It may use the network, and then do more in the real run.",
        "It names TOKEN, which only the real run has.",
    )
    assert "does not show that the block is safe" in rehearsal.report
    kinds = [one.kind for one in rehearsal.differences]
    assert kinds == ["mounts", "network", "variables", "chance", "detection"]
    assert (await tower.task(task)).causes == []


async def test_the_reaper_spares_it_and_a_kill_ends_it(tower, client):
    task = await tower.start(shell("sleep 600"), approve="ask")
    request = await tower.request(task)

    def containers():
        return client.api.containers(all=True, filters={"name": f"sandtower-{task}-"})

    asking = asyncio.create_task(tower.call(rehearse(request)))
    await eventually(lambda: len(containers()) == 2, "its container")
    listed = [one for one in await tower.call(cmd.ListLeftovers()) if one.task == task]
    assert [one.status for one in listed if one.kind == "container"] == ["owned", "owned"]
    await tower.call(cmd.Kill(select=cmd.Selection(tasks=(task,))))
    with pytest.raises(SandtowerError, match="was withdrawn"):
        await asking
    assert not containers()


async def test_a_kernels_variables_are_replayed_and_the_replay_leaves_no_trace(tower, tmp_path):
    first = (
        "import os, sqlite3\npath = 'sales.csv'\nopen('log.txt', 'a').write('once\\n')\n"
        "os.makedirs('scratch/deep')\nopen('scratch/deep/x', 'w').close()\n"
        "db = sqlite3.connect('notes.db', isolation_level=None)\n"
        "db.execute('create table if not exists t (x)')\ndb.execute('insert into t values (1)')\n"
        "if os.path.exists('later'): os.remove('later')"
    )
    last = (
        "print(open('log.txt').read(), sorted(os.listdir()))\n"
        "os.remove(path)\n_ = db.execute('drop table t')"
    )
    steps = python(first), shell("rm -r scratch; echo new > later"), python(last)
    task = await tower.start(*steps, approve="ask", sandbox=KERNEL, inputs=sales(tmp_path))
    request = await after_approving(tower, task, 2)

    rehearsal = await tower.call(rehearse(request))
    assert rehearsal.output == "once\n ['later', 'log.txt', 'notes.db', 'sales.csv']\n"
    assert [(effect.kind, effect.path) for effect in rehearsal.effects] == [
        ("delete", "sales.csv"),
        ("overwrite", "notes.db"),
    ]
    assert rehearsal.warnings == ()
    assert "rebuilt by replaying 1 block, and may differ" in rehearsal.report

    rule = Rule(name="no-logs", action="deny", pattern="makedirs")
    await tower.call(cmd.AddRule(rule=rule))
    rehearsal = await tower.call(rehearse(request))
    assert (rehearsal.replay.ran, rehearsal.replay.denied) == (0, 1)
    assert "NameError" in rehearsal.output
    assert "1 earlier block could not be replayed under the deny rules" in rehearsal.report


async def test_a_replay_that_fails_and_a_process_that_stays_are_told(tower, tmp_path):
    first = "import os, subprocess\ntext = open('/tmp/own').read()"
    last = "_ = subprocess.Popen(['sleep', '600'])"
    steps = shell("touch /tmp/own"), python(first), python(last)
    task = await tower.start(*steps, approve="ask", sandbox=KERNEL, inputs=sales(tmp_path))
    rehearsal = await tower.call(rehearse(await after_approving(tower, task, 2)))
    assert (rehearsal.outcome, rehearsal.effects) == ("ok", ())
    failed, running = rehearsal.warnings
    assert failed.startswith("1 earlier block failed when replayed")
    assert running.startswith("It left processes running")


async def test_a_secret_in_a_file_is_masked_in_a_rehearsal_and_in_a_check(tower):
    task = await tower.start(
        shell("echo $TOKEN > saved"),
        shell("cat saved"),
        approve="ask",
        sandbox=SandboxSpec(env=("TOKEN",)),
        grading=GradingSpec(check="cat saved"),
        credentials=Credentials(environ={"TOKEN": "a-secret-value"}),
    )
    request = await after_approving(tower, task, 1)
    assert (await tower.call(rehearse(request))).output == "[masked TOKEN]\n"
    await tower.decide(request)
    assert (await tower.ended(task)).grade == "passed"
    assert "a-secret-value" not in repr(await tower.call(cmd.GetEvents(task=task)))


async def test_a_replay_has_the_files_and_folder_of_then_and_omits_stopped_blocks(tower, tmp_path):
    steps = (
        python("import glob, os\nos.mkdir('d'); os.rename('sales.csv', 'd/a.csv'); old = []"),
        python("%cd d"),
        python("old.append('x')\nprint('ready')\nwhile True: pass"),
        python("for name in glob.glob('*.csv') + old: os.remove(name)"),
    )
    task = await tower.start(*steps, approve="ask", sandbox=KERNEL, inputs=sales(tmp_path))
    await tower.decide(await after_approving(tower, task, 2))
    await tower.printed(task, "ready")
    await tower.call(cmd.Interrupt(task=task))
    rehearsal = await tower.call(rehearse(await tower.request(task)))
    assert [effect.text for effect in rehearsal.effects] == ["deletes d/a.csv"]
    assert (rehearsal.replay.failed, rehearsal.replay.unfinished) == (0, 1)
    assert any("had not run to the end" in warning for warning in rehearsal.warnings)
