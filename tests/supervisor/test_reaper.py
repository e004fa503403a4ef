"""The reaper on real leftovers. The engine is shared, so each test acts only on what it made."""

import asyncio
import contextlib
import json
import uuid
from pathlib import Path

import docker.errors
import pytest
from docker.types import DriverConfig, Mount

from sandtower.core.errors import UsageError
from sandtower.core.readings import Leftover
from sandtower.protocol import commands as cmd
from sandtower.reaper.reaper import Reaper, choose
from sandtower.sandbox.owner import TASK_LABEL, Owner
from tests.support.endpoint import shell
from tests.support.waiting import eventually

TMPFS = {"type": "tmpfs", "device": "tmpfs", "o": "size=16m,uid=10001"}


class Yard:
    """Makes containers and volumes, and removes whatever is left of them."""

    def __init__(self, client, image):
        self.client = client
        self.image = image.reference
        self.made = []

    def container(self, labels, name=None, script=None, volume=None, image=None, **options):
        """Started only if it is given a script, which has then run."""
        storage = (
            {} if volume else {"driver_config": DriverConfig("local", TMPFS), "labels": labels}
        )
        container = self.client.containers.create(
            image or self.image,
            entrypoint=["sleep", "600"],
            name=name or f"reaper-test-{uuid.uuid4().hex}",
            labels=labels,
            network_mode="none",
            mounts=[Mount("/workspace", volume, no_copy=True, **storage)],
            **options,
        )
        self.made.append(lambda: container.remove(force=True, v=True))
        if script:
            container.start()
            assert container.exec_run(["sh", "-c", script], workdir="/workspace").exit_code == 0
        return container

    def volume(self, labels):
        volume = self.client.volumes.create(driver_opts=TMPFS, labels=labels)
        self.made.append(volume.remove)
        return volume

    def clear(self):
        for remove in reversed(self.made):
            with contextlib.suppress(docker.errors.NotFound):
                remove()


@pytest.fixture
def yard(client, image):
    yard = Yard(client, image)
    yield yard
    yard.clear()


@pytest.fixture
def reaper(backend, home):
    return Reaper(backend, home.rescued)


@pytest.fixture
def alive(home):
    owner = Owner.claim(home.owners)
    yield owner
    owner.release()


def dead_labels(folder, task="t1"):
    owner = Owner.claim(folder)
    owner.release()
    return owner.labels(task)


def exists(thing):
    try:
        thing.reload()
    except docker.errors.NotFound:
        return False
    return True


async def listed(reaper, **options):
    return {leftover.id: leftover for leftover in await reaper.leftovers(**options)}


async def test_each_status_and_what_may_be_removed(yard, reaper, home, alive, tmp_path):
    elsewhere = {**alive.labels("t2"), "sandtower.owner.folder": str(tmp_path / "missing")}
    things = {
        "owned": yard.container(alive.labels("t1")),
        "orphan": yard.container(dead_labels(tmp_path / "second-home" / "owners")),
        "unknown": yard.container(elsewhere),
        "foreign": yard.container({}, name=f"autogen-code-exec-{uuid.uuid4()}"),
    }
    unrelated = yard.container({}, name=f"not-autogen-code-exec-{uuid.uuid4()}")

    found = await listed(reaper)
    assert {status: found[thing.id].status for status, thing in things.items()} == {
        status: status for status in things
    }
    assert unrelated.id not in found
    owned = found[things["owned"].id]
    assert (owned.container, owned.task, owned.state) == (things["owned"].name, "t1", "created")
    assert str(home.data) in owned.owner
    assert things["owned"].attrs["Mounts"][0]["Name"] not in found

    ids = [thing.id for thing in (*things.values(), unrelated)]
    done = await reaper.act([*ids, "", ".*", things["orphan"].id[:12]], "remove")
    assert [(one.status, one.removed, bool(one.error)) for one in done] == [
        ("owned", False, True),
        ("orphan", True, False),
        ("unknown", False, True),
        ("foreign", True, False),
    ]
    assert [exists(thing) for thing in (*things.values(), unrelated)] == [
        True,
        False,
        True,
        False,
        True,
    ]
    assert not home.rescued.exists()


async def test_sweep_rescues_a_paused_orphan_and_keeps_to_its_folder(yard, reaper, home, alive):
    script = "mkdir d .sandtower; echo kept > d/a.txt; echo x > .sandtower/p; ln -s /etc/passwd l"
    paused = yard.container(dead_labels(home.owners), script=script, auto_remove=True)
    paused.pause()
    workspace = yard.client.volumes.get(paused.attrs["Mounts"][0]["Name"])
    named = yard.volume(dead_labels(home.owners))
    never_started = yard.container(dead_labels(home.owners), volume=named.name)
    loose = yard.volume(dead_labels(home.owners))
    spared = [
        yard.container(dead_labels(home.demo_owners)),
        yard.volume(alive.labels("t3")),
        yard.volume({}),
    ]

    swept = {one.id: one for one in await reaper.sweep(home.owners)}

    assert {id: (one.kind, one.removed) for id, one in swept.items()} == {
        paused.id: ("container", True),
        never_started.id: ("container", True),
        loose.id: ("volume", True),
    }
    assert not any(map(exists, (paused, workspace, never_started, named, loose)))
    assert all(map(exists, spared))
    folder = Path(swept[paused.id].rescued_to)
    assert sorted(home.rescued.iterdir()) == [folder, home.rescued / f"{paused.name}.txt"]
    assert [path.name for path in home.rescued.glob("*/**/*")] == ["d", "a.txt"]
    assert (folder / "d/a.txt").read_text() == "kept\n"
    assert "Left out l" in (home.rescued / f"{paused.name}.txt").read_text()


