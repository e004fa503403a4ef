"""A journal that cannot be read or written."""

import contextlib
import resource
import shutil
import sqlite3

import pytest

from sandtower.core.errors import SandtowerError
from sandtower.core.units import MIB
from sandtower.protocol import commands as cmd
from sandtower.supervisor.journal.journal import Journal
from tests.support.endpoint import shell
from tests.support.waiting import eventually


def from_the_future(path):
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 99")


def overwritten(path):
    path.write_bytes(b"not a database " * 500)


def torn(path):
    data = path.read_bytes()
    path.write_bytes(data[:12288] + b"\xff" * 8192 + data[20480:])


@pytest.mark.parametrize(
    ("harm", "message"),
    [(from_the_future, "newer Sandtower"), (overwritten, "damaged"), (torn, "damaged")],
)
async def test_an_unreadable_journal_is_refused_and_left_alone(tower, harm, message):
    await tower.call(cmd.GetStatus())
    await tower.stop()
    harm(tower.home.journal)
    before = tower.home.journal.read_bytes()
    with pytest.raises(SandtowerError, match=message):
        await tower.call(cmd.GetStatus())
    assert tower.home.journal.read_bytes() == before


async def test_the_reserve_is_not_taken_back_from_a_disk_that_is_still_full(home, monkeypatch):
    with Journal.open(home.journal) as journal:
        journal.failed("the disk is full")
        nearly_full = shutil.disk_usage(home.data)._replace(free=2 * MIB)
        with monkeypatch.context() as patch:
            patch.setattr(shutil, "disk_usage", lambda _: nearly_full)
            with pytest.raises(SandtowerError, match="disk is full"):
                await journal.make_room()
        with pytest.raises(SandtowerError, match="disk is full"):
            journal.require_room()
        await journal.make_room()
        journal.require_room()


async def test_no_code_runs_while_the_journal_cannot_grow(tower, client):
    await tower.call(cmd.SetSlots(slots=1))
    task = await tower.start(shell("echo x >> ran; wc -l < ran"), approve="ask")
    request, queued = await tower.request(task), await tower.start("hello")
    container = client.containers.get((await tower.task(task)).container)
    pid = (await tower.call(cmd.GetStatus())).pid

    # To the supervisor this is a full disk, and it needs no privilege.
    usual = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (1, usual[1]))
    try:
        for _ in range(2):
            with pytest.raises(SandtowerError, match="journal cannot be written"):
                await tower.decide(request)
        assert (await tower.call(cmd.GetStatus())).journal_error
        assert (await tower.call(cmd.SetSlots(slots=2))).queued == 1
        assert container.exec_run(["sh", "-c", "[ -e /workspace/ran ]"], user="10001").exit_code
    finally:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, usual)

    async def has_room():
        return (await tower.call(cmd.GetStatus())).journal_error is None

    await eventually(has_room)
    await tower.decide(request)
    assert (await tower.ended(task)).answer.split()[-1] == "1"
    assert (await tower.ended(queued)).answer == "hello"
