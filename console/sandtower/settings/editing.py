"""Changes to config.toml that keep the user's comments and layout."""

import json
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import tomlkit
from filelock import FileLock
from tomlkit.items import AoT, Table

from sandtower.core.errors import SandtowerError
from sandtower.core.spec import Rule
from sandtower.core.text import has_hidden
from sandtower.settings.home import Home
from sandtower.settings.place import normal_key

_LOCK_SECONDS = 10


def rule_table(rule: Rule) -> Table:
    table = tomlkit.table()
    table.update(rule.model_dump(mode="json", exclude_none=True))
    if rule.pattern is not None:
        table["pattern"] = tomlkit.value(_quoted(rule.pattern))
    return table


def _quoted(text: str) -> str:
    """In single quotes where TOML allows, since there a backslash is itself."""
    if not has_hidden(text) and not set(text) & set("'\n"):
        return f"'{text}'"
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def add_rule(text: str, rule: Rule) -> str:
    document = tomlkit.parse(text)
    defaults = document.get("defaults", {})
    rules = document.get("rules", defaults.get("rules"))
    if rules is not None and not isinstance(rules, AoT):  # written inline, as `rules = [...]`
        inline = tomlkit.inline_table()
        inline.update(rule_table(rule))
        rules.append(inline)
        return tomlkit.dumps(document)
    header = "[[defaults.rules]]" if "rules" in defaults else "[[rules]]"
    return f"{text.rstrip()}\n\n{header}\n{rule_table(rule).as_string()}".lstrip("\n")


def set_key(text: str, key: str, value: str) -> str:
    document = tomlkit.parse(text)
    spellings = [written for written in document if normal_key(written) == key]
    document[spellings[0] if spellings else key] = value
    return tomlkit.dumps(document)


def rewrite(home: Home, read: Callable[[Path], str], change: Callable[[str], str]) -> None:
    """Replace the file in one step, under a lock, since console and supervisor both write."""
    path = home.config.resolve()  # it may be a link into the user's dotfiles
    home.create()
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(home.data / "config.lock", timeout=_LOCK_SECONDS):
            text = read(path)
            if (changed := change(text)) != text:
                _replace(path, changed)
    except OSError as error:
        cause = error.strerror or "another process holds it"
        raise SandtowerError(f"Cannot write {path}: {cause}. It is unchanged.", "config") from error


def _replace(path: Path, text: str) -> None:
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=".config-")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, name)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)
