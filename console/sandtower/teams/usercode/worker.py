"""What every process for host code does: stay tied to the supervisor, and load the user's code."""

import asyncio
import importlib
import os
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from sandtower.core.spec import HostCode
from sandtower.teams.usercode.link import CallLink, Handlers


def serve(make_handlers: Callable[[CallLink], Handlers]) -> None:
    # A thread, because the user's code may be blocking the loop when the supervisor dies.
    threading.Thread(target=_die_with_parent, args=(os.dup(0),), daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    channel = socket.socket(fileno=int(sys.argv.pop()))
    channel.set_inheritable(False)

    async def main() -> None:
        link = CallLink(*await asyncio.open_unix_connection(sock=channel))
        await link.serve(make_handlers(link), share_errors=True)

    asyncio.run(main())


def _die_with_parent(lifeline: int) -> None:
    os.read(lifeline, 1)
    os.killpg(0, signal.SIGKILL)


def load(code: HostCode) -> Any:
    where, _, name = code.target.rpartition(":")
    if not where or not name:
        raise ValueError("write it as module:function or file.py:function")
    # Cached bytecode would hide an edit that keeps a file's size and its second.
    sys.dont_write_bytecode = True
    if where.endswith(".py"):
        found: Any = _load_file(Path(code.folder, Path(where).expanduser()))
    else:
        _search_first(code.folder)
        beside = Path(code.folder, f"{where}.py")
        found = _load_file(beside) if beside.is_file() else importlib.import_module(where)
    for part in name.split("."):
        found = getattr(found, part)
    return found


def _search_first(folder: str) -> None:
    if sys.path[0] != folder:
        sys.path.insert(0, folder)


def _load_file(path: Path) -> ModuleType:
    """Files of one name in two folders, or named like a loaded module, each stay themselves."""
    name = path.stem
    while name in sys.modules:
        if getattr(sys.modules[name], "__file__", None) == str(path):
            return sys.modules[name]
        name += "_"
    source = path.read_bytes()
    _search_first(str(path.parent))
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    exec(compile(source, path, "exec", dont_inherit=True), module.__dict__)
    return module


def explain(error: BaseException, folder: str) -> str:
    """The exception, and the line of the user's own code that raised it."""
    if isinstance(error, SystemExit):
        what = f"it called sys.exit({error.code!r})"
    else:
        what = f"{type(error).__name__}: {error}".removesuffix(": ")
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if is_users(frame.filename, folder):
            return f"{what} ({Path(frame.filename).name}, line {frame.lineno})"
    return what


def is_users(file: str, folder: str) -> bool:
    """The folder may also hold a virtual environment, or Sandtower's own source."""
    path, ours = Path(file), Path(__file__).parents[2]
    installed = "site-packages" in path.parts or path.is_relative_to(ours)
    return path.is_relative_to(folder) and not installed
