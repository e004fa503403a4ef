"""What takes real processes: limits that are hit, stacks, sockets, a kernel and a terminal."""

import asyncio
import io
import random
import tarfile

import pytest

from sandtower.core.readings import TerminalSize
from sandtower.core.spec import SandboxSpec
from sandtower.core.tools import ToolResult
from sandtower.core.units import MIB
from sandtower.egress.gateway import Gateway
from sandtower.egress.tool_relay import NO_BLOCK_RUNS, ToolRelay
from tests.support.network import ListPolicy, Site
from tests.support.sandboxes import Running, commands, python, shell, tar_of
from tests.support.waiting import eventually

pytestmark = pytest.mark.real

HUNGRY = "data = bytearray(b'x') * (200 << 20); print('fits')"
THREADS = """
    import threading
    stop = threading.Event()
    threads = [threading.Thread(target=stop.wait, daemon=True) for _ in range(60)]
    for thread in threads:
        thread.start()
"""


async def test_each_limit_is_told_as_the_outcome_and_can_be_raised(site):
    async with site.open(memory=128 * MIB, pids=40, workspace=8 * MIB) as sandbox:
        assert (await python(sandbox, HUNGRY)).outcome == "oom"
        assert (await python(sandbox, THREADS)).outcome == "pids"
        bomb = await python(sandbox, "import os, time\nwhile os.fork(): pass\ntime.sleep(99)")
        assert (bomb.outcome, await commands(sandbox)) == ("pids", [])
        assert (await shell(sandbox, "head -c 9M /dev/zero > big")).outcome == "disk"
        if "resize" in site.backend.info.abilities:
            await sandbox.update(SandboxSpec(memory=384 * MIB, pids=100, cpus=0.5))
            assert (await python(sandbox, HUNGRY)).output == "fits\n"
            assert (await python(sandbox, THREADS)).outcome == "ok"
            assert await sandbox.drift() == []


async def test_a_busy_block_shows_in_the_figures_and_its_stack(sandbox):
    samples = []
    sandbox.on_sample = samples.append
    source = (
        "held = b'x' * (64 << 20)\ndef spin():\n    print('ready')\n    while True: pass\nspin()"
    )
    block = await Running.start(sandbox, source)
    await eventually(lambda: any(s.ready and s.cpu and s.memory > 64 * MIB for s in samples))
    (stack,) = await sandbox.stacks()
    assert [frame.function for frame in stack.frames] == ["spin", "<module>"]
    assert (await block.time_out()).stacks


async def test_a_server_outlasts_its_block_and_only_allowed_hosts_are_reached(sandbox):
    policy, get = ListPolicy(), "import urllib.request as u; print(u.urlopen({!r}).read().decode())"
    await shell(sandbox, "echo served > page; python -m http.server 8123 >/dev/null 2>&1 &")

    async def serves():
        return (
            await python(sandbox, get.format("http://localhost:8123/page"))
        ).output == "served\n\n"

    await eventually(serves)
    gateway = Gateway(sandbox, policy, {})
    with Site() as host:
        await gateway.start()
        try:
            assert "403" in (await python(sandbox, get.format(host.url))).output
            policy.allow.append(host.host)
            assert (await python(sandbox, get.format(host.url))).output == "hello\n"
        finally:
            await gateway.close()


async def test_only_the_running_block_can_call_a_host_tool(sandbox):
    async def call(line):
        return ToolResult(outcome="ok", text="called")

    relay = ToolRelay(sandbox, call, MIB, print)
    await sandbox.offer_tools(None)
    await relay.start()
    try:
        await shell(
            sandbox,
            """
            mkfifo go answer
            (read _ < go; python -c 'import host_tools; host_tools.look()' 2> answer) >/dev/null &
            """,
        )
        source = "python -c 'import host_tools; print(host_tools.look())'; echo > go; cat answer"
        output = (await shell(sandbox, source)).output
    finally:
        await relay.close()
    assert output.startswith("called\n")
    assert NO_BLOCK_RUNS in output


async def test_a_kernel_keeps_its_variables_through_an_interrupt(site):
    async with site.open(kernel=True) as sandbox:
        await python(sandbox, "kept = 41")
        block = await Running.start(sandbox, "import time; print('ready'); time.sleep(999)")
        assert sandbox.interrupt()
        assert (await block.task).outcome == "interrupted"
        assert (await python(sandbox, "kept + 1")).output == "42\n"


async def test_a_terminal_has_a_size_and_takes_ctrl_c(sandbox):
    opened, screen = await sandbox.open_shell("xterm"), bytearray()

    async def watch():
        while outputs := await opened.read():
            screen.extend(b"".join(data for data, _ in outputs))

    async def sleeps():
        return "sleep 999" in await commands(sandbox)

    watching = asyncio.create_task(watch())
    await eventually(lambda: b"sandbox:/workspace$" in screen, "the prompt")
    await opened.resize(TerminalSize(rows=31, columns=101))
    await opened.write(b"stty size; sleep 999\r")
    await eventually(sleeps)
    await opened.write(b"\x03")
    await eventually(lambda: screen.count(b"sandbox:/workspace$") > 1, "the next prompt")
    await opened.write(b"exit\r")
    await watching
    assert b"31 101" in screen
    assert await opened.exit_status() == 130


async def test_large_and_shut_files_go_in_and_come_out_whole(sandbox):
    files = {"deep/er/noise": random.Random(1).randbytes(12 * MIB), "shut/in": b"secret", "é": b""}
    await sandbox.put_archive(tar_of({"noise": files["deep/er/noise"], "é": b""}))
    source = (
        "mkdir -p deep/er shut; mv noise deep/er; printf secret > shut/in; chmod 0 shut/in shut"
    )
    assert (await shell(sandbox, source)).outcome == "ok"

    def unpack(stream):
        with tarfile.open(fileobj=io.BytesIO(stream.read())) as tar:
            found = (member for member in tar if member.isfile())
            return {m.name.partition("/")[2]: tar.extractfile(m).read() for m in found}

    assert await sandbox.read_archive(unpack) == files
    assert (await shell(sandbox, "stat -c %a shut")).output == "0\n"


async def test_a_pause_holds_the_code_still(site, sandbox):
    if "pause" not in site.backend.info.abilities:
        return
    source = (
        "import time\nprint('ready')\nwhile True: open('beat', 'a').write('.'); time.sleep(.001)"
    )
    block = await Running.start(sandbox, source)

    async def size():
        return await sandbox.read_archive(_beats)

    await eventually(size)
    await sandbox.set_paused(True)
    await size()  # a write that was under way has landed by now
    held = await size()
    assert await size() == held
    await sandbox.set_paused(False)

    async def goes_on():
        return await size() > held

    await eventually(goes_on)
    await block.time_out()


def _beats(stream):
    with tarfile.open(fileobj=stream, mode="r|") as tar:
        return sum(member.size for member in tar)
