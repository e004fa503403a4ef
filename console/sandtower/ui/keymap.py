"""Which key does what, after the operator's remapping."""

import difflib
from collections.abc import Callable, Iterable, Iterator, Mapping

from textual.binding import Binding, BindingType
from textual.dom import DOMNode
from textual.keys import KEY_ALIASES, Keys

from sandtower.ui.actions import ACTIONS, SCOPES, Action, Trait
from sandtower.ui.draw.line import Line, Span, join

_SHORT = {
    "escape": "esc",
    "pagedown": "pgdn",
    "pageup": "pgup",
    "backspace": "bksp",
    "delete": "del",
}
_NAMED = {key.value for key in Keys} | set(KEY_ALIASES) | {"space", "backspace"}
_MODIFIERS = {"ctrl", "alt", "shift", "super", "meta"}


def bindings(*scopes: str) -> list[BindingType]:
    """The `BINDINGS` of a widget or a screen that takes the actions of these scopes.

    They have priority, so that they win over a text field's own keys, such as Enter.
    """
    return [
        Binding(action.keys.replace(" ", ","), action.name, id=action.name, priority=True)
        for scope in scopes
        for action in SCOPES[scope]
    ]


def bound_actions(node: DOMNode) -> list[Action]:
    ids = (binding.id for binding in node.BINDINGS if isinstance(binding, Binding))
    return [ACTIONS[name] for name in ids if name in ACTIONS]


def offered(nodes: Iterable[DOMNode]) -> Iterator[tuple[DOMNode, Action]]:
    """The actions that make sense at present, each with the node that would carry it out."""
    for node in nodes:
        for action in bound_actions(node):
            if node.check_action(action.name, ()):
                yield node, action


class Keymap:
    """The keys of every action, and which actions this console refuses."""

    def __init__(
        self,
        remapped: Mapping[str, str] | None = None,
        read_only: bool = False,
        backend_can: Callable[[str], bool] = lambda ability: True,
    ) -> None:
        self.problems: list[str] = []
        self._read_only = read_only
        self._backend_can = backend_can
        self._keys = {name: action.keys.split() for name, action in ACTIONS.items()}
        self._remapped: list[str] = []
        for name, keys in (remapped or {}).items():
            self._remap(name, [keys] if keys == "," else keys.replace(",", " ").split())
        self._give_way()
        self._find_clashes()

    def for_textual(self) -> dict[str, str]:
        """The remapping as `App.set_keymap` takes it."""
        return {
            name: ",".join(key.replace(",", "comma") for key in self._keys[name])
            for name in self._remapped
        }

    def remapped_to(self, key: str) -> list[str]:
        """The names of the actions that the operator has put on this key."""
        return [name for name in self._remapped if key in self._keys[name]]

    def has_given_up(self, name: str, key: str) -> bool:
        """Whether this default key of the action now belongs to another."""
        return key in ACTIONS[name].keys.split() and key not in self._keys[name]

    def refusal(self, action: Action) -> str | None:
        if self._read_only and Trait.CHANGES in action.traits:
            return "This console is read-only."
        if action.needs and not self._backend_can(action.needs):
            return f"This back end cannot {action.needs} a sandbox."
        return None

    def allows(self, action: Action) -> bool:
        return self.refusal(action) is None

    def key(self, name: str) -> str:
        """An action that has given up all its keys is reached through the command palette."""
        return _short((self._keys[name] or self._keys["commands"])[0])

    def keys(self, name: str) -> str:
        return " ".join(map(_short, self._keys[name]))

    def hint(self, name: str, label: str | None = None, ink: str = "accent") -> Line:
        """A key and what it does, or nothing for an action that is refused."""
        if not self.allows(ACTIONS[name]):
            return []
        label = ACTIONS[name].label if label is None else label
        return [Span(self.key(name), f"{ink} bold", name), Span(f" {label}", "dim", name)]

    def hints(self, names: Iterable[str]) -> Line:
        return join(self.hint(name) for name in names)

    def _remap(self, name: str, keys: list[str]) -> None:
        if name not in ACTIONS:
            near = difflib.get_close_matches(name, ACTIONS, 1)
            advice = f"Did you mean {near[0]}?" if near else "docs/keys.md lists them."
            self.problems.append(f"[keys] in config.toml has no action {name!r}. {advice}")
        elif not keys or not all(map(_is_key, keys)):
            self.problems.append(
                f"[keys] {name} in config.toml is not a key. Write it like y, Y, ctrl+y or f2."
            )
        else:
            self._keys[name] = keys
            self._remapped.append(name)

    def _give_way(self) -> None:
        taken = {key for name in self._remapped for key in self._keys[name]}
        for name, action in ACTIONS.items():
            if Trait.YIELDS in action.traits and name not in self._remapped:
                self._keys[name] = [key for key in self._keys[name] if key not in taken]

    def _find_clashes(self) -> None:
        for actions in SCOPES.values():
            owners: dict[str, str] = {}
            for action in actions:
                for key in self._keys[action.name]:
                    if (other := owners.setdefault(key, action.name)) != action.name:
                        self.problems.append(
                            f"[keys] in config.toml gives {key} to both {other} and "
                            f"{action.name}. Give one of them another key."
                        )


def _short(key: str) -> str:
    return _SHORT.get(key, key).replace("ctrl+", "^")


def _is_key(key: str) -> bool:
    *modifiers, base = [key] if len(key) == 1 else key.split("+")
    return _MODIFIERS.issuperset(modifiers) and (len(base) == 1 or base in _NAMED)
