"""Prints the key tables of docs/keys.md."""

from sandtower.ui.actions import SCOPES


def key_tables():
    parts = []
    for scope, actions in SCOPES.items():
        lines = [f"## {scope}", "", "| Keys | Action | Name |", "|---|---|---|"]
        for action in actions:
            keys = " ".join(f"`{key}`" for key in action.keys.split())
            lines.append(f"| {keys} | {action.help} | `{action.name}` |")
        parts.append("\n".join(lines))
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    print(key_tables(), end="")
