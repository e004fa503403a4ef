"""The folders on the way to a path, and how to enter them without following a link."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path


@contextlib.contextmanager
def opened(root: Path, names: Iterable[str | bytes] = ()) -> Iterator[int]:
    """The descriptor of the folder that these names lead to. It fails if any of them is a link."""
    folder = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for name in names:
            inner = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
            os.close(folder)
            folder = inner
        yield folder
    finally:
        os.close(folder)


def folders_above(path: str) -> list[str]:
    """The folders that lead to a relative path, from the outermost."""
    parts = path.split("/")
    return ["/".join(parts[:length]) for length in range(1, len(parts))]
