"""Applying a task's changes to its inputs gives its final workspace."""

import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.support.changes import Changed, Link, Script, build, commit, files_in, git, lines, typed

NAMES = ["a", "b", "c d", "é", "\udce9", 'q"\\', "t\tn\n", " e ", "-x", "a b/b"]
PIECES = [b"one\n", b"two\n", b"\n", b"crlf\r\n", b"\r", b"caf\xe9\n", b"end", b"-- \n", b"\\ No\n"]
EXAMPLES = int(os.environ.get("EXAMPLES", "120"))

paths = st.lists(st.sampled_from(NAMES), min_size=1, max_size=2).map("/".join)
texts = st.lists(st.sampled_from(PIECES), max_size=14).map(b"".join)
contents = st.one_of(texts, texts, st.binary(max_size=150).map(lambda data: data + b"\0"))
values = st.one_of(contents, contents, contents.map(Script), st.sampled_from(NAMES).map(Link))


def put(files, path, value):
    """In place of whatever stood there, be it a folder, or a file where a folder is needed."""
    for other in list(files):
        if f"{other}/".startswith(f"{path}/") or path.startswith(f"{other}/"):
            del files[other]
    # A link to a name of its own never loops.
    files[path] = Link(f"{value.target}.to") if isinstance(value, Link) else value


@st.composite
def workspaces(draw):
    before = {}
    for path, value in draw(st.lists(st.tuples(paths, values), max_size=6)):
        put(before, path, value)
    after = dict(before)
    for act in draw(st.lists(st.sampled_from(["add", "set", "edit", "move", "drop"]), max_size=6)):
        old = draw(st.sampled_from(sorted(after))) if after else None
        if act == "add" or old is None:
            put(after, draw(paths), draw(values))
        elif act == "set":
            put(after, old, draw(values))
        elif act == "drop":
            del after[old]
        elif act == "move":
            put(after, draw(paths), after.pop(old))
        elif isinstance(data := after[old], bytes):
            cut = draw(st.integers(0, len(data)))
            edited = data[:cut] + draw(texts) + data[cut + draw(st.integers(0, 5)) :]
            after[old] = draw(st.sampled_from([edited, Script(edited), Script(data)]))
    return before, after


@pytest.mark.needs("git")
@settings(max_examples=EXAMPLES)
@given(workspaces())
@example(({"a": lines()}, {"a/b": lines(3)}))
@example(({"a/b/c": lines(), "a/d": b"1"}, {"a": Script(lines(3))}))
@example(({"a": Link("b"), "b/c": b""}, {"a/c": b"1", "b": Link("a")}))
@example(({"a": b"\0"}, {"a": bytes(range(256)) + os.urandom(60_000)}))
def test_git_and_apply_both_give_the_final_workspace(workspace):
    before, after = workspace
    changed = Changed(before, after)
    with tempfile.TemporaryDirectory() as scratch:
        by_git, by_us = (build(Path(scratch, name), before) for name in ("git", "us"))
        git(by_git, "apply", "--allow-empty", given=changed.patch())
        assert typed(files_in(by_git)) == typed(after)

        changed.apply(by_us)
        assert typed(files_in(by_us)) == typed(after)
        assert not [path for path in by_us.rglob("*") if path.is_dir() and not any(path.iterdir())]
        assert set(changed.apply(by_us).values()) <= {"already there"}


@pytest.mark.needs("git")
@settings(max_examples=EXAMPLES // 6)
@given(workspaces())
def test_a_branch_holds_the_final_workspace(workspace):
    before, after = ({**files, "kept": b""} for files in workspace)
    with tempfile.TemporaryDirectory() as scratch:
        repository = commit(Path(scratch, "repository"), before)
        Changed(before, after).apply(repository, "result")
        git(repository, "checkout", "result")
        assert typed(files_in(repository)) == typed(after)
