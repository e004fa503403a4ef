"""What an apply does to a folder that the user has gone on working in."""

import errno
import os

import pytest

from sandtower.core.errors import SandtowerError, UsageError
from sandtower.workspace.changes.host_folder import HostFolder
from sandtower.workspace.changes.pairs import EntryChange
from tests.support.changes import Changed, Link, Script, build, files_in, lines


@pytest.fixture
def host(tmp_path):
    return tmp_path / "host"


@pytest.fixture
def outside(tmp_path):
    """A folder beside the target, which must stay as it is."""
    folder = build(tmp_path / "outside", {"a": b"1"})
    yield folder
    assert files_in(folder) == {"a": b"1"}


def everything(folder):
    return files_in(folder), {path: path.lstat().st_mode for path in folder.rglob("*")}


def test_the_users_later_work_is_kept(host):
    before = {"both": lines(), "same": b"1", "old": lines().upper(), "gone": b"x", "mine": b"1"}
    after = {"both": lines(1), "same": b"2", "new": lines(1).upper(), "mine": b"1"}
    mine = {"both": lines(9), "same": b"2", "old": lines(9).upper(), "mine": b"2", "extra": b""}
    assert Changed(before, after).apply(build(host, mine)) == {
        "both": "merge",
        "gone": "already there",
        "old": "delete",
        "new": "merge",
        "same": "already there",
    }
    merged = {"both": lines(1, 9), "new": lines(1, 9).upper()}
    assert files_in(host) == {**merged, "same": b"2", "mine": b"2", "extra": b""}
    assert set(Changed(before, after).apply(host).values()) == {"already there"}


def test_the_users_file_modes_are_kept(host):
    before = {"private": b"1", "mine runs": b"1", "theirs runs": b"1", "stops": Script(b"1")}
    after = {"private": b"2", "mine runs": b"2", "theirs runs": Script(b"1"), "stops": b"1"}
    build(host, before)
    for name, mode in zip(before, (0o400, 0o750, 0o640, 0o770), strict=True):
        (host / name).chmod(mode)
    Changed(before, after).apply(host)
    assert [(host / name).stat().st_mode & 0o777 for name in before] == [0o400, 0o750, 0o750, 0o660]


@pytest.mark.parametrize(
    ("before", "after", "mine", "reason"),
    [
        ({"a": lines()}, {"a": lines(4)}, {"a": b"top\n" + lines(5)}, "changed here at line 7"),
        ({"a": b"\0"}, {"a": b"\0a"}, {"a": b"b\0"}, "a binary or huge file"),
        ({"a": b"1"}, {"a": b"2"}, {}, "deleted or moved here"),
        ({"a": b"1"}, {}, {"a": b"2"}, "the task deleted it"),
        ({}, {"a": b"1"}, {"a": b"secret"}, "a different file of that name"),
        ({"b": b"1"}, {"a": b"1"}, {"a": b"secret", "b": b"1"}, "a different file of that name"),
        ({"a/b": b"1"}, {"a": b"2"}, {"a/b": b"1", "a/.env": b""}, "still holds a/.env"),
        ({"a": b"1"}, {"a": b"2"}, {"a": Link("../outside/a")}, "a link cannot be merged"),
    ],
)
def test_a_conflict_is_named(host, outside, before, after, mine, reason):
    ((path, given),) = Changed(before, after).conflicts(build(host, mine)).items()
    assert path == "a"
    assert reason in given


def test_a_deleted_folder_keeps_what_was_never_copied_in(host):
    before = {"a/b/code": b"1", "c/d/code": b"2"}
    Changed(before, {}).apply(build(host, {**before, "a/.env": b"secret"}))
    assert sorted(host.rglob("*")) == [host / "a", host / "a/.env"]


@pytest.mark.parametrize("after", [{}, {"in/a": b"2"}, {"in/a": b"1", "in/new": b""}])
def test_no_link_is_followed(host, outside, after):
    conflicts = Changed({"in/a": b"1"}, after).conflicts(build(host, {"in": Link("../outside")}))
    assert list(conflicts.values()) == ["in is a link here, and links are never followed"]


@pytest.mark.parametrize(
    "target",
    ["/etc", "../..", "../.git/hooks", "../GIT~1", "up/..", "../out/a", "up/out", "../OUT", "link"],
)
def test_no_link_is_made_that_leads_out(host, outside, target):
    changed = Changed({}, {"in/link": Link(target), "in/up": Link(".."), "ok": Link("in/up/in")})
    conflicts = changed.conflicts(build(host, {"out": Link("../outside")}))
    assert conflicts == {"in/link": "it is a link that could lead out of the target, or into .git"}


