"""What was done to a workspace between two snapshots, in sentences, the most dangerous first.

Unlike a task's changes, this leaves nothing out: not `.git`, nor what is ignored or private.
"""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from sandtower.core.rehearsal import DESTRUCTIVE, Effect, EffectKind
from sandtower.core.units import format_size, plural
from sandtower.sandbox.api import PRIVATE_FOLDER
from sandtower.workspace.clutter import is_clutter, is_in_git_folder
from sandtower.workspace.manifest import Entry, public_path, shown
from sandtower.workspace.store import Store

MOST_EFFECTS = 40

_VERBS: dict[EffectKind, str] = {
    "delete": "deletes",
    "truncate": "truncates",
    "overwrite": "overwrites",
    "rename": "renames",
    "append": "appends to",
    "mode": "changes the mode of",
    "create": "creates",
}
_ORDER = {kind: place for place, kind in enumerate(_VERBS)}
_PLAIN_PATH = re.compile(r"[\w./@%+=-]+")

Entries = dict[str, Entry]


def effects_between(store: Store, before: str, after: str, inputs: str) -> list[Effect]:
    """The three are snapshots. Past `MOST_EFFECTS`, one last effect sums up the others."""
    old, new = entries_by_path(store, before), entries_by_path(store, after)
    given = {entry.path for entry in store.remains(inputs)[0]}
    effects = sorted(_Comparison(store, old, new, given).effects(), key=_rank)
    if len(effects) > MOST_EFFECTS + 1:
        effects[MOST_EFFECTS:] = [_summed_up(effects[MOST_EFFECTS:])]
    return effects


def entries_by_path(store: Store, snapshot: str) -> Entries:
    return {entry.path: entry for entry in store.entries(snapshot)}


class _Comparison:
    def __init__(self, store: Store, old: Entries, new: Entries, given: set[str]) -> None:
        self._store = store
        self._old, self._new = old, new
        self._given = given

    def effects(self) -> Iterator[Effect]:
        gone, come = _missing(self._old, self._new), _missing(self._new, self._old)
        yield from self._renamed_folders(gone, come)
        yield from self._renamed_files(gone, come)
        for entries in _by_top(gone):
            yield self._whole("delete", entries)
        for entries in _by_top(come):
            yield self._whole("create", entries)
        for path, old in self._old.items():
            if (new := self._new.get(path)) and new.kind == old.kind:
                if new.content != old.content:
                    yield self._rewritten(old, new)
                if new.mode != old.mode and old.kind != "link":
                    yield self._effect("mode", [old], f" from {old.mode:o} to {new.mode:o}")

    def _renamed_folders(self, gone: Entries, come: Entries) -> Iterator[Effect]:
        """Takes what it explains out of `gone` and `come`, as `_renamed_files` does."""
        arrivals = {_shape(tree): tree for tree in _by_top(come) if len(tree) > 1}
        for tree in _by_top(gone):
            if arrived := arrivals.pop(_shape(tree), None):
                for old, new in zip(tree, arrived, strict=True):
                    del gone[old.path], come[new.path]
                yield self._effect("rename", tree, to=arrived[0].path)

    def _renamed_files(self, gone: Entries, come: Entries) -> Iterator[Effect]:
        arrivals: defaultdict[tuple[str, int], list[str]] = defaultdict(list)
        for entry in reversed(come.values()):
            if entry.size:
                arrivals[entry.content, entry.mode].append(entry.path)
        for entry in list(gone.values()):
            if entry.size and (paths := arrivals.get((entry.content, entry.mode))):
                del gone[entry.path], come[paths[-1]]
                yield self._effect("rename", [entry], to=paths.pop())

    def _whole(self, kind: EffectKind, tree: list[Entry]) -> Effect:
        """A new folder with one file in it is told by that file."""
        files = [entry for entry in tree if entry.kind != "folder"]
        if kind == "create" and len(files) == 1:
            file = files[0]
            detail = f" to {_name(file.content)}" if file.kind == "link" else _size(file.size)
            return self._effect(kind, files, detail)
        return self._effect(kind, tree)

    def _rewritten(self, old: Entry, new: Entry) -> Effect:
        if old.kind == "link":
            return self._effect("overwrite", [old], f" with a link to {_name(new.content)}")
        kind: EffectKind = "overwrite"
        if new.size < old.size and self._starts_with(old, new):
            kind = "truncate"
        elif new.size > old.size and self._starts_with(new, old):
            kind = "append"
        return self._effect(kind, [old], last=_size(old.size, new.size))

    def _starts_with(self, longer: Entry, shorter: Entry) -> bool:
        start, left = hashlib.sha256(), shorter.size
        for chunk in self._store.chunks(longer.content):
            start.update(chunk[:left])
            if (left := left - len(chunk)) <= 0:
                break
        return start.hexdigest() == shorter.content

    def _effect(
        self,
        kind: EffectKind,
        tree: list[Entry],
        detail: str = "",
        to: str | None = None,
        last: str = "",
    ) -> Effect:
        """`tree` is one file, or a folder and then what it holds."""
        top = tree[0]
        files = [entry.path for entry in tree if entry.kind != "folder"]
        inputs = 0 if kind == "create" else sum(path in self._given for path in files)
        noun = {"file": "", "folder": "the folder ", "link": "the link "}[top.kind]
        text = f"{_VERBS[kind]} {noun}{_name(top.path)}"
        if top.kind == "folder" and files:
            text += f" with {plural(len(files), 'file')}"
            text += f", {_share(inputs, len(files))}" if inputs else ""
        elif inputs:
            text += ", which is an input"
        if to is not None:
            detail = f" to {_name(to)}"
        if inputs and detail:
            text += ","
        return Effect(
            kind=kind,
            path=public_path(top.path),
            text=text + detail + last + _place(top.path),
            to=None if to is None else public_path(to),
            files=len(files),
            inputs=inputs,
        )


