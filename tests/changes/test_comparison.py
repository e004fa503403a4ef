import itertools
import random

import pytest

from sandtower.core.changes import compare_attempts, describe_changes, mark_attempts
from sandtower.workspace.changes import pairs
from sandtower.workspace.changes.git_index import tracked_paths
from tests.support.changes import Changed, Link, Script, build, commit, files_in, git, lines


def test_each_kind_of_change_is_told_and_no_unchanged_file_is_read():
    before = {"same": b"1", "edit": lines(), "gone": b"x\n", "old": b"moved", "run": b"r"}
    before |= {"was": lines(count=20).upper(), "image": b"\0" * 2048, "link": Link("same")}
    after = {
        "same": b"1",
        "edit": lines(1, 2),
        "new": b"",
        "sub/old": b"moved",
        "run": Script(b"r"),
    }
    after |= {"is": lines(3, count=20).upper(), "image": b"\0" * 3072, "link": Link("edit")}
    changed = Changed(before, after)
    assert [(file.label, file.kind, file.extent) for file in changed.files] == [
        ("edit", "changed", "+2 -2"),
        ("gone", "deleted", "+0 -1"),
        ("image", "changed", "binary, 2K -> 3K"),
        ("was -> is", "renamed", "+1 -1"),
        ("link", "changed", "+1 -1, link"),
        ("new", "added", ""),
        ("run", "changed", "now executable"),
        ("old -> sub/old", "renamed", ""),
    ]
    assert describe_changes(changed.files) == "4 changed, 1 added, 1 deleted, 2 renamed, +4 -5"
    assert changed.loaded == {"edit", "gone", "image", "is", "new", "was"}


def test_a_patch_for_people_cannot_steer_a_terminal():
    after = {"a\x1b\n": b"\x1b[2J\xff\n", "dos": b"2\r\n", "ends": b"1\r\n", "png": b"\0"}
    text = Changed({"dos": b"1\r\n", "ends": b"1\n"}, after).readable()
    assert "+++ b/a<U+001B>\\n\n@@ -0,0 +1 @@\n+<U+001B>[2J\\xff\n" in text
    assert "-1\n+2\n" in text
    assert "-1\n+1<U+000D>\n" in text
    assert text.endswith("new file mode 100644\nBinary file: 1B\n")


def test_a_huge_file_is_not_read_to_be_shown(monkeypatch):
    monkeypatch.setattr(pairs, "LARGEST_TEXT", 10)
    changed = Changed({"log": lines()}, {"log": lines(1)})
    assert changed.readable().endswith("Too large to compare: 86B -> 85B\n")
    assert changed.loaded == set()


def test_git_caches_and_environments_are_left_out():
    clutter = ["a/.git/HEAD", "a/__pycache__/b.pyc", ".sandtower/out", "a/git~1/x", "a/.GIT/x"]
    after = dict.fromkeys([*clutter, "a/env/pyvenv.cfg", "a/env/mine", "a/kept"], b"1")
    changed = Changed({"a/env/mine": b""}, after)
    assert changed.paths == ["a/env/mine", "a/kept"]
    ignored, disguised = changed.comparison.warnings()
    assert "in a virtual environment: a/env/pyvenv.cfg." in ignored
    assert disguised.endswith("can stand for .git: a/.GIT/x, a/git~1/x.")


def test_a_task_cannot_hide_a_change_by_editing_the_rules():
    before = {"a/.gitignore": b"*.log\n", "a/.git/info/exclude": b""}
    after = {"a/.gitignore": b"*\n", "a/.git/info/exclude": b"*\n", "a/b/.gitignore": b"*\n"}
    after |= {"a/b/planted": b"", "a/run.log": b""}
    changed = Changed(before, after)
    assert changed.paths == ["a/.gitignore", "a/b/.gitignore", "a/b/planted"]
    assert changed.comparison.warnings()[0].startswith("Left out 1 changed file ignored by git")
    assert "a/run.log" in Changed(before, after, keep_ignored=True).paths


