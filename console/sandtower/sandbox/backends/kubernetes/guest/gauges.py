"""Reads the code's cgroup for a caller that has no keeper to ask."""

from __future__ import annotations

import time

from sandtower.sandbox.guest import proc
from sandtower.sandbox.guest.wire import to_json


def main(paths: list[str], seconds: float) -> None:
    """Prints two readings, `seconds` apart."""
    before = _read(paths)
    time.sleep(seconds)
    print(to_json([before, _read(paths)]))


def _read(paths: list[str]) -> dict[str, str]:
    return {path: text for path in paths if (text := proc.read(proc.of_the_code(path)))}
