"""Values that name files: inputs, mounts, host code and commands. Only their form is checked."""

import os
import re
import shlex
from pathlib import Path

from sandtower.core.errors import UsageError
from sandtower.core.spec import HostCode, Mount
from sandtower.sandbox.mounts import check_mount_point, normal
from sandtower.settings import values
from sandtower.settings.place import shown

_SEPARATORS = r"[,;|\n]"


def absolute(written: str, folder: Path) -> str:
    # Links stay unresolved, so that an input keeps the name that it was given by.
    path = os.path.normpath(folder / os.path.expanduser(written))  # noqa: PTH111
    try:
        os.fsencode(path)
    except UnicodeEncodeError:
        raise UsageError(
            f"{shown(written)} cannot be a file's name here. Use a UTF-8 locale."
        ) from None
    return values.text("/" + path.lstrip("/"))


def inputs(raw: object, folder: Path) -> tuple[str, ...]:
    # One name may itself hold a comma, so text is split only if no such file exists.
    if isinstance(raw, str) and os.path.lexists(whole := absolute(values.text(raw), folder)):
        return (whole,)
    return values.listed(lambda entry: _input(values.text(entry), folder), _SEPARATORS)(raw)


def _input(written: str, folder: Path) -> str:
    path = absolute(written, folder)
    if "\\" in written and not os.path.lexists(path):  # written on Windows
        return absolute(written.replace("\\", "/"), folder)
    return path


def mounts(raw: object, folder: Path) -> tuple[Mount, ...]:
    found = values.listed(lambda entry: _mount(entry, folder), r"[;\n]")(raw)
    targets = [mount.target for mount in found]
    if len(set(targets)) < len(targets):
        raise UsageError(f"two mounts have the target {max(targets, key=targets.count)}. Move one.")
    return found


def _mount(raw: object, folder: Path) -> Mount:
    match = re.fullmatch(r"([^:]+):(/[^:]*)(?::(ro|rw))?", values.text(raw).strip())
    if not match:
        raise UsageError(
            f"{shown(raw)} is not a mount. Write SOURCE:/TARGET, and add :rw to make it writable."
        )
    target = normal(match[2])
    check_mount_point(target)
    return Mount(source=absolute(match[1], folder), target=target, writable=match[3] == "rw")


def host_code(raw: object, folder: Path) -> HostCode:
    module, _, function = values.text(raw).strip().rpartition(":")
    named = function.split(".") if module.endswith(".py") else f"{module}.{function}".split(".")
    if not all(part.isidentifier() for part in named):
        raise UsageError(
            f"{shown(raw)} names no function. Write module:function or file.py:function."
        )
    if module.endswith(".py"):
        module = absolute(module, folder)
    return HostCode(target=f"{module}:{function}", folder=values.text(str(folder)))


def tools(raw: object, folder: Path) -> tuple[HostCode, ...]:
    return values.listed(lambda entry: host_code(entry, folder), _SEPARATORS)(raw)


def command(raw: object, folder: Path) -> tuple[str, ...]:
    """A program and its arguments. No shell runs it, and the supervisor has another folder."""
    try:
        words = raw if isinstance(raw, list) else shlex.split(values.text(raw))
    except ValueError:
        raise UsageError('a quote is not closed. Write a list, like ["./notify", "Hi"].') from None
    argv = [values.text(word) for word in words]
    if argv and "/" in argv[0]:
        argv[0] = absolute(argv[0], folder)
    return tuple(argv)
