"""A repository as an input: what is left out of it, and what is listed first."""

import contextlib
import shutil

import pytest

from sandtower.core.errors import UsageError
from tests.support.archives import contents, plant
from tests.workspace.test_repositories import git

needs_git = pytest.mark.needs("git")
PROJECT = ("a.py", "a.pyc", "build/out", "data/big", "data/deep/er", "data/keep", "lib/build")


def stored(store, *paths, max_files=1000, **choice):
    return store.store_inputs(tuple(map(str, paths)), 10**6, max_files, **choice)


def own_files(store, result):
    return sorted(path for path in contents(store, result.snapshot) if "/.git/" not in path)


def repository(folder, *names):
    plant(folder, {name: name.encode(errors="replace") for name in names})
    git(folder, "init")
    git(folder, "add", "-A")
    git(folder, "commit", "-m", "First")
    return folder


@pytest.fixture
def project(tmp_path):
    return plant(tmp_path / "repo", dict.fromkeys(PROJECT, b"1"))


@pytest.mark.parametrize(
    ("patterns", "gone"),
    [
        ((), ""),
        (("*.pyc",), "a.pyc"),
        (("build",), "build/out lib/build"),
        (("build/",), "build/out"),
        (("repo/data/**",), "data/big data/deep/er data/keep"),
        (("repo/data/**", "!keep"), "data/big data/deep/er"),
        (("**/deep", "a.py?"), "a.pyc data/deep/er"),
    ],
)
def test_patterns_are_read_as_git_reads_them(store, project, patterns, gone):
    result = stored(store, project, exclude=patterns)
    kept = [f"repo/{name}" for name in PROJECT if name not in gone.split()]
    assert (own_files(store, result), result.warnings) == (kept, [])


def test_an_excluded_folder_counts_against_no_limit(store, tmp_path):
    files = {f".venv/{number}/.env": bytes(10**5) for number in range(20)}
    folder = plant(tmp_path / "repo", {**files, "a.py": b"1"})
    with pytest.raises(UsageError, match="use --exclude"):
        stored(store, folder, max_files=2)
    result = stored(store, folder, max_files=2, exclude=(".venv",))
    assert (own_files(store, result), result.warnings) == (["repo/a.py"], [])


def test_a_pattern_that_matches_nothing_gets_a_warning(store, project):
    assert stored(store, project, exclude=("*.pyc", "*.log", "data/big")).warnings == [
        "--exclude '*.log' matches nothing that would be copied.",
        "--exclude 'data/big' matches nothing that would be copied. "
        "A pattern with a slash starts with the input's name, as in project/data/raw.",
    ]
    assert stored(store, exclude=("*.log",), tracked=True).warnings == []


@pytest.mark.parametrize("pattern", ["!", "a\\", "[z-a]"])
def test_a_malformed_pattern_is_refused(store, project, pattern):
    with pytest.raises(UsageError, match="is not a pattern"):
        stored(store, project, exclude=("*.pyc", pattern))


def test_a_named_input_is_not_excluded_in_silence(store, project):
    result = stored(store, project / "a.py", project / "a.pyc", exclude=("*.pyc",))
    assert own_files(store, result) == ["a.py"]
    assert result.warnings == ["Left out a.pyc: an input is left out too if --exclude matches it."]


def test_only_a_pattern_that_names_git_reaches_into_it(store, tmp_path):
    names = ("logs/a", ".git/logs/HEAD", ".git/lfs/big")
    folder = plant(tmp_path / "repo", dict.fromkeys(names, b""))
    result = stored(store, folder, exclude=("logs/", "repo/.git/lfs"))
    assert list(contents(store, result.snapshot)) == ["repo/.git/logs/HEAD"]


@needs_git
def test_tracked_keeps_the_work_trees_copy_of_what_git_tracks(store, tmp_path, monkeypatch):
    folder = repository(tmp_path / "repo", "a.py", "gone", "lib/b \udcff\n.py")
    plant(folder, {"a.py": b"edited", "staged": b"", "new": b"", ".env": b"", ".venv/x": b""})
    plant(folder, {"A.PY": b"edited"})
    (folder / "gone").unlink()
    git(folder, "add", "staged")
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "another"))
    result = stored(store, folder, tracked=True)
    assert own_files(store, result) == ["repo/a.py", "repo/lib/b %FF\n.py", "repo/staged"]
    found = contents(store, result.snapshot)
    assert found["repo/a.py"] == b"edited"
    assert found["repo/.git/index"] == (folder / ".git/index").read_bytes()
    assert result.warnings == []
    without = stored(store, folder, tracked=True, exclude=(".git", "lib"))
    assert list(contents(store, without.snapshot)) == ["repo/a.py", "repo/staged"]


@needs_git
def test_tracked_with_inputs_of_every_kind(store, tmp_path):
    folder = repository(tmp_path / "repo", "src/a.py")
    plant(tmp_path, {"repo/src/new": b"", "repo/raw/x": b"", "repo/named": b"", "plain/y": b""})
    paths = folder / "src", folder / "raw", folder / "named", tmp_path / "plain"
    result = stored(store, *paths, tracked=True)
    assert own_files(store, result) == ["named", "plain/y", "src/a.py"]
    assert result.warnings == [
        "Git tracks no file in raw, so --tracked keeps none.",
        "plain is in no git repository, so all of it is copied.",
    ]


