import importlib
import pkgutil
import subprocess
import sys
from pathlib import Path

from textual.dom import DOMNode

import sandtower.ui
from sandtower.ui.actions import ACTIONS, SCOPES
from sandtower.ui.keymap import Keymap, bound_actions
from tests.support.recording import Recording
from tools.keys import key_tables

MANUAL = Path(__file__).parents[2] / "docs" / "keys.md"


def nodes(base=DOMNode):
    for node in base.__subclasses__():
        if node.__module__.startswith("sandtower."):
            yield node
        yield from nodes(node)


def test_every_action_has_one_name_and_a_handler():
    for module in pkgutil.walk_packages(sandtower.ui.__path__, "sandtower.ui."):
        importlib.import_module(module.name)
    assert len(ACTIONS) == sum(map(len, SCOPES.values()))
    optional = {"open", "top", "bottom"}  # offered only by those that have them
    for node in (node for node in nodes() if not node.__subclasses__()):
        names = {action.name for action in bound_actions(node)}
        assert {name for name in names if not hasattr(node, f"action_{name}")} <= optional, node
    assert {action.name for node in nodes() for action in bound_actions(node)} == set(ACTIONS)


def test_the_manual_lists_the_keys():
    assert key_tables() in MANUAL.read_text(), "run: python -m tools.keys"


async def test_remapping(play, home):
    assert Keymap().problems == []
    home.config.write_text('[keys]\napprove = ["Y", "f2"]\nfleet = "e"\nhelp = ","\n')
    day = Recording()
    for name in ("first", "second"):
        day.start(name, 9, "Count.")
        day.ask(name, 5, f"print({name!r})")
    async with play(day) as operator:
        await operator.press("3")
        await operator.armed()
        await operator.press("y", "4")
        assert not day.decisions
        assert operator.app.screen is operator.main
        for count, key in enumerate(("Y", "f2"), 1):
            await operator.armed()
            await operator.press(key)
            await operator.until(lambda count=count: len(day.decisions) == count, "the decision")
        await operator.armed()
        await operator.press("e")  # It wins over the pane's own key for editing.
        await operator.sees("e Fleet")
        await operator.press(",")
        await operator.sees("Sort by the next column")


def test_bad_remappings_are_named():
    problems = Keymap({"aprove": "Y", "kill": "control-k", "deny": "y"}).problems
    assert "Did you mean approve?" in problems[0]
    assert "kill in config.toml is not a key" in problems[1]
    assert "gives y to both approve and deny" in problems[2]


def test_the_first_paint_waits_for_nothing_heavy():
    code = "import sys, sandtower.ui.launch, sandtower.ui.app; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"pydantic", "docker", "autogen_core", "sandtower.ui.pages.main"} & set(loaded)
