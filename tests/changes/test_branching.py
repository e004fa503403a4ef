"""An apply to a new branch, which may change nothing else and start no program."""

import pytest

from sandtower.core.errors import SandtowerError, UsageError
from sandtower.workspace.store import Store
from tests.support.changes import Changed, Link, Script, build, commit, files_in, git, lines

pytestmark = pytest.mark.needs("git")

FIX = ({"a": lines()}, {"a": lines(1)})


@pytest.fixture(autouse=True)
def no_settings_of_the_machine(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)


@pytest.fixture
def repository(tmp_path):
    return commit(tmp_path / "repository", {"a": lines(), "sub/a": lines()})


def on_branch(repository, path):
    return git(repository, "cat-file", "blob", f"fix:{path}")


def test_only_the_tasks_changes_are_committed_on_top_of_head(repository):
    before = {"a": lines(5), "untracked": b"1"}
    after = {"a": lines(1, 5), "untracked": b"1", "run": Script(b"")}
    commit(repository, {"a": lines(9)})
    build(repository, {**before, "staged": b""})
    git(repository, "add", "staged")
    mine = files_in(repository, with_git=True)

    assert Changed(before, after).apply(repository, "fix") == {"a": "merge", "run": "write"}

    assert mine.items() <= files_in(repository, with_git=True).items()
    assert on_branch(repository, "a") == lines(1, 9)
    assert git(repository, "rev-parse", "fix^") == git(repository, "rev-parse", "HEAD")
    assert git(repository, "diff", "--summary", "HEAD", "fix") == b" create mode 100755 run\n"
    git(repository, "fsck", "--strict")


def test_a_change_that_rests_on_uncommitted_work_is_a_conflict(repository):
    changed = Changed({"a": lines(5), "new": b"1"}, {"a": lines(5, 6), "new": b"2"})
    conflicts = changed.conflicts(repository, "fix")
    assert conflicts["a"].startswith("HEAD differs from the task's input at line 6")
    assert conflicts["new"] == "HEAD has no such file, so commit yours first"


def test_an_input_may_be_a_subfolder_or_a_worktree(repository, tmp_path):
    git(repository, "worktree", "add", tmp_path / "other")
    Changed(*FIX).apply(tmp_path / "other/sub", "fix")
    assert (on_branch(repository, "a"), on_branch(repository, "sub/a")) == (lines(), lines(1))


@pytest.mark.parametrize("committed", [b"\n", b"\r\n"])
@pytest.mark.parametrize("how", ["true", "input", "false", "text eol=crlf", "text=auto", "-text"])
def test_line_endings_are_committed_as_git_add_would(tmp_path, how, committed):
    repository = commit(tmp_path / "repository", {"a": lines().replace(b"\n", committed)})
    if "text" in how:
        build(repository, {".git/info/attributes": f"* {how}".encode()})
    else:
        git(repository, "config", "core.autocrlf", how)
    (repository / "a").unlink()
    git(repository, "checkout", "a")
    before = files_in(repository)
    after = {"a": before["a"].replace(b"line 5", b"five"), "b": b"new\r\n", "c": b"\0\r\n"}

    Changed(before, after).apply(repository, "fix")

    commit(repository, after)
    assert git(repository, "rev-parse", "fix^{tree}") == git(repository, "rev-parse", "HEAD^{tree}")


def test_no_hook_monitor_filter_or_signer_runs(repository, tmp_path):
    ran = tmp_path / "ran"
    program = Script(f"#!/bin/sh\ntouch {ran}\ncat\n".encode())
    hooks = ["reference-transaction", "post-index-change", "pre-commit", "post-commit"]
    build(repository / ".git", {f"hooks/{name}": program for name in [*hooks, "program"]})
    build(repository, {".gitattributes": b"*.bin filter=x\n"})
    for setting in ("core.fsmonitor", "gpg.program", "filter.x.clean", "hook.mine.command"):
        git(repository, "config", setting, repository / ".git/hooks/program")
    git(repository, "config", "hook.mine.event", "reference-transaction")
    git(repository, "config", "commit.gpgSign", "true")

    assert "(filter=x)" in Changed({}, {"a.bin": b""}).conflicts(repository, "fix")["a.bin"]
    Changed(*FIX).apply(repository, "fix")

    assert not ran.exists()
    git(repository, "branch", "other")
    assert ran.exists()


def test_no_variable_redirects_git(repository, tmp_path, monkeypatch):
    other = commit(tmp_path / "other", {"b": b""})
    untouched = files_in(other, with_git=True)
    for name, path in {"DIR": "", "INDEX_FILE": "index", "OBJECT_DIRECTORY": "objects"}.items():
        monkeypatch.setenv(f"GIT_{name}", str(other / ".git" / path))
    Changed(*FIX).apply(repository, "fix")
    assert on_branch(repository, "a") == lines(1)
    assert files_in(other, with_git=True) == untouched


@pytest.mark.parametrize("name", ["main", "main/x", "", "a..b", "-f", "HEAD", "a b"])
def test_a_name_that_is_taken_or_bad_is_refused(repository, name):
    with pytest.raises(UsageError, match="Choose another"):
        Changed(*FIX).plan(repository, name)


@pytest.mark.parametrize(
    "meanwhile", [("branch", "fix"), ("commit", "--allow-empty", "-m", "More")]
)
def test_a_branch_or_a_commit_made_after_the_preview_stops_it(repository, meanwhile):
    changed = Changed(*FIX)
    changed.plan(repository, "fix")
    git(repository, *meanwhile)
    branches = git(repository, "for-each-ref")
    with pytest.raises(SandtowerError, match=r"already exists|HEAD has moved"):
        changed.application.carry_out("Apply")
    assert git(repository, "for-each-ref") == branches


def test_a_path_that_git_forbids_is_not_dropped_silently(repository):
    with pytest.raises(SandtowerError, match=r"Git refuses to commit \.gitmodules"):
        Changed({}, {".gitmodules": Link("a")}).apply(repository, "fix")


def test_a_folder_with_no_repository_or_no_commit_is_refused(tmp_path):
    with pytest.raises(UsageError, match="is in no git repository"):
        Changed(*FIX).plan(tmp_path, "fix")
    git(tmp_path, "init")
    with pytest.raises(UsageError, match="has no commit to branch from"):
        Changed(*FIX).plan(tmp_path, "fix")


@pytest.mark.parametrize("folder", ["repository", "repository/sub", "pointer"])
def test_git_is_not_run_on_a_repository_that_came_out_of_a_sandbox(
    repository, home, tmp_path, monkeypatch, folder
):
    pointer = build(tmp_path / "pointer", {".git": b"gitdir: ../repository/.git\n"})
    store = Store(home.store)
    inputs = store.store_inputs([str(repository), str(pointer)], 10**8, 1000)
    store.export(inputs.snapshot, tmp_path / "out")
    monkeypatch.setenv("PATH", "")
    with pytest.raises(UsageError, match="came out of a sandbox"):
        Changed(*FIX).plan(tmp_path / "out" / folder, "fix")
