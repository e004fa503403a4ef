"""From one real sandbox, through the store, into another."""

import contextlib

from sandtower.core.blocks import Code
from sandtower.core.clock import Stopwatch
from sandtower.core.spec import SandboxSpec
from sandtower.core.units import MIB
from sandtower.sandbox.opening import open_sandbox

MAKE = r"""
import os
os.makedirs("d/empty"); os.makedirs(".sandtower", exist_ok=True)
for name in ("d/locked", b"raw\xff" * 40, "new\nline", ".sandtower/pip", ".wh.x"):
    open(name, "w").write("data")
    os.utime(name, (1_000_000, 1_000_000))
os.link("d/locked", "twin")
os.symlink("d/locked", "near"); os.symlink("../../etc/passwd", "d/far")
os.symlink("/../../etc", "above")
os.mkfifo("pipe")
open("a-sparse", "w").truncate(40 << 20)
os.chmod("d/locked", 0); os.chmod("d", 0)
"""
CHECK = r"""
import os
for name in ("d/locked", b"raw\xff" * 40, "new\nline", ".sandtower/pip", ".wh.x", "twin"):
    assert (os.stat(name).st_mtime, os.stat(name).st_uid) == (1_000_000, 10001), name
    assert open(name, "r+").read() == "data", name
assert os.readlink("near") == "d/locked"
assert (os.path.realpath("d/far"), os.path.realpath("above")) == ("/etc/passwd", "/etc")
open("d/empty/new", "w")
assert not {"pipe", "a-sparse"} & set(os.listdir())
"""


async def test_a_hostile_workspace_is_restored_editable(backend, image, home, store):
    async with contextlib.AsyncExitStack() as stack:

        async def start():
            spec = SandboxSpec(workspace=16 * MIB)
            opening = open_sandbox(backend, spec, image, task="round-trip", owners=home.owners)
            return await stack.enter_async_context(opening)

        async def run(sandbox, code):
            execution = await sandbox.run(Code(language="python", code=code), Stopwatch(60))
            assert execution.outcome == "ok", execution.output

        first, second = await start(), await start()
        await run(first, MAKE)
        stored = await first.read_archive(lambda tar: store.ingest(tar, 16 * MIB, 100))
        await second.put_archive(store.archive(stored.snapshot))
        await run(second, CHECK)

    assert sorted(warning.split(":")[0] for warning in stored.warnings) == [
        "Left out a-sparse",
        "Left out pipe",
    ]
