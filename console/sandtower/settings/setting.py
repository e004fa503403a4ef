"""What a row in the table of task settings holds."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from enum import Enum, auto
from operator import attrgetter
from pathlib import Path
from typing import Any

from sandtower.core.spec import TaskSpec
from sandtower.settings.display import PLAIN, Display
from sandtower.settings.place import SettingPlace
from sandtower.settings.risks import RiskCheck

Reader = Callable[[object, SettingPlace], object]


class Heading(Enum):
    """The headings of `--help`, in order."""

    TASK = "Task"
    GRADES = "Grades"
    MODEL = "Model"
    BUDGETS = "Budgets"
    SANDBOX = "Sandbox"
    NETWORK = "Network"


class Change(Enum):
    """When a setting can be changed, once its task has been submitted."""

    NEVER = auto()
    RESTART = auto()  # by `resume`, `retry` and `fork`
    LIVE = auto()  # by `set` as well


class Scope(Enum):
    """What one value of a setting can hold for."""

    TASK = auto()  # a task's own, so config.toml cannot give it
    ANY = auto()
    BATCH = auto()  # all the tasks of a batch have the same


@dataclass(frozen=True)
class Flag:
    """How a setting appears on the command line."""

    section: Heading
    metavar: str
    help: str
    _: KW_ONLY
    name: str | None = None  # if it is not the setting's key
    choices: object = None  # a Literal type
    repeatable: bool = False
    switch: bool = False  # it takes no value
    help_when_changed: str | None = None  # for `set` and restarts, where no flag repeats
    for_doctor: bool = False


@dataclass(frozen=True)
class TaskSetting:
    """All that is known of one setting.

    `key` is its name in files. `field` is its path in `TaskSpec`, such as `sandbox.memory`, or
    None if no spec holds it. `loosens` has no default, so that no setting can be added without a
    decision on whether a task file from someone else may set it unasked.
    """

    key: str
    field: str | None
    read: Reader
    _: KW_ONLY
    loosens: RiskCheck
    flag: Flag | None = None
    variable: str | None = None
    alias: str | None = None  # another key that files may use
    shown: Display = PLAIN
    change: Change = Change.NEVER
    scope: Scope = Scope.ANY

    @property
    def flag_name(self) -> str:
        if self.flag is not None and self.flag.name is not None:
            return self.flag.name
        return "--" + self.key.replace("_", "-")

    def value_in(self, spec: TaskSpec) -> Any:
        return None if self.field is None else attrgetter(self.field)(spec)


def plain(parse: Callable[[object], object]) -> Reader:
    """A reader from a parser that needs only the value."""
    return lambda raw, place: place.parse(parse, raw)


def optional(parse: Callable[[object], object]) -> Reader:
    """As `plain`, but `none` lets a stronger layer take away what a weaker one set."""
    return plain(lambda raw: None if str(raw).strip().lower() == "none" else parse(raw))


def with_folder(parse: Callable[[object, Path], object]) -> Reader:
    """A reader from a parser of paths, which start from the folder of the file that gives them."""
    return lambda raw, place: place.parse(lambda value: parse(value, place.folder), raw)
