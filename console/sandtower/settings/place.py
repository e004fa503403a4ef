"""Where a value was written, so that an error can point at it."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from sandtower.core.errors import UsageError
from sandtower.core.text import one_line, visible

T = TypeVar("T")
Steps = tuple[str | int, ...]


class Refusal(UsageError):
    """An error that already says where."""


@dataclass(frozen=True)
class Place:
    describe: Callable[[Steps], str]  # called only when needed, since finding a line can be slow
    folder: Path  # what relative paths start from
    steps: Steps = ()

    def __str__(self) -> str:
        return self.describe(self.steps)

    def at(self, step: str | int) -> "Place":
        return Place(self.describe, self.folder, (*self.steps, step))

    def refuse(self, message: object) -> Refusal:
        return Refusal(visible(f"{self}: {message}"))

    def parse(self, parser: Callable[[object], T], raw: object) -> T:
        try:
            return parser(raw)
        except Refusal:
            raise
        except UsageError as error:
            raise self.refuse(error) from None

    def table(self, raw: object) -> Mapping[str, object]:
        if not isinstance(raw, Mapping):
            raise self.refuse(f"expected keys with values, not {shown(raw)}.")
        return raw

    def entries(
        self, raw: object, known: Collection[str], aliases: Mapping[str, str] | None = None
    ) -> Iterator[tuple[str, object, "Place"]]:
        """Each key of a table in its usual spelling, with its value and its place."""
        seen = set()
        for written, value in self.table(raw).items():
            key = normal_key(written)
            key = (aliases or {}).get(key, key)
            place = self.at(written)
            if key == "api_key":
                raise place.refuse("a key never goes in a file. Export it as OPENAI_API_KEY.")
            if key not in known:
                raise place.refuse(f"unknown key. {suggest_name(key, known)}")
            if key in seen:
                raise place.refuse(f"{key} is given twice. Keep one.")
            seen.add(key)
            yield key, value, place


def in_file(name: str, position: str | None, steps: Steps) -> str:
    """Such as `tasks.yaml, line 4, memory`."""
    key = next((step for step in reversed(steps) if isinstance(step, str)), None)
    return ", ".join(part for part in (name, position, key and one_line(key, 60)) if part)


def normal_key(written: str) -> str:
    return "_".join(written.lower().replace("-", " ").split())


def suggest_name(wrong: str, known: Collection[str]) -> str:
    from difflib import get_close_matches

    if close := get_close_matches(wrong[:60], known, n=1, cutoff=0.6):
        return f"Did you mean {close[0]}?"
    if len(known) <= 12:
        return f"Use one of: {', '.join(known)}."
    nearest = get_close_matches(wrong[:60], known, n=1, cutoff=0)[0]
    return f"The nearest is {nearest}, and `sandtower config` lists the rest."


def shown(raw: object) -> str:
    if isinstance(raw, Mapping):
        return "a table"
    if isinstance(raw, list | tuple):
        return "a list"
    return "nothing" if raw is None else f"'{one_line(str(raw), 60)}'"
