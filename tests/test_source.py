"""Rules for the source that import-linter cannot hold."""

import ast
import collections
import re
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[1] / "console" / "sandtower"


def files(folder=""):
    found = sorted((SOURCE / folder).rglob("*.py"))
    assert found
    return found


@pytest.fixture(scope="module")
def public_classes():
    return [
        node
        for file in files()
        for node in ast.parse(file.read_text("utf-8")).body
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
    ]


def test_no_public_class_name_stands_twice(public_classes):
    names = collections.Counter(node.name for node in public_classes)
    assert [name for name, count in names.items() if count > 1] == []


def test_every_public_class_has_a_docstring(public_classes):
    assert [node.name for node in public_classes if not ast.get_docstring(node)] == []


@pytest.mark.parametrize(
    "folder", ["core", "protocol", "client", "supervisor", "reaper", "ui", "sandbox/runtime"]
)
def test_docker_is_not_named_above_its_back_end(folder):
    named = [f for f in files(folder) if re.search("(?i)docker", f.read_text("utf-8"))]
    assert named == []
