import random
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandtower.core.diffs import edits_between
from sandtower.workspace.changes.merging import Overlap, merge
from tests.support.changes import build, lines

BASE = lines()
CASES = {
    "far apart": (BASE, lines(1), lines(9), True),
    "one line between": (BASE, lines(4), lines(6), True),
    "touching": (BASE, lines(4), lines(5), False),
    "the same line": (BASE, lines(4), BASE.replace(b"line 4", b"other"), False),
    "the same edit, and more": (BASE, lines(1, 5), lines(5, 9), True),
    "both append": (BASE, BASE + b"mine\n", BASE + b"theirs\n", False),
    "both ends": (BASE, b"mine\n" + BASE, BASE + b"theirs", True),
    "deleted and edited": (BASE, BASE.replace(b"line 4\nline 5\n", b""), lines(5), False),
    "deleted elsewhere": (BASE, BASE.replace(b"line 4\nline 5\n", b""), lines(9), True),
    "the final newline": (BASE, BASE[:-1], lines(2), True),
    "CRLF": (*(text.replace(b"\n", b"\r\n") for text in (BASE, lines(1), lines(9))), True),
    "among equal lines": (b"a\nb\nc\n\n\nd\n", b"A\nb\nc\n\n\n\nd\n", b"a\nb\nc\n\n\n\nd\n", True),
}


def merged(*texts):
    try:
        return merge(*texts)
    except Overlap:
        return None


def merged_by_git(folder, base, ours, theirs):
    build(folder, {"base": base, "ours": ours, "theirs": theirs})
    command = ["git", "merge-file", "-p", "ours", "base", "theirs"]
    done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    return None if done.returncode else done.stdout


@pytest.mark.needs("git")
@pytest.mark.parametrize("case", CASES)
def test_a_merge_is_gits(tmp_path, case):
    base, ours, theirs, is_clean = CASES[case]
    expected = merged_by_git(tmp_path, base, ours, theirs)
    assert (expected is not None) == is_clean
    assert merged(base, ours, theirs) == merged(base, theirs, ours) == expected


@pytest.mark.needs("git")
def test_random_edits_merge_as_in_git(tmp_path):
    chance = random.Random(1)

    def edited():
        text = lines(count=30).splitlines(keepends=True)
        for _ in range(chance.randint(1, 3)):
            start = chance.randrange(len(text))
            new = [b"added %d\n" % chance.randrange(4) for _ in range(chance.randrange(3))]
            text[start : start + chance.randrange(3)] = new
        return b"".join(text)

    cases = [(lines(count=30), edited(), edited()) for _ in range(150)]
    results = [merged(*case) for case in cases]
    assert results == [merged_by_git(tmp_path, *case) for case in cases]
    assert 30 < results.count(None) < 120


def after_edits(old, new):
    text, position = [], 0
    for edit in edits_between(old, new):
        assert edit.start > position or not text
        text += [*old[position : edit.start], *new[edit.new_start : edit.new_end]]
        position = edit.end
    return text + old[position:]


@given(st.text("abc", max_size=30), st.text("abcd", max_size=30))
def test_the_edits_turn_one_text_into_the_other(old, new):
    assert after_edits(list(old), list(new)) == list(new)


class Counted(str):
    comparisons = 0
    __hash__ = str.__hash__

    def __eq__(self, other):
        Counted.comparisons += 1
        return str.__eq__(self, other)


@pytest.mark.parametrize("kinds", [2, 100, 10**9])
def test_the_work_grows_with_the_text_however_its_lines_repeat(kinds):
    chance = random.Random(1)
    old = [Counted(chance.randrange(kinds)) for _ in range(5000)]
    new = chance.sample(old, len(old))
    Counted.comparisons = 0
    result = after_edits(old, new)
    assert Counted.comparisons < 40 * (len(old) + len(new))
    assert result == new


def test_scattered_edits_among_repeated_lines_stay_small():
    old = [str(n % 7) for n in range(20_000)]
    new = [line for n, line in enumerate(old) if n % 500 != 250]
    edits = edits_between(old, new)
    assert sum(e.end - e.start + e.new_end - e.new_start for e in edits) == 40
