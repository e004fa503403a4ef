"""Whole tasks with a kernel, on real containers: what the model and the operator are told."""

from sandtower.core.blocks import NEW_KERNEL
from sandtower.core.spec import Adjustment, Credentials, GradingSpec, SandboxSpec
from sandtower.core.units import MIB
from sandtower.protocol import commands as cmd
from tests.support.endpoint import python
from tests.support.network import Site, fetch
from tests.support.scenarios import side_by_side
from tests.support.waiting import eventually

KERNEL = SandboxSpec(kernel=True)
KNOWN = python("print('known:', 'kept' in globals())")


async def outputs(tower, task):
    await tower.reaches(task, "done")
    return [block.output.strip() for block in await tower.blocks(task)]


async def heard(tower, task):
    return tower.endpoint.heard((await tower.ended(task)).spec.prompt)


async def a_stuck_cell(tower):
    stuck = python("kept = 1\nprint('ready')\nimport time\ntime.sleep(600)")
    task = await tower.start(stuck, KNOWN, sandbox=KERNEL)
    await tower.printed(task, "ready")

    async def blocked():
        diagnosis = await tower.call(cmd.Why(task=task))
        return diagnosis.verdict == "blocked" and diagnosis

    diagnosis = await eventually(blocked, "the verdict")
    assert "It is at line 4: time.sleep(600)" in diagnosis.evidence
    await tower.call(cmd.ApplyFix(task=task, fix=diagnosis.fix))
    interrupted, known = await outputs(tower, task)
    assert interrupted.endswith("The Python kernel has kept its variables.")
    assert known == "known: True"


async def no_memory(tower):
    small = SandboxSpec(kernel=True, memory=128 * MIB)
    task = await tower.start(python("kept = 1"), python("b'x' * (1 << 30)"), KNOWN, sandbox=small)
    _, starved, known = await outputs(tower, task)
    assert "out of memory, limit 128m" in starved
    assert starved.endswith(NEW_KERNEL)
    assert known == "known: False"
    assert (await tower.task(task)).causes == ["memory"]


async def a_resume_and_a_fork(tower):
    first = python("kept = 1\nfile = open('left-open', 'w')\nfile.write('whole');")
    checked = GradingSpec(check="grep whole left-open")
    task = await tower.start(first, KNOWN, approve="ask", sandbox=KERNEL, grading=checked)
    await tower.decide(await tower.request(task))
    await tower.request(task)
    roles = [process.role for process in await tower.call(cmd.ListProcesses(task=task))]
    assert [role for role in roles if role != "sandtower"] == ["kernel"]
    assert NEW_KERNEL not in tower.endpoint.heard((await tower.task(task)).spec.prompt)

    await tower.call(cmd.Kill(select=cmd.Selection(tasks=(task,))))
    await tower.resume(task)
    await tower.decide(await tower.request(task))
    assert (await outputs(tower, task))[-1] == "known: False"
    assert NEW_KERNEL in await heard(tower, task)
    assert (await tower.task(task)).grade == "passed"

    fork = cmd.Fork(task=task, turn=1, credentials=Credentials(), message="Go on, fork.")
    (forked,) = (await tower.call(fork)).tasks
    await tower.decide(await tower.request(forked.id))
    assert (await outputs(tower, forked.id))[-1] == "known: False"
    told = await heard(tower, forked.id)
    assert "Go on, fork." in told
    assert NEW_KERNEL in told


async def a_network_opened_live(tower):
    with Site() as site:
        task = await tower.start(fetch(site.url), fetch(site.url), approve="ask", sandbox=KERNEL)
        await tower.decide(await tower.request(task))
        second = await tower.request(task)
        change = Adjustment(network="allowlist", allow_host=site.host)
        await tower.call(cmd.Adjust(task=task, adjust=change))
        await tower.decide(second)
        refused, reached = await outputs(tower, task)
    assert "Connection refused" in refused
    assert reached == "hello"


test_it_is_supervised_like_any_other = side_by_side(
    a_stuck_cell, no_memory, a_resume_and_a_fork, a_network_opened_live
)


def test_the_flag_is_opt_in_and_on_the_receipt(tower):
    prompt = tower.endpoint.script("share", python("kept = 1"), KNOWN)
    run = ("run", prompt, "--approve", "auto", "--base-url", tower.endpoint.url)
    for flags, shared in (((), False), (("--kernel",), True)):
        assert ("share one IPython" in tower.cli(*run, *flags, "--dry-run").stdout) is shared
        (task,) = tower.json(*run, *flags)
        assert task["blocks"][-1]["output"] == f"known: {shared}\n"
        assert tower.json("receipt", task["id"])["kernel"] is shared
        assert ("share one IPython session" in tower.cli("receipt", task["id"]).stdout) is shared
