import importlib
import pkgutil
import subprocess
import sys
from pathlib import Path

import sandtower.ui
from sandtower.ui.actions import ACTIONS, SCOPES, Actor
from sandtower.ui.keymap import Keymap, manual

MANUAL = Path(__file__).parents[2] / "docs" / "keys.md"


class Deciding(Actor):
    SCOPES = ("Approvals", "Everywhere")


def actors(base=Actor):
    for actor in base.__subclasses__():
        yield actor
        yield from actors(actor)


def test_every_action_has_one_name_and_a_handler():
    for module in pkgutil.walk_packages(sandtower.ui.__path__, "sandtower.ui."):
        importlib.import_module(module.name)
    assert len(ACTIONS) == sum(map(len, SCOPES.values()))
    leaves = [a for a in actors() if a is not Deciding and not a.__subclasses__()]
    optional = {"open", "top", "bottom"}  # offered only by those that have them
    for actor in leaves:
        names = {action.name for scope in actor.SCOPES for action in SCOPES[scope]}
        assert {name for name in names if not hasattr(actor, f"do_{name}")} <= optional, actor
    assert {scope for actor in actors() for scope in actor.SCOPES} == set(SCOPES)


def test_the_manual_lists_the_keys():
    assert manual() in MANUAL.read_text(), "run: python -m sandtower.ui.keymap"


def test_remapping():
    assert Keymap().problems == []
    keymap = Keymap({"approve": "Y,f2", "fleet": "e"})
    found = {key: keymap.find(key, [Deciding()]) for key in ("Y", "f2", "y", "e")}
    names = {key: pair and pair[1].name for key, pair in found.items()}
    assert names == {"Y": "approve", "f2": "approve", "y": None, "e": "fleet"}


def test_bad_remappings_are_named():
    problems = Keymap({"aprove": "Y", "kill": "control-k", "deny": "y"}).problems
    assert "Did you mean approve?" in problems[0]
    assert "kill in config.toml is not a key" in problems[1]
    assert "gives y to both approve and deny" in problems[2]


def test_the_first_paint_waits_for_nothing_heavy():
    code = "import sys, sandtower.ui.launch; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pydantic", "docker", "autogen_core", "sandtower.ui.pages.main"} & set(loaded)
