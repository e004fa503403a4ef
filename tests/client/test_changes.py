"""A task's changes, through a real supervisor."""

import hashlib

import pytest

from sandtower.client.changes import TaskChanges
from sandtower.client.connection import Connection
from sandtower.core.errors import SandtowerError, UsageError
from sandtower.core.spec import Credentials, GradingSpec, SandboxSpec
from sandtower.protocol import commands as cmd
from tests.support.changes import build, files_in
from tests.support.endpoint import shell


@pytest.fixture
def tower(memory_tower):
    return memory_tower


@pytest.fixture
async def connection(tower):
    async with await Connection.open(tower.home) as connection:
        yield connection


@pytest.fixture
def project(tmp_path):
    return build(tmp_path / "work/project", {"a": b"1\n", ".git/HEAD": b""})


async def finished(tower, inputs, *scripts, **fields):
    steps = [*map(shell, scripts), "Done."]
    return await tower.ended(await tower.start(*steps, inputs=tuple(map(str, inputs)), **fields))


async def paths(connection, task, turn=None):
    async with await TaskChanges.open(connection, task, turn) as changes:
        return [file.path for file in changes.files]


async def applies(tower, task):
    audit = await tower.call(cmd.GetAudit(task=task.id))
    return [entry.content for entry in audit if entry.kind == "apply"]


async def test_each_turn_has_its_own_changes_also_in_a_fork(tower, connection):
    task = await finished(tower, [], "echo > one", "echo > two", setup="echo > setup")
    fork = await tower.call(cmd.Fork(task=task.id, turn=2, credentials=Credentials()))
    for one in (task, await tower.ended(fork.tasks[0].id)):
        assert await paths(connection, one) == ["one", "setup", "two"]
        turns = [await paths(connection, one, turn) for turn in range(4)]
        assert turns == [["setup"], ["one"], ["two"], []]
    with pytest.raises(UsageError, match="has no turn 4: it has finished 3"):
        await paths(connection, task, 4)


async def test_changes_outside_a_repository_are_named(tower, connection, project, tmp_path):
    task = await finished(tower, [project], "echo 2 > project/a; echo > notes")
    async with await TaskChanges.open(connection, task) as changes:
        assert (changes.root, changes.default_target) == ("project", project)
        patch = "diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1 +1 @@\n-1\n+2\n"
        assert await changes.patch() == await changes.patch("project/a") == patch
        assert "+++ b/notes" in await changes.patch("notes")
        assert "outside project/: notes. Add --whole-workspace" in changes.outside_warnings[0]
        assert (await changes.plan(project)).warnings == tuple(changes.outside_warnings)
    async with await TaskChanges.open(connection, task, whole_workspace=True) as changes:
        await changes.apply(await changes.plan(project.parent))
    assert files_in(project.parent) == {"project/a": b"2\n", "notes": b"\n"}


async def test_each_change_goes_back_to_its_own_input(tower, connection, project, tmp_path):
    data = build(tmp_path / "data", {"real.csv": b"1\n", "other": b"kept"})
    (tmp_path / "named.csv").symlink_to(data / "real.csv")
    work = "echo 2 > project/a; echo > project/b; echo 3 > named.csv; echo > stray"
    task = await finished(tower, [project, tmp_path / "named.csv"], work)
    async with await TaskChanges.open(connection, task) as changes:
        with pytest.raises(UsageError, match="changed nothing at c"):
            await changes.plan(skip=["c"])
        plan = await changes.plan(skip=["b"])
        await changes.apply(plan)
    assert [step.path for step in plan.steps] == [f"{data}/real.csv", f"{project}/a"]
    assert plan.warnings[0].startswith("Left out 1 changed file in no input: stray.")
    assert files_in(data) == {"real.csv": b"3\n", "other": b"kept"}
    assert files_in(project.parent) == {"project/a": b"2\n"}


async def test_an_apply_is_audited_first_and_so_is_its_failure(tower, connection, project):
    task = await finished(tower, [project], "echo 2 > project/a")
    reader = await Connection.open(tower.home, read_only=True)
    async with reader, await TaskChanges.open(reader, task) as changes:
        with pytest.raises(SandtowerError, match="read-only"):
            await changes.apply(await changes.plan())
    assert files_in(project) == {"a": b"1\n"}

    async with await TaskChanges.open(connection, task) as changes:
        digest = hashlib.sha256((await changes.patch(for_people=False)).encode()).hexdigest()
        plan = await changes.plan()
        build(project, {"a": b"mine\n"})
        with pytest.raises(SandtowerError, match="changed since the preview"):
            await changes.apply(plan)
        with pytest.raises(SandtowerError, match="because of 1 conflict"):
            await changes.apply(await changes.plan())
    begun, failed = await applies(tower, task)
    assert begun == f'to "{project}": 1 written; patch sha256 {digest}'
    assert failed.startswith(f'to "{project}" failed: {project}/a has changed since the preview')


async def test_a_file_that_was_not_saved_is_not_deleted(tower, connection, project):
    work = f"echo {'x' * 2048} > project/a; echo > project/b"
    task = await finished(tower, [project], work, sandbox=SandboxSpec(workspace=1024))
    await tower.call(cmd.Discard(task=task.id))
    async with await TaskChanges.open(connection, task) as changes:
        plan = await changes.plan()
        await changes.apply(plan)
    assert files_in(project) == {"a": b"1\n", "b": b"\n"}
    assert "Some files were not saved." in plan.warnings[1]
    assert plan.warnings[-1].endswith("may be unsaved rather than deleted: project/a.")


async def test_a_live_or_wrong_task_is_applied_with_a_warning(tower, connection, project):
    wrong = await finished(tower, [project], "true", grading=GradingSpec(expected="42"))
    live = await tower.start(shell("echo > project/b; echo on; sleep 60"), inputs=(str(project),))
    await tower.printed(live, "on")
    for task, warning, steps in ((wrong.id, "is failed.", 0), (live, "is still running", 1)):
        async with await TaskChanges.open(connection, task) as changes:
            plan = await changes.plan()
        assert warning in plan.warnings[0]
        assert len(plan.steps) == steps
