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
    """An error that already says where. `flag` is the key of the flag that it refuses, if any."""

    def __init__(self, place: str, reason: str, flag: str | None) -> None:
        super().__init__(f"{place}: {reason}")
        self.reason, self.flag = reason, flag


@dataclass(frozen=True)
class SettingPlace:
    """A flag, a variable, or a spot in a file that `steps` lead to through its tables and lists."""

    locate: Callable[[Steps], str]  # called only when needed, since finding a line can be slow
    folder: Path  # what relative paths start from
    steps: Steps = ()
    in_file: bool = False
    in_flags: bool = False

    def __str__(self) -> str:
        """Such as `--memory`, or `tasks.yaml, line 4, memory`."""
        keys = [step for step in self.steps if isinstance(step, str)]
        key = one_line(keys[-1], 60) if keys and self.in_file else ""
        return f"{self.position}, {key}" if key else self.position

    @property
    def position(self) -> str:
        """Such as `--memory`, or `tasks.yaml, line 4`."""
        return self.locate(self.steps)

    def at(self, step: str | int) -> "SettingPlace":
        steps = (*self.steps, step)
        return SettingPlace(self.locate, self.folder, steps, self.in_file, self.in_flags)

    def refuse(self, message: object) -> Refusal:
        flag = str(self.steps[0]) if self.in_flags and self.steps else None
        return Refusal(visible(str(self)), visible(str(message)), flag)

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
    ) -> Iterator[tuple[str, object, "SettingPlace"]]:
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
