"""The formats that a report can take, and the names of files that ask for each."""

from pathlib import Path
from typing import Literal

Format = Literal["html", "md", "json", "csv"]

_SUFFIXES: dict[str, Format] = {
    ".html": "html",
    ".htm": "html",
    ".md": "md",
    ".markdown": "md",
    ".json": "json",
    ".csv": "csv",
}


def format_of(path: Path) -> Format | None:
    return _SUFFIXES.get(path.suffix.lower())
