"""Keeps the key and the endpoint's address out of everything that is journalled."""

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import urlsplit

from sandtower.core.errors import SandtowerError
from sandtower.core.spec import Credentials, ModelSpec
from sandtower.core.text import one_line, well_formed
from sandtower.settings.component import REFERENCE, references

# Local servers are given keys such as `ollama`, which a reply may well contain as a word.
_SHORTEST_IN_REPLIES = 12


class Secrets:
    def __init__(self, model: ModelSpec, credentials: Credentials) -> None:
        found = {value: f"[{name}]" for name, value in _secrets(model, credentials) if value}
        self._labels = dict(sorted(found.items(), key=lambda item: -len(item[0])))

    def hide(self, text: str) -> str:
        """For replies and results, which must otherwise stay as they are."""
        for value, label in self._labels.items():
            if len(value) >= _SHORTEST_IN_REPLIES:
                text = text.replace(value, label)
        return well_formed(text)

    def hide_within(self, value: Any) -> Any:
        """As `hide`, for every text in a piece of JSON."""
        return _map_texts(value, self.hide)

    def line(self, text: str, width: int = 240) -> str:
        """For the words of a server or of an exception, on their way into an error."""
        text = self.hide(text)
        for value, label in self._labels.items():
            text = re.sub(rf"(?<![\w\[]){re.escape(value)}(?!\w)", label, text)
        return one_line(text, width)


def fill_variables(value: Any, credentials: Credentials) -> Any:
    """A component config with each `${NAME}` replaced."""

    def look_up(match: re.Match[str]) -> str:
        if (found := _variable(match[1], credentials)) is None:
            raise SandtowerError(
                f"The model's component config needs the variable {match[1]}. "
                "Set it, then try again.",
                "model_config",
            )
        return found

    return _map_texts(value, lambda text: REFERENCE.sub(look_up, text))


def _map_texts(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _map_texts(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_map_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def _variable(name: str, credentials: Credentials) -> str | None:
    own = {"OPENAI_API_KEY": credentials.api_key, "OPENAI_BASE_URL": credentials.base_url}.get(name)
    return own.get_secret_value() if own else credentials.variable(name)


def _secrets(model: ModelSpec, credentials: Credentials) -> Iterator[tuple[str, str]]:
    named = references(model.component)
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "AZURE_OPENAI_API_KEY", *named):
        value = (_variable(name, credentials) or "").strip()
        yield name, value.rstrip("/")
        with contextlib.suppress(ValueError):
            if "://" in value:
                yield name, urlsplit(value).password or ""
