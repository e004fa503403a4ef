"""Reading all that the tasks hold, to find which of them any damage touches. It writes nothing."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass, field

from sandtower.core.state import Task
from sandtower.core.units import plural
from sandtower.settings.home import Home
from sandtower.supervisor.journal import checkpoints, flaws, holdings, schema
from sandtower.supervisor.journal.flaws import Flaw
from sandtower.supervisor.journal.holdings import Holding
from sandtower.workspace.manifest import Entry, shown_up_to
from sandtower.workspace.store import Store

_PATHS_SHOWN = 8


@dataclass(frozen=True)
class Breakage:
    """What is damaged or missing of one snapshot or log."""

    files: list[Entry] = field(default_factory=list)
    others: list[str] = field(default_factory=list)  # a manifest, its parts, or the log


@dataclass(frozen=True)
class Harm:
    """All that is wrong with one task."""

    task: Task
    flaws: list[Flaw]
    broken: dict[Holding, Breakage]
    known_lost: set[str]  # the names of the holdings that an earlier mend had to give up
    history: list[tuple[int, str]]  # each checkpoint's turn and snapshot, newest first

    @property
    def has_news(self) -> bool:
        """Whether its files are in another condition than the last mend left them in."""
        return {holding.name for holding in self.broken} != self.known_lost

    def describe_files(self) -> str:
        task = self.task
        places: dict[str, list[Breakage]] = {}
        names = {holding.name for holding in self.broken} - {task.snapshot}
        turns = sorted({turn for turn, name in self.history if name in names})
        earlier = f"the files of turn {', '.join(map(str, turns))}" if turns else "its past"
        inputs = task.mended.original_inputs if task.mended else task.inputs
        for holding, breakage in self.broken.items():
            if holding.name == task.snapshot:
                places.setdefault("its latest files", []).append(breakage)
            elif holding.name in (inputs, task.inputs):
                places.setdefault("its inputs", []).append(breakage)
            elif holding.name == task.check_files:
                places.setdefault("its check's files", []).append(breakage)
            elif holding.is_snapshot:
                places.setdefault(earlier, []).append(breakage)
        said = [f"in {place}, {_listed(found)}" for place, found in sorted(places.items())]
        if logs := sum(not holding.is_snapshot for holding in self.broken):
            said.append(f"the full output of {plural(logs, 'block')}")
        return "; ".join(said)


@dataclass(frozen=True)
class Survey:
    """How much was read, and the tasks that are harmed."""

    tasks: int
    blobs: int
    harms: list[Harm]


def survey(home: Home, only: Iterable[str] | None = None) -> Survey:
    """Of every task, or of those with these ids. A supervisor may be at work meanwhile."""
    store = Store(home.store)
    is_whole = functools.cache(store.is_whole)

    @functools.cache
    def breakage_of(name: str, is_snapshot: bool) -> Breakage | None:
        if not is_snapshot:
            return None if is_whole(name) else Breakage(others=[name])
        entries, unreadable = store.remains(name)
        files = [e for e in entries if e.kind == "file" and not is_whole(e.content)]
        return Breakage(files, unreadable) if files or unreadable else None

    def broken(own: list[Holding]) -> dict[Holding, Breakage]:
        needed = [one for one in own if one.is_sound and not one.is_spare]
        found = {one: breakage_of(one.name, one.is_snapshot) for one in needed}
        return {holding: breakage for holding, breakage in found.items() if breakage}

    with schema.inspecting(home.journal) as db:
        ids = flaws.task_ids(db) if only is None else list(only)
        held = holdings.by_task(db)
    # The files take longest, and an open view of the journal would keep its log from being emptied.
    found = {task: broken(held[task]) for task in ids}
    harms = []
    with schema.inspecting(home.journal) as db:
        unpruned = [task for task in flaws.task_ids(db) if task in found]
        for task_id in unpruned:
            task, own_flaws = flaws.review(db, task_id)
            known_lost = {holding.name for holding in held[task_id] if holding.is_lost}
            if own_flaws or found[task_id] or known_lost:
                history = checkpoints.snapshots(db, task_id)
                harms.append(Harm(task, own_flaws, found[task_id], known_lost, history))
    harms.sort(key=lambda harm: harm.task.number)
    return Survey(len(unpruned), is_whole.cache_info().currsize, harms)


def _listed(found: list[Breakage]) -> str:
    paths = sorted({entry.path for breakage in found for entry in breakage.files})
    items = ["the list of files"] if any(breakage.others for breakage in found) else []
    if paths:
        items.append(shown_up_to(_PATHS_SHOWN, paths))
    return ", ".join(items)