@pytest.mark.needs("git")
def test_a_tracked_file_shows_though_it_is_ignored_or_in_a_cache(tmp_path):
    commit(tmp_path, {"tracked.log": b"1", ".cache/tracked": b"1"})
    build(tmp_path, {".gitignore": b"*.log\n", "untracked.log": b"1"})
    before = files_in(tmp_path, with_git=True)
    edits = dict.fromkeys(["tracked.log", ".cache/tracked", "untracked.log"], b"2")
    assert Changed(before, before | edits).paths == [".cache/tracked", "tracked.log"]

    del before[".git/index"]
    assert Changed(before, before | edits).paths == ["tracked.log", "untracked.log"]


@pytest.mark.needs("git")
@pytest.mark.parametrize("ids", ["sha1", "sha256"])
def test_an_index_of_any_version_is_read(tmp_path, ids):
    names = ["a", "ab/é", "ab/" + "c" * 200, "z"]
    git(build(tmp_path, dict.fromkeys(names, b"")), "init", f"--object-format={ids}")
    git(tmp_path, "add", *names[:-1])
    git(tmp_path, "add", "--intent-to-add", names[-1])
    index = tmp_path / ".git/index"
    for version in "34":
        git(tmp_path, "update-index", "--index-version", version)
        assert tracked_paths(index.read_bytes()) == set(names)
    assert tracked_paths(index.read_bytes()[:-40]) is None
    git(tmp_path, "update-index", "--split-index")
    assert tracked_paths(index.read_bytes()) is None


RULES = ["a", "b", "a/", "/a", "a/b", "*.log", "!x.log", "!a", "!b/", "*", "!*/", "a/*", "a/**"]
RULES += ["**/b", "!a/b", "[ab]", "\\", "a/**/x.log", "!*.c", "x.c ", "*/", "a/**/", "[", "/*"]


@pytest.mark.needs("git")
def test_ignore_rules_mean_what_they_do_to_git(tmp_path):
    folders = [names for depth in range(3) for names in itertools.product("ab", repeat=depth)]
    made = {"/".join((*names, name)): b"" for names in folders for name in ("x.log", "x.c")}
    git(build(tmp_path, made), "init")
    chance = random.Random(1)
    for _ in range(150):
        places = (".gitignore", "a/.gitignore", ".git/info/exclude")
        rules = {place: "\n".join(chance.sample(RULES, 2)).encode() for place in places}
        seen = git(build(tmp_path, rules), "ls-files", "--others", "--exclude-standard")
        assert set(Changed(rules, rules | made).paths) == made.keys() & seen.decode().split(), rules


@pytest.mark.parametrize(
    ("inputs", "made", "root"),
    [
        (["a/x"], "a/y", "a"),
        (["a/x", "notes"], "a/y", "a"),
        (["a/x"], "y", ""),
        (["a/.git/HEAD"], "y", "a"),
        (["a/.git/HEAD", "b/x"], "a/y", ""),
        (["x"], "a/y", ""),
    ],
)
def test_paths_start_from_the_only_input_folder(inputs, made, root):
    before = dict.fromkeys(inputs, b"")
    assert Changed(before, {**before, made: b""}).comparison.root() == root


def test_attempts_with_the_same_result_share_a_mark():
    results = [{"a": b"1"}, {"a": b"2", "b": b""}, {"a": b"1"}, {"a": b"2"}, {"a": b"0"}]
    attempts = [Changed({"a": b"0"}, result).files for result in results]
    assert mark_attempts(attempts) == ["A", "B", "A", "C", "D"]
    rows = {path: [c and c.mark for c in row] for path, row in compare_attempts(attempts).items()}
    assert rows == {"a": ["A", "B", "A", "B", None], "b": [None, "A", None, None, None]}