def test_tracked_says_what_it_lacks(store, project):
    with pytest.raises(UsageError, match="no input is in a git repository"):
        stored(store, project, tracked=True)
    (project / ".git").mkdir()
    with pytest.raises(UsageError, match="needs git, which is not installed"):
        stored(store, project, tracked=True)


@needs_git
def test_tracked_gives_gits_own_reason(store, tmp_path):
    folder = repository(tmp_path / "repo", "a.py")
    (folder / ".git/index").write_bytes(b"damaged")
    with pytest.raises(UsageError, match=r"Cannot list what git tracks in .*index file smaller"):
        stored(store, folder, tracked=True)


@needs_git
def test_tracked_runs_no_program_that_the_repository_names(store, tmp_path):
    folder = repository(tmp_path / "repo", "a.py")
    (program := tmp_path / "monitor").write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    program.chmod(0o755)
    shutil.copy(program, folder / ".git/hooks/post-index-change")
    for key in ("core.fsmonitor", "core.pager", "pager.ls-files"):
        git(folder, "config", key, program)
    assert own_files(store, stored(store, folder, tracked=True)) == ["repo/a.py"]
    assert not (tmp_path / "ran").exists()
    git(folder, "ls-files")
    assert (tmp_path / "ran").exists(), "plain git no longer runs it, so this test shows nothing"


@needs_git
def test_tracked_fetches_nothing_that_a_partial_clone_lacks(store, tmp_path):
    origin, folder = repository(tmp_path / "origin", "a.py", "far/b.py"), tmp_path / "repo"
    git(tmp_path, "clone", "--no-hardlinks", origin, folder)
    git(folder, "sparse-checkout", "set", "--cone", "--sparse-index")
    tree = git(folder, "rev-parse", "HEAD:far")
    (folder / ".git/objects" / tree[:2] / tree[2:]).unlink()
    git(folder, "config", "remote.origin.promisor", "true")
    git(folder, "config", "remote.origin.uploadpack", f"touch {tmp_path}/ran; false")
    with contextlib.suppress(UsageError):  # some versions of git give up without the tree
        stored(store, folder, tracked=True)
    assert not (tmp_path / "ran").exists()


@pytest.mark.needs("git", "basename", "sed", "uname")
def test_a_submodule_works_only_with_its_parent(store, tmp_path):
    folder = repository(tmp_path / "repo", "a.py")
    git(folder, "submodule", "add", repository(tmp_path / "origin", "b.py"), "lib")
    plant(folder, {"lib/untracked": b""})
    result = stored(store, folder, tracked=True)
    kept = ["repo/.gitmodules", "repo/a.py", "repo/lib/.git", "repo/lib/b.py"]
    assert (own_files(store, result), result.warnings) == (kept, [])
    [warning] = stored(store, folder / "lib").warnings
    assert warning.startswith("Git will not work on lib in the sandbox")


@needs_git
@pytest.mark.parametrize("command", [("worktree", "add"), ("clone", "--shared", ".")])
def test_history_that_is_kept_elsewhere_gets_a_warning(store, tmp_path, command):
    git(repository(tmp_path / "repo", "a.py"), *command, tmp_path / "other")
    result = stored(store, tmp_path / "other", tracked=True)
    assert "other/a.py" in own_files(store, result)
    [warning] = result.warnings
    assert warning.startswith("Git will not work on other in the sandbox")
    assert stored(store, tmp_path / "other", exclude=(".git",)).warnings == []


def test_a_link_keeps_its_text_unless_that_leaves_the_folder(store, project):
    texts = {"dot": "./build", "chain": "dot", "up": "../data/", "around": "../../repo/a.py"}
    for name, text in texts.items():
        (project / "lib" / name).symlink_to(text)
    entries = store.entries(stored(store, project).snapshot)
    links = {e.path.removeprefix("repo/lib/"): e.content for e in entries if e.kind == "link"}
    assert links == {**texts, "around": "../a.py"}


def test_own_files_lead_the_listing(store, tmp_path):
    names = (".git/HEAD", ".venv/x", "__pycache__/a.pyc", "env/pyvenv.cfg", "env.py", "src/a.py")
    folder = plant(tmp_path / "repo", dict.fromkeys(names, b""))
    listing = store.files(stored(store, folder).snapshot)
    assert [file.path.removeprefix("repo/") for file in listing] == [
        *("repo", "env.py", "src", "src/a.py"),
        *(".venv", ".venv/x", "__pycache__", "__pycache__/a.pyc", "env", "env/pyvenv.cfg"),
        *(".git", ".git/HEAD"),
    ]


@needs_git
def test_tracked_runs_no_git_on_a_repository_from_a_sandbox(store, tmp_path):
    snapshot = stored(store, repository(tmp_path / "repo", "a.py")).snapshot
    store.export(snapshot, tmp_path / "out")
    with pytest.raises(UsageError, match="came out of a sandbox"):
        stored(store, tmp_path / "out" / "repo", tracked=True)
