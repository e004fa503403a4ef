"""Approval rules, read from a settings file."""

import re
from collections.abc import Callable
from typing import Any

from sandtower.core.analysis.usage import HintKind
from sandtower.core.errors import UsageError
from sandtower.core.spec import Language, Rule, RuleAction
from sandtower.settings import values
from sandtower.settings.place import SettingPlace, shown

_LANGUAGES = {"py": "python", "python3": "python", "bash": "sh", "shell": "sh"}
_FOR_CODE = ("language", "imports", "commands", "hints")


def _language(raw: object) -> str:
    return values.choice(Language)(_LANGUAGES.get(str(raw).lower(), raw))


def _module(raw: object) -> str:
    name = values.label(raw)
    if not all(part.isidentifier() for part in name.split(".")):
        raise UsageError(f"{shown(raw)} is not a module's name, such as pandas or os.path.")
    return name


def _command(raw: object) -> str:
    name = values.label(raw)
    if " " in name:
        raise UsageError(f"{shown(raw)} is more than a command's name. Use `pattern` for the rest.")
    return name


def _pattern(raw: object) -> str:
    pattern = values.text(raw)
    if "\b" in pattern:
        raise UsageError(r"in double quotes, \b is a backspace. Put the pattern in single quotes.")
    try:
        re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise UsageError(f"this is not a regular expression: {error}.") from None
    return pattern


_FIELDS: dict[str, Callable[[object], object]] = {
    "name": values.label,
    "action": values.choice(RuleAction),
    "language": _language,
    "imports": values.listed(_module),
    "commands": values.listed(_command, "[,;]"),
    "pattern": _pattern,
    "hints": values.listed(values.choice(HintKind)),
    "task": values.label,
    "hosts": values.listed(values.host),
    "tools": values.listed(values.word),
}


def read_rules(raw: object, place: SettingPlace) -> tuple[Rule, ...]:
    if not isinstance(raw, list):
        raise place.refuse("expected a list of rules. In TOML, start each with [[rules]].")
    rules: dict[str, Rule] = {}
    for number, entry in enumerate(raw):
        rule = read_rule(entry, place.at(number))
        if rule.name in rules:
            name = place.at(number).at("name")
            raise name.refuse(f'two rules are named "{rule.name}". Rename one.')
        rules[rule.name] = rule
    return tuple(rules.values())


def read_rule(raw: object, place: SettingPlace) -> Rule:
    fields: dict[str, Any] = {
        key: at.parse(_FIELDS[key], value) for key, value, at in place.entries(raw, _FIELDS)
    }
    for key, example in (("name", '"read-only"'), ("action", "allow, ask or deny")):
        if key not in fields:
            raise place.refuse(f"this rule has no {key}. Give it one, such as {example}.")
    if contradiction := _contradiction(fields):
        key, message = contradiction
        raise place.at(key).refuse(message)
    return Rule(**fields)


def _contradiction(fields: dict[str, Any]) -> tuple[str, str] | None:
    """The key that keeps a rule from ever matching, and why."""
    allows = fields["action"] == "allow"
    for kind, foreign in (("hosts", (*_FOR_CODE, "pattern", "tools")), ("tools", _FOR_CODE)):
        for key in foreign:
            if kind in fields and key in fields:
                return key, f"a rule with {kind} cannot also have {key}. Make it two rules."
    # An allow rule may have an empty list of imports or commands, for code that uses none.
    must_list = ("hosts", "tools") if allows else ("hosts", "tools", "imports", "commands")
    for key in must_list:
        if fields.get(key) == ():
            return key, "with an empty list this rule never matches. List some, or leave it out."
    if not allows:
        return None
    if "hidden" in fields.get("hints", ()):
        return "hints", "a rule never allows code with hidden characters. Leave out hidden."
    for language, needed, other in (
        ("sh", "commands", "imports"),
        ("python", "imports", "commands"),
    ):
        if fields.get("language") == language and other in fields and needed not in fields:
            return other, f"{other} alone cannot allow {language} code. List its {needed}."
    return None
