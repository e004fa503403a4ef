"""Runaway code ends with its cause named, and costs neither a neighbour nor the supervisor."""

import re
from pathlib import Path

import pytest

from sandtower.core.spec import Budget
from sandtower.protocol import commands as cmd
from tests.support.endpoint import python, shell

ABUSES = {
    "oom": (python("data = b'x' * (2 * 1024**3)"), "out of memory, limit 1g"),
    "pids": (python("import os\nwhile True:\n    os.fork()"), "process limit of 128"),
    "disk": (shell("cat /dev/zero > filler"), "disk is full"),
    "timeout": (python("while True:\n    pass"), "timed out"),
    "ok": (shell("yes | head -c 1000000000"), "bytes cut"),
}


def memory(pid, field):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024


@pytest.mark.heavy
async def test_each_abuse_is_named_while_a_neighbour_finishes(tower):
    await tower.ended(await tower.start(python("print('warm')")))
    pid = (await tower.call(cmd.GetStatus())).pid
    before = memory(pid, "VmRSS")

    tasks = {}
    for outcome, (code, _) in ABUSES.items():
        budget = Budget(block_timeout=3 if outcome == "timeout" else 80)
        tasks[outcome] = await tower.start(code, shell("rm -f filler; echo usable"), budget=budget)
    neighbour = await tower.start(python("print(6 * 7)"))

    assert (await tower.ended(neighbour)).answer.split() == ["Answer:", "42"]
    for outcome, task in tasks.items():
        ended = await tower.ended(task)
        abuse, after = await tower.blocks(task)
        assert (abuse.outcome, after.output.strip()) == (outcome, "usable")
        assert len(abuse.output.encode()) <= 16 * 1024
        assert ABUSES[outcome][1] in tower.endpoint.heard(ended.spec.prompt)
    assert memory(pid, "VmHWM") - before < 50e6

    flood = (await tower.events(tasks["ok"], "block"))[0]
    assert 7e6 < len(await tower.call(cmd.GetLog(log=flood.log))) <= 8.4e6
