"""Each limit ends a block with its own cause, and leaves the sandbox usable."""

import asyncio
import tracemalloc

import pytest

from sandtower.core.spec import Limits, SandboxSpec
from sandtower.core.units import GIB, MIB
from tests.support.sandboxes import Running, commands, python, shell, tar_of
from tests.support.waiting import eventually

SMALL = {"memory": 128 * MIB, "workspace": 16 * MIB, "pids": 48}


@pytest.fixture
async def small(yard):
    return await yard.start(**SMALL, options={"limits": Limits(files=250)})


async def test_out_of_memory_is_named_whatever_the_exit_code(small):
    result = await python(small, "print('before'); data = b'x' * (2 << 30)")
    assert (result.outcome, result.exit_code, result.output) == ("oom", 137, "before\n")
    hidden = await shell(small, "python -c 'data = b\"x\" * (2 << 30)'; exit 0")
    assert (hidden.outcome, hidden.exit_code) == ("oom", 0)
    assert (await shell(small, "kill -9 $$")).outcome == "error"

    await small.update(SandboxSpec(**SMALL | {"memory": 256 * MIB}))
    assert (await python(small, "data = b'x' * (130 << 20)")).outcome == "ok"


async def test_a_full_disk_is_named_for_bytes_and_for_inodes(small):
    for filler in (
        "cat /dev/zero > big; exit 0",
        "cat /dev/zero > /tmp/big 2>/dev/null",
        "touch file{1..600} 2>/dev/null",
        "touch /tmp/file{1..5000}",
        "truncate -s 1T sparse",
        "python -c 'import tempfile; tempfile.TemporaryFile().write(bytes(20 << 20))'",
    ):
        assert (await shell(small, filler)).outcome == "disk", filler
        assert (await shell(small, "exit 3")).outcome == "error", filler
        assert (await shell(small, "rm -f /workspace/* /tmp/*")).outcome == "ok", filler


async def test_fork_bombs_are_named_and_cleaned_up(small):
    await shell(small, "sleep 1000 &")
    for bomb in (
        ":(){ :|:& };:",
        "sh -c 'f() { f | f & }; f'",
        "python -c 'import os\nwhile True: os.fork()'",
    ):
        assert (await shell(small, bomb)).outcome == "pids", bomb
        assert await commands(small) == ["sleep 1000"]
    orphans = "for n in {1..100}; do (true &); sleep 0.002; done"
    assert (await shell(small, orphans)).outcome == "ok"


async def test_a_fork_bomb_is_measured_and_runs_into_the_timeout(small):
    samples = []
    small.on_sample = samples.append
    bomb = "echo ready; f() { while :; do f & done; }; f 2>/dev/null & exec sleep 1000"
    block = await Running.start(small, bomb, "sh")
    await eventually(lambda: any(sample.pids == 48 for sample in samples), "the limit")
    assert len(await small.processes()) > 40
    assert (await block.time_out()).outcome == "pids"
    assert await commands(small) == []


async def test_a_bomb_that_goes_off_after_its_block_is_cleared_by_the_next(small):
    late = """
        import os, time
        if not os.fork():
            time.sleep(1)
            while True:
                try:
                    os.fork()
                except OSError:
                    time.sleep(0.05)
    """
    await python(small, late)

    async def exploded():
        return len(await small.processes()) >= 48

    await eventually(exploded)
    result = await shell(small, "echo ran")
    assert (result.outcome, result.exit_code) == ("pids", None)
    assert "did not run" in result.output
    assert await commands(small) == []
    assert (await shell(small, "echo ran")).output == "ran\n"


async def test_a_gigabyte_of_output_is_bounded_and_spares_a_neighbour(yard):
    flooded, neighbour = await asyncio.gather(yard.start(), yard.start())
    flood = """
        import os, time
        print("first")
        for _ in range(1024):
            os.write(1, b"x" * (1 << 20))
        while not os.path.exists("go"):
            time.sleep(0.02)
        print("last")
    """
    started = asyncio.Event()
    tracemalloc.start()
    try:
        flooding = asyncio.create_task(python(flooded, flood, on_output=lambda _: started.set()))
        await started.wait()
        assert (await python(neighbour, "print(1)")).output == "1\n"
        await flooded.put_archive(tar_of({"go": b""}))
        result = await flooding
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert result.outcome == "ok"
    assert result.output.startswith("first\nxxx")
    assert result.output.endswith("xxxlast\n")
    assert len(result.output) <= 8 * MIB
    assert len(result.output) + result.dropped == GIB + len("first\nlast\n")
    assert peak < 28 * MIB