@pytest.mark.parametrize("name", [".git", ".GiT", ".g\u200cit", ".git. ", "git~1", "a\\.git"])
def test_nothing_is_written_into_git(host, name):
    assert Changed({}, {f"{name}/hooks/a": b""}).paths == []

    changed = Changed({}, {"hooks/a": b""})
    changed.changes = [EntryChange(None, changed.changes[0].new).rebased("", f"sub/{name}/")]
    assert list(changed.conflicts(host).values()) == [
        "nothing is written into .git, under any spelling"
    ]


def test_no_bare_repository_is_changed_or_completed(host):
    build(host, {"bare/HEAD": b"", "bare/refs/a": b"", "bare/objects/a": b"", "half/HEAD": b""})
    made = ["bare/hooks/a", "half/Refs/a", "half/objects/a"]
    assert sorted(Changed({}, dict.fromkeys(made, b"")).conflicts(host)) == made
    with pytest.raises(UsageError, match="where git keeps a repository"):
        Changed({}, {"a": b""}).plan(host / "bare/hooks")


def test_names_that_a_disk_takes_for_one_conflict_only_there(host, monkeypatch):
    before = {"readme": b"1", "Dir/a": b"2"}
    after = {"README": b"1", "dir/a": b"2", "MINE": b"", "\xe9": b"3", "e\u0301": b"4"}
    build(host, {**before, "mine": b"kept"})
    if not HostFolder(host).folds_case():
        assert Changed(before, after).conflicts(host) == {}

    monkeypatch.setattr(HostFolder, "folds_case", lambda _: True)
    assert sorted(Changed(before, after).conflicts(host)) == ["MINE", "e\u0301", "\xe9"]
    Changed(before, {"README": b"1", "dir/a": b"2"}).apply(host)
    assert files_in(host) == {"README": b"1", "dir/a": b"2", "mine": b"kept"}


BEFORE = {"a": b"1", "gone": b"g", "swap/x": b"x", "z/last": b"1"}
AFTER = {"a": b"2", "new/deep/file": b"n", "swap": Link("a"), "z/last": b"2", "z/made": b"m"}


@pytest.mark.parametrize("meanwhile", ["z/last", "z/made", "gone", "swap/more", "a link"])
def test_a_change_after_the_preview_undoes_everything(host, outside, meanwhile):
    changed = Changed(BEFORE, AFTER)
    assert changed.conflicts(build(host, BEFORE)) == {}
    if meanwhile == "a link":
        (host / "z").rename(host / "y")
        (host / "z").symlink_to(outside)
    else:
        build(host, {meanwhile: b"typed just now"})
    mine = everything(host)
    with pytest.raises(SandtowerError, match=r"changed since the preview.* Nothing was changed"):
        changed.application.carry_out("")
    assert everything(host) == mine


@pytest.mark.parametrize("has_hard_links", [True, False])
def test_a_full_disk_at_any_step_leaves_nothing_half_done(host, monkeypatch, has_hard_links):
    mine, calls_left = everything(build(host, BEFORE)), 0

    def failing(function):
        def call(*arguments, **options):
            nonlocal calls_left
            calls_left -= 1
            if calls_left == -1:
                raise OSError(errno.ENOSPC, "No space left on device")
            return function(*arguments, **options)

        return call

    def refuse(*_, **__):
        raise PermissionError

    for name in ("fsync", "mkdir", "rename", "symlink"):
        monkeypatch.setattr(os, name, failing(getattr(os, name)))
    if not has_hard_links:
        monkeypatch.setattr(os, "link", refuse)
    errors = []
    while files_in(host) != AFTER:
        assert everything(host) == mine
        calls_left = len(errors)
        try:
            Changed(BEFORE, AFTER).apply(host)
        except SandtowerError as error:
            errors.append(str(error))
    assert len(errors) == (13 if has_hard_links else 18)
    assert all(text.endswith("No space left on device. Nothing was changed.") for text in errors)


def test_a_file_that_cannot_be_put_back_is_kept(host, monkeypatch):
    link = os.link

    def saved_just_before(*arguments, **options):
        (host / "a").write_bytes(b"typed just now")
        link(*arguments, **options)

    monkeypatch.setattr(os, "link", saved_just_before)
    with pytest.raises(SandtowerError, match=r"Your earlier files are in .*sandtower-apply-"):
        Changed({"a": b"1"}, {"a": b"2"}).apply(build(host, {"a": b"1"}))
    assert sorted(files_in(host).values()) == [b"1", b"typed just now"]
