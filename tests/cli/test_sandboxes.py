"""The commands that look into a task's sandbox."""

import asyncio

from tests.support.endpoint import python, shell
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


def test_one_file_is_printed_or_saved(shared, tmp_path):
    make = r"mkdir out; printf 'a\033[2J' > out/a.txt; printf '\377' > out/b.bin; echo c > c.txt"
    task = shared.detached(shell(make))
    shared.until_state(task, "done")

    assert shared.cli("cat", task, "out/a.txt", "--read-only").stdout == "a\x1b[2J"
    assert shared.cli("cat", task, "out/b.bin", encoding="latin-1").stdout == "\xff"
    assert shared.shown_on_terminal("cat", task, "out/a.txt") == "a<U+001B>[2J\r\n"
    assert shared.json("cat", task, "c.txt") == {"path": "c.txt", "size": 2, "text": "c\n"}
    assert shared.cli("cat", task, "/workspace/c.txt").stdout == "c\n"
    assert "has no file" in shared.refused("cat", task, "/c.txt")
    assert "not UTF-8" in shared.json("cat", task, "out/b.bin", status=2)["error"]
    assert "is a folder" in shared.refused("cat", task, "out")

    saved = shared.json("files", task, "--path", "out/a.txt", "--to", tmp_path)
    assert [file["path"] for file in saved] == ["out", "out/a.txt"]
    assert sorted(tmp_path.rglob("*")) == [tmp_path / "out", tmp_path / "out" / "a.txt"]
    assert "no file" in shared.refused("files", task, "--path", "d.txt", "--to", tmp_path)


def test_kill_all_ends_every_live_task_and_top_then_waits_for_none(own):
    tasks = [own.detached(own.endpoint.hang) for _ in range(2)]
    assert [task["id"] for task in own.json("kill", "--all")] == tasks
    assert own.json("top") == []
