"""Which paths in a workspace belong to tools, and are not anybody's work."""

from __future__ import annotations

GIT_FOLDER = ".git"
CACHE_FOLDERS = frozenset(
    {
        "__pycache__",
        ".cache",
        ".eggs",
        ".hypothesis",
        ".ipynb_checkpoints",
        ".mypy_cache",
        ".nox",
        ".pytest_cache",
        ".pytype",
        ".ruff_cache",
        ".tox",
        ".venv",
        "node_modules",
    }
)
_COMPILED = (".pyc", ".pyo")


def is_in_git_folder(path: str) -> bool:
    """Whether the path is a `.git`, or lies under one. Some file systems ignore the case."""
    return GIT_FOLDER in path.lower().split("/")


def is_clutter(path: str) -> bool:
    """Whether the path is at or under `.git`, a cache or an environment, or is compiled Python."""
    return (
        path.endswith(_COMPILED)
        or not CACHE_FOLDERS.isdisjoint(path.split("/"))
        or is_in_git_folder(path)
    )
