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


def test_no_public_class_name_stands_twice():
    names = collections.Counter(
        node.name
        for file in files()
        for node in ast.parse(file.read_text("utf-8")).body
        if isinstance(node, ast.ClassDef) and not node.name.startswith("_")
    )
    assert [name for name, count in names.items() if count > 1] == []


@pytest.mark.parametrize(
    "folder", ["core", "protocol", "client", "supervisor", "reaper", "ui", "sandbox/runtime"]
)
def test_docker_is_not_named_above_its_back_end(folder):
    named = [f for f in files(folder) if re.search("(?i)docker", f.read_text("utf-8"))]
    assert named == []
