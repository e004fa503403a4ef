"""What becomes of pods when their owner dies, and of tasks when their pod is taken."""

import asyncio
import contextlib
import json
import sys
import time
from pathlib import Path

import pytest

from sandtower.core.errors import SandboxLost
from sandtower.core.spec import SandboxSpec
from sandtower.reaper.reaper import Reaper
from sandtower.sandbox.backends.kubernetes import pod
from sandtower.sandbox.backends.kubernetes.guest.names import GRACE
from sandtower.sandbox.backends.kubernetes.link import PodLink
from sandtower.sandbox.backends.kubernetes.manifest import PodPlan
from sandtower.sandbox.backends.kubernetes.pod import HeldPod
from sandtower.sandbox.owner import INSTALLATION_LABEL
from tests.cluster.steps import COUNTING, evict, is_empty
from tests.support.sandboxes import Running, shell
from tests.support.waiting import eventually, promptly

# It holds a paused sandbox with a file in it, a busy one, and one that no node has room for.
OWNER = """
import asyncio, os, sys
from pathlib import Path
from sandtower.settings.home import Home
from tests.support.sandboxes import Running, shell
from tests.support.sites import open_site
from tests.support.waiting import eventually, promptly

async def main():
    async with open_site(Home.at(Path(sys.argv[1])), os.environ) as site:
        openings = [site.open(), site.open(), site.open(cpus=1000)]
        too_large = asyncio.create_task(openings[2].__aenter__())
        paused, busy = await asyncio.gather(*(one.__aenter__() for one in openings[:2]))
        await shell(paused, "echo unsaved > note")
        await paused.set_paused(True)
        block = await Running.start(busy, "echo ready; sleep 999", "sh")
        await eventually(site.backend.holdups)
        print(paused.name, busy.name, flush=True)
        await asyncio.Event().wait()

asyncio.run(main())
"""


async def test_a_dead_owners_pods_are_orphans_and_go_by_themselves(
    cluster, space, site, cluster_home, tmp_path
):
    command = (sys.executable, "-c", OWNER, cluster_home.data)
    owner = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
    reaper = Reaper(site.backend, tmp_path / "rescued")
    try:
        paused, busy = (await owner.stdout.readline()).decode().split()
        assert [found.status for found in await reaper.leftovers()] == ["owned"] * 3
    finally:
        owner.kill()
        await owner.wait()
    someone_elses = ("annotate", "pod", busy, f"{INSTALLATION_LABEL}=another", "--overwrite")
    await asyncio.to_thread(cluster.kubectl, "-n", space.name, *someone_elses)

    async def judged():
        found = {one.container: one for one in await reaper.leftovers()}
        return found[busy].status == "unknown" and found

    found = await eventually(judged)
    assert sorted(one.state for one in found.values() if one.status == "orphan") == [
        "pending",
        "running",
    ]
    assert "nobody holds its lock" in found[paused].reason
    (spared,) = await reaper.act([found[busy].id], "remove")
    assert not spared.removed
    assert f"kubectl delete pod {busy} --namespace {space.name}" in spared.error
    (rescued,) = await reaper.act([found[paused].id], "rescue")
    assert await asyncio.to_thread(Path(rescued.rescued_to, "note").read_text) == "unsaved\n"
    await eventually(lambda: is_empty(space), "the pods, the Lease and the Job to go")


async def test_a_pod_that_nobody_enters_ends_while_one_in_use_lives_on_with_no_calls(
    space, site, monkeypatch
):
    async with site.open() as sandbox:
        before = await asyncio.to_thread(space.api_calls)
        monkeypatch.setattr(PodLink, "keep", lambda _: asyncio.Event().wait())
        plan = PodPlan(SandboxSpec(), site.image.reference, site.task, {}, site.backend.settings)
        unentered = HeldPod(site.backend.namespace, plan, lambda _: None)
        await unentered.start()
        assert "could not be reached" in str(await eventually(lambda: unentered.fault))
        await unentered.remove()
        assert (await shell(sandbox, "echo alive")).output == "alive\n"
        assert await sandbox.drift() == []
        calls = await asyncio.to_thread(space.api_calls) - before
        assert set(calls) - {("list", "events")} == {
            ("create", "pods"),
            ("delete", "pods"),
            ("patch", "jobs"),
        }
    assert await is_empty(space)


