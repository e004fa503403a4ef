import hashlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandtower.workspace.effects import MOST_EFFECTS, effects_between
from sandtower.workspace.manifest import Entry


class Snapshots:
    """A store whose snapshots are dicts: a text is a file, and a pair is a file and its mode."""

    def __init__(self):
        self.blobs = {}

    def entries(self, files):
        found = {}
        for path, value in files.items():
            text, mode = (value, 0o644) if isinstance(value, str) else value
            name = hashlib.sha256(text.encode()).hexdigest()
            self.blobs[name] = text.encode()
            found[path] = Entry(path, "file", mode, 0, len(text), name)
            while path := path.rpartition("/")[0]:
                found[path] = Entry(path, "folder", 0o755, 0)
        return sorted(found.values(), key=lambda entry: entry.path.split("/"))

    def remains(self, files):
        return self.entries(files), []

    def chunks(self, name):
        return (bytes([byte]) for byte in self.blobs[name])


def told(before, after, inputs=None):
    given = before if inputs is None else inputs
    return [effect.text for effect in effects_between(Snapshots(), before, after, given)]


@pytest.mark.parametrize(
    ("before", "after", "sentence"),
    [
        ({"a": "xy"}, {}, "deletes a, which is an input"),
        ({"a": "xy"}, {"a": ""}, "truncates a, which is an input (2B to 0B)"),
        ({"a": "xy"}, {"a": "x"}, "truncates a, which is an input (2B to 1B)"),
        ({"a": "xy"}, {"a": "z"}, "overwrites a, which is an input (2B to 1B)"),
        ({"a": "xy"}, {"a": "xyz"}, "appends to a, which is an input (2B to 3B)"),
        ({"a": "xy"}, {"b": "xy"}, "renames a, which is an input, to b"),
        (
            {"a": "x"},
            {"a": ("x", 0o755)},
            "changes the mode of a, which is an input, from 644 to 755",
        ),
        (
            {"d/a": "x", "d/e/b": ""},
            {},
            "deletes the folder d with 2 files, all of which are inputs",
        ),
        ({"d/a": "x"}, {"e/a": "x"}, "renames the folder d with 1 file, which is an input, to e"),
        ({}, {"d/a": "x", "d/b": "x"}, "creates the folder d with 2 files"),
        ({}, {"r/.git/hooks/x": "x"}, "creates r/.git/hooks/x (1B) [git's own records]"),
        ({}, {".sandtower/x.pth": "x"}, "creates .sandtower/x.pth (1B) [installed packages]"),
        ({}, {'a, and "b"\n\x1b': ""}, 'creates "a, and \\"b\\" <U+001B>" (0B)'),
    ],
)
def test_each_kind_of_effect_has_its_sentence(before, after, sentence):
    assert told(before, after) == [sentence]


def test_the_most_dangerous_come_first_and_nothing_is_hidden():
    inputs = {"z.csv": "rows", ".git/HEAD": "main", ".gitignore": "ignored"}
    before = {**inputs, "ignored": "mine", "node_modules/m": "m"}
    after = {".git/HEAD": "other", ".gitignore": "ignored", "a": "new", "__pycache__/c": "c"}
    effects = effects_between(Snapshots(), before, after, inputs)
    assert [effect.path for effect in effects] == [
        *("z.csv", "ignored", ".git/HEAD", "node_modules", "a", "__pycache__/c")
    ]


def test_past_the_bound_the_rest_is_counted():
    before = {f"in{n}": f"{n}" for n in range(100)}
    sentences = told(before, {"out": "new"})
    assert len(sentences) == MOST_EFFECTS + 1
    assert sentences[-1] == "and deletes 60 more (60 inputs), creates 1 more"


PATHS = st.lists(st.sampled_from(["a", "a b", ".git"]), min_size=1, max_size=3).map("/".join)
FILES = st.dictionaries(PATHS, st.sampled_from(["", "x", "xy", "z"]), max_size=6).map(
    lambda files: {p: v for p, v in files.items() if not any(o.startswith(f"{p}/") for o in files)}
)


@settings(max_examples=150)
@given(FILES, FILES)
def test_every_changed_file_is_told_and_no_other(before, after):
    effects = effects_between(Snapshots(), before, after, before)
    named = [f"{path}/" for effect in effects for path in (effect.path, effect.to) if path]
    for path in {*before, *after}:
        is_told = f"{path}/".startswith(tuple(named))
        assert is_told == (before.get(path) != after.get(path))
    lost = sum(before[path] != after.get(path) for path in before)
    assert sum(effect.inputs for effect in effects) == lost
