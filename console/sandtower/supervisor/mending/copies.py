"""Putting damaged and missing blobs back from good copies on the host."""

import contextlib
import hashlib
import itertools
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sandtower.core.errors import UsageError
from sandtower.settings.home import Home
from sandtower.supervisor.mending.survey import Harm, survey
from sandtower.workspace.store import Store, inputs_of

_WRITERS = 16  # flushes that wait together share the file system's commits


def restore(home: Home, store: Store, harms: list[Harm], sources: Sequence[Path]) -> list[Harm]:
    """Returns the harm that is left."""
    ids = [harm.task.id for harm in harms]
    specs = [harm.task.spec for harm in harms]
    inputs = {Path(path) for spec in specs for path in (*spec.inputs, *spec.grading.check_inputs)}
    places = [*inputs, *sources, home.damaged, home.rescued]
    _store_inputs_again(store, harms)
    # A manifest that is back names its parts, and they name their files.
    while _put_back(store, harms := survey(home, ids).harms, places):
        pass
    return harms


def _store_inputs_again(store: Store, harms: list[Harm]) -> None:
    """Inputs that have not changed, even in their times, give the very manifest that was lost."""
    specs = [harm.task.spec for harm in harms if any(b.others for b in harm.broken.values())]
    for asked in {inputs_of(spec) for spec in specs if spec.inputs}:
        with contextlib.suppress(UsageError):
            store.store_inputs(*asked)


def _put_back(store: Store, harms: list[Harm], places: Iterable[Path]) -> bool:
    """A file is read only if it has the size of a wanted blob, or its name, as in a backup."""
    broken = [breakage for harm in harms for breakage in harm.broken.values()]
    sizes = {entry.size for breakage in broken for entry in breakage.files}
    wanted = {entry.content for breakage in broken for entry in breakage.files}
    # One that is whole and still cannot be read is of a newer format.
    wanted |= {name for b in broken for name in b.others if not store.is_whole(name)}
    found = {}
    for path, size in _files(places):
        if not wanted:
            break
        if size in sizes or path.name in wanted:
            with contextlib.suppress(OSError), path.open("rb") as file:
                if (name := hashlib.file_digest(file, "sha256").hexdigest()) in wanted:
                    wanted.remove(name)
                    found[name] = path

    def put(name: str) -> bool:
        with contextlib.suppress(OSError):
            store.put_file(found[name])
        return store.is_whole(name)

    with ThreadPoolExecutor(_WRITERS, "mend") as pool:
        return sum(pool.map(put, found)) > 0


def _files(places: Iterable[Path]) -> Iterator[tuple[Path, int]]:
    for place in places:
        below = (Path(folder, name) for folder, _, names in os.walk(place) for name in names)
        for path in itertools.chain([place], below):
            with contextlib.suppress(OSError):
                if stat.S_ISREG((found := path.stat()).st_mode):
                    yield path, found.st_size
