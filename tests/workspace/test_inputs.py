import errno
import os

import pytest

from sandtower.core.errors import UsageError
from sandtower.workspace.secret_files import looks_secret
from tests.support.archives import contents, plant, tree


def stored(store, *paths, max_bytes=1000, max_files=10):
    return store.store_inputs([str(path) for path in paths], max_bytes, max_files)


def test_files_and_folders_keep_their_names(store, tmp_path):
    plant(tmp_path, {"a.csv": b"1", "real": b"2", "data/deep/b\udcff": b"3", "data/none": b""})
    (tmp_path / "alias").symlink_to("real")
    names = ("a.csv", "a.csv", "alias", "data/deep/..")
    result = stored(store, *(f"{tmp_path}/{name}" for name in names))
    assert contents(store, result.snapshot) == {
        "a.csv": b"1",
        "alias": b"2",
        "data/deep/b%FF": b"3",
        "data/none": b"",
    }
    assert not result.warnings
    assert not store.is_empty(result.snapshot)


def test_no_paths_give_the_empty_snapshot(store):
    snapshot = stored(store).snapshot
    assert store.is_empty(snapshot)
    assert store.files(snapshot) == []
    assert list(store.blobs(snapshot)) == [snapshot]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["gone"], "gone does not exist"),
        (["loop"], "Cannot read the input"),
        (["pipe"], "is a pipe"),
        (["one/a", "two/a"], "Two inputs are named a"),
        (["huge"], r"huge, the inputs are larger than the workspace \(1000B\). Raise --workspace"),
        (["one", "two"], "--workspace"),
        (["many"], "more than 10 files. Raise limits.files"),
        ([".sandtower"], "cannot be an input"),
        (["nul\0"], "is not a path"),
    ],
)
def test_bad_inputs_are_refused_before_anything_is_copied(store, home, tmp_path, names, message):
    plant(tmp_path, {"one/a": b"1" * 600, "two/a": b"2" * 600, "huge": b"", ".sandtower": b""})
    plant(tmp_path, {f"many/{n}": b"" for n in range(11)})
    os.truncate(tmp_path / "huge", 2**40)
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(UsageError, match=message):
        stored(store, *(tmp_path / name for name in names))
    assert not home.store.exists()


def test_inputs_exactly_at_the_limits_pass(store, tmp_path):
    folder = plant(tmp_path / "many", {str(n): b"x" * 100 for n in range(10)})
    assert len(contents(store, stored(store, folder).snapshot)) == 10


def test_an_unreadable_file_is_named_and_leaves_nothing(store, home, tmp_path, monkeypatch):
    folder = plant(tmp_path / "data", {"a": b"1", "locked": b"2", "z": b"3"})
    real_open = os.open

    # Root can read any file, so a mode would not do.
    def guarded(path, *arguments, **options):
        if path == folder / "locked":
            raise PermissionError(errno.EACCES, "Permission denied")
        return real_open(path, *arguments, **options)

    monkeypatch.setattr(os, "open", guarded)
    with pytest.raises(UsageError, match="locked: Permission denied"):
        stored(store, folder)
    assert tree(home.store) == {}


def test_a_folder_gives_up_no_secret_and_nothing_outside(store, tmp_path):
    plant(tmp_path, {"outside/private": b"no"})
    folder = plant(tmp_path / "app", {"a": b"1", ".env": b"no", ".ssh/config": b"no"})
    (folder / "out").symlink_to("../outside")
    (folder / "in").symlink_to(folder / "a")
    os.mkfifo(folder / "pipe")

    result = stored(store, folder)

    assert [(f.path, f.kind) for f in store.files(result.snapshot)] == [
        ("app", "folder"),
        ("app/a", "file"),
        ("app/in", "link"),
    ]
    assert str(tmp_path).encode() not in b"".join(store.archive(result.snapshot))
    for name in (".env", ".ssh", "out", "pipe"):
        assert f"app/{name}" in " ".join(result.warnings)
    named = stored(store, folder, folder / ".env")
    assert contents(store, named.snapshot).keys() == {".env", "app/.env", "app/a"}
    assert contents(store, store.store_contents(folder, 1000, 10).snapshot) == {"a": b"1"}


def test_the_home_is_left_out_of_a_folder_that_holds_it(store, home, tmp_path):
    home.journal.write_text("other tasks")
    result = stored(store, tmp_path)
    assert contents(store, result.snapshot) == {}
    assert "Sandtower's own" in result.warnings[0]


@pytest.mark.parametrize(
    ("name", "data", "secret"),
    [
        *((name, b"", True) for name in (".env", ".env.local", "prod.env", "id_ed25519", ".netrc")),
        *((name, b"", False) for name in (".env.example", "id_rsa.pub", "secrets.py", "keys.csv")),
        ("server.pem", b"-----BEGIN PRIVATE KEY-----", True),
        ("bundle.pem", b"-----BEGIN CERTIFICATE-----", False),
        ("master.key", b"0123abcd", True),
        ("talk.key", b"PK\x03\x04", False),
        ("id_map.csv", b"id,name", False),
    ],
)
def test_likely_secrets(tmp_path, name, data, secret):
    assert looks_secret(plant(tmp_path, {name: data}) / name) is secret
