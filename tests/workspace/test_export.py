import os

import pytest

from sandtower.core.errors import SandtowerError, UsageError
from sandtower.workspace.results import ResultFiles
from tests.support.archives import link, member, plant, snapshot_of, tree


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_results_arrive_with_their_times_and_without_links(store, out):
    snapshot = snapshot_of(
        store,
        member("d/a.txt", b"1", mtime=1_000_000, mode=0),
        member("run.sh", mode=0o4755),
        member(".git/hooks/pre-commit", mode=0o755),
        member(".sandtower/pip"),
        link("passwd", "/etc/passwd"),
    )
    exported = store.export(snapshot, out)
    assert tree(out) == {"d/a.txt": b"1", "run.sh": b"", ".git/hooks/pre-commit": b""}
    assert [path.stat().st_mode & 0o7700 for path in exported.written] == [0o600, 0o600, 0o700]
    assert (out / "d/a.txt").stat().st_mtime == 1_000_000
    assert exported.warnings == ["Left out passwd: links are never created on the host."]
    assert not os.path.lexists(out / "passwd")


def test_chosen_files_and_folders(store, out):
    snapshot = snapshot_of(store, *map(member, ("a/1", "a/2", "b/c/3", "bb", "z")))
    with pytest.raises(UsageError, match="no file a/9"):
        store.export(snapshot, out, ["z", "a/9"])
    store.export(snapshot, out, ["./a/1", "b/"])
    assert tree(out).keys() == {"a/1", "b/c/3"}


def test_a_different_file_is_kept_unless_overwriting(store, out):
    snapshot = snapshot_of(store, member("same", b"1"), member("r.csv", b"new"))
    plant(out, {"same": b"1", "r.csv": b"old"})
    for _ in range(2):
        exported = store.export(snapshot, out)
        assert tree(out) == {"same": b"1", "r.csv": b"old", "r (2).csv": b"new"}
        assert exported.written == [out / "r (2).csv", out / "same"]
        [warning] = exported.warnings
        assert "Saved r.csv as r (2).csv" in warning
    assert not store.export(snapshot, out, overwrite=True).warnings
    assert tree(out) == {"same": b"1", "r.csv": b"new", "r (2).csv": b"new"}


@pytest.mark.parametrize("overwrite", [False, True])
def test_nothing_is_written_through_a_link_or_over_a_folder(store, out, tmp_path, overwrite):
    outside = plant(tmp_path / "outside", {"file": b"mine"})
    plant(out, {"full/mine": b"mine"})
    (out / "dir").symlink_to(outside)
    (out / "file").symlink_to(outside / "file")
    (out / "dangling").symlink_to(outside / "new")
    names = ("dir/file", "file", "dangling", "full")
    snapshot = snapshot_of(store, *(member(name, b"task") for name in names))

    written = store.export(snapshot, out, overwrite=overwrite).written

    assert tree(outside) == {"file": b"mine"}
    assert tree(out) == {"full/mine": b"mine"} | {str(p.relative_to(out)): b"task" for p in written}
    assert len(written) == len(names)


def test_names_that_the_host_takes_for_one_file_are_both_kept(store, out):
    # Where case matters, a hard link makes two names one file, as they are where it does not.
    plant(out, {"A.txt": b"upper"})
    if not (out / "a.txt").exists():
        (out / "a.txt").hardlink_to(out / "A.txt")
    snapshot = snapshot_of(store, member("A.txt", b"upper"), member("a.txt", b"lower"))
    written = store.export(snapshot, out, overwrite=True).written
    assert {p.name: p.read_bytes() for p in written} == {"A.txt": b"upper", "a (2).txt": b"lower"}


def test_a_failed_overwrite_leaves_the_old_file(store, home, out):
    snapshot = snapshot_of(store, member("a", b"new"))
    (home.store / "blobs" / ResultFiles(store.entries(snapshot)).digests()["a"]).write_bytes(b"bad")
    with pytest.raises(SandtowerError, match="damaged"):
        store.export(snapshot, plant(out, {"a": b"old"}), overwrite=True)
    assert tree(out) == {"a": b"old"}
    with pytest.raises(SandtowerError, match="Cannot write to"):
        store.export(snapshot, out / "a")
