"""Which paths in a workspace belong to tools, and are not anybody's work."""

from collections.abc import Collection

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
_ENVIRONMENT_MARKS = ("/pyvenv.cfg", "/conda-meta")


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


def clutter_among(paths: Collection[str]) -> set[str]:
    """The paths that are clutter, with those in a virtual environment of any name."""
    marked = {path.rpartition("/")[0] for path in paths if path.endswith(_ENVIRONMENT_MARKS)}
    # An environment that was made at the top of a repository does not make that clutter.
    marked -= {path.rpartition("/")[0] for path in paths if path.endswith(f"/{GIT_FOLDER}")}
    environments = tuple(f"{folder}/" for folder in marked)
    return {path for path in paths if is_clutter(path) or f"{path}/".startswith(environments)}
