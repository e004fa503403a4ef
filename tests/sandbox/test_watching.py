"""Samples, processes, stacks, and changes to a running sandbox."""

import asyncio

import pytest

from sandtower.core.clock import Stopwatch
from sandtower.core.errors import SandtowerError, UsageError
from sandtower.core.spec import SandboxSpec
from sandtower.core.units import GIB, MIB
from sandtower.sandbox.backends.docker.stats import parse_stats
from tests.support.sandboxes import Running, commands, python, shell
from tests.support.waiting import eventually


def shown(sandbox):
    return {check.setting: check.found for check in sandbox.receipt.checks}


async def test_samples_agree_with_the_engines_stats(yard):
    sandbox = await yard.start(cpus=0.25)
    samples, api = [], yard.engine.api
    sandbox.on_sample = samples.append

    async def stats():
        return await yard.engine.call(api.stats, sandbox.name, stream=False, one_shot=True)

    async def next_sample():
        seen = len(samples)
        await eventually(lambda: len(samples) > seen, "a sample")
        return len(samples) - 1

    work = """
        import socket
        held, server = b"x" * (40 << 20), socket.create_server(("localhost", 0))
        open("file", "wb").write(bytes(5 << 20))
        print("ready")
        while True: pass
    """
    block = await Running.start(sandbox, work)
    first, before = await next_sample(), await stats()
    await next_sample()
    after, last = await stats(), await next_sample()
    await block.time_out()

    # The samples span a little more time than the engine's two readings, and less than its whole.
    counted = sum(
        samples[n].cpu / 100 * (samples[n].at - samples[n - 1].at)
        for n in range(first + 1, last + 1)
    )
    used = [found["cpu_stats"]["cpu_usage"]["total_usage"] / 1e9 for found in (before, after)]
    span = samples[last].at - samples[first].at
    assert 0.7 * (used[1] - used[0]) < counted < 0.35 * span
    sample, memory = samples[last], after["memory_stats"]
    inactive = memory["stats"].get("total_inactive_file", memory["stats"].get("inactive_file"))
    assert sample.memory == pytest.approx(memory["usage"] - inactive, abs=2 * MIB)
    assert sample.memory == pytest.approx(parse_stats(after).memory, abs=2 * MIB)
    assert sample.memory > 45 * MIB
    assert sample.pids == after["pids_stats"]["current"]
    assert (sample.disk, sample.sockets) == (5 * MIB, 1)
    assert sample.throttled is not None


async def test_stacks_show_every_thread_and_disturb_nothing(sandbox):
    assert await sandbox.stacks() == []
    source = """
        import os, subprocess, sys, threading, time
        def wait_for(lock):
            lock.acquire()
        lock = threading.Lock()
        lock.acquire()
        threading.Thread(target=wait_for, args=[lock], daemon=True).start()
        other = subprocess.Popen(["sleep", "1000"])
        code = "import signal; print('ready'); signal.pause()"
        paused = subprocess.Popen([sys.executable, "-c", code])
        while True: time.sleep(1000)
    """
    block = await Running.start(sandbox, source)

    async def settled():
        own = [process for process in await sandbox.processes() if process.role == "block"]
        return all(process.state == "S" for process in own) and own

    before = await eventually(settled)
    main, waiter = await sandbox.stacks()
    assert (main.thread, main.pid) == ("Main thread", before[0].pid)
    assert [(f.line, f.source, f.in_block) for f in main.frames] == [
        (10, "while True: time.sleep(1000)", True)
    ]
    assert (waiter.frames[0].function, waiter.frames[0].source) == (
        "wait_for",
        "    lock.acquire()",
    )
    assert waiter.frames[1].file.endswith("threading.py")
    assert not waiter.frames[1].in_block
    assert "sleep" in before[1].waiting_in
    assert [process.pid for process in await eventually(settled)] == [p.pid for p in before]
    assert (await block.time_out()).stacks == (main, waiter)

    script = "echo 'print(\"ready\")\nwhile True: pass' > spïn.py; python spïn.py; :"
    [stack] = (await (await Running.start(sandbox, script, "sh")).time_out()).stacks
    assert stack.frames[0].file == "/workspace/spïn.py"


async def test_one_process_can_be_signalled(sandbox):
    await shell(sandbox, "sleep 1000 &")
    block = await Running.start(sandbox, "import time; print('ready'); time.sleep(1000)")
    roles = {process.role: process for process in await sandbox.processes()}
    assert roles["background"].command == "sleep 1000"
    assert roles["block"].memory > MIB
    with pytest.raises(UsageError, match="Sandtower's own"):
        await sandbox.signal(roles["sandtower"].pid, "KILL")
    with pytest.raises(UsageError, match="not a signal"):
        await sandbox.signal(roles["block"].pid, "; reboot")
    with pytest.raises(SandtowerError, match="no process 99999"):
        await sandbox.signal(99999, "TERM")
    await sandbox.signal(roles["block"].pid, "sigint")
    assert "KeyboardInterrupt" in (await block.task).output
    assert await commands(sandbox) == ["sleep 1000"]


async def test_a_paused_sandbox_hangs_nothing(yard, sandbox):
    def frozen():
        return yard.engine.api.inspect_container(sandbox.name)["State"]["Paused"]

    block = await Running.start(sandbox, "echo ready; sleep 1000; :", "sh")
    listed = await sandbox.processes()
    await sandbox.set_paused(True)
    await sandbox.set_paused(True)
    assert [p.pid for p in await sandbox.processes()] == [p.pid for p in listed]
    assert await sandbox.stacks() == await sandbox.drift() == []
    assert (await block.time_out()).outcome == "timeout"
    assert frozen()
    assert (await shell(sandbox, "touch early", clock=Stopwatch(0.3))).outcome == "timeout"

    waiting = asyncio.create_task(shell(sandbox, "ls; echo later"))
    await sandbox.update(SandboxSpec(memory=2 * GIB))
    assert not waiting.done()
    await sandbox.set_paused(False)
    assert (await waiting).output == "later\n"
    assert await commands(sandbox) == await sandbox.drift() == []
    await sandbox.set_paused(True)
    await sandbox.close()
    assert yard.remains() == []


async def test_limits_change_live_and_changes_from_outside_are_told(yard, sandbox):
    api = yard.engine.api
    await sandbox.update(SandboxSpec(memory=2 * GIB, cpus=1.5, pids=200))
    assert [shown(sandbox)[name] for name in ("memory", "cpus", "pids")] == ["2G", "1.5", "200"]
    assert await sandbox.drift() == []
    threads = await python(sandbox, "import os; print(os.environ['OMP_NUM_THREADS'])")
    assert threads.output == "2\n"
    with pytest.raises(UsageError, match="CPUs"):
        await sandbox.update(SandboxSpec(cpus=4096))

    api.update_container(sandbox.name, mem_limit="3g", memswap_limit="3g")
    assert await sandbox.drift() == ["memory is 3G, not 2G"]
    assert shown(sandbox)["memory"] == "3G"

    api.create_network(yard.task, internal=True)
    try:
        api.disconnect_container_from_network(sandbox.name, "none")
        api.connect_container_to_network(sandbox.name, yard.task)
        assert f"network is {yard.task}, not none" in await sandbox.drift()
        block = await Running.start(sandbox, "echo ready; sleep 1000", "sh")
        api.pause(sandbox.name)
        assert (await sandbox.drift())[-1] == "the container was paused from outside"
        sandbox.interrupt()
        assert (await block.task).outcome == "interrupted"
    finally:
        await sandbox.close()
        api.remove_network(yard.task)