async def test_a_paused_task_outlives_a_killed_supervisor_until_it_is_swept(
    yard, tower, reaper, client
):
    task = await tower.start(shell("echo draft > notes.txt; sleep 600"))
    sandbox = client.containers.get((await tower.reaches(task, "running")).container)
    yard.made.append(lambda: sandbox.remove(force=True, v=True))
    await eventually(lambda: sandbox.exec_run("test -s /workspace/notes.txt").exit_code == 0)
    await tower.call(cmd.Pause(select=cmd.Selection(tasks=(task,))))
    assert await reaper.sweep(tower.home.owners) == []

    await tower.crash()
    [swept] = await eventually(lambda: reaper.sweep(tower.home.owners), "the sweep")

    assert (swept.id, swept.task, swept.removed) == (sandbox.id, task, True)
    assert (tower.home.rescued / sandbox.name / "notes.txt").read_text() == "draft\n"
    assert not client.volumes.list(filters={"label": f"{TASK_LABEL}={task}"})


async def test_a_failed_rescue_keeps_the_container(yard, reaper, home):
    orphan = yard.container(dead_labels(home.owners), script="echo 1 > a", auto_remove=True)
    orphan.pause()
    home.rescued.write_text("a file where the folder should be")
    for action in ("remove", "kill"):
        [kept] = await reaper.act([orphan.id], action)
        assert not kept.removed
        assert "could not be rescued" in kept.error
    assert exists(orphan)

    home.rescued.unlink()
    [killed] = await reaper.act([orphan.id], "kill")
    assert killed.removed
    assert not exists(orphan)
    assert (Path(killed.rescued_to) / "a").read_text() == "1\n"


async def test_ownership_is_checked_again_when_acting(yard, reaper, home):
    orphan = yard.container(dead_labels(home.owners))
    foreign = yard.container({}, name=f"autogen-code-exec-{uuid.uuid4()}")
    assert {orphan.id, foreign.id} <= (await listed(reaper)).keys()
    (home.owners / "installation").unlink()
    foreign.rename(f"mine-now-{uuid.uuid4()}")

    [refused] = await reaper.act([orphan.id, foreign.id], "remove")

    assert refused.status == "unknown"
    assert f"docker rm --force --volumes {orphan.name}" in refused.error
    assert exists(orphan)
    assert exists(foreign)


async def test_measuring_inspecting_rescuing_and_killing_a_foreign_container(yard, reaper):
    foreign = yard.container(
        {},
        name=f"autogen-code-exec-{uuid.uuid4()}",
        script="head -c 8000000 /dev/urandom > big",
        environment={"TOKEN": "hunter2"},
    )
    measured = (await listed(reaper, usage=True))[foreign.id]
    assert 8_000_000 < measured.memory < 40_000_000
    assert measured.cpu >= 0

    record = await reaper.inspect(foreign.id)
    assert "TOKEN=***" in json.loads(record)["Config"]["Env"]
    assert "hunter2" not in record
    with pytest.raises(UsageError, match="not in the reaper's list"):
        await reaper.inspect("0" * 64)

    [rescued] = await reaper.act([foreign.id], "rescue")
    assert (Path(rescued.rescued_to) / "big").stat().st_size == 8_000_000
    [killed] = await reaper.act([foreign.id], "kill")
    assert (killed.state, killed.removed, killed.error) == ("exited", False, None)
    [again] = await reaper.act([foreign.id], "kill")
    assert "not running" in again.error


async def test_two_reapers_at_once_both_succeed(yard, backend, home):
    orphan = yard.container(dead_labels(home.owners), script="echo 1 > a")
    results = await asyncio.gather(
        *(Reaper(backend, home.rescued).sweep(home.owners) for _ in range(2))
    )
    assert {(one.removed, one.error) for result in results for one in result} == {(True, None)}
    assert not exists(orphan)
    assert (home.rescued / orphan.name / "a").read_text() == "1\n"


async def test_labels_that_prove_nothing(yard, reaper, home):
    saved = yard.container(dead_labels(home.owners)).commit()
    yard.made.append(saved.remove)
    inherited = yard.container({}, image=saved.id)
    bare = yard.container({TASK_LABEL: "\x1b[2J"})

    found = await listed(reaper)

    assert (found[inherited.id].status, found[bare.id].status) == ("unknown", "unknown")
    assert "its image" in found[inherited.id].reason
    assert found[bare.id].task == "<U+001B>[2J"


@pytest.mark.parametrize(
    ("foreign", "older_than", "expected"),
    [
        (False, None, ["orphan 10", "orphan 100"]),
        (False, 60, ["orphan 100"]),
        (True, None, ["orphan 10", "orphan 100", "foreign 10", "foreign 100"]),
        (True, 60, ["orphan 100", "foreign 100"]),
    ],
)
def test_choose(foreign, older_than, expected):
    leftovers = [
        Leftover(
            container="", id=f"{status} {age}", status=status, reason="", state="", created=-age
        )
        for status in ("owned", "orphan", "unknown", "foreign")
        for age in (10, 100)
    ]
    chosen = choose(leftovers, foreign=foreign, older_than=older_than, now=0)
    assert [leftover.id for leftover in chosen] == expected
