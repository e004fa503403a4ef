"""Whether the supervisor stays the same size through a thousand tasks."""

from benchmarks.rig import Footprint, Row, rig
from sandtower.core import commands as cmd

TASKS = 1000
SLOTS = 20


async def thousand() -> list[Row]:
    """One batch, measured with every slot busy: after a fifth of it, and near its end."""
    async with rig() as tower:
        await tower.connection.call(cmd.SetSlots(slots=SLOTS))
        ids = await tower.submit([tower.spec("print(1)")] * TASKS)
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
        Row(f"{TASKS:,} tasks through {SLOTS} slots, after {TASKS // 5}", str(early)),
        Row(f"  after {TASKS - 2 * SLOTS}", str(late), "flat", flat),
        Row("  at rest", str(after)),
    ]
