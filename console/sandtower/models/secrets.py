"""Keeps the key and the endpoint's address out of everything that is journalled."""

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import urlsplit

from sandtower.core.errors import SandtowerError
from sandtower.core.masking import Marks
from sandtower.core.spec import Credentials, ModelSpec
from sandtower.core.text import one_line, well_formed
from sandtower.settings.component import REFERENCE, references

# Local servers are given keys such as `ollama`, which a reply may well contain as a word.
_SHORTEST_IN_REPLIES = 12


class Secrets:
    """Replaces the model's key and URL in a text with the names of their variables."""

    def __init__(self, model: ModelSpec, credentials: Credentials) -> None:
        found = {value: f"[{name}]" for name, value in _secrets(model, credentials) if value}
        long = {value: mark for value, mark in found.items() if len(value) >= _SHORTEST_IN_REPLIES}
        self._anywhere = Marks(long)
        self._as_words = Marks(found, whole_words=True)

    def hide(self, text: str) -> str:
        """For replies and results, which must otherwise stay as they are."""
        return well_formed(self._anywhere.apply(text))

    def hide_within(self, value: Any) -> Any:
        """As `hide`, for every text in a piece of JSON."""
        return _map_texts(value, self.hide)

    def line(self, text: str, width: int = 240) -> str:
        """For the words of a server or of an exception, on their way into an error."""
        return one_line(self._as_words.apply(self.hide(text)), width)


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
    if name == "OPENAI_API_KEY" and credentials.api_key:
        return credentials.api_key.get_secret_value()
    if name == "OPENAI_BASE_URL" and credentials.base_url:
        return credentials.base_url.get_secret_value()
    return credentials.variable(name)


def _secrets(model: ModelSpec, credentials: Credentials) -> Iterator[tuple[str, str]]:
    named = references(model.component)
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "AZURE_OPENAI_API_KEY", *named):
        value = (_variable(name, credentials) or "").strip()
        yield name, value.rstrip("/")
        with contextlib.suppress(ValueError):
            if "://" in value:
                yield name, urlsplit(value).password or ""
