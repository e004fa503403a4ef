import asyncio
import json
import subprocess
import sys

from sandtower import __version__
from sandtower.protocol.wire import PROTOCOL
from tests.support.endpoint import shell


def test_a_crash_is_noticed_and_its_tasks_resume(own):
    with own.background(*own.scripted(shell("echo again")), "--name", "cut-off", "--json") as run:
        run.prints("sandtower approve")
        assert "--drain" in own.refused("shutdown", status=1)
        asyncio.run(own.crash())
        run.ends(1)
        assert "resume --all" in run.stderr
        [task] = json.loads(run.stdout)
        assert task["state"] == "interrupted"

    assert [(t["id"], t["state"]) for t in own.json("ps")] == [(task["id"], "interrupted")]
    assert [t["id"] for t in own.json("resume", "--all", "--detach")] == [task["id"]]
    own.cli("approve", own.pending(task["id"]).id)
    assert "again" in own.json("wait", "cut-off")[0]["answer"]
    assert own.json("resume", "--all") == []

    assert own.json("prune")["tasks"] == []
    everything = "prune", "--older-than", "0"
    assert "--yes" in own.cli(*everything, status=2).stderr
    plan = own.json(*everything, "--dry-run", "--yes")
    assert ([t["id"] for t in plan["tasks"]], plan["removed"]) == ([task["id"]], False)
    own.interrupted_at_the_question(*everything)
    assert "Deleted 1 task" in own.answering("y", *everything).stdout
    assert own.json("ps", "--all") == []
    assert own.json("audit")


def test_status_and_shutdown_work_across_versions(own):
    assert own.json("slots", 3)["slots"] == 3
    status = own.json("status")
    assert (status["running"], status["version"], status["slots"]) == (True, __version__, 3)

    def newer(*arguments, protocol=99):
        program = "import sandtower; sandtower.__version__ = '99'; "
        program += f"from sandtower.protocol import wire; wire.PROTOCOL = {protocol}; "
        program += "from sandtower.cli.main import main; main()"
        command = [sys.executable, "-c", program, *arguments, "--json"]
        done = subprocess.run(command, env=own.environ, capture_output=True, text=True)
        return json.loads(done.stdout)

    assert newer("ps", protocol=PROTOCOL) == []
    assert newer("ps")["error_code"] == "version"
    assert newer("status")["version"] == __version__
    assert newer("shutdown")["stopped"] == status["pid"]
    assert not own.json("status")["running"]