async def test_the_tether_is_never_longer_than_the_grace(cluster, space, site):
    async with site.open():
        listed = await asyncio.to_thread(cluster.kubectl, "-n", space.name, "get", "jobs", "-ojson")
        (job,) = json.loads(listed)["items"]
        (first,) = await site.remnants()
        # The Job is as old as its first pod, give or take the clocks' whole seconds.
        age = time.time() - first.created
        assert job["spec"]["activeDeadlineSeconds"] <= age + GRACE + 5


async def test_a_tether_that_has_snapped_is_no_kill_and_is_tied_anew(cluster, space, site):
    async with site.open() as sandbox:
        block = await Running.start(sandbox, "echo ready; sleep 999", "sh")
        await asyncio.to_thread(cluster.kubectl, "-n", space.name, "delete", "jobs", "--all")
        with pytest.raises(SandboxLost, match="heard nothing"):
            await block.task
        async with site.open() as another:
            assert (await shell(another, "echo on")).output == "on\n"


async def test_an_evicted_task_goes_on_and_a_deleted_one_does_not(cluster, space, tower):
    evicted, deleted = [await tower.start(*COUNTING) for _ in range(2)]
    for task in (evicted, deleted):
        await tower.printed(task, "begun")
    first = await tower.task(evicted)
    drain = (
        "drain",
        first.receipt.node,
        "--dry-run=client",
        f"--pod-selector=sandtower/task={evicted}",
    )
    assert first.container in await asyncio.to_thread(
        cluster.kubectl, *drain, "--delete-emptydir-data"
    )
    await asyncio.to_thread(evict, cluster, space, first.container)
    victim = (await tower.task(deleted)).container
    await asyncio.to_thread(cluster.kubectl, "-n", space.name, "delete", "pod", victim)

    done = await tower.ended(evicted)
    assert (done.state, done.answer.split()[-1]) == ("done", "1")
    assert any("Eviction API" in note.text for note in await tower.events(evicted, "note"))
    failed = await tower.ended(deleted)
    assert failed.state == "failed"
    assert "deleted from outside" in failed.error
    assert await is_empty(space)


async def test_a_container_that_is_killed_whole_for_memory_keeps_its_files(site):
    """Cgroup v2 kills all at once. Here the block does that, as soon as its child has been."""
    async with site.open(memory=96 << 20) as sandbox:
        await shell(sandbox, "echo kept > note")
        hungry = "python -c \"bytearray(b'x') * (200 << 20)\"; kill -9 -1"
        result = await shell(sandbox, hungry)
        assert (result.outcome, result.exit_code) == ("oom", 137)
        assert (await shell(sandbox, "cat note")).output == "kept\n"
        samples = []
        sandbox.on_sample = samples.append
        await eventually(
            lambda: any(sample.memory for sample in samples), "the new cgroup's figures"
        )
        assert await sandbox.drift() == []


async def test_a_change_from_outside_is_noticed(cluster, space, site):
    async with site.open() as sandbox:
        more = {
            "spec": {"initContainers": [{"name": "code", "resources": {"limits": {"cpu": "2"}}}]}
        }
        patch = ("patch", "pod", sandbox.name, "--subresource=resize", "-p", json.dumps(more))
        await asyncio.to_thread(cluster.kubectl, "-n", space.name, *patch)
        assert await eventually(sandbox.drift) == ["cpus is 2, not 1"]


async def test_a_container_that_keeps_dying_is_given_up(site, monkeypatch):
    async with site.open() as sandbox:
        assert (await shell(sandbox, "kill -9 -1")).exit_code == 137
        assert (await shell(sandbox, "true")).outcome == "ok"
        monkeypatch.setattr(pod, "RESTART_PATIENCE", 0)
        with contextlib.suppress(SandboxLost):
            await shell(sandbox, "kill -9 -1")
        assert "died so often" in await promptly(sandbox.lost)