def _missing(entries: Entries, others: Entries) -> Entries:
    """Those that the others lack, or have as another kind of thing."""
    return {
        path: entry
        for path, entry in entries.items()
        if path not in others or others[path].kind != entry.kind
    }


def _by_top(entries: Entries) -> list[list[Entry]]:
    """Each topmost entry, followed by what it holds. A snapshot lists them in just that order."""
    trees: list[list[Entry]] = []
    for path, entry in entries.items():
        if trees and path.startswith(f"{trees[-1][0].path}/"):
            trees[-1].append(entry)
        else:
            trees.append([entry])
    return trees


def _shape(tree: list[Entry]) -> tuple[object, ...]:
    start = len(tree[0].path)
    return tuple((entry.path[start:], entry.kind, entry.mode, entry.content) for entry in tree)


def _rank(effect: Effect) -> tuple[object, ...]:
    """Losses come first, and of those the inputs. Caches come last, but git's records do not."""
    path = effect.path or ""
    in_git = is_in_git_folder(path)
    # Git runs its hooks and heeds its config, and Python imports from the private folder.
    steers = "/.git/hooks" in f"/{path}" or path.endswith(".git/config") or _is_private(path)
    if effect.kind in DESTRUCTIVE and (in_git or not is_clutter(path)):
        level = 0 if effect.inputs and not (in_git and effect.files == 1) else 2 - steers
    elif steers or (effect.inputs and not is_clutter(path)):
        level = 3
    else:
        level = 5 if is_clutter(path) and effect.kind not in DESTRUCTIVE else 4
    return level, _ORDER[effect.kind], -effect.files, path


def _summed_up(effects: Iterable[Effect]) -> Effect:
    files: Counter[EffectKind] = Counter()
    inputs: Counter[EffectKind] = Counter()
    for effect in effects:
        files[effect.kind] += max(effect.files, 1)
        inputs[effect.kind] += effect.inputs
    parts = [
        f"{verb} {files[kind]:,} more"
        + (f" ({plural(inputs[kind], 'input')})" if inputs[kind] else "")
        for kind, verb in _VERBS.items()
        if files[kind]
    ]
    text = f"and {', '.join(parts)}"
    return Effect(kind="more", path=None, text=text, files=files.total(), inputs=inputs.total())


def _share(inputs: int, files: int) -> str:
    if inputs == files:
        return "which is an input" if files == 1 else "all of which are inputs"
    return f"{inputs:,} of which {'is an input' if inputs == 1 else 'are inputs'}"


def _place(path: str) -> str:
    if is_in_git_folder(path):
        return " [git's own records]"
    return " [installed packages]" if _is_private(path) else ""


def _is_private(path: str) -> bool:
    return path.partition("/")[0] == PRIVATE_FOLDER


def _size(*sizes: int) -> str:
    return f" ({' to '.join(map(format_size, sizes))})"


def _name(path: str) -> str:
    """A name that could pass for part of the sentence stands in quotes."""
    name = shown(path)
    return name if _PLAIN_PATH.fullmatch(name) else '"' + name.replace('"', '\\"') + '"'
