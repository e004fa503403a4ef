"""Each verdict from a real task, and its one-key remedy carrying that task to its answer."""

import asyncio
import contextlib

import docker

from sandtower.core.spec import Budget, Credentials, NetworkSpec, SandboxSpec
from sandtower.core.units import MIB
from sandtower.protocol import commands as cmd
from tests.support.endpoint import python, shell, status
from tests.support.network import Site, fetch
from tests.support.scenarios import side_by_side
from tests.support.waiting import eventually

SMALL = SandboxSpec(memory=128 * MIB, workspace=16 * MIB, pids=32)


async def diagnosed(tower, task, verdict, evidence=""):
    async def found():
        why = await tower.call(cmd.Why(task=task))
        assert why.verdict in (verdict, "healthy") or not (await tower.task(task)).ended, why
        return why.verdict == verdict and evidence in "\n".join(why.evidence) and why

    return await eventually(found, f"the verdict {verdict} with {evidence!r}")


async def remedy(tower, task, verdict, evidence=""):
    why = await diagnosed(tower, task, verdict, evidence)
    await tower.call(cmd.ApplyFix(task=task, fix=why.fix, credentials=Credentials()))


async def outcomes(tower, task):
    await tower.reaches(task, "done")
    return [block.outcome for block in await tower.blocks(task)]


def once_told(tower, words, step):
    """A model that is at a loss until the remedy's message reaches it."""

    def respond(exchange):
        if any(words in message["content"] for message in exchange.body["messages"][1:]):
            exchange.reply(step)
        else:
            tower.endpoint.hang(exchange)

    return respond


async def cpu(tower):
    spin = python("n = 1\nwhile n: n += 1")
    task = await tower.start(spin, sandbox=SandboxSpec(cpus=0.2))
    await remedy(tower, task, "cpu", "line 2: while n: n += 1")
    assert await outcomes(tower, task) == ["interrupted"]


async def blocked(tower):
    task = await tower.start(python("import queue\njobs = queue.Queue()\njobs.get()"))
    await remedy(tower, task, "blocked", "line 3: jobs.get()")
    assert await outcomes(tower, task) == ["interrupted"]


async def healthy_then_paused(tower):
    task = await tower.start(shell("while :; do echo working; sleep 0.2; done"))
    await diagnosed(tower, task, "healthy", "last printed")
    await tower.call(cmd.Pause(select=cmd.Selection(tasks=(task,))))
    await remedy(tower, task, "paused")
    await diagnosed(tower, task, "healthy", "last printed")
    await tower.call(cmd.Interrupt(task=task))
    assert await outcomes(tower, task) == ["interrupted"]


async def retrying_at_the_process_limit(tower):
    threads = (
        "import threading, time\n"
        "while threading.active_count() < 40:\n"
        "    try:\n"
        "        threading.Thread(target=time.sleep, args=(999,), daemon=True).start()\n"
        "    except RuntimeError:\n"
        "        time.sleep(0.2)\n"
        "print('all started')"
    )
    task = await tower.start(python(threads), sandbox=SMALL)
    await remedy(tower, task, "pids", "of 32")
    await tower.reaches(task, "done")
    assert "all started" in (await tower.blocks(task))[0].output


async def memory(tower):
    step = python("data = b'x' * (150 << 20)")
    task = await tower.start(step, once_told(tower, "raised memory", step), sandbox=SMALL)
    await remedy(tower, task, "memory", "limit 128m")
    assert await outcomes(tower, task) == ["oom", "ok"]


async def disk(tower):
    step = shell("head -c 20000000 /dev/zero > big")
    task = await tower.start(step, once_told(tower, "raised the workspace", step), sandbox=SMALL)
    await remedy(tower, task, "disk", "holds 16m")
    assert await outcomes(tower, task) == ["disk", "ok"]


async def no_network(tower):
    with Site() as site:
        step = fetch(site.url)
        task = await tower.start(step, once_told(tower, "now have network", step))
        await remedy(tower, task, "network", site.host)
        await diagnosed(tower, task, "approval", site.host)
        await tower.decide(await tower.request(task))
        assert await outcomes(tower, task) == ["error", "ok"]


async def refused_host(tower):
    with Site() as site, Site() as other:
        step, network = fetch(site.url), NetworkSpec(mode="allowlist", allow=(other.host,))
        task = await tower.start(step, once_told(tower, "may now reach", step), network=network)
        await eventually(lambda: tower.blocks(task))  # a running block is left to try again
        await remedy(tower, task, "network", f"{site.host} was blocked")
        assert await outcomes(tower, task) == ["error", "ok"]


async def private_address(tower):
    with Site() as site:
        name = f"localhost:{site.port}"
        step, network = fetch(f"http://{name}"), NetworkSpec(mode="allowlist", allow=(name,))
        task = await tower.start(step, once_told(tower, "stays so", "Done."), network=network)
        await eventually(lambda: tower.blocks(task))
        await remedy(tower, task, "network", "not a public address")
        assert await outcomes(tower, task) == ["error"]
        assert not site.requests


async def loop(tower):
    steps = [python(f"{{'a': {n}}}['Revenue']") for n in range(3)]

    def deaf_to_the_first_warning(exchange):
        if str(exchange.body["messages"]).count("repeating yourself") < 2:
            return tower.endpoint.hang(exchange)
        return exchange.reply("No such column.")

    task = await tower.start(*steps, deaf_to_the_first_warning)
    await remedy(tower, task, "loop", "KeyError: 'Revenue'")
    assert (await tower.reaches(task, "done")).answer == "No such column."


async def test_a_queued_task(tower):
    await tower.call(cmd.SetSlots(slots=1))
    first = await tower.start(python("print(1)"), approve="ask")
    assert (await diagnosed(tower, first, "approval")).fix.action == "review"
    second = await tower.start("Done.")
    await remedy(tower, second, "queued")
    await tower.reaches(second, "done")
    await tower.decide(await tower.request(first))
    assert await outcomes(tower, first) == ["ok"]
    assert (await diagnosed(tower, first, "ended")).fix is None


async def silent_model(tower):
    task = await tower.start([tower.endpoint.hang, "Done."])
    prompt = (await tower.task(task)).spec.prompt
    await eventually(lambda: tower.endpoint.heard(prompt))
    await remedy(tower, task, "model", "has sent nothing")
    await tower.reaches(task, "done")


async def failing_model(tower):
    task = await tower.start([status(429, retry_after=600), "Done."])
    await remedy(tower, task, "model", "backing off")
    await tower.reaches(task, "done")


async def out_of_turns(tower):
    task = await tower.start(shell("echo 1"), shell("echo 2"), budget=Budget(max_turns=2))
    await remedy(tower, task, "ended", "failed")
    assert await outcomes(tower, task) == ["ok", "ok"]


async def lost_sandbox(tower):
    task = await tower.start([shell("echo begun; sleep 999"), shell("echo again")])
    await diagnosed(tower, task, "blocked")
    with contextlib.closing(docker.from_env()) as client:
        container = client.containers.get((await tower.task(task)).container)
        await asyncio.to_thread(container.remove, force=True, v=True)
    await tower.ended(task)
    await remedy(tower, task, "sandbox")
    assert (await outcomes(tower, task))[-1] == "ok"


test_a_block_that_runs = side_by_side(
    cpu, blocked, healthy_then_paused, retrying_at_the_process_limit
)
test_a_block_that_failed = side_by_side(
    memory, disk, no_network, refused_host, private_address, loop
)
test_waiting_and_ending = side_by_side(silent_model, failing_model, out_of_turns, lost_sandbox)
