"""The commands that look into a task's sandbox."""

import asyncio

from tests.support.endpoint import python
from tests.support.network import Site, fetch
from tests.support.waiting import until

# The child's last argument would clear the screen, if it reached the terminal as it is.
WAITING = r"""import subprocess, sys
child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)", "\x1b[2J"])
print("begun", flush=True)
print("the child ended with", child.wait())"""


def test_looking_into_a_sandbox_and_signalling_a_process(shared):
    with Site() as allowed, Site() as other:
        flags = "--approve", "auto", "--allow-host", allowed.host, "--block-timeout", "10m"
        task = shared.detached(fetch(allowed.url), fetch(other.url), python(WAITING), flags=flags)
        asyncio.run(shared.printed(task, "begun"))

    hosts = shared.json("hosts", task, "--read-only")
    assert (hosts["mode"], hosts["allow"]) == ("allowlist", [allowed.host])
    assert [(host["port"], host["received"] > 0) for host in hosts["traffic"]] == [
        (allowed.port, True)
    ]
    assert [host["port"] for host in hosts["blocked"]] == [other.port]
    reached, refused = shared.cli("hosts", task).stdout.split("BLOCKED")
    assert "/s out" in reached
    assert other.host in refused

    until(lambda: shared.json("samples", task), "a sample")
    [working] = [row for row in shared.json("top", "--read-only") if row["task"] == task]
    assert working["sample"]["memory"] > 0
    [line] = [line for line in shared.cli("top").stdout.splitlines() if line.startswith(task)]
    assert all(limit in line for limit in ("%/100%", "/1G", "/128", "/512M"))
    assert "child.wait()" in shared.cli("why", task).stdout

    receipt = shared.json("receipt", task)
    assert receipt["checks"]
    assert not [check for check in receipt["checks"] if check["ok"] is False]
    owned = shared.refused("leftover", "remove", receipt["container"], "--yes", status=1)
    assert "is owned" in owned

    listed = shared.cli("processes", task).stdout
    assert "time.sleep(600) <U+001B>[2J" in listed
    [child] = [found for found in shared.json("processes", task) if "\x1b" in found["command"]]
    assert child["role"] == "block"
    assert "Sandtower's own" in shared.refused("signal", task, 1)
    assert "not a signal" in shared.refused("signal", task, child["pid"], "gently")
    assert shared.json("signal", task, child["pid"], "sigkill")["signal"] == "KILL"

    assert "the child ended with -9" in shared.until_state(task, "done").answer
    assert "no sandbox" in shared.cli("processes", task).stderr
    assert shared.cli("samples", task).stdout.split()[:3] == ["AT", "CPU", "MEM"]
    assert receipt["digest"] in shared.cli("receipt", task).stdout
    assert shared.json("hosts", task)["blocked"] == hosts["blocked"]


def test_top_does_not_wait_while_nothing_works(own):
    assert own.json("top") == []
