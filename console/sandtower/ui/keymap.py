"""Which key does what, after the operator's remapping."""

import difflib
from collections.abc import Iterable, Iterator, Mapping

from textual.keys import KEY_ALIASES, Keys

from sandtower.ui.actions import ACTIONS, SCOPES, Action, Actor, Is
from sandtower.ui.draw.line import Line, Span, join

_SHORT = {"escape": "esc", "pagedown": "pgdn", "pageup": "pgup", "backspace": "bksp"}
_NAMED = {key.value for key in Keys} | set(KEY_ALIASES) | {"space", "backspace"}
_MODIFIERS = {"ctrl", "alt", "shift", "super", "meta"}


class Keymap:
    def __init__(self, remapped: Mapping[str, str] | None = None, read_only: bool = False) -> None:
        self.problems: list[str] = []
        self._read_only = read_only
        self._keys = {name: action.keys.split() for name, action in ACTIONS.items()}
        self._remapped: set[str] = set()
        for name, keys in (remapped or {}).items():
            self._remap(name, [keys] if keys == "," else keys.replace(",", " ").split())
        self._find_clashes()

    def allows(self, action: Action) -> bool:
        return not (self._read_only and Is.CHANGE in action.traits)

    def find(self, key: str, actors: Iterable[Actor]) -> tuple[Actor, Action] | None:
        """The nearest actor's action for the key. A key that the operator chose comes first."""
        found = [pair for pair in offered(actors) if key in self._keys[pair[1].name]]
        return min(found, key=lambda pair: pair[1].name not in self._remapped, default=None)

    def key(self, name: str) -> str:
        return _short(self._keys[name][0])

    def keys(self, name: str) -> str:
        return " ".join(map(_short, self._keys[name]))

    def hint(self, name: str, label: str | None = None, ink: str = "accent") -> Line:
        """A key and what it does, or nothing for what a read-only console cannot do."""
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
            self._remapped.add(name)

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


def offered(actors: Iterable[Actor]) -> Iterator[tuple[Actor, Action]]:
    for actor in actors:
        for scope in actor.SCOPES:
            yield from ((actor, action) for action in SCOPES[scope] if actor.offers(action.name))


def manual() -> str:
    """The key tables of docs/keys.md."""
    parts = []
    for scope, actions in SCOPES.items():
        lines = [f"## {scope}", "", "| Keys | Action | Name |", "|---|---|---|"]
        for action in actions:
            keys = " ".join(f"`{key}`" for key in action.keys.split())
            lines.append(f"| {keys} | {action.help} | `{action.name}` |")
        parts.append("\n".join(lines))
    return "\n\n".join(parts) + "\n"


def _short(key: str) -> str:
    return _SHORT.get(key, key).replace("ctrl+", "^")


def _is_key(key: str) -> bool:
    *modifiers, base = [key] if len(key) == 1 else key.split("+")
    return _MODIFIERS.issuperset(modifiers) and (len(base) == 1 or base in _NAMED)


if __name__ == "__main__":
    print(manual(), end="")
