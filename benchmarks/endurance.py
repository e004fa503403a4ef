"""Whether the supervisor stays the same size through a thousand tasks."""

import asyncio
import csv
import json
import os
import subprocess
import sys
import time

from benchmarks.rig import Footprint, Rig, Row, rig, seconds
from sandtower.protocol import commands as cmd

TASKS = 1000
SLOTS = 20


async def thousand() -> list[Row]:
    """One batch, measured with every slot busy: after a fifth of it, and near its end."""
    async with rig() as tower:
        await tower.connection.call(cmd.SetSlots(slots=SLOTS))
        ids, accepted = await asyncio.to_thread(_submit_csv, tower)
        marks = []
        for done in (TASKS // 5, TASKS - 2 * SLOTS, TASKS):
            await tower.until(ids[:done], lambda task: task.state == "done")
            marks.append(Footprint.of(tower.pid))
    early, late, after = marks
    flat = (
        late.megabytes <= 1.1 * early.megabytes
        and late.threads <= early.threads + 4
        and after.descriptors <= early.descriptors
        and late.descriptors <= early.descriptors + 2 * SLOTS
    )
    return [
        Row(f"a CSV of {TASKS:,} rows, accepted", seconds(accepted)),
        Row(f"{TASKS:,} tasks through {SLOTS} slots, after {TASKS // 5}", str(early)),
        Row(f"  after {TASKS - 2 * SLOTS}", str(late), "flat", flat),
        Row("  at rest", str(after)),
    ]


def _submit_csv(tower: Rig) -> tuple[list[str], float]:
    """The tasks' ids, and the seconds that the command took."""
    path = tower.home.data / "tasks.csv"
    prompts = (tower.spec(f"open('result', 'w').write('{n}')").prompt for n in range(TASKS))
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([["prompt"], *([prompt] for prompt in prompts)])
    flags = ["--approve", "auto", "--base-url", tower.model.url, "--detach", "--json"]
    began = time.perf_counter()
    output = subprocess.check_output(
        [sys.executable, "-m", "sandtower", "run", "-f", path, *flags],
        env={**os.environ, "SANDTOWER_HOME": str(tower.home.data)},
    )
    return [task["id"] for task in json.loads(output)], time.perf_counter() - began
